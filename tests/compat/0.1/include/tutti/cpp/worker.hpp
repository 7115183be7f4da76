// Host workers.
#pragma once

#include <tutti/cpp/scheduler.hpp>

namespace tutti {

/// Room for the host to run one task at a time. It gets none until it is enqueued.
class Worker : public Owner<Handle<tutti_worker *>, tutti_worker_destroy> {
public:
    /// What a wait found.
    enum class State { idle, assigned, stopped };

    using Owner::Owner;

    /// The launch callback gets `host_worker`.
    explicit Worker(SchedulerRef scheduler, void *host_worker = nullptr)
        : Owner(adopt, detail::output<tutti_worker *>(tutti_worker_create, scheduler.raw(), host_worker)) {}

    void enqueue() const { check(tutti_worker_enqueue(raw())); }

    /// True once the worker has a task, and false once it or its scheduler has stopped.
    [[nodiscard]] bool wait() const { return wait_for(forever) == State::assigned; }

    /// `State::idle` if the time runs out.
    [[nodiscard]] State wait_for(Timeout timeout) const {
        const tutti_status status = tutti_worker_wait(raw(), timeout.raw());
        if (status == TUTTI_TIMEOUT || status == TUTTI_CANCELLED) {
            return status == TUTTI_TIMEOUT ? State::idle : State::stopped;
        }
        check(status);
        return State::assigned;
    }

    /// The outputs of `tutti_worker_get_task`.
    struct Assignment {
        Task task;
        void *host_task;
    };

    /// Takes the worker's task, which must then be run or cleaned up.
    [[nodiscard]] Assignment get_task() const {
        tutti_task task = 0;
        void *host_task = nullptr;
        check(tutti_worker_get_task(raw(), &task, &host_task));
        return {Task(task), host_task};
    }

    /// Calls the task's body and cleans up. What the body throws goes to the waits for the task.
    void run_task() const { check(tutti_worker_run_task(raw())); }

    /// The first half of a clean-up: the task's body has returned, but work that it enqueued goes on.
    void task_presync() const { check(tutti_worker_task_presync(raw())); }

    /// Says that the host has run the task. A code other than 0 fails it.
    void task_cleanup(int32_t code = 0, CString reason = {}) const {
        check(tutti_worker_task_cleanup(raw(), code, reason.get()));
    }

    /// Frees the worker without ending its task, which goes to a worker again after `dependencies`.
    void continue_after(TaskList dependencies = {}) const {
        check(tutti_worker_continue_after(raw(), dependencies.data(), dependencies.size()));
    }

    void stop() const { check(tutti_worker_stop(raw())); }
};

} // namespace tutti
