// Task groups.
#pragma once

#include <tutti/cpp/loops.hpp>
#include <tutti/cpp/scheduler.hpp>

#include <utility>

namespace tutti {

/// A copyable reference to a group. Its `wait` throws the first failure, or an `Error` if the group was
/// cancelled.
class TaskGroupRef
    : public detail::Spawner<Waitable<tutti_task_group *, tutti_task_group_wait>, tutti_task_group_spawn> {
public:
    using Spawner::Spawner;

    /// Adds a member that needs no handle, dependencies or options. That is several times cheaper than
    /// `spawn`.
    template <class Body> void run(Body &&body) const {
        detail::hand_over(std::forward<Body>(body),
                          [this](auto... call) { return tutti_task_group_run(raw(), call...); });
    }

    /// As `wait`, but a cancellation gives false.
    bool join() const {
        const tutti_status status = tutti_task_group_wait(raw(), TUTTI_FOREVER);
        if (status != TUTTI_CANCELLED) {
            check(status);
        }
        return status == TUTTI_OK;
    }

    void wait_below(uint64_t limit, Timeout timeout = forever) const {
        check(tutti_task_group_wait_below(raw(), limit, timeout.raw()));
    }

    void cancel() const { check(tutti_task_group_cancel(raw())); }

    [[nodiscard]] bool is_cancelled() const {
        return detail::output<int32_t>(tutti_task_group_is_cancelled, raw()) != 0;
    }

    [[nodiscard]] uint64_t num_unfinished() const {
        return detail::output<uint64_t>(tutti_task_group_get_num_unfinished, raw());
    }
};

/// Owns a group. The destructor waits for the members, also while an exception unwinds the scope. So declare
/// what they use before the group.
class TaskGroup : public Owner<TaskGroupRef, tutti_task_group_destroy> {
public:
    using Owner::Owner;

    /// `flags` are any of `TUTTI_TASK_GROUP_*`.
    explicit TaskGroup(SchedulerRef scheduler, uint32_t flags = 0) : Owner(adopt, create(scheduler, flags)) {}

private:
    static tutti_task_group *create(SchedulerRef scheduler, uint32_t flags) {
        auto options = detail::sized<tutti_task_group_options>();
        options.flags = flags;
        return detail::output<tutti_task_group *>(tutti_task_group_create, scheduler.raw(),
                                                  flags != 0 ? &options : nullptr);
    }
};

/// Calls the functions in parallel, and returns when all have. If one throws, those that have not begun are
/// skipped and the exception is rethrown. They must not wait for one another.
template <class First, class... Others>
void parallel_invoke(SchedulerRef scheduler, First &&first, Others &&...others) {
    if (scheduler.worker_index() < scheduler.num_workers()) {
        const TaskGroup group(scheduler);
        (group.run([&others] { static_cast<void>(others()); }), ...);
        // The wait begins with the newest.
        group.run([&first] { static_cast<void>(first()); });
        group.wait();
        return;
    }
    // Another thread may be unable to run a group's members, but it takes part in a loop.
    const auto call = [&](size_t wanted, size_t) {
        size_t number = 0;
        const auto call_if_wanted = [&](auto &function) {
            if (number++ == wanted) {
                static_cast<void>(function());
            }
        };
        call_if_wanted(first);
        (call_if_wanted(others), ...);
    };
    parallel_for(scheduler, Range{0, 1 + sizeof...(others)}, Range{0, 1}, call, {1, 1});
}

} // namespace tutti
