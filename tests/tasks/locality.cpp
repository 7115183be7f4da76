// Where the tasks of several schedulers lie in memory. The address of a copied argument shows that.
#include "support.hpp"

#include <algorithm>

namespace {

using Addresses = std::vector<uintptr_t>;

/// Beyond the reach of a prefetch.
constexpr uintptr_t FAR = 64U << 10U;

/// Tasks that wait until `run`.
class Wave {
public:
    explicit Wave(size_t count) : addresses_(count) {}

    void spawn_more(size_t count) {
        const auto note = [](void *arg, tutti_context *) {
            **static_cast<uintptr_t **>(arg) = reinterpret_cast<uintptr_t>(arg);
            return 0;
        };
        Options options;
        options.arg_size = sizeof(uintptr_t *);
        for (; count > 0; --count) {
            uintptr_t *place = &addresses_.at(spawned_++);
            spawn_plain(scheduler_, note, static_cast<void *>(&place), {gate_}, &options);
        }
    }

    /// Returns where the tasks lay, in order.
    Addresses run() {
        CHECK_OK(tutti_task_complete(gate_, 0, nullptr));
        CHECK_OK(drain(scheduler_));
        std::sort(addresses_.begin(), addresses_.end());
        CHECK(addresses_.front() != 0);
        CHECK(std::adjacent_find(addresses_.begin(), addresses_.end()) == addresses_.end());
        return addresses_;
    }

private:
    Addresses addresses_;
    size_t spawned_ = 0;
    Scheduler scheduler_{1};
    tutti_task gate_ = spawn_deferred(scheduler_);
};

/// How many of `these` have one of `those` within `distance`.
size_t count_near(const Addresses &these, const Addresses &those, uintptr_t distance) {
    return static_cast<size_t>(std::count_if(these.begin(), these.end(), [&](uintptr_t address) {
        const auto next = std::lower_bound(those.begin(), those.end(), address - distance);
        return next != those.end() && *next <= address + distance;
    }));
}

/// Two threads, each with a scheduler, take turns to spawn.
std::pair<Addresses, Addresses> spawn_in_turns() {
    constexpr size_t ROUNDS = 40, EACH = 100;
    std::atomic<size_t> turn{0};
    std::pair<Addresses, Addresses> found;
    const auto side = [&](size_t number, Addresses &addresses) {
        until([&] { return turn == number; });
        Wave wave(ROUNDS * EACH);
        for (size_t round = 0; round < ROUNDS; ++round, ++turn) {
            until([&] { return turn == 2 * round + number; });
            wave.spawn_more(EACH);
        }
        until([&] { return turn == 2 * ROUNDS; });
        addresses = wave.run();
    };
    Thread second([&] { side(1, found.second); });
    Thread([&] { side(0, found.first); }).join();
    second.join();
    return found;
}

} // namespace

TEST(the_tasks_of_two_schedulers_lie_apart) {
    const auto [first, second] = spawn_in_turns();
    CHECK_EQ(count_near(first, second, FAR), 0U);
}

TEST(the_tasks_of_two_schedulers_lie_apart_with_a_new_thread_for_each_spawn) {
    constexpr size_t COUNT = 20;
    Wave first(COUNT), second(COUNT);
    for (size_t i = 0; i < COUNT; ++i) {
        Thread([&] { first.spawn_more(1); }).join();
        Thread([&] { second.spawn_more(1); }).join();
    }
    CHECK_EQ(count_near(first.run(), second.run(), FAR), 0U);
}

TEST(a_scheduler_takes_the_slots_that_another_needs_least) {
    constexpr size_t MANY = 80'000;
    Addresses used;
    Thread([&] {
        Wave wave(MANY);
        wave.spawn_more(MANY);
        used = wave.run();
    }).join();
    const auto [first, second] = spawn_in_turns();
    CHECK_EQ(count_near(first, second, FAR), 0U);
    CHECK_EQ(count_near(second, used, 0), second.size());
}
