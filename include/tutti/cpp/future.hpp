// Tasks that return a value.
#pragma once

#include <tutti/cpp/task.hpp>

#include <exception>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

namespace tutti {

namespace detail {

/// What a body has returned or thrown. The library keeps a member's exception for a while only.
template <class T> struct Returned {
    std::optional<std::conditional_t<std::is_void_v<T>, bool, T>> value;
    std::exception_ptr thrown;
};

template <class T> void wait_for_result(Task task, const Returned<T> *result, Timeout timeout) {
    const tutti_status status = tutti_task_wait(task.raw(), timeout.raw());
    if (status == TUTTI_TASK_FAILED && result != nullptr && result->thrown) {
        std::rethrow_exception(result->thrown);
    }
    check(status);
    if (result == nullptr) {
        detail::refuse(TUTTI_INVALID_STATE, "the future has been moved from");
    }
}

/// A container claims to be copyable whatever its elements are.
template <class T, class = void> struct IsCopyable : std::is_copy_constructible<T> {};
template <class T>
struct IsCopyable<T, std::enable_if_t<!std::is_same_v<typename T::value_type, T>>>
    : std::conjunction<
          std::is_copy_constructible<T>,
          std::disjunction<std::is_trivially_copy_constructible<T>, IsCopyable<typename T::value_type>>> {};
template <class A, class B>
struct IsCopyable<std::pair<A, B>> : std::conjunction<IsCopyable<A>, IsCopyable<B>> {};
template <class... T> struct IsCopyable<std::tuple<T...>> : std::conjunction<IsCopyable<T>...> {};

} // namespace detail

/// A task and what its body returns. Copies share the value, which lasts as long as one of them does.
template <class T> class Future : public Task {
public:
    Future() = default;
    Future(Task task, std::shared_ptr<detail::Returned<T>> result) noexcept
        : Task(task), result_(std::move(result)) {}

    /// Waits as `Task::wait` does, and so throws what the body threw.
    [[nodiscard]] T &get(Timeout timeout = forever) const & {
        detail::wait_for_result(*this, result_.get(), timeout);
        return *result_->value; // NOLINT(bugprone-unchecked-optional-access): the body has succeeded.
    }

    /// The value is moved out, unless it can be copied and another future shares it.
    [[nodiscard]] T get(Timeout timeout = forever) && {
        T &value = std::as_const(*this).get(timeout);
        if constexpr (detail::IsCopyable<T>::value) {
            if (result_.use_count() > 1) {
                return value;
            }
        }
        return std::move(value);
    }

private:
    std::shared_ptr<detail::Returned<T>> result_;
};

template <> class Future<void> : public Task {
public:
    Future() = default;
    Future(Task task, std::shared_ptr<detail::Returned<void>> result) noexcept
        : Task(task), result_(std::move(result)) {}

    void get(Timeout timeout = forever) const { detail::wait_for_result(*this, result_.get(), timeout); }

private:
    std::shared_ptr<detail::Returned<void>> result_;
};

namespace detail {

template <class Body, class... Lent> auto keep_result(Body body) {
    using T = std::decay_t<std::invoke_result_t<Body &, Lent &...>>;
    auto result = std::make_shared<Returned<T>>();
    return std::pair(result, [result, body = std::move(body)](Lent &...context) mutable {
        TUTTI_TRY {
            if constexpr (std::is_void_v<T>) {
                body(context...);
            } else {
                result->value.emplace(body(context...));
            }
        } TUTTI_CATCH {
            result->thrown = detail::caught();
            TUTTI_RETHROW;
        }
    });
}

/// Gives a body that returns a value to `spawn`, as one that returns nothing. `Lent` is as for `call_body`.
template <class Callable, class Spawn, class Lent = Context> auto async(Callable &&callable, Spawn spawn) {
    using Body = std::decay_t<Callable>;
    constexpr bool takes_context = std::is_invocable_v<Body &, Lent &>;
    using Call =
        std::conditional_t<takes_context, std::invoke_result<Body &, Lent &>, std::invoke_result<Body &>>;
    using T = std::decay_t<typename Call::type>;
    if constexpr (takes_context) {
        auto [value, body] = keep_result<Body, Lent>(std::forward<Callable>(callable));
        return Future<T>(spawn(std::move(body)), std::move(value));
    } else {
        auto [value, body] = keep_result<Body>(std::forward<Callable>(callable));
        return Future<T>(spawn(std::move(body)), std::move(value));
    }
}

} // namespace detail

} // namespace tutti
