// Groups, futures, loops, sorting and pipelines in C++, beside the serial algorithms.
#include "thrown.hpp"

#include <tutti/tutti.hpp>

#include <cfenv>
#include <numeric>
#include <random>
#include <thread>

using namespace tutti;

namespace {

struct Wrong : std::exception {
    explicit Wrong(int number, std::shared_ptr<int> held = {}) : number(number), held(std::move(held)) {}

    int number;
    std::shared_ptr<int> held;
};

void nap() { std::this_thread::sleep_for(std::chrono::microseconds(50)); }

std::vector<int> random_numbers(std::mt19937 &random, size_t most) {
    std::vector<int> numbers(random() % (most >> random() % 12));
    const auto range = 1 + (1U << 30U >> random() % 31);
    std::generate(numbers.begin(), numbers.end(), [&] { return static_cast<int>(random() % range); });
    return numbers;
}

std::string letter(size_t index) { return {static_cast<char>('a' + index % 26)}; }

} // namespace

TEST(a_group_joins_while_an_exception_unwinds_its_scope) {
    const Scheduler scheduler(2);
    int written = 0;
    const auto parent = [&] {
        const TaskGroup group(scheduler);
        group.spawn([&] { nap(), written = 1; });
        throw Wrong(5);
    };
    CHECK_EQ(THROWN(Wrong, parent()).number, 5);
    CHECK_EQ(std::exchange(written, 0), 1);
    CHECK_EQ(THROWN(Wrong, scheduler.spawn(parent).wait()).number, 5);
    CHECK_EQ(written, 1);
}

TEST(a_group_rethrows_its_first_exception_and_then_lets_go_of_it) {
    const Scheduler scheduler(2);
    const auto thrown = std::make_shared<int>();
    {
        const TaskGroup group(scheduler);
        const OwnedTask gate;
        group.spawn([] { CHECK(false); }, gate);
        group.spawn([&] { throw Wrong(7, thrown); });
        CHECK_EQ(THROWN(Wrong, group.join()).number, 7);
        group.spawn([&](Context context) { group.cancel(), CHECK(context.is_cancelled()); });
        CHECK(!group.join());
        group.cancel();
        CHECK_ERROR(group.wait(), TUTTI_CANCELLED, "group");
        CHECK(group.join() && !group.is_cancelled() && group.num_unfinished() == 0);
    }
    CHECK_EQ(thrown.use_count(), 1);
}

TEST(an_exception_comes_up_through_a_recursion_and_every_body_is_destroyed) {
    const Scheduler scheduler(2);
    const auto token = std::make_shared<int>();
    const std::function<void(int, int)> descend = [&](int depth, int path) {
        if (depth == 0) {
            return path == 700 ? throw Wrong(path) : void();
        }
        const TaskGroup group(scheduler);
        group.run([&, token, depth, path] { descend(depth - 1, 2 * path); });
        group.run([&, depth, path](Context) { descend(depth - 1, 2 * path + 1); });
        group.join();
    };
    CHECK_EQ(THROWN(Wrong, scheduler.spawn([&] { descend(10, 0); }).wait()).number, 700);
    CHECK_EQ(token.use_count(), 1);
}

TEST(a_group_takes_tasks_with_arrays_and_placements) {
    int value = 0;
    const Device device = Device::simulated("d", 1024);
    const Placement there = Placement::on(device, 0, 1000);
    const Array array = Array::register_memory("a", &value, sizeof value);
    const Scheduler scheduler(2);
    const auto body = [&] {
        const TaskGroup group(scheduler);
        for (int i = 0; i < 100; ++i) {
            group.wait_below(10);
            group.spawn([](Context context) { ++*context.array<int>(0); }, {},
                        i % 2 == 0 ? on(there, {inout(array)}) : with({inout(array)}));
        }
        const int sum =
            group.async([](Context context) { return *context.array<int>(0); }, {}, with({in(array)})).get();
        group.wait();
        const OwnedTask gate;
        group.spawn([] { CHECK(false); }, gate, on(there));
        group.cancel();
        CHECK(!group.join());
        return sum;
    };
    CHECK_EQ(body(), 100);
    CHECK_EQ(scheduler.async(body, {}, on(there)).get(), 200);
}

