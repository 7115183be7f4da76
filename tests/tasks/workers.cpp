// A scheduler's threads as the host sees them: indices, hooks, and what they do when idle.
#include "support.hpp"

#include <array>

namespace {

uint32_t worker_index(const tutti_scheduler *scheduler) {
    uint32_t index = 0;
    CHECK_OK(tutti_scheduler_get_worker_index(scheduler, &index));
    return index;
}

tutti_idle_counters idle_counters(const tutti_scheduler *scheduler) {
    tutti_idle_counters counters{};
    counters.struct_size = sizeof counters;
    CHECK_OK(tutti_scheduler_get_idle_counters(scheduler, &counters));
    return counters;
}

} // namespace

TEST(each_thread_has_its_own_index_and_the_workers_have_the_lowest) {
    const Scheduler scheduler(3);
    std::array<Counter, 3> runs{};
    Counter running{0};
    for (int i = 0; i < 3; ++i) {
        spawn(scheduler, [&] {
            ++runs.at(worker_index(scheduler)), ++running;
            until([&] { return running == 3; });
        });
    }
    CHECK_OK(drain(scheduler));
    CHECK(runs[0] == 1 && runs[1] == 1 && runs[2] == 1);
    CHECK_EQ(worker_index(scheduler), 3);
    CHECK_EQ(worker_index(Scheduler(1)), 1);
    for (int i = 0; i < 20; ++i) {
        Thread([&] { CHECK_EQ(worker_index(scheduler), 4); }).join();
    }
    CHECK_EQ(worker_index(scheduler), 3);
}

TEST(hooks_run_on_each_thread_around_its_tasks) {
    struct Log {
        std::array<Counter, 3> starts{}, ends{};
        int drops = 0;
    } log;
    static thread_local uint32_t own_index = UINT32_MAX;
    tutti_scheduler_options options{};
    options.struct_size = sizeof options;
    options.num_workers = 2;
    options.on_thread_start = [](void *arg, uint32_t index) {
        ++static_cast<Log *>(arg)->starts.at(own_index = index);
    };
    options.on_thread_end = [](void *arg, uint32_t index) {
        CHECK_EQ(index, own_index);
        ++static_cast<Log *>(arg)->ends.at(index);
    };
    options.thread_arg = &log;
    options.thread_drop = [](void *arg) {
        Log &own = *static_cast<Log *>(arg);
        own.drops += own.ends[0] + own.ends[1] + own.ends[2];
    };
    tutti_scheduler *scheduler = nullptr;
    CHECK_OK(tutti_scheduler_create(&options, &scheduler));
    const tutti_task gate = create();
    spawn(scheduler, [&] { return outcome(gate); });
    until([&] { return log.starts[2] == 1; });
    for (int i = 0; i < 100; ++i) {
        spawn(scheduler, [&] { CHECK_EQ(worker_index(scheduler), own_index); });
    }
    start(scheduler, gate);
    CHECK_OK(tutti_scheduler_destroy(scheduler));
    CHECK(log.starts[0] == 1 && log.starts[1] == 1 && log.starts[2] == 1);
    CHECK_EQ(log.drops, 3);
}

TEST(idle_workers_are_counted_and_a_chain_leaves_them_asleep) {
    const Scheduler scheduler(16);
    CHECK_EQ(idle_counters(scheduler).wakeups, 0);
    const tutti_task gate = create(nullptr, succeed);
    tutti_task last = gate;
    for (int i = 0; i < 100'000; ++i) {
        last = spawn_plain(scheduler, succeed, nullptr, {last});
    }
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
    until_others_sleep();
    const tutti_idle_counters counters = idle_counters(scheduler);
    CHECK(counters.steals >= 1 && counters.steal_attempts >= counters.steals && counters.searches >= 1);
    CHECK(counters.wakeups >= 1 && counters.wakeups < 10);
    CHECK_EQ(counters.interruptions, 0);
    CHECK_EQ(counters.num_searching, 0);
}
