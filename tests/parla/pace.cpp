// Workers that leave brief tasks to one of them, and come back.
#include "host.hpp"

#include <list>

namespace {

/// Two workers with no threads of their own, and a backlog of empty tasks.
struct Pair : Stepper {
    Pair() {
        scheduler.enqueue_worker(&other);
        scheduler.spawn_wait();
    }

    Pair(const Pair &) = delete;
    Pair &operator=(const Pair &) = delete;
    ~Pair() { scheduler.stop(); }

    void top_up() {
        const std::lock_guard<std::mutex> lock(owning);
        tasks.remove_if([](InnerTask &task) { return task.get_complete(); });
        while (scheduler.get_num_active_tasks() < 6) {
            scheduler.spawn_task(&tasks.emplace_back());
        }
    }

    /// Runs the task of one of the workers, with enough behind it for both.
    void run(InnerWorker &runner) {
        top_up();
        InnerTask *task = nullptr;
        bool is_data = false;
        runner.wait();
        runner.get_task(&task, &is_data);
        CHECK(task != nullptr);
        scheduler.task_cleanup(&runner, task, Task::RUNAHEAD);
    }

    /// Has two threads take turns until a worker has been left without a task, and returns that one.
    InnerWorker &until_one_steps_aside() {
        while (true) {
            run(worker);
            if (!worker.ready) {
                return worker;
            }
            std::thread([this] { run(other); }).join();
            if (!other.ready) {
                return other;
            }
        }
    }

    std::mutex owning;
    std::list<InnerTask> tasks;
    InnerWorker other;
};

/// One device and one worker, after so many empty tasks that further ones go round the planner.
struct Rush {
    Rush() {
        manager.register_device(&cpu);
        scheduler.enqueue_worker(&worker);
        scheduler.spawn_wait();
        for (int i = 0; i < 300; ++i) {
            const InnerTask *task = spawn(nullptr);
            CHECK(step() == task);
        }
    }

    InnerTask *spawn(InnerTask *dependency, MemorySz_t memory = 0, int priority = 0) {
        InnerTask *task = tasks.emplace_back(std::make_unique<InnerTask>()).get();
        task->add_device_req(&cpu, memory, 0);
        task->set_priority(priority);
        if (dependency != nullptr) {
            task->queue_dependency(dependency);
        }
        scheduler.spawn_task(task);
        return task;
    }

    InnerTask *step(int state = Task::RUNAHEAD) {
        InnerTask *task = nullptr;
        bool is_data = false;
        CHECK(worker.ready);
        worker.wait();
        worker.get_task(&task, &is_data);
        CHECK(task->assigned_devices == std::vector<Device *>{&cpu});
        scheduler.task_cleanup(&worker, task, state);
        return task;
    }

    CPUDevice cpu{0, 64, 1000, nullptr};
    DeviceManager manager;
    InnerScheduler scheduler{&manager};
    InnerWorker worker;
    std::vector<std::unique_ptr<InnerTask>> tasks;
};

} // namespace

TEST(a_worker_that_has_stepped_aside_comes_back_in_its_wait) {
    Pair pair;
    InnerWorker &aside = pair.until_one_steps_aside();
    CHECK_EQ(pair.scheduler.get_num_running_tasks(), 1);
    CHECK(pair.scheduler.get_num_ready_tasks() > 0);
    aside.wait();
    CHECK(pair.worker.ready && pair.other.ready);
}

TEST(a_worker_that_has_stepped_aside_and_never_waits_is_recalled) {
    Pair pair;
    pair.until_one_steps_aside();
    pair.scheduler.activate();
    CHECK(pair.worker.ready && pair.other.ready);
}

TEST(a_recall_in_the_middle_of_a_clean_up_loses_no_worker) {
    Pair pair;
    std::atomic<bool> is_over{false};
    std::thread recaller([&] {
        while (!is_over) {
            pair.scheduler.activate();
        }
    });
    const auto work = [&](InnerWorker &runner) {
        for (int i = 0; i < 5'000; ++i) {
            pair.run(runner);
            while (!runner.ready) {
                pair.top_up();
                pair.scheduler.activate();
            }
        }
    };
    std::thread second(work, std::ref(pair.other));
    work(pair.worker);
    second.join();
    is_over = true;
    recaller.join();
    CHECK_EQ(pair.scheduler.get_num_running_tasks(), 2);
}

TEST(a_worker_comes_back_while_brief_tasks_never_run_out) {
    Pair pair;
    InnerWorker &aside = pair.until_one_steps_aside();
    InnerWorker &lead = &aside == &pair.worker ? pair.other : pair.worker;
    std::thread waiter([&] { aside.wait(); });
    while (!aside.ready) {
        pair.run(lead);
    }
    waiter.join();
    CHECK_EQ(pair.scheduler.get_num_running_tasks(), 2);
}

