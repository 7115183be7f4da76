#include "cases.hpp"
#include "heat_mpi.hpp"

namespace {

tutti::SchedulerRef scheduler() {
    static const tutti::Scheduler one_worker(1);
    return one_worker;
}

} // namespace

int driver::thread_level() { return MPI_THREAD_MULTIPLE; }

// Spawning shares the rank's one core with the worker, so its cost is in the figure.
void driver::ping_pong(int rank, std::vector<char> &ball, int trips) {
    const tutti::Mpi mpi(scheduler());
    const auto count = static_cast<int>(ball.size());
    tutti::Task last = scheduler().spawn(nullptr);
    for (int pass = 0; pass < 2 * trips; ++pass) {
        last = pass % 2 == rank ? mpi.send(ball.data(), count, MPI_BYTE, 1 - rank, 0, last)
                                : mpi.receive(ball.data(), count, MPI_BYTE, 1 - rank, 0, last);
    }
    scheduler().wait();
}

void driver::solve_heat(sample::HeatStrip &strip, int steps, int rank, int ranks) {
    sample::solve_heat(scheduler(), strip, steps, rank, ranks);
}
