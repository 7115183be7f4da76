// Tasks that name only their data, and what a runtime must do with them.
#pragma once

#include "../support/measure.hpp"

#include <memory>

namespace bench {

/// A task writes one cell, and reads up to three others.
struct Step {
    /// The target first.
    uint32_t cells[4];
    uint32_t count;
    bool reads_target;
    /// Gets the addresses of the cells.
    void (*run)(const Step &step, void *const *cells);
};

/// Cells of one size, one after another, and the steps in an order in which they can run one by one.
struct Workload {
    char *base;
    size_t cell_bytes, num_cells;
    std::vector<Step> steps;

    [[nodiscard]] char *cell(size_t number) const { return base + number * cell_bytes; }
};

class DataRuntime {
public:
    virtual ~DataRuntime() = default;
    /// Calls `action` where tasks can be submitted.
    virtual void enter(const std::function<void()> &action) { action(); }
    /// Has the tasks run on simulated devices of this size.
    virtual void use_devices(uint32_t /*count*/, uint64_t /*bytes*/) {
        throw Unsupported("it simulates no devices");
    }
    /// Makes a handle for each cell. This is not timed.
    virtual void attach(const Workload &) {}
    /// Submits the steps, and waits for them.
    virtual void run(const Workload &workload) = 0;
    /// Leaves the results in the cells. This is not timed.
    virtual void detach() {}
};

int drive(int argc, char **argv, const std::function<std::unique_ptr<DataRuntime>(uint32_t workers)> &make);

} // namespace bench
