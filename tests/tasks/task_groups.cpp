// Task groups: waiting, cancelling, failing, nesting and holding a producer back.
#include "support.hpp"

#include <malloc.h>

namespace {

constexpr auto never = [] { CHECK(!"this task must not run"); };

bool is_cancelled(const tutti_context *context) {
    int32_t answer = -1;
    CHECK_OK(tutti_context_is_cancelled(context, &answer));
    return answer == 1;
}

int fibonacci(tutti_scheduler *scheduler, int n) {
    if (n < 2) {
        return n;
    }
    int left = 0;
    const Group group(scheduler);
    const auto branch = [&] { left = fibonacci(scheduler, n - 1); };
    n % 4 == 0 ? void(spawn(group, branch)) : group.run(branch);
    const int right = fibonacci(scheduler, n - 2);
    CHECK_OK(group.wait());
    return left + right;
}

/// Sums a tree that follows from the seed: with groups, loops, edges and priorities, or serially with no
/// scheduler.
uint64_t sum_of_tree(tutti_scheduler *scheduler, uint64_t seed, int depth) {
    Random random{seed};
    std::vector<uint64_t> sums(depth == 0 ? 0 : random.below(6));
    const size_t style = random.below(8);
    const auto child = [&](size_t i) { sums[i] = sum_of_tree(scheduler, seed * 7 + i + 1, depth - 1); };
    const auto children = [&](size_t begin, size_t end) {
        while (begin < end) {
            child(begin++);
        }
        return 0;
    };
    if (scheduler == nullptr) {
        children(0, sums.size());
    } else if (style == 0) {
        CHECK_OK(parallel_for(scheduler, 0, sums.size(), children));
    } else {
        const Group group(scheduler);
        const Group other(scheduler);
        Tasks after;
        for (size_t i = 0; i < sums.size(); ++i) {
            const Options options(nullptr, static_cast<int32_t>(random.below(8) / 7));
            if (style > 4) {
                const auto add_child = [&, i] { group.run([&, i] { child(i); }); };
                style == 5 ? add_child() : (style == 6 && i % 2 == 0 ? other : group).run(add_child);
                continue;
            }
            const auto body = [&, i] { style == 1 ? void(spawn(group, [&, i] { child(i); })) : child(i); };
            after.assign(style == 2 ? 1 : 0,
                         spawn(style == 3 && i % 2 == 0 ? other : group, body, after, options));
        }
        CHECK_OK(style == 4 ? TUTTI_OK : group.wait());
    }
    for (const uint64_t sum : sums) {
        seed = seed * 31 + sum;
    }
    return seed;
}

} // namespace

TEST(a_group_waits_for_what_its_members_add_and_is_filled_again) {
    for (const Way way : WAYS) {
        const Runtime runtime(way, 2);
        Counter runs{0};
        const Group group(runtime);
        CHECK_OK(tutti_task_group_wait(group, 0));
        for (int round = 1; round <= 20; ++round) {
            for (int i = 0; i < 10; ++i) {
                spawn(group, [&] { spawn(group, [&] { ++runs; }); });
            }
            CHECK_OK(group.wait());
            CHECK_EQ(runs, 10 * round);
        }
    }
}

