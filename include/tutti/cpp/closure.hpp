// A C++ callable as the body, argument and drop function of a task.
#pragma once

#include <tutti/cpp/error.hpp>

#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

namespace tutti {

class Context;

namespace detail {

/// `Lent` is always `Context`, which as a parameter need not be complete until there is a body.
template <class Body, class Lent = Context> int32_t call_body(void *arg, tutti_context *raw) {
    constexpr bool takes_context = std::is_invocable_v<Body &, Lent &>;
    static_assert(
        takes_context || std::is_invocable_v<Body &>,
        "a body takes a tutti::Context or nothing; one that takes views comes last, after its accesses");
    const auto call = [&body = *static_cast<Body *>(arg)]([[maybe_unused]] Lent context) {
        if constexpr (takes_context) {
            return body(context);
        } else {
            return body();
        }
    };
    static_assert(std::is_void_v<decltype(call(Lent(raw)))>, "a body returns nothing, and throws to fail");
    TUTTI_TRY {
        call(Lent(raw));
        return 0;
    } TUTTI_CATCH {
        return fail_with_current_exception(raw);
    }
}

/// Whether the task can hold the body itself.
template <class Body>
inline constexpr bool fits_in_task =
    std::is_trivially_copyable_v<Body> && sizeof(Body) <= TUTTI_MAX_ARG_SIZE &&
    alignof(Body) <= alignof(std::max_align_t);

/// False for a `mutable` lambda, and for an object whose call is overloaded or a template.
template <class Body, class = void> inline constexpr bool has_const_call = std::is_pointer_v<Body>;
template <class Body>
inline constexpr bool has_const_call<Body, std::void_t<decltype(&Body::operator())>> =
    std::is_invocable_v<const Body &>;

/// Whether a body that fits there can even stand in for the `arg` pointer, which saves the task a cache line.
/// Each call then gets a new copy, so it must have no state to keep for a continuation or a graph's next
/// round.
template <class Body>
inline constexpr bool fits_in_pointer =
    sizeof(Body) <= sizeof(void *) &&
    (std::is_empty_v<Body> || (!std::is_invocable_v<Body &, Context &> && has_const_call<Body>));

template <class Body> int32_t call_body_in_pointer(void *arg, tutti_context *raw) {
    alignas(void *) unsigned char body[sizeof arg];
    std::memcpy(body, static_cast<const void *>(&arg), sizeof arg);
    return call_body<Body>(body, raw);
}

/// Gives a callable, or `nullptr` for none, to `accept(body, arg, arg_size, drop)`: a C call that takes
/// the argument over if it succeeds.
template <class Callable, class Accept> void hand_over([[maybe_unused]] Callable &&callable, Accept accept) {
    using Body = std::decay_t<Callable>;
    static_assert(std::is_nothrow_destructible_v<Body>, "the destructor of a body must not throw");
    if constexpr (std::is_null_pointer_v<Body>) {
        check(accept(nullptr, nullptr, 0, nullptr));
    } else if constexpr (fits_in_task<Body>) {
        Body body(std::forward<Callable>(callable));
        if constexpr (std::is_pointer_v<Body>) {
            if (body == nullptr) {
                detail::refuse(TUTTI_INVALID_ARGUMENT, "the body is a null function pointer");
            }
        }
        void *bytes = static_cast<void *>(&body);
        if constexpr (fits_in_pointer<Body>) {
            void *arg = nullptr;
            std::memcpy(static_cast<void *>(&arg), bytes, std::is_empty_v<Body> ? 0 : sizeof(Body));
            check(accept(call_body_in_pointer<Body>, arg, 0, nullptr));
        } else {
            check(accept(call_body<Body>, bytes, uint32_t{sizeof(Body)}, nullptr));
        }
    } else {
        Body *body = new Body(std::forward<Callable>(callable));
        if (const tutti_status status = accept(call_body<Body>, body, 0, drop<Body>); status != TUTTI_OK) {
            // The body's destructor may make calls that replace the last error, so it runs afterwards.
            TUTTI_TRY {
                throw_last_error(status);
            } TUTTI_CATCH {
                delete body;
                TUTTI_RETHROW;
            }
        }
    }
}

} // namespace detail

} // namespace tutti
