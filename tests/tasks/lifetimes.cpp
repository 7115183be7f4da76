// The ends of tasks and schedulers: drops, long chains and destroy.
#include "support.hpp"
#include "support/emulation.hpp"

#include <csignal>

namespace {

enum class Making { OneCall, StepByStep };
enum class Dependency { None, Succeeded, Succeeds, Failed, Fails, IsCancelled, IsAbandoned, NeverComes };
enum class Body { None, Succeeds, Fails, Continues, Defers };
enum class Release { AtOnce, AfterTheEnd, AfterDestroy };

struct Probe {
    Body body;
    Counter runs{0};
    Counter drops{0};
};

int32_t probe_body(void *arg, tutti_context *context) {
    auto &probe = *static_cast<Probe *>(arg);
    CHECK_EQ(probe.drops, 0);
    if (++probe.runs == 1 && probe.body == Body::Continues) {
        const tutti_task child = spawn_plain(scheduler_of(context), succeed);
        CHECK_OK(tutti_context_continue_after(context, nullptr, &child, 1));
    } else if (probe.body == Body::Defers) {
        CHECK_OK(tutti_context_defer(context));
        spawn(scheduler_of(context),
              [task = task_of(context)] { return tutti_task_complete(task, 0, nullptr); });
    }
    return probe.body == Body::Fails;
}

struct Life {
    Way way;
    Making making;
    Dependency dependency;
    Body body;
    Release release;
    bool cancelled;

    tutti_status expected_outcome() const {
        if (cancelled || dependency == Dependency::IsCancelled || dependency == Dependency::NeverComes) {
            return TUTTI_CANCELLED;
        }
        if (dependency >= Dependency::Failed) {
            return TUTTI_DEPENDENCY_FAILED;
        }
        return body == Body::Fails ? TUTTI_TASK_FAILED : TUTTI_OK;
    }

    bool dependency_is_pending() const {
        return dependency == Dependency::Succeeds || dependency >= Dependency::Fails;
    }

    void settle(tutti_scheduler *scheduler, tutti_task before) const {
        if (dependency == Dependency::IsCancelled) {
            CHECK_OK(tutti_task_cancel(before));
        } else if (dependency == Dependency::IsAbandoned) {
            CHECK_OK(tutti_task_release(before));
        } else if (dependency != Dependency::NeverComes) {
            CHECK_OK(tutti_task_defer(before));
            start(scheduler, before);
            CHECK_OK(tutti_task_complete(before, dependency >= Dependency::Failed, nullptr));
        }
    }

    void check() const {
        Runtime runtime(way, 1);
        Probe probe{body};
        const tutti_task before = create("before");
        if (!dependency_is_pending()) {
            settle(runtime, before);
        }
        const Tasks after = dependency == Dependency::None ? Tasks{} : Tasks{before};
        const tutti_task_fn function = body == Body::None ? nullptr : probe_body;
        Options options;
        options.drop = [](void *arg) { ++static_cast<Probe *>(arg)->drops; };
        const tutti_task task = making == Making::OneCall
                                    ? spawn_plain(runtime, function, &probe, after, &options)
                                    : create(nullptr, function, &probe);
        if (making == Making::StepByStep) {
            CHECK_OK(tutti_task_set_drop(task, options.drop));
            start(runtime, task, after);
        }
        const auto release_if = [&](Release now) {
            CHECK_OK(making == Making::StepByStep && release == now ? tutti_task_release(task) : TUTTI_OK);
        };
        release_if(Release::AtOnce);
        const tutti_task dependent = spawn_plain(runtime, succeed, nullptr, {task});
        CHECK_OK(cancelled ? tutti_task_cancel(task) : TUTTI_OK);
        if (dependency_is_pending()) {
            settle(runtime, before);
        }
        if (dependency == Dependency::NeverComes) {
            runtime.destroy();
        }

        const tutti_status expected = expected_outcome();
        CHECK_STATUS(outcome(task), expected);
        CHECK_EQ(probe.drops, 1);
        CHECK_STATUS(outcome(dependent), expected == TUTTI_TASK_FAILED ? TUTTI_DEPENDENCY_FAILED : expected);
        release_if(Release::AfterTheEnd);
        runtime.destroy();
        release_if(Release::AfterDestroy);
        CHECK_OK(dependency == Dependency::IsAbandoned ? TUTTI_OK : tutti_task_release(before));
        CHECK_STATUS(tutti_task_wait(task, 0), expected);
        const bool ran = body != Body::None && (expected == TUTTI_OK || expected == TUTTI_TASK_FAILED);
        CHECK_EQ(probe.runs, !ran ? 0 : body == Body::Continues ? 2 : 1);
        CHECK_EQ(probe.drops, 1);
    }
};

constexpr int MILLION = 1'000'000;

/// Spawns a million tasks in a row behind `head`, the second half with no body.
tutti_task spawn_chain(tutti_scheduler *scheduler, tutti_task head, Counter &runs) {
    for (int i = 0; i < MILLION; ++i) {
        CHECK_OK(
            tutti_spawn(scheduler, i < MILLION / 2 ? count_run : nullptr, &runs, &head, 1, nullptr, &head));
    }
    return head;
}

} // namespace