TEST(recursion_in_groups_needs_no_spare_thread) {
    const Scheduler scheduler(1);
    const size_t before = threads().size();
    CHECK_OK(outcome(spawn(scheduler, [&] { CHECK_EQ(fibonacci(scheduler, 22), 17'711); })));
    CHECK_EQ(threads().size(), before);
}

TEST(recursion_in_groups_finishes_on_host_workers_and_at_the_thread_cap) {
    for (const Way way : WAYS) {
        const Runtime runtime(way, 3);
        CHECK_OK(outcome(spawn(runtime, [&] { CHECK_EQ(fibonacci(runtime, 15), 610); })));
    }
    CHECK_EQ(fibonacci(Scheduler(4, 0, 1), 22), 17'711);
}

TEST(random_trees_of_groups_and_loops_give_the_serial_result) {
    for (const uint32_t workers : {1, 2, 5}) {
        const Scheduler scheduler(workers);
        for (uint64_t seed = 0; seed < 40; ++seed) {
            const auto compare = [&] {
                CHECK_EQ(sum_of_tree(scheduler, seed, 6), sum_of_tree(nullptr, seed, 6));
            };
            seed % 2 == 0 ? compare() : CHECK_OK(outcome(spawn(scheduler, compare)));
        }
    }
}

TEST(a_groups_waiter_runs_its_members_and_nothing_else) {
    static thread_local bool is_waiting = false;
    const Scheduler scheduler(1);
    const size_t before = threads().size();
    const auto stranger = [] { CHECK(!is_waiting); };
    const auto needed = [] { CHECK(is_waiting); };
    spawn(scheduler, [&] {
        const Group group(scheduler);
        const Group other(scheduler);
        for (int i = 0; i < 200; ++i) {
            spawn(scheduler, stranger, {spawn(group, needed)});
            spawn(other, stranger);
        }
        spawn(group, needed, {spawn(group, needed)});
        spawn(group, needed, {}, {nullptr, -3});
        is_waiting = true;
        CHECK_OK(group.wait());
        is_waiting = false;
        CHECK_EQ(threads().size(), before);
    });
    CHECK_OK(drain(scheduler));
}

TEST(destroying_a_group_waits_and_leaves_its_failure_to_the_scheduler) {
    const Scheduler scheduler;
    Counter runs{0};
    {
        const Group group(scheduler);
        spawn(group, [&] { return nap(5000), ++runs, 4; }, {}, "late");
    }
    CHECK_EQ(runs, 1);
    CHECK_ERROR(drain(scheduler), TUTTI_TASK_FAILED, "task 'late' failed with code 4");
}

TEST(cancelling_a_group_ends_all_that_has_not_started) {
    for (const Way way : WAYS) {
        const Runtime runtime(way, 2);
        const Group group(runtime);
        const tutti_task gate = create();
        const tutti_task continued = spawn(group, [&](tutti_context *context) {
            return tutti_context_continue_after(context, must_not_run, &gate, 1);
        });
        until_state(continued, TUTTI_TASK_STATE_SPAWNED);
        Tasks members = {continued, spawn(group, never, {gate}, "blocked")};
        const tutti_task deferred = spawn(group, [] {}, {}, {nullptr, 0, TUTTI_TASK_DEFERRED});
        until_state(deferred, TUTTI_TASK_STATE_RUNAHEAD);
        const tutti_task running = spawn(group, [&](tutti_context *context) {
            CHECK(!is_cancelled(context) && !group.is_cancelled());
            CHECK_OK(tutti_task_group_cancel(group));
            CHECK(is_cancelled(context) && group.is_cancelled());
            members.push_back(spawn(group, never));
            members.push_back(spawn(group, never, {gate}));
        });
        CHECK_OK(outcome(running));
        CHECK_STATUS(tutti_task_group_wait(group, BRIEFLY), TUTTI_TIMEOUT);
        CHECK_OK(tutti_task_complete(deferred, 0, nullptr));
        CHECK_ERROR(group.wait(), TUTTI_CANCELLED, "the group was cancelled");
        CHECK_OK(tutti_task_wait(deferred, 0));
        for (const tutti_task member : members) {
            CHECK_STATUS(tutti_task_wait(member, 0), TUTTI_CANCELLED);
        }
        spawn(group, [](tutti_context *context) { CHECK(!is_cancelled(context)); });
        CHECK_OK(group.wait());
        CHECK_OK(drain(runtime));
    }
}

TEST(members_in_a_queue_are_skipped_and_dropped_after_a_cancel) {
    const Scheduler scheduler(1);
    const Group group(scheduler);
    Plug plug(scheduler);
    Counter drops{0};
    Options options("queued");
    options.drop = count_call;
    tutti_task member = 0;
    for (int i = 0; i < 100; ++i) {
        CHECK_OK(tutti_task_group_spawn(group, must_not_run, &drops, nullptr, 0, &options, &member));
    }
    const tutti_task dependent = spawn(scheduler, never, {member});
    CHECK_OK(tutti_task_group_cancel(group));
    plug.pull();
    CHECK_STATUS(group.wait(), TUTTI_CANCELLED);
    CHECK_EQ(drops, 100);
    CHECK_ERROR(outcome(dependent), TUTTI_CANCELLED, "task 'queued' was cancelled with its group");
}

TEST(the_first_failure_is_reported_once_and_cancels_the_rest_unless_asked_not_to) {
    for (const uint32_t flags : {0U, uint32_t{TUTTI_TASK_GROUP_KEEP_GOING}}) {
        const Scheduler scheduler;
        const Group group(scheduler, flags);
        const tutti_task gate = create();
        CHECK_OK(tutti_task_cancel(spawn(group, never, {gate})));
        const tutti_task second = spawn(group, [] { return 2; }, {gate}, "second");
        CHECK_STATUS(outcome(spawn(group, [] { return 1; }, {}, "first")), TUTTI_TASK_FAILED);
        CHECK_EQ(group.is_cancelled(), flags == 0);
        start(scheduler, gate);
        CHECK_ERROR(group.wait(), TUTTI_TASK_FAILED, "task 'first' failed with code 1");
        CHECK_STATUS(outcome(second), flags == 0 ? TUTTI_CANCELLED : TUTTI_TASK_FAILED);
        CHECK_OK(group.wait());
        CHECK_OK(drain(scheduler));
        CHECK(failures_of(scheduler).empty());
    }
}

TEST(every_thread_that_waits_for_a_group_gets_its_failure) {
    const Scheduler scheduler;
    const Group group(scheduler);
    const tutti_task member = spawn(group, [] {}, {}, {"disk", 0, TUTTI_TASK_DEFERRED});
    const auto wait = [&] { CHECK_ERROR(group.wait(), TUTTI_TASK_FAILED, "full"); };
    const Thread waiters[] = {Thread(wait), Thread(wait), Thread(wait)};
    CHECK_ERROR(tutti_task_group_wait(group, BRIEFLY), TUTTI_TIMEOUT, "the group: task 'disk'");
    until_others_sleep();
    CHECK_OK(tutti_task_complete(member, 1, "full"));
}

TEST(a_cancel_reaches_nested_groups_but_not_detached_ones) {
    const Scheduler scheduler;
    const Group outer(scheduler);
    const tutti_task gate = create();
    Latch ready;
    spawn(outer, [&] {
        const Group detached(scheduler, TUTTI_TASK_GROUP_DETACHED);
        const Group middle(scheduler);
        spawn(middle, [&] {
            const Group inner(scheduler);
            spawn(inner, never, {gate});
            ready.open();
            CHECK_ERROR(inner.wait(), TUTTI_CANCELLED, "nested");
            CHECK_STATUS(parallel_for(scheduler, 0, 9, [](size_t, size_t) { return never(), 0; }),
                         TUTTI_CANCELLED);
        });
        CHECK_STATUS(middle.wait(), TUTTI_CANCELLED);
        CHECK_OK(outcome(spawn(detached, [] {})));
    });
    ready.pass();
    CHECK_OK(tutti_task_group_cancel(outer));
    CHECK_STATUS(outer.wait(), TUTTI_CANCELLED);
}

TEST(a_failure_in_a_nested_group_leaves_the_outer_one_alone) {
    const Scheduler scheduler;
    const Group outer(scheduler);
    spawn(outer, [&] {
        const Group inner(scheduler);
        spawn(inner, [] { return 1; });
        CHECK_STATUS(inner.wait(), TUTTI_TASK_FAILED);
    });
    CHECK_OK(outer.wait());
}

TEST(a_member_cannot_wait_for_its_group_and_a_cycle_through_one_is_found) {
    const Scheduler scheduler;
    const Group group(scheduler);
    spawn(group, [&] {
        CHECK_ERROR(group.wait(), TUTTI_DEADLOCK, "member");
        CHECK_ERROR(tutti_task_group_destroy(group), TUTTI_INVALID_STATE, "member");
    });
    CHECK_OK(group.wait());
    const auto parent = [&](tutti_context *context) {
        const Group inner(scheduler);
        spawn(inner, never, {task_of(context)}, "child");
    };
    CHECK_ERROR(outcome(spawn(scheduler, parent, {}, "parent")), TUTTI_DEADLOCK, "'child'");
}

TEST(a_group_outlives_its_scheduler_which_frees_its_waiters) {
    Scheduler scheduler(1);
    const Group group(scheduler);
    const tutti_task gate = create();
    spawn(group, never, {gate});
    spawn(scheduler, [&] {
        const Group inner(scheduler);
        spawn(inner, never, {gate});
        CHECK_STATUS(tutti_task_group_wait_below(inner, 1, TUTTI_FOREVER), TUTTI_CANCELLED);
    });
    scheduler.destroy();
    const Scheduler with_the_same_id(1);
    CHECK_ERROR(tutti_task_group_spawn(group, succeed, nullptr, nullptr, 0, nullptr, nullptr),
                TUTTI_INVALID_STATE, "destroyed");
    CHECK_STATUS(group.wait(), TUTTI_CANCELLED);
}

TEST(waits_for_groups_past_the_thread_cap_all_succeed) {
    const Scheduler scheduler(1, 0, 2);
    const tutti_task gate = create();
    Counter waiting{0};
    for (int i = 0; i < 8; ++i) {
        spawn(scheduler, [&] {
            const Group group(scheduler);
            spawn(group, [] {}, {gate});
            return ++waiting, group.wait();
        });
    }
    until([&] { return waiting == 8; });
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
}

TEST(a_producer_is_held_back_to_its_limit) {
    const Scheduler scheduler;
    const auto produce = [&] {
        Counter unfinished{0};
        const Group group(scheduler);
        Tasks last;
        for (int i = 0; i < 3000; ++i) {
            CHECK_OK(tutti_task_group_wait_below(group, 8, TUTTI_FOREVER));
            CHECK(++unfinished <= 8);
            last = {spawn(
                group, [&, i] { i % 100 == 0 ? nap() : void(), --unfinished; }, i % 3 == 0 ? last : Tasks{})};
        }
        CHECK_OK(group.wait());
        const tutti_task gate = create();
        spawn(group, [] {}, {gate});
        CHECK_OK(tutti_task_group_wait_below(group, 2, TUTTI_FOREVER));
        CHECK_STATUS(tutti_task_group_wait_below(group, 1, BRIEFLY), TUTTI_TIMEOUT);
        CHECK_ERROR(tutti_task_group_wait_below(group, 0, 0), TUTTI_INVALID_ARGUMENT, "limit");
        start(scheduler, gate);
    };
    produce();
    CHECK_OK(outcome(spawn(scheduler, produce)));
}

TEST(a_member_is_counted_as_ended_exactly_when_its_outcome_can_be_read) {
    const Scheduler scheduler(1);
    const Group group(scheduler);
    for (int round = 0; round < 3000; ++round) {
        const tutti_task member = spawn(group, [] {});
        CHECK_OK(round % 2 == 0 ? outcome(member) : group.wait());
        CHECK_OK(round % 2 == 0 ? tutti_task_group_wait(group, 0) : tutti_task_wait(member, 0));
        CHECK_EQ(group.num_unfinished(), 0);
    }
}

TEST(memory_stays_flat_while_groups_fail_and_are_cancelled) {
    const Scheduler scheduler(1);
    const auto serve = [&](int requests) {
        CHECK_OK(outcome(spawn(scheduler, [&] {
            for (int request = 0; request < requests; ++request) {
                const Group group(scheduler);
                for (int i = 0; i < 50; ++i) {
                    spawn(group, [] { return 1; });
                }
                CHECK_STATUS(group.wait(), TUTTI_TASK_FAILED);
            }
        })));
        return mallinfo2().uordblks + mallinfo2().hblkhd;
    };
    const size_t early = serve(100);
    CHECK(serve(2000) < early + 50'000);
}

TEST(a_producer_is_not_buried_under_a_member_that_waits_for_it) {
    const Scheduler scheduler(1);
    const tutti_task gate = create();
    CHECK_OK(outcome(spawn(scheduler, [&] {
        const Group group(scheduler);
        spawn(group, [] {});
        spawn(group, [&] { return outcome(gate); });
        CHECK_OK(tutti_task_group_wait_below(group, 2, TUTTI_FOREVER));
        start(scheduler, gate);
        return group.wait();
    })));
}

TEST(a_member_may_be_the_producer_unless_too_many_are) {
    const Scheduler scheduler(1);
    const Group group(scheduler);
    spawn(group, [&] {
        for (int i = 0; i < 50; ++i) {
            CHECK_OK(tutti_task_group_wait_below(group, 4, TUTTI_FOREVER));
            spawn(group, [] {});
        }
    });
    CHECK_OK(group.wait());
    spawn(group, [&] {
        spawn(group,
              [&] { CHECK_STATUS(tutti_task_group_wait_below(group, 2, TUTTI_FOREVER), TUTTI_DEADLOCK); });
        CHECK_OK(tutti_task_group_wait_below(group, 2, TUTTI_FOREVER));
    });
    CHECK_OK(group.wait());
}

TEST(an_urgent_wait_for_a_group_raises_its_plain_members) {
    const Scheduler scheduler(1);
    const Group group(scheduler);
    Counter passed{0};
    Plug plug(scheduler);
    for (int i = 0; i < 100; ++i) {
        spawn(scheduler, [&] { ++passed; }, {}, {nullptr, 1});
    }
    spawn(group, [&] { CHECK_EQ(passed, 0); });
    spawn(scheduler, [&] { return tutti_task_group_wait(group, AN_HOUR); }, {}, {nullptr, 10});
    plug.pull();
    CHECK_OK(drain(scheduler));
}

TEST(the_members_of_an_urgent_tasks_groups_go_before_the_backlog_on_other_workers) {
    const Scheduler scheduler(2);
    Counter passed{0};
    Plug plug(scheduler);
    const auto fork = [&] {
        Latch has_run;
        const Group inner(scheduler);
        for (int i = 0; i < 100; ++i) {
            spawn(scheduler, [&] { ++passed; }, {}, {nullptr, 4});
        }
        inner.run([&] { CHECK_EQ(passed, 0), has_run.open(); });
        plug.pull();
        has_run.pass();
    };
    const auto urgent = [&] {
        const Group outer(scheduler);
        outer.run([&] { fork(); });
    };
    spawn(scheduler, urgent, {}, {nullptr, 5});
    CHECK_OK(drain(scheduler));
}

TEST(recursion_in_an_urgent_task_needs_no_spare_thread_and_flat_memory) {
    const Scheduler scheduler(1);
    const size_t before = threads().size();
    const auto memory_after = [&](int n, int expected) {
        CHECK_OK(outcome(
            spawn(scheduler, [&] { CHECK_EQ(fibonacci(scheduler, n), expected); }, {}, {nullptr, 1})));
        return mallinfo2().uordblks + mallinfo2().hblkhd;
    };
    const size_t early = memory_after(20, 6765);
    CHECK(memory_after(25, 75'025) < early + 500'000);
    CHECK_EQ(threads().size(), before);
}

TEST(an_urgent_loop_gets_the_helper_that_an_earlier_one_has_left_behind_a_backlog) {
    const Scheduler scheduler(2);
    Counter passed{0};
    Plug plug(scheduler);
    const auto urgent = [&] {
        for (int i = 0; i < 100; ++i) {
            spawn(scheduler, [&] { ++passed; }, {}, {nullptr, 4});
        }
        Latch has_run;
        return parallel_for(
            scheduler, 0, 2,
            [&](size_t begin, size_t) {
                begin == 0 ? (plug.pull(), has_run.pass()) : (CHECK_EQ(passed, 0), has_run.open());
                return 0;
            },
            1);
    };
    spawn(scheduler, [&] {
        CHECK_OK(parallel_for(scheduler, 0, 2, [](size_t, size_t) { return nap(), 0; }, 1));
        return outcome(spawn(scheduler, urgent, {}, {nullptr, 5}));
    });
    CHECK_OK(drain(scheduler));
}
