// Checks for what the C++ layer throws.
#pragma once

#include "support/harness.hpp"

#include <tutti/cpp/error.hpp>

/// The exception of this type that a statement throws. The case fails if there is none.
#define THROWN(Type, ...) ::harness::thrown<Type>(HARNESS_SITE("THROWN", #__VA_ARGS__), [&] { __VA_ARGS__; })

/// Checks that a statement throws a `tutti::Error` with this status, and with `part` in its message.
#define CHECK_ERROR(statement, status, part)                                                           \
    ::harness::check_error(HARNESS_SITE("CHECK_ERROR", #statement), THROWN(::tutti::Error, statement), \
                           status, part)

namespace harness {

template <class Exception, class Call> Exception thrown(const Site &site, Call call) {
    try {
        call();
    } catch (const Exception &exception) {
        return exception;
    }
    fail(site);
}

inline void check_error(const Site &site, const tutti::Error &error, tutti_status status, Text part) {
    check_status(site, error.status(), status);
    check_contains(site, error.what(), part);
}

} // namespace harness
