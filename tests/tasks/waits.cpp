// Waits inside tasks, continuations and deferred tasks.
#include "support.hpp"

namespace {

struct Fibonacci {
    enum Style { Tasks, Barrier, JoinPoint, Timed } style;
    int n;
    int value;
};

int32_t fibonacci(void *arg, tutti_context *context) {
    auto &call = *static_cast<Fibonacci *>(arg);
    call.value = call.n;
    if (call.n < 2) {
        return 0;
    }
    tutti_scheduler *scheduler = scheduler_of(context);
    Fibonacci left{call.style, call.n - 1, 0}, right{call.style, call.n - 2, 0};
    const Tasks halves = {spawn_plain(scheduler, fibonacci, &left),
                          spawn_plain(scheduler, fibonacci, &right)};
    if (call.style == Fibonacci::Barrier) {
        CHECK_OK(tutti_barrier_wait(Barrier(halves), TUTTI_FOREVER));
    } else if (call.style == Fibonacci::JoinPoint) {
        CHECK_OK(outcome(spawn_plain(scheduler, nullptr, nullptr, halves)));
    } else {
        for (const tutti_task half : halves) {
            CHECK_OK(tutti_task_wait(half, call.style == Fibonacci::Timed ? AN_HOUR : TUTTI_FOREVER));
        }
    }
    call.value = left.value + right.value;
    return 0;
}

int run_fibonacci(tutti_scheduler *scheduler, Fibonacci::Style style, int n) {
    Fibonacci call{style, n, 0};
    CHECK_OK(outcome(spawn_plain(scheduler, fibonacci, &call)));
    return call.value;
}

} // namespace

