// A host that has a thread pool of its own. Tutti starts no thread: it says which job is next through the
// launch callback, and that all is over through the stop callback.
#include <tutti/tutti.hpp>

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace {

/// The host's idea of work, which Tutti knows only by its address: the sum of two other jobs' values.
struct Job {
    const Job *left = nullptr;
    const Job *right = nullptr;
    long value = 0;

    void run() { value += left != nullptr ? left->value + right->value : 0; }
};

class Pool {
public:
    ~Pool() {
        stop();
        join();
    }

    /// Adds a thread, and a worker so that the scheduler hands out one more job at a time.
    void add_thread(tutti::SchedulerRef scheduler) {
        threads_.emplace_back([this] { serve(); });
        Seat &seat = seats_.emplace_back(scheduler);
        seat.worker.enqueue();
    }

    void join() {
        for (; !threads_.empty(); threads_.pop_back()) {
            threads_.back().join();
        }
    }

    /// The launch callback. It is called on whichever thread made the job ready, so it only queues it.
    void launch(void *job, void *seat) noexcept {
        const std::lock_guard lock(mutex_);
        queue_.emplace_back(static_cast<Job *>(job), static_cast<Seat *>(seat));
        changed_.notify_one();
    }

    /// The stop callback.
    void stop() noexcept {
        const std::lock_guard lock(mutex_);
        stopped_ = true;
        changed_.notify_all();
    }

private:
    struct Seat {
        explicit Seat(tutti::SchedulerRef scheduler) : worker(scheduler, this) {}

        tutti::Worker worker;
    };

    void serve() {
        for (;;) {
            std::unique_lock lock(mutex_);
            changed_.wait(lock, [this] { return stopped_ || !queue_.empty(); });
            if (queue_.empty()) {
                return;
            }
            const auto [job, seat] = queue_.front();
            queue_.pop_front();
            // The clean-up may call `launch` or `stop`, which take the lock.
            lock.unlock();
            job->run();
            seat->worker.task_cleanup();
        }
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::pair<Job *, Seat *>> queue_;
    bool stopped_ = false;
    std::deque<Seat> seats_;
    std::vector<std::thread> threads_;
};

} // namespace

int main() try {
    constexpr long leaves = 1024;
    std::vector<Job> jobs(2 * leaves);
    Pool pool;

    tutti::SchedulerOptions options;
    options.flags = TUTTI_SCHEDULER_HOST_WORKERS_ONLY;
    const tutti::Scheduler scheduler(options);
    scheduler.set_host(pool);
    for (int i = 0; i < 4; ++i) {
        pool.add_thread(scheduler);
    }

    // A tree that adds up 1 to 1024. Job i has the children 2i and 2i + 1.
    std::vector<tutti::Task> tasks(jobs.size());
    for (long i = 2 * leaves - 1; i > 0; --i) {
        tutti::TaskOptions task;
        task.host_task = &jobs[i];
        if (i >= leaves) {
            jobs[i].value = i - leaves + 1;
            tasks[i] = scheduler.spawn(nullptr, {}, task);
        } else {
            jobs[i] = {&jobs[2 * i], &jobs[2 * i + 1]};
            tasks[i] = scheduler.spawn(nullptr, {tasks[2 * i], tasks[2 * i + 1]}, task);
        }
    }

    // Without the host's count the scheduler stops after the last job, and that ends the pool's threads.
    scheduler.decrease_num_active_tasks();
    pool.join();
    scheduler.wait();

    std::printf("1 + ... + %ld = %ld, from %zu jobs on the host's threads\n", leaves, jobs[1].value,
                jobs.size() - 1);
    return jobs[1].value == leaves * (leaves + 1) / 2 ? 0 : 1;
} catch (const std::exception &error) {
    std::fprintf(stderr, "host_workers: %s\n", error.what());
    return 1;
}
