// Parla's scheduler.
#pragma once

#include "../include/parray_tracker.hpp"
#include "worker.hpp"

#include <atomic>
#include <new>
#include <stdexcept>

// Whether a second spawn of a task throws. Parla guards that call only since it moved to Cython 3.
#ifndef TUTTI_PARLA_SECOND_SPAWN_THROWS
#if (defined(CYTHON_HEX_VERSION) && CYTHON_HEX_VERSION < 0x03000000) || !defined(__cpp_exceptions)
#define TUTTI_PARLA_SECOND_SPAWN_THROWS 0
#else
#define TUTTI_PARLA_SECOND_SPAWN_THROWS 1
#endif
#endif

using launchfunc_t = void (*)(void *scheduler, void *task, void *worker);
using stopfunc_t = void (*)(void *scheduler);

inline void launch_task_callback(launchfunc_t launch, void *scheduler, void *task, void *worker) {
    launch(scheduler, task, worker);
}

inline void launch_stop_callback(stopfunc_t stop, void *scheduler) { stop(scheduler); }

/// Starts with one active task, which stands for the host, and stops when none is left.
class InnerScheduler {
public:
    std::atomic<bool> should_run{true};
    void *py_scheduler = nullptr;
    stopfunc_t stop_callback = nullptr;
    Scheduler::Status status;
    /// These two have no effect, since run() always sleeps.
    bool sleep_flag = false;
    int sleep_time = 20;

protected:
    DeviceManager *device_manager_;
    PArrayTracker parray_tracker_;

private:
    tutti_parla_scheduler *handle_;

public:
    tutti::parla::Reading<int, tutti_parla_scheduler, tutti_parla_scheduler_get_num_active_tasks>
        num_active_tasks{handle_};

    InnerScheduler(DeviceManager *devices)
        : device_manager_(devices), parray_tracker_(devices),
          handle_(tutti_parla_scheduler_create(parray_tracker_.handle_, &should_run, &py_scheduler,
                                               &stop_callback, {make_data_task, delete_data_task})) {}
    InnerScheduler(const InnerScheduler &) = delete;
    InnerScheduler &operator=(const InnerScheduler &) = delete;
    /// Cancels what has not ended, and stops the workers. It calls no callback.
    ~InnerScheduler() { tutti_parla_scheduler_destroy(handle_); }

    /// Has no effect: any number of workers may be added.
    void set_num_workers(int /*count*/) {}
    void set_py_scheduler(void *host_scheduler) { py_scheduler = host_scheduler; }
    /// The callback may be called twice, on the thread of run(): before and after `should_run` is cleared.
    void set_stop_callback(stopfunc_t callback) { stop_callback = callback; }
    /// The callback gets the three `py_` pointers whenever a task has been assigned to a worker.
    void set_launch_callback(launchfunc_t callback) {
        tutti_parla_scheduler_set_launch_callback(handle_, callback);
    }

    /// Sleeps until the scheduler stops, and reports tasks that cannot run. Tasks move without it.
    void run() { tutti_parla_scheduler_run(handle_); }
    /// Makes those reports once.
    Scheduler::Status activate() {
        tutti_parla_scheduler_activate(handle_);
        return status;
    }
    void activate_wrapper() { activate(); }
    /// Cancels what has not ended, and calls the stop callback. Later calls do nothing.
    void stop() { tutti_parla_scheduler_stop(handle_); }

    void spawn_task(InnerTask *task) {
        [[maybe_unused]] const bool is_second =
            tutti_parla_scheduler_spawn_task(handle_, InnerTask::handle_of(task), priority_of(task));
#if TUTTI_PARLA_SECOND_SPAWN_THROWS
        if (is_second) {
            throw std::runtime_error("task '" + task->name + "' has already been spawned");
        }
#endif
    }

    /// Spawns a task that the host has counted as active itself. Does nothing to one that has been spawned.
    void enqueue_task(InnerTask *task, Task::StatusFlags /*flags*/) {
        tutti_parla_scheduler_enqueue_task(handle_, InnerTask::handle_of(task), priority_of(task));
    }
    void enqueue_tasks(const TaskStateList &tasks) {
        for (const auto &[task, flags] : tasks) {
            enqueue_task(task, flags);
        }
    }