TEST(every_lifecycle_gives_its_outcome_and_one_drop) {
    for (size_t number = 0; number < size_t{3} * 2 * 8 * 5 * 3 * 2; ++number) {
        size_t rest = number;
        const auto digit = [&rest](size_t base) { return std::exchange(rest, rest / base) % base; };
        const Life life{Way(digit(3)),  Making(digit(2)),  Dependency(digit(8)),
                        Body(digit(5)), Release(digit(3)), digit(2) == 1};
        if ((life.making == Making::StepByStep || life.release == Release::AtOnce) &&
            (life.dependency_is_pending() || !life.cancelled)) {
            life.check();
        }
    }
}

TEST(a_chain_of_a_million_runs) {
    const Scheduler scheduler;
    Counter runs{0};
    const tutti_task head = create(), tail = spawn_chain(scheduler, head, runs);
    start(scheduler, head);
    CHECK_OK(outcome(tail));
    CHECK_EQ(runs, MILLION / 2);
}

TEST(a_chain_of_a_million_ends_unrun_without_recursion) {
    skip_if_emulated("qemu spends minutes and gigabytes on the mappings that check for room");
    Scheduler scheduler;
    Counter runs{0};
    const tutti_task failing = create();
    tutti_task tail = spawn_chain(scheduler, spawn_failing(scheduler, "head", 1, {failing}), runs);
    start(scheduler, failing);
    CHECK_ERROR(outcome(tail), TUTTI_DEPENDENCY_FAILED, "'head'");

    const tutti_task cancelled = create();
    tail = spawn_chain(scheduler, cancelled, runs);
    CHECK_OK(tutti_task_cancel(cancelled));
    CHECK_STATUS(outcome(tail), TUTTI_CANCELLED);

    tail = spawn_chain(scheduler, create(), runs);
    scheduler.destroy();
    CHECK_STATUS(outcome(tail), TUTTI_CANCELLED);
    CHECK_EQ(runs, 0);
}

TEST(a_task_and_its_argument_can_be_freed_once_a_wait_returns) {
    const Scheduler scheduler;
    // Most rounds overlap, so that the test does not take a million turns on a busy machine's CPU.
    for (int round = 0; round < 2000; ++round) {
        std::vector<std::pair<tutti_task, Counter *>> batch(round % 2 == 0 ? 1 : 999);
        for (auto &[task, calls] : batch) {
            calls = new Counter(0);
            task = create(nullptr, count_run, calls);
            CHECK_OK(tutti_task_set_drop(task, count_call));
            start(scheduler, task);
        }
        for (const auto &[task, calls] : batch) {
            CHECK_OK(outcome(task));
            CHECK_OK(tutti_task_release(task));
            CHECK_EQ(*calls, 2);
            delete calls;
        }
    }
}

TEST(a_drop_may_call_back_in) {
    static tutti_task task;
    const Scheduler scheduler(1);
    Options options;
    options.drop = [](void *host) {
        CHECK_STATUS(outcome(task), TUTTI_DEADLOCK);
        CHECK_EQ(name_of(task), "task");
        CHECK_OK(outcome(spawn_plain(static_cast<tutti_scheduler *>(host), succeed)));
    };
    options.name = "task";
    CHECK_OK(tutti_spawn(scheduler, succeed, scheduler, nullptr, 0, &options, &task));
    CHECK_OK(outcome(task));
}

TEST(destroy_finishes_all_that_can_run) {
    for (const Way way : WAYS) {
        const Scheduler other(1);
        Runtime runtime(way, 2);
        Counter runs{0};
        const tutti_task unspawned = create(), deferred = spawn_deferred(runtime);
        spawn_plain(runtime, count_run, &runs, {unspawned, deferred});
        const auto rescue = [&] {
            nap(5000);
            start(runtime, unspawned);
            return tutti_task_complete(deferred, 0, nullptr);
        };
        spawn(runtime, rescue, {spawn(other, [] { nap(5000); })});
        spawn_failing(runtime, "failing");
        runtime.destroy();
        CHECK_EQ(runs, 1);
    }
}

