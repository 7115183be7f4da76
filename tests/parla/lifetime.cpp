// Stopping, deleting and going wrong: nothing hangs in silence, and nothing dangles.
#include "host.hpp"

#include <algorithm>

TEST(a_host_that_joins_under_its_lock_always_gets_out) {
    const Complaints complaints;
    for (int round = 0; round < 200; ++round) {
        Host host;
        for (int i = 0; i < round % 3; ++i) {
            host.spawn(host.job("task"));
        }
    }
    CHECK_EQ(complaints.text(), "");
}

TEST(several_failing_tasks_may_each_stop_the_scheduler) {
    const Complaints complaints;
    for (int round = 0; round < 100; ++round) {
        Host host(3);
        for (int i = 0; i < 4; ++i) {
            Job &task = host.job("raises");
            task.add_device_req(&host.cpu, 20, 0);
            task.body = [](Job &) { return Then::raise; };
            host.spawn(task);
        }
        host.finish();
        eventually([&] { return host.cpu.query_reserved_resource(Resource::Memory) == 64; });
    }
}

TEST(without_a_run_thread_the_callback_comes_once_after_the_flag) {
    Stepper host;
    static int calls = 0;
    host.scheduler.set_py_scheduler(&host.scheduler);
    host.scheduler.set_stop_callback([](void *scheduler) {
        CHECK(!static_cast<InnerScheduler *>(scheduler)->should_run);
        ++calls;
    });
    InnerTask task;
    host.scheduler.spawn_task(&task);
    host.scheduler.decrease_num_active_tasks();
    std::thread([&] { host.step(); }).join();
    host.scheduler.stop();
    host.scheduler.run();
    CHECK_EQ(calls, 1);
}

TEST(a_stop_outlasts_remove_task) {
    InnerWorker worker;
    worker.stop();
    worker.remove_task();
    worker.wait();
    CHECK(!worker.ready);
}

TEST(a_barrier_wait_ends_when_the_scheduler_stops) {
    const Complaints complaints;
    Host host;
    Job &failing = host.job("failing"), &dependent = host.job("dependent");
    TaskBarrier counted(1);
    std::thread waiter([&] { counted.wait(); });
    failing.body = [](Job &) { return Then::raise; };
    host.spawn(dependent, {&failing});
    host.spawn(failing);
    wait_for({&failing, &dependent, &host.job("never spawned")});
    waiter.join();
    wait_for({&host.job("made afterwards"), &host.spawn(host.job("spawned afterwards"))});
    CHECK_EQ(dependent.runs, 0);
    CHECK_CONTAINS(complaints.text(), "'failing'");
    CHECK_CONTAINS(complaints.text(), "'spawned afterwards'");
}

TEST(a_barrier_wait_outlasts_the_stop_of_another_scheduler) {
    Host host;
    Job &task = host.job("late");
    std::thread waiter([&] { wait_for({&task}); });
    Host().finish();
    host.spawn(task);
    waiter.join();
    CHECK_EQ(task.runs, 1);
}

TEST(a_barrier_waits_for_its_notification_whatever_schedulers_came_and_went) {
    TaskBarrier counted(1);
    InnerTask task;
    counted.add_task(&task);
    Host().finish();
    std::make_unique<Stepper>().reset();
    std::atomic<bool> is_notified{false};
    std::thread waiter([&] {
        counted.wait();
        CHECK(is_notified.load());
    });
    std::this_thread::sleep_for(20ms);
    CHECK(!task.get_complete());
    Stepper host;
    host.scheduler.spawn_task(&task);
    host.step();
    host.scheduler.decrease_num_active_tasks();
    CHECK_EQ(counted.num_incomplete_tasks, 1);
    is_notified = true;
    counted.notify();
    waiter.join();
}

TEST(a_task_that_waits_for_a_barrier_lends_out_its_vcus) {
    Host host;
    Job &parent = host.job("parent"), &child = host.job("child");
    parent.add_device_req(&host.cpu, 0, 1000);
    child.add_device_req(&host.cpu, 0, 1000);
    parent.body = [&](Job &) {
        wait_for({&host.spawn(child)});
        return Then::finish;
    };
    host.spawn(parent);
    host.finish();
    CHECK(parent.has_result && child.has_result);
}

