// Smooths a batch of signals on two devices that cannot hold them all, with most of Tutti at once.
//
// Each signal is a slice of a managed array, and passes through three tasks: load it on the CPU, smooth it on
// either device with a command buffer of compiled kernels, and check it on the CPU. The tasks name no
// dependencies and copy nothing. One signal fails to load, which skips its own later tasks and no others.
#include "support/flags.hpp"

#include <tutti/tutti.hpp>

#include <cmath>

namespace {

constexpr int num_signals = 16, corrupt_signal = 11, length = 65'536, rounds = 20;
constexpr size_t signal_bytes = length * sizeof(float);
constexpr float gain = 2;

constexpr const char *blur_source = R"(
__global__ void blur(const float *from, float *to, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) to[i] = (from[i > 0 ? i - 1 : n - 1] + from[i] + from[i + 1 < n ? i + 1 : 0]) / 3;
})";

struct Kernels {
    tutti::Instruction blur, amplify;
};

Kernels compile() {
    const tutti::Scheduler scheduler;
    const tutti::Compiler compiler(scheduler, {TUTTI_COMPILER_NO_CACHE});
    const tutti::Compilation batch = compiler.compile({
        tutti::KernelGroup::from_source("blur", blur_source),
        tutti::KernelGroup::elementwise("amplify", "float gain, float *x", "x *= gain"),
    });
    return {batch.instruction(0), batch.instruction(1)};
}

/// A signal is a sine wave, which advances by this angle from one sample to the next.
double step(int signal) { return 2 * M_PI * (signal + 1) / 256; }

void load(float *samples, int signal) {
    if (signal == corrupt_signal) {
        throw std::runtime_error("its checksum is wrong");
    }
    for (int i = 0; i < length; ++i) {
        samples[i] = static_cast<float>(std::sin(step(signal) * i));
    }
}

/// What `smooth` allocates: a second signal, and its loop's counter.
constexpr size_t scratch_bytes = signal_bytes + sizeof(int32_t);

/// Only enqueues the work. The task ends when its device has done that.
void smooth(tutti::Context context, const Kernels &kernels) {
    const tutti::MemoryRef signal = context.memory(0);
    const tutti::Memory other(context.device(), signal_bytes), counter(context.device(), sizeof(int32_t));
    const auto grid = tutti::Geometry::covering(length);
    const tutti::Scope names;
    names.set("n", length).set("gain", gain).set("x", signal);

    const tutti::CommandBuffer commands(context.device());
    commands.for_loop(rounds, counter, [&](tutti::CommandBufferRef round) {
        round.add_instruction(kernels.blur, names.set("from", signal).set("to", other), grid);
        round.barrier();
        round.add_instruction(kernels.blur, names.set("from", other).set("to", signal), grid);
    });
    commands.barrier();
    commands.add_instruction(kernels.amplify, names);
    commands.finalize();
    commands.submit(context.stream());
}

/// A blur leaves a sine wave as it is, but for a known factor.
void check(const float *samples, int signal) {
    const double factor = gain * std::pow((1 + 2 * std::cos(step(signal))) / 3, 2 * rounds);
    for (int i = 0; i < length; ++i) {
        if (!(std::abs(samples[i] - factor * std::sin(step(signal) * i)) < 1e-4)) {
            throw std::runtime_error("sample " + std::to_string(i) + " is wrong");
        }
    }
}

/// Returns whether every signal has come to the end that it should.
bool run(const Kernels &kernels) {
    const tutti::Device left = tutti::Device::simulated("left", 4 * signal_bytes);
    const tutti::Device right = tutti::Device::simulated("right", 4 * signal_bytes);
    const tutti::Placement either = tutti::Placement::any(TUTTI_ARCHITECTURE_CPU, scratch_bytes);
    const tutti::Scheduler scheduler;
    scheduler.add_device(left);
    scheduler.add_device(right);

    const tutti::Array batch = tutti::Array::allocate("batch", num_signals * signal_bytes);
    std::vector<tutti::Task> checks;
    for (int i = 0; i < num_signals; ++i) {
        const tutti::Array signal = batch.slice(i * signal_bytes, signal_bytes);
        const std::string number = std::to_string(i);
        scheduler.spawn([i](tutti::Context context) { load(context.array<float>(0), i); }, {},
                        tutti::with({tutti::out(signal)}).named("load " + number));
        scheduler.spawn([&](tutti::Context context) { smooth(context, kernels); }, {},
                        tutti::on(either, {tutti::inout(signal)}).named("smooth " + number));
        checks.push_back(
            scheduler.spawn([i](tutti::Context context) { check(context.array<const float>(0), i); }, {},
                            tutti::with({tutti::in(signal)}).named("check " + number)));
    }

    bool is_right = true;
    for (int i = 0; i < num_signals; ++i) {
        try {
            checks[i].wait();
        } catch (const std::exception &) {
            std::puts(checks[i].failure().message.c_str());
        }
        is_right &= checks[i].failure().status == (i == corrupt_signal ? TUTTI_DEPENDENCY_FAILED : TUTTI_OK);
    }

    const tutti_array_traffic traffic = batch.traffic();
    std::printf("%.0f KiB went to the devices, %.0f KiB came back, and %.0f KiB were evicted\n",
                static_cast<double>(traffic.bytes_to_devices) / 1024,
                static_cast<double>(traffic.bytes_to_host) / 1024,
                static_cast<double>(traffic.bytes_evicted) / 1024);
    return is_right && traffic.bytes_evicted > 0;
}

} // namespace

int main(int argc, char **argv) try {
    sample::Flags flags(argc, argv, "Smooths signals on two simulated devices, and checks the results.");
    const bool keeps_timeline = flags.toggle("timeline", "write pipeline.json, which ui.perfetto.dev opens");
    flags.finish();

    const Kernels kernels = compile();
    tutti::Trace trace({keeps_timeline ? "pipeline.json" : ""});
    const bool is_right = run(kernels);
    const tutti_trace_summary totals = trace.stop();
    std::printf("%d tasks worked for %.1f ms, of which %.1f ms were on the critical path\n",
                static_cast<int>(totals.num_tasks), static_cast<double>(totals.work_ns) / 1e6,
                static_cast<double>(totals.span_ns) / 1e6);
    std::puts(is_right ? "Success" : "Failure: a signal did not end as it should");
    return is_right ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "Failure: %s\n", error.what());
    return 1;
}
