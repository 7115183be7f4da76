// `spawn` and `async`, which a scheduler and a group both have.
#pragma once

#include <tutti/cpp/future.hpp>
#include <tutti/cpp/typed_spawn.hpp>

namespace tutti::detail {

/// Default `TaskOptions`, with nothing to construct or to destroy.
struct NoOptions {
    static constexpr bool are_defaults() noexcept { return true; }
    static tutti_task_options raw() noexcept { return sized<tutti_task_options>(); }
};

/// `Spawn` is `tutti_spawn`, or a call like it for the object that `Base` refers to.
template <class Base, auto Spawn> class Spawner : public Base {
    template <class First> using IfAccess = std::enable_if_t<is_access<First>>;

public:
    using Base::Base;

    /// Spawns a task that calls `body()` or `body(Context)` once its dependencies have succeeded.
    ///
    /// The body is moved or copied into the task, and destroyed before any wait for the task returns. A
    /// trivially copyable one of up to `TUTTI_MAX_ARG_SIZE` bytes costs no allocation. With `nullptr` for
    /// a body the task is a join point, or the host's to run if it has a `host_task`.
    template <class Body> Task spawn(Body &&body, TaskList dependencies, const TaskOptions &options) const {
        return start(std::forward<Body>(body), dependencies, options);
    }
    template <class Body> Task spawn(Body &&body, TaskList dependencies = {}) const {
        return start(std::forward<Body>(body), dependencies, NoOptions());
    }

    /// The same with the body last, after the options if there are any, the accesses, and any list of
    /// dependencies. The body takes a `View` for each typed array, after a `Context` if it wants one:
    ///
    ///     spawn(on(gpu), in(a), inout(c), [](Context, View<const double, 2> a, View<double, 2> c) { ... })
    template <class... Rest> Task spawn(const TaskOptions &options, Rest &&...rest) const {
        return spawn_with_views(options, std::forward<Rest>(rest)...);
    }
    template <class First, class... Rest, class = IfAccess<First>>
    Task spawn(const First &access, Rest &&...rest) const {
        return spawn_with_views(access, std::forward<Rest>(rest)...);
    }

    // `async` is `spawn` for a body that returns a value. It gives a `Future` of that.

    template <class Body>
    [[nodiscard]] auto async(Body &&body, TaskList dependencies = {}, const TaskOptions &options = {}) const {
        return start_for_value(std::forward<Body>(body), dependencies, options);
    }
    template <class... Rest> [[nodiscard]] auto async(const TaskOptions &options, Rest &&...rest) const {
        return async_with_views(options, std::forward<Rest>(rest)...);
    }
    template <class First, class... Rest, class = IfAccess<First>>
    [[nodiscard]] auto async(const First &access, Rest &&...rest) const {
        return async_with_views(access, std::forward<Rest>(rest)...);
    }

private:
    template <class Body, class Options>
    Task start(Body &&body, TaskList dependencies, const Options &options) const {
        const auto target = this->raw();
        tutti_task task = 0;
        const auto accept = [&](tutti_task_fn call, void *arg, uint32_t arg_size, tutti_drop_fn drop) {
            if (arg_size == 0 && drop == nullptr && options.are_defaults()) {
                return Spawn(target, call, arg, dependencies.data(), dependencies.size(), nullptr, &task);
            }
            tutti_task_options all = options.raw();
            all.arg_size = arg_size;
            all.drop = drop;
            return Spawn(target, call, arg, dependencies.data(), dependencies.size(), &all, &task);
        };
        hand_over(std::forward<Body>(body), accept);
        return Task(task);
    }

    template <class Body, class Options>
    auto start_for_value(Body &&body, TaskList dependencies, const Options &options) const {
        return detail::async(std::forward<Body>(body), [&](auto &&whole) {
            return this->start(std::forward<decltype(whole)>(whole), dependencies, options);
        });
    }

    template <class First, class... Rest> Task spawn_with_views(const First &first, Rest &&...rest) const {
        const auto then = [this](auto &&body, const auto &request) {
            return this->start(std::forward<decltype(body)>(body), request.dependencies(), request);
        };
        return start_with_views(then, std::forward_as_tuple(first, std::forward<Rest>(rest)...),
                                std::index_sequence_for<Rest...>{});
    }

    template <class First, class... Rest> auto async_with_views(const First &first, Rest &&...rest) const {
        const auto then = [this](auto &&body, const auto &request) {
            return this->start_for_value(std::forward<decltype(body)>(body), request.dependencies(), request);
        };
        return start_with_views(then, std::forward_as_tuple(first, std::forward<Rest>(rest)...),
                                std::index_sequence_for<Rest...>{});
    }
};

} // namespace tutti::detail