TEST(fibonacci_25_finishes_on_one_worker_and_no_other_thread) {
    const Scheduler scheduler(1);
    const size_t before = threads().size();
    CHECK_EQ(run_fibonacci(scheduler, Fibonacci::Tasks, 25), 75'025);
    CHECK_EQ(threads().size(), before);
    CHECK_EQ(run_fibonacci(scheduler, Fibonacci::JoinPoint, 20), 6765);
    CHECK_EQ(threads().size(), before + 1);
}

TEST(fibonacci_finishes_however_its_tasks_wait) {
    for (const uint32_t workers : {1, 2, 4}) {
        const Scheduler scheduler(workers);
        for (const auto style :
             {Fibonacci::Tasks, Fibonacci::Barrier, Fibonacci::JoinPoint, Fibonacci::Timed}) {
            CHECK_EQ(run_fibonacci(scheduler, style, 13), 233);
        }
    }
}

TEST(fibonacci_finishes_on_host_workers) {
    for (const Way way : {Way::Pull, Way::Launch}) {
        for (const uint32_t workers : {1, 3}) {
            CHECK_EQ(run_fibonacci(Runtime(way, workers), Fibonacci::Tasks, 15), 610);
        }
    }
}

TEST(waits_nest_deeper_than_one_stack_holds) {
    static const tutti_task_fn descend = [](void *depth, tutti_context *context) -> int32_t {
        volatile char ballast[4096];
        ballast[0] = 0;
        if (++*static_cast<int *>(depth) < 5000) {
            CHECK_OK(outcome(spawn_plain(scheduler_of(context), descend, depth)));
        }
        return ballast[0];
    };
    int depth = 0;
    CHECK_OK(outcome(spawn_plain(Scheduler(1), descend, &depth)));
    CHECK_EQ(depth, 5000);
}

TEST(a_chain_of_waiters_longer_than_the_pool_finishes) {
    const Scheduler scheduler;
    const tutti_task first = create();
    Counter waiting{0};
    tutti_task previous = first;
    for (int i = 0; i < 8; ++i) {
        previous = spawn(scheduler, [&waiting, previous] { return ++waiting, outcome(previous); });
    }
    until([&] { return waiting == 8; });
    start(scheduler, first);
    CHECK_OK(outcome(previous));
}

TEST(a_waiter_resumes_while_an_unrelated_task_still_runs) {
    const Scheduler scheduler(1);
    const tutti_task awaited = spawn_deferred(scheduler);
    Latch unrelated_runs, resumed;
    spawn(scheduler, [&] {
        spawn(scheduler, [&] { unrelated_runs.open(), resumed.pass(); });
        CHECK_OK(outcome(awaited));
        resumed.open();
    });
    unrelated_runs.pass();
    CHECK_OK(tutti_task_complete(awaited, 0, nullptr));
    CHECK_OK(drain(scheduler));
}

TEST(a_wait_runs_no_other_task_on_its_stack) {
    static thread_local bool holds_a_lock = false;
    const Scheduler scheduler(1);
    const auto stranger = [] { CHECK(!holds_a_lock); };
    spawn(scheduler, [&] {
        holds_a_lock = true;
        const tutti_task child = spawn_plain(scheduler, succeed);
        spawn(scheduler, stranger);
        const tutti_task successor = spawn(scheduler, stranger, {child});
        CHECK_OK(outcome(child));
        CHECK_OK(outcome(spawn_plain(scheduler, nullptr, nullptr, {successor})));
        CHECK_OK(tutti_task_wait(spawn(scheduler, stranger), AN_HOUR));
        holds_a_lock = false;
    });
    CHECK_OK(drain(scheduler));
}

TEST(a_timed_wait_inside_a_task_expires_while_the_child_runs) {
    const Scheduler scheduler(1);
    Latch expired;
    spawn(scheduler, [&] {
        const tutti_task child = spawn(scheduler, [&] { expired.pass(); });
        CHECK_STATUS(tutti_task_wait(child, 0), TUTTI_TIMEOUT);
        CHECK_STATUS(tutti_task_wait(child, BRIEFLY), TUTTI_TIMEOUT);
        expired.open();
        return tutti_task_wait(child, TUTTI_FOREVER - 1);
    });
    CHECK_OK(drain(scheduler));
}

TEST(a_parent_can_recover_from_its_childs_failure) {
    const Scheduler scheduler(1);
    CHECK_OK(outcome(spawn(scheduler, [&] {
        CHECK_ERROR(outcome(spawn_failing(scheduler, "child")), TUTTI_TASK_FAILED, "'child'");
    })));
}

TEST(waits_past_the_thread_cap_get_a_status) {
    const Scheduler scheduler(2, 0, 4);
    const size_t before = threads().size();
    const tutti_task gate = create();
    Counter refused{0};
    for (int i = 0; i < 50; ++i) {
        spawn(scheduler, [&] {
            if (const tutti_status status = outcome(gate); status != TUTTI_OK) {
                CHECK_ERROR(status, TUTTI_OUT_OF_RESOURCES, "continuation");
                ++refused;
            }
        });
    }
    until([&] { return refused == 46; });
    CHECK_EQ(threads().size(), before + 4);
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
    CHECK_EQ(run_fibonacci(scheduler, Fibonacci::Timed, 3), 2);
}

TEST(a_wait_for_a_cancelled_task_ends_while_its_ancestor_still_runs) {
    const Scheduler scheduler(1);
    for (const bool waits_for_group : {false, true}) {
        Latch ancestor_runs, resumed;
        tutti_task awaited = 0;
        spawn(scheduler, [&] {
            const Group group(scheduler);
            const tutti_task ancestor = spawn(scheduler, [&] { ancestor_runs.open(), resumed.pass(); });
            awaited = spawn(group, [] {}, {ancestor});
            CHECK_STATUS(waits_for_group ? group.wait() : outcome(awaited), TUTTI_CANCELLED);
            group.wait();
            resumed.open();
        });
        ancestor_runs.pass();
        CHECK_OK(tutti_task_cancel(awaited));
        CHECK_OK(drain(scheduler));
    }
}

TEST(a_wait_for_a_join_point_runs_nothing_on_its_stack_however_many_tasks_are_asleep) {
    static thread_local bool is_waiting = false;
    const Scheduler scheduler(1);
    const tutti_task gate = create();
    Tasks requests;
    for (int i = 0; i < 20; ++i) {
        requests.push_back(spawn(scheduler, [&] {
            is_waiting = true;
            const tutti_task child = spawn(scheduler, [] { CHECK(!is_waiting); });
            CHECK_OK(outcome(spawn_plain(scheduler, nullptr, nullptr, {child, gate})));
            is_waiting = false;
        }));
    }
    const tutti_task all = spawn_plain(scheduler, nullptr, nullptr, requests);
    const Thread waiter([&] { CHECK_OK(outcome(all)); });
    until_state(requests.back(), TUTTI_TASK_STATE_RUNNING);
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
}

TEST(a_wait_on_a_host_worker_runs_no_ancestor) {
    static thread_local bool is_waiting = false;
    const Runtime runtime(Way::Pull, 2);
    Plug plug(runtime);
    const tutti_task waiter = spawn(runtime, [&] {
        is_waiting = true;
        const tutti_task ancestor = spawn(runtime, [] { CHECK(!is_waiting); });
        CHECK_OK(outcome(spawn(runtime, [] {}, {ancestor})));
    });
    until_state(waiter, TUTTI_TASK_STATE_RUNNING);
    nap(5000);
    plug.pull();
    CHECK_OK(outcome(waiter));
}

TEST(at_the_thread_cap_a_wait_runs_the_ancestors_of_a_random_graph_and_nothing_else) {
    const Scheduler scheduler(1, 0, 1);
    const tutti_task gate = create();
    spawn(scheduler, [&] { return outcome(gate); });
    until_others_sleep();
    const size_t before = threads().size();
    for (uint64_t seed = 0; seed < 200; ++seed) {
        CHECK_OK(outcome(spawn(scheduler, [&] {
            Random random{seed};
            const size_t count = 1 + random.below(60);
            std::vector<std::vector<size_t>> needs(count);
            Tasks tasks;
            for (size_t i = 0; i < count; ++i) {
                Tasks after;
                for (size_t left = i == 0 ? 0 : random.below(random.below(4) == 0 ? 14 : 3); left > 0;
                     --left) {
                    after.push_back(tasks[needs[i].emplace_back(random.below(i))]);
                }
                tasks.push_back(spawn_plain(scheduler, succeed, nullptr, after));
            }
            std::vector<bool> is_needed(count);
            for (int round = 0; round < 3; ++round) {
                const size_t awaited = random.below(count);
                CHECK_OK(outcome(tasks[awaited]));
                is_needed[awaited] = true;
                for (size_t i = count; i-- > 0;) {
                    for (const size_t need : needs[i]) {
                        is_needed[need] = is_needed[need] || is_needed[i];
                    }
                    CHECK_EQ(state_of(tasks[i]) == TUTTI_TASK_STATE_COMPLETED, bool{is_needed[i]});
                }
            }
        })));
    }
    CHECK_EQ(threads().size(), before);
    start(scheduler, gate);
}

TEST(at_the_thread_cap_a_wait_for_a_running_task_just_sleeps) {
    const Scheduler scheduler(2, 0, 2);
    const Scheduler other(1);
    Plug running(other);
    const size_t before = threads().size();
    Counter waiting{0};
    for (int i = 0; i < 50; ++i) {
        spawn(scheduler, [&] { return ++waiting, outcome(running.task); });
    }
    until([&] { return waiting == 4; });
    nap(30'000);
    CHECK_EQ(waiting, 4);
    CHECK_EQ(threads().size(), before + 2);
    running.pull();
    CHECK_OK(drain(scheduler));
}

TEST(spare_threads_retire_when_the_waits_are_over) {
    const Scheduler scheduler(1);
    CHECK_EQ(run_fibonacci(scheduler, Fibonacci::Timed, 8), 21);
    until_others_sleep();
    Counter running{0};
    for (int i = 0; i < 50; ++i) {
        spawn(scheduler, [&] {
            CHECK_EQ(++running, 1);
            nap();
            --running;
        });
    }
    CHECK_OK(drain(scheduler));
}

TEST(every_thread_that_waits_for_a_task_is_woken) {
    const Scheduler scheduler;
    const tutti_task task = spawn_deferred(scheduler);
    const auto wait = [&] { CHECK_OK(outcome(task)); };
    const Thread waiters[] = {Thread(wait), Thread(wait), Thread([&] { CHECK_OK(drain(scheduler)); }),
                              Thread([&] { CHECK_OK(drain(scheduler)); })};
    CHECK_STATUS(tutti_task_wait(task, BRIEFLY), TUTTI_TIMEOUT);
    CHECK_STATUS(tutti_scheduler_wait(scheduler, BRIEFLY), TUTTI_TIMEOUT);
    until_others_sleep();
    CHECK_OK(tutti_task_complete(task, 0, nullptr));
}

TEST(a_hundred_thousand_continuations_hold_no_thread) {
    static Counter firsts, seconds;
    const Scheduler scheduler;
    const size_t before = threads().size();
    tutti_task gate = create();
    const auto first = [](void *awaited, tutti_context *context) {
        ++firsts;
        const auto second = [](void *, tutti_context *again) -> int32_t {
            return ++seconds, instance_of(again) != 1;
        };
        return tutti_context_continue_after(context, second, static_cast<tutti_task *>(awaited), 1);
    };
    for (int i = 0; i < 100'000; ++i) {
        spawn_plain(scheduler, first, &gate);
    }
    until([] { return firsts == 100'000; });
    CHECK_EQ(seconds, 0);
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
    CHECK_EQ(seconds, 100'000);
    CHECK_EQ(threads().size(), before);
}

TEST(a_task_continues_many_times_before_its_dependents_run) {
    for (const Way way : WAYS) {
        const Runtime runtime(way, 2);
        Counter children{0};
        int expected = 0;
        uint32_t bodies = 0;
        const tutti_task parent = spawn(runtime, [&](tutti_context *context) {
            CHECK_EQ(instance_of(context), bodies++);
            CHECK_EQ(children, expected);
            Tasks batch(bodies % 13);
            for (tutti_task &child : batch) {
                child = spawn_plain(runtime, count_run, &children);
                ++expected;
            }
            return bodies == 260 ? 0
                                 : tutti_context_continue_after(context, nullptr, batch.data(), batch.size());
        });
        CHECK_OK(outcome(spawn(runtime, [&] { CHECK_EQ(bodies, 260); }, {parent})));
    }
}

TEST(a_task_that_yields_goes_behind_other_ready_tasks) {
    for (const Way way : WAYS) {
        const Runtime runtime(way, 1);
        Counter others{0};
        spawn(runtime, [&](tutti_context *context) {
            if (instance_of(context) > 0) {
                return others - 10;
            }
            for (int i = 0; i < 10; ++i) {
                spawn_plain(runtime, count_run, &others);
            }
            return tutti_context_continue_after(context, nullptr, nullptr, 0);
        });
        CHECK_OK(drain(runtime));
    }
}

TEST(an_awaited_task_that_yields_lets_others_run) {
    const Scheduler scheduler(1);
    Counter flag{0};
    spawn(scheduler, [&] {
        spawn_plain(scheduler, count_run, &flag);
        return outcome(spawn(scheduler, [&](tutti_context *context) {
            return flag > 0 ? 0 : tutti_context_continue_after(context, nullptr, nullptr, 0);
        }));
    });
    CHECK_OK(drain(scheduler));
}

TEST(a_continuation_is_dropped_by_a_failure_or_a_cancel) {
    const Scheduler scheduler;
    const auto continued = [&](tutti_task after, int32_t code) {
        return spawn(scheduler, [after, code](tutti_context *context) {
            CHECK_OK(tutti_context_continue_after(context, must_not_run, Tasks(8, after).data(), 8));
            return code;
        });
    };
    const tutti_task gate = create();
    CHECK_STATUS(outcome(continued(gate, 3)), TUTTI_TASK_FAILED);
    const tutti_task cancelled = continued(gate, 0);
    until_state(cancelled, TUTTI_TASK_STATE_SPAWNED);
    CHECK_OK(tutti_task_cancel(cancelled));
    CHECK_STATUS(outcome(cancelled), TUTTI_CANCELLED);

    const tutti_task failing = spawn_failing(scheduler, "failing", 1, {gate});
    const tutti_task early = continued(failing, 0);
    until_state(early, TUTTI_TASK_STATE_SPAWNED);
    start(scheduler, gate);
    CHECK_ERROR(outcome(early), TUTTI_DEPENDENCY_FAILED, "'failing'");
    CHECK_ERROR(outcome(continued(failing, 0)), TUTTI_DEPENDENCY_FAILED, "'failing'");
}

TEST(a_deferred_task_ends_after_both_its_body_and_its_completion) {
    for (const Way way : WAYS) {
        for (const int32_t code : {0, 5}) {
            const Runtime runtime(way, 1);
            const auto defer = [](tutti_context *context) { return tutti_context_defer(context); };
            const tutti_task late = spawn(runtime, defer);
            until_state(late, TUTTI_TASK_STATE_RUNAHEAD);
            CHECK_STATUS(tutti_task_wait(late, 0), TUTTI_TIMEOUT);
            Thread([&] { CHECK_OK(tutti_task_complete(late, code, "disk full")); }).join();

            const tutti_task early = spawn(runtime, [code](tutti_context *context) {
                CHECK_OK(tutti_context_defer(context));
                CHECK_OK(tutti_task_complete(task_of(context), code, "disk full"));
                CHECK_STATUS(tutti_task_complete(task_of(context), 0, nullptr), TUTTI_INVALID_STATE);
                CHECK_EQ(state_of(task_of(context)), TUTTI_TASK_STATE_RUNNING);
            });
            for (const tutti_task task : {late, early}) {
                CHECK_STATUS(outcome(task), code == 0 ? TUTTI_OK : TUTTI_TASK_FAILED);
                CHECK_CONTAINS(failure_of(task).message, code == 0 ? "" : "code 5: disk full");
                CHECK_STATUS(tutti_task_complete(task, 0, nullptr), TUTTI_INVALID_STATE);
            }
        }
    }
}

TEST(a_deferred_task_that_fails_or_is_skipped_needs_no_completion) {
    const Scheduler scheduler;
    const Options deferred("deferred", 0, TUTTI_TASK_DEFERRED);
    const tutti_task failed = spawn(scheduler, [] { return 1; }, {}, deferred);
    const tutti_task skipped = spawn_plain(scheduler, must_not_run, nullptr, {failed}, &deferred);
    CHECK_STATUS(outcome(skipped), TUTTI_DEPENDENCY_FAILED);
    CHECK_STATUS(tutti_task_complete(failed, 0, nullptr), TUTTI_INVALID_STATE);
    CHECK_STATUS(tutti_task_complete(skipped, 0, nullptr), TUTTI_INVALID_STATE);
    CHECK_ERROR(tutti_task_complete(create("plain"), 0, nullptr), TUTTI_INVALID_STATE, "not deferred");
}

TEST(completions_that_race_with_their_bodies_are_never_lost) {
    const Scheduler scheduler;
    const Options deferred(nullptr, 0, TUTTI_TASK_DEFERRED);
    Counter runs{0};
    for (int round = 0; round < 300; ++round) {
        Tasks tasks(64);
        for (tutti_task &task : tasks) {
            task = spawn_plain(scheduler, count_run, &runs, {}, &deferred);
        }
        for (const tutti_task task : tasks) {
            CHECK_OK(tutti_task_complete(task, 0, nullptr));
        }
    }
    CHECK_OK(drain(scheduler));
    CHECK_EQ(runs, 300 * 64);
}

TEST(a_task_is_counted_as_ended_exactly_when_its_outcome_can_be_read) {
    const Scheduler scheduler(1);
    Counter runs{0};
    for (int round = 0; round < 4000; ++round) {
        const tutti_task task = spawn_plain(scheduler, count_run, &runs);
        CHECK_OK(round % 2 == 0 ? outcome(task) : drain(scheduler));
        CHECK_OK(round % 2 == 0 ? tutti_scheduler_wait(scheduler, 0) : tutti_task_wait(task, 0));
    }
}
