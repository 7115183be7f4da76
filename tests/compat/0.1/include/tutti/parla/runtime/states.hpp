// The enums and small values of Parla's runtime.hpp.
#pragma once

#include "../tutti_parla.h"

#include <iostream>
#include <utility>
#include <vector>

class InnerTask;

enum AccessMode { IN = 0, OUT = 1, INOUT = 2 };

namespace Task {

enum State {
    CREATED = 0,
    SPAWNED = 1,
    /// It has been given its devices.
    MAPPED = 2,
    /// It holds its memory.
    RESERVED = 3,
    /// No task is ever in this state.
    READY = 4,
    /// It holds its VCUs and a worker.
    RUNNING = 5,
    /// Its body has ended, and its kernels may not have.
    RUNAHEAD = 6,
    COMPLETED = 7
};

enum SynchronizationType { NONE = 0, BLOCKING = 1, NON_BLOCKING = 2, USER = 3 };

/// How far all of a task's dependencies have come.
enum Status { INITIAL = 0, SPAWNABLE = 1, MAPPABLE = 2, RESERVABLE = 3, COMPUTE_RUNNABLE = 4, RUNNABLE = 5 };

/// The statuses that a task has just reached.
class StatusFlags {
public:
    bool spawnable = false;
    bool mappable = false;
    bool reservable = false;
    bool compute_runnable = false;
    bool runnable = false;

    StatusFlags() = default;
    StatusFlags(bool is_spawnable, bool is_mappable, bool is_reservable, bool is_compute_runnable,
                bool is_runnable)
        : spawnable(is_spawnable), mappable(is_mappable), reservable(is_reservable),
          compute_runnable(is_compute_runnable), runnable(is_runnable) {}

    bool any() const { return spawnable || mappable || reservable || compute_runnable || runnable; }
};

} // namespace Task

using TaskStatusFlags = Task::StatusFlags;
using TaskState = std::pair<InnerTask *, Task::StatusFlags>;
using TaskStateList = std::vector<TaskState>;

namespace Scheduler {

enum State { spawned, mapped, reserved, ready, launch, running, complete, failed };

/// A count for each State. Only the host changes it.
class Status {
public:
    int status[failed + 1] = {};

    void reset() { *this = {}; }
    void set(int index, int value) { status[index] = value; }
    int get(int index) const { return status[index]; }
    void update(State state) { ++status[state]; }

    void print() const {
        const char *separator = "Scheduler Status: (";
        for (const int count : status) {
            std::cout << std::exchange(separator, ", ") << count;
        }
        std::cout << ")\n" << std::flush;
    }
};

} // namespace Scheduler

namespace tutti::parla {

inline ::Task::StatusFlags to_flags(uint32_t bits) {
    const auto has = [bits](::Task::Status status) { return (bits >> status & 1U) != 0; };
    return {has(::Task::SPAWNABLE), has(::Task::MAPPABLE), has(::Task::RESERVABLE),
            has(::Task::COMPUTE_RUNNABLE), has(::Task::RUNNABLE)};
}

/// Stands in for an atomic field whose value the library keeps. It can be read and not written.
template <class Value, class Handle, int32_t (*read)(const Handle *)> class Reading {
public:
    explicit Reading(const Handle *handle) : handle_(handle) {}
    Reading(const Reading &) = delete;
    Reading &operator=(const Reading &) = delete;
    ~Reading() = default;

    template <class... Order> Value load(Order...) const { return static_cast<Value>(read(handle_)); }
    operator Value() const { return load(); }

private:
    const Handle *handle_;
};

} // namespace tutti::parla
