// A host that makes the same calls as Parla's Python layer, in the same order.
#pragma once

#include "include/runtime.hpp"
#include "support/harness.hpp"

#include <unistd.h>

#include <cstdio>
#include <functional>
#include <memory>

/// Polls until the condition holds. The test's time limit is the only one.
template <class Condition> void eventually(Condition condition) {
    while (!condition()) {
        std::this_thread::sleep_for(200us);
    }
}

/// Collects what the library writes to stderr. A failed check still gets through, since it ends the process.
class Complaints {
public:
    Complaints() {
        CHECK(file_ != nullptr && dup2(fileno(file_), STDERR_FILENO) >= 0);
        stderr = fdopen(original_, "w");
        std::setvbuf(stderr, nullptr, _IONBF, 0);
    }

    std::string text() const {
        std::string text(65'536, '\0');
        text.resize(static_cast<size_t>(pread(fileno(file_), text.data(), text.size(), 0)));
        return text;
    }

    bool has(const char *part) const { return text().find(part) != std::string::npos; }

    int lines() const {
        int count = 0;
        for (const char letter : text()) {
            count += letter == '\n' ? 1 : 0;
        }
        return count;
    }

private:
    int original_ = dup(STDERR_FILENO);
    FILE *file_ = std::tmpfile();
};

/// What a body does last.
enum class Then { finish, await, raise };

struct Job : InnerTask {
    explicit Job(const char *label) : InnerTask(label, 0, nullptr) { set_py_task(this); }

    Then await(const std::vector<InnerTask *> &tasks) {
        clear_dependencies();
        for (InnerTask *task : tasks) {
            queue_dependency(task);
        }
        return Then::await;
    }

    std::function<Then(Job &)> body = [](Job &) { return Then::finish; };
    std::function<void()> between_halves = [] {};
    std::atomic<int> runs{0};
    /// Set only after the clean-up, as Parla sets a result.
    std::atomic<bool> has_result{false};
};

/// Three devices of 64 bytes: a CPU and two GPUs.
struct Machine {
    Machine() {
        for (Device *device : {static_cast<Device *>(&cpu), gpu[0].get(), gpu[1].get()}) {
            manager.register_device(device);
        }
    }

    CPUDevice cpu{0, 64, 1000, this};
    std::unique_ptr<Device> gpu[2] = {std::make_unique<CUDADevice>(0, 64, 1000, nullptr),
                                      std::make_unique<GPUDevice>(1, 64, 1000, nullptr)};
    DeviceManager manager;
};

class Host : public Machine {
public:
    InnerScheduler scheduler{&manager};
    std::function<void(InnerDataTask &)> move = [](InnerDataTask &) {};

    explicit Host(int num_workers = 2) : workers_(static_cast<size_t>(num_workers)) {
        scheduler.set_num_workers(num_workers);
        scheduler.set_py_scheduler(this);
        scheduler.set_stop_callback([](void *host) { static_cast<Host *>(host)->on_stop(); });
        for (InnerWorker &worker : workers_) {
            worker.set_scheduler(&scheduler);
            scheduler.add_worker(&worker);
            threads_.emplace_back([this, &worker] { work(worker); });
        }
        runner_ = std::thread([this] { scheduler.run(); });
    }

    Host(const Host &) = delete;
    Host &operator=(const Host &) = delete;

    ~Host() {
        finish();
        runner_.join();
    }

    Job &job(const char *name) {
        const std::lock_guard<std::mutex> lock(owning_);
        return static_cast<Job &>(*tasks_.emplace_back(std::make_unique<Job>(name)));
    }

    Job &spawn(Job &task, const std::vector<InnerTask *> &dependencies = {}) {
        task.set_scheduler(&scheduler);
        for (InnerTask *dependency : dependencies) {
            task.queue_dependency(dependency);
        }
        scheduler.spawn_task(&task);
        return task;
    }

    /// Joins the workers with the lock held that the stop callback needs.
    void finish() {
        if (std::exchange(finished_, true)) {
            return;
        }
        scheduler.decrease_num_active_tasks();
        std::unique_lock<std::mutex> lock(monitor_);
        stopped_.wait(lock, [this] { return !scheduler.should_run; });
        for (std::thread &thread : threads_) {
            thread.join();
        }
    }

private:
    void on_stop() {
        {
            const std::lock_guard<std::mutex> lock(monitor_);
            stopped_.notify_all();
        }
        for (InnerWorker &worker : workers_) {
            worker.stop();
        }
    }

    void work(InnerWorker &worker) {
        scheduler.enqueue_worker(&worker);
        for (worker.wait(); worker.ready; worker.wait()) {
            InnerTask *task = nullptr;
            bool is_data = false;
            worker.get_task(&task, &is_data);
            if (is_data) {
                move(static_cast<InnerDataTask &>(*task));
                task->set_py_task(task);
                scheduler.task_cleanup(&worker, task, Task::RUNAHEAD);
                const std::lock_guard<std::mutex> lock(owning_);
                tasks_.emplace_back(task);
            } else if (!run(worker, *static_cast<Job *>(task->get_py_task()))) {
                return scheduler.stop();
            }
        }
        CHECK(!scheduler.should_run);
    }

    bool run(InnerWorker &worker, Job &task) {
        ++task.runs;
        const Then then = task.body(task);
        if (then == Then::raise) {
            return false;
        }
        const int state = then == Then::await ? Task::RUNNING : Task::RUNAHEAD;
        scheduler.task_cleanup_presync(&worker, &task, state);
        task.between_halves();
        scheduler.task_cleanup_postsync(&worker, &task, state);
        if (then == Then::finish) {
            std::this_thread::yield();
            task.has_result = true;
        }
        return true;
    }

    std::vector<InnerWorker> workers_;
    std::vector<std::thread> threads_;
    std::thread runner_;
    std::mutex monitor_, owning_;
    std::condition_variable stopped_;
    std::vector<std::unique_ptr<InnerTask>> tasks_;
    bool finished_ = false;
};

/// A scheduler with one worker and no thread, which the test steps.
struct Stepper : Machine {
    Stepper() { scheduler.enqueue_worker(&worker); }

    InnerTask *take() {
        InnerTask *task = nullptr;
        bool is_data = false;
        CHECK(worker.ready);
        worker.wait();
        worker.get_task(&task, &is_data);
        CHECK(task == worker.task && is_data == task->is_data_task());
        return task;
    }

    InnerTask *step(int state = Task::RUNAHEAD) {
        InnerTask *task = take();
        scheduler.task_cleanup(&worker, task, state);
        return task;
    }

    InnerScheduler scheduler{&manager};
    InnerWorker worker;
};

inline void wait_for(const std::vector<InnerTask *> &tasks) {
    TaskBarrier barrier;
    barrier.add_tasks(tasks);
    barrier.wait();
}
