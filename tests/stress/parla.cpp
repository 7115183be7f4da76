// A host that uses the Parla headers as Parla's Python layer does, beside the round's other schedulers.
#include "features.hpp"

#include "include/runtime.hpp"

namespace stress {

constexpr uint64_t DEVICE_BYTES = 64, DEVICE_VCUS = 1000;

struct Job : InnerTask {
    Job(const std::string &name, Random random) : InnerTask(name, 0, nullptr), random(random) {
        set_py_task(this);
    }

    Random random;
    std::vector<Job *> after;
    /// An older job that its first body awaits.
    Job *awaited = nullptr;
    uint64_t bytes = 0, vcus = 0;
    std::atomic<uint32_t> runs{0};
    std::atomic<bool> is_done{false};
};

struct Parla {
    explicit Parla(Round &round) : round(round), workers(1 + round.random.below(3)) {
        for (Device *device : devices) {
            manager.register_device(device);
        }
        scheduler = std::make_unique<InnerScheduler>(&manager);
        scheduler->set_num_workers(static_cast<int>(workers.size()));
        scheduler->set_py_scheduler(this);
        scheduler->set_stop_callback([](void *host) {
            for (InnerWorker &worker : static_cast<Parla *>(host)->workers) {
                worker.stop();
            }
        });
        array.set_size(8);
        for (InnerWorker &worker : workers) {
            worker.set_scheduler(scheduler.get());
            scheduler->add_worker(&worker);
            threads.emplace_back([this, &worker] { work(worker); });
        }
        threads.emplace_back([this] { scheduler->run(); });
    }

    Job *pick(Random &random) {
        const std::lock_guard lock(mutex);
        return jobs.empty() ? nullptr
                            : jobs[jobs.size() - 1 - random.below(std::min<size_t>(jobs.size(), 8))].get();
    }

    void spawn(Random &random) {
        auto job = std::make_unique<Job>("job", random.fork());
        job->set_scheduler(scheduler.get());
        job->set_priority(static_cast<int>(random.below(3)));
        for (uint32_t count = random.below(3); count > 0; --count) {
            if (Job *other = pick(random)) {
                job->queue_dependency(job->after.emplace_back(other));
            }
        }
        job->awaited = random.one_in(6) ? pick(random) : nullptr;
        job->bytes = uint64_t{16} * random.below(5);
        job->vcus = uint64_t{250} * random.below(5);
        job->add_device_req(random.among(devices), static_cast<MemorySz_t>(job->bytes),
                            static_cast<VCU_t>(job->vcus));
        if (random.one_in(3)) {
            job->add_parray(&array, static_cast<int>(random.below(3)), 0);
        }
        scheduler->spawn_task(job.get());
        const std::lock_guard lock(mutex);
        jobs.push_back(std::move(job));
        COUNT("Parla: tasks");
    }

    /// True if it is to be continued.
    bool run(Job &job) {
        const bool is_first = job.runs++ == 0;
        Venue &venue = venues[job.get_assigned_devices().at(0)->get_global_id()];
        REQUIRE((venue.bytes += job.bytes) <= DEVICE_BYTES);
        REQUIRE((venue.vcus += job.vcus) <= DEVICE_VCUS);
        for (const Job *other : job.after) {
            REQUIRE(other->is_done);
        }
        REQUIRE(is_first || job.awaited->is_done);
        dawdle(job.random);
        venue.vcus -= job.vcus;
        maybe_act(round, job.random);
        venue.bytes -= job.bytes;
        if (is_first && job.awaited != nullptr) {
            job.clear_dependencies();
            job.queue_dependency(job.awaited);
            COUNT("Parla: continuations");
            return true;
        }
        REQUIRE(!job.is_done.exchange(true));
        return false;
    }

    void work(InnerWorker &worker) {
        scheduler->enqueue_worker(&worker);
        for (worker.wait(); worker.ready; worker.wait()) {
            InnerTask *task = nullptr;
            bool is_data = false;
            worker.get_task(&task, &is_data);
            if (is_data) {
                scheduler->task_cleanup(&worker, task, Task::RUNAHEAD);
                delete task;
                COUNT("Parla: data tasks");
            } else if (task != nullptr) {
                const int state =
                    run(*static_cast<Job *>(task->get_py_task())) ? Task::RUNNING : Task::RUNAHEAD;
                scheduler->task_cleanup_presync(&worker, task, state);
                scheduler->task_cleanup_postsync(&worker, task, state);
            }
        }
    }

    void finish(bool stops) {
        if (stops) {
            scheduler->stop();
        } else {
            scheduler->decrease_num_active_tasks();
        }
        for (std::thread &thread : threads) {
            thread.join();
        }
        for (const auto &job : jobs) {
            REQUIRE(stops || (job->is_done && job->get_complete()));
        }
        for (Device *device : devices) {
            REQUIRE(device->query_reserved_resource(Resource::Memory) == DEVICE_BYTES);
            REQUIRE(device->query_reserved_resource(Resource::VCU) == DEVICE_VCUS);
        }
    }

    Round &round;
    CPUDevice first{0, DEVICE_BYTES, DEVICE_VCUS, nullptr}, second{1, DEVICE_BYTES, DEVICE_VCUS, nullptr};
    Device *devices[2] = {&first, &second};
    Venue venues[2];
    DeviceManager manager;
    PArrayState state;
    InnerPArray array{this, 1, 1, nullptr, &state, 2};
    std::unique_ptr<InnerScheduler> scheduler;
    std::vector<InnerWorker> workers;
    std::vector<std::thread> threads;
    std::mutex mutex;
    std::vector<std::unique_ptr<Job>> jobs;
};

void add_parla(Round &round) {
    round.parla = std::make_shared<Parla>(round);
    round.disposals.push_back({true, [&round, random = round.random.fork()]() mutable {
                                   round.parla->finish(round.is_abrupt && random.one_in(2));
                                   if (random.one_in(2)) {
                                       round.parla->scheduler = nullptr;
                                   }
                                   round.parla = nullptr;
                               }});
}

void use_parla(Actor &actor) {
    Parla &parla = *actor.round.parla;
    Job *job = parla.pick(actor.random);
    if (job != nullptr && actor.may_wait && actor.random.one_in(12)) {
        TaskBarrier barrier;
        barrier.add_task(job);
        barrier.wait();
        REQUIRE(job->is_done);
        COUNT("Parla: barrier waits");
    } else {
        parla.spawn(actor.random);
    }
}

} // namespace stress