TEST(the_copy_for_an_urgent_task_goes_before_the_backlog) {
    int value = 0;
    std::atomic<int> passed{0};
    const Array array = Array::register_memory("a", &value, sizeof value);
    const Device device = Device::simulated("d", 1024);
    const Placement there = Placement::on(device);
    TaskOptions urgent = on(there, {in(array)});
    urgent.priority = 100;
    const Scheduler scheduler(1);
    scheduler.spawn([&] {
        for (int i = 0; i < 500; ++i) {
            scheduler.spawn([&] { ++passed; }, {}, {"", 1});
        }
        scheduler.spawn([&] { CHECK_EQ(passed, 0); }, {}, urgent);
    });
    scheduler.wait();
}

TEST(a_future_gives_its_value_or_its_exception) {
    const Scheduler scheduler(2);
    const Future<std::string> word = scheduler.async([] { return std::string(40, 'a'); });
    CHECK_EQ(scheduler.async([word] { return word.get().size(); }, word).get(), 40);
    CHECK_EQ(Future(word).get(), word.get());
    CHECK_EQ(word.get().size(), 40);
    CHECK_EQ(*scheduler.async([held = std::make_unique<int>(3)]() mutable { return std::move(held); }).get(),
             3);
    const Future<int> failing = scheduler.async([]() -> int { throw Wrong(8); });
    CHECK_EQ(THROWN(Wrong, static_cast<void>(failing.get())).number, 8);
    scheduler.async([] {}, when_ended(failing)).get();
    CHECK_ERROR(static_cast<void>(Future<int>().get()), TUTTI_INVALID_HANDLE, "not a task");
}

TEST(a_future_keeps_a_members_exception_and_moves_what_cannot_be_copied) {
    const Scheduler scheduler(2);
    Future<int> number;
    Future<void> nothing;
    {
        const TaskGroup group(scheduler, TUTTI_TASK_GROUP_KEEP_GOING);
        number = group.async([]() -> int { throw Wrong(1); });
        nothing = group.async([] { throw Wrong(2); });
        THROWN(Wrong, group.wait());
    }
    CHECK_EQ(THROWN(Wrong, static_cast<void>(number.get())).number, 1);
    CHECK_EQ(THROWN(Wrong, nothing.get()).number, 2);
    CHECK_EQ(scheduler.async([] { return std::vector<std::unique_ptr<int>>(3); }).get().size(), 3);
    number = scheduler.async([] { return 3; });
    CHECK_EQ(Future(std::move(number)).get(), 3);
    // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move): that is what is tested.
    CHECK_ERROR(static_cast<void>(number.get()), TUTTI_INVALID_STATE, "moved from");
}

TEST(a_group_that_keeps_going_still_has_its_first_exception_after_thousands) {
    const Scheduler scheduler(1);
    const TaskGroup group(scheduler, TUTTI_TASK_GROUP_KEEP_GOING);
    for (int i = 0; i < 5000; ++i) {
        group.wait_below(i == 1 ? 1 : 500);
        group.spawn([i] { throw Wrong(i); });
    }
    CHECK_EQ(THROWN(Wrong, group.wait()).number, 0);
}

