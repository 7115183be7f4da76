// Which devices a task gets, and the phases that it passes through.
//
// On a scheduler with no worker yet, tasks go as far as they can and then stay there to be looked at.
#include "support.hpp"

namespace {

using Devices = std::vector<tutti_device *>;

constexpr uint32_t IDLE = TUTTI_SCHEDULER_HOST_WORKERS_ONLY;

Devices mapped_to(tutti_scheduler *scheduler, const Options &options) {
    return devices_of(spawn_plain(scheduler, succeed, nullptr, {}, &options));
}

void add(tutti_scheduler *scheduler, const Devices &devices) {
    for (tutti_device *device : devices) {
        CHECK_OK(tutti_scheduler_add_device(scheduler, device));
    }
}

} // namespace

TEST(a_body_gets_its_devices_in_slot_order_with_all_reserved) {
    for (const Way way : WAYS) {
        const Device first, second;
        const Runtime runtime(way, 2);
        const auto body = [&](tutti_context *context) {
            CHECK(device_of(context, 0) == second && device_of(context, 1) == first);
            CHECK_EQ(devices_of(task_of(context)), Devices{second, first});
            CHECK_EQ(usage_of(first).memory_bytes, 10);
            CHECK_EQ(usage_of(second).memory_bytes, 20);
            CHECK_EQ(usage_of(second).vcus, 300);
            CHECK_EQ(usage_of(second).num_tasks, 1);
            CHECK_EQ(state_of(task_of(context)), TUTTI_TASK_STATE_RUNNING);
        };
        const tutti_task task =
            spawn(runtime, body, {}, on(Placement({{need(second, 20, 300), need(first, 10)}})));
        CHECK_OK(outcome(task));
        CHECK(devices_of(task).empty());
    }
}

TEST(without_a_requirement_a_task_runs_on_the_real_cpu) {
    tutti_device *cpu = nullptr;
    CHECK_OK(tutti_device_open(TUTTI_ARCHITECTURE_CPU, 0, &cpu));
    const Scheduler scheduler;
    const auto body = [cpu](tutti_context *context) { CHECK(device_of(context) == cpu); };
    spawn(scheduler, body);
    spawn(scheduler, body, {}, on(Placement()));
    spawn(scheduler, body, {}, on(Placement(nullptr, 1, 1)));
    CHECK_OK(drain(scheduler));
    CHECK_OK(tutti_device_destroy(cpu));
}

TEST(a_scheduler_lists_each_added_device_once) {
    const Device first, second;
    const Scheduler scheduler;
    add(scheduler, {second, first, second});
    tutti_device *listed[3] = {};
    size_t count = 0;
    CHECK_OK(tutti_scheduler_get_devices(scheduler, listed, 3, &count));
    CHECK_EQ(Devices(listed, listed + count), Devices{second, first});
}

TEST(tasks_for_an_architecture_spread_evenly_over_the_devices_that_are_large_enough) {
    const Device a, b, c, small(5);
    const Scheduler scheduler(1, IDLE);
    add(scheduler, {a, small, b, c});
    const Placement any(nullptr, 10);
    for (int i = 0; i < 30; ++i) {
        mapped_to(scheduler, on(any));
    }
    CHECK(usage_of(a).num_tasks == 10 && usage_of(b).num_tasks == 10 && usage_of(c).num_tasks == 10);
}

TEST(a_declared_gpu_takes_the_tasks_for_its_architecture_without_a_driver) {
    tutti_device_options options{};
    options.struct_size = sizeof options;
    options.architecture = TUTTI_ARCHITECTURE_CUDA;
    options.memory_bytes = 100;
    tutti_device *gpu = nullptr;
    CHECK_OK(tutti_device_create(&options, &gpu));
    const Device cpu;
    const Scheduler scheduler;
    add(scheduler, {cpu, gpu});
    tutti_requirement any_gpu = need(nullptr, 100);
    any_gpu.architecture = TUTTI_ARCHITECTURE_CUDA;
    for (int i = 0; i < 4; ++i) {
        const auto body = [gpu](tutti_context *context) { CHECK(device_of(context) == gpu); };
        spawn(scheduler, body, {}, on(Placement({{any_gpu}})));
    }
    CHECK_OK(drain(scheduler));
    CHECK_OK(tutti_device_destroy(gpu));
}

TEST(of_the_alternatives_that_fit_the_least_loaded_is_taken) {
    const Device busy, quiet, small(5);
    const Scheduler scheduler(1, IDLE);
    for (int i = 0; i < 3; ++i) {
        mapped_to(scheduler, on(Placement(busy, 0)));
    }
    CHECK_EQ(mapped_to(scheduler, on(Placement({{need(quiet, 10)}, {need(busy, 10)}, {need(small, 10)}}))),
             Devices{quiet});
    CHECK_EQ(mapped_to(scheduler, on(Placement({{need(busy, 10)}, {need(quiet, 10, 1001)}}))), Devices{busy});
}

