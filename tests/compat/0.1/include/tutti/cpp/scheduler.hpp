// Schedulers, and spawning.
#pragma once

#include <tutti/cpp/poll.hpp>
#include <tutti/cpp/task.hpp>

#include <vector>

namespace tutti {

/// The fields of `tutti_scheduler_options`.
struct SchedulerOptions {
    /// 0 means as many as the CPU set and the CPU quota allow.
    uint32_t num_workers = 0;
    /// Any of `TUTTI_SCHEDULER_*`.
    uint32_t flags = 0;
    /// How many tasks may be blocked in waits at once. 0 means the default.
    uint32_t max_spare_threads = 0;

    [[nodiscard]] tutti_scheduler_options raw() const noexcept {
        auto options = detail::sized<tutti_scheduler_options>();
        options.num_workers = num_workers;
        options.flags = flags;
        options.max_spare_threads = max_spare_threads;
        return options;
    }
};

namespace detail {

template <class Host, class = void> inline constexpr bool has_launch = false;
template <class Host> inline constexpr bool has_launch<Host, std::void_t<decltype(&Host::launch)>> = true;
template <class Host, class = void> inline constexpr bool has_stop = false;
template <class Host> inline constexpr bool has_stop<Host, std::void_t<decltype(&Host::stop)>> = true;

} // namespace detail

/// A copyable view of a scheduler. Its waits are for every spawned task, and report a failure once.
class SchedulerRef : public Waitable<tutti_scheduler *, tutti_scheduler_wait> {
public:
    using Waitable::Waitable;

    /// Spawns a task that calls `body()` or `body(Context)` once its dependencies have succeeded.
    ///
    /// The body is moved or copied into the task, and destroyed before any wait for the task returns. A
    /// trivially copyable one of up to `TUTTI_MAX_ARG_SIZE` bytes costs no allocation. With `nullptr` for
    /// a body the task is a join point, or the host's to run if it has a `host_task`.
    template <class Body>
    Task spawn(Body &&body, TaskList dependencies = {}, const TaskOptions &options = {}) const {
        tutti_task task = 0;
        const auto accept = [&](tutti_task_fn call, void *arg, uint32_t arg_size, tutti_drop_fn drop) {
            tutti_task_options all = options.raw();
            all.arg_size = arg_size;
            all.drop = drop;
            // A spawn is faster with no options than with default ones.
            const bool plain = arg_size == 0 && drop == nullptr && options.are_defaults();
            return tutti_spawn(raw(), call, arg, dependencies.data(), dependencies.size(),
                               plain ? nullptr : &all, &task);
        };
        detail::hand_over(std::forward<Body>(body), accept);
        return Task(task);
    }

    /// Spawns an `OwnedTask`, or a task of a `Space`, as it has been set up.
    void spawn_task(Task task) const { check(tutti_scheduler_spawn_task(raw(), task.raw())); }

    /// Sets such a task up and spawns it. If a step is refused, the task keeps the earlier ones.
    template <class Body>
    void spawn_task(Task task, Body &&body, TaskList dependencies = {},
                    const TaskOptions &options = {}) const {
        task.queue_dependencies(dependencies);
        task.set_options(options);
        task.set_body(std::forward<Body>(body));
        spawn_task(task);
    }

    /// Starts a task that ends once `is_over(bool give_up)` returns true: see `tutti_spawn_poll`. If that
    /// throws, the task fails with the exception's text, or is cancelled by an `Error` with
    /// `TUTTI_CANCELLED`.
    template <class Poll> Task spawn_poll(Poll is_over, CString name = {}) const {
        tutti_task task = 0;
        detail::hand_over_poll(std::move(is_over), [&](tutti_poll_fn call, void *arg) {
            return tutti_spawn_poll(raw(), call, arg, name.get(), &task);
        });
        return Task(task);
    }

    [[nodiscard]] uint32_t num_workers() const {
        return detail::output<uint32_t>(tutti_scheduler_get_num_workers, raw());
    }

    /// Makes a device one of those that `Requirement::any` chooses from, for the tasks spawned from now on.
    void add_device(DeviceRef device) const { check(tutti_scheduler_add_device(raw(), device.raw())); }

    [[nodiscard]] std::vector<DeviceRef> devices() const {
        return detail::listed<DeviceRef>(tutti_scheduler_get_devices, raw());
    }

    /// How many tasks are in each state.
    [[nodiscard]] tutti_scheduler_counters counters() const {
        return detail::described<tutti_scheduler_counters>(tutti_scheduler_get_counters, raw());
    }

    /// The tasks that failed, were cancelled or were deadlocked themselves, in the order they ended.
    [[nodiscard]] std::vector<Task> failures() const {
        return detail::listed<Task>(tutti_scheduler_get_failures, raw());
    }

    /// Frees their messages and exceptions. The tasks keep their outcomes.
    void clear_failures() const { check(tutti_scheduler_clear_failures(raw())); }

    /// Makes the launch and stop callbacks call whichever of these two public members `host` has:
    ///
    ///     void launch(void *host_task, void *host_worker) noexcept;
    ///     void stop() noexcept;
    ///
    /// No wait could report an exception from them, hence `noexcept`. Call this once, before spawning.
    /// `host` must last until the scheduler has stopped.
    template <class Host> void set_host(Host &host) const {
        static_assert(detail::has_launch<Host> || detail::has_stop<Host>, "a host has launch, stop or both");
        check(tutti_scheduler_set_host(raw(), &host));
        if constexpr (detail::has_launch<Host>) {
            static_assert(noexcept(host.launch(nullptr, nullptr)), "a host's launch must be noexcept");
            check(tutti_scheduler_set_launch_callback(raw(), [](void *self, void *task, void *worker) {
                static_cast<Host *>(self)->launch(task, worker);
            }));
        }
        if constexpr (detail::has_stop<Host>) {
            static_assert(noexcept(host.stop()), "a host's stop must be noexcept");
            check(tutti_scheduler_set_stop_callback(raw(),
                                                    [](void *self) { static_cast<Host *>(self)->stop(); }));
        }
    }

    void increase_num_active_tasks() const { check(tutti_scheduler_increase_num_active_tasks(raw())); }
    void decrease_num_active_tasks() const { check(tutti_scheduler_decrease_num_active_tasks(raw())); }

    [[nodiscard]] uint64_t num_active_tasks() const {
        return detail::output<uint64_t>(tutti_scheduler_get_num_active_tasks, raw());
    }
};

/// Owns a scheduler. The destructor finishes all that can run and reports no failure, so wait first, and
/// declare what the tasks use before the scheduler.
class Scheduler : public Owner<SchedulerRef, tutti_scheduler_destroy> {
public:
    using Owner::Owner;

    Scheduler() : Scheduler(SchedulerOptions{}) {}
    explicit Scheduler(uint32_t num_workers) : Scheduler(SchedulerOptions{num_workers}) {}
    explicit Scheduler(const SchedulerOptions &options) : Owner(adopt, create(options.raw())) {}

private:
    static tutti_scheduler *create(const tutti_scheduler_options &options) {
        return detail::output<tutti_scheduler *>(tutti_scheduler_create, &options);
    }
};

} // namespace tutti
