// Tutti: a command buffer, or the same launches one by one.
#include "workload.hpp"

#include <tutti/tutti.hpp>

namespace {

using bench::Cell;
using bench::Report;
using bench::Settings;
using tutti::CommandBufferRef;

tutti::Device open_device(bool gpu) {
    try {
        return gpu ? tutti::Device::cuda() : tutti::Device::cpu();
    } catch (const tutti::Error &) {
        throw bench::Unsupported("there is no GPU");
    }
}

int32_t step_block(const tutti_block *, void *const *arguments) {
    bench::step(*static_cast<Cell **>(arguments[0]), *static_cast<Cell **>(arguments[1]),
                *static_cast<uint32_t *>(arguments[2]));
    return 0;
}

tutti::Kernel step_kernel() {
    tutti_kernel_options options{};
    options.struct_size = sizeof options;
    options.name = "step";
    options.function = step_block;
    options.image = bench::step_ptx;
    tutti_kernel *kernel = nullptr;
    tutti::check(tutti_kernel_create(&options, &kernel));
    return {tutti::adopt, kernel};
}

class Runner {
public:
    explicit Runner(Settings &settings) : work_(settings) {
        settings.refuse_unused();
        stream_.copy(cells_, work_.cells.data(), cells_.size());
        for (uint32_t index = 0; index < work_.size(); ++index) {
            sources_.push_back(first_ + work_.source(index));
        }
    }

    Report replay() {
        const tutti::CommandBuffer buffer(device_, [&](CommandBufferRef commands) { record(commands); });
        return measure([&] { buffer.submit(stream_); });
    }

    Report one_by_one() {
        return measure([&] {
            for (uint32_t iteration = 0; iteration < work_.iterations; ++iteration) {
                for (uint32_t index = 0; index < work_.size(); ++index) {
                    launch(stream_, index);
                }
            }
        });
    }

    /// Both figures include finalizing.
    Report build() {
        const auto builder = [&](CommandBufferRef commands) { record(commands); };
        const auto each = [&](const std::function<void()> &action) {
            return bench::time_ns(action) / work_.size();
        };
        tutti::CommandBuffer buffer(device_);
        const double recording = bench::median_for(100, [&] {
            buffer.destroy();
            return each([&] { buffer = tutti::CommandBuffer(device_, builder); });
        });
        const double updating = bench::median_for(100, [&] {
            work_.rounds ^= 1U;
            return each([&] { buffer.update(builder); });
        });
        measure([&] { buffer.submit(stream_); });
        return {{"record_ns", recording}, {"update_ns", updating}};
    }

private:
    template <class Target> void launch(const Target &target, uint32_t index) const {
        target.launch(kernel_, {}, first_ + index, sources_[index], work_.rounds);
    }

    void record(CommandBufferRef commands) const {
        const auto layers = [&](CommandBufferRef body) {
            for (uint32_t index = 0; index < work_.size();) {
                for (uint32_t column = 0; column < work_.width; ++column) {
                    launch(body, index++);
                }
                body.barrier();
            }
        };
        if (work_.iterations > 1) {
            commands.for_loop(static_cast<int32_t>(work_.iterations), counter_, layers);
        } else {
            layers(commands);
        }
    }

    Report measure(const std::function<void()> &enqueue) {
        const auto replay = [&] {
            enqueue();
            stream_.wait();
        };
        return work_.measure(replay, [&] {
            stream_.copy(work_.cells.data(), cells_, cells_.size());
            stream_.wait();
        });
    }

    bench::Workload work_;
    tutti::Scheduler scheduler_{work_.workers};
    tutti::Device device_ = open_device(work_.on_gpu);
    tutti::Stream stream_{scheduler_, device_};
    tutti::Kernel kernel_ = step_kernel();
    tutti::Memory cells_{device_, work_.cells.size() * sizeof(Cell)};
    tutti::Memory counter_{device_, sizeof(int32_t)};
    Cell *first_ = cells_.data<Cell>();
    std::vector<Cell *> sources_;
};

} // namespace

int main(int argc, char **argv) {
    return bench::run_case(argc, argv,
                           {{"replay", [](Settings &settings) { return Runner(settings).replay(); }},
                            {"one_by_one", [](Settings &settings) { return Runner(settings).one_by_one(); }},
                            {"build", [](Settings &settings) { return Runner(settings).build(); }}});
}
