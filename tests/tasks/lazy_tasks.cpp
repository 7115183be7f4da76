// Members from `tutti_task_group_run` while all workers are busy: they must behave as any others do.
#include "support.hpp"

#include <array>
#include <functional>
#include <optional>

namespace {

/// Calls `test` with a new group in a task, on a worker that has used groups before.
template <class Test> tutti_status with_group(tutti_scheduler *scheduler, Test test) {
    return outcome(spawn(scheduler, [&] {
        const Group group(scheduler);
        for (int i = 0; i < 300; ++i) {
            group.run([] {});
            CHECK_OK(group.wait());
        }
        test(group);
    }));
}

template <size_t Size> void check_copy_of(const Group &group) {
    std::array<uint8_t, Size> bytes{};
    bytes.fill(Size);
    group.run([bytes] {
        for (const uint8_t byte : bytes) {
            CHECK_EQ(byte, Size);
        }
    });
}

} // namespace

TEST(any_number_of_lazy_members_run_once_with_their_arguments_and_are_dropped) {
    const Scheduler scheduler(1);
    CHECK_OK(with_group(scheduler, [&](const Group &group) {
        check_copy_of<1>(group), check_copy_of<8>(group), check_copy_of<21>(group);
        check_copy_of<TUTTI_MAX_ARG_SIZE>(group);
        Counter calls{0};
        for (int i = 0; i < 1000; ++i) {
            CHECK_OK(tutti_task_group_run(group, count_run, &calls, 0, i % 2 == 0 ? count_call : nullptr));
        }
        tutti_scheduler_counters counters{};
        counters.struct_size = sizeof counters;
        CHECK_OK(tutti_scheduler_get_counters(scheduler, &counters));
        CHECK(counters.ready == 1004 && group.num_unfinished() == 1004 && num_active(scheduler) == 1006);
        CHECK_OK(group.wait());
        CHECK_EQ(calls, 1500);
        CHECK_ERROR(tutti_task_group_run(group, nullptr, nullptr, 0, nullptr), TUTTI_INVALID_ARGUMENT,
                    "body");
        CHECK_ERROR(tutti_task_group_run(group, succeed, nullptr, 8, nullptr), TUTTI_INVALID_ARGUMENT, "arg");
        CHECK_ERROR(tutti_task_group_run(group, succeed, &calls, 64, nullptr), TUTTI_INVALID_ARGUMENT,
                    "arg_size");
    }));
}

TEST(a_lazy_member_that_fails_cancels_the_others) {
    const Scheduler scheduler(1);
    CHECK_OK(with_group(scheduler, [&](const Group &group) {
        Counter drops{0};
        CHECK_OK(tutti_task_group_run(group, must_not_run, &drops, 0, count_call));
        group.run([] { return 7; });
        CHECK_ERROR(group.wait(), TUTTI_TASK_FAILED, "code 7");
        CHECK_EQ(drops, 1);
    }));
}

TEST(a_lazy_member_can_be_depended_on_continue_and_be_deferred) {
    const Scheduler scheduler(1);
    CHECK_OK(with_group(scheduler, [&](const Group &group) {
        tutti_task dependent = 0;
        group.run([&](tutti_context *context) { dependent = spawn(scheduler, [] {}, {task_of(context)}); });
        CHECK_OK(group.wait());
        CHECK_OK(outcome(dependent));
        int runs = 0;
        group.run([&, own = 0](tutti_context *context) mutable {
            return (runs = ++own) < 3 ? tutti_context_continue_after(context, nullptr, nullptr, 0) : 0;
        });
        CHECK_OK(group.wait());
        CHECK_EQ(runs, 3);
        group.run([&](tutti_context *context) {
            CHECK_OK(tutti_context_defer(context));
            spawn(scheduler, [task = task_of(context)] { return tutti_task_complete(task, 2, "later"); });
        });
        CHECK_ERROR(group.wait(), TUTTI_TASK_FAILED, "later");
    }));
}

TEST(another_worker_takes_lazy_members_from_a_body_that_stays_away) {
    const Scheduler scheduler(2);
    for (int round = 0; round < 20; ++round) {
        Plug plug(scheduler);
        CHECK_OK(with_group(scheduler, [&](const Group &group) {
            Counter runs{0};
            for (int i = 0; i < 5; ++i) {
                group.run([&] { ++runs; });
            }
            plug.pull();
            until([&] { return runs == 5; });
            CHECK_OK(group.wait());
        }));
    }
}

TEST(a_worker_that_is_never_idle_takes_lazy_members_too) {
    const Scheduler scheduler(2);
    std::atomic<bool> has_run{false};
    Counter links{0};
    const std::function<void()> link = [&] {
        ++links;
        if (!has_run) {
            spawn(scheduler, link);
        }
    };
    spawn(scheduler, link);
    until([&] { return links > 0; });
    CHECK_OK(with_group(scheduler, [&](const Group &group) {
        group.run([&] { has_run = true; });
        until([&] { return has_run.load(); });
    }));
    CHECK_OK(drain(scheduler));
}

TEST(lazy_members_run_when_their_spawner_sleeps_or_has_returned) {
    const Scheduler scheduler(1);
    std::optional<Group> detached;
    Counter runs{0};
    CHECK_OK(with_group(scheduler, [&](const Group &group) {
        const tutti_task signal = spawn_deferred(scheduler);
        group.run([signal] { return tutti_task_complete(signal, 0, nullptr); });
        CHECK_OK(outcome(signal));
    }));
    CHECK_OK(with_group(scheduler, [&](const Group &) {
        detached.emplace(scheduler, TUTTI_TASK_GROUP_DETACHED).run([&] { ++runs; });
    }));
    CHECK_OK(drain(scheduler));
    CHECK_EQ(runs, 1);
}

TEST(a_cycle_through_a_lazy_member_is_found) {
    const Scheduler scheduler(1);
    const tutti_task after = create("after");
    const tutti_task parent = spawn(scheduler, [&](tutti_context *context) {
        start(scheduler, after, {task_of(context)});
        return with_group(scheduler, [&](const Group &group) {
            group.run([&] { CHECK_ERROR(group.wait(), TUTTI_DEADLOCK, "member"); });
            CHECK_OK(group.wait());
            group.run([&] { CHECK_ERROR(outcome(after), TUTTI_DEADLOCK, "'after'"); });
            CHECK_STATUS(group.wait(), TUTTI_DEADLOCK);
        });
    });
    CHECK_STATUS(outcome(parent), TUTTI_DEADLOCK);
    CHECK_OK(tutti_task_release(after));
}
