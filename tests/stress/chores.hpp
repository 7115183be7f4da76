// A thread that does, a little later and in any order, what the host owes.
#pragma once

#include "random.hpp"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace stress {

class Chores {
public:
    explicit Chores(Random random);
    Chores(const Chores &) = delete;
    ~Chores();

    /// A chore must not wait for anything that needs another.
    void add(std::function<void()> chore);
    void pause();
    /// Resumes, and waits until none is left.
    void finish();

private:
    void serve(Random random);

    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<std::function<void()>> due_;
    bool paused_ = false, busy_ = false, over_ = false;
    std::thread thread_;
};

/// Gives other threads a turn: mostly none, sometimes a yield, now and then a short sleep.
void dawdle(Random &random);

/// Polls. Only the watchdog limits it.
void until(const std::function<bool()> &condition);

} // namespace stress
