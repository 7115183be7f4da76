// A host written against Parla's runtime.hpp and nothing else. It sums an array in parts: a parent task
// spawns the parts and awaits them, and a data task brings each part's slice to its device first.
#include "include/runtime.hpp"

#include <cstdio>
#include <deque>
#include <functional>
#include <memory>
#include <numeric>

namespace {

/// A body returns RUNAHEAD when it is done, or RUNNING to go on after the dependencies that it has queued.
struct Job {
    Job(std::string name, std::function<Task::State(InnerTask &)> code)
        : body(std::move(code)), task(std::move(name), 0, this) {}

    std::function<Task::State(InnerTask &)> body;
    InnerTask task;
};

void work(InnerScheduler &scheduler, InnerWorker &worker) {
    scheduler.enqueue_worker(&worker);
    for (worker.wait(); worker.ready; worker.wait()) {
        InnerTask *task = nullptr;
        bool is_data_task = false;
        worker.get_task(&task, &is_data_task);
        // The scheduler makes data tasks, and the host deletes them.
        const std::unique_ptr<InnerTask> adopted(is_data_task ? task : nullptr);
        Task::State state = Task::RUNAHEAD;
        if (is_data_task) {
            std::printf("%s: a slice goes to %s\n", task->name.c_str(),
                        task->get_assigned_devices()[0]->get_name().c_str());
        } else {
            state = static_cast<Job *>(task->get_py_task())->body(*task);
        }
        scheduler.task_cleanup(&worker, task, state);
    }
}

} // namespace

int main() {
    static constexpr size_t parts = 4, length = 1000, bytes = length * sizeof(long);
    CPUDevice left(0, 2 * bytes, 1000, nullptr), right(1, 2 * bytes, 1000, nullptr);
    DeviceManager devices;
    devices.register_device(&left);
    devices.register_device(&right);

    InnerScheduler scheduler(&devices);
    std::vector<InnerWorker> workers(2);
    scheduler.set_num_workers(static_cast<int>(workers.size()));
    scheduler.set_py_scheduler(&workers);
    scheduler.set_stop_callback([](void *all) {
        for (InnerWorker &worker : *static_cast<std::vector<InnerWorker> *>(all)) {
            worker.stop();
        }
    });
    std::vector<std::thread> threads;
    threads.emplace_back([&] { scheduler.run(); });
    for (InnerWorker &worker : workers) {
        worker.set_scheduler(&scheduler);
        scheduler.add_worker(&worker);
        threads.emplace_back(work, std::ref(scheduler), std::ref(worker));
    }

    std::vector<long> values(parts * length), sums(parts);
    std::iota(values.begin(), values.end(), 1);
    parray::PArrayState copies;
    std::deque<parray::InnerPArray> slices;
    std::deque<Job> jobs;
    const auto spawn_part = [&](size_t part) {
        long *data = &values[part * length];
        Job &job = jobs.emplace_back("part" + std::to_string(part), [&sums, part, data](InnerTask &) {
            sums[part] = std::accumulate(data, data + length, 0L);
            return Task::RUNAHEAD;
        });
        // Either device will do, with room for the slice and half of its VCUs.
        job.task.begin_arch_req_addition();
        job.task.add_device_req(&left, bytes, 500);
        job.task.add_device_req(&right, bytes, 500);
        job.task.end_arch_req_addition();
        job.task.set_scheduler(&scheduler);
        slices.emplace_back(data, part, part, nullptr, &copies, 2).set_size(bytes);
        job.task.add_parray(&slices.back(), IN, 0);
        scheduler.spawn_task(&job.task);
        return &job.task;
    };

    long total = 0;
    Job parent("parent", [&](InnerTask &self) {
        if (self.instance > 0) {
            total = std::accumulate(sums.begin(), sums.end(), 0L);
            return Task::RUNAHEAD;
        }
        self.clear_dependencies();
        for (size_t part = 0; part < parts; ++part) {
            self.queue_dependency(spawn_part(part));
        }
        return Task::RUNNING;
    });
    parent.task.add_device_req(&left, 0, 0);
    parent.task.set_scheduler(&scheduler);
    scheduler.spawn_task(&parent.task);

    // The scheduler stops once the host has let go and every task has ended.
    scheduler.decrease_num_active_tasks();
    for (std::thread &thread : threads) {
        thread.join();
    }
    std::printf("the sum of 1 to %ld is %ld\n", values.back(), total);
    return total == values.back() * (values.back() + 1) / 2 ? 0 : 1;
}
