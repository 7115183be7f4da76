// Barriers and task spaces.
#include "support.hpp"

#include <csignal>

namespace {

uint64_t num_incomplete(const tutti_barrier *barrier) {
    uint64_t count = 0;
    CHECK_OK(tutti_barrier_get_num_incomplete(barrier, &count));
    return count;
}

tutti_space *new_space(const char *name) {
    tutti_space *space = nullptr;
    CHECK_OK(tutti_space_create(name, &space));
    return space;
}

tutti_task at(tutti_space *space, int64_t key) {
    tutti_task task = 0;
    CHECK_OK(tutti_space_get_task(space, key, &task));
    return task;
}

} // namespace

TEST(empty_schedulers_barriers_and_spaces_finish_at_once) {
    tutti_space *space = new_space(nullptr);
    for (const uint64_t timeout : {uint64_t{0}, TUTTI_FOREVER}) {
        CHECK_OK(tutti_scheduler_wait(Scheduler(), timeout));
        CHECK_OK(tutti_barrier_wait(Barrier(), timeout));
        CHECK_OK(tutti_space_wait(space, timeout));
    }
    CHECK_OK(tutti_space_destroy(space));
}

TEST(a_barrier_waits_for_tasks_in_any_state_and_for_its_count) {
    const Scheduler scheduler, other;
    const tutti_task ended = spawn_plain(scheduler, succeed);
    CHECK_OK(outcome(ended));
    const tutti_task unspawned = create(), deferred = spawn_deferred(other);
    const Barrier barrier({unspawned, ended, deferred}, 2);
    CHECK_EQ(num_incomplete(barrier), 4);
    CHECK_OK(tutti_task_complete(deferred, 0, nullptr));
    CHECK_OK(tutti_barrier_notify(barrier));
    CHECK_EQ(num_incomplete(barrier), 2);
    start(scheduler, unspawned);
    CHECK_ERROR(tutti_barrier_wait(barrier, BRIEFLY), TUTTI_TIMEOUT, "1 more notification");
    CHECK_OK(tutti_barrier_notify(barrier));
    CHECK_OK(tutti_barrier_wait(barrier, 0));
    CHECK_STATUS(tutti_barrier_notify(barrier), TUTTI_INVALID_STATE);
    CHECK_EQ(num_incomplete(barrier), 0);
}

TEST(a_barrier_is_filled_again_and_again) {
    const Scheduler scheduler;
    const Barrier barrier;
    Counter runs{0};
    for (int round = 1; round <= 200; ++round) {
        CHECK_OK(tutti_barrier_add_count(barrier, 1));
        for (int i = 0; i < 10; ++i) {
            barrier.add({spawn_plain(scheduler, count_run, &runs)});
        }
        spawn(scheduler, [&] { return ++runs, tutti_barrier_notify(barrier); });
        CHECK_OK(tutti_barrier_wait(barrier, TUTTI_FOREVER));
        CHECK_EQ(runs, 11 * round);
    }
    CHECK_OK(drain(scheduler));
}

TEST(a_barrier_waits_for_all_and_reports_the_root_until_it_is_refilled) {
    const Scheduler scheduler;
    const tutti_task root = spawn_failing(scheduler, "root"), slow = spawn_deferred(scheduler);
    const tutti_task skipped = spawn_plain(scheduler, must_not_run, nullptr, {root});
    const Barrier barrier({slow, skipped, root, skipped});
    CHECK_STATUS(outcome(skipped), TUTTI_DEPENDENCY_FAILED);
    CHECK_STATUS(tutti_barrier_wait(barrier, BRIEFLY), TUTTI_TIMEOUT);
    CHECK_OK(tutti_task_cancel(slow));
    barrier.add({spawn_plain(scheduler, succeed)});
    CHECK_ERROR(tutti_barrier_wait(barrier, TUTTI_FOREVER), TUTTI_TASK_FAILED, "'root'");
    CHECK_ERROR(tutti_barrier_wait(barrier, 0), TUTTI_TASK_FAILED, "'root'");
    barrier.add({spawn_plain(scheduler, succeed)});
    CHECK_OK(tutti_barrier_wait(barrier, TUTTI_FOREVER));
}

