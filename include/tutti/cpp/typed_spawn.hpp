// Spawns whose body comes last, and takes the task's arrays as parameters.
#pragma once

#include <tutti/cpp/task.hpp>

#include <tuple>

namespace tutti::detail {

/// The parameters that a body gets for one argument of its spawn: a view, or none. `index` counts the
/// accesses. `Lent` is as for `call_body`.
template <class Argument> struct ParametersFor {
    template <class Lent> static std::tuple<> get(Lent, size_t &index) {
        index += std::is_same_v<Argument, Access> ? 1 : 0;
        return {};
    }
};
template <class T, size_t Rank> struct ParametersFor<TypedAccess<T, Rank>> {
    template <class Lent> static std::tuple<View<T, Rank>> get(Lent context, size_t &index) {
        return context.template view<T, Rank>(index++);
    }
};
template <class Use> struct ParametersFor<KeptAccess<Use>> : ParametersFor<Use> {};

template <class Body, class... Arguments> struct BodyWithViews {
    Body body;

    template <class Lent> auto operator()(Lent context) {
        [[maybe_unused]] size_t index = 0;
        // The braces keep the order.
        std::tuple<decltype(ParametersFor<Arguments>::get(context, index))...> parts{
            ParametersFor<Arguments>::get(context, index)...};
        const auto call = [&](auto... views) {
            if constexpr (std::is_invocable_v<Body &, Lent &, decltype(views) &...>) {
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
        return std::apply([&](auto &...each) { return std::apply(call, std::tuple_cat(each...)); }, parts);
    }
};

template <class Argument> inline constexpr bool is_access = std::is_base_of_v<Access, Argument>;
template <class Use> inline constexpr bool is_access<KeptAccess<Use>> = true;

/// What the arguments before a body say. It serves as the options of a spawn.
template <size_t Most> class Request {
public:
    template <class... Arguments> explicit Request(const Arguments &...arguments) { (add(arguments), ...); }

    [[nodiscard]] TaskList dependencies() const noexcept { return dependencies_; }
    static constexpr bool are_defaults() noexcept { return false; }
    [[nodiscard]] tutti_task_options raw() const noexcept { return options_; }

private:
    void add(const TaskOptions &given) noexcept { options_ = given.raw(); }
    void add(TaskList tasks) noexcept { dependencies_ = tasks; }
    template <class Use> void add(const KeptAccess<Use> &kept) { add(kept.access); }
    void add(const Access &access) {
        if (options_.accesses != accesses_ && options_.num_accesses != 0) {
            refuse(TUTTI_INVALID_ARGUMENT, "give a task's arrays in its options or after them, not both");
        }
        options_.accesses = accesses_;
        accesses_[options_.num_accesses++] = access;
    }

    tutti_task_options options_ = sized<tutti_task_options>();
    Access accesses_[Most];
    TaskList dependencies_;
};

/// Calls `start(body, request)` for the tuple of such a spawn's arguments. That body takes only a context.
template <class Start, class All, size_t... Index>
auto start_with_views(Start start, All all, std::index_sequence<Index...>) {
    using Callable = std::tuple_element_t<sizeof...(Index), All>;
    static_assert(sizeof...(Index) > 0 && !is_access<std::decay_t<Callable>>, "the body comes last");
    static_assert((!std::is_base_of_v<ArrayRef, std::decay_t<std::tuple_element_t<Index, All>>> && ...),
                  "say how the task uses each array: in(a), out(a), inout(a) or another mode");
    static_assert(
        ((Index == 0 || !std::is_same_v<std::decay_t<std::tuple_element_t<Index, All>>, TaskOptions>) && ...),
        "the options come first");
    static_assert((0 + ... + std::is_convertible_v<std::tuple_element_t<Index, All>, TaskList>) <= 1,
                  "give the dependencies as one list, such as tutti::TaskList{a, b}");
    const Request<sizeof...(Index)> request(std::get<Index>(all)...);
    if constexpr (std::is_null_pointer_v<std::decay_t<Callable>>) {
        return start(nullptr, request);
    } else {
        using Body = BodyWithViews<std::decay_t<Callable>, std::decay_t<std::tuple_element_t<Index, All>>...>;
        return start(Body{std::forward<Callable>(std::get<sizeof...(Index)>(all))}, request);
    }
}

} // namespace tutti::detail
