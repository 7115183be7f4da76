// Requests that are refused, and objects that are destroyed while in use.
#include "support.hpp"

#include <algorithm>

namespace {

tutti_status try_spawn(tutti_scheduler *scheduler, Options options) {
    options.drop = [](void *) { CHECK(false); };
    return tutti_spawn(scheduler, must_not_run, nullptr, nullptr, 0, &options, nullptr);
}

tutti_status try_add(tutti_placement *placement, const Requirements &slots) {
    return tutti_placement_add_alternative(placement, slots.data(), slots.size());
}

} // namespace

TEST(a_request_that_can_never_fit_is_refused_with_the_reason) {
    const Device device(64 * MIB, "stage");
    const Array array(1);
    const Scheduler scheduler;
    CHECK_OK(tutti_scheduler_add_device(scheduler, device));
    const auto refused = [&](const Options &options, const char *reason) {
        CHECK_ERROR(try_spawn(scheduler, options), TUTTI_INVALID_ARGUMENT, reason);
        CHECK_EQ(num_active(scheduler), 1);
    };
    refused(on(Placement(device, 65 * MIB), "tuba"),
            "'tuba' can never run: it needs 68157440 bytes of device 'stage', which has 67108864");
    refused(on(Placement(nullptr, 0, 1001)), "1001 VCUs of device 'stage', which has 1000");
    refused(on(Placement({{need(nullptr), need(nullptr)}})), "2 different devices");
    refused(on(Placement({{need(device), need(device)}})), "2 different devices");
    refused(with(on(Placement(device, 0)), {{array, TUTTI_ACCESS_IN, 1}}), "slot 1");
    refused(with({}, {{array, TUTTI_ACCESS_IN, UINT32_MAX}}), "slot 4294967295");

    uint32_t gpus = 0;
    CHECK_OK(tutti_device_get_count(TUTTI_ARCHITECTURE_CUDA, &gpus));
    tutti_requirement gpu = need(nullptr, INT64_MAX);
    gpu.architecture = TUTTI_ARCHITECTURE_CUDA;
    refused(on(Placement({{gpu}})), gpus == 0 ? "there is no CUDA device" : "bytes");
    CHECK(!is_tracked(array, device));
    CHECK_OK(outcome(spawn(scheduler, [] {}, {}, on(Placement(device, 64 * MIB, 1000)))));
}

TEST(a_refused_task_can_be_placed_anew_but_a_spawned_one_cannot) {
    const Device device;
    const Array array(1);
    const Scheduler scheduler;
    const tutti_task task = create("tuba", succeed), gate = create();
    CHECK_OK(tutti_task_set_placement(task, Placement(device, 101)));
    CHECK_ERROR(tutti_scheduler_spawn_task(scheduler, task), TUTTI_INVALID_ARGUMENT, "'tuba' can never run");
    CHECK_EQ(state_of(task), TUTTI_TASK_STATE_CREATED);
    CHECK_OK(tutti_task_set_placement(task, Placement(device, 100)));
    start(scheduler, task, {gate});
    for (int round = 0; round < 2; ++round) {
        CHECK_ERROR(tutti_scheduler_spawn_task(scheduler, task), TUTTI_INVALID_STATE, "'tuba'");
        CHECK_ERROR(tutti_task_set_placement(task, nullptr), TUTTI_INVALID_STATE, "'tuba'");
        CHECK_ERROR(tutti_task_add_array(task, array, TUTTI_ACCESS_IN, 0), TUTTI_INVALID_STATE, "'tuba'");
        if (round == 0) {
            start(scheduler, gate);
            CHECK_OK(outcome(task));
        }
    }
}

