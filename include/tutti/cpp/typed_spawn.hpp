// Spawning a task whose body takes its arrays as parameters.
#pragma once

#include <tutti/cpp/context.hpp>

#include <tuple>

namespace tutti {

namespace detail {

/// The parameters that a body gets for one argument of its spawn: a view, or none. `index` counts the
/// accesses.
template <class Argument> struct ParametersFor {
    static std::tuple<> get(Context, size_t &index) {
        index += std::is_same_v<Argument, Access> ? 1 : 0;
        return {};
    }
};
template <class T, size_t Rank> struct ParametersFor<TypedAccess<T, Rank>> {
    static std::tuple<View<T, Rank>> get(Context context, size_t &index) {
        return context.view<T, Rank>(index++);
    }
};
template <class Use> struct ParametersFor<KeptAccess<Use>> : ParametersFor<Use> {};

template <class Body, class... Arguments> struct BodyWithViews {
    Body body;

    void operator()(Context context) {
        size_t index = 0;
        // The braces keep the order.
        std::tuple<decltype(ParametersFor<Arguments>::get(context, index))...> parts{
            ParametersFor<Arguments>::get(context, index)...};
        const auto call = [&](auto... views) {
            if constexpr (std::is_invocable_v<Body &, Context &, decltype(views) &...>) {
                return body(context, views...);
            } else if constexpr (std::is_invocable_v<Body &, decltype(views) &...>) {
                return body(views...);
            } else {
                static_assert(
                    sizeof...(views) == ~size_t{0},
                    "a body takes a tutti::Context or none, and then a tutti::View for each typed array: "
                    "of its elements and its rank, and const if the task only reads it");
            }
        };
        const auto join = [&](auto &...each) { return std::apply(call, std::tuple_cat(each...)); };
        static_assert(std::is_void_v<decltype(std::apply(join, parts))>,
                      "a body returns nothing, and throws to fail");
        std::apply(join, parts);
    }
};

/// What the arguments before a body say.
template <size_t Most> struct Request {
    void add(const Access &access) noexcept { accesses[options.num_accesses++] = access; }
    template <class Use> void add(const KeptAccess<Use> &kept) noexcept { add(kept.access); }
    void add(TaskList tasks) noexcept { dependencies = tasks; }
    void add(const TaskOptions &given) {
        if (!given.accesses.empty()) {
            detail::refuse(TUTTI_INVALID_ARGUMENT,
                           "give a task's arrays in its options or after them, not both");
        }
        options = given.raw();
    }

    tutti_task_options options = sized<tutti_task_options>();
    Access accesses[Most];
    TaskList dependencies;
};

template <class All, size_t... Index>
Task spawn_with_views(tutti_scheduler *scheduler, All all, std::index_sequence<Index...>) {
    using Callable = std::tuple_element_t<sizeof...(Index), All>;
    static_assert(
        ((Index == 0 || !std::is_same_v<std::decay_t<std::tuple_element_t<Index, All>>, TaskOptions>) && ...),
        "the options come first");
    static_assert((std::is_convertible_v<std::tuple_element_t<Index, All>, TaskList> + ...) <= 1,
                  "give the dependencies as one list");
    Request<sizeof...(Index)> request;
    (request.add(std::get<Index>(all)), ...);
    request.options.accesses = request.accesses;
    tutti_task task = 0;
    const auto accept = [&](tutti_task_fn call, void *arg, uint32_t arg_size, tutti_drop_fn drop) {
        request.options.arg_size = arg_size;
        request.options.drop = drop;
        return tutti_spawn(scheduler, call, arg, request.dependencies.data(), request.dependencies.size(),
                           &request.options, &task);
    };
    if constexpr (std::is_null_pointer_v<std::decay_t<Callable>>) {
        hand_over(nullptr, accept);
    } else {
        using Body = BodyWithViews<std::decay_t<Callable>, std::decay_t<std::tuple_element_t<Index, All>>...>;
        hand_over(Body{std::forward<Callable>(std::get<sizeof...(Index)>(all))}, accept);
    }
    return Task(task);
}

} // namespace detail

template <class First, class... Rest, class> Task SchedulerRef::spawn(First &&first, Rest &&...rest) const {
    static_assert(sizeof...(Rest) > 0, "the body comes last");
    return detail::spawn_with_views(raw(), std::forward_as_tuple(first, std::forward<Rest>(rest)...),
                                    std::index_sequence_for<Rest...>{});
}

} // namespace tutti
