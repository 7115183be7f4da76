// Checks, counts of operations, and what a failure prints.
#pragma once

#include <tutti/tutti.h>

#include <atomic>
#include <cstdint>
#include <string>

#define REQUIRE(...) ((__VA_ARGS__) ? void() : ::stress::fail(__FILE__, __LINE__, #__VA_ARGS__))

/// Checks that a call gives one of the statuses, and has the value of the one that it gave.
#define EXPECT(call, ...) ::stress::expect(__FILE__, __LINE__, #call, call, ::stress::any_of({__VA_ARGS__}))

#define OK(call) EXPECT(call, TUTTI_OK)

/// Counts one operation. That is also what the watchdog takes for progress.
#define COUNT(name)                         \
    do {                                    \
        static ::stress::Tally tally(name); \
        tally.add();                        \
    } while (false)

namespace stress {

/// A set of statuses, one to a bit.
using Statuses = uint32_t;

Statuses any_of(std::initializer_list<tutti_status> statuses);
inline bool has(Statuses set, tutti_status status) {
    return (set >> static_cast<uint32_t>(status) & 1U) != 0;
}
std::string names_of(Statuses set);

/// Says which round is running, and the command that runs it again.
void set_replay(uint64_t seed, const std::string &command);

/// Prints the reason, the unfinished tasks and the seed, and ends the process.
[[noreturn]] void fail(const char *file, int line, const std::string &reason);

tutti_status expect(const char *file, int line, const char *call, tutti_status status, Statuses allowed);

/// Has a crash, or a sanitizer's report, print the seed too.
void report_crashes();

class Tally {
public:
    explicit Tally(const char *name);

    void add() { count_.fetch_add(1, std::memory_order_relaxed); }

    static uint64_t total();
    static void print_all();

private:
    const char *name_;
    std::atomic<uint64_t> count_{0};
    Tally *next_;
};

/// An options struct with only its size set.
template <class T> T sized() {
    T options{};
    options.struct_size = sizeof options;
    return options;
}

} // namespace stress
