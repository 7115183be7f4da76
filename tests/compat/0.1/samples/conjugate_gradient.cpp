// Solves a 2-D Poisson problem by conjugate gradients, in one submission of one command buffer.
//
// The device itself tests for convergence, so the host does nothing between the first iteration and the last.
#include "support/flags.hpp"

#include <tutti/tutti.hpp>

#include <chrono>
#include <cmath>

namespace {

/// The scalars of the method, which stay on the device.
struct State {
    double squared_residual, alpha, beta;
    int32_t iterations;
    bool goes_on;
};

constexpr int threads = 64;

constexpr const char *source = R"(
struct State {
    double squared_residual, alpha, beta;
    int iterations;
    bool goes_on;
};

__device__ int cell() { return blockIdx.x * blockDim.x + threadIdx.x; }

__device__ double total(const double *sums, int count) {
    double sum = 0;
    for (int i = 0; i < count; ++i) sum += sums[i];
    return sum;
}

// q = A p: the five-point stencil, with zeros all round the n x n grid.
__global__ void apply(const double *p, double *q, int n) {
    const int i = cell(), column = i % n;
    if (i < n * n) {
        q[i] = 4 * p[i] - (column > 0 ? p[i - 1] : 0) - (column + 1 < n ? p[i + 1] : 0) -
               (i >= n ? p[i - n] : 0) - (i + n < n * n ? p[i + n] : 0);
    }
}

// Leaves one part of the product in `sums` for each block.
__global__ void dot(const double *u, const double *v, double *sums, int n) {
    __shared__ double parts[THREADS];
    double sum = 0;
    for (int i = cell(); i < n * n; i += gridDim.x * blockDim.x) sum += u[i] * v[i];
    parts[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x == 0) sums[blockIdx.x] = total(parts, THREADS);
}

// After r . r
__global__ void decide(State *state, const double *sums, int num_sums, double target, int most) {
    const double squared = total(sums, num_sums);
    state->beta = state->iterations > 0 ? squared / state->squared_residual : 0;
    state->squared_residual = squared;
    state->goes_on = squared > target && state->iterations < most;
}

__global__ void turn(const State *state, const double *r, double *p, int n) {
    const int i = cell();
    if (i < n * n) p[i] = r[i] + state->beta * p[i];
}

// After p . q
__global__ void measure(State *state, const double *sums, int num_sums) {
    state->alpha = state->squared_residual / total(sums, num_sums);
    ++state->iterations;
}

__global__ void step(const State *state, double sign, const double *u, double *v, int n) {
    const int i = cell();
    if (i < n * n) v[i] += sign * state->alpha * u[i];
}
)";

struct Kernels {
    tutti::Instruction apply, dot, decide, turn, measure, step;
};

Kernels compile(tutti::SchedulerRef scheduler, const tutti::CompileOptions &options) {
    std::vector<tutti::KernelGroup> groups;
    for (const char *kernel : {"apply", "dot", "decide", "turn", "measure", "step"}) {
        groups.push_back(tutti::KernelGroup::from_source(std::string(kernel) + ".cu", source, kernel));
        groups.back().defines = {"THREADS=" + std::to_string(threads)};
    }
    const tutti::Compilation batch =
        tutti::Compiler(scheduler, {TUTTI_COMPILER_NO_CACHE}).compile(groups, options);
    return {batch.instruction(0), batch.instruction(1), batch.instruction(2),
            batch.instruction(3), batch.instruction(4), batch.instruction(5)};
}

/// Solves A x = b from x = 0, until the square of the residual is at most `target`.
void record(tutti::CommandBufferRef commands, const Kernels &kernels, int n, double target,
            tutti::MemoryRef b, tutti::MemoryRef x, tutti::MemoryRef state) {
    // The buffer keeps all this memory.
    const tutti::DeviceRef device = commands.device();
    const size_t bytes = b.size();
    const tutti::Memory r(device, bytes), p(device, bytes), q(device, bytes);
    const auto cells = tutti::Geometry::covering(bytes / sizeof(double), threads);
    const tutti::Geometry parts(std::min(cells.grid.x, 2 * device.hardware().num_processors), threads),
        single;
    const tutti::Scope names;
    names.set("n", n).set("target", target).set("most", 10 * n).set("state", state);
    names.set("r", r).set("p", p).set("q", q);
    names.set("sums", tutti::Memory(device, parts.grid.x * sizeof(double))).set("num_sums", parts.grid.x);

    const auto condition = [&](tutti::CommandBufferRef test) {
        test.add_instruction(kernels.dot, names.set("u", r).set("v", r), parts);
        test.barrier();
        test.add_instruction(kernels.decide, names, single);
    };
    const auto iteration = [&](tutti::CommandBufferRef body) {
        body.add_instruction(kernels.turn, names, cells);
        body.barrier();
        body.add_instruction(kernels.apply, names, cells);
        body.barrier();
        body.add_instruction(kernels.dot, names.set("u", p).set("v", q), parts);
        body.barrier();
        body.add_instruction(kernels.measure, names, single);
        body.barrier();
        // With no barrier between them, these two may overlap.
        body.add_instruction(kernels.step, names.set("sign", 1.0).set("u", p).set("v", x), cells);
        body.add_instruction(kernels.step, names.set("sign", -1.0).set("u", q).set("v", r), cells);
    };

    commands.copy(r, b, bytes);
    for (const tutti::MemoryRef zeroed : {x, tutti::MemoryRef(p), state}) {
        commands.fill(zeroed, uint8_t{0}, zeroed.size());
    }
    commands.while_loop({state, offsetof(State, goes_on)}, condition, iteration);
}

