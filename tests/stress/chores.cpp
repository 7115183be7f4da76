#include "chores.hpp"

#include <unistd.h>

namespace stress {

Chores::Chores(Random random) : thread_([this, random] { serve(random); }) {}

Chores::~Chores() {
    finish();
    std::unique_lock lock(mutex_);
    over_ = true;
    changed_.notify_all();
    lock.unlock();
    thread_.join();
}

void Chores::add(std::function<void()> chore) {
    const std::lock_guard lock(mutex_);
    due_.push_back(std::move(chore));
    changed_.notify_all();
}

void Chores::pause() {
    const std::lock_guard lock(mutex_);
    paused_ = true;
}

void Chores::finish() {
    std::unique_lock lock(mutex_);
    paused_ = false;
    changed_.notify_all();
    changed_.wait(lock, [this] { return due_.empty() && !busy_; });
}

void Chores::serve(Random random) {
    std::unique_lock lock(mutex_);
    while (true) {
        changed_.wait(lock, [this] { return over_ || (!paused_ && !due_.empty()); });
        if (over_) {
            return;
        }
        std::swap(random.among(due_), due_.back());
        std::function<void()> chore = std::move(due_.back());
        due_.pop_back();
        busy_ = true;
        lock.unlock();
        dawdle(random);
        chore();
        chore = nullptr;
        lock.lock();
        busy_ = false;
        changed_.notify_all();
    }
}

void dawdle(Random &random) {
    if (random.one_in(64)) {
        usleep(random.below(200));
    } else if (random.one_in(32)) {
        std::this_thread::yield();
    }
}

void until(const std::function<bool()> &condition) {
    while (!condition()) {
        usleep(200);
    }
}

} // namespace stress
