// Statuses as exceptions, and exceptions as the failures of tasks.
#pragma once

#include <tutti/tutti.h>

#include <exception>
#include <new>
#include <stdexcept>
#include <string>

namespace tutti {

/// Such as "TUTTI_TIMEOUT".
[[nodiscard]] inline const char *status_name(tutti_status status) noexcept {
    return tutti_status_name(status);
}

/// A status other than `TUTTI_OK`, with the library's message.
class Error : public std::runtime_error {
public:
    Error(tutti_status status, const std::string &message) : std::runtime_error(message), status_(status) {}

    [[nodiscard]] tutti_status status() const noexcept { return status_; }

private:
    tutti_status status_;
};

/// Thrown by a body to choose the code that its task fails with. Any other exception, and 0, give code 1.
class TaskError : public Error {
public:
    TaskError(int32_t code, const std::string &reason)
        : Error(TUTTI_TASK_FAILED, reason), code_(code != 0 ? code : 1) {}

    [[nodiscard]] int32_t code() const noexcept { return code_; }

private:
    int32_t code_;
};

namespace detail {

/// Marks a failure's payload as a `std::exception_ptr`, which the standard libraries cannot exchange.
#ifdef _LIBCPP_VERSION
inline constexpr uint64_t exception_tag = 0x432b2b'4c4c564d; // "C++LLVM"
#else
inline constexpr uint64_t exception_tag = 0x432b2b'474e55; // "C++GNU"
#endif

[[noreturn]] inline void throw_last_error(tutti_status status) {
    std::exception_ptr thrown;
    const auto copy = [](void *payload, void *out) noexcept {
        *static_cast<std::exception_ptr *>(out) = *static_cast<std::exception_ptr *>(payload);
    };
    tutti_visit_failure_payload(exception_tag, copy, &thrown);
    if (thrown) {
        std::rethrow_exception(thrown);
    }
    throw Error(status, tutti_last_error());
}

template <class T> void drop(void *object) noexcept { delete static_cast<T *>(object); }

/// Makes the exception being handled the failure of a body. Returns the code for the body to return.
inline int32_t fail_with_current_exception(tutti_context *context) noexcept {
    // Without memory for the exception, a wait still gets its text.
    if (auto *thrown = new (std::nothrow) std::exception_ptr(std::current_exception())) {
        if (tutti_context_set_failure_payload(context, exception_tag, thrown, drop<std::exception_ptr>) !=
            TUTTI_OK) {
            delete thrown;
        }
    }
    try {
        throw;
    } catch (const TaskError &error) {
        tutti_context_set_failure_reason(context, error.what());
        return error.code();
    } catch (const std::exception &error) {
        tutti_context_set_failure_reason(context, error.what());
    } catch (...) {
        tutti_context_set_failure_reason(context, "it threw something that is not a std::exception");
    }
    return 1;
}

} // namespace detail

/// Takes the status of the C call just made, and throws unless it is `TUTTI_OK`: the exception behind it
/// if a body threw one, and otherwise an `Error`.
inline void check(tutti_status status) {
    if (status != TUTTI_OK) {
        detail::throw_last_error(status);
    }
}

namespace detail {

/// Makes a C call whose last parameter is its one output, and returns that.
template <class T, class Call, class... Inputs> T output(Call call, Inputs... inputs) {
    T out{};
    check(call(inputs..., &out));
    return out;
}

/// A C struct that is all zero but for its `struct_size`.
template <class T> T sized() noexcept {
    T value{};
    value.struct_size = sizeof value;
    return value;
}

/// As `output`, for a call that fills in such a struct.
template <class T, class Call, class... Inputs> T described(Call call, Inputs... inputs) {
    T out = sized<T>();
    check(call(inputs..., &out));
    return out;
}

} // namespace detail

} // namespace tutti
