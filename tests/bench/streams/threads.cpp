// The structure of CUDA's simpleCallback: one thread prepares a workload and a new one checks it. With no GPU
// the first also does the device's part, so it pays for no stream and no callback.
#include "workloads.hpp"

#include <condition_variable>
#include <cstring>
#include <memory>
#include <mutex>
#include <thread>

namespace {

using Buffer = std::unique_ptr<int32_t[]>;

void run_all(bench::Workloads &all) {
    std::mutex mutex;
    std::condition_variable finished;
    uint32_t left = all.count;
    const auto check = [&](uint32_t id, Buffer host) {
        all.check(id, host.get());
        host.reset();
        const std::lock_guard<std::mutex> lock(mutex);
        if (--left == 0) {
            finished.notify_one();
        }
    };
    const auto launch = [&all, check](uint32_t id) {
        Buffer host(new int32_t[all.elements]);
        const Buffer data(new int32_t[all.elements]);
        all.prepare(id, host.get());
        std::memcpy(data.get(), host.get(), all.elements * sizeof(int32_t));
        bench::increment(data.get(), 0, all.elements);
        std::memcpy(host.get(), data.get(), all.elements * sizeof(int32_t));
        std::thread(check, id, std::move(host)).detach();
    };
    for (uint32_t id = 0; id < all.count; ++id) {
        std::thread(launch, id).detach();
    }
    std::unique_lock<std::mutex> lock(mutex);
    finished.wait(lock, [&] { return left == 0; });
}

bench::Report workloads(bench::Settings &settings) {
    // The kernel decides how many run at once.
    settings.number("workers", 0);
    return bench::measure_workloads(settings, run_all);
}

bench::Report saxpy(bench::Settings &) { throw bench::Unsupported("has no parallel loop"); }

} // namespace

int main(int argc, char **argv) {
    return bench::run_case(argc, argv, {{"saxpy", saxpy}, {"workloads", workloads}});
}
