// Parla's workers.
#pragma once

#include "task.hpp"

/// Stands for one of the host's threads, which loops over wait(), get_task() and a clean-up.
class InnerWorker {
public:
    void *py_worker = nullptr;
    /// The library sets these two when it assigns a task, and clears them in the clean-up.
    InnerTask *task = nullptr;
    bool ready = false;
    int thread_idx = -1;
    InnerScheduler *scheduler = nullptr;

    InnerWorker() = default;
    InnerWorker(void *host_worker) : py_worker(host_worker) {}
    InnerWorker(const InnerWorker &) = delete;
    InnerWorker &operator=(const InnerWorker &) = delete;
    ~InnerWorker() { tutti_parla_worker_destroy(handle_); }

    void set_py_worker(void *host_worker) { py_worker = host_worker; }
    void set_scheduler(InnerScheduler *owner) { scheduler = owner; }
    void set_thread_idx(int index) { thread_idx = index; }

    /// Returns once the worker is `ready`, or has been stopped.
    void wait() { tutti_parla_worker_wait(handle_); }

    /// Gives null if the worker has no task.
    void get_task(InnerTask **assigned, bool *is_data_task) {
        auto *taken = static_cast<InnerTask *>(tutti_parla_worker_get_task(handle_));
        if (taken != nullptr) {
            taken->get_assigned_devices();
        }
        *assigned = taken;
        *is_data_task = taken != nullptr && taken->is_data_task();
    }

    /// Hands the worker a task behind the scheduler's back.
    void assign_task(InnerTask *assigned) {
        tutti_parla_worker_assign_task(handle_, InnerTask::handle_of(assigned));
    }
    void remove_task() { tutti_parla_worker_remove_task(handle_); }

    /// The worker gets no more tasks, and no wait() blocks.
    void stop() { tutti_parla_worker_stop(handle_); }

private:
    friend class InnerScheduler;

    static tutti_parla_worker *handle_of(const InnerWorker *worker) {
        return worker != nullptr ? worker->handle_ : nullptr;
    }

    tutti_parla_worker *handle_ = tutti_parla_worker_create(&py_worker, static_cast<void *>(&task), &ready);
};
