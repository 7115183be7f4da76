// Workloads that go from the CPU to a device and back, with no thread waiting for the device.
//
// A task prepares each one and enqueues its device work. The stream's callback spawns the task that checks
// it.
#include "support/flags.hpp"

#include <tutti/tutti.hpp>

#include <algorithm>

namespace {

// __global__ void increment(int *data, unsigned count), for any GPU.
constexpr const char *increment_ptx = R"(
.version 6.0
.target sm_50
.address_size 64
.visible .entry increment(.param .u64 data, .param .u32 count)
{
    .reg .pred %outside;
    .reg .u32 %count, %block, %width, %index, %value;
    .reg .u64 %address;
    ld.param.u64 %address, [data];
    ld.param.u32 %count, [count];
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %index, %tid.x;
    mad.lo.u32 %index, %block, %width, %index;
    setp.ge.u32 %outside, %index, %count;
    @%outside ret;
    cvta.to.global.u64 %address, %address;
    mad.wide.u32 %address, %index, 4, %address;
    ld.global.u32 %value, [%address];
    add.u32 %value, %value, 1;
    st.global.u32 [%address], %value;
    ret;
})";

// The same for the CPU, where one call does a whole block.
void increment_block(const tutti::Block &block, int *data, unsigned count) {
    const size_t begin = size_t{block.index.x} * block.block_dim.x;
    std::for_each(data + begin, data + std::min<size_t>(count, begin + block.block_dim.x),
                  [](int &value) { ++value; });
}

void check(int id, const int *values, unsigned count) {
    for (int index = 0; index < static_cast<int>(count); ++index) {
        if (values[index] != id + index + 1) {
            throw std::runtime_error("element " + std::to_string(index) + " of workload " +
                                     std::to_string(id) + " is wrong");
        }
    }
}

void run(const std::vector<tutti::Device> &devices, int workloads, unsigned count) {
    const size_t bytes = count * sizeof(int);
    const tutti::Kernel increment({"increment", increment_ptx}, increment_block);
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
        stream.launch(increment, tutti::Geometry::covering(count, 512), data, count);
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

std::vector<tutti::Device> choose_devices(const std::string &choice) {
    std::vector<tutti::Device> devices;
    if (choice == "cuda") {
        tutti::cuda_driver_version(); // If there is no GPU, this throws the reason.
    }
    if (choice != "cpu") {
        devices = tutti::Device::all(TUTTI_ARCHITECTURE_CUDA);
    }
    if (devices.empty()) {
        std::puts(choice == "cpu" ? "Using the CPU device" : "Found no GPU, so using the CPU device");
        devices.push_back(tutti::Device::cpu());
        return devices;
    }
    for (const tutti::Device &device : devices) {
        std::printf("Using %s, %s\n", device.name(), device.hardware().model);
    }
    return devices;
}

} // namespace

int main(int argc, char **argv) try {
    sample::Flags flags(argc, argv,
                        "Prepares workloads on the CPU, increments them on a device, and checks them.");
    const std::string device = flags.choice("device", {"auto", "cpu", "cuda"}, "all GPUs, or else the CPU");
    const auto workloads = static_cast<int>(flags.number("workloads", 8, 1, 1'000'000, "how many"));
    const auto elements =
        static_cast<unsigned>(flags.number("elements", 100'000, 1, 1'000'000'000, "integers in each"));
    flags.finish();

    run(choose_devices(device), workloads, elements);
    std::printf("%d workloads of %u elements are right\nSuccess\n", workloads, elements);
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "Failure: %s\n", error.what());
    return 1;
}