TEST(a_barrier_wait_covers_what_its_tasks_add) {
    const Scheduler scheduler;
    const Barrier barrier;
    const tutti_task later = spawn_deferred(scheduler);
    Plug plug(scheduler);
    barrier.add({spawn(scheduler, [&] { barrier.add({later}); }, {plug.task})});
    const Thread waiter([&] {
        CHECK_OK(tutti_barrier_wait(barrier, TUTTI_FOREVER));
        CHECK_EQ(state_of(later), TUTTI_TASK_STATE_COMPLETED);
    });
    waiter.until_asleep();
    plug.pull();
    until_others_sleep();
    CHECK_OK(tutti_task_complete(later, 0, nullptr));
}

TEST(a_waiter_sees_a_count_that_reached_zero_only_for_a_moment) {
    const Barrier barrier({}, 1);
    const Thread waiter([&] { CHECK_OK(tutti_barrier_wait(barrier, TUTTI_FOREVER)); });
    waiter.until_asleep();
    CHECK_OK(tutti_barrier_notify(barrier));
    CHECK_OK(tutti_barrier_add_count(barrier, 1));
}

TEST(a_wait_outlives_its_barrier) {
    const Scheduler scheduler;
    const tutti_task task = spawn_deferred(scheduler);
    const auto *barrier = new Barrier({task});
    const Thread waiter([&] { CHECK_OK(tutti_barrier_wait(*barrier, TUTTI_FOREVER)); });
    waiter.until_asleep();
    delete barrier;
    CHECK_OK(tutti_task_complete(task, 0, nullptr));
}

TEST(a_barrier_can_be_destroyed_as_soon_as_its_wait_returns) {
    const Scheduler scheduler;
    const auto notify = [](void *barrier, tutti_context *) {
        return tutti_barrier_notify(static_cast<tutti_barrier *>(barrier));
    };
    for (int round = 0; round < 500; ++round) {
        const Barrier barrier({}, 1);
        spawn_plain(scheduler, notify, barrier);
        CHECK_OK(tutti_barrier_wait(barrier, TUTTI_FOREVER));
    }
    CHECK_OK(drain(scheduler));
}