TEST(invoke_and_sort_need_no_free_worker) {
    const Scheduler scheduler(2);
    std::atomic<int> busy{0};
    for (int i = 0; i < 2; ++i) {
        scheduler.spawn([&] {
            for (++busy; busy > 0;) {
                nap();
            }
        });
    }
    while (busy < 2) {
        nap();
    }
    std::vector<int> numbers(20'000);
    parallel_invoke(scheduler, [] {}, [&] { std::iota(numbers.rbegin(), numbers.rend(), 0); });
    parallel_sort(scheduler, numbers.begin(), numbers.end());
    CHECK(std::is_sorted(numbers.begin(), numbers.end()) && numbers.back() == 19'999);
    busy = 0;
    scheduler.wait();
}

TEST(a_loops_pieces_may_fork_and_join_while_the_only_host_worker_is_its_caller) {
    const Scheduler scheduler({3, TUTTI_SCHEDULER_HOST_WORKERS_ONLY});
    std::atomic<int> pieces{0}, calls{0};
    const auto piece = [&](size_t, size_t) {
        for (++pieces; pieces < 2;) {
            nap();
        }
        parallel_invoke(scheduler, [&] { ++calls; }, [&] { ++calls; });
        const TaskGroup group(scheduler);
        group.run([&] { group.run([&] { ++calls; }); });
        group.wait();
    };
    const Worker worker(scheduler);
    worker.enqueue();
    const Task task = scheduler.spawn([&] { parallel_for(scheduler, {0, 2}, {0, 1}, piece, {1, 1}); });
    CHECK(worker.wait());
    worker.run_task();
    task.wait();
    CHECK_EQ(calls, 6);

    std::vector<int> numbers(50'000);
    std::iota(numbers.rbegin(), numbers.rend(), 0);
    parallel_sort(scheduler, numbers.begin(), numbers.end());
    CHECK(std::is_sorted(numbers.begin(), numbers.end()));
}

TEST(a_failure_in_invoke_cancels_what_the_first_function_runs) {
    const Scheduler scheduler(2);
    const auto invoke = [&] {
        const auto endless = [&] { parallel_for(scheduler, 0, INT32_MAX, [](int, int) { nap(); }); };
        parallel_invoke(scheduler, endless, [] { throw Wrong(4); });
    };
    CHECK_EQ(THROWN(Wrong, invoke()).number, 4);
    CHECK_EQ(THROWN(Wrong, scheduler.spawn(invoke).wait()).number, 4);
}

TEST(no_tile_and_no_fixed_piece_begins_in_a_cancelled_loop) {
    const Scheduler scheduler(1);
    const TaskGroup group(scheduler);
    int calls = 0;
    const auto cancel = [&](auto...) { return group.cancel(), ++calls; };
    group.spawn([&] { parallel_for(scheduler, {0, 10'000}, {0, 1}, cancel, {1, 1}); });
    CHECK(!group.join());
    group.spawn(
        [&] { calls += parallel_reduce(scheduler, 0, 256, 0, cancel, std::plus(), deterministic(1)); });
    CHECK(!group.join());
    CHECK_EQ(calls, 2);
}

TEST(loops_take_any_integers_and_rethrow) {
    const Scheduler scheduler(3);
    std::atomic<int64_t> sum{0};
    parallel_for(scheduler, -5, 8, [&](int index) { sum += index; });
    parallel_for(scheduler, 8, -5, [](int) { CHECK(false); });
    parallel_for(scheduler, 0U, -1, [](unsigned) { CHECK(false); });
    CHECK_EQ(sum.exchange(0), 13);
    parallel_for(scheduler, INT32_MIN, INT32_MAX, [&](int begin, int end) { sum += int64_t{end} - begin; });
    CHECK_EQ(sum.exchange(0), UINT32_MAX);
    parallel_for(scheduler, {1, 4}, {10, 12},
                 [&](size_t row, size_t column) { sum += static_cast<int>(row * column); });
    CHECK_EQ(sum.exchange(0), 6 * 21);
    parallel_for(scheduler, {0, 9}, {0, 7}, [&](Range, Range) { ++sum; }, {3, 4});
    CHECK_EQ(sum.exchange(0), 6);
    for (const int rows : {-2, 3}) {
        parallel_for(scheduler, {0, rows}, {1L, 5U}, [&](size_t, size_t) { ++sum; });
    }
    CHECK_EQ(sum, 12);
    CHECK_ERROR(parallel_for(scheduler, {-1, 3}, {0, 1}, [](Range, Range) {}), TUTTI_INVALID_ARGUMENT,
                "below 0");
    CHECK_ERROR(parallel_for(scheduler, -1, size_t{3}, [](size_t) {}), TUTTI_INVALID_ARGUMENT, "below 0");
    const auto nested = [&](int row) {
        parallel_for(scheduler, 0, 100,
                     [row](int column) { row == 40 && column == 2 ? throw Wrong(42) : void(); });
    };
    CHECK_EQ(THROWN(Wrong, parallel_for(scheduler, 0, 100, nested)).number, 42);
}

TEST(every_piece_has_the_floating_point_mode_of_the_loops_caller) {
    const Scheduler scheduler(2);
    std::atomic<int> pieces{0};
    const auto piece = [&](size_t, size_t) {
        CHECK_EQ(std::fegetround(), FE_UPWARD);
        for (++pieces; pieces < 2;) {
            nap();
        }
    };
    std::fesetround(FE_UPWARD);
    parallel_for(scheduler, {0, 2}, {0, 1}, piece, {1, 1});
    std::fesetround(FE_TONEAREST);
    CHECK_EQ(scheduler.async([] { return std::fegetround(); }).get(), FE_TONEAREST);
}

TEST(invoke_calls_each_function_once_and_rethrows) {
    const Scheduler scheduler(2);
    int a = 0, b = 0, c = 0;
    parallel_invoke(scheduler, [&] { ++a; }, [&] { return ++b; }, [&] { ++c; });
    CHECK(a == 1 && b == 1 && c == 1);
    CHECK_EQ(THROWN(Wrong, parallel_invoke(scheduler, [] {}, [] { throw Wrong(1); })).number, 1);
    CHECK_EQ(THROWN(Wrong, parallel_invoke(
                               scheduler, [] { nap(), throw Wrong(2); }, [] { throw Wrong(2); }))
                 .number,
             2);
    scheduler.wait();
}

TEST(reduce_and_scan_agree_with_the_serial_algorithms) {
    const Scheduler scheduler(3);
    std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    for (uint32_t round = 0; round < 60; ++round) {
        const std::vector<int> numbers = random_numbers(random, 100'000);
        const LoopOptions options = round % 2 == 0 ? LoopOptions{round % 7} : deterministic(round % 7);
        std::vector<int64_t> expected(numbers.size()), sums(numbers.begin(), numbers.end());
        std::inclusive_scan(numbers.begin(), numbers.end(), expected.begin(), std::plus(), int64_t{0});
        const int64_t total = expected.empty() ? 0 : expected.back();
        CHECK_EQ(parallel_scan(scheduler, sums.begin(), sums.end(), sums.begin(), int64_t{0}, std::plus(),
                               options),
                 total);
        CHECK(sums == expected);
        const auto at = [&](size_t index) { return numbers[index]; };
        CHECK_EQ(parallel_reduce(scheduler, 0, numbers.size(), int64_t{0}, at, std::plus(), options), total);

        std::vector<std::string> words(numbers.size() % 400);
        const auto spell = [](size_t begin, size_t end, std::string word) {
            while (begin < end) {
                word += letter(begin++);
            }
            return word;
        };
        const auto slowly = [&](size_t begin, size_t end, std::string word) {
            return begin % 16 == 0 ? nap() : void(), spell(begin, end, std::move(word));
        };
        CHECK_EQ(parallel_reduce(scheduler, 0, words.size(), std::string(), slowly, std::plus(), options),
                 spell(0, words.size(), ""));
        const auto write = [&](size_t begin, size_t end, std::string word, bool is_final) {
            for (size_t i = begin; is_final && i < end; ++i) {
                words[i] += spell(begin, i, word);
            }
            return slowly(begin, end, std::move(word));
        };
        parallel_scan(scheduler, 0, words.size(), std::string(), write, std::plus(), options);
        for (size_t i = 0; i < words.size(); ++i) {
            CHECK_EQ(words[i], spell(0, i, ""));
        }
    }
}

TEST(sort_agrees_with_the_serial_one_and_is_never_quadratic) {
    const Scheduler scheduler(3);
    std::mt19937 random(2); // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    for (int round = 0; round < 60; ++round) {
        std::vector<int> numbers = random_numbers(random, 100'000);
        const auto middle = numbers.begin() + static_cast<ptrdiff_t>(numbers.size() / 2);
        if (round % 3 == 0) {
            std::sort(numbers.begin(), middle);
            std::sort(middle, numbers.end(), std::greater());
        }
        std::vector<std::unique_ptr<int>> boxes;
        std::transform(numbers.begin(), middle, std::back_inserter(boxes),
                       [](int it) { return std::make_unique<int>(it); });
        const auto by_content = [](const auto &a, const auto &b) { return *a > *b; };
        parallel_sort(scheduler, boxes.begin(), boxes.end(), by_content);
        CHECK(std::is_sorted(boxes.begin(), boxes.end(), by_content));

        std::vector<int> expected = numbers;
        std::sort(expected.begin(), expected.end());
        std::atomic<size_t> comparisons{0};
        parallel_sort(scheduler, numbers.begin(), numbers.end(),
                      [&](int a, int b) { return ++comparisons, a < b; });
        CHECK(numbers == expected && comparisons <= 50 * numbers.size());
    }
    std::vector<int> numbers(50'000);
    std::iota(numbers.rbegin(), numbers.rend(), 0);
    const auto fussy = [](int a, int b) {
        return std::min(a, b) == 40'000 && std::max(a, b) == 40'001 ? throw Wrong(3) : a < b;
    };
    CHECK_EQ(THROWN(Wrong, parallel_sort(scheduler, numbers.begin(), numbers.end(), fussy)).number, 3);
}

TEST(a_pipeline_keeps_order_in_serial_stages_and_bounds_its_items) {
    const Scheduler scheduler(4);
    for (const size_t max_items : {size_t{1}, size_t{3}, SIZE_MAX}) {
        int made = 0, checked = 0, written = 0;
        std::atomic<size_t> under_way{0};
        const auto source = [&]() -> std::optional<int> {
            CHECK(++under_way <= max_items);
            return made < 300 ? std::optional(made++) : std::nullopt;
        };
        const auto box = [](int item) { return item % 5 == 0 ? nap() : void(), std::make_unique<int>(item); };
        const auto unbox = [&](std::unique_ptr<int> item) { return CHECK_EQ(*item, checked++), *item; };
        const auto write = [&](std::unique_ptr<int> item) { CHECK_EQ(*item, written++), --under_way; };
        parallel_pipeline(scheduler, max_items, source, parallel_stage(box), serial_stage(unbox),
                          parallel_stage(box), serial_stage(write));
        CHECK_EQ(written, 300);
    }
}

TEST(an_exception_stops_a_pipeline_and_destroys_its_items) {
    const Scheduler scheduler(3);
    const auto item = std::make_shared<int>();
    const auto endless = [&] { return std::optional(item); };
    int taken = 0;
    const auto fail =
        serial_stage([&](const std::shared_ptr<int> &) { ++taken == 50 ? throw Wrong(9) : nap(); });
    CHECK_EQ(THROWN(Wrong, parallel_pipeline(scheduler, 8, endless, fail)).number, 9);
    CHECK(taken == 50 && item.use_count() == 1);
    CHECK_ERROR(parallel_pipeline(scheduler, 0, endless, fail), TUTTI_INVALID_ARGUMENT, "max_items");
}

TEST(each_thread_has_its_own_value_and_calls_its_hooks) {
    const auto calls = std::make_shared<std::atomic<int>>();
    {
        const Scheduler scheduler({3},
                                  {[calls](uint32_t) { ++*calls; }, [calls](uint32_t) { *calls += 100; }});
        WorkerLocal<std::vector<int>> seen(scheduler);
        parallel_for(scheduler, 0, 300, [&](int index) { nap(), seen.local().push_back(index); });
        CHECK_EQ(
            seen.combine(
                0, [](int sum, const auto &own) { return std::accumulate(own.begin(), own.end(), sum); }),
            299 * 150);
    }
    CHECK(*calls == 303 && calls.use_count() == 1);
}
