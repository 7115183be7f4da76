// Task graphs as data, so that one loop a runtime submits them all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace bench {

/// The tasks that one task depends on.
struct Dependencies {
    const uint32_t *first;
    const uint32_t *last;
    const uint32_t *begin() const { return first; }
    const uint32_t *end() const { return last; }
    size_t size() const { return static_cast<size_t>(last - first); }
};

/// Tasks are numbered in the order of submission, and depend only on earlier ones.
class Graph {
public:
    /// A graph of the named shape with about `tasks` tasks.
    static Graph of_shape(const std::string &shape, uint32_t tasks);

    /// Appends a task and returns its number. Repeated dependencies count once.
    uint32_t add(std::vector<uint32_t> dependencies);

    uint32_t size() const { return static_cast<uint32_t>(starts_.size() - 1); }
    Dependencies dependencies(uint32_t task) const {
        return {edges_.data() + starts_[task], edges_.data() + starts_[task + 1]};
    }
    bool has_dependents(uint32_t task) const { return has_dependents_[task] != 0; }
    size_t most_dependencies() const { return most_dependencies_; }

    /// Handles fit in a ring of this size, which lets a runtime free tasks as the graph advances.
    uint32_t window() const { return window_; }
    uint32_t place(uint32_t task) const { return task & (window_ - 1); }

private:
    std::vector<uint32_t> starts_{0};
    std::vector<uint32_t> edges_;
    std::vector<uint8_t> has_dependents_;
    size_t most_dependencies_ = 0;
    uint32_t window_ = 1;
};

} // namespace bench