TEST(bad_requests_are_refused_by_name_and_hold_nothing_up) {
    const Complaints complaints;
    Host host;
    CPUDevice stranger(5, 64, 1000, nullptr);
    InnerPArray array(nullptr, 1, 1, nullptr, nullptr, 3);
    const std::pair<const char *, std::function<void(Job &)>> cases[] = {
        {"65 bytes", [&](Job &task) { task.add_device_req(&host.cpu, 65, 0); }},
        {"1001 VCUs", [&](Job &task) { task.add_device_req(&host.cpu, 0, 1001); }},
        {"negative", [&](Job &task) { task.add_device_req(&host.cpu, -1, 0); }},
        {"DeviceManager", [&](Job &task) { task.add_device_req(&stranger, 0, 0); }},
        {"DeviceManager", [&](Job &task) { task.add_device_req(nullptr, 0, 0); }},
        {"do not match", [&](Job &task) { task.begin_arch_req_addition(); }},
        {"do not match", [&](Job &task) { task.end_multidev_req_addition(); }},
        {"slot 1", [&](Job &task) { task.add_parray(&array, IN, 1); }},
        {"slot -1", [&](Job &task) { task.add_parray(&array, IN, -1); }},
        {"access mode", [&](Job &task) { task.add_parray(&array, 3, 0); }},
        {"itself", [&](Job &task) { task.queue_dependency(&task); }},
    };
    for (const auto &[cause, spoil] : cases) {
        const size_t seen = complaints.text().size();
        Job &task = host.job("two\nlines"), &dependent = host.job("dependent");
        host.spawn(dependent, {&task});
        spoil(task);
        host.spawn(task);
        const std::string line = complaints.text().substr(seen);
        CHECK_CONTAINS(line, "task 'two\\nlines'");
        CHECK_CONTAINS(line, cause);
        CHECK_EQ(line.find('\n'), line.size() - 1);
        wait_for({&task, &dependent});
        CHECK_EQ(task.runs + dependent.runs, 0);
    }
}

TEST(bad_arguments_give_a_line_each_and_change_nothing) {
    const Complaints complaints;
    Stepper host;
    InnerScheduler &scheduler = host.scheduler;
    InnerTask task, other;
    InnerPArray array(nullptr, 1, 1, nullptr, nullptr, 3);
    task.queue_dependency(nullptr);
    task.add_parray(nullptr, IN, 0);
    task.set_state(8);
    scheduler.spawn_task(nullptr);
    scheduler.enqueue_worker(nullptr);
    scheduler.reserve_parray(&array, 3);
    CHECK(!scheduler.get_parray_state(3, 1));
    host.manager.register_device(&host.cpu);
    scheduler.task_cleanup(&host.worker, &task, Task::RUNAHEAD);
    scheduler.spawn_task(&task);
    scheduler.task_cleanup(&host.worker, &other, Task::RUNAHEAD);
    TaskBarrier(-1).wait();
    CHECK_EQ(CPUDevice(0, static_cast<size_t>(-5), 1, nullptr).query_reserved_resource(Resource::Memory), 0);
    CHECK_EQ(complaints.lines(), 12);
    CHECK(host.step() == &task);
}

TEST(a_second_spawn_throws_and_the_task_runs_once) {
    const Complaints complaints;
    Host host;
    Job &task = host.spawn(host.job("twice"));
    std::string thrown;
    try {
        host.spawn(task, {&host.job("never spawned")});
    } catch (const std::runtime_error &error) {
        thrown = error.what();
    }
    host.finish();
    CHECK_CONTAINS(thrown, "'twice'");
    CHECK(task.runs == 1 && complaints.has("'twice'") && complaints.lines() == 1);
}

TEST(a_cycle_is_named_once_and_ended) {
    const Complaints complaints;
    Host host;
    Job &hen = host.job("hen"), &egg = host.job("egg");
    host.spawn(hen, {&egg});
    host.spawn(egg, {&hen});
    host.finish();
    CHECK(complaints.has("deadlock") && complaints.has("'hen'") && complaints.has("'egg'"));
    CHECK(complaints.lines() == 1 && hen.runs + egg.runs == 0);
}

TEST(a_memory_stall_is_named_and_ended) {
    const Complaints complaints;
    Host host;
    Job &parent = host.job("parent"), &child = host.job("child");
    parent.add_device_req(&host.cpu, 40, 0);
    child.add_device_req(&host.cpu, 40, 0);
    parent.body = [&](Job &) {
        wait_for({&host.spawn(child)});
        return Then::finish;
    };
    host.spawn(parent);
    host.finish();
    CHECK(complaints.has("'child'") && complaints.has("40 bytes"));
}

TEST(a_standstill_is_named_and_can_be_mended) {
    const Complaints complaints;
    Host host(1);
    Job &missing = host.job("missing"), &absent = host.job("absent");
    Job &dependent = host.spawn(host.job("dependent"), {&missing});
    std::thread waiter([&] { wait_for({&absent}); });
    eventually(
        [&] { return complaints.has("'missing' has not been spawned") && complaints.has("'absent'"); });
    host.spawn(missing);
    host.spawn(absent);
    waiter.join();
    host.finish();
    CHECK_EQ(dependent.runs, 1);
}

TEST(a_deleted_task_never_reaches_a_worker_or_a_list) {
    const Complaints complaints;
    Stepper host;
    auto assigned = std::make_unique<InnerTask>("assigned", 0, nullptr);
    auto queued = std::make_unique<InnerTask>("queued", 0, nullptr);
    auto unspawned = std::make_unique<InnerTask>("unspawned", 0, nullptr);
    auto running = std::make_unique<InnerTask>();
    InnerTask orphan, dependent;
    orphan.queue_dependency(unspawned.get());
    dependent.queue_dependency(running.get());
    for (InnerTask *task : {assigned.get(), queued.get(), running.get(), &orphan, &dependent}) {
        host.scheduler.spawn_task(task);
    }
    queued.reset();
    assigned.reset();
    unspawned.reset();
    InnerTask *taken = host.take();
    CHECK(taken == running.get());
    running.reset();
    host.scheduler.task_cleanup(&host.worker, taken, Task::RUNAHEAD);
    CHECK(host.step() == &dependent && dependent.get_dependencies().empty());
    CHECK(host.scheduler.get_num_active_tasks() == 1 && complaints.lines() == 3);
    CHECK(complaints.has("'assigned'") && complaints.has("'queued'") && complaints.has("'unspawned'"));
}

