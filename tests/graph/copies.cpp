// Capturing the copies between tasks on different devices.
#include "graph/lab.hpp"

namespace graph {
namespace {

/// Has a second device, or the CPU.
struct TwoDevices : Lab {
    explicit TwoDevices(bool with_cpu = false)
        : other(with_cpu ? tutti::Device::cpu().raw() : tutti::DeviceRef(peer).raw()) {}

    /// A capturable `to = 3 * to + from + 1`, on the first of their elements.
    template <size_t Rank>
    void mix_on(tutti::DeviceRef where, tutti::TypedArrayRef<uint32_t, Rank> to,
                tutti::TypedArrayRef<uint32_t, Rank> from) {
        const auto body = [this, where](Context context, tutti::View<uint32_t, Rank> own,
                                        tutti::View<const uint32_t, Rank> read) {
            CHECK(context.device().name() == where.name());
            context.stream().launch(mix, {}, own.data, 3U, read.data, 1U);
        };
        scheduler.spawn(on(where).capturable(), inout(to), in(from), body);
    }

    /// Records a step in which each device reads what the other writes, and checks some runs of it.
    Graph exchange(const tutti::TypedArray<uint32_t> &a, const tutti::TypedArray<uint32_t> &b) {
        a.overwrite()(0) = 1;
        b.overwrite()(0) = 2;
        Graph step = scheduler.record([&] { mix_on<1>(device, a, b), mix_on<1>(other, b, a); });
        uint32_t x = 1, y = 2;
        for (const uint32_t rounds : {1, 3, 20}) {
            step.run(rounds);
            for (uint32_t round = 0; round < rounds; ++round) {
                x = 3 * x + y + 1;
                y = 3 * y + x + 1;
            }
            CHECK_EQ(a.read()(0), x);
            CHECK_EQ(b.read()(0), y);
        }
        CHECK_EQ(kinds(step), "CC");
        return step;
    }

    const conformance::Device peer{1};
    const tutti::DeviceRef other;
};

void check_joined(tutti::GraphRef step) {
    for (size_t i = 0; i < 2; ++i) {
        CHECK_EQ(step.task_info(i).why_copies_not_captured, "");
        CHECK_EQ(step.task_info(i).part, 0);
        CHECK_EQ(step.task_info(i).num_captured_copies, 1);
    }
}

void check_apart(tutti::GraphRef step, const char *why) {
    CHECK(step.task_info(0).part != step.task_info(1).part);
    CHECK_EQ(step.task_info(1).num_captured_copies, 0);
    CHECK_CONTAINS(step.task_info(1).why_copies_not_captured, why);
    CHECK_CONTAINS(step.dot(), why);
}

} // namespace

DEVICE_TEST(copies_between_two_devices_are_captured) {
    TwoDevices lab;
    const Cells a("a"), b("b");
    check_joined(lab.exchange(a, b));
    CHECK_EQ(a.traffic().bytes_between_devices + b.traffic().bytes_between_devices, 0);
}

DEVICE_TEST(copies_between_a_device_and_the_cpu_are_captured) {
    TwoDevices lab(true);
    const auto cells = tutti::TypedArray<uint32_t>::allocate("cells", 2, TUTTI_ARRAY_PINNED);
    check_joined(lab.exchange(cells.tile(0, 1), cells.tile(1, 1)));
}

DOUBLE_TEST(a_round_on_two_gpus_is_a_launch_for_each_and_no_copy) {
    TwoDevices lab;
    const Cells a("a"), b("b");
    const Graph step = lab.exchange(a, b);
    step.run().wait();
    the_double().reset_calls();
    step.run(5).wait();
    CHECK_EQ(the_double().calls("cuGraphLaunch"), 10);
    CHECK_EQ(the_double().calls("cuLaunch*") + the_double().calls("cuMem*"), 0);
}

DOUBLE_TEST(a_graph_says_that_two_gpus_have_no_link) {
    the_double().set_peer_access(false);
    TwoDevices lab;
    check_apart(lab.exchange(Cells("a"), Cells("b")), "no direct link");
}

DOUBLE_TEST(a_graph_says_that_an_array_is_not_pinned) {
    TwoDevices lab(true);
    check_apart(lab.exchange(Cells("a"), Cells("b")), "TUTTI_ARRAY_PINNED");
}

DEVICE_TEST(a_graph_says_that_a_tile_has_too_many_rows) {
    TwoDevices lab;
    const auto grid = tutti::TypedArray<uint32_t, 2>::allocate("grid", {5000, 2});
    const auto record = [&](size_t rows) {
        const auto left = grid.tile({0, 0}, {rows, 1}), right = grid.tile({0, 1}, {rows, 1});
        return lab.scheduler.record(
            [&] { lab.mix_on<2>(lab.device, left, right), lab.mix_on<2>(lab.other, right, left); });
    };
    check_joined(record(8));
    check_apart(record(5000), "too many rows");
}

DEVICE_TEST(a_graph_says_that_other_tasks_come_between_two_devices) {
    TwoDevices lab;
    const Cells a("a"), b("b");
    const Graph step = lab.scheduler.record([&] {
        lab.mix_on<1>(lab.device, a, a);
        lab.scheduler.spawn(in(a), inout(b), [](ConstWord, Word) {});
        lab.mix_on<1>(lab.other, b, a);
    });
    CHECK_CONTAINS(step.task_info(2).why_copies_not_captured, "other parts have to run between");
}

DEVICE_TEST(a_run_on_two_devices_ends_when_one_says_so) {
    TwoDevices lab;
    const Cells count("count");
    const tutti::Array done = tutti::Array::allocate("done", 1);
    const Graph step = lab.scheduler.record([&] {
        for (const tutti::DeviceRef where : {lab.device, lab.other}) {
            lab.scheduler.spawn(
                on(where).capturable(), inout(count), out(done), [&](Context context, Word word) {
                    context.stream().launch(lab.count_up, {}, word.data, context.memory(1), 9U);
                });
        }
    });
    CHECK_EQ(step.task_info(1).part, 0);
    step.run_until(done);
    CHECK_EQ(count.first(), 10);
}

} // namespace graph
