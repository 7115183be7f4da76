#include "cases.hpp"

#include "support/spd_matrix.hpp"
#include "support/tile_blas.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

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
    if (!step.reads_target) {
        // An output starts with no contents, and the check compares all its bytes.
        std::memset(cells[0], 0, sizeof(Cell));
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

/// After one run to warm up.
double median_of(DataRuntime &runtime, Settings &settings, const std::function<double()> &sample) {
    const uint32_t budget_ms = settings.number("ms", 150);
    settings.refuse_unused();
    double elapsed = 0;
    runtime.enter([&] {
        sample();
        elapsed = median_for(budget_ms, sample);
    });
    return elapsed;
}

/// Nanoseconds a run, each checked against a serial one.
double measure(DataRuntime &runtime, const Workload &workload, Settings &settings) {
    const std::vector<char> start(workload.base, workload.end());
    for (const Step &step : workload.steps) {
        void *cells[4] = {};
        std::transform(step.cells, step.cells + step.count, cells,
                       [&](uint32_t cell) { return workload.cell(cell); });
        step.run(step, cells);
    }
    const std::vector<char> expected(workload.base, workload.end());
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
    return median_of(runtime, settings, sample);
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

/// The wavefront over the tiles of a matrix, or over as many slices of the same size.
Report tiles(DataRuntime &runtime, Settings &settings) {
    const size_t along = 32, tile = std::max(settings.number("tile", 16), 1U), rows = along * tile;
    const uint32_t tasks = settings.number("tasks", 100000);
    std::vector<uint64_t> values(rows * rows);
    std::iota(values.begin(), values.end(), 0);
    Workload workload{reinterpret_cast<char *>(values.data()), tile * tile * sizeof(double), along * along,
                      wavefront(along * along, tasks)};
    if (settings.text("cells", "tiles") == "tiles") {
        workload.rows = rows;
        workload.tile_rows = tile;
    }
    return {{"ns", measure(runtime, workload, settings) / tasks}};
}

size_t tile_rows = 0, leading_dimension = 0;

sample::Tile tile_at(void *cell) {
    return {static_cast<double *>(cell), {tile_rows, tile_rows}, {1, leading_dimension}};
}

/// With the kernels of the sample, on the matrix as it lies or on tiles that have been packed beforehand.
template <class Kernels> Report cholesky(DataRuntime &runtime, Settings &settings, bool is_packed) {
    using Cells = void *const *;
    tile_rows = std::max(settings.number("tile", 128), 1U);
    const size_t along = std::max<size_t>(settings.number("size", 1024) / tile_rows, 1),
                 rows = along * tile_rows;
    leading_dimension = is_packed ? tile_rows : rows;
    const auto number = [&](size_t i, size_t j) {
        return static_cast<uint32_t>(is_packed ? i * (i + 1) / 2 + j : j * along + i);
    };
    const size_t count = number(along - 1, along - 1) + size_t{1};
    std::vector<double> values(count * tile_rows * tile_rows);
    Workload workload{reinterpret_cast<char *>(values.data()),
                      tile_rows * tile_rows * sizeof(double),
                      count,
                      {},
                      is_packed ? 0 : rows,
                      is_packed ? 0 : tile_rows};
    for (size_t column = 0; column < rows; ++column) {
        for (size_t row = column; row < rows; ++row) {
            tile_at(workload.cell(number(row / tile_rows, column / tile_rows)))(
                row % tile_rows, column % tile_rows) = sample::spd_element(row, column);
        }
    }
    sample::for_each_step(along, [&](size_t i, size_t j, size_t k) {
        Step step{{number(i, j), number(j, k), number(i, k)}, 2, true, nullptr};
        if (i == k) {
            step.count = 1;
            step.run = [](const Step &, Cells at) { Kernels::potrf(tile_at(at[0])); };
        } else if (j == k) {
            step.run = [](const Step &, Cells at) { Kernels::trsm(tile_at(at[1]), tile_at(at[0])); };
        } else if (i == j) {
            step.run = [](const Step &, Cells at) { Kernels::syrk(tile_at(at[1]), tile_at(at[0])); };
        } else {
            step.count = 3;
            step.run = [](const Step &, Cells at) {
                Kernels::gemm(tile_at(at[2]), tile_at(at[1]), tile_at(at[0]));
            };
        }
        workload.steps.push_back(step);
    });
    return {{"ms", measure(runtime, workload, settings) / 1e6}};
}

Report blas_cholesky([[maybe_unused]] DataRuntime &runtime, [[maybe_unused]] Settings &settings) {
#ifdef HAVE_LAPACK
    sample::Blas::use_one_thread();
    return cholesky<sample::Blas>(runtime, settings, false);
#else
    throw Unsupported("CMake found no OpenBLAS (Debian: libopenblas-dev)");
#endif
}

Report histogram(DataRuntime &runtime, Settings &settings) {
    const uint32_t tasks = std::max(settings.number("tasks", 100000), 1U);
    Histogram histogram{std::vector<uint8_t>(tasks * Histogram::values_a_task)};
    uint64_t expected[Histogram::num_bins] = {}, state = 1;
    for (uint8_t &value : histogram.values) {
        state = state * 6364136223846793005 + 1442695040888963407;
        value = static_cast<uint8_t>(state >> 56U);
        ++expected[value];
    }
    const auto sample = [&] {
        std::fill_n(histogram.bins, Histogram::num_bins, 0);
        const double elapsed = time_ns([&] { runtime.count(histogram); });
        if (!std::equal(expected, expected + Histogram::num_bins, histogram.bins)) {
            throw std::runtime_error("the counts differ from those of a serial run");
        }
        return elapsed;
    };
    return {{"ns", median_of(runtime, settings, sample) / tasks}};
}

} // namespace

int drive(int argc, char **argv, const std::function<std::unique_ptr<DataRuntime>(uint32_t)> &make) {
    const auto start = [&](Settings &settings) { return make(settings.number("workers", 2)); };
    return run_case(
        argc, argv,
        {
            {"stencil", [&](Settings &settings) { return shape(*start(settings), settings, stencil); }},
            {"wavefront", [&](Settings &settings) { return shape(*start(settings), settings, wavefront); }},
            {"tiles", [&](Settings &settings) { return tiles(*start(settings), settings); }},
            {"cholesky",
             [&](Settings &settings) { return cholesky<sample::Loops>(*start(settings), settings, true); }},
            {"blas_cholesky", [&](Settings &settings) { return blas_cholesky(*start(settings), settings); }},
            {"histogram", [&](Settings &settings) { return histogram(*start(settings), settings); }},
        });
}

} // namespace bench