TEST(a_worker_that_has_stepped_aside_can_be_stopped) {
    Pair pair;
    InnerWorker &aside = pair.until_one_steps_aside();
    std::thread waiter([&] { aside.wait(); });
    pair.scheduler.stop();
    aside.stop();
    waiter.join();
    CHECK_EQ(pair.scheduler.get_num_running_tasks(), 0);
}

TEST(workers_that_one_thread_steps_never_step_aside) {
    Pair pair;
    for (int i = 0; i < 500; ++i) {
        pair.run(i % 2 == 0 ? pair.worker : pair.other);
        CHECK(pair.worker.ready && pair.other.ready);
    }
}

TEST(tasks_that_need_each_other_get_all_workers_after_brief_ones) {
    constexpr int workers = 4, rounds = 20;
    std::atomic<int> arrived{0};
    Host host(workers);
    for (int round = 1; round <= rounds; ++round) {
        for (int i = 0; i < 400; ++i) {
            host.spawn(host.job("brief"));
            if (i % 100 == 0) {
                host.scheduler.spawn_wait();
            }
        }
        for (int i = 0; i < workers; ++i) {
            Job &task = host.job("meets the others");
            task.body = [&arrived, round](Job &) {
                ++arrived;
                eventually([&] { return arrived >= round * workers; });
                return Then::finish;
            };
            host.spawn(task);
        }
    }
    host.finish();
    CHECK_EQ(arrived.load(), rounds * workers);
}

TEST(spawn_wait_returns_while_brief_tasks_never_run_out) {
    std::atomic<bool> has_returned{false};
    Host host;
    Job &endless = host.job("endless");
    endless.body = [&](Job &task) { return has_returned ? Then::finish : task.await({}); };
    host.scheduler.spawn_wait();
    host.spawn(endless);
    eventually([&] { return endless.runs > 100; });
    host.scheduler.spawn_wait();
    has_returned = true;
    host.finish();
    CHECK(endless.get_complete());
}

TEST(tasks_in_a_rush_keep_their_states_edges_and_devices) {
    Rush rush;
    InnerTask unspawned;
    InnerTask *first = rush.spawn(nullptr), *second = rush.spawn(first), *third = rush.spawn(second);
    InnerTask *early = rush.spawn(&unspawned), *large = rush.spawn(third, 64);
    CHECK(first->get_state() == Task::RUNNING && third->get_state() == Task::RESERVED);
    CHECK(third->get_status() == Task::RESERVABLE && third->get_num_unmapped_dependencies() == 0);
    CHECK(third->get_assigned_devices() == std::vector<Device *>{&rush.cpu});
    CHECK(early->get_state() == Task::SPAWNED);

    first->queue_dependency(early);
    CHECK(rush.step(Task::RUNNING) == first);
    CHECK(first->get_state() == Task::SPAWNED && !rush.worker.ready);
    rush.scheduler.spawn_task(&unspawned);
    for (const InnerTask *expected : {&unspawned, early, first, second, third, large}) {
        CHECK(rush.step() == expected);
    }
    CHECK_EQ(rush.cpu.query_reserved_resource(Resource::Memory), 64);
    CHECK_EQ(rush.scheduler.get_num_active_tasks(), 1);
}

TEST(tasks_in_a_rush_keep_their_priorities_and_counts) {
    Rush rush;
    InnerTask *first = rush.spawn(nullptr);
    InnerTask *low = rush.spawn(nullptr, 0, -1), *plain = rush.spawn(nullptr),
              *high = rush.spawn(first, 0, 2);
    InnerTask *planned = rush.spawn(nullptr, 64, 1);
    CHECK_EQ(rush.scheduler.get_num_running_tasks(), 1);
    CHECK_EQ(rush.scheduler.get_num_ready_tasks(), 3);
    CHECK(low->get_status() == Task::RUNNABLE && high->get_num_blocking_dependencies() == 1);
    for (const InnerTask *expected : {first, high, planned, plain, low}) {
        CHECK(rush.step() == expected);
    }
}

TEST(tasks_in_a_rush_that_become_ready_together_keep_their_order) {
    Rush rush;
    InnerTask *first = rush.spawn(nullptr);
    for (const InnerTask *expected : {first, rush.spawn(first), rush.spawn(first), rush.spawn(first)}) {
        CHECK(rush.step() == expected);
    }
}

TEST(a_cycle_in_a_rush_is_reported) {
    const Complaints complaints;
    Rush rush;
    InnerTask *first = rush.spawn(nullptr), *second = rush.spawn(first);
    second->set_name("second");
    first->queue_dependency(second);
    rush.step(Task::RUNNING);
    eventually([&] {
        rush.scheduler.activate();
        return complaints.has("deadlock");
    });
    CHECK(complaints.has("second") && first->get_complete() && second->get_complete());
}

TEST(a_stop_ends_the_tasks_of_a_rush) {
    Rush rush;
    InnerTask *running = rush.spawn(nullptr), *ready = rush.spawn(nullptr), *waiting = rush.spawn(running);
    rush.scheduler.stop();
    CHECK(running->get_complete() && ready->get_complete() && waiting->get_complete());
}
