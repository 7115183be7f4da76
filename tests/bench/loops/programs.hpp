// The programs, written once for every runtime. A driver's class provides:
//
//   inside(action)               calls it where groups and loops work best
//   group()                      an object with run(body) and wait()
//   for_each(count, piece)       calls piece(begin, end)
//   for_each_uneven(count, piece)   the same, with what the runtime advises for uneven work
//   reduce(count, piece)         the sum that piece(begin, end, sum) builds
//   scan(in, out), sort(values)
#pragma once

#include "../support/measure.hpp"
#include "work.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

namespace bench {

using Numbers = std::vector<uint32_t>;

template <class Runtime> class Programs {
public:
    explicit Programs(Settings &settings)
        : settings_(settings), budget_ms_(settings.number("ms", 100)),
          runtime_(settings.number("workers", 2)) {}

    Report fibonacci() {
        const uint32_t n = settings_.number("n", 26);
        uint64_t expected = 0;
        uint64_t next = 1;
        for (uint32_t step = 0; step < n; ++step) {
            expected = std::exchange(next, expected + next);
        }
        uint64_t result = 0;
        const double elapsed = timed([&] { runtime_.inside([&] { result = fibonacci_of(n); }); },
                                     [&] { return std::exchange(result, 0) == expected; });
        return {{"ns", elapsed / static_cast<double>(next - 1)}};
    }

    Report search() {
        const Board empty{(1U << std::min(settings_.number("queens", 12), 16U)) - 1, 0, 0};
        const uint64_t expected = count_solutions(empty);
        uint64_t result = 0;
        return in_ms(timed([&] { runtime_.inside([&] { result = solutions(empty, 5); }); },
                           [&] { return std::exchange(result, 0) == expected; }));
    }

    Report quicksort() {
        return sorted_by([this](Numbers &values) {
            runtime_.inside([&] { quicksort_of(values.data(), values.data() + values.size()); });
        });
    }

    Report sort() {
        return sorted_by([this](Numbers &values) { runtime_.sort(values); });
    }

    /// The time a loop, of `loops` in a row.
    Report loops() {
        const uint32_t count = settings_.number("loops", 1000);
        Stirred data(settings_.number("size", short_loop));
        const auto all = [&] {
            for (uint32_t loop = 0; loop < count; ++loop) {
                runtime_.for_each(data.values.size(), data.piece());
            }
        };
        return {
            {"us", timed([&] { runtime_.inside(all); }, [&] { return data.has_had(count); }) / count / 1e3}};
    }

    /// One loop from the main thread, which has worked alone for `pause_us` before.
    Report one_loop() {
        const double pause_ns = 1e3 * settings_.number("pause_us", 0);
        Stirred data(settings_.number("size", short_loop));
        const auto check_and_pause = [&] {
            for (const double start = now_ns(); now_ns() < start + pause_ns;) {
            }
            return data.has_had(1);
        };
        return {{"us",
                 timed([&] { runtime_.for_each(data.values.size(), data.piece()); }, check_and_pause) / 1e3}};
    }

    Report uneven() {
        const Numbers start = random_numbers(settings_.number("size", 2000));
        Numbers expected = start;
        Numbers values = start;
        stir_unevenly(expected.data(), 0, expected.size());
        const auto piece = [&values](size_t begin, size_t end) { stir_unevenly(values.data(), begin, end); };
        return in_ms(timed([&] { runtime_.for_each_uneven(values.size(), piece); },
                           [&] { return std::exchange(values, start) == expected; }));
    }

    Report reduce() {
        const Numbers values = random_numbers(settings_.number("size", 1000000));
        const auto piece = [&values](size_t begin, size_t end, double sum) {
            return sum_of_roots(values.data(), begin, end, sum);
        };
        const double expected = piece(0, values.size(), 0);
        double result = 0;
        return in_ms(timed([&] { result = runtime_.reduce(values.size(), piece); },
                           [&] { return std::abs(std::exchange(result, 0) / expected - 1) < 1e-9; }));
    }

    Report scan() {
        const Numbers values = random_numbers(settings_.number("size", 4000000));
        Numbers expected(values.size());
        Numbers sums(values.size());
        std::inclusive_scan(values.begin(), values.end(), expected.begin());
        const auto check = [&] {
            const bool is_right = sums == expected;
            std::fill(sums.begin(), sums.end(), 0);
            return is_right;
        };
        return in_ms(timed([&] { runtime_.scan(values, sums); }, check));
    }

private:
    static constexpr uint32_t short_loop = 32768;

    /// Values that loops stir. A check of all would move them to this core's cache, so it follows a sample.
    struct Stirred {
        explicit Stirred(size_t size) : values(size) {}

        auto piece() {
            return [data = values.data()](size_t begin, size_t end) { stir(data, begin, end); };
        }

        bool has_had(uint32_t loops) {
            for (uint32_t loop = 0; loop < loops; ++loop) {
                stir(&expected, 0, 1);
            }
            const size_t stride = loops > 1 ? 1 : 1021;
            offset = (offset + 1) % stride;
            for (size_t i = offset; i < values.size(); i += stride) {
                if (values[i] != expected) {
                    return false;
                }
            }
            return true;
        }

        Numbers values;
        uint32_t expected = 0;
        size_t offset = 0;
    };

    static Report in_ms(double ns) { return {{"ms", ns / 1e6}}; }

    /// The median time of `run`, after one to warm up. `check` follows each, untimed.
    double timed(const std::function<void()> &run, const std::function<bool()> &check) const {
        const auto sample = [&] {
            const double elapsed = time_ns(run);
            if (!check()) {
                throw std::runtime_error("the result differs from the serial run's");
            }
            return elapsed;
        };
        sample();
        return median_for(budget_ms_, sample);
    }

    Report sorted_by(const std::function<void(Numbers &)> &sort) {
        const Numbers start = random_numbers(settings_.number("size", 500000));
        Numbers expected = start;
        Numbers values = start;
        bench::sort(expected.data(), expected.data() + expected.size());
        return in_ms(timed([&] { sort(values); }, [&] { return std::exchange(values, start) == expected; }));
    }

    uint64_t fibonacci_of(uint32_t n) {
        if (n < 2) {
            return n;
        }
        // Sixteen bytes of captures fit in a std::function without an allocation.
        uint64_t left = n - 1;
        auto group = runtime_.group();
        group.run([this, &left] { left = fibonacci_of(static_cast<uint32_t>(left)); });
        const uint64_t right = fibonacci_of(n - 2);
        group.wait();
        return left + right;
    }

    uint64_t solutions(Board board, int levels) {
        if (levels == 0 || board.free_columns == 0) {
            return count_solutions(board);
        }
        struct Branch {
            Board board;
            int levels;
            uint64_t count;
        };
        std::array<Branch, 16> branches{};
        size_t used = 0;
        auto group = runtime_.group();
        for (uint32_t safe = board.safe_columns(); safe != 0; safe &= safe - 1) {
            Branch &branch = branches.at(used++) = {board.with(safe & -safe), levels - 1, 0};
            group.run([this, &branch] { branch.count = solutions(branch.board, branch.levels); });
        }
        group.wait();
        return std::accumulate(branches.begin(), branches.end(), uint64_t{0},
                               [](uint64_t sum, const Branch &branch) { return sum + branch.count; });
    }

    void quicksort_of(uint32_t *first, uint32_t *last) {
        if (last - first <= 128) {
            bench::sort(first, last);
            return;
        }
        const std::pair upper(partition(first, last), last);
        auto group = runtime_.group();
        group.run([this, &upper] { quicksort_of(upper.first, upper.second); });
        quicksort_of(first, upper.first);
        group.wait();
    }

    Settings &settings_;
    uint32_t budget_ms_;
    Runtime runtime_;
};

/// The whole of a driver's `main`.
template <class Runtime> int drive(int argc, char **argv) {
    using All = Programs<Runtime>;
    const auto with = [](Report (All::*program)()) {
        return [program](Settings &settings) { return (All(settings).*program)(); };
    };
    return run_case(argc, argv,
                    {{"fibonacci", with(&All::fibonacci)},
                     {"search", with(&All::search)},
                     {"quicksort", with(&All::quicksort)},
                     {"loops", with(&All::loops)},
                     {"one_loop", with(&All::one_loop)},
                     {"uneven", with(&All::uneven)},
                     {"reduce", with(&All::reduce)},
                     {"scan", with(&All::scan)},
                     {"sort", with(&All::sort)}});
}

} // namespace bench
