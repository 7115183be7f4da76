#include "cases.hpp"

#include "support/tiled_matrix.hpp"

#include <algorithm>

namespace bench {
namespace {

struct alignas(64) Cell {
    uint64_t value;
};

void mix(const Step &step, void *const *cells) {
    uint64_t value = step.reads_target ? *static_cast<uint64_t *>(cells[0]) : 1;
    for (uint32_t i = 1; i < step.count; ++i) {
        value = value * 0x9e3779b97f4a7c15 + *static_cast<uint64_t *>(cells[i]);
    }
    *static_cast<uint64_t *>(cells[0]) = value ^ value >> 29U;
}

/// Two rows take turns. A task overwrites a cell from the three nearest of the other row, around a ring.
std::vector<Step> stencil(uint32_t cells, uint32_t tasks) {
    const uint32_t width = cells / 2;
    std::vector<Step> steps;
    for (uint32_t task = 0; task < tasks; ++task) {
        const uint32_t i = task % width, to = task / width % 2 * width, from = width - to;
        steps.push_back(
            {{to + i, from + (i + width - 1) % width, from + i, from + (i + 1) % width}, 4, false, mix});
    }
    return steps;
}

/// Sweeps over a square, row by row. A task updates a cell from those above it and to its left.
std::vector<Step> wavefront(uint32_t cells, uint32_t tasks) {
    const auto side = static_cast<uint32_t>(std::sqrt(cells));
    std::vector<Step> steps;
    for (uint32_t task = 0; task < tasks; ++task) {
        const uint32_t cell = task % (side * side);
        Step &step = steps.emplace_back(Step{{cell}, 1, true, mix});
        if (cell >= side) {
            step.cells[step.count++] = cell - side;
        }
        if (cell % side != 0) {
            step.cells[step.count++] = cell - 1;
        }
    }
    return steps;
}

/// Nanoseconds a run, each checked against a serial one.
double measure(DataRuntime &runtime, const Workload &workload, Settings &settings) {
    const std::vector<char> start(workload.base, workload.cell(workload.num_cells));
    for (const Step &step : workload.steps) {
        void *cells[4] = {};
        std::transform(step.cells, step.cells + step.count, cells,
                       [&](uint32_t cell) { return workload.cell(cell); });
        step.run(step, cells);
    }
    const std::vector<char> expected(workload.base, workload.cell(workload.num_cells));
    if (const uint32_t devices = settings.number("devices", 0); devices > 0) {
        runtime.use_devices(devices, std::max<size_t>(workload.num_cells / 4, 4) * workload.cell_bytes);
    }
    const auto sample = [&] {
        std::copy(start.begin(), start.end(), workload.base);
        runtime.attach(workload);
        const double elapsed = time_ns([&] { runtime.run(workload); });
        runtime.detach();
        if (!std::equal(expected.begin(), expected.end(), workload.base)) {
            throw std::runtime_error("the result differs from that of a serial run");
        }
        return elapsed;
    };
    const uint32_t budget_ms = settings.number("ms", 150);
    settings.refuse_unused();
    double elapsed = 0;
    runtime.enter([&] {
        sample();
        elapsed = median_for(budget_ms, sample);
    });
    return elapsed;
}

Report shape(DataRuntime &runtime, Settings &settings, std::vector<Step> (*make)(uint32_t, uint32_t)) {
    const uint32_t count = std::max(settings.number("slices", 1024), 6U),
                   tasks = settings.number("tasks", 100000);
    std::vector<Cell> cells(count);
    for (uint32_t i = 0; i < count; ++i) {
        cells[i].value = i;
    }
    const Workload workload{reinterpret_cast<char *>(cells.data()), sizeof(Cell), count, make(count, tasks)};
    return {{"ns", measure(runtime, workload, settings) / tasks}};
}

size_t tile_size = 0;

/// With the kernels of the sample.
Report cholesky(DataRuntime &runtime, Settings &settings) {
    using Cells = void *const *;
    static constexpr auto at = [](void *cell) { return static_cast<double *>(cell); };
    const size_t size = std::max(settings.number("size", 1024), 1U);
    tile_size = std::max(settings.number("tile", 128), 1U);
    sample::TiledMatrix matrix(size, tile_size);
    Workload workload{
        reinterpret_cast<char *>(matrix.tile(0, 0)), matrix.tile_bytes(), matrix.tile_count(), {}};
    const auto tile = [](size_t i, size_t j) {
        return static_cast<uint32_t>(sample::TiledMatrix::tile_number(i, j));
    };
    matrix.for_each_step([&](size_t i, size_t j, size_t k) {
        Step step{{tile(i, j), tile(j, k), tile(i, k)}, 2, true, nullptr};
        if (k == j && i == j) {
            step.count = 1;
            step.run = [](const Step &, Cells cells) { sample::potrf(tile_size, at(cells[0])); };
        } else if (k == j) {
            step.run = [](const Step &, Cells cells) { sample::trsm(tile_size, at(cells[1]), at(cells[0])); };
        } else if (i == j) {
            step.run = [](const Step &, Cells cells) { sample::syrk(tile_size, at(cells[1]), at(cells[0])); };
        } else {
            step.count = 3;
            step.run = [](const Step &, Cells cells) {
                sample::gemm(tile_size, at(cells[2]), at(cells[1]), at(cells[0]));
            };
        }
        workload.steps.push_back(step);
    });
    return {{"ms", measure(runtime, workload, settings) / 1e6}};
}

} // namespace

int drive(int argc, char **argv, const std::function<std::unique_ptr<DataRuntime>(uint32_t)> &make) {
    const auto start = [&](Settings &settings) { return make(settings.number("workers", 2)); };
    return run_case(
        argc, argv,
        {
            {"stencil", [&](Settings &settings) { return shape(*start(settings), settings, stencil); }},
            {"wavefront", [&](Settings &settings) { return shape(*start(settings), settings, wavefront); }},
            {"cholesky", [&](Settings &settings) { return cholesky(*start(settings), settings); }},
        });
}

} // namespace bench
