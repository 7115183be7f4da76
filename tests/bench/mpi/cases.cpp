#include "cases.hpp"

#include "support/measure.hpp"

#include <cstdio>
#include <cstdlib>

#include <sched.h>
#include <unistd.h>

namespace {

constexpr int ranks = 2;
int rank = 0;

/// Gives each rank, with all its threads, a core of its own.
void take_a_core(bench::Settings &settings) {
    if (settings.number("workers", ranks) < ranks) {
        throw bench::Unsupported("two ranks need two cores");
    }
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (CPU_ISSET(cpu, &allowed) && seen++ != rank) {
            CPU_CLR(cpu, &allowed);
        }
    }
    sched_setaffinity(0, sizeof allowed, &allowed);
}

/// The time of the slower rank.
double time_together(const std::function<void()> &action) {
    MPI_Barrier(MPI_COMM_WORLD);
    double ns = bench::time_ns(action);
    MPI_Allreduce(MPI_IN_PLACE, &ns, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return ns;
}

bench::Report ping_pong(bench::Settings &settings) {
    take_a_core(settings);
    const uint32_t bytes = settings.number("bytes", 8);
    const auto trips = static_cast<int>(settings.number("trips", 2000));
    std::vector<double> samples;
    for (char sample = 1; sample <= 15; ++sample) {
        const std::vector<char> expected(bytes, sample);
        std::vector<char> ball = rank == 0 ? expected : std::vector<char>(bytes);
        samples.push_back(time_together([&] { driver::ping_pong(rank, ball, trips); }) / 2 / trips);
        if (ball != expected) {
            throw std::runtime_error("the message is wrong");
        }
    }
    return {{"ns", bench::median(samples)}};
}

bench::Report heat(bench::Settings &settings) {
    take_a_core(settings);
    const auto size = static_cast<int>(settings.number("size", 1024));
    const auto steps = static_cast<int>(settings.number("steps", 100));
    std::vector<double> samples;
    for (int sample = 0; sample < 5; ++sample) {
        sample::HeatStrip strip(size, rank, ranks);
        samples.push_back(time_together([&] { driver::solve_heat(strip, steps, rank, ranks); }) / 1e3 /
                          steps);
        if (sample == 0 && !strip.equals_serial(steps)) {
            throw std::runtime_error("the plate differs from the serial result");
        }
    }
    return {{"us", bench::median(samples)}};
}

} // namespace

int main(int argc, char **argv) {
    if (std::getenv("BENCH_IS_RANK") == nullptr) {
        setenv("BENCH_IS_RANK", "1", 1);
        std::vector<const char *> words{LAUNCH, MPIEXEC, "2"};
        words.insert(words.end(), argv, argv + argc + 1);
        execv(LAUNCH, const_cast<char **>(words.data()));
        std::perror(LAUNCH);
        return 1;
    }
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, driver::thread_level(), &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const bool reports_once = rank == 0 || std::freopen("/dev/null", "w", stdout) != nullptr;
    if (!reports_once || bench::run_case(argc, argv, {{"ping_pong", ping_pong}, {"heat", heat}}) != 0) {
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    MPI_Finalize();
}