/// |b - A x| / |b|, worked out on the host.
double relative_residual(const std::vector<double> &b, const std::vector<double> &x, int n) {
    const auto at = [&](int row, int column) {
        return row < 0 || row >= n || column < 0 || column >= n ? 0 : x[row * n + column];
    };
    double residual = 0, norm = 0;
    for (int i = 0; i < n * n; ++i) {
        const int row = i / n, column = i % n;
        const double product =
            4 * x[i] - at(row - 1, column) - at(row + 1, column) - at(row, column - 1) - at(row, column + 1);
        residual += (b[i] - product) * (b[i] - product);
        norm += b[i] * b[i];
    }
    return std::sqrt(residual / norm);
}

/// Returns whether the solution is right.
bool solve(tutti::DeviceRef device, const tutti::CompileOptions &options, int n) {
    constexpr double tolerance = 1e-8;
    const tutti::Scheduler scheduler;
    const Kernels kernels = compile(scheduler, options);

    std::vector<double> load(static_cast<size_t>(n) * n), solution(load.size());
    double squared_load = 0;
    for (size_t i = 0; i < load.size(); ++i) {
        load[i] = 1 + std::sin(0.37 * static_cast<double>(i));
        squared_load += load[i] * load[i];
    }
    const size_t bytes = load.size() * sizeof(double);
    const tutti::Memory b(device, bytes), x(device, bytes), state(device, sizeof(State));
    const tutti::CommandBuffer solver(device);
    record(solver, kernels, n, tolerance * tolerance * squared_load, b, x, state);
    solver.finalize();

    const tutti::Stream stream(scheduler, device);
    State last{};
    const auto start = std::chrono::steady_clock::now();
    stream.copy(b, load.data(), bytes);
    solver.submit(stream);
    stream.copy(solution.data(), x, bytes);
    stream.copy(&last, state, sizeof last);
    stream.wait();
    const std::chrono::duration<double, std::milli> elapsed = std::chrono::steady_clock::now() - start;

    const double residual = relative_residual(load, solution, n);
    std::printf("%d x %d unknowns on %s: %d iterations in %.1f ms, relative residual %.2g\n", n, n,
                device.name(), last.iterations, elapsed.count(), residual);
    // Rounding lets the true residual drift a little from the one that the method keeps.
    return residual <= 2 * tolerance;
}

} // namespace

int main(int argc, char **argv) try {
    sample::Flags flags(argc, argv,
                        "Solves a 2-D Poisson problem in one command buffer, and checks the residual.");
    const std::string choice = flags.choice("device", {"auto", "cpu", "cuda"}, "a GPU, or else the CPU");
    const auto size = static_cast<int>(flags.number("size", 200, 1, 2000, "unknowns along each side"));
    const bool ptx = flags.toggle("ptx", "give a GPU's driver PTX, not machine code");
    flags.finish();

    const bool on_gpu =
        choice == "cuda" || (choice == "auto" && !tutti::Device::all(TUTTI_ARCHITECTURE_CUDA).empty());
    const tutti::Device device = on_gpu ? tutti::Device::cuda() : tutti::Device::cpu();
    tutti::CompileOptions options;
    options.targets = on_gpu ? TUTTI_TARGET_CUDA : TUTTI_TARGET_CPU;
    options.cuda_architecture = ptx ? "compute_75" : "";
    const bool is_right = solve(device, options, size);
    std::puts(is_right ? "Success" : "Failure: the residual is too large");
    return is_right ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "Failure: %s\n", error.what());
    return 1;
}
