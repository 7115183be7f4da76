// Tasks, and lists of them.
#pragma once

#include <tutti/cpp/access.hpp>
#include <tutti/cpp/closure.hpp>
#include <tutti/cpp/placement.hpp>
#include <tutti/cpp/wait.hpp>

#include <initializer_list>
#include <string>
#include <vector>

namespace tutti {

class OwnedTask;
class TaskList;
struct Failure;

/// The fields of `tutti_task_options`.
struct TaskOptions {
    /// What messages call the task.
    std::string name{};
    /// Among ready tasks, higher goes first.
    int32_t priority = 0;
    /// If not null, the task goes to a host worker, which gets this pointer.
    void *host_task = nullptr;
    /// The task ends only once `Task::complete` has been called for it.
    bool deferred = false;
    /// Where the task runs and what it reserves.
    PlacementRef placement{};
    /// The arrays that it uses, such as `{in(a), out(b)}`.
    std::vector<Access> accesses{};

    /// These options with a name: `on(placement, {in(a)}).named("blur")`.
    [[nodiscard]] TaskOptions named(std::string text) && {
        name = std::move(text);
        return std::move(*this);
    }
    [[nodiscard]] TaskOptions named(std::string text) const & {
        return TaskOptions(*this).named(std::move(text));
    }

    /// Whether no field is set.
    [[nodiscard]] bool are_defaults() const noexcept {
        return name.empty() && priority == 0 && host_task == nullptr && !deferred && !placement &&
               accesses.empty();
    }

    /// The same for the C API. It points into this object.
    [[nodiscard]] tutti_task_options raw() const noexcept {
        auto options = detail::sized<tutti_task_options>();
        options.name = name.empty() ? nullptr : name.c_str();
        options.priority = priority;
        options.host_task = host_task;
        options.flags = deferred ? TUTTI_TASK_DEFERRED : 0;
        options.placement = placement.raw();
        options.accesses = accesses.data();
        options.num_accesses = accesses.size();
        return options;
    }
};

/// Options with just a placement and arrays: `scheduler.spawn(body, {}, on(placement, {in(a), out(b)}))`.
[[nodiscard]] inline TaskOptions on(PlacementRef placement, std::vector<Access> accesses = {}) {
    TaskOptions options;
    options.placement = placement;
    options.accesses = std::move(accesses);
    return options;
}

/// Options with just arrays, for a task on the CPU: `scheduler.spawn(body, {}, with({in(a), out(b)}))`.
[[nodiscard]] inline TaskOptions with(std::vector<Access> accesses) { return on({}, std::move(accesses)); }

/// A copyable handle, safe to use however long ago its task ended.
class Task : public Waitable<tutti_task, tutti_task_wait> {
public:
    using Waitable::Waitable;

    /// The task would be released as soon as this handle to it was made.
    Task(OwnedTask &&) = delete;

    /// False, and nothing changes, if the task is running or has ended otherwise.
    bool cancel() const {
        const tutti_status status = tutti_task_cancel(raw());
        if (status != TUTTI_INVALID_STATE) {
            check(status);
        }
        return status == TUTTI_OK;
    }

    /// Completes a deferred task. A code other than 0 fails it.
    void complete(int32_t code = 0, CString reason = {}) const {
        check(tutti_task_complete(raw(), code, reason.get()));
    }

    [[nodiscard]] tutti_task_state state() const {
        return detail::output<tutti_task_state>(tutti_task_get_state, raw());
    }

    [[nodiscard]] tutti_task_readiness readiness() const {
        return detail::output<tutti_task_readiness>(tutti_task_get_readiness, raw());
    }

    /// By slot. A task has them from its mapping until it ends or continues.
    [[nodiscard]] std::vector<DeviceRef> devices() const {
        return detail::listed<DeviceRef>(tutti_task_get_devices, raw());
    }

    /// `Context::array`, for the host worker that runs the task.
    template <class T = void> [[nodiscard]] T *array(size_t index) const {
        return static_cast<T *>(detail::output<void *>(tutti_task_get_array, raw(), index));
    }

    [[nodiscard]] std::string name() const {
        std::string name;
        size_t length = 0;
        do {
            name.resize(length);
            check(tutti_task_get_name(raw(), name.data(), name.size() + 1, &length));
        } while (length != name.size());
        return name;
    }