TEST(a_bad_requirement_leaves_the_placement_as_it_was) {
    const Device device;
    const Placement placement;
    CHECK_ERROR(try_add(placement, {need(device, 1), need(nullptr, -5)}), TUTTI_INVALID_ARGUMENT, "-5");
    CHECK_ERROR(try_add(placement, {need(device, 1, -1)}), TUTTI_INVALID_ARGUMENT, "-1");
    CHECK_ERROR(try_add(placement, {need(device, -7, 1)}), TUTTI_INVALID_ARGUMENT, "-7");
    CHECK_ERROR(try_add(placement, {}), TUTTI_INVALID_ARGUMENT, "not 0");
    CHECK_ERROR(try_add(placement, Requirements(257, need(nullptr))), TUTTI_INVALID_ARGUMENT, "256");
    tutti_requirement odd = need(nullptr);
    odd.architecture = 77;
    CHECK_ERROR(try_add(placement, {odd}), TUTTI_INVALID_ARGUMENT, "77");
    odd = need(device);
    odd.struct_size = 0;
    CHECK_ERROR(try_add(placement, {odd}), TUTTI_INVALID_ARGUMENT, "struct_size");
    CHECK_STATUS(try_add(placement, {need(device), odd}), TUTTI_INVALID_ARGUMENT);
    CHECK_ERROR(tutti_placement_set_synchronization(placement, 4), TUTTI_INVALID_ARGUMENT, "4");

    const Scheduler scheduler;
    const auto body = [&](tutti_context *context) { CHECK(device_of(context) != device); };
    CHECK_OK(outcome(spawn(scheduler, body, {}, on(placement))));
}