TEST(destroy_cancels_what_only_the_host_could_bring_to_an_end) {
    const Scheduler other;
    Scheduler scheduler;
    const tutti_task unspawned = create(), foreign = spawn_deferred(other);
    const Tasks stuck = {spawn_plain(scheduler, must_not_run, nullptr, {unspawned}),
                         spawn_plain(scheduler, must_not_run, nullptr, {foreign}), spawn_deferred(scheduler),
                         spawn_for_host(scheduler, scheduler)};
    const tutti_task downstream = spawn_plain(other, must_not_run, nullptr, stuck);
    scheduler.destroy();
    for (const tutti_task task : stuck) {
        CHECK_STATUS(tutti_task_wait(task, 0), TUTTI_CANCELLED);
    }
    CHECK_ERROR(outcome(downstream), TUTTI_CANCELLED, "destroyed");
    CHECK_STATUS(tutti_task_complete(stuck[2], 0, nullptr), TUTTI_INVALID_STATE);
    CHECK_OK(tutti_task_complete(foreign, 0, nullptr));
    start(other, unspawned);
    CHECK_OK(outcome(unspawned));
}

TEST(destroy_interrupts_waits_inside_tasks_that_nothing_would_end) {
    for (const Way way : {Way::Own, Way::Pull}) {
        Runtime runtime(way, 2);
        const tutti_task unspawned = create();
        const Barrier counted({}, 1);
        const Tasks waiters = {spawn(runtime, [&] { return outcome(unspawned); }),
                               spawn(runtime, [&] { return tutti_barrier_wait(counted, TUTTI_FOREVER); })};
        runtime.destroy();
        for (const tutti_task waiter : waiters) {
            CHECK_STATUS(tutti_task_wait(waiter, 0), TUTTI_TASK_FAILED);
        }
    }
}

TEST(a_scheduler_wait_outlives_its_scheduler) {
    Scheduler scheduler;
    spawn_deferred(scheduler);
    const Thread waiter([&] { CHECK_ERROR(drain(scheduler), TUTTI_CANCELLED, "destroyed"); });
    waiter.until_asleep();
    // The waiter is held in a signal handler, so that it wakes only after the scheduler has gone.
    static Latch held, freed;
    std::signal(SIGUSR1, [](int) { held.open(), freed.pass(); });
    CHECK_EQ(pthread_kill(waiter.id(), SIGUSR1), 0);
    held.pass();
    scheduler.destroy();
    freed.open();
}

TEST(a_task_can_create_use_and_destroy_another_scheduler) {
    const Scheduler outer(1);
    Counter runs{0};
    for (int i = 0; i < 8; ++i) {
        spawn(outer, [&] {
            const Scheduler inner(1);
            spawn_plain(inner, count_run, &runs, {spawn_plain(outer, count_run, &runs)});
        });
    }
    CHECK_OK(drain(outer));
    CHECK_EQ(runs, 16);
}

TEST(a_thousand_schedulers_in_turn_each_start_afresh) {
    const Scheduler lasting(1);
    const size_t before = threads().size();
    for (uint32_t round = 0; round < 1000; ++round) {
        const Scheduler scheduler(1 + round % 3);
        uint32_t workers = 0;
        CHECK_OK(tutti_scheduler_get_num_workers(scheduler, &workers));
        CHECK_EQ(workers, 1 + round % 3);
        CHECK_EQ(num_active(scheduler), 1);
        CHECK(failures_of(scheduler).empty());
        CHECK_OK(tutti_scheduler_wait(scheduler, 0));
        spawn_failing(scheduler, "unreported", 1, {spawn_plain(lasting, succeed)});
    }
    until_thread_count(before);
    CHECK_OK(drain(lasting));
}

TEST(destroy_frees_a_host_worker_whose_wait_holds_up_other_tasks) {
    for (const bool awaits_the_child : {true, false}) {
        Runtime runtime(Way::Pull, 1);
        tutti_task child = 0;
        spawn(runtime, [&] {
            child = spawn_for_host(runtime, &child);
            CHECK_STATUS(outcome(awaits_the_child ? child : create()), TUTTI_CANCELLED);
        });
        runtime.destroy();
        CHECK_OK(tutti_task_wait(child, 0));
    }
}
