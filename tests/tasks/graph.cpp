// Spawning, edges, handles and priorities.
#include "support.hpp"

#include <cstddef>
#include <functional>
#include <set>

TEST(a_diamond_runs_in_order_in_every_way) {
    for (const Way way : WAYS) {
        const Runtime runtime(way, 2);
        int top = 0, left = 0, right = 0, bottom = 0;
        const tutti_task first = spawn(runtime, [&] { top = 1; });
        const Tasks sides = {spawn(runtime, [&] { left = top + 1; }, {first}),
                             spawn(runtime, [&] { right = top + 2; }, {first})};
        CHECK_OK(outcome(spawn(runtime, [&] { bottom = left * right; }, sides)));
        CHECK_EQ(bottom, 6);
    }
}

TEST(the_handle_is_written_before_the_task_runs) {
    const Scheduler scheduler;
    const auto body = [](void *handle, tutti_context *context) -> int32_t {
        return *static_cast<tutti_task *>(handle) != task_of(context);
    };
    std::vector<tutti_task> handles(2000);
    for (tutti_task &handle : handles) {
        CHECK_OK(tutti_spawn(scheduler, body, &handle, nullptr, 0, nullptr, &handle));
    }
    CHECK_OK(drain(scheduler));
}

TEST(a_task_waits_for_each_of_any_number_of_dependencies) {
    const Scheduler scheduler;
    for (size_t count = 1; count <= 17; ++count) {
        for (size_t last = 0; last < count; ++last) {
            Tasks dependencies;
            while (dependencies.size() < count) {
                dependencies.push_back(create());
            }
            const tutti_task join = spawn_plain(scheduler, nullptr, nullptr, dependencies);
            for (size_t step = 1; step <= count; ++step) {
                CHECK_EQ(state_of(join), TUTTI_TASK_STATE_SPAWNED);
                start(scheduler, dependencies[(last + step) % count]);
                CHECK_OK(tutti_task_release(dependencies[(last + step) % count]));
            }
            CHECK_OK(outcome(join));
        }
    }
}