TEST(a_task_goes_to_most_of_its_data_whatever_the_load) {
    const Device a, b;
    const Array large(1000), little(10);
    const Scheduler scheduler(1, IDLE);
    add(scheduler, {a, b});
    const Placement any(nullptr, 0);
    CHECK_OK(tutti_array_set_tracked(large, b, 1));
    CHECK_OK(tutti_array_set_tracked(little, a, 1));
    for (int i = 0; i < 5; ++i) {
        CHECK_EQ(
            mapped_to(scheduler, with(on(any), {{large, TUTTI_ACCESS_IN, 0}, {little, TUTTI_ACCESS_IN, 0}})),
            Devices{b});
    }
    const Array slice(large, 100, 10);
    CHECK_EQ(mapped_to(scheduler, with(on(any), {{slice, TUTTI_ACCESS_IN, 0}})), Devices{b});
    CHECK_EQ(mapped_to(scheduler,
                       with(on(Placement({{need(nullptr), need(nullptr)}})), {{large, TUTTI_ACCESS_IN, 0}})),
             Devices{b, a});
}

TEST(a_later_slot_gets_the_device_that_has_its_data) {
    const Device a, b, c;
    const Scheduler scheduler(1, IDLE);
    add(scheduler, {a, b, c});
    const Placement pair({{need(nullptr), need(nullptr)}});
    for (int i = 0; i < 6; ++i) {
        const Array array(1000);
        CHECK_OK(tutti_array_set_tracked(array, c, 1));
        // Load elsewhere makes that device the first slot's favourite too.
        for (int j = 0; j < 4; ++j) {
            mapped_to(scheduler, on(Placement({{need(a), need(b)}})));
        }
        CHECK(mapped_to(scheduler, with(on(pair), {{array, TUTTI_ACCESS_IN, 1}}))[1] == c);
    }
}

TEST(an_earlier_slot_leaves_a_later_one_the_only_device_that_suits_it) {
    const Device small(10), medium(20), large(30);
    const Scheduler scheduler(1, IDLE);
    add(scheduler, {small, medium, large});
    const Placement placement({{need(nullptr, 10), need(nullptr, 20), need(nullptr, 30)}});
    for (int i = 0; i < 6; ++i) {
        CHECK_EQ(mapped_to(scheduler, on(placement)), Devices{small, medium, large});
    }
}

TEST(a_task_keeps_its_placement_as_it_was_when_given) {
    const Device first, second;
    const Scheduler scheduler(1, IDLE);
    const Placement placement(first, 10);
    mapped_to(scheduler, on(placement));
    const tutti_task task = create(nullptr, succeed);
    CHECK_OK(tutti_task_set_placement(task, placement));
    const tutti_requirement better = need(second);
    CHECK_OK(tutti_placement_add_alternative(placement, &better, 1));
    start(scheduler, task);
    CHECK_EQ(devices_of(task), Devices{first});
    CHECK_EQ(mapped_to(scheduler, on(placement)), Devices{second});
}

TEST(each_phase_waits_for_the_dependencies_to_pass_it) {
    const Device device;
    const Array array(1);
    const Scheduler scheduler(1, IDLE);
    const tutti_task gate = create("gate"), first = create("first", succeed);
    CHECK_OK(tutti_task_set_placement(first, Placement(device, 60)));
    const tutti_task task =
        spawn(scheduler, [] {}, {first}, with(on(Placement(device, 10)), {{array, TUTTI_ACCESS_IN, 0}}));
    const auto is_at = [task](tutti_task_state state, tutti_task_readiness readiness) {
        return state_of(task) == state && readiness_of(task) == readiness;
    };
    CHECK(is_at(TUTTI_TASK_STATE_SPAWNED, TUTTI_TASK_READINESS_INITIAL));

    const tutti_task hog = spawn(scheduler, [] {}, {}, on(Placement(device, 60)));
    start(scheduler, first, {gate});
    CHECK(is_at(TUTTI_TASK_STATE_SPAWNED, TUTTI_TASK_READINESS_SPAWNABLE));
    CHECK(devices_of(task).empty());

    start(scheduler, gate);
    CHECK(is_at(TUTTI_TASK_STATE_MAPPED, TUTTI_TASK_READINESS_MAPPABLE));
    CHECK_EQ(usage_of(device).memory_bytes, 60);

    CHECK_OK(tutti_task_cancel(hog));
    CHECK(is_at(TUTTI_TASK_STATE_RESERVED, TUTTI_TASK_READINESS_RESERVABLE));
    CHECK_EQ(usage_of(device).memory_bytes, 70);

    tutti_worker *worker = enqueued_worker(scheduler);
    CHECK_EQ(take(worker), first);
    CHECK_OK(tutti_worker_run_task(worker));
    CHECK(is_at(TUTTI_TASK_STATE_RESERVED, TUTTI_TASK_READINESS_COMPUTE_RUNNABLE));

    CHECK_EQ(transfer_of(take(worker)).owner, task);
    CHECK_OK(tutti_worker_stop(worker));
    CHECK_OK(tutti_worker_run_task(worker));
    CHECK(is_at(TUTTI_TASK_STATE_READY, TUTTI_TASK_READINESS_RUNNABLE));
    CHECK_OK(tutti_worker_destroy(worker));
}

