// The task graph of heat_mpi, which the benchmark runs too.
#pragma once

#include "support/heat_strip.hpp"

#include <tutti/mpi.hpp>

#include <algorithm>
#include <vector>

namespace sample {

/// A band of rows waits only for itself and the two beside it, a step earlier. The first and last bands are
/// single rows, and only they wait for a halo, so all the others work while messages travel.
inline void solve_heat(tutti::SchedulerRef scheduler, HeatStrip &strip, int steps, int rank, int ranks) {
    // A band is long enough to hide a task's cost, and short enough to be in the cache for the next step.
    const int band_rows = std::max(1, 32768 / strip.size());
    std::vector<int> cuts{1};
    for (int row = 2; row < strip.rows(); row += band_rows) {
        cuts.push_back(row);
    }
    if (strip.rows() > 1) {
        cuts.push_back(strip.rows());
    }
    cuts.push_back(strip.rows() + 1);
    const size_t bands = cuts.size() - 1;

    const tutti::Mpi mpi(scheduler);
    const tutti::TaskOptions urgent{"", 1};
    const tutti::TaskOptions ordinary;
    const auto exchange = [&](int step, int peer, int edge, int halo, tutti::Task after) {
        if (peer < 0 || peer == ranks) {
            return after;
        }
        const int count = strip.size();
        const tutti::Task sent = mpi.send(strip.row(step, edge), count, MPI_DOUBLE, peer, 0, after, urgent);
        const tutti::Task received =
            mpi.receive(strip.row(step, halo), count, MPI_DOUBLE, peer, 0, after, urgent);
        return scheduler.spawn(nullptr, {sent, received});
    };

    // The last task of each band, between those of the two halos.
    std::vector<tutti::Task> last(bands + 2, scheduler.spawn(nullptr));
    std::vector<tutti::Task> next = last;
    for (int step = 0; step < steps; ++step) {
        last.front() = exchange(step, rank - 1, 1, 0, last[1]);
        last.back() = exchange(step, rank + 1, strip.rows(), strip.rows() + 1, last[bands]);
        for (size_t band = 1; band <= bands; ++band) {
            const auto work = [&strip, step, begin = cuts[band - 1], end = cuts[band]] {
                strip.advance(step, begin, end);
            };
            next[band] = scheduler.spawn(work, {last[band - 1], last[band], last[band + 1]},
                                         band == 1 || band == bands ? urgent : ordinary);
        }
        last.swap(next);
        // Bounds the graph's memory.
        if (step % 1024 == 1023) {
            scheduler.wait();
        }
    }
    scheduler.wait();
}

} // namespace sample
