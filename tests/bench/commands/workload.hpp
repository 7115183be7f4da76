// The work that every runtime replays: layers of commands with a barrier after each, in a loop.
#pragma once

#include "../support/measure.hpp"

namespace bench {

/// A command's word has a cache line to itself, so that a runtime loses nothing by running in parallel.
struct alignas(64) Cell {
    uint32_t word;
};

/// The body of every command: it folds `from` into `to`, and then hashes that `rounds` times.
void step(Cell *to, const Cell *from, uint32_t rounds) noexcept;

/// The same for a GPU, as the kernel `step`.
extern const char *const step_ptx;

class Workload {
public:
    explicit Workload(Settings &settings);

    uint32_t size() const { return layers * width; }
    /// The cell that command `index` reads: one of the layer before, or else the last, which none writes.
    uint32_t source(uint32_t index) const;
    /// A command as a callable, with its cells looked up beforehand.
    auto body(uint32_t index) {
        return [to = &cells[index], from = &cells[source(index)], count = rounds]() noexcept {
            step(to, from, count);
        };
    }

    /// The median time of `replay` for each command. `fetch` then brings `cells` up to date, to be checked.
    Report measure(const std::function<void()> &replay, const std::function<void()> &fetch = [] {});

    uint32_t workers, layers, width, iterations, rounds;
    bool on_gpu;
    std::vector<Cell> cells;

private:
    /// What the cells would hold, had all the replays so far been serial.
    std::vector<Cell> expected_;
};

/// For the runtimes that have only the CPU, or only a GPU.
int drive(int argc, char **argv, bool on_gpu, const std::function<Report(Workload &)> &measure);

} // namespace bench
