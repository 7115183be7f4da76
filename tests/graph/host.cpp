// Graphs on the CPU.
#include "graph/lab.hpp"
#include "support/allocations.hpp"

#include <tutti/cpp/trace.hpp>
#include <tutti/cpp/worker.hpp>

#include <algorithm>
#include <array>
#include <cfenv>
#include <thread>

namespace graph {

TEST(a_recording_runs_nothing_and_each_round_runs_all_in_order) {
    const tutti::Scheduler scheduler(2);
    std::string order;
    const Graph step = scheduler.record([&] {
        const Task first = scheduler.spawn([&] { order += 'a'; });
        const Task join = scheduler.spawn(nullptr, first);
        scheduler.spawn([&] { order += 'b'; }, join);
    });
    scheduler.wait();
    CHECK_EQ(order, "");
    step.run(0).wait();
    step.run();
    step.run(2).wait();
    CHECK_EQ(order, "ababab");
    CHECK_EQ(kinds(step), "ccc");
    scheduler.record([] {}).run(UINT64_MAX).wait();
}

TEST(a_mutable_body_of_any_size_keeps_its_state_between_rounds) {
    const tutti::Scheduler scheduler(2);
    static int small = 0;
    std::array<int, 3> marks{};
    int large = 0;
    const Graph step = scheduler.record([&] {
        scheduler.spawn([calls = 0]() mutable { small = ++calls; });
        scheduler.spawn([next = marks.data()]() mutable { *next++ = 1; });
        scheduler.spawn([calls = 0, &large]() mutable { large = ++calls; });
    });
    step.run(2);
    step.run().wait();
    CHECK(small == 3 && large == 3 && marks[2] == 1);
}

TEST(the_spawns_of_other_threads_are_not_recorded) {
    const tutti::Scheduler scheduler(2);
    int recorded = 0, other = 0;
    const Graph step = scheduler.record([&] {
        std::thread([&] { scheduler.spawn([&] { ++other; }).wait(); }).join();
        scheduler.spawn([&] { ++recorded; });
    });
    step.run(3).wait();
    CHECK_EQ(recorded, 3);
    CHECK_EQ(other, 1);
}

TEST(ready_tasks_go_by_priority_and_pass_it_to_their_dependencies) {
    const tutti::Scheduler scheduler(1);
    std::string order;
    const auto spawn = [&](char letter, int32_t priority, tutti::TaskList after) {
        return scheduler.spawn([&order, letter] { order += letter; }, after, {"", priority});
    };
    const Graph step = scheduler.record([&] {
        spawn('a', -1, {});
        spawn('b', 0, {});
        spawn('c', 1, {});
        spawn('e', 2, spawn('d', 0, {}));
    });
    step.run().wait();
    CHECK_EQ(order, "decba");
}

TEST(a_run_has_edges_as_any_task_does) {
    const tutti::Scheduler scheduler(2);
    std::string order;
    tutti::TaskOptions held;
    held.deferred = true;
    const Task outside = scheduler.spawn(nullptr, {}, held), gate = scheduler.spawn(nullptr, {}, held);
    const Graph step = scheduler.record([&] { scheduler.spawn([&] { order += 'g'; }, outside); });
    const Task run = step.run(2, gate), cancelled = step.run(), last = step.run();
    const Task after = scheduler.spawn([&] { order += '.'; }, {run, last});
    CHECK(cancelled.cancel());
    outside.complete();
    // The last takes its turn behind the first, though the one between them has ended.
    CHECK_STATUS(tutti_task_wait(last.raw(), 5'000'000), TUTTI_TIMEOUT);
    CHECK_EQ(order, "");
    gate.complete();
    after.wait();
    CHECK_EQ(order, "ggg.");
}

TEST(a_run_that_has_begun_can_be_cancelled_and_lets_other_tasks_run) {
    const tutti::Scheduler scheduler(1);
    std::atomic<int> rounds{0};
    const Graph step = scheduler.record([&] { scheduler.spawn([&] { ++rounds; }); }, "step");
    const Task run = step.run(UINT64_MAX);
    until([&] { return rounds > 0; });
    scheduler.spawn([&] { step.cancel(); }).wait();
    CHECK_THROWS(TUTTI_CANCELLED, "run 1 of graph 'step' was cancelled before round", run.wait());
    rounds = 0;
    step.run(5).wait();
    CHECK_EQ(rounds, 5);
}

TEST(a_nested_run_lets_other_tasks_run_and_loses_no_round_by_that) {
    const tutti::Scheduler scheduler(1);
    const tutti::Array done = tutti::Array::allocate("done", 1);
    std::atomic<uint64_t> rounds{0};
    std::atomic<bool> stops{false};
    const Graph inner = scheduler.record([&] {
        scheduler.spawn(out(done), [&](Context context) { ++rounds, *context.array<bool>(0) = stops; });
    });
    const Task run = scheduler.record([&] { inner.run_until(done); }).run();
    until([&] { return rounds > 0; });
    scheduler.spawn([&] { stops = true; });
    run.wait();

    rounds = 0;
    scheduler.record([&] { inner.run(100'000); }).run(2);
    while (rounds < 200'000) {
        scheduler.spawn([] {}).wait();
    }
    scheduler.wait();
    CHECK_EQ(rounds, 200'000);
}

TEST(cancelling_a_graph_ends_a_run_that_waits_for_other_tasks_at_once) {
    const tutti::Scheduler scheduler(2);
    tutti::TaskOptions held;
    held.deferred = true;
    const Task gate = scheduler.spawn(nullptr, {}, held);
    int rounds = 0;
    const Graph step = scheduler.record([&] { scheduler.spawn([&] { ++rounds; }); });
    const Task first = step.run(1, gate), second = step.run();
    step.cancel();
    CHECK_THROWS(TUTTI_CANCELLED, "cancelled", first.wait());
    CHECK_THROWS(TUTTI_CANCELLED, "cancelled", second.wait());
    step.run(2).wait();
    gate.complete();
    CHECK_EQ(rounds, 2);
}

TEST(tasks_that_wait_for_each_other_overlap_in_any_round) {
    const tutti::Scheduler scheduler(3);
    std::atomic<int> round{0}, arrived{0};
    const Graph step = scheduler.record([&] {
        const Task first = scheduler.spawn([&] { ++round, arrived = 0; });
        for (int i = 0; i < 3; ++i) {
            const auto meet = [&] {
                ++arrived;
                until([&] { return round % 50 != 0 || arrived == 3; });
            };
            scheduler.spawn(meet, first);
        }
    });
    step.run(500).wait();
    CHECK_EQ(round, 500);
}

TEST(a_body_may_spawn_wait_and_use_a_stream_even_on_one_worker) {
    const tutti::Scheduler scheduler(1);
    const Kernels kernels;
    uint32_t value = 0, one = 1;
    Task signal;
    tutti::TaskOptions held;
    held.deferred = true;
    const Graph step = scheduler.record([&] {
        const Task first = scheduler.spawn([&] { signal = scheduler.spawn(nullptr, {}, held); });
        const Task waiter = scheduler.spawn([&] { signal.wait(); }, first);
        const auto launch = [&](Context context) {
            signal.complete();
            context.stream().launch(kernels.mix, {}, &value, 1U, &one, 0U);
        };
        scheduler.spawn([&] { value *= 2; }, {waiter, scheduler.spawn(launch, first)});
    });
    step.run(3).wait();
    CHECK_EQ(value, 14);
}

TEST(every_edge_holds_while_rounds_change_between_alone_and_shared) {
    static constexpr size_t width = 6, count = 60;
    const tutti::Scheduler scheduler(4);
    std::vector<std::atomic<uint32_t>> rounds(count);
    const Graph step = scheduler.record([&] {
        std::vector<Task> tasks;
        for (size_t i = 0; i < count; ++i) {
            const size_t left = i - width, right = i - i % width - width + (i + 1) % width;
            const auto body = [&rounds, i, left, right] {
                const uint32_t round = rounds[i] + 1;
                CHECK(i < width ? rounds[count - 1 - i] == round - 1
                                : rounds[left] == round && rounds[right] == round);
                if ((round * count + i) % 997 == 0) {
                    std::this_thread::sleep_for(std::chrono::microseconds(100));
                }
                rounds[i] = round;
            };
            tasks.push_back(i < width ? scheduler.spawn(body)
                                      : scheduler.spawn(body, {tasks[left], tasks[right]}));
        }
    });
    for (int run = 0; run < 100; ++run) {
        step.run(50);
    }
    scheduler.wait();
    for (const auto &done : rounds) {
        CHECK_EQ(done, 5000);
    }
}

TEST(rounds_allocate_nothing) {
    const tutti::Scheduler scheduler(1);
    const Cells cells("cells", 0, 100);
    const Graph step = scheduler.record([&] {
        for (uint64_t i = 0; i < 100; ++i) {
            scheduler.spawn(inout(cells.tile(i, 1)), [](Word word) { ++word(0); });
        }
    });
    step.run(10'000).wait();
    // So many rounds last for many time slices, and making way after each allocates nothing either.
    const uint64_t before = allocations_by_library();
    step.run(10'000).wait();
    CHECK(allocations_by_library() - before < 20);
    CHECK_EQ(cells.read()(99), 20'000);
}

TEST(a_failure_names_the_task_and_the_run_and_the_graph_stays_usable) {
    const tutti::Scheduler scheduler(2);
    const Cells count("count");
    struct Own : std::runtime_error {
        using runtime_error::runtime_error;
    };
    int followed = 0;
    const Graph step = scheduler.record(
        [&] {
            const auto body = [](Word word) { ++word(0) == 5 ? throw Own("five") : void(); };
            scheduler.spawn([&] { ++followed; },
                            scheduler.spawn(tutti::TaskOptions{"counter"}, inout(count), body));
            scheduler.spawn([] {});
        },
        "step");
    step.run(2);
    const Task run = step.run(10), skipped = step.run();
    CHECK_STATUS(tutti_scheduler_wait(scheduler.raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
    CHECK_CONTAINS(tutti_last_error(),
                   "run 2 of graph 'step' failed in round 3: task 'counter' failed with code");
    CHECK(scheduler.failures() == std::vector<Task>{run});
    try {
        run.wait();
        CHECK(false);
    } catch (const Own &own) {
        CHECK_EQ(own.what(), "five");
    }
    CHECK_STATUS(tutti_task_wait(skipped.raw(), TUTTI_FOREVER), TUTTI_DEPENDENCY_FAILED);
    count.overwrite()(0) = 10;
    step.run(3).wait();
    CHECK_EQ(count.first(), 13);
    CHECK_EQ(followed, 7);
}

TEST(a_body_that_waits_for_what_follows_its_run_is_a_deadlock) {
    const tutti::Scheduler scheduler(2);
    const Cells cells("cells");
    const Graph step = scheduler.record([&] {
        scheduler.spawn(inout(cells), [&](Word) { scheduler.spawn(in(cells), [](ConstWord) {}).wait(); });
        scheduler.spawn([] {});
    });
    CHECK(tutti_task_wait(step.run().raw(), TUTTI_FOREVER) != TUTTI_OK);
    CHECK_CONTAINS(tutti_last_error(), "deadlock");
}

TEST(graphs_nest_and_keep_their_bodies_until_the_last_run_has_ended) {
    const tutti::Scheduler scheduler(2);
    const Cells a("a", 1), b("b", 100), c("c", 0);
    auto kept = std::make_shared<int>(2);
    const std::weak_ptr<int> watched = kept;
    Graph inner = scheduler.record(
        [&] { scheduler.spawn(inout(a), [kept = std::move(kept)](Word word) { word(0) += *kept; }); });
    Graph outer = scheduler.record([&] {
        inner.run(3);
        inner.bind(a, b);
        inner.run(1);
        scheduler.spawn(inout(a), in(b), [](Word to, ConstWord from) { to(0) += from(0); });
    });
    CHECK_EQ(kinds(outer), "nnc");
    inner.destroy();
    outer.run(2);
    outer.bind(b, c);
    const Task last = outer.run();
    outer.destroy();
    last.wait();
    CHECK_EQ(a.first(), 1 + 6 + 102 + 6 + 104 + 6 + 2);
    CHECK_EQ(c.first(), 2);
    scheduler.wait();
    CHECK(watched.expired());
}

TEST(updates_in_any_order_and_tokens_replay_in_the_recorded_one) {
    const tutti::Scheduler scheduler(2);
    const Cells sum("sum", 1);
    const tutti::Array token = tutti::Array::token();
    std::string order;
    const auto spawn_all = [&] {
        for (const char letter : {'a', 'b', 'c'}) {
            scheduler.spawn(tutti::reduce_sum(sum), inout(token), [&order, letter](Word word) {
                word(0) += 10;
                order += letter;
            });
        }
    };
    const Graph step = scheduler.record(spawn_all);
    spawn_all();
    step.run(2);
    spawn_all();
    CHECK_EQ(sum.first(), 121);
    CHECK_EQ(order, "abcabcabcabc");
}

TEST(a_reduction_into_elements_with_no_contents_starts_from_its_identity) {
    const tutti::Scheduler scheduler(2);
    const auto sum = tutti::TypedArray<uint32_t>::allocate("sum", 1),
               least = tutti::TypedArray<uint32_t>::allocate("least", 1);
    const Graph step = scheduler.record([&] {
        scheduler.spawn(tutti::reduce_sum(sum), tutti::reduce_min(least), [](Word total, Word low) {
            total(0) += 2;
            low(0) = std::min(low(0), 7U);
        });
    });
    step.run(3);
    CHECK_EQ(sum.read()(0), 6);
    CHECK_EQ(least.read()(0), 7);
    sum.discard(scheduler);
    scheduler.record([&] { step.run(2); }).run();
    CHECK_EQ(sum.read()(0), 4);
}

TEST(elements_with_no_contents_get_the_identity_of_their_first_reduction) {
    const tutti::Scheduler scheduler(2);
    const auto cells = tutti::TypedArray<uint32_t>::allocate("cells", 2);
    const Graph step = scheduler.record([&] {
        scheduler.spawn(tutti::reduce_min(cells), [](Word low) { low(0) = std::min(low(0), 7U); });
        scheduler.spawn(tutti::reduce_sum(cells.tile(0, 1)), [](Word total) { total(0) += 2; });
    });
    step.run();
    CHECK_EQ(cells.read()(0), 9);
}

TEST(a_thread_that_waits_for_a_brief_run_does_it_unless_the_workers_are_special) {
    const auto own = std::this_thread::get_id();
    const auto count_own = [&](const tutti::Scheduler &scheduler, int most_runs) {
        int count = 0;
        const Graph step = scheduler.record(
            [&] { scheduler.spawn([&] { count += std::this_thread::get_id() == own ? 1 : 0; }); });
        for (int run = 0; run < most_runs && count == 0; ++run) {
            step.run().wait();
        }
        return count;
    };
    tutti::ThreadHooks hooks;
    hooks.on_start = [](uint32_t) {};
    CHECK_EQ(count_own(tutti::Scheduler(2), 1'000'000), 1);
    CHECK_EQ(count_own(tutti::Scheduler(1), 200), 0);
    CHECK_EQ(count_own(tutti::Scheduler({2, TUTTI_SCHEDULER_PIN_WORKERS}), 200), 0);
    CHECK_EQ(count_own(tutti::Scheduler({2}, hooks), 200), 0);
    std::fesetround(FE_UPWARD);
    const tutti::Scheduler rounding_up(2);
    std::fesetround(FE_TONEAREST);
    CHECK_EQ(count_own(rounding_up, 200), 0);
    pthread_attr_t attributes;
    size_t own_stack = 0;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    CHECK_EQ(pthread_attr_getstacksize(&attributes, &own_stack), 0);
    pthread_attr_destroy(&attributes);
    // With `ulimit -s unlimited` no worker can have more.
    if (own_stack < size_t{1} << 28U) {
        CHECK_EQ(count_own(tutti::Scheduler({2, 0, 0, 2 * own_stack}), 200), 0);
    }
}

TEST(a_run_on_the_waiting_thread_keeps_the_floating_point_modes_apart) {
    const tutti::Scheduler scheduler(2);
    const auto own = std::this_thread::get_id();
    bool has_run_here = false;
    const auto body = [&] {
        CHECK_EQ(std::fegetround(), FE_TONEAREST);
        std::fesetround(FE_UPWARD);
        has_run_here = std::this_thread::get_id() == own;
    };
    const Graph step = scheduler.record([&] { scheduler.spawn(body, scheduler.spawn(body)); });
    while (!has_run_here) {
        const Task run = step.run();
        std::fesetround(FE_DOWNWARD);
        run.wait();
        CHECK_EQ(std::fegetround(), FE_DOWNWARD);
        std::fesetround(FE_TONEAREST);
    }
}

TEST(a_called_body_that_ends_its_thread_fails_the_run_with_that_reason) {
    const tutti::Scheduler scheduler(1);
    const Graph step = scheduler.record([&] { scheduler.spawn([] { pthread_exit(nullptr); }); });
    CHECK_STATUS(tutti_task_wait(step.run().raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "it called pthread_exit");
}

TEST(bodies_may_block_and_fail_in_a_run_that_was_expected_to_be_brief) {
    const tutti::Scheduler scheduler(2);
    std::atomic<int> arrived{0};
    int round = 0;
    const Graph step = scheduler.record([&] {
        const Task first =
            scheduler.spawn([&] { ++round % 30 == 0 ? throw std::range_error("") : void(arrived = 0); });
        const auto meet = [&] {
            ++arrived;
            until([&] { return round % 20 != 0 || arrived == 2; });
        };
        scheduler.spawn(meet, first);
        scheduler.spawn([&, meet] { scheduler.spawn(meet).wait(); }, first);
    });
    for (int run = 1; run <= 600; ++run) {
        CHECK_STATUS(tutti_task_wait(step.run().raw(), TUTTI_FOREVER),
                     run % 30 == 0 ? TUTTI_TASK_FAILED : TUTTI_OK);
    }
}

TEST(a_trace_sees_each_task_as_a_spawn) {
    const tutti::Scheduler scheduler(2);
    int count = 0;
    const Graph step =
        scheduler.record([&] { scheduler.spawn([&] { ++count; }, scheduler.spawn([&] { count *= 2; })); });
    {
        const tutti::Trace trace({"", "", "/dev/null"});
        CHECK_EQ(kinds(step), "ss");
        step.run(3).wait();
    }
    CHECK_EQ(count, 7);
}

TEST(host_workers_run_the_bodies_of_their_scheduler) {
    const tutti::Scheduler scheduler({1, TUTTI_SCHEDULER_HOST_WORKERS_ONLY});
    const tutti::Worker worker(scheduler);
    const std::thread::id own = std::this_thread::get_id();
    int calls = 0;
    const Graph step = scheduler.record(
        [&] { scheduler.spawn([&] { calls += std::this_thread::get_id() == own ? 1 : 100; }); });
    worker.enqueue();
    step.run(3);
    scheduler.decrease_num_active_tasks();
    while (worker.wait()) {
        worker.run_task();
    }
    CHECK_EQ(calls, 3);
}

TEST(destroying_a_scheduler_ends_a_run_that_can_never_finish) {
    for (const uint32_t flags : {0U, TUTTI_SCHEDULER_HOST_WORKERS_ONLY}) {
        tutti::Scheduler scheduler({2, flags});
        tutti::TaskOptions held;
        held.deferred = true;
        const Graph step = scheduler.record([&] {
            scheduler.spawn([&] { scheduler.spawn(nullptr, {}, held).wait(); });
            scheduler.spawn([&] { scheduler.spawn(nullptr, {}, held).wait(); });
        });
        const Task run = step.run(3);
        until([&] { return run.state() == TUTTI_TASK_STATE_RUNNING; });
        scheduler.destroy();
        CHECK(tutti_task_wait(run.raw(), TUTTI_FOREVER) != TUTTI_OK);
    }
}

TEST(a_graph_draws_itself) {
    const tutti::Scheduler scheduler(1);
    const tutti::Placement cpu = tutti::Placement::any(TUTTI_ARCHITECTURE_CPU);
    const Graph step = scheduler.record(
        [&] {
            scheduler.spawn([] {}, scheduler.spawn([] {}, {}, {"say \"hi\"\\"}), on(cpu).named("placed"));
        },
        "step");
    CHECK_EQ(step.dot(), R"(digraph tutti {
  label="graph 'step'";
  node [shape=box];
  subgraph cluster_0 {
  label="part 0: called on the host";
  n0 [label="say \"hi\"\\"];
  }
  n1 [label="placed\nit was not spawned as capturable", style=dashed];
  n0 -> n1;
}
)");
}

} // namespace graph