TEST(ten_thousand_tasks_fan_out_and_in) {
    for (const Way way : WAYS) {
        const Runtime runtime(way, 2);
        Counter runs{0};
        const tutti_task source = create();
        Tasks middle(10'000);
        for (tutti_task &task : middle) {
            task = spawn_plain(runtime, count_run, &runs, {source});
        }
        const tutti_task sink = spawn(runtime, [&] { CHECK_EQ(runs, 10'000); }, middle);
        start(runtime, source);
        CHECK_OK(outcome(sink));
    }
}

TEST(duplicate_dependencies_are_harmless) {
    const Scheduler scheduler;
    Counter runs{0};
    const tutti_task first = create();
    spawn_plain(scheduler, count_run, &runs, Tasks(20, first));
    start(scheduler, create("second", count_run, &runs), Tasks(20, first));
    start(scheduler, first);
    CHECK_OK(drain(scheduler));
    CHECK_EQ(runs, 2);
}

TEST(an_old_handle_keeps_its_outcome_while_its_slot_is_reused) {
    const Scheduler scheduler;
    Tasks tasks;
    const auto expected = [](size_t i) { return i % 3 == 1 ? TUTTI_CANCELLED : TUTTI_OK; };
    for (size_t i = 0; i < 3000; ++i) {
        tasks.push_back(create());
        CHECK_OK(expected(i) == TUTTI_OK ? tutti_scheduler_spawn_task(scheduler, tasks[i])
                                         : tutti_task_cancel(tasks[i]));
        CHECK_OK(tutti_task_release(tasks[i]));
    }
    const tutti_task current = create("current");
    for (size_t i = 0; i < tasks.size(); ++i) {
        CHECK_STATUS(tutti_task_wait(tasks[i], 0), expected(i));
        CHECK_STATUS(outcome(spawn_plain(scheduler, nullptr, nullptr, {tasks[i]})), expected(i));
        CHECK_STATUS(tutti_task_set_name(tasks[i], "stale"), TUTTI_INVALID_STATE);
        CHECK_STATUS(tutti_task_release(tasks[i]), TUTTI_INVALID_HANDLE);
        CHECK_STATUS(tutti_task_cancel(tasks[i]), expected(i) == TUTTI_OK ? TUTTI_INVALID_STATE : TUTTI_OK);
        CHECK_EQ(state_of(tasks[i]), TUTTI_TASK_STATE_COMPLETED);
    }
    CHECK_EQ(state_of(current), TUTTI_TASK_STATE_CREATED);
    CHECK_EQ(name_of(current), "current");
}

TEST(many_threads_spawn_at_once_and_exit_before_their_tasks_run) {
    const Scheduler scheduler;
    Counter runs{0};
    const auto submit = [&] {
        tutti_task previous = spawn_plain(scheduler, nullptr);
        for (int i = 0; i < 2000; ++i) {
            previous = spawn_plain(scheduler, count_run, &runs, i % 2 == 0 ? Tasks{previous} : Tasks{});
        }
    };
    {
        const Plug plugs[] = {Plug(scheduler), Plug(scheduler)};
        const Thread early[] = {Thread(submit), Thread(submit), Thread(submit)};
    }
    {
        const Thread late[] = {Thread(submit), Thread(submit), Thread(submit), Thread(submit)};
    }
    CHECK_OK(drain(scheduler));
    CHECK_EQ(runs, 14'000);
}

TEST(the_scheduler_wait_covers_tasks_that_tasks_spawn) {
    static Counter leaves;
    static const tutti_task_fn split = [](void *depth, tutti_context *context) -> int32_t {
        for (int half = 0; half < 2 && depth != nullptr; ++half) {
            spawn_plain(scheduler_of(context), split,
                        reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(depth) - 1));
        }
        leaves += depth == nullptr;
        return 0;
    };
    for (const Way way : WAYS) {
        const Runtime runtime(way, 3);
        spawn_plain(runtime, split, reinterpret_cast<void *>(12));
        CHECK_OK(drain(runtime));
        CHECK_EQ(leaves.exchange(0), 4096);
    }
}

TEST(a_child_starts_while_its_parent_is_still_running) {
    const Scheduler scheduler;
    for (int round = 0; round < 20; ++round) {
        CHECK_OK(outcome(spawn(scheduler, [&] {
            Latch ran;
            spawn(scheduler, [&] { ran.open(); });
            ran.pass();
        })));
    }
}

TEST(every_worker_gets_a_task_at_once) {
    const Scheduler scheduler(8);
    for (int round = 0; round < 10; ++round) {
        Counter arrived{0};
        const Tasks source = round % 2 == 0 ? Tasks{} : Tasks{spawn(scheduler, [] { nap(1000); })};
        const auto meet = [&] {
            ++arrived;
            until([&] { return arrived == 8; });
        };
        for (int i = 0; i < 8; ++i) {
            spawn(scheduler, meet, source);
        }
        CHECK_OK(drain(scheduler));
    }
}

TEST(a_task_that_keeps_spawning_its_successor_starves_nobody) {
    static const tutti_task_fn again = [](void *stop, tutti_context *context) -> int32_t {
        if (*static_cast<Counter *>(stop) < 2) {
            spawn_plain(scheduler_of(context), again, stop);
        }
        return 0;
    };
    const Scheduler scheduler(1);
    Counter stop{0};
    CHECK_OK(outcome(spawn(scheduler, [&] {
        spawn_plain(scheduler, count_run, &stop);
        spawn_plain(scheduler, again, &stop);
    })));
    spawn_plain(scheduler, count_run, &stop);
    CHECK_OK(drain(scheduler));
}

TEST(edges_cross_schedulers) {
    const Runtime runtimes[] = {{Way::Own, 1}, {Way::Pull, 1}, {Way::Own, 2}, {Way::Launch, 1}};
    int next = 0;
    const tutti_task first = create();
    tutti_task previous = first;
    for (int i = 0; i < 400; ++i) {
        tutti_scheduler *scheduler = runtimes[i % 4];
        const auto body = [&next, scheduler, i](tutti_context *context) {
            CHECK(scheduler_of(context) == scheduler);
            CHECK_EQ(next++, i);
        };
        previous = spawn(scheduler, body, {previous});
    }
    start(runtimes[0], first);
    for (const Runtime &runtime : runtimes) {
        CHECK_OK(drain(runtime));
    }
    CHECK_EQ(next, 400);
}

TEST(a_task_passes_through_its_states) {
    const Scheduler scheduler(1);
    Plug plug(scheduler);
    const tutti_task dependency = create();
    const tutti_task task = create("task", [](void *, tutti_context *context) -> int32_t {
        return state_of(task_of(context)) != TUTTI_TASK_STATE_RUNNING;
    });
    CHECK_OK(tutti_task_defer(task));
    CHECK_EQ(state_of(task), TUTTI_TASK_STATE_CREATED);
    start(scheduler, task, {dependency});
    CHECK_EQ(state_of(task), TUTTI_TASK_STATE_SPAWNED);
    start(scheduler, dependency);
    CHECK_EQ(state_of(task), TUTTI_TASK_STATE_READY);
    plug.pull();
    until_state(task, TUTTI_TASK_STATE_RUNAHEAD);
    CHECK_OK(tutti_task_complete(task, 0, nullptr));
    CHECK_OK(outcome(task));
    CHECK_EQ(state_of(task), TUTTI_TASK_STATE_COMPLETED);
}

TEST(a_name_is_copied_and_kept_until_release) {
    const Scheduler scheduler;
    std::string name = "assemble";
    const tutti_task task = create(name.c_str());
    name[0] = 'X';
    char cut[4] = {};
    size_t length = 0;
    CHECK_OK(tutti_task_get_name(task, cut, sizeof cut, &length));
    CHECK_EQ(cut, "ass");
    CHECK_EQ(length, 8);
    CHECK_OK(tutti_task_set_name(task, nullptr));
    CHECK_EQ(name_of(task), "");
    CHECK_OK(tutti_task_set_name(task, "solve"));
    start(scheduler, task);
    CHECK_OK(outcome(task));
    CHECK_EQ(name_of(task), "solve");
    CHECK_OK(tutti_task_release(task));
    const tutti_task next = create("next");
    CHECK_EQ(name_of(task), "");
    CHECK_EQ(name_of(next), "next");
}

TEST(a_small_argument_is_copied_for_the_body_and_the_drop) {
    static Counter checked;
    static const auto check = [](void *copy) {
        const auto *bytes = static_cast<unsigned char *>(copy);
        CHECK_EQ(reinterpret_cast<uintptr_t>(copy) % alignof(std::max_align_t), 0);
        CHECK_EQ(bytes[bytes[0] - 1], bytes[0]);
        ++checked;
    };
    const auto body = [](void *copy, tutti_context *) -> int32_t { return check(copy), 0; };
    const Scheduler scheduler;
    const tutti_task gate = create();
    Options options;
    options.drop = check;
    for (options.arg_size = 1; options.arg_size <= TUTTI_MAX_ARG_SIZE; ++options.arg_size) {
        std::vector<unsigned char> bytes(options.arg_size, options.arg_size);
        spawn_plain(scheduler, body, bytes.data(), {gate}, &options);
    }
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
    CHECK_EQ(checked, 2 * TUTTI_MAX_ARG_SIZE);
}

TEST(ready_tasks_run_by_priority_in_every_way) {
    for (const Way way : WAYS) {
        for (const bool behind_an_edge : {false, true}) {
            const Runtime runtime(way, 1);
            std::vector<int32_t> order;
            spawn(runtime, [&](tutti_context *context) {
                const Tasks after = behind_an_edge ? Tasks{task_of(context)} : Tasks{};
                for (const int32_t priority : {0, -1, 5, INT32_MIN, 0, INT32_MAX, 1, -7, 0, 5}) {
                    spawn(runtime, [&order, priority] { order.push_back(priority); }, after, {"", priority});
                }
            });
            CHECK_OK(drain(runtime));
            CHECK(order == std::vector<int32_t>{INT32_MAX, 5, 5, 1, 0, 0, 0, -1, -7, INT32_MIN});
        }
    }
}

TEST(random_priorities_go_highest_first_and_equal_ones_in_order) {
    for (const size_t levels : {3, 12, 500}) {
        const Scheduler scheduler(1);
        Random random{levels};
        // Each task as its negated priority and its number.
        std::set<std::pair<int32_t, int>> ready;
        int spawned = 0;
        std::function<void()> spawn_some = [&] {
            for (size_t more = ready.empty() ? 20 : random.below(3); more > 0 && spawned < 3000; --more) {
                const std::pair<int32_t, int> own{-1 - static_cast<int32_t>(random.below(levels)), spawned++};
                ready.insert(own);
                const auto body = [&, own] {
                    CHECK(*ready.begin() == own);
                    ready.erase(own);
                    spawn_some();
                };
                spawn(scheduler, body, {}, {"", -own.first});
            }
        };
        spawn(scheduler, spawn_some);
        CHECK_OK(drain(scheduler));
        CHECK(ready.empty() && spawned == 3000);
    }
}

TEST(a_low_priority_waits_for_plain_tasks_of_other_threads) {
    const Scheduler scheduler(1);
    Counter runs{0};
    Plug plug(scheduler);
    spawn(scheduler, [&] { CHECK_EQ(runs, 3000); }, {}, {"last", -1});
    for (int i = 0; i < 3000; ++i) {
        spawn_plain(scheduler, count_run, &runs);
    }
    plug.pull();
    CHECK_OK(drain(scheduler));
}

TEST(a_high_priority_overtakes_the_next_link_of_a_chain) {
    const Scheduler scheduler(1);
    Counter urgent_runs{0};
    Plug plug(scheduler);
    spawn(scheduler, [&] { CHECK_EQ(urgent_runs, 1); }, {plug.task});
    const tutti_task urgent = create("urgent", count_run, &urgent_runs);
    CHECK_OK(tutti_task_set_priority(urgent, 1));
    start(scheduler, urgent);
    plug.pull();
    CHECK_OK(drain(scheduler));
}
