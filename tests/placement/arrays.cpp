// Declared arrays: slices, the tracker, and data tasks.
#include "support.hpp"

namespace {

/// A task on `device` that uses one array, and ends when it is completed.
tutti_task spawn_user(tutti_scheduler *scheduler, tutti_device *device, tutti_array *array,
                      tutti_access_mode mode, const Tasks &after = {}) {
    const auto defer = [](tutti_context *context) { return tutti_context_defer(context); };
    return spawn(scheduler, defer, after, with(on(Placement(device, 0)), {{array, mode, 0}}));
}

void complete(tutti_task task) {
    until_state(task, TUTTI_TASK_STATE_RUNAHEAD);
    CHECK_OK(tutti_task_complete(task, 0, nullptr));
}

} // namespace

TEST(a_slice_knows_its_place_in_the_whole) {
    const Array whole(100), part(whole, 20, 50), inner(part, 10, 40);
    uint64_t offset = 0, size = 0;
    CHECK_OK(tutti_array_get_range(inner, &offset, &size));
    CHECK(offset == 30 && size == 40);
    CHECK_OK(tutti_array_set_size(whole, 200));
    CHECK_OK(tutti_array_get_range(whole, nullptr, &size));
    CHECK_EQ(size, 200);
}

TEST(the_tracker_counts_an_array_once_and_takes_no_memory_for_it) {
    const Device device(10), other;
    {
        const Array whole(1000), slice(whole, 0, 10);
        CHECK_OK(tutti_array_set_tracked(whole, device, 0));
        CHECK_OK(tutti_array_set_tracked(whole, device, 1));
        CHECK_OK(tutti_array_set_tracked(whole, device, 1));
        CHECK(is_tracked(slice, device) && !is_tracked(slice, other));
        CHECK_EQ(usage_of(device).tracked_bytes, 1000);
        CHECK_OK(tutti_array_set_tracked(slice, device, 0));
        CHECK(!is_tracked(whole, device));
        CHECK_EQ(usage_of(device).tracked_bytes, 0);

        const Scheduler scheduler;
        const auto body = [&] { CHECK(users_of(slice, device) == 1 && users_of(whole, other) == 0); };
        CHECK_OK(outcome(
            spawn(scheduler, body, {}, with(on(Placement(device, 10)), {{whole, TUTTI_ACCESS_IN, 0}}))));
        CHECK_EQ(users_of(whole, device), 0);
        CHECK_EQ(usage_of(device).tracked_bytes, 1000);
    }
    CHECK_EQ(usage_of(device).tracked_bytes, 0);
}

TEST(a_data_task_tells_a_host_worker_what_to_move) {
    const Device a, b;
    int whole_payload = 0, slice_payload = 0;
    const Array whole(100, nullptr, &whole_payload), slice(whole, 10, 20);
    CHECK_OK(tutti_array_set_host(slice, &slice_payload));
    const Scheduler scheduler(1);
    const tutti_task owner = create("solo", succeed);
    CHECK_OK(tutti_task_add_array(owner, slice, TUTTI_ACCESS_INOUT, 1));
    CHECK_OK(tutti_task_set_placement(owner, Placement({{need(a), need(b)}})));
    start(scheduler, owner);
    CHECK_ERROR(tutti_task_wait(owner, 0), TUTTI_TIMEOUT, "'solo.dm.1' is ready and waits for a host worker");

    tutti_worker *worker = enqueued_worker(scheduler);
    const tutti_task move = take(worker);
    void *payload = nullptr;
    CHECK_OK(tutti_worker_get_task(worker, nullptr, &payload));
    CHECK(payload == &slice_payload);
    const tutti_transfer transfer = transfer_of(move);
    CHECK(transfer.is_data_task == 1 && transfer.owner == owner && transfer.device == b);
    CHECK(transfer.access.array == slice && transfer.access.mode == TUTTI_ACCESS_INOUT &&
          transfer.access.slot == 1);
    CHECK(usage_of(b).copy_engines == 1 && usage_of(a).copy_engines == 0);
    CHECK_EQ(transfer_of(owner).is_data_task, 0);

    CHECK_OK(tutti_worker_task_cleanup(worker, 0, nullptr));
    CHECK_OK(outcome(owner));
    CHECK_EQ(transfer_of(move).is_data_task, 0);
    CHECK_OK(tutti_worker_destroy(worker));
}