TEST(a_deleted_worker_leaves_its_task_to_another) {
    Machine machine;
    InnerScheduler scheduler(&machine.manager);
    auto leaving = std::make_unique<InnerWorker>();
    InnerWorker staying;
    InnerTask task;
    scheduler.enqueue_worker(leaving.get());
    scheduler.spawn_task(&task);
    scheduler.enqueue_worker(&staying);
    leaving.reset();
    CHECK(staying.task == &task && task.instance == 0);
    scheduler.task_cleanup(&staying, &task, Task::RUNAHEAD);
}

TEST(a_data_task_that_its_worker_never_took_is_made_anew) {
    Machine machine;
    InnerScheduler scheduler(&machine.manager);
    InnerPArray array(nullptr, 1, 1, nullptr, nullptr, 3);
    auto leaving = std::make_unique<InnerWorker>();
    InnerWorker staying;
    InnerTask task;
    task.add_parray(&array, IN, 0);
    scheduler.enqueue_worker(leaving.get());
    scheduler.spawn_task(&task);
    scheduler.enqueue_worker(&staying);
    leaving.reset();
    CHECK(staying.task->is_data_task() && task.get_dependencies() == std::vector<void *>{staying.task});
}

TEST(objects_can_be_deleted_in_any_order_with_work_in_flight) {
    const Complaints complaints;
    int order[] = {0, 1, 2, 3, 4, 5, 6, 7};
    int permutation = 0;
    do {
        // Every 37th order: a prime, so that each object comes in each place.
        if (permutation++ % 37 != 0) {
            continue;
        }
        auto device = std::make_shared<CPUDevice>(0, 64, 1000, nullptr);
        auto manager = std::make_shared<DeviceManager>();
        manager->register_device(device.get());
        auto scheduler = std::make_shared<InnerScheduler>(manager.get());
        auto array = std::make_shared<InnerPArray>(nullptr, 1, 1, nullptr, nullptr, 1);
        auto worker = std::make_shared<InnerWorker>();
        auto barrier = std::make_shared<InnerTaskSpace>();
        auto first = std::make_shared<InnerTask>(), second = std::make_shared<InnerTask>();
        first->add_device_req(device.get(), 40, 500);
        second->add_parray(array.get(), IN, 0);
        second->queue_dependency(first.get());
        barrier->add_tasks({1, 2}, {first.get(), second.get()});
        scheduler->enqueue_worker(worker.get());
        scheduler->spawn_task(first.get());
        scheduler->spawn_task(second.get());
        std::shared_ptr<void> objects[] = {std::move(device), std::move(manager), std::move(scheduler),
                                           std::move(array),  std::move(worker),  std::move(barrier),
                                           std::move(first),  std::move(second)};
        for (const int index : order) {
            objects[index].reset();
        }
    } while (std::next_permutation(std::begin(order), std::end(order)));
    CHECK(!complaints.has("internal"));
}

TEST(tasks_and_arrays_outlive_their_scheduler) {
    InnerPArray array(nullptr, 1, 1, nullptr, nullptr, 3);
    Job earlier("earlier");
    earlier.add_parray(&array, OUT, 0);
    Host().spawn(earlier);
    Host host;
    Job &later = host.job("later");
    later.add_parray(&array, IN, 0);
    host.spawn(later, {&earlier});
    host.finish();
    CHECK(earlier.has_result && later.has_result);
}

TEST(a_spawn_is_refused_by_name_while_the_thread_records_a_graph) {
    const Complaints complaints;
    Host host;
    Job &job = host.job("job");
    auto spawn = [&] { host.scheduler.spawn_task(&job); };
    const auto step = [](void *own) { return (*static_cast<decltype(spawn) *>(own))(), TUTTI_OK; };
    tutti_scheduler *scheduler = nullptr;
    tutti_graph *graph = nullptr;
    CHECK_OK(tutti_scheduler_create(nullptr, &scheduler));
    CHECK_OK(tutti_graph_record(scheduler, step, &spawn, nullptr, &graph));
    CHECK_OK(tutti_graph_run(graph, 1, nullptr, 0, nullptr, nullptr));
    CHECK_OK(tutti_graph_destroy(graph));
    CHECK_OK(tutti_scheduler_destroy(scheduler));
    CHECK_CONTAINS(complaints.text(), "InnerScheduler::spawn_task cannot be replayed");
    CHECK_EQ(job.runs, 0);
    wait_for({&host.spawn(job)});
    CHECK_EQ(job.runs, 1);
}
