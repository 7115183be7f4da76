// Compiles a batch of kernels in parallel, and runs them on a GPU if there is one, or else on the CPU.
#include "support/flags.hpp"

#include <tutti/tutti.hpp>

#include <chrono>
#include <cstdio>

namespace {

constexpr const char *sum_source = R"(
__global__ void sum(const float *z, float *total, int n) {
    __shared__ float partial[THREADS];
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    partial[threadIdx.x] = i < n ? z[i] : 0;
    __syncthreads();
    for (int half = THREADS / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(total, partial[0]);
})";

constexpr const char *broken_source = R"(
__global__ void broken(float *z) {
    z[threadIdx.x] = nowhere;
})";

constexpr size_t count = 100'000;

std::vector<tutti::KernelGroup> make_groups() {
    auto sum = tutti::KernelGroup::from_source("sum.cu", sum_source);
    sum.defines = {"THREADS=256"};
    sum.geometry = tutti::Geometry::covering(count, 256);
    return {
        tutti::KernelGroup::elementwise("fill", "float *x, float *y", "x = index % 4; y = 1"),
        tutti::KernelGroup::elementwise("square", "float a, const float *x, const float *y, float *z",
                                        "t = a * x + y; z = t * t"),
        sum,
        tutti::KernelGroup::from_source("broken.cu", broken_source),
    };
}

float run(const tutti::Scheduler &scheduler, const tutti::Device &device,
          const tutti::Compilation &compiled) {
    const tutti::Memory total(device, sizeof(float));
    const tutti::Scope scope;
    scope.set("a", 2).set("n", count).set("total", total);
    for (const char *name : {"x", "y", "z"}) {
        scope.set(name, tutti::Memory(device, count * sizeof(float)));
    }

    const tutti::Stream stream(scheduler, device);
    stream.fill(total, 0.0F, 1);
    for (size_t group = 0; group < 3; ++group) {
        compiled.instruction(group).run(scope, stream);
    }
    float result = 0;
    stream.copy(&result, total, sizeof result);
    stream.wait();
    return result;
}

} // namespace

int main(int argc, char **argv) try {
    sample::Flags flags(argc, argv,
                        "Compiles four kernels in parallel, one of them broken, and runs the rest.");
    const bool use_cache = flags.toggle("cache", "use the disk cache, so that a second run is quick");
    const bool show = flags.toggle("show", "print the kernel that the element-wise statements become");
    flags.finish();

    const tutti::Scheduler scheduler;
    const tutti::Compiler compiler(scheduler, {use_cache ? 0U : TUTTI_COMPILER_NO_CACHE});
    const auto groups = make_groups();
    const auto start = std::chrono::steady_clock::now();
    const auto compiled = compiler.compile(groups);
    compiled.task().wait();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;

    std::printf("Compiled %zu groups in %.0f ms\n", groups.size(), time.count());
    for (size_t index = 0; index < groups.size(); ++index) {
        const tutti_kernel_group_result result = compiled.result(index);
        const bool cached = (result.flags & TUTTI_KERNEL_GROUP_RESULT_CACHED) != 0;
        std::printf("  %-10s %s%s\n", groups[index].name.c_str(), tutti_status_name(result.status),
                    cached ? " (cached)" : "");
    }
    std::printf("\nThe last is meant to fail:\n%s\n%s", compiled.result(3).log,
                show ? compiled.result(1).lowered_source : "");

    const bool has_gpu_code = *compiled.result(0).ptx != '\0';
    const auto device = has_gpu_code ? tutti::Device::cuda() : tutti::Device::cpu();
    const float total = run(scheduler, device, compiled), expected = count * (1 + 9 + 25 + 49) / 4.0F;
    std::printf("The sum on %s is %.0f: %s\n", device.name(), total, total == expected ? "Success" : "WRONG");
    return total == expected ? 0 : 1;
} catch (const tutti::Error &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