TEST(the_limits_on_alternatives_and_arrays_are_named) {
    const Device device;
    const Array array(1);
    const Placement placement(std::vector<Requirements>(4096, {need(device)}));
    CHECK_ERROR(try_add(placement, {need(device)}), TUTTI_INVALID_ARGUMENT, "4096");
    const Scheduler scheduler;
    const std::vector<tutti_access> uses(65'537, {array, TUTTI_ACCESS_IN, 0});
    CHECK_ERROR(try_spawn(scheduler, with({}, uses)), TUTTI_INVALID_ARGUMENT, "65536");

    const tutti_task task = create(nullptr, succeed);
    for (int i = 0; i < 65'536; ++i) {
        CHECK_OK(tutti_task_add_array(task, array, TUTTI_ACCESS_IN, 0));
    }
    CHECK_ERROR(tutti_task_add_array(task, array, TUTTI_ACCESS_IN, 0), TUTTI_INVALID_ARGUMENT, "65536");
    start(scheduler, task);
    CHECK_OK(outcome(task));
}

TEST(bad_slices_modes_and_slots_are_refused) {
    const Array array(100);
    const Scheduler scheduler;
    tutti_array *slice = nullptr;
    CHECK_ERROR(tutti_array_slice(array, 90, 11, &slice), TUTTI_INVALID_ARGUMENT,
                "'score', which has 100 bytes");
    CHECK_STATUS(tutti_array_slice(array, UINT64_MAX, 2, &slice), TUTTI_INVALID_ARGUMENT);
    CHECK(slice == nullptr);
    CHECK_ERROR(try_spawn(scheduler, with({}, {{array, 3, 0}})), TUTTI_INVALID_ARGUMENT, "tutti_access_mode");
    CHECK_STATUS(tutti_task_add_array(create(), array, -1, 0), TUTTI_INVALID_ARGUMENT);
    const auto body = [](tutti_context *context) {
        tutti_device *device = nullptr;
        CHECK_ERROR(tutti_context_get_device(context, 1, &device), TUTTI_INVALID_ARGUMENT, "slot 1");
    };
    spawn(scheduler, body);
    spawn(scheduler, body, {}, on(Placement()));
    CHECK_OK(drain(scheduler));
}

TEST(null_and_unknown_objects_are_refused) {
    const Device device;
    const Array array(1);
    const Placement placement;
    const Scheduler scheduler;
    const tutti_task task = create();
    Options no_accesses;
    no_accesses.num_accesses = 1;
    for (const tutti_status status : {
             tutti_placement_create(nullptr),
             tutti_placement_add_alternative(placement, nullptr, 1),
             try_add(nullptr, {need(device)}),
             tutti_placement_set_synchronization(nullptr, 0),
             tutti_scheduler_add_device(scheduler, nullptr),
             tutti_scheduler_add_device(nullptr, device),
             tutti_scheduler_get_devices(scheduler, nullptr, 1, nullptr),
             tutti_scheduler_get_counters(scheduler, nullptr),
             tutti_device_get_usage(device, nullptr),
             tutti_array_declare(nullptr, nullptr),
             tutti_array_slice(array, 0, 1, nullptr),
             tutti_array_set_size(nullptr, 1),
             tutti_array_set_host(nullptr, nullptr),
             tutti_array_set_tracked(array, nullptr, 1),
             tutti_array_get_presence(nullptr, device, nullptr, nullptr),
             tutti_task_add_array(task, nullptr, TUTTI_ACCESS_IN, 0),
             tutti_task_get_devices(task, nullptr, 1, nullptr),
             tutti_task_get_readiness(task, nullptr),
             tutti_task_get_transfer(task, nullptr),
             tutti_worker_task_presync(nullptr),
             try_spawn(scheduler, no_accesses),
         }) {
        CHECK_STATUS(status, TUTTI_INVALID_ARGUMENT);
    }
    auto *not_a_device = reinterpret_cast<tutti_device *>(+array);
    for (const tutti_status status : {
             try_add(placement, {need(not_a_device)}),
             tutti_scheduler_add_device(scheduler, not_a_device),
             tutti_array_set_tracked(array, not_a_device, 1),
             try_spawn(scheduler, on(reinterpret_cast<tutti_placement *>(+device))),
             tutti_task_set_placement(12345, placement),
             tutti_task_add_array(0, array, TUTTI_ACCESS_IN, 0),
             tutti_task_get_devices(12345, nullptr, 0, nullptr),
         }) {
        CHECK_STATUS(status, TUTTI_INVALID_HANDLE);
    }
    tutti_worker *worker = enqueued_worker(scheduler);
    CHECK_STATUS(tutti_worker_task_presync(worker), TUTTI_INVALID_STATE);
    CHECK_OK(tutti_worker_destroy(worker));
}

TEST(objects_can_be_destroyed_in_every_order_while_a_task_needs_them) {
    const tutti_task_fn mover = [](void *moves, tutti_context *context) {
        const tutti_transfer transfer = transfer_of(task_of(context));
        CHECK(is_tracked(transfer.access.array, transfer.device));
        return count_run(moves, context);
    };
    int order[] = {0, 1, 2, 3, 4, 5};
    do {
        Counter moves{0};
        Scheduler scheduler(1);
        tutti_device_options options{};
        options.struct_size = sizeof options;
        options.flags = TUTTI_DEVICE_SIMULATED;
        tutti_device *device = nullptr;
        CHECK_OK(tutti_device_create(&options, &device));
        CHECK_OK(tutti_scheduler_add_device(scheduler, device));
        const auto *placement = new Placement(nullptr, 10, 10);
        const auto *whole = new Array(8, mover, &moves);
        const auto *slice = new Array(*whole, 0, 4);
        const tutti_task gate = create();
        const auto body = [](tutti_context *context) { CHECK_EQ(usage_of(device_of(context)).vcus, 10); };
        const tutti_task task =
            spawn(scheduler, body, {gate}, with(on(*placement), {{*slice, TUTTI_ACCESS_IN, 0}}));
        bool opened = false, destroyed = false;
        for (const int step : order) {
            if (step == 0) {
                CHECK_OK(tutti_device_destroy(device));
            } else if (step == 1) {
                delete placement;
            } else if (step == 2 || step == 3) {
                delete (step == 2 ? whole : slice);
            } else if (step == 4) {
                scheduler.destroy();
                destroyed = true;
            } else if (!destroyed) {
                start(scheduler, gate);
                opened = true;
            }
        }
        CHECK_STATUS(outcome(task), opened ? TUTTI_OK : TUTTI_CANCELLED);
        CHECK_EQ(moves, opened ? 1 : 0);
        CHECK_OK(tutti_task_release(gate));
    } while (std::next_permutation(std::begin(order), std::end(order)));
}
