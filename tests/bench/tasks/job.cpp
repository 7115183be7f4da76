#include "job.hpp"

#include "../support/measure.hpp"

#include <algorithm>

namespace bench {
namespace {

uint64_t mix(uint64_t value) { return (value ^ (value >> 32U)) * 0x9e3779b97f4a7c15; }

} // namespace

Job::Job(Graph graph, uint32_t steps)
    : graph_(std::move(graph)), steps_(steps), results_(graph_.size()), expected_(graph_.size()) {
    const double elapsed = time_ns([this] {
        for (uint32_t task = 0; task < graph_.size(); ++task) {
            run(task);
        }
    });
    serial_ns_ = elapsed / graph_.size();
    results_.swap(expected_);
}

// Never inlined, so that the serial run and every runtime execute the same instructions.
[[gnu::noinline]] void Job::run(uint32_t task) {
    const Dependencies dependencies = graph_.dependencies(task);
    if (before_roots_ && dependencies.size() == 0) {
        before_roots_();
    }
    uint64_t value = task;
    for (const uint32_t dependency : dependencies) {
        value = mix(value + results_[dependency]);
    }
    for (uint32_t step = 0; step < steps_; ++step) {
        value = mix(value);
    }
    // Adding an odd number to zero shows a task that ran twice or not at all.
    results_[task] += value | 1U;
}

void Job::check() {
    const auto wrong = std::mismatch(results_.begin(), results_.end(), expected_.begin()).first;
    if (wrong != results_.end()) {
        const std::string task = std::to_string(wrong - results_.begin());
        throw std::runtime_error("the result of task " + task + " differs from the serial run's");
    }
    std::fill(results_.begin(), results_.end(), 0);
}

} // namespace bench
