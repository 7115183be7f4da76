// Shorthand for the tests of tracing.
#pragma once

#include "support/harness.hpp"

#include <tutti/tutti.hpp>

#include <atomic>
#include <thread>

inline void nothing() {}

inline void nap(int milliseconds = 1) {
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
}

template <class Condition> void until(Condition holds) {
    while (!holds()) {
        nap();
    }
}

inline tutti::TaskOptions named(std::string name, tutti::PlacementRef placement = {}) {
    tutti::TaskOptions options;
    options.name = std::move(name);
    options.placement = placement;
    return options;
}

inline tutti::Task spawn_join(tutti::SchedulerRef scheduler, tutti::TaskList after, const char *name = "") {
    const tutti::TaskOptions options = named(name);
    const tutti_task_options raw = options.raw();
    tutti_task join = 0;
    CHECK_OK(tutti_spawn(scheduler.raw(), nullptr, nullptr, after.data(), after.size(), &raw, &join));
    return tutti::Task(join);
}

inline void spawn_chain(tutti::SchedulerRef scheduler, int length) {
    tutti::Task last = scheduler.spawn([] {});
    for (int task = 1; task < length; ++task) {
        last = scheduler.spawn([] {}, {last});
    }
}
