// A tiled Cholesky factorisation, in two ways. On a task space, each task names those that it needs by their
// indices. With a managed array it names only its tiles, and runs on devices that are too small for the
// matrix.
#include "support/flags.hpp"
#include "support/progress.hpp"
#include "support/tiled_matrix.hpp"

#include <tutti/tutti.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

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

/// Simulated devices that hold a quarter of the matrix each, or at least one task's three tiles.
std::vector<tutti::Device> add_devices(tutti::SchedulerRef scheduler, const TiledMatrix &matrix,
                                       size_t count) {
    const size_t bytes = std::max<size_t>(matrix.tile_count() / 4, 3) * matrix.tile_bytes();
    std::vector<tutti::Device> devices;
    while (devices.size() < count) {
        devices.push_back(tutti::Device::simulated("small " + std::to_string(devices.size()), bytes));
        scheduler.add_device(devices.back());
    }
    return devices;
}

/// With an empty placement the tasks run on the CPU, where the matrix is.
tutti_array_traffic factor_with_arrays(tutti::SchedulerRef scheduler, tutti::PlacementRef where,
                                       TiledMatrix &matrix) {
    const size_t bytes = matrix.tile_bytes();
    const auto whole =
        tutti::Array::register_memory("matrix", matrix.tile(0, 0), matrix.tile_count() * bytes);
    std::vector<tutti::Array> tiles;
    while (tiles.size() < matrix.tile_count()) {
        tiles.push_back(whole.slice(tiles.size() * bytes, bytes));
    }
    const auto tile = [&](size_t i, size_t j) -> tutti::ArrayRef {
        return tiles[TiledMatrix::tile_number(i, j)];
    };
    matrix.for_each_step([&](size_t i, size_t j, size_t k) {
        const auto body = [&matrix, i, j, k](tutti::Context context) {
            matrix.step(i, j, k, context.array<double>(0), context.array<double>(1),
                        context.array<double>(2));
        };
        scheduler.spawn(
            body, {},
            tutti::on(where, {tutti::inout(tile(i, j)), tutti::in(tile(i, k)), tutti::in(tile(j, k))}));
    });
    whole.unregister();
    return whole.traffic();
}

double megabytes(uint64_t bytes) { return static_cast<double>(bytes) / 1e6; }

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
    const bool arrays =
        flags.choice("mode", {"edges", "arrays"}, "explicit edges, or a managed array") == "arrays";
    const size_t device_count =
        flags.number("devices", 3, 0, 64, "simulated devices for arrays; 0 is the CPU");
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
    const std::vector<tutti::Device> devices = add_devices(scheduler, matrix, arrays ? device_count : 0);
    const tutti::Placement anywhere = tutti::Placement::any(TUTTI_ARCHITECTURE_CPU);
    tutti_array_traffic traffic{};
    const double parallel = seconds_for([&] {
        if (arrays) {
            traffic = factor_with_arrays(
                scheduler, devices.empty() ? tutti::PlacementRef() : tutti::PlacementRef(anywhere), matrix);
        } else {
            factor_with_tasks(scheduler, matrix);
        }
    });
    const double residual = matrix.residual();

    std::printf("matrix    %zu x %zu in tiles of %zu: %zu tasks\n", size, size, tile, matrix.step_count());
    std::printf("serial    %.1f ms\n", serial * 1e3);
    std::printf("tasks     %.1f ms, workers: %u\n", parallel * 1e3, scheduler.num_workers());
    std::printf("speed-up  %.2f\n", serial / parallel);
    if (!devices.empty()) {
        std::printf("devices   %zu of %.2f MB, for %.2f MB of tiles\n", devices.size(),
                    megabytes(devices[0].properties().memory_bytes),
                    megabytes(matrix.tile_count() * matrix.tile_bytes()));
        std::printf("copied    %.2f MB in, %.2f MB across, %.2f MB out\n",
                    megabytes(traffic.bytes_to_devices), megabytes(traffic.bytes_between_devices),
                    megabytes(traffic.bytes_to_host));
    }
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