TEST(data_moves_early_unless_an_ancestor_uses_it_in_conflict) {
    for (const tutti_access_mode first : {TUTTI_ACCESS_IN, TUTTI_ACCESS_OUT, TUTTI_ACCESS_INOUT}) {
        for (const tutti_access_mode second : {TUTTI_ACCESS_IN, TUTTI_ACCESS_OUT}) {
            for (const int distance : {0, 2, 100}) {
                const Device device;
                Counter moves{0};
                const Array array(8, count_run, &moves), slice(array, 0, 4);
                const Scheduler scheduler(1);
                const tutti_task ancestor = spawn_user(scheduler, device, array, first);
                tutti_task last = ancestor;
                for (int i = 0; i < distance; ++i) {
                    last = spawn(scheduler, [] {}, {last}, on(Placement(device, 0)));
                }
                const tutti_task user = spawn_user(scheduler, device, slice, second, {last});
                until_others_sleep();
                if (first != TUTTI_ACCESS_IN || second != TUTTI_ACCESS_IN) {
                    CHECK_EQ(moves, 1);
                } else if (distance < 100) {
                    CHECK_EQ(moves, 2);
                }
                complete(ancestor);
                complete(user);
                CHECK_OK(drain(scheduler));
                CHECK_EQ(moves, 2);
            }
        }
    }
}

TEST(copy_engines_limit_how_many_data_tasks_run_at_once) {
    const Device device(100, nullptr, 2);
    Counter inside{0};
    const tutti_task_fn mover = [](void *counter, tutti_context *) {
        CHECK(++*static_cast<Counter *>(counter) <= 2);
        nap();
        --*static_cast<Counter *>(counter);
        return 0;
    };
    const Array array(1, mover, &inside);
    const Scheduler scheduler(4);
    const std::vector<tutti_access> uses(30, {array, TUTTI_ACCESS_IN, 0});
    CHECK_OK(outcome(spawn(scheduler, [] {}, {}, with(on(Placement(device, 0)), uses))));
}

TEST(a_failed_move_skips_the_task_that_needed_it) {
    const Device device;
    const Array array(1, [](void *, tutti_context *) { return 9; });
    const Scheduler scheduler;
    const tutti_task task = spawn(
        scheduler, [] { CHECK(false); }, {},
        with(on(Placement(device, 100), "solo"), {{array, TUTTI_ACCESS_IN, 0}}));
    CHECK_ERROR(outcome(task), TUTTI_DEPENDENCY_FAILED, "'solo.dm.0' failed with code 9");
    CHECK_EQ(users_of(array, device), 0);
}

TEST(a_task_that_will_not_run_takes_its_waiting_data_tasks_with_it) {
    for (const bool skipped : {false, true}) {
        const Device device;
        Counter moves{0};
        const Array array(1, count_run, &moves);
        const Scheduler scheduler(1);
        const tutti_task writer = spawn_user(scheduler, device, array, TUTTI_ACCESS_OUT);
        const tutti_task between = spawn(scheduler, [] {}, {writer}, on(Placement(device, 0)));
        const tutti_task reader = spawn_user(scheduler, device, array, TUTTI_ACCESS_IN, {between});
        CHECK_OK(tutti_task_cancel(skipped ? between : reader));
        CHECK_STATUS(outcome(reader), TUTTI_CANCELLED);
        complete(writer);
        CHECK_STATUS(drain(scheduler), TUTTI_CANCELLED);
        CHECK_EQ(moves, 1);
    }
}

