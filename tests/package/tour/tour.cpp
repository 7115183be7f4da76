// Jacobi steps on two devices, with a loop, tiles, a graph, a group, a reduction, a failure and a trace.
#include <tutti/tutti.hpp>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <sstream>

namespace {

using tutti::View;
using Grid = tutti::TypedArray<double, 2>;

constexpr size_t block = 16, side = 2 * block + 2, rounds = 25;

void expect(bool is_so, const char *what) {
    if (!is_so) {
        throw std::logic_error(std::string("expected ") + what);
    }
}

bool contains(const std::string &text, const char *part) { return text.find(part) != std::string::npos; }

/// `from` has a halo.
void relax(View<const double, 2> from, View<double, 2> to) {
    for (size_t i = 0; i < to.extents[0]; ++i) {
        for (size_t j = 0; j < to.extents[1]; ++j) {
            to(i, j) = (from(i, j + 1) + from(i + 2, j + 1) + from(i + 1, j) + from(i + 1, j + 2)) / 4;
        }
    }
}

void relax_serially(const std::vector<double> &from, std::vector<double> &to) {
    relax({from.data(), {side, side}, {side, 1}}, {&to[side + 1], {side - 2, side - 2}, {side, 1}});
}

void relax_on_devices(tutti::SchedulerRef scheduler, const Grid &a, const Grid &b) {
    const tutti::Device devices[] = {tutti::Device::simulated("upper"), tutti::Device::simulated("lower")};
    const tutti::Kernel kernel(
        {"relax"}, [](const tutti::Block &, View<const double, 2> x, View<double, 2> y) { relax(x, y); });
    const auto launch = [&](tutti::Context context, View<const double, 2> x, View<double, 2> y) {
        context.stream().launch(kernel, {1, 1}, x, y);
    };
    const auto sweep = [&](const Grid &from, const Grid &to) {
        const auto halos = from.tiles({block, block}, 1), blocks = to.interior(1).tiles({block, block});
        for (size_t i = 0; i < 2; ++i) {
            for (size_t j = 0; j < 2; ++j) {
                scheduler.spawn(on(devices[i]).capturable(), in(halos.tile(i, j)), out(blocks.tile(i, j)),
                                launch);
            }
        }
    };
    const tutti::Graph step = scheduler.record([&] { sweep(a, b), sweep(b, a); });
    step.run(rounds).wait();
    expect(a.traffic().bytes_between_devices > 0, "halos to cross between the devices");
}

double largest_difference(tutti::SchedulerRef scheduler, const Grid &a, const Grid &b) {
    const auto largest = tutti::TypedArray<double>::allocate("largest", 1);
    const tutti::TaskGroup group(scheduler);
    for (size_t row = 0; row < side; ++row) {
        group.spawn(in(a.row(row)), in(b.row(row)), reduce_max(largest), [](auto x, auto y, auto most) {
            for (size_t column = 0; column < side; ++column) {
                most(0) = std::max(most(0), std::abs(x(0, column) - y(0, column)));
            }
        });
    }
    group.wait();
    return group.async(in(largest), [](auto most) { return most(0); }).get();
}

void fail_and_recover(tutti::SchedulerRef scheduler, const Grid &a) {
    scheduler.spawn({"check"}, inout(a.row(0)), [](auto) { throw std::range_error("diverged"); });
    const tutti::Task save = scheduler.spawn({"save"}, in(a.column(3)), [](auto) {});
    scheduler.spawn(in(a.row(1)), [](auto) {}).wait();
    try {
        save.wait();
        expect(false, "the body's exception");
    } catch (const std::range_error &) {
        expect(contains(save.failure().message, "'save' was skipped because task 'check' failed"), "a cause");
    }
    const auto top = a.row(0).overwrite();
    std::fill_n(top.data, side, 1.0);
}

} // namespace

int main() try {
    std::vector<double> even(side * side), odd(side * side);
    const tutti::Scheduler scheduler;
    tutti::Trace trace({"trace.json"});
    tutti::parallel_for(scheduler, 0, side, [&](size_t column) { even[column] = odd[column] = 1; });

    std::vector<double> serial_even = even, serial_odd = odd;
    for (size_t round = 0; round < rounds; ++round) {
        relax_serially(serial_even, serial_odd);
        relax_serially(serial_odd, serial_even);
    }
    const double difference = tutti::parallel_reduce(
        scheduler, 0, side * side, 0.0, [&](size_t i) { return std::abs(serial_even[i] - serial_odd[i]); },
        [](double x, double y) { return std::max(x, y); });

    const Grid a("a", even, {side, side}), b("b", odd, {side, side});
    relax_on_devices(scheduler, a, b);
    expect(difference > 0 && largest_difference(scheduler, a, b) == difference, "the serial difference");
    fail_and_recover(scheduler, a);
    a.unregister();
    expect(even == serial_even, "the serial result");

    expect(trace.stop().work_ns > 0, "work in the trace");
    std::ostringstream timeline;
    timeline << std::ifstream("trace.json").rdbuf();
    expect(contains(timeline.str(), "diverged") && contains(timeline.str(), "stream of lower"), "a timeline");
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
