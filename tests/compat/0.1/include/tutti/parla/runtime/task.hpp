// Parla's tasks.
#pragma once

#include "../include/parray.hpp"
#include "states.hpp"

#include <atomic>
#include <string>
#include <vector>

class InnerScheduler;
class TaskBarrier;

/// The host makes and deletes tasks. Deleting one that has been spawned and has not started cancels it.
class InnerTask {
    // Comes first, because other fields are made from it.
    tutti_parla_task *handle_;

public:
    long long id = 0;
    std::string name;
    void *py_task = nullptr;
    /// How many times the task has been continued.
    int instance = 0;
    /// Higher goes first. It is read when the task is spawned.
    std::atomic<int> priority{0};
    std::atomic<bool> is_data{false};
    Task::SynchronizationType sync_type = Task::NON_BLOCKING;
    InnerScheduler *scheduler = nullptr;
    /// As of the last get_assigned_devices() or InnerWorker::get_task().
    std::vector<Device *> assigned_devices;
    tutti::parla::Reading<Task::State, tutti_parla_task, tutti_parla_task_get_state> state{handle_};
    tutti::parla::Reading<Task::Status, tutti_parla_task, tutti_parla_task_get_status> status{handle_};

    InnerTask() : InnerTask(tutti_parla_task_create()) {}
    InnerTask(long long task_id, void *host_task) : InnerTask() {
        id = task_id;
        py_task = host_task;
    }
    InnerTask(std::string task_name, long long task_id, void *host_task) : InnerTask(task_id, host_task) {
        set_name(std::move(task_name));
    }
    InnerTask(const InnerTask &) = delete;
    InnerTask &operator=(const InnerTask &) = delete;
    virtual ~InnerTask() { tutti_parla_task_destroy(handle_); }

    void set_scheduler(InnerScheduler *owner) { scheduler = owner; }
    void set_id(long long task_id) { id = task_id; }
    void set_py_task(void *host_task) { py_task = host_task; }
    void set_priority(int value) { priority.store(value, std::memory_order_relaxed); }
    void set_name(std::string task_name) {
        name = std::move(task_name);
        tutti_parla_task_set_name(handle_, name.data(), name.size());
    }

    const std::string &get_name() const { return name; }
    void *get_py_task() const { return py_task; }
    bool is_data_task() const { return is_data.load(std::memory_order_relaxed); }

    // Dependencies take effect when the task is spawned or continued. Deleted tasks drop out of the lists.

    void queue_dependency(InnerTask *task) { tutti_parla_task_queue_dependency(handle_, handle_of(task)); }
    Task::StatusFlags process_dependencies() {
        return tutti::parla::to_flags(tutti_parla_task_process_dependencies(handle_));
    }
    void clear_dependencies() { tutti_parla_task_clear_dependencies(handle_); }

    /// Returns the dependency's state.
    Task::State add_dependency(InnerTask *task) {
        return static_cast<Task::State>(tutti_parla_task_add_dependency(handle_, handle_of(task)));
    }

    Task::StatusFlags add_dependencies(const std::vector<InnerTask *> &tasks, bool /*data_tasks*/ = false) {
        for (InnerTask *task : tasks) {
            queue_dependency(task);
        }
        return process_dependencies();
    }

    /// These two return this task's state.
    Task::State add_dependent_task(InnerTask *task) {
        return static_cast<Task::State>(tutti_parla_task_add_dependency(handle_of(task), handle_));
    }
    inline Task::State add_dependent_space(TaskBarrier *barrier);

    /// Each element is an InnerTask *.
    std::vector<void *> get_dependencies() const { return collect(tutti_parla_task_get_dependencies); }
    std::vector<void *> get_dependents() const { return collect(tutti_parla_task_get_dependents); }
    int get_num_dependencies() const { return static_cast<int>(get_dependencies().size()); }
    int get_num_dependents() const { return static_cast<int>(get_dependents().size()); }
    int get_num_blocking_dependencies() const {
        return tutti_parla_task_count_obstacles(handle_, Task::RUNNABLE);
    }
    int get_num_unmapped_dependencies() const {
        return tutti_parla_task_count_obstacles(handle_, Task::MAPPABLE);
    }
    bool blocked() const { return get_num_blocking_dependencies() > 0; }

    // Requirements are alternatives: a device, a bracket of which any one device will do, or a bracket of
    // slots, each a device or a bracket of the first kind.

    void add_device_req(Device *device, MemorySz_t memory, VCU_t vcus) {
        tutti_parla_task_add_device_req(handle_, Device::handle_of(device), memory, vcus);
    }
    void begin_arch_req_addition() { tutti_parla_task_begin_bracket(handle_, false); }
    void end_arch_req_addition() { tutti_parla_task_end_bracket(handle_, false); }
    void begin_multidev_req_addition() { tutti_parla_task_begin_bracket(handle_, true); }
    void end_multidev_req_addition() { tutti_parla_task_end_bracket(handle_, true); }

    void add_parray(parray::InnerPArray *array, int access_mode, int slot) {
        tutti_parla_task_add_array(handle_, parray::InnerPArray::handle_of(array), access_mode, slot);
    }