TEST(a_space_runs_ten_thousand_tasks_spawned_in_reverse) {
    static tutti_space *space = new_space("t");
    const auto body = [](void *next, tutti_context *context) -> int32_t {
        return task_of(context) != at(space, (*static_cast<int64_t *>(next))++);
    };
    const Scheduler scheduler;
    int64_t next = 0;
    for (int64_t key = 9999; key >= 0; --key) {
        CHECK_OK(tutti_task_set_body(at(space, key), body, &next));
        start(scheduler, at(space, key), key == 0 ? Tasks{} : Tasks{at(space, key - 1)});
    }
    CHECK_OK(tutti_space_wait(space, TUTTI_FOREVER));
    CHECK_EQ(next, 10'000);
    CHECK_OK(tutti_space_destroy(space));
}

TEST(threads_that_name_one_key_get_one_task) {
    tutti_space *space = new_space("t");
    Tasks mine, theirs;
    const auto name_keys = [space](Tasks &tasks) {
        for (int64_t key = -2000; key < 2000; ++key) {
            tasks.push_back(at(space, key));
        }
    };
    Thread other([&] { name_keys(theirs); });
    name_keys(mine);
    other.join();
    CHECK(mine == theirs);
    CHECK_EQ(name_of(at(space, INT64_MIN)), "t[-9223372036854775808]");
    CHECK_OK(tutti_space_destroy(space));
}

TEST(a_space_waits_for_keys_that_were_only_named) {
    const Scheduler scheduler;
    tutti_space *space = new_space("tile");
    start(scheduler, at(space, 1), {at(space, 0)});
    CHECK_ERROR(tutti_space_wait(space, BRIEFLY), TUTTI_TIMEOUT, "'tile[0]' has not been spawned");
    CHECK_OK(tutti_task_set_name(at(space, 0), "corner"));
    start(scheduler, at(space, 0), {spawn_failing(scheduler, "input")});
    CHECK_ERROR(tutti_space_wait(space, TUTTI_FOREVER), TUTTI_DEPENDENCY_FAILED, "'input'");
    CHECK_EQ(name_of(at(space, 0)), "corner");
    CHECK_OK(tutti_space_destroy(space));
}

TEST(a_space_waits_for_keys_that_are_named_during_the_wait) {
    const Scheduler scheduler;
    tutti_space *space = new_space("t");
    const tutti_task first = at(space, 0);
    Thread waiter(
        [&] { CHECK_ERROR(tutti_space_wait(space, TUTTI_FOREVER), TUTTI_DEPENDENCY_FAILED, "'input'"); });
    waiter.until_asleep();
    const tutti_task second = at(space, 1);
    start(scheduler, first);
    CHECK_OK(outcome(first));
    waiter.until_asleep();
    start(scheduler, second, {spawn_failing(scheduler, "input")});
    waiter.join();
    CHECK_OK(tutti_space_destroy(space));
}

TEST(destroying_a_space_fails_only_what_awaits_unspawned_keys) {
    const Scheduler scheduler;
    tutti_space *space = new_space("t");
    const tutti_task gate = create(), goes_on = at(space, 0), stranded = at(space, 1);
    start(scheduler, goes_on, {gate});
    start(scheduler, stranded, {at(space, 2)});
    CHECK_OK(tutti_space_destroy(space));
    CHECK_ERROR(outcome(stranded), TUTTI_DEPENDENCY_FAILED, "'t[2]'");
    start(scheduler, gate);
    CHECK_OK(outcome(goes_on));
}

TEST(a_waiter_that_is_slow_to_wake_stays_in_its_own_round) {
    static Latch held, freed;
    std::signal(SIGUSR1, [](int) { held.open(), freed.pass(); });
    const Scheduler scheduler;
    const tutti_task first = spawn_deferred(scheduler, "first");
    const Barrier barrier({first});
    Thread slow(
        [&] { CHECK_ERROR(tutti_barrier_wait(barrier, TUTTI_FOREVER), TUTTI_TASK_FAILED, "'first'"); });
    slow.until_asleep();
    CHECK_EQ(pthread_kill(slow.id(), SIGUSR1), 0);
    held.pass();
    CHECK_OK(tutti_task_complete(first, 1, nullptr));
    CHECK_STATUS(tutti_barrier_wait(barrier, TUTTI_FOREVER), TUTTI_TASK_FAILED);

    barrier.add({spawn_plain(scheduler, succeed)});
    CHECK_OK(tutti_barrier_wait(barrier, TUTTI_FOREVER));
    barrier.add({spawn_deferred(scheduler)});
    freed.open();
    slow.join();
}

TEST(the_count_of_a_large_barrier_follows_every_outcome_at_once) {
    const Scheduler scheduler;
    Tasks tasks(30'000);
    for (tutti_task &task : tasks) {
        task = create(nullptr, succeed);
    }
    const Barrier barrier(tasks, 1);
    // With a pass over the members for each count, this would take minutes.
    for (size_t i = 0; i < tasks.size(); ++i) {
        if (i % 100 == 0) {
            start(scheduler, tasks[i]);
            CHECK_OK(outcome(tasks[i]));
            tasks.push_back(create());
            barrier.add({tasks.back(), tasks[i]});
        } else {
            CHECK_OK(tutti_task_cancel(tasks[i]));
        }
        for (int poll = 0; poll < 50; ++poll) {
            uint64_t count = 0;
            CHECK_OK(tutti_barrier_get_num_incomplete(barrier, &count));
            CHECK_EQ(count, tasks.size() - i);
        }
    }
    CHECK_OK(tutti_barrier_notify(barrier));
    CHECK_STATUS(tutti_barrier_wait(barrier, 0), TUTTI_CANCELLED);
}
