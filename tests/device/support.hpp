// What the tests of the CPU device share. They go through the C++ layer, and so test that too.
#pragma once

#include "support/harness.hpp"

#include <tutti/tutti.hpp>

#include <unistd.h>

#include <atomic>

using namespace tutti;

/// The statement throws an `Error` with this status, and a message that contains `part`.
#define CHECK_THROWS(status_, part, ...)        \
    do {                                        \
        try {                                   \
            __VA_ARGS__;                        \
            CHECK(!"it threw");                 \
        } catch (const Error &error) {          \
            CHECK_CONTAINS(error.what(), part); \
            CHECK_EQ(error.status(), status_);  \
        }                                       \
    } while (false)

template <class Condition> void until(Condition holds) {
    while (!holds()) {
        usleep(100);
    }
}

/// Holds streams up until it is opened, while the scheduler goes on with other work.
class Gate {
public:
    explicit Gate(SchedulerRef scheduler) : scheduler_(scheduler) {}

    void hold(StreamRef stream) const {
        stream.add_callback([task = Task(task_)] { task.wait(); });
    }
    void open() const { scheduler_.spawn_task(task_); }

private:
    SchedulerRef scheduler_;
    OwnedTask task_;
};

/// Calls `body(block)` for each block.
template <class Body> Kernel kernel_of(Body body, uint32_t flags = 0) {
    return {{"test", {}, flags}, std::move(body)};
}
