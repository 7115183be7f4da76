// Tutti, through the C API of the shared library.
#include "runtime.hpp"

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <tutti/tutti.h>
#include <unistd.h>

namespace {

bench::JobByPointer current;

/// Ends the process, since a body cannot throw and tasks may still point into the caller's stack.
void require(tutti_status status) {
    if (status != TUTTI_OK) {
        std::cerr << tutti_last_error() << '\n';
        std::_Exit(1);
    }
}

const std::string &summary_path() {
    static const std::string path =
        std::filesystem::temp_directory_path() / ("tutti-bench-" + std::to_string(getpid()));
    return path;
}

int32_t run_task(void *argument, tutti_context * /*context*/) {
    current.run(argument);
    return 0;
}

struct Waiter {
    std::vector<tutti_task> awaited;
    void *argument;
};

int32_t wait_then_run(void *argument, tutti_context *context) {
    const auto &waiter = *static_cast<Waiter *>(argument);
    for (const tutti_task task : waiter.awaited) {
        require(tutti_task_wait(task, TUTTI_FOREVER));
    }
    return run_task(waiter.argument, context);
}

struct Call {
    tutti_scheduler *scheduler;
    uint32_t n;
    uint64_t result;
};

uint64_t fibonacci_of(tutti_scheduler *scheduler, uint32_t n);

tutti_task spawn_call(Call &call) {
    const auto body = [](void *argument, tutti_context *) -> int32_t {
        auto &own = *static_cast<Call *>(argument);
        own.result = fibonacci_of(own.scheduler, own.n);
        return 0;
    };
    tutti_task task = 0;
    require(tutti_spawn(call.scheduler, body, &call, nullptr, 0, nullptr, &task));
    return task;
}

uint64_t fibonacci_of(tutti_scheduler *scheduler, uint32_t n) {
    if (n < 2) {
        return n;
    }
    Call left{scheduler, n - 1, 0};
    const tutti_task task = spawn_call(left);
    const uint64_t right = fibonacci_of(scheduler, n - 2);
    require(tutti_task_wait(task, TUTTI_FOREVER));
    return left.result + right;
}

class Tutti final : public bench::Runtime {
public:
    explicit Tutti(uint32_t workers) {
        tutti_scheduler_options options{};
        options.struct_size = sizeof options;
        options.num_workers = workers;
        require(tutti_scheduler_create(&options, &scheduler_));
    }
    ~Tutti() override {
        require(tutti_scheduler_destroy(scheduler_));
        if (placement_ != nullptr) {
            require(tutti_placement_destroy(placement_));
        }
    }

    void place_tasks(uint32_t share) override {
        tutti_device_options device_options{};
        device_options.struct_size = sizeof device_options;
        device_options.memory_bytes = device_options.vcus = share;
        for (int number = 0; number < 2; ++number) {
            tutti_device *device = nullptr;
            require(tutti_device_create(&device_options, &device));
            require(tutti_scheduler_add_device(scheduler_, device));
            require(tutti_device_destroy(device));
        }
        const tutti_requirement any{sizeof any, TUTTI_ARCHITECTURE_CPU, nullptr, 1, 1};
        require(tutti_placement_create(&placement_));
        require(tutti_placement_add_alternative(placement_, &any, 1));
    }

    void trace_tasks() override {
        // With an output, the events are kept in a file beside it.
        tutti_trace_options options{};
        options.struct_size = sizeof options;
        options.summary_path = summary_path().c_str();
        require(tutti_trace_start(&options));
        std::remove(options.summary_path);
        traced_ = true;
    }

    bench::Report disturbances() const override {
        tutti_idle_counters counters{};
        counters.struct_size = sizeof counters;
        require(tutti_scheduler_get_idle_counters(scheduler_, &counters));
        // A search and a sleep each change the shared count of workers twice, and a steal writes to its
        // victim's queue.
        const uint64_t writes = 2 * (counters.searches + counters.wakeups) + counters.steals;
        return {{"steal_attempts", static_cast<double>(counters.steal_attempts)},
                {"shared_writes", static_cast<double>(writes)},
                {"wakeups", static_cast<double>(counters.wakeups)},
                {"membarriers", static_cast<double>(counters.interruptions)}};
    }

    void prepare(bench::Job &job) override {
        if (traced_) {
            require(tutti_trace_stop(nullptr));
            trace_tasks();
        }
        current.set(job);
        handles_.assign(job.graph().window(), 0);
        needs_.resize(job.graph().most_dependencies());
    }

    void submit(bench::Job &job) override {
        const bench::Graph &graph = job.graph();
        tutti_task_options placed{};
        placed.struct_size = sizeof placed;
        placed.placement = placement_;
        const tutti_task_options *const options = placement_ != nullptr ? &placed : nullptr;
        for (uint32_t task = 0; task < graph.size(); ++task) {
            size_t count = 0;
            for (const uint32_t dependency : graph.dependencies(task)) {
                needs_[count++] = handles_[graph.place(dependency)];
            }
            require(tutti_spawn(scheduler_, run_task, current.argument(task), needs_.data(), count, options,
                                &handles_[graph.place(task)]));
        }
    }

    void submit_with_inner_waits(bench::Job &job) override {
        const bench::Graph &graph = job.graph();
        waiters_.assign(graph.size(), {});
        for (uint32_t task = 0; task < graph.size(); ++task) {
            Waiter &waiter = waiters_[task];
            waiter.argument = current.argument(task);
            for (const uint32_t dependency : graph.dependencies(task)) {
                waiter.awaited.push_back(handles_[graph.place(dependency)]);
            }
            require(tutti_spawn(scheduler_, wait_then_run, &waiter, nullptr, 0, nullptr,
                                &handles_[graph.place(task)]));
        }
    }

    void wait() override { require(tutti_scheduler_wait(scheduler_, TUTTI_FOREVER)); }

    uint64_t fibonacci(uint32_t n) override {
        Call root{scheduler_, n, 0};
        require(tutti_task_wait(spawn_call(root), TUTTI_FOREVER));
        return root.result;
    }

private:
    tutti_scheduler *scheduler_ = nullptr;
    tutti_placement *placement_ = nullptr;
    bool traced_ = false;
    std::vector<tutti_task> handles_;
    std::vector<tutti_task> needs_;
    std::vector<Waiter> waiters_;
};

} // namespace

int main(int argc, char **argv) { return bench::drive<Tutti>(argc, argv); }