TEST(a_task_reserves_nothing_before_its_predecessors_even_through_a_plain_one) {
    const Device device;
    const Scheduler scheduler(1, IDLE);
    spawn(scheduler, [] {}, {}, on(Placement(device, 60)));
    const tutti_task waiting = spawn(scheduler, [] {}, {}, on(Placement(device, 60)));
    const tutti_task last =
        spawn(scheduler, [] {}, {spawn(scheduler, [] {}, {waiting})}, on(Placement(device, 10)));
    CHECK_EQ(state_of(last), TUTTI_TASK_STATE_SPAWNED);
    CHECK_EQ(usage_of(device).memory_bytes, 60);
}

TEST(the_counters_say_how_many_tasks_are_in_each_state) {
    const Device device;
    const Scheduler scheduler(1, IDLE);
    tutti_worker *worker = enqueued_worker(scheduler);
    CHECK_EQ(counters_of(scheduler).num_idle_host_workers, 1);
    const Placement third(device, 30);
    const tutti_task running = spawn(scheduler, [] {}, {}, on(third));
    const tutti_task ready = spawn(scheduler, [] {}, {}, on(third));
    spawn(scheduler, [] {}, {running}, on(third));
    spawn(scheduler, [] {}, {running}, on(third));
    spawn(scheduler, [] {}, {ready});
    spawn_deferred(scheduler);
    CHECK_OK(tutti_task_cancel(spawn(scheduler, [] {})));
    const tutti_scheduler_counters now = counters_of(scheduler);
    CHECK(now.spawned == 1 && now.mapped == 1 && now.reserved == 1 && now.ready == 1 && now.running == 1);
    CHECK(now.runahead == 1 && now.completed == 1 && now.failed == 1 && now.num_idle_host_workers == 0);
    CHECK_OK(tutti_worker_destroy(worker));
}

TEST(presync_releases_only_dependents_that_synchronize_themselves) {
    const Device device;
    const Scheduler scheduler(1, IDLE);
    const Placement careful(device, 10, 100), eager(device, 10, 100);
    CHECK_OK(tutti_placement_set_synchronization(eager, TUTTI_SYNCHRONIZATION_USER));
    int payload = 0;
    tutti_worker *worker = enqueued_worker(scheduler);
    const tutti_task first = spawn_for_host(scheduler, &payload, {}, on(eager));
    const tutti_task later = spawn_for_host(scheduler, &payload, {first}, on(careful));
    const tutti_task plain = spawn_for_host(scheduler, &payload, {first});
    const tutti_task ahead = spawn_for_host(scheduler, &payload, {first}, on(eager));
    tutti_worker *other = enqueued_worker(scheduler);

    CHECK_EQ(take(worker), first);
    CHECK_OK(tutti_worker_task_presync(worker));
    CHECK_EQ(state_of(first), TUTTI_TASK_STATE_RUNAHEAD);
    CHECK_EQ(take(other), ahead);
    CHECK_EQ(usage_of(device).vcus, 200);
    CHECK_OK(tutti_worker_task_cleanup(other, 0, nullptr));
    CHECK_STATUS(tutti_worker_wait(other, 0), TUTTI_TIMEOUT);
    CHECK_STATUS(tutti_task_wait(first, 0), TUTTI_TIMEOUT);

    CHECK_OK(tutti_worker_task_cleanup(worker, 5, "the kernel faulted"));
    CHECK_STATUS(outcome(first), TUTTI_TASK_FAILED);
    CHECK_STATUS(outcome(later), TUTTI_DEPENDENCY_FAILED);
    CHECK_STATUS(outcome(plain), TUTTI_DEPENDENCY_FAILED);
    CHECK_OK(tutti_worker_destroy(worker));
    CHECK_OK(tutti_worker_destroy(other));
}

TEST(a_continued_task_gives_everything_back_and_passes_every_phase_again) {
    const Device device;
    Counter moves{0};
    const Array array(1, count_run, &moves);
    const Scheduler scheduler(1);
    const tutti_task gate = create("gate");
    const auto body = [&](tutti_context *context) {
        CHECK_EQ(moves, instance_of(context) + 1);
        CHECK(device_of(context) == device);
        return instance_of(context) < 2 ? tutti_context_continue_after(context, nullptr, &gate, 1) : 0;
    };
    const tutti_task task =
        spawn(scheduler, body, {}, with(on(Placement(device, 100, 1000)), {{array, TUTTI_ACCESS_INOUT, 0}}));
    until([&] { return state_of(task) == TUTTI_TASK_STATE_SPAWNED && usage_of(device).num_tasks == 0; });
    CHECK(usage_of(device).memory_bytes == 0 && usage_of(device).vcus == 0);
    CHECK(devices_of(task).empty());
    start(scheduler, gate);
    CHECK_OK(outcome(task));
    CHECK_EQ(moves, 3);
}
