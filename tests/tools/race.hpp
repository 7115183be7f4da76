// Cases under ThreadSanitizer. Any report fails a TEST, and only a report passes a RACE.
#pragma once

#include "support/harness.hpp"

#include <atomic>
#include <thread>

inline std::atomic<bool> race_is_expected{false};

template <void (*Body)()> void expect_race() {
    race_is_expected.store(true, std::memory_order_relaxed);
    Body();
    CHECK(!"the race was reported");
}

#define RACE(name)                                                                          \
    static void race_##name();                                                              \
    static const ::harness::Case case_race_##name("race." #name, expect_race<race_##name>); \
    static void race_##name()

/// Orders threads in time, and tells the sanitizer nothing.
class Cue {
public:
    void give() { count_.fetch_add(1, std::memory_order_relaxed); }
    bool has_come(int count = 1) const { return count_.load(std::memory_order_relaxed) >= count; }
    void await(int count = 1) const {
        while (!has_come(count)) {
            std::this_thread::yield();
        }
    }
    /// Returns once this many threads are here at the same time.
    void meet(int count) {
        give();
        await(count);
    }

private:
    std::atomic<int> count_{0};
};

/// Plain data, whose every use is a write.
struct Baton {
    /// Checks that it has been passed this often before.
    void pass(long before) { CHECK_EQ(count++, before); }
    /// The sanitizer can miss two writes at the same instant, so they take turns, which it is not told.
    void touch() {
        static std::atomic<bool> is_touched{false};
        while (is_touched.exchange(true, std::memory_order_relaxed)) {
            std::this_thread::yield();
        }
        ++count;
        is_touched.store(false, std::memory_order_relaxed);
    }

    long count = 0;
};
