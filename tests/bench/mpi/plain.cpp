#include "cases.hpp"

int driver::thread_level() { return MPI_THREAD_SINGLE; }

void driver::ping_pong(int rank, std::vector<char> &ball, int trips) {
    const auto count = static_cast<int>(ball.size());
    for (int pass = 0; pass < 2 * trips; ++pass) {
        if (pass % 2 == rank) {
            MPI_Send(ball.data(), count, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(ball.data(), count, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    }
}

void driver::solve_heat(sample::HeatStrip &strip, int steps, int rank, int ranks) {
    const auto exchange = [&](int step, int peer, int edge, int halo) {
        if (peer >= 0 && peer < ranks) {
            MPI_Sendrecv(strip.row(step, edge), strip.size(), MPI_DOUBLE, peer, 0, strip.row(step, halo),
                         strip.size(), MPI_DOUBLE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
    };
    for (int step = 0; step < steps; ++step) {
        exchange(step, rank - 1, 1, 0);
        exchange(step, rank + 1, strip.rows(), strip.rows() + 1);
        strip.advance(step, 1, strip.rows() + 1);
    }
}
