// Parla's containers with a lock. Tutti does not use them; they are here for hosts that do.
#pragma once

#include <cstddef>
#include <deque>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace tutti::parla {

/// Each method takes the lock. Its `_unsafe` twin is for a caller that holds it.
template <class Items> class Protected {
    using Item = typename Items::value_type;

public:
    Protected() = default;
    explicit Protected(const std::string & /*name*/, Items items = {}) : items_(std::move(items)) {}
    /// It starts empty.
    Protected(const std::string & /*name*/, size_t /*expected_size*/) {}

    Protected &operator=(Protected &&other) noexcept {
        Items taken = std::move(other.locked()->items_);
        locked()->items_ = std::move(taken);
        return *this;
    }

    void lock() { mutex_.lock(); }
    void unlock() { mutex_.unlock(); }

    size_t size_unsafe() const { return items_.size(); }
    bool empty_unsafe() const { return items_.empty(); }
    Item at_unsafe(size_t index) const { return items_.at(index); }
    Item get_unsafe(size_t index) const { return items_[index]; }
    Item front_unsafe() const { return items_.front(); }
    Item back_unsafe() const { return items_.back(); }
    void set_unsafe(size_t index, Item item) { items_[index] = std::move(item); }
    void push_back_unsafe(Item item) { items_.push_back(std::move(item)); }
    void push_back_unsafe(const std::vector<Item> &more) {
        items_.insert(items_.end(), more.begin(), more.end());
    }
    void push_front_unsafe(Item item) { items_.insert(items_.begin(), std::move(item)); }
    void pop_back_unsafe() { items_.pop_back(); }
    void pop_front_unsafe() { items_.erase(items_.begin()); }
    void clear_unsafe() { items_.clear(); }
    void reserve_unsafe(size_t size) { items_.reserve(size); }
    void resize_unsafe(size_t size) { items_.resize(size); }
    Items &get_vector_unsafe() { return items_; }
    Items get_vector_copy_unsafe() const { return items_; }

    Item back_and_pop_unsafe() {
        Item item = std::move(items_.back());
        pop_back_unsafe();
        return item;
    }

    Item front_and_pop_unsafe() {
        Item item = std::move(items_.front());
        pop_front_unsafe();
        return item;
    }

    size_t size() const { return locked()->size_unsafe(); }
    size_t atomic_size() const { return size(); }
    bool empty() const { return locked()->empty_unsafe(); }
    Item at(size_t index) const { return locked()->at_unsafe(index); }
    Item get(size_t index) const { return locked()->get_unsafe(index); }
    Item operator[](size_t index) const { return get(index); }
    Item front() const { return locked()->front_unsafe(); }
    Item back() const { return locked()->back_unsafe(); }
    void set(size_t index, Item item) { locked()->set_unsafe(index, std::move(item)); }
    void push_back(Item item) { locked()->push_back_unsafe(std::move(item)); }
    void push_back(const std::vector<Item> &more) { locked()->push_back_unsafe(more); }
    void push_front(Item item) { locked()->push_front_unsafe(std::move(item)); }
    void pop_back() { locked()->pop_back_unsafe(); }
    void pop_front() { locked()->pop_front_unsafe(); }
    void clear() { locked()->clear_unsafe(); }
    void reserve(size_t size) { locked()->reserve_unsafe(size); }
    void resize(size_t size) { locked()->resize_unsafe(size); }
    /// The lock does not cover the use of the result.
    Items &get_vector() { return items_; }
    Items get_vector_copy() const { return locked()->get_vector_copy_unsafe(); }
    Item back_and_pop() { return locked()->back_and_pop_unsafe(); }
    Item front_and_pop() { return locked()->front_and_pop_unsafe(); }

private:
    /// Holds the lock until the end of the expression.
    template <class Self> struct Locked {
        std::unique_lock<std::mutex> lock;
        Self *self;
        Self *operator->() const { return self; }
    };

    Locked<Protected> locked() { return {std::unique_lock(mutex_), this}; }
    Locked<const Protected> locked() const { return {std::unique_lock(mutex_), this}; }

    mutable std::mutex mutex_;
    Items items_;
};

} // namespace tutti::parla

template <class T> using ProtectedVector = tutti::parla::Protected<std::vector<T>>;
template <class T> using ProtectedQueue = tutti::parla::Protected<std::deque<T>>;
