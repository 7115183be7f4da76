// Workloads that go from the CPU to a device and back, with no thread waiting for the device.
//
// A task prepares each one and enqueues its device work. The stream's callback spawns a task to check it.
#include "support/flags.hpp"

#include <tutti/tutti.hpp>

namespace {

// One source for both kinds of device.
constexpr const char *increment_source = R"(
__global__ void increment(int *data, unsigned count) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) data[index] += 1;
})";

void check(int id, const int *values, unsigned count) {
    for (int index = 0; index < static_cast<int>(count); ++index) {
        if (values[index] != id + index + 1) {
            throw std::runtime_error("element " + std::to_string(index) + " of workload " +
                                     std::to_string(id) + " is wrong");
        }
    }
}

void run(const std::vector<tutti::Device> &devices, tutti::InstructionRef increment, int workloads,
         unsigned count) {
    const size_t bytes = count * sizeof(int);
    const tutti::Barrier barrier;

    const auto start = [&](int id, tutti::Context context) {
        const tutti::StreamRef stream = context.stream();
        tutti::Memory host = tutti::Memory::pinned(stream.device(), bytes);
        int *values = host.data<int>();
        for (int index = 0; index < static_cast<int>(count); ++index) {
            values[index] = id + index;
        }

        // Destroying memory never waits, and is safe while enqueued work still uses it.
        const tutti::Memory data(stream.device(), bytes);
        stream.copy(data, host, bytes);
        const tutti::Scope scope;
        increment.run(scope.set("data", data).set("count", count), stream,
                      tutti::Geometry::covering(count, 512));
        stream.copy(host, data, bytes);

        // This task ends only after its callback, so the barrier cannot open in between.
        stream.add_callback([&, id, owner = context.scheduler(), host = std::move(host)]() mutable {
            barrier.add_tasks(
                {owner.spawn([id, count, host = std::move(host)] { check(id, host.data<int>(), count); })});
        });
    };

    // Declared last, so that its tasks have ended before anything that they use is destroyed.
    const tutti::Scheduler scheduler;
    for (int id = 0; id < workloads; ++id) {
        // Reserving the memory keeps a device from taking on more workloads than fit.
        const auto placement = tutti::Placement::on(devices[id % devices.size()], bytes);
        tutti::TaskOptions options;
        options.placement = placement;
        barrier.add_tasks(
            {scheduler.spawn([&start, id](tutti::Context context) { start(id, context); }, {}, options)});
    }
    barrier.wait();
}

tutti::Instruction compile(const tutti::CompileOptions &options) {
    const tutti::Scheduler scheduler;
    const tutti::Compiler compiler(scheduler, {TUTTI_COMPILER_NO_CACHE});
    return compiler.build(tutti::KernelGroup::from_source("increment.cu", increment_source), options);
}

/// The devices to use, and the kernel for them.
std::pair<std::vector<tutti::Device>, tutti::Instruction> prepare(const std::string &choice, bool as_ptx) {
    if (choice != "cpu") {
        try {
            tutti::cuda_driver_version(); // If there is no GPU, this throws the reason.
            auto increment = compile({TUTTI_TARGET_CUDA, as_ptx ? "compute_75" : ""});
            auto gpus = tutti::Device::all(TUTTI_ARCHITECTURE_CUDA);
            for (const tutti::Device &gpu : gpus) {
                std::printf("Using %s, %s\n", gpu.name(), gpu.hardware().model);
            }
            return {std::move(gpus), std::move(increment)};
        } catch (const tutti::Error &error) {
            if (choice == "cuda" || error.status() != TUTTI_UNSUPPORTED) {
                throw;
            }
            const bool has_gpu = tutti::Device::count(TUTTI_ARCHITECTURE_CUDA) > 0;
            std::puts(has_gpu ? error.what() : "Found no GPU");
        }
    }
    std::puts("Using the CPU device");
    return {tutti::Device::all(TUTTI_ARCHITECTURE_CPU), compile({TUTTI_TARGET_CPU})};
}

} // namespace

int main(int argc, char **argv) try {
    sample::Flags flags(argc, argv,
                        "Prepares workloads on the CPU, increments them on a device, and checks them.");
    const std::string device = flags.choice("device", {"auto", "cpu", "cuda"}, "all GPUs, or else the CPU");
    const auto workloads = static_cast<int>(flags.number("workloads", 8, 1, 1'000'000, "how many"));
    const auto elements =
        static_cast<unsigned>(flags.number("elements", 100'000, 1, 1'000'000'000, "integers in each"));
    const bool as_ptx = flags.toggle("ptx", "give GPUs PTX, and not a cubin");
    flags.finish();

    const auto [devices, increment] = prepare(device, as_ptx);
    run(devices, increment, workloads, elements);
    std::printf("%d workloads of %u elements are right\nSuccess\n", workloads, elements);
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "Failure: %s\n", error.what());
    return 1;
}
