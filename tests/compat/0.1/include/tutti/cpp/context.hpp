// A body's view of its task.
#pragma once

#include <tutti/cpp/scheduler.hpp>
#include <tutti/cpp/stream.hpp>

namespace tutti {

/// What a body may take, by value or by reference. It lasts until the body returns.
class Context : public Handle<tutti_context *> {
public:
    using Handle::Handle;

    [[nodiscard]] Task task() const {
        return Task(detail::output<tutti_task>(tutti_context_get_task, raw()));
    }

    [[nodiscard]] SchedulerRef scheduler() const {
        return SchedulerRef(detail::output<tutti_scheduler *>(tutti_context_get_scheduler, raw()));
    }

    /// With no placement, slot 0 is the CPU.
    [[nodiscard]] DeviceRef device(uint32_t slot = 0) const {
        return DeviceRef(detail::output<tutti_device *>(tutti_context_get_device, raw(), slot));
    }

    /// The task's stream on that device, until the body returns. The task ends when the work there is over.
    [[nodiscard]] StreamRef stream(uint32_t slot = 0) const {
        return StreamRef(detail::output<tutti_stream *>(tutti_context_get_stream, raw(), slot));
    }

    /// The managed array of the task's access `index`, on the device that uses it.
    template <class T = void> [[nodiscard]] T *array(size_t index) const {
        return static_cast<T *>(detail::output<void *>(tutti_context_get_array, raw(), index));
    }

    /// The same bytes for launches, copies, fills, scopes and command buffers, until the body returns.
    [[nodiscard]] MemoryRef memory(size_t index) const {
        return MemoryRef(detail::output<tutti_memory *>(tutti_context_get_array_memory, raw(), index));
    }

    /// How many times the task has been continued: 0 in the first call of its body.
    [[nodiscard]] uint32_t instance() const {
        return detail::output<uint32_t>(tutti_context_get_instance, raw());
    }

    /// When the body returns the task does not end, but calls it again once `dependencies` have succeeded.
    /// A `mutable` lambda keeps its state from one call to the next.
    void continue_after(TaskList dependencies = {}) const {
        check(tutti_context_continue_after(raw(), nullptr, dependencies.data(), dependencies.size()));
    }

    /// When the body returns the task does not end until `Task::complete` has been called for it.
    void defer() const { check(tutti_context_defer(raw())); }

    /// When the body returns the task is polled, as one from `SchedulerRef::spawn_poll` is, before it ends.
    template <class Poll> void poll(Poll is_over) const {
        detail::hand_over_poll(std::move(is_over), [this](tutti_poll_fn call, void *arg) {
            return tutti_context_poll(raw(), call, arg);
        });
    }
};

} // namespace tutti
