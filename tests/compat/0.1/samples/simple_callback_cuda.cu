// simple_callback as an existing CUDA program would have it: the runtime API and <<<>>>, on the task's
// stream.
#include "support/flags.hpp"

#include <cuda_runtime.h>
#include <tutti/tutti.hpp>

namespace {

/// By this status ctest knows a skipped test.
constexpr int no_gpu = 77;

__global__ void increment(int *data, int count) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < count) {
        ++data[index];
    }
}

void require(cudaError_t error) {
    if (error != cudaSuccess) {
        throw std::runtime_error(cudaGetErrorString(error));
    }
}

struct Workload {
    int id = 0;
    int count = 0;
    int *host = nullptr;
    int *data = nullptr;

    /// The stream's GPU is the current device, so there is no cudaSetDevice.
    void start(cudaStream_t stream) {
        const size_t bytes = count * sizeof(int);
        require(cudaMallocHost(&host, bytes));
        require(cudaMallocAsync(&data, bytes, stream));
        for (int index = 0; index < count; ++index) {
            host[index] = id + index;
        }
        require(cudaMemcpyAsync(data, host, bytes, cudaMemcpyHostToDevice, stream));
        increment<<<(count + 511) / 512, 512, 0, stream>>>(data, count);
        require(cudaGetLastError());
        require(cudaMemcpyAsync(host, data, bytes, cudaMemcpyDeviceToHost, stream));
        require(cudaFreeAsync(data, stream));
    }

    /// Unlike a CUDA callback, a task may call CUDA.
    void finish() {
        int wrong = 0;
        for (int index = 0; index < count; ++index) {
            wrong += host[index] != id + index + 1;
        }
        require(cudaFreeHost(host));
        if (wrong > 0) {
            throw std::runtime_error(std::to_string(wrong) + " elements of workload " + std::to_string(id) +
                                     " are wrong");
        }
    }
};

void run(const std::vector<tutti::Device> &gpus, int count, int elements) {
    std::vector<Workload> workloads(count);
    const tutti::Barrier barrier;
    const tutti::Scheduler scheduler;
    for (int id = 0; id < count; ++id) {
        Workload &workload = workloads[id] = {id, elements};
        const auto start = [&workload, &barrier](tutti::Context context) {
            const tutti::StreamRef stream = context.stream();
            workload.start(stream.native<cudaStream_t>());
            stream.add_callback([&workload, &barrier, owner = context.scheduler()] {
                barrier.add_tasks({owner.spawn([&workload] { workload.finish(); })});
            });
        };
        const auto placement = tutti::Placement::on(gpus[id % gpus.size()], elements * sizeof(int));
        tutti::TaskOptions options;
        options.placement = placement;
        barrier.add_tasks({scheduler.spawn(start, {}, options)});
    }
    barrier.wait();
}

} // namespace

int main(int argc, char **argv) try {
    sample::Flags flags(argc, argv,
                        "Prepares workloads on the CPU, increments them on GPUs, and checks them.");
    const auto workloads = static_cast<int>(flags.number("workloads", 8, 1, 1'000'000, "how many"));
    const auto elements =
        static_cast<int>(flags.number("elements", 100'000, 1, 1'000'000'000, "integers in each"));
    flags.finish();

    if (uint32_t version = 0; tutti_cuda_get_driver_version(&version) != TUTTI_OK) {
        std::printf("Skipped. %s\n", tutti_last_error());
        return no_gpu;
    }
    const std::vector<tutti::Device> gpus = tutti::Device::all(TUTTI_ARCHITECTURE_CUDA);
    for (const tutti::Device &gpu : gpus) {
        std::printf("Using %s, %s\n", gpu.name(), gpu.hardware().model);
    }
    run(gpus, workloads, elements);
    std::printf("%d workloads of %d elements are right\nSuccess\n", workloads, elements);
    return 0;
} catch (const std::exception &error) {
    std::fprintf(stderr, "Failure: %s\n", error.what());
    return 1;
}
