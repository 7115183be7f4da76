// A tiled Cholesky factorisation on a task space. Each task names those that it needs by their indices.
#include "support/flags.hpp"
#include "support/progress.hpp"
#include "support/tiled_matrix.hpp"

#include <tutti/tutti.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>

using sample::TiledMatrix;

namespace {

void factor_serially(TiledMatrix &matrix) {
    matrix.for_each_step([&](size_t i, size_t j, size_t k) { matrix.step(i, j, k); });
}

void factor_with_tasks(tutti::SchedulerRef scheduler, TiledMatrix &matrix) {
    const tutti::Space space("step");
    const auto step = [&, tiles = matrix.tiles()](size_t i, size_t j, size_t k) {
        return space[static_cast<int64_t>((k * tiles + j) * tiles + i)];
    };
    matrix.for_each_step([&](size_t i, size_t j, size_t k) {
        const tutti::Task task = step(i, j, k);
        if (tutti::Trace::is_active()) {
            task.set_name(TiledMatrix::step_name(i, j, k));
        }
        if (k > 0) {
            task.queue_dependencies(step(i, j, k - 1));
        }
        if (k < j) {
            task.queue_dependencies({step(i, k, k), step(j, k, k)});
        } else if (i > j) {
            task.queue_dependencies(step(k, k, k));
        }
        scheduler.spawn_task(task, [&matrix, i, j, k] { matrix.step(i, j, k); });
    });
    sample::wait_with_progress(space, scheduler, matrix.step_count());
}

template <class Work> double seconds_for(Work work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

} // namespace

int main(int argc, char **argv) try {
    sample::Flags flags(argc, argv, "Factors a matrix serially and with tasks, and compares the two.");
    const size_t size = flags.number("size", 2048, 1, 32768, "rows of the matrix");
    const size_t tile = std::min<size_t>(size, flags.number("tile", 128, 1, 32768, "rows of a tile"));
    const auto workers =
        static_cast<uint32_t>(flags.number("workers", 0, 0, 4096, "threads; 0 is one a CPU"));
    flags.finish();
    // The number of tasks grows with the cube of this: 256 gives 2.8 million.
    constexpr size_t max_tiles = 256;
    if (size > tile * max_tiles) {
        flags.refuse("that would be millions of tasks: for --size " + std::to_string(size) +
                     ", --tile must be at least " + std::to_string((size + max_tiles - 1) / max_tiles));
    }

    TiledMatrix expected(size, tile);
    TiledMatrix matrix = expected;
    const tutti::Scheduler scheduler(workers);
    const double serial = seconds_for([&] { factor_serially(expected); });
    const double parallel = seconds_for([&] { factor_with_tasks(scheduler, matrix); });
    const double residual = matrix.residual();

    std::printf("matrix    %zu x %zu in tiles of %zu: %zu tasks\n", size, size, tile, matrix.step_count());
    std::printf("serial    %.1f ms\n", serial * 1e3);
    std::printf("tasks     %.1f ms, workers: %u\n", parallel * 1e3, scheduler.num_workers());
    std::printf("speed-up  %.2f\n", serial / parallel);
    std::printf("residual  %.1e\n", residual);
    if (!(residual < 1e-12 && matrix == expected)) {
        throw std::runtime_error("the factor is wrong");
    }
} catch (const std::bad_alloc &) {
    std::fprintf(stderr, "cholesky: out of memory; try a smaller --size\n");
    return 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "cholesky: %s\n", error.what());
    return 1;
}
