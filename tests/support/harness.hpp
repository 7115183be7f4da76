// The test harness. Each case has a process to itself. A failed check prints its reason and ends that
// process, so checks may be used on any thread, also inside a task or a callback.
#pragma once

#include <tutti/tutti.h>

#include <string_view>
#include <type_traits>

/// Defines a case. Its name is unique in its area.
#define TEST(name)                                                \
    static void test_##name();                                    \
    static const ::harness::Case case_##name(#name, test_##name); \
    static void test_##name()

#define CHECK(...) ((__VA_ARGS__) ? void() : ::harness::fail(HARNESS_SITE("CHECK", #__VA_ARGS__)))

/// Compares numbers of any two types by value, strings by content, and anything else with `==`.
#define CHECK_EQ(actual, ...) \
    ::harness::check_equal(HARNESS_SITE("CHECK_EQ", #actual ", " #__VA_ARGS__), actual, __VA_ARGS__)

/// On a mismatch, also prints `tutti_last_error()`.
#define CHECK_STATUS(call, expected) \
    ::harness::check_status(HARNESS_SITE("CHECK_STATUS", #call ", " #expected), call, expected)

#define CHECK_OK(...) ::harness::check_status(HARNESS_SITE("CHECK_OK", #__VA_ARGS__), __VA_ARGS__, TUTTI_OK)

#define CHECK_CONTAINS(text, part) \
    ::harness::check_contains(HARNESS_SITE("CHECK_CONTAINS", #text ", " #part), text, part)

/// Ends the case as skipped.
#define SKIP(reason) ::harness::skip(reason)

#define HARNESS_SITE(check, arguments) (::harness::Site{__FILE__, __LINE__, check "(" arguments ")"})

namespace harness {

/// Registers a case when constructed.
struct Case {
    Case(const char *name, void (*body)()) noexcept;

    const char *name;
    void (*body)();
    const Case *previous;
};

struct Site {
    const char *file;
    int line;
    const char *check;
};

/// A string that may have come from a null pointer.
struct Text {
    Text(const char *text) : view(text != nullptr ? text : "(null)"), is_null(text == nullptr) {}
    template <class String, class = std::enable_if_t<std::is_class_v<String>>>
    Text(const String &text) : view(text) {}

    std::string_view view;
    bool is_null = false;
};

[[noreturn]] void fail(const Site &site);
[[noreturn]] void fail_unequal(const Site &site, long double actual, long double expected);
[[noreturn]] void fail_status(const Site &site, tutti_status actual, tutti_status expected);
[[noreturn]] void skip(Text reason);
void check_equal_text(const Site &site, Text actual, Text expected);
void check_contains(const Site &site, Text text, Text part);

inline void check_status(const Site &site, tutti_status actual, tutti_status expected) {
    if (actual != expected) {
        fail_status(site, actual, expected);
    }
}

template <class T>
constexpr bool is_text = std::is_convertible_v<const T &, std::string_view> && !std::is_null_pointer_v<T>;

/// Arithmetic types, enums and atomics of them. A `long double` holds every 64-bit integer exactly.
template <class T>
constexpr bool is_number = std::is_enum_v<T> || std::is_convertible_v<const T &, long double>;

template <class A, class B> void check_equal(const Site &site, const A &actual, const B &expected) {
    if constexpr (is_text<A> && is_text<B>) {
        check_equal_text(site, actual, expected);
    } else if constexpr (is_number<A> && is_number<B>) {
        const auto left = static_cast<long double>(actual);
        const auto right = static_cast<long double>(expected);
        if (left != right) {
            fail_unequal(site, left, right);
        }
    } else if (!(actual == expected)) {
        fail(site);
    }
}

} // namespace harness