TEST(cancelling_a_task_does_not_let_data_move_under_the_writer_before_it) {
    const Device device;
    Counter moves{0};
    const Array array(1, count_run, &moves);
    const Scheduler scheduler(1);
    const Placement anywhere(device, 0);
    const tutti_task writer = spawn_user(scheduler, device, array, TUTTI_ACCESS_OUT);
    const Array other(1);
    const tutti_task slow = spawn_user(scheduler, device, other, TUTTI_ACCESS_OUT);
    const tutti_task cancelled = spawn(scheduler, [] {}, {writer}, on(anywhere));
    const tutti_task doomed = spawn(scheduler, [] {}, {cancelled, slow}, on(anywhere));
    CHECK_OK(tutti_task_cancel(cancelled));
    spawn_user(scheduler, device, array, TUTTI_ACCESS_IN, {doomed});
    until_others_sleep();
    CHECK_EQ(moves, 1);
    complete(slow);
    complete(writer);
    CHECK_STATUS(drain(scheduler), TUTTI_CANCELLED);
}

TEST(a_skipped_task_has_the_outcome_of_its_dependency_and_not_of_what_its_data_task_waited_for) {
    const Device device;
    const Array array(1), other(1), third(1);
    const Scheduler scheduler(1);
    const Placement anywhere(device, 0);
    const tutti_task failing = spawn_user(scheduler, device, other, TUTTI_ACCESS_OUT);
    const tutti_task slow = spawn_user(scheduler, device, third, TUTTI_ACCESS_OUT);
    const tutti_task writer = spawn_user(scheduler, device, array, TUTTI_ACCESS_OUT, {slow});
    const tutti_task between = spawn(scheduler, [] {}, {failing, writer, slow}, on(anywhere));
    const tutti_task reader = spawn_user(scheduler, device, array, TUTTI_ACCESS_IN, {between});
    until_others_sleep();
    CHECK_OK(tutti_task_complete(failing, 7, nullptr));
    CHECK_OK(tutti_task_cancel(writer));
    until_others_sleep();
    complete(slow);
    CHECK_STATUS(outcome(between), TUTTI_DEPENDENCY_FAILED);
    CHECK_ERROR(outcome(reader), TUTTI_DEPENDENCY_FAILED, "code 7");
    CHECK_STATUS(drain(scheduler), TUTTI_TASK_FAILED);
}

TEST(a_task_that_is_moved_to_another_device_while_queued_waits_for_its_data_there) {
    const Device a, b;
    int payload = 0;
    const Array array(1000, nullptr, &payload);
    const Scheduler scheduler(1), hosted(1, TUTTI_SCHEDULER_HOST_WORKERS_ONLY);
    CHECK_OK(tutti_array_set_tracked(array, a, 1));
    const Placement either({{need(b, 60)}, {need(a, 60)}});
    const tutti_task child = spawn(hosted, [] {}, {}, with(on(either), {{array, TUTTI_ACCESS_IN, 0}}));
    tutti_worker *worker = enqueued_worker(hosted);
    CHECK(transfer_of(take(worker)).device == a);
    CHECK_OK(tutti_worker_stop(worker));
    CHECK_OK(tutti_worker_task_cleanup(worker, 0, nullptr));
    CHECK_OK(tutti_worker_destroy(worker));

    spawn(scheduler, [child] { return outcome(child); }, {}, on(Placement(a, 60), "parent", 1));
    until([&] { return devices_of(child)[0] == b; });
    worker = enqueued_worker(hosted);
    CHECK(transfer_of(take(worker)).device == b);
    CHECK_OK(tutti_worker_task_cleanup(worker, 0, nullptr));
    CHECK_EQ(take(worker), child);
    CHECK_OK(tutti_worker_run_task(worker));
    CHECK_OK(drain(scheduler));
    CHECK_OK(tutti_worker_destroy(worker));
}