    /// For a task that has ended.
    [[nodiscard]] Failure failure() const;

    // The rest is for an `OwnedTask` or a task of a `Space`, until it is spawned.

    /// Takes what `SchedulerRef::spawn` takes. A task is given a body only once.
    template <class Body> void set_body(Body &&body) const {
        detail::hand_over(std::forward<Body>(body),
                          [this](tutti_task_fn call, void *arg, uint32_t arg_size, tutti_drop_fn drop) {
                              return tutti_task_set_closure(raw(), call, arg, arg_size, drop);
                          });
    }

    void set_name(CString name) const { check(tutti_task_set_name(raw(), name.get())); }
    void set_priority(int32_t priority) const { check(tutti_task_set_priority(raw(), priority)); }
    void set_host(void *host_task) const { check(tutti_task_set_host(raw(), host_task)); }
    void defer() const { check(tutti_task_defer(raw())); }
    void set_placement(PlacementRef placement) const {
        check(tutti_task_set_placement(raw(), placement.raw()));
    }
    void add_array(Access access) const {
        check(tutti_task_add_array(raw(), access.array, access.mode, access.slot));
    }
    void queue_dependencies(TaskList dependencies) const;

    /// Sets the options that are not at their defaults.
    void set_options(const TaskOptions &options) const {
        if (!options.name.empty()) {
            set_name(options.name);
        }
        if (options.priority != 0) {
            set_priority(options.priority);
        }
        if (options.host_task != nullptr) {
            set_host(options.host_task);
        }
        if (options.deferred) {
            defer();
        }
        if (options.placement) {
            set_placement(options.placement);
        }
        for (const Access &access : options.accesses) {
            add_array(access);
        }
    }
};

/// A task that is set up step by step, and can be depended on before it is spawned. Destroying this owner
/// releases it: a spawned task goes on, and one that is not fails its dependents.
class OwnedTask : public Owner<Task, tutti_task_release> {
public:
    using Owner::Owner;

    OwnedTask() : Owner(adopt, detail::output<tutti_task>(tutti_task_create)) {}
    explicit OwnedTask(CString name) : OwnedTask() { set_name(name); }
};

/// How a task ended: the fields of `tutti_failure`.
struct Failure {
    tutti_status status;
    Task root;
    std::string message;
    tutti_status root_status;
    int32_t code;
};

/// A parameter that takes one task, `{a, b}`, or a contiguous range of `Task`, `OwnedTask` or `tutti_task`.
/// It does not copy them.
class TaskList {
    template <class T>
    static constexpr bool is_task =
        std::is_same_v<T, tutti_task> || (std::is_base_of_v<Task, T> && sizeof(T) == sizeof(tutti_task));

    template <class Range>
    using Element =
        std::remove_cv_t<std::remove_pointer_t<decltype(std::data(std::declval<const Range &>()))>>;

public:
    TaskList() = default;
    TaskList(const Task &task) noexcept : TaskList(&task, 1) {}
    TaskList(std::initializer_list<Task> tasks) noexcept : TaskList(tasks.begin(), tasks.size()) {}

    template <class Range, class = std::enable_if_t<is_task<Element<Range>>>>
    TaskList(const Range &tasks) : TaskList(std::data(tasks), std::size(tasks)) {}

    template <class T, class = std::enable_if_t<is_task<T>>>
    TaskList(const T *tasks, size_t size) noexcept
        : data_(reinterpret_cast<const tutti_task *>(tasks)), size_(size) {
        static_assert(std::is_standard_layout_v<T>);
    }

    [[nodiscard]] const tutti_task *data() const noexcept { return data_; }
    [[nodiscard]] size_t size() const noexcept { return size_; }

private:
    const tutti_task *data_ = nullptr;
    size_t size_ = 0;
};

inline Failure Task::failure() const {
    const auto failure = detail::described<tutti_failure>(tutti_task_get_failure, raw());
    return {failure.status, Task(failure.root), failure.message, failure.root_status, failure.code};
}

inline void Task::queue_dependencies(TaskList dependencies) const {
    for (size_t i = 0; i < dependencies.size(); ++i) {
        check(tutti_task_queue_dependency(raw(), dependencies.data()[i]));
    }
}

} // namespace tutti