    /// In the order of the slots.
    std::vector<Device *> &get_assigned_devices() {
        tutti_parla_task_update_devices(handle_, &assigned_devices,
                                        [](void *list, void *const *devices, size_t count) noexcept {
                                            auto &assigned = *static_cast<std::vector<Device *> *>(list);
                                            assigned.resize(count);
                                            for (size_t i = 0; i < count; ++i) {
                                                assigned[i] = static_cast<Device *>(devices[i]);
                                            }
                                        });
        return assigned_devices;
    }
    void add_assigned_device(Device *device) { assigned_devices.push_back(device); }
    void copy_assigned_devices(const std::vector<Device *> &devices) { assigned_devices = devices; }

    // CUDA handles. They reach the driver only if their task runs on a CUDA device.

    void add_event(uintptr_t event) { tutti_parla_task_add_event(handle_, event); }
    void add_stream(uintptr_t stream) { tutti_parla_task_add_stream(handle_, stream); }
    void reset_events_streams() { tutti_parla_task_reset_events_streams(handle_); }
    void synchronize_events() { tutti_parla_task_synchronize_events(handle_); }
    void synchronize_dependency_events() { tutti_parla_task_synchronize_dependency_events(handle_); }
    void wait_dependency_events() { tutti_parla_task_wait_dependency_events(handle_); }
    void handle_runahead_dependencies(int how) {
        if (how == Task::BLOCKING) {
            synchronize_dependency_events();
        } else if (how == Task::NON_BLOCKING) {
            wait_dependency_events();
        }
    }

    Task::State get_state() const { return state; }
    int get_state_int() const { return get_state(); }
    Task::Status get_status() const { return status; }
    bool get_complete() const { return get_state() == Task::COMPLETED; }

    Task::Status determine_status(bool spawnable, bool mappable, bool reservable, bool runnable) const {
        return runnable     ? Task::RUNNABLE
               : reservable ? Task::RESERVABLE
               : mappable   ? Task::MAPPABLE
               : spawnable  ? Task::SPAWNABLE
                            : Task::INITIAL;
    }

    // The rest moves a task by hand. Once it is spawned, only its scheduler does.

    /// Returns the old state.
    Task::State set_state(Task::State new_state) {
        return static_cast<Task::State>(tutti_parla_task_set_state(handle_, new_state));
    }
    /// Returns the new state.
    int set_state(int new_state) {
        tutti_parla_task_set_state(handle_, new_state);
        return new_state;
    }
    /// Returns the old status.
    Task::Status set_status(Task::Status new_status) {
        return static_cast<Task::Status>(tutti_parla_task_set_status(handle_, new_status));
    }
    void set_complete() { set_state(Task::COMPLETED); }
    void notify_dependents_completed() { set_complete(); }

    /// Sets the state, and appends the dependents that reach a status because of it.
    void notify_dependents(TaskStateList &tasks, Task::State new_state) {
        tutti_parla_task_notify_dependents(
            handle_, new_state, &tasks, [](void *list, void *task, uint32_t flags) noexcept {
                static_cast<TaskStateList *>(list)->emplace_back(static_cast<InnerTask *>(task),
                                                                 tutti::parla::to_flags(flags));
            });
    }

    /// Marks the task as mapped. True if that makes a dependent mappable.
    bool notify_dependents_wrapper() {
        TaskStateList tasks;
        notify_dependents(tasks, Task::MAPPED);
        return !tasks.empty();
    }

    /// Counts one dependency as having reached that state.
    Task::StatusFlags notify(Task::State dependency_state, bool from_data_task = false) {
        return tutti::parla::to_flags(tutti_parla_task_notify(handle_, dependency_state, from_data_task));
    }

    /// Goes back to SPAWNED as the next instance. A clean-up in the state RUNNING does this by itself.
    void reset() {
        if (tutti_parla_task_reset(handle_)) {
            assigned_devices.clear();
        }
    }

private:
    friend class InnerDataTask;
    friend class InnerScheduler;
    friend class InnerTaskSpace;
    friend class InnerWorker;
    friend class TaskBarrier;

    explicit InnerTask(tutti_parla_task *handle) : handle_(handle) {
        tutti_parla_task_bind(handle, this, &py_task, &instance);
    }

    static tutti_parla_task *handle_of(const InnerTask *task) {
        return task != nullptr ? task->handle_ : nullptr;
    }

    std::vector<void *> collect(void (*list)(const tutti_parla_task *, void *, tutti_parla_list_fn)) const {
        std::vector<void *> tasks;
        list(handle_, &tasks, [](void *into, void *const *items, size_t count) noexcept {
            static_cast<std::vector<void *> *>(into)->assign(items, items + count);
        });
        return tasks;
    }
};

/// Asks the host to bring an array to a device. The scheduler makes it, and the host that gets it deletes it.
class InnerDataTask : public InnerTask {
public:
    InnerDataTask(std::string task_name, long long task_id, parray::InnerPArray *array, AccessMode mode,
                  int slot)
        : InnerDataTask(tutti_parla_task_create(), array != nullptr ? array->get_py_parray() : nullptr, mode,
                        slot) {
        set_name(std::move(task_name));
        set_id(task_id);
        set_state(Task::RESERVED);
    }

    void *get_py_parray() const { return py_parray_; }
    AccessMode get_access_mode() const { return mode_; }
    /// The slot of the task that needs the array.
    int get_device_id() const { return slot_; }

private:
    friend class InnerScheduler;

    InnerDataTask(tutti_parla_task *handle, void *py_parray, AccessMode mode, int slot)
        : InnerTask(handle), py_parray_(py_parray), mode_(mode), slot_(slot) {
        is_data = true;
    }

    void *py_parray_;
    AccessMode mode_;
    int slot_;
};
