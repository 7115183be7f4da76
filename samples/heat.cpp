// The heat equation on a plate that two devices share, block by block.
//
// A task reads its block with a halo, and writes the block of the next step. From that follow its edges, and
// the copies: only the rows along the border between the two devices cross it.
//
// Two steps are recorded as a graph. In its replays the blocks of each device are launched as command
// buffers.
#include "support/device_pair.hpp"
#include "support/flags.hpp"
#include "support/heat_strip.hpp"
#include "support/stopwatch.hpp"

#include <cmath>

namespace {

constexpr const char *source = R"(
#include <tutti/view.hpp>

__global__ void advance(tutti::View<const double, 2> old, tutti::View<double, 2> next) {
    const int i = blockIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j < next.extents[1]) {
        const double own = old(i + 1, j + 1);
        next(i, j) = own + 0.2 * (old(i, j + 1) + old(i + 2, j + 1) + old(i + 1, j) + old(i + 1, j + 2) - 4 * own);
    }
})";

/// The temperatures at every other step, with a border that stays at 0.
struct Plate {
    Plate(const char *name, double *cells, int size, int block)
        : whole(name, cells, {size + 2, size + 2}), blocks(whole.interior(1).tiles({block, block})),
          with_halos(whole.tiles({block, block}, 1)) {}

    tutti::TypedArray<double, 2> whole;
    tutti::Tiling<double, 2> blocks, with_halos;
};

void simulate(sample::HeatStrip &cells, int block, int steps, bool on_gpus, bool ptx) {
    const sample::DevicePair devices(on_gpus);
    const tutti::Scheduler scheduler;
    const tutti::Instruction advance =
        tutti::Compiler(scheduler, {TUTTI_COMPILER_NO_CACHE})
            .build(tutti::KernelGroup::from_source("heat.cu", source), sample::compile_options(on_gpus, ptx));
    const auto body = [&](tutti::Context context, tutti::View<const double, 2> old,
                          tutti::View<double, 2> next) {
        tutti::Geometry geometry = tutti::Geometry::covering(next.extents[1], 64);
        geometry.grid.y = static_cast<uint32_t>(next.extents[0]);
        context.stream().launch(advance.kernel(context.device()), geometry, old, next);
    };

    const sample::Stopwatch stopwatch("stepping");
    const Plate plates[] = {{"even", cells.row(0, 0) - 1, cells.size(), block},
                            {"odd", cells.row(1, 0) - 1, cells.size(), block}};
    const size_t count = plates[0].blocks.counts()[0];
    const auto spawn_step = [&](const Plate &old, const Plate &next) {
        for (size_t i = 0; i < count; ++i) {
            for (size_t j = 0; j < count; ++j) {
                scheduler.spawn(devices.owner(i, count).capturable(), tutti::in(old.with_halos.tile(i, j)),
                                tutti::out(next.blocks.tile(i, j)), body);
            }
        }
    };
    const tutti::Graph two_steps = scheduler.record([&] {
        spawn_step(plates[0], plates[1]);
        spawn_step(plates[1], plates[0]);
    });
    two_steps.run(steps / 2);
    if (steps % 2 == 1) {
        spawn_step(plates[0], plates[1]);
    }
    for (const Plate &plate : plates) {
        plate.whole.unregister();
    }
    std::printf("%d x %d cells in %zu x %zu blocks on two %s\n", cells.size(), cells.size(), count, count,
                on_gpus ? "CUDA devices" : "simulated devices");
}

} // namespace

int main(int argc, char **argv) try {
    sample::Flags flags(argc, argv, "Steps the heat equation on two devices, and compares with one thread.");
    const std::string choice =
        flags.choice("device", {"auto", "simulated", "cuda"}, "GPUs, or else simulated devices");
    const auto size = static_cast<int>(flags.number("size", 1000, 1, 20'000, "cells along each side"));
    const auto block =
        static_cast<int>(flags.number("block", 250, 1, 20'000, "cells along the side of a block"));
    const auto steps = static_cast<int>(flags.number("steps", 100, 1, 1'000'000, "steps in time"));
    const bool ptx = flags.toggle("ptx", "give a GPU's driver PTX, not machine code");
    flags.finish();

    sample::HeatStrip cells(size, 0, 1), serial = cells;
    simulate(cells, block, steps, sample::wants_gpu(choice), ptx);
    for (int step = 0; step < steps; ++step) {
        serial.advance(step, 1, size + 1);
    }
    // A GPU fuses multiplications and additions, which rounds differently.
    const auto is_close = [](double one, double other) { return std::abs(one - other) < 1e-9; };
    const bool is_right =
        std::equal(cells.row(steps, 1), cells.row(steps, size + 1), serial.row(steps, 1), is_close);
    std::puts(is_right ? "Success" : "Failure: the result differs from that of one thread");
    return is_right ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "Failure: %s\n", error.what());
    return 1;
}
