// Empty tasks through Parla's runtime.hpp, with workers that pull. It uses nothing that Parla's own core
// lacks.
#include "../support/measure.hpp"
#include "include/runtime.hpp"

#include <memory>

namespace {

class Host {
public:
    explicit Host(uint32_t num_workers) : workers_(num_workers) {
        devices_.register_device(&cpu);
        scheduler = std::make_unique<InnerScheduler>(&devices_);
        scheduler->set_num_workers(static_cast<int>(num_workers));
        scheduler->set_py_scheduler(this);
        scheduler->set_stop_callback([](void *host) {
            for (InnerWorker &worker : static_cast<Host *>(host)->workers_) {
                worker.stop();
            }
        });
        for (InnerWorker &worker : workers_) {
            worker.set_scheduler(scheduler.get());
            scheduler->add_worker(&worker);
            threads_.emplace_back([this, &worker] { work(worker); });
        }
        threads_.emplace_back([this] { scheduler->run(); });
    }

    /// Returns when every task has ended.
    void finish() {
        scheduler->decrease_num_active_tasks();
        for (std::thread &thread : threads_) {
            thread.join();
        }
    }

    CPUDevice cpu{0, 1U << 30U, 1000, nullptr};
    std::unique_ptr<InnerScheduler> scheduler;

private:
    void work(InnerWorker &worker) {
        scheduler->enqueue_worker(&worker);
        while (scheduler->should_run) {
            worker.wait();
            if (!worker.ready) {
                return;
            }
            InnerTask *task = nullptr;
            bool is_data = false;
            worker.get_task(&task, &is_data);
            auto *depth = static_cast<uint32_t *>(task->get_py_task());
            *depth = task->id == 0 ? 1 : depth[-1] + 1;
            scheduler->task_cleanup(&worker, task, Task::RUNAHEAD);
        }
    }

    DeviceManager devices_;
    std::vector<InnerWorker> workers_;
    std::vector<std::thread> threads_;
};

/// From making the first task until the scheduler has stopped.
double cost_of_a_task(uint32_t workers, uint32_t count, bool chained, uint32_t vcus) {
    std::vector<uint32_t> depths(count);
    std::vector<std::unique_ptr<InnerTask>> tasks(count);
    Host host(workers);
    const double elapsed = bench::time_ns([&] {
        for (uint32_t i = 0; i < count; ++i) {
            InnerTask &task = *(tasks[i] = std::make_unique<InnerTask>(chained ? i : 0, &depths[i]));
            task.add_device_req(&host.cpu, 0, vcus);
            task.set_scheduler(host.scheduler.get());
            if (chained && i > 0) {
                task.queue_dependency(tasks[i - 1].get());
            }
            host.scheduler->spawn_task(&task);
        }
        host.finish();
    });
    for (uint32_t i = 0; i < count; ++i) {
        if (depths[i] != (chained ? i + 1 : 1)) {
            throw std::runtime_error("task " + std::to_string(i) + " ran out of turn, or not at all");
        }
    }
    return elapsed / count;
}

bench::Report graph(bench::Settings &settings, bool chained) {
    const uint32_t workers = settings.number("workers", 2), count = settings.number("tasks", 20'000);
    const uint32_t vcus = settings.number("vcus", 0);
    settings.refuse_unused();
    return {{"ns", bench::median_for(300, [&] { return cost_of_a_task(workers, count, chained, vcus); })}};
}

bench::Report idle(bench::Settings &settings) {
    Host host(settings.number("workers", 2));
    const double percent = bench::cpu_percent_during(1000);
    host.finish();
    return {{"percent", percent}};
}

} // namespace

int main(int argc, char **argv) {
    return bench::run_case(argc, argv,
                           {{"chain", [](bench::Settings &settings) { return graph(settings, true); }},
                            {"independent", [](bench::Settings &settings) { return graph(settings, false); }},
                            {"idle", idle}});
}
