// The job of the sample simple_callback, with the same stages for every runtime.
#pragma once

#include "../support/measure.hpp"

#include <atomic>

namespace bench {

struct Workloads {
    void prepare(uint32_t id, int32_t *data) const;
    /// Counts the workload as passed if every element has been incremented.
    void check(uint32_t id, const int32_t *data);

    uint32_t count;
    size_t elements;
    std::atomic<uint32_t> passed{0};
};

void increment(int32_t *data, size_t begin, size_t end);

/// Reports "ms" for one call of `run_all`.
Report measure_workloads(Settings &settings, const std::function<void(Workloads &)> &run_all);

} // namespace bench
