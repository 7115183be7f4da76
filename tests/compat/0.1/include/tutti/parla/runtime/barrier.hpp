// Parla's barriers and task spaces.
#pragma once

#include "task.hpp"

#include <cstdint>
#include <vector>

/// May be deleted before its tasks, or after them.
class TaskBarrier {
    // Comes first, because another field is made from it.
    tutti_parla_barrier *handle_;

public:
    int64_t id = 0;
    tutti::parla::Reading<int, tutti_parla_barrier, tutti_parla_barrier_get_num_incomplete>
        num_incomplete_tasks{handle_};

    TaskBarrier() : TaskBarrier(0) {}
    /// Also waits for this many calls of notify() or _add_task().
    TaskBarrier(int num_tasks) : handle_(tutti_parla_barrier_create(num_tasks)) {}
    TaskBarrier(const TaskBarrier &) = delete;
    TaskBarrier &operator=(const TaskBarrier &) = delete;
    virtual ~TaskBarrier() { tutti_parla_barrier_destroy(handle_); }

    void set_id(int64_t barrier_id) { id = barrier_id; }

    void add_task(InnerTask *task) {
        const tutti_parla_task *member = InnerTask::handle_of(task);
        tutti_parla_barrier_add_tasks(handle_, &member, 1, nullptr, 0);
    }

    void add_tasks(const std::vector<InnerTask *> &tasks) {
        tutti_parla_barrier_add_tasks(handle_, handles_of(tasks).data(), tasks.size(), nullptr, 0);
    }

    /// Adds a task that the constructor has counted already, and returns its state.
    Task::State _add_task(InnerTask *task) {
        add_task(task);
        notify();
        return task != nullptr ? task->get_state() : Task::CREATED;
    }

    void notify() { tutti_parla_barrier_notify(handle_); }

    /// Returns once every task is complete, or never will be.
    void wait() { tutti_parla_barrier_wait(handle_); }

private:
    friend class InnerTaskSpace;

    static std::vector<const tutti_parla_task *> handles_of(const std::vector<InnerTask *> &tasks) {
        std::vector<const tutti_parla_task *> handles(tasks.size());
        for (size_t i = 0; i < tasks.size(); ++i) {
            handles[i] = InnerTask::handle_of(tasks[i]);
        }
        return handles;
    }
};

/// A barrier whose tasks can be looked up by key. The first task to be given a key keeps it.
class InnerTaskSpace : public TaskBarrier {
public:
    void add_task(int64_t key, InnerTask *task) {
        const tutti_parla_task *member = InnerTask::handle_of(task);
        tutti_parla_barrier_add_tasks(handle_, &member, 1, &key, 1);
    }

    void add_tasks(const std::vector<int64_t> &keys, const std::vector<InnerTask *> &tasks) {
        tutti_parla_barrier_add_tasks(handle_, handles_of(tasks).data(), tasks.size(), keys.data(),
                                      keys.size());
    }

    /// Appends the task of each key: null if there is none, or it has been deleted.
    void get_tasks(const std::vector<int64_t> &keys, std::vector<InnerTask *> &tasks) const {
        for (const int64_t key : keys) {
            tasks.push_back(static_cast<InnerTask *>(tutti_parla_barrier_get_task(handle_, key)));
        }
    }
};

inline Task::State InnerTask::add_dependent_space(TaskBarrier *barrier) {
    return barrier != nullptr ? barrier->_add_task(this) : get_state();
}
