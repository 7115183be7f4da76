// Schedulers.
#pragma once

#include <tutti/cpp/poll.hpp>
#include <tutti/cpp/spawner.hpp>

#include <functional>
#include <memory>
#include <vector>

namespace tutti {

class Graph;

/// The fields of `tutti_scheduler_options`.
struct SchedulerOptions {
    /// 0 means as many as the CPU set and the CPU quota allow.
    uint32_t num_workers = 0;
    /// Any of `TUTTI_SCHEDULER_*`.
    uint32_t flags = 0;
    /// How many tasks may be blocked in waits at once. 0 means the default.
    uint32_t max_spare_threads = 0;
    /// The least stack that a body has. It is never less than a `std::thread`'s.
    uint64_t stack_bytes = 0;

    [[nodiscard]] tutti_scheduler_options raw() const noexcept {
        auto options = detail::sized<tutti_scheduler_options>();
        options.num_workers = num_workers;
        options.flags = flags;
        options.max_spare_threads = max_spare_threads;
        options.stack_bytes = stack_bytes;
        return options;
    }
};

/// What each of a scheduler's own threads calls before its first task and after its last, with its worker
/// index. Several may at once. They must not throw.
struct ThreadHooks {
    std::function<void(uint32_t)> on_start{};
    std::function<void(uint32_t)> on_end{};
};

namespace detail {

template <class Host, class = void> inline constexpr bool has_launch = false;
template <class Host> inline constexpr bool has_launch<Host, std::void_t<decltype(&Host::launch)>> = true;
template <class Host, class = void> inline constexpr bool has_stop = false;
template <class Host> inline constexpr bool has_stop<Host, std::void_t<decltype(&Host::stop)>> = true;

} // namespace detail

/// A copyable reference to a scheduler. Its waits are for every spawned task, and report a failure once.
class SchedulerRef : public detail::Spawner<Waitable<tutti_scheduler *, tutti_scheduler_wait>, tutti_spawn> {
public:
    using Spawner::Spawner;

    /// Makes a graph of the tasks that `function()` spawns on this thread: see `tutti_graph_record`. What it
    /// throws comes out of this call.
    template <class Function> [[nodiscard]] Graph record(Function &&function, CString name = {}) const;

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

    [[nodiscard]] uint32_t worker_index() const {
        return detail::output<uint32_t>(tutti_scheduler_get_worker_index, raw());
    }

    [[nodiscard]] tutti_idle_counters idle_counters() const {
        return detail::described<tutti_idle_counters>(tutti_scheduler_get_idle_counters, raw());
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

namespace detail {

inline tutti_status destroy_now_or_later(tutti_scheduler *scheduler) noexcept {
    const tutti_status status = tutti_scheduler_destroy(scheduler);
    return status == TUTTI_INVALID_STATE ? tutti_scheduler_destroy_later(scheduler) : status;
}

} // namespace detail

/// Owns a scheduler. The destructor finishes all that can run and reports no failure, so wait first, and
/// declare what the tasks use before the scheduler. In one of its own tasks, it leaves that to another
/// thread.
class Scheduler : public Owner<SchedulerRef, detail::destroy_now_or_later> {
public:
    using Owner::Owner;

    Scheduler() : Scheduler(SchedulerOptions{}) {}
    explicit Scheduler(uint32_t num_workers) : Scheduler(SchedulerOptions{num_workers}) {}
    explicit Scheduler(const SchedulerOptions &options) : Owner(adopt, create(options.raw())) {}
    Scheduler(const SchedulerOptions &options, ThreadHooks hooks)
        : Owner(adopt, create(options.raw(), std::make_unique<ThreadHooks>(std::move(hooks)))) {}

    /// Unlike the destructor, it throws in one of the scheduler's own tasks, and keeps the scheduler.
    void destroy() { // NOLINT(bugprone-derived-method-shadowing-base-method)
        check(raw_ != nullptr ? tutti_scheduler_destroy(raw_) : TUTTI_OK);
        raw_ = nullptr;
    }

private:
    template <auto Hook> static void call(void *hooks, uint32_t worker_index) noexcept {
        if (const auto &hook = static_cast<ThreadHooks *>(hooks)->*Hook) {
            hook(worker_index);
        }
    }

    static tutti_scheduler *create(tutti_scheduler_options options, std::unique_ptr<ThreadHooks> hooks) {
        options.on_thread_start = call<&ThreadHooks::on_start>;
        options.on_thread_end = call<&ThreadHooks::on_end>;
        options.thread_arg = hooks.get();
        options.thread_drop = detail::drop<ThreadHooks>;
        tutti_scheduler *const scheduler = create(options);
        // The scheduler owns them now.
        [[maybe_unused]] const ThreadHooks *const given = hooks.release();
        return scheduler;
    }

    static tutti_scheduler *create(const tutti_scheduler_options &options) {
        return detail::output<tutti_scheduler *>(tutti_scheduler_create, &options);
    }
};

} // namespace tutti
