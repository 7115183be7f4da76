// Data that a Parla host's tasks hand over, and their races.
#include "include/runtime.hpp"
#include "tools/race.hpp"

namespace {

struct Step {
    Baton *baton = nullptr;
    Cue *cue = nullptr;
    int company = 0;
    InnerTask task{"step", 0, this};
};

/// Runs tasks that all touch one baton on two threads, either in a chain or two at once.
void run_steps(size_t count, bool is_chain) {
    CPUDevice cpu(0, 1000, 1000, nullptr);
    DeviceManager devices;
    devices.register_device(&cpu);
    InnerScheduler scheduler(&devices);
    InnerWorker workers[2];
    std::vector<std::thread> threads;
    for (InnerWorker &worker : workers) {
        worker.set_scheduler(&scheduler);
        scheduler.add_worker(&worker);
        threads.emplace_back([&scheduler, &worker] {
            scheduler.enqueue_worker(&worker);
            for (worker.wait(); worker.ready; worker.wait()) {
                InnerTask *task = nullptr;
                bool is_data_task = false;
                worker.get_task(&task, &is_data_task);
                const Step &step = *static_cast<Step *>(task->get_py_task());
                step.cue->meet(step.company);
                step.baton->touch();
                scheduler.task_cleanup(&worker, task, Task::RUNAHEAD);
            }
        });
    }
    Baton baton;
    Cue cue;
    std::vector<Step> steps(count);
    for (size_t at = 0; at < count; ++at) {
        Step &step = steps[at];
        step.baton = &baton, step.cue = &cue, step.company = is_chain ? 0 : 2;
        step.task.set_scheduler(&scheduler);
        step.task.add_device_req(&cpu, 0, 0);
        if (is_chain && at > 0) {
            step.task.queue_dependency(&steps[at - 1].task);
        }
        scheduler.spawn_task(&step.task);
    }
    TaskBarrier barrier;
    barrier.add_task(&steps.back().task);
    barrier.wait();
    if (is_chain) {
        baton.pass(static_cast<long>(count));
    }
    for (InnerWorker &worker : workers) {
        worker.stop();
    }
    for (std::thread &thread : threads) {
        thread.join();
    }
}

} // namespace

TEST(parla_tasks_hand_over) { run_steps(200, true); }

RACE(parla_tasks_with_no_edge) { run_steps(2, false); }
