#include "gpu.hpp"
#include "saxpy.hpp"
#include "workloads.hpp"

#include <tutti/tutti.hpp>

#include <algorithm>

namespace {

using bench::Report;
using bench::Settings;

/// Items that each set one word of their own, by whatever means.
class SmallWork {
public:
    explicit SmallWork(Settings &settings)
        : words_(settings.number("items", 100'000)), scheduler_(settings.number("workers", 2)) {}

    Report measure(const std::string &kind) {
        const std::map<std::string, void (SmallWork::*)()> kinds{
            {"task", &SmallWork::tasks},          {"chain", &SmallWork::chain},
            {"launch", &SmallWork::launches},     {"fill", &SmallWork::fills},
            {"copy", &SmallWork::copies},         {"callback", &SmallWork::callbacks},
            {"event", &SmallWork::events},        {"wait", &SmallWork::waits},
            {"task_wait", &SmallWork::task_waits}};
        const auto sample = [&, enqueue = kinds.at(kind)] {
            const double elapsed = bench::time_ns([&] {
                (this->*enqueue)();
                scheduler_.wait();
            });
            if (std::any_of(words_.begin(), words_.end(), [](uint32_t word) { return word != 1; })) {
                throw std::runtime_error("an item ran twice, or not at all");
            }
            std::fill(words_.begin(), words_.end(), 0);
            return elapsed / static_cast<double>(words_.size());
        };
        sample();
        return {{"ns", bench::median_for(100, sample)}};
    }

private:
    template <class Ignored> static int32_t set(void *word, Ignored) {
        ++*static_cast<uint32_t *>(word);
        return 0;
    }

    tutti_task spawn(uint32_t &word, tutti_task after) {
        tutti_task task = 0;
        tutti::check(tutti_spawn(scheduler_.raw(), set, &word, &after, after != 0 ? 1 : 0, nullptr, &task));
        return task;
    }

    void tasks() {
        for (uint32_t &word : words_) {
            spawn(word, 0);
        }
    }

    void chain() {
        tutti_task last = 0;
        for (uint32_t &word : words_) {
            last = spawn(word, last);
        }
    }

    void task_waits() {
        for (uint32_t &word : words_) {
            tutti::Task(spawn(word, 0)).wait();
        }
    }

    void launches() {
        for (uint32_t &word : words_) {
            stream_.launch(kernel_, {}, &word);
        }
    }

    void waits() {
        for (uint32_t &word : words_) {
            stream_.launch(kernel_, {}, &word);
            stream_.wait();
        }
    }

    void fills() {
        for (size_t index = 0; index < words_.size(); ++index) {
            stream_.fill({memory_, 4 * index}, 1U, 1);
        }
    }

    void copies() {
        static const uint32_t one = 1;
        for (size_t index = 0; index < words_.size(); ++index) {
            stream_.copy({memory_, 4 * index}, &one, 4);
        }
    }

    void callbacks() {
        for (uint32_t &word : words_) {
            tutti::check(tutti_stream_add_callback(stream_.raw(), set, &word));
        }
    }

    /// Two streams take turns, each waiting for the other's event.
    void events() {
        tutti::StreamRef from = stream_;
        tutti::StreamRef to = other_;
        for (uint32_t &word : words_) {
            from.launch(kernel_, {}, &word);
            from.record_event(event_);
            to.wait_event(event_);
            std::swap(from, to);
        }
    }

    std::vector<uint32_t> words_;
    tutti::Scheduler scheduler_;
    tutti::Device cpu_ = tutti::Device::cpu();
    tutti::Stream stream_{scheduler_, cpu_};
    tutti::Stream other_{scheduler_, cpu_};
    tutti::Event event_{cpu_};
    tutti::Memory memory_ = tutti::Memory::borrow(cpu_, words_.data(), 4 * words_.size());
    tutti::Kernel kernel_{{"set"}, [](const tutti::Block &, uint32_t *word) { ++*word; }};
};

Report small(Settings &settings) {
    SmallWork work(settings);
    const std::string kind = settings.text("kind", "launch");
    settings.refuse_unused();
    return work.measure(kind);
}

/// Blocks of 256 threads, as on a GPU.
Report saxpy(Settings &settings) {
    const tutti::Scheduler scheduler(settings.number("workers", 2));
    const tutti::Stream stream(scheduler, tutti::Device::cpu());
    const uint32_t flags = settings.number("ranges", 0) != 0 ? TUTTI_KERNEL_BLOCK_RANGES : 0;
    const tutti::Kernel kernel(
        {"saxpy", {}, flags}, [](const tutti::Block &block, size_t count, float a, const float *x, float *y) {
            const size_t begin = size_t{block.index.x} * block.block_dim.x;
            bench::saxpy(begin, std::min(count, begin + size_t{block.count} * block.block_dim.x), a, x, y);
        });
    return bench::measure_saxpy(
        settings, [&](size_t count, float a, const float *x, float *y, uint32_t repeats) {
            for (uint32_t pass = 0; pass < repeats; ++pass) {
                stream.launch(kernel, tutti::Geometry::covering(count), count, a, x, y);
            }
            stream.wait();
        });
}

/// The structure of samples/simple_callback.cpp.
Report workloads(Settings &settings) {
    const tutti::Scheduler scheduler(settings.number("workers", 2));
    const tutti::Device cpu = tutti::Device::cpu();
    const tutti::Kernel increment(
        {"increment", {}, TUTTI_KERNEL_BLOCK_RANGES},
        [](const tutti::Block &block, int32_t *data, size_t count) {
            const size_t begin = size_t{block.index.x} * block.block_dim.x;
            bench::increment(data, begin, std::min(count, begin + size_t{block.count} * block.block_dim.x));
        });
    return bench::measure_workloads(settings, [&](bench::Workloads &all) {
        const size_t bytes = all.elements * sizeof(int32_t);
        const tutti::Barrier barrier;
        for (uint32_t id = 0; id < all.count; ++id) {
            barrier.add_tasks({scheduler.spawn([&, id](tutti::Context context) {
                tutti::Memory host = tutti::Memory::pinned(cpu, bytes);
                const tutti::Memory data(cpu, bytes);
                all.prepare(id, host.data<int32_t>());
                const tutti::StreamRef stream = context.stream();
                stream.copy(data, host, bytes);
                stream.launch(increment, tutti::Geometry::covering(all.elements, 512), data, all.elements);
                stream.copy(host, data, bytes);
                stream.add_callback([&, id, host = std::move(host)]() mutable {
                    barrier.add_tasks({scheduler.spawn(
                        [&all, id, host = std::move(host)] { all.check(id, host.data<int32_t>()); })});
                });
            })});
        }
        barrier.wait();
    });
}

} // namespace

int main(int argc, char **argv) {
    return bench::run_case(argc, argv,
                           {{"small", small},
                            {"saxpy", saxpy},
                            {"workloads", workloads},
                            {"gpu_chain", bench::gpu_chain},
                            {"driver_calls", bench::driver_calls},
                            {"in_flight", bench::in_flight}});
}