    /// Lets other threads have the core, and with it a lock such as Python's.
    void spawn_wait() { tutti_parla_scheduler_spawn_wait(handle_); }

    void add_worker(InnerWorker *worker) {
        tutti_parla_scheduler_add_worker(handle_, InnerWorker::handle_of(worker));
    }
    /// Offers the worker for tasks. Each clean-up offers it again.
    void enqueue_worker(InnerWorker *worker) {
        tutti_parla_scheduler_enqueue_worker(handle_, InnerWorker::handle_of(worker));
    }

    // `state` is RUNAHEAD if the body has ended, and RUNNING if it goes on after its queued dependencies.

    /// Both halves, with the task's events synchronised between them.
    void task_cleanup(InnerWorker *worker, InnerTask *task, int state) {
        tutti_parla_worker_task_cleanup(InnerWorker::handle_of(worker), task, state);
    }
    /// Lets the dependents start.
    void task_cleanup_presync(InnerWorker *worker, InnerTask *task, int state) {
        tutti_parla_worker_task_cleanup_presync(InnerWorker::handle_of(worker), task, state);
    }
    /// Completes or continues the task, and frees its resources and its worker.
    void task_cleanup_postsync(InnerWorker *worker, InnerTask *task, int state) {
        tutti_parla_worker_task_cleanup_postsync(InnerWorker::handle_of(worker), task, state);
    }

    int get_num_active_tasks() const { return num_active_tasks; }
    void increase_num_active_tasks() { tutti_parla_scheduler_increase_num_active_tasks(handle_); }
    void decrease_num_active_tasks() { tutti_parla_scheduler_decrease_num_active_tasks(handle_); }

    /// Tasks that have a worker.
    int get_num_running_tasks() const { return tutti_parla_scheduler_get_num_running_tasks(handle_); }
    /// Tasks that lack only a worker, VCUs or a copy engine.
    int get_num_ready_tasks() const { return tutti_parla_scheduler_get_num_ready_tasks(handle_); }

    /// Workers between wait() and get_task(). The other two return the count from before.
    int get_num_notified_workers() const { return tutti_parla_scheduler_add_notified_workers(handle_, 0); }
    int increase_num_notified_workers() { return tutti_parla_scheduler_add_notified_workers(handle_, 1); }
    int decrease_num_notified_workers() { return tutti_parla_scheduler_add_notified_workers(handle_, -1); }

    DeviceManager *get_device_manager() const { return device_manager_; }
    PArrayTracker *get_parray_tracker() { return &parray_tracker_; }

    void reserve_parray(parray::InnerPArray *array, DevID_t global_id) {
        parray_tracker_.set(array, global_id, true);
    }
    void release_parray(parray::InnerPArray *array, DevID_t global_id) {
        parray_tracker_.set(array, global_id, false);
    }
    bool get_parray_state(DevID_t global_id, uint64_t parent_id) const {
        return parray_tracker_.get_parray_state(global_id, parent_id);
    }

private:
    static_assert(sizeof(std::atomic<bool>) == sizeof(bool) && std::atomic<bool>::is_always_lock_free);

    static int priority_of(const InnerTask *task) {
        return task != nullptr ? task->priority.load(std::memory_order_relaxed) : 0;
    }

    static void make_data_task(tutti_parla_task *handle, const char *name, size_t name_length,
                               void *py_parray, int32_t mode, int32_t slot) noexcept {
        // The handle learns the address, and passes it on to the worker.
        if (auto *task =
                new (std::nothrow) InnerDataTask(handle, py_parray, static_cast<AccessMode>(mode), slot)) {
            task->name.assign(name, name_length);
        } else {
            tutti_parla_task_destroy(handle);
        }
    }

    static void delete_data_task(void *task) noexcept { delete static_cast<InnerTask *>(task); }
};
