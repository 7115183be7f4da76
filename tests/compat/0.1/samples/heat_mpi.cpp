// The 2-D heat equation across MPI ranks, with halos exchanged while the interior is worked on.
//
//     mpiexec -n 4 ./heat_mpi --size 2048 --workers 2
#include "heat_mpi.hpp"
#include "support/flags.hpp"

#include <cstdio>

int main(int argc, char **argv) {
    sample::Flags flags(argc, argv,
                        "Solves the heat equation on a square plate, and checks it against a serial run.");
    const auto size = static_cast<int>(flags.number("size", 1024, 1, 32768, "cells along a side"));
    const auto steps = static_cast<int>(flags.number("steps", 100, 0, 1'000'000'000, "time steps"));
    const auto workers =
        static_cast<uint32_t>(flags.number("workers", 1, 0, 4096, "for each rank; 0 means all cores"));
    flags.finish();

    int level = 0;
    int rank = 0;
    int ranks = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (size < ranks) {
        MPI_Finalize();
        flags.refuse("--size is less than the number of ranks");
    }

    int equal = 0;
    double seconds = 0;
    try {
        sample::HeatStrip strip(size, rank, ranks);
        const tutti::Scheduler scheduler(workers);
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        sample::solve_heat(scheduler, strip, steps, rank, ranks);
        seconds = MPI_Wtime() - start;
        equal = strip.equals_serial(steps) ? 1 : 0;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "rank %d: %s\n", rank, error.what());
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Allreduce(MPI_IN_PLACE, &equal, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) {
        std::printf("%d steps of %d x %d cells on %d rank%s in %.1f ms: %s the serial result\n", steps, size,
                    size, ranks, ranks == 1 ? "" : "s", 1e3 * seconds,
                    equal != 0 ? "equal bit for bit to" : "DIFFERENT from");
    }
    MPI_Finalize();
    return equal != 0 ? 0 : 1;
}
