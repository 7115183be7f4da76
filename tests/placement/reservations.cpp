// Memory and VCUs: who gets them, when they come back, and what is said when they never will.
#include "support.hpp"

#include <cstring>
#include <future>

namespace {

/// Counts the tasks that are inside it at once.
struct Crowd {
    Closure visit(int most) {
        return [this, most] {
            CHECK(++inside <= most);
            nap(20);
            --inside;
            ++visits;
        };
    }

    Counter inside{0}, visits{0};
};

/// Holds memory, but no worker, until it is completed.
tutti_task spawn_hog(tutti_scheduler *scheduler, tutti_device *device, uint64_t bytes) {
    const tutti_task task = spawn(
        scheduler, [](tutti_context *context) { return tutti_context_defer(context); }, {},
        on(Placement(device, bytes), "hog"));
    until_state(task, TUTTI_TASK_STATE_RUNAHEAD);
    return task;
}

void complete(tutti_task task) {
    CHECK_OK(tutti_task_complete(task, 0, nullptr));
    CHECK_OK(outcome(task));
}

/// A body that spawns a child and waits for it.
Closure parent_of(const tutti_placement *child) {
    return [child](tutti_context *context) {
        return outcome(spawn(scheduler_of(context), [] {}, {}, on(child, "child")));
    };
}

} // namespace

TEST(tasks_that_do_not_fit_together_run_in_turn) {
    for (const Way way : WAYS) {
        const Device device(64 * MIB);
        Crowd crowd;
        const Runtime runtime(way, 3);
        for (int i = 0; i < 100; ++i) {
            spawn(runtime, crowd.visit(1), {}, on(Placement(device, 40 * MIB)));
        }
        CHECK_OK(drain(runtime));
        CHECK_EQ(crowd.visits, 100);
    }
}

TEST(vcus_limit_how_many_run_at_once_across_schedulers) {
    const Device device;
    Crowd crowd;
    const Runtime own(Way::Own, 3), pulling(Way::Pull, 3);
    for (int i = 0; i < 100; ++i) {
        spawn(i % 2 == 0 ? own : pulling, crowd.visit(2), {}, on(Placement(device, 0, 400)));
    }
    CHECK_OK(drain(own));
    CHECK_OK(drain(pulling));
    CHECK_EQ(crowd.visits, 100);
}

TEST(a_task_that_waits_for_vcus_keeps_back_none_that_needs_no_vcus) {
    const Device device;
    const Scheduler scheduler(3);
    Holder first(scheduler, on(Placement(device, 0, 600)));
    first.until_running();
    const tutti_task large = spawn(scheduler, [] {}, {}, on(Placement(device, 0, 1000)));
    until([&] {
        return tutti_task_wait(large, 0) == TUTTI_TIMEOUT &&
               std::strstr(tutti_last_error(), "VCUs") != nullptr;
    });
    const Holder overtaker(scheduler, on(Placement(device, 0, 200)));
    overtaker.until_running();
    first.let_go();
    CHECK_OK(outcome(first.task));
    // The large one now lacks only what its overtaker holds.
    const tutti_task barred = spawn(scheduler, [] {}, {}, on(Placement(device, 0, 1)));
    CHECK_OK(outcome(spawn(scheduler, [] {}, {}, on(Placement(device, 0, 0)))));
    CHECK_STATUS(tutti_task_wait(barred, BRIEFLY), TUTTI_TIMEOUT);
}

TEST(tasks_that_fit_together_run_together) {
    const Device device;
    const Scheduler scheduler(2);
    const Placement half(device, 50, 500);
    const Holder first(scheduler, on(half)), second(scheduler, on(half));
    first.until_running();
    second.until_running();
}

TEST(a_failure_in_one_chain_lets_the_others_have_the_device) {
    for (const Way way : WAYS) {
        const Device device;
        Counter runs{0};
        const Runtime runtime(way, 2);
        const Placement whole(device, 100, 1000);
        for (int chain = 0; chain < 4; ++chain) {
            Tasks last;
            for (int step = 0; step < 5; ++step) {
                const auto body = [&runs, fails = chain == 1 && step == 2] { return ++runs, int{fails}; };
                last = {spawn(runtime, body, last, on(whole))};
            }
        }
        CHECK_STATUS(drain(runtime), TUTTI_TASK_FAILED);
        CHECK_EQ(runs, 18);
    }
}

TEST(cancelling_gives_back_a_reservation_and_a_place_in_line) {
    const Device device;
    const Scheduler scheduler(1);
    const tutti_task hog = spawn_hog(scheduler, device, 60);
    const tutti_task early = spawn(scheduler, [] {}, {hog}, on(Placement(device, 40)));
    const tutti_task queued = spawn(scheduler, [] {}, {}, on(Placement(device, 100)));
    const tutti_task last = spawn(scheduler, [] {}, {}, on(Placement(device, 100)));
    CHECK_EQ(usage_of(device).memory_bytes, 100);
    CHECK_OK(tutti_task_cancel(early));
    CHECK_EQ(usage_of(device).memory_bytes, 60);
    CHECK_OK(tutti_task_cancel(queued));
    CHECK_OK(tutti_task_cancel(hog));
    CHECK_OK(outcome(last));
}

TEST(all_devices_of_a_task_are_reserved_together) {
    const Device a, b;
    const Scheduler scheduler(4);
    const tutti_task hog = spawn_hog(scheduler, b, 1);
    Crowd crowd;
    const Placement forward({{need(a, 100, 1000), need(b, 100, 1000)}});
    const Placement backward({{need(b, 100, 1000), need(a, 100, 1000)}});
    for (int i = 0; i < 40; ++i) {
        spawn(scheduler, crowd.visit(1), {}, on(i % 2 == 0 ? forward : backward));
    }
    CHECK_EQ(usage_of(a).memory_bytes, 0);
    CHECK_OK(outcome(spawn(scheduler, [] {}, {}, on(Placement(a, 100)))));
    complete(hog);
    CHECK_OK(drain(scheduler));
}

TEST(a_small_task_passes_one_that_does_not_fit) {
    const Device device;
    const Scheduler scheduler(2);
    const Holder holder(scheduler, on(Placement(device, 60, 600)));
    holder.until_running();
    spawn(scheduler, [] {}, {}, on(Placement(device, 60), "large", 1));
    spawn(scheduler, [] {}, {}, on(Placement(device, 0, 600), "wide", 1));
    for (int i = 0; i < 10; ++i) {
        CHECK_OK(outcome(spawn(scheduler, [] {}, {}, on(Placement(device, 40, 400)))));
    }
}

TEST(a_stream_of_small_tasks_does_not_starve_a_large_one) {
    for (const bool memory : {true, false}) {
        const Device a, b;
        const Scheduler scheduler(4);
        const auto share = [memory](tutti_device *device, uint64_t percent) {
            return memory ? need(device, percent) : need(device, 0, 10 * percent);
        };
        const Placement on_a({{share(a, 40)}}), on_b({{share(b, 40)}});
        Holder first(scheduler, on(on_a));
        first.until_running();
        const tutti_task large = spawn(scheduler, [] {}, {}, on(Placement({{share(a, 100), share(b, 100)}})));
        until_others_sleep();
        Holder second(scheduler, on(on_a));
        second.until_running();
        first.let_go();
        CHECK_OK(outcome(first.task));

        // There is room for these, but the large task now lacks only what one that overtook it holds.
        for (const tutti_placement *small : {+on_a, +on_b}) {
            spawn(scheduler, [large] { CHECK_OK(tutti_task_wait(large, 0)); }, {}, on(small));
        }
        until_others_sleep();
        second.let_go();
        CHECK_OK(drain(scheduler));
    }
}

TEST(priorities_order_the_waiters_for_memory_and_for_vcus) {
    for (const Way way : {Way::Own, Way::Pull}) {
        for (const bool memory : {true, false}) {
            const Device device;
            Order order;
            const Runtime runtime(way, 2);
            const Placement whole(device, memory ? 100 : 0, memory ? 0 : 1000);
            Holder holder(runtime, on(whole));
            holder.until_running();
            for (const char letter : {'c', 'a', 'e', 'b', 'd'}) {
                spawn(runtime, order.step(letter), {}, on(whole, nullptr, 'c' - letter));
            }
            until_others_sleep();
            holder.let_go();
            CHECK_OK(drain(runtime));
            CHECK_EQ(order.letters, "abcde");
        }
    }
}

TEST(a_higher_priority_takes_the_memory_of_a_task_that_has_not_started) {
    for (const bool behind_a_task : {false, true}) {
        const Device device;
        Order order;
        const Scheduler scheduler(1);
        Holder holder(scheduler, on(Placement(device, 0)));
        holder.until_running();
        for (const char letter : {'e', 'c', 'a', 'd', 'b'}) {
            spawn(scheduler, order.step(letter), behind_a_task ? Tasks{holder.task} : Tasks{},
                  on(Placement(device, 60), nullptr, 'c' - letter));
        }
        holder.let_go();
        CHECK_OK(drain(scheduler));
        CHECK_EQ(order.letters, "abcde");
    }
}

TEST(a_waiting_task_gives_back_its_vcus_and_keeps_its_memory) {
    for (const Way way : WAYS) {
        const Device device;
        const Runtime runtime(way, 2);
        const auto child = [&] { CHECK_EQ(usage_of(device).memory_bytes, 100); };
        const auto parent = [&] {
            CHECK_OK(outcome(spawn(runtime, child, {}, on(Placement(device, 40, 1000)))));
            CHECK_EQ(usage_of(device).vcus, 1000);
            const Barrier barrier({}, 1);
            spawn(runtime, [&] { return tutti_barrier_notify(barrier); }, {}, on(Placement(device, 0, 1000)));
            CHECK_OK(tutti_barrier_wait(barrier, TUTTI_FOREVER));
            CHECK_EQ(usage_of(device).vcus, 1000);
        };
        spawn(runtime, parent, {}, on(Placement(device, 60, 1000)));
        CHECK_OK(drain(runtime));
    }
}

TEST(a_successor_gives_up_its_memory_for_an_awaited_child) {
    const Device device;
    const Scheduler scheduler(1);
    const Placement half(device, 50);
    Plug plug(scheduler);
    const tutti_task parent = spawn(scheduler, parent_of(half), {}, on(half));
    CHECK_EQ(state_of(spawn(scheduler, [] {}, {parent}, on(half))), TUTTI_TASK_STATE_RESERVED);
    plug.pull();
    CHECK_OK(drain(scheduler));
}

TEST(a_successor_gives_up_its_memory_for_a_continuation) {
    const Device device;
    const Scheduler scheduler(1);
    const Placement whole(device, 100);
    const auto body = [&](tutti_context *context) {
        const tutti_task child = spawn(scheduler, [] {}, {}, on(whole));
        return instance_of(context) < 3 ? tutti_context_continue_after(context, nullptr, &child, 1) : 0;
    };
    Plug plug(scheduler);
    spawn(scheduler, [] {}, {spawn(scheduler, body, {}, on(whole))}, on(whole));
    plug.pull();
    CHECK_OK(drain(scheduler));
}

TEST(a_child_goes_before_siblings_of_its_parent_that_would_leave_it_no_room) {
    for (const Way way : {Way::Own, Way::Pull}) {
        const Device device;
        const Runtime runtime(way, 1);
        const Placement half(device, 50, 1000);
        for (int i = 0; i < 20; ++i) {
            spawn(runtime, parent_of(half), {}, on(half));
        }
        CHECK_OK(drain(runtime));
    }
}

TEST(a_child_that_cannot_fit_beside_its_waiting_parent_is_a_deadlock) {
    for (const Way way : WAYS) {
        const Device device(100, "stage");
        const Runtime runtime(way, 2);
        const Placement most(device, 60);
        const tutti_task parent = spawn(runtime, parent_of(most), {}, on(most, "parent"));
        CHECK_ERROR(outcome(parent), TUTTI_DEADLOCK, "'parent'");
        CHECK_CONTAINS(tutti_last_error(), "'child' needs 60 bytes of device 'stage'");
        CHECK_STATUS(drain(runtime), TUTTI_DEADLOCK);
        CHECK_OK(outcome(spawn(runtime, [] {}, {}, on(most))));
    }
}

TEST(a_deadlock_that_was_hidden_behind_another_is_found_too) {
    const Device a, b;
    const Scheduler scheduler(2);
    const Barrier both({}, 2);
    const auto spawn_parent = [&](tutti_device *device, const tutti_placement *child) {
        const auto body = [&, child] {
            CHECK_OK(tutti_barrier_notify(both));
            CHECK_OK(tutti_barrier_wait(both, TUTTI_FOREVER));
            return outcome(spawn(scheduler, [] {}, {}, on(child)));
        };
        return spawn(scheduler, body, {}, on(Placement(device, 60)));
    };
    const Placement on_a(a, 60), on_both({{need(a, 60), need(b, 60)}});
    for (const tutti_task parent : {spawn_parent(a, on_a), spawn_parent(b, on_both)}) {
        CHECK_STATUS(outcome(parent), TUTTI_DEADLOCK);
    }
    CHECK_STATUS(drain(scheduler), TUTTI_DEADLOCK);
}

TEST(such_a_child_moves_to_another_device_if_it_may) {
    const Device a, b;
    const Array array(1000);
    const Scheduler scheduler(1);
    CHECK_OK(tutti_array_set_tracked(array, a, 1));
    const auto parent = [&] {
        const auto child = [&](tutti_context *context) { CHECK(device_of(context) == b); };
        const Placement either({{need(a, 60)}, {need(b, 60)}});
        return outcome(spawn(scheduler, child, {}, with(on(either), {{array, TUTTI_ACCESS_IN, 0}})));
    };
    CHECK_OK(outcome(spawn(scheduler, parent, {}, on(Placement(a, 60)))));
}

TEST(memory_that_may_still_come_back_is_no_deadlock_and_a_timeout_names_it) {
    const Device device(100, "stage");
    const Scheduler scheduler(1);
    const tutti_task hog = spawn_hog(scheduler, device, 50);
    const Placement third(device, 30);
    const tutti_task parent = spawn(scheduler, parent_of(third), {}, on(third));
    until_others_sleep();
    CHECK_ERROR(tutti_task_wait(parent, BRIEFLY), TUTTI_TIMEOUT,
                "'child' waits for 30 bytes of device 'stage', where 80 of 100 are in use");
    complete(hog);
    CHECK_OK(outcome(parent));
}

TEST(a_cycle_of_placed_tasks_is_named) {
    const Device device;
    const Scheduler scheduler(1);
    const Placement placement(device, 10);
    const tutti_task hen = create("hen", must_not_run);
    CHECK_OK(tutti_task_set_placement(hen, placement));
    start(scheduler, hen, {spawn(scheduler, [] {}, {hen}, on(placement, "egg"))});
    CHECK_ERROR(drain(scheduler), TUTTI_DEADLOCK, "'egg'");
    CHECK_CONTAINS(tutti_last_error(), "'hen'");
}

TEST(a_continuation_after_a_placed_dependent_is_a_deadlock) {
    const Device device;
    const Scheduler scheduler(1);
    const Placement placement(device, 10);
    Plug plug(scheduler);
    tutti_task egg = 0;
    const auto body = [&](tutti_context *context) {
        return tutti_context_continue_after(context, nullptr, &egg, 1);
    };
    egg = spawn(scheduler, [] {}, {spawn(scheduler, body, {}, on(placement, "hen"))}, on(placement, "egg"));
    plug.pull();
    CHECK_ERROR(drain(scheduler), TUTTI_DEADLOCK, "'egg'");
}

TEST(the_only_host_worker_can_wait_for_a_child_whose_memory_a_queued_task_has) {
    const Device device;
    const Runtime runtime(Way::Pull, 1);
    const Placement most(device, 60);
    const auto parent = [&] {
        spawn(runtime, [] {}, {}, on(most));
        return outcome(spawn(runtime, [] {}, {}, on(most)));
    };
    CHECK_OK(outcome(spawn(runtime, parent)));
    CHECK_OK(drain(runtime));
}

TEST(the_only_host_worker_can_wait_through_a_plain_task_for_what_a_queued_task_has) {
    for (const bool is_memory : {false, true}) {
        const Device device;
        const Runtime runtime(Way::Pull, 1);
        const Scheduler own(2);
        const Placement most(device, is_memory ? 60 : 0, is_memory ? 0 : 600);
        Holder holder(own, on(most));
        holder.until_running();
        spawn(runtime, [] {}, {}, on(most));
        const auto parent = [&] {
            const tutti_task needy = spawn(own, [] {}, {}, on(most));
            holder.let_go();
            return outcome(spawn(own, [] {}, {needy}));
        };
        CHECK_OK(outcome(spawn(runtime, parent)));
        CHECK_OK(drain(runtime));
    }
}

TEST(the_only_host_worker_gets_its_vcus_back_from_an_awaited_task_that_is_queued) {
    const Device device;
    const Runtime runtime(Way::Pull, 1);
    const Scheduler own(2);
    const Placement most(device, 0, 600);
    Holder holder(own, on(most));
    holder.until_running();
    tutti_task queued = 0;
    const auto parent = [&] {
        spawn(own, [&] { return outcome(queued); });
        return outcome(spawn(own, [] { nap(20'000); }));
    };
    const tutti_task first = spawn(runtime, parent, {}, on(most));
    queued = spawn(runtime, [] {}, {}, on(most));
    // Both have been taken by the worker, and now stand in line for the VCUs.
    CHECK_OK(outcome(spawn(runtime, [] {})));
    holder.let_go();
    CHECK_OK(outcome(first));
    CHECK_OK(drain(own));
}

TEST(a_task_gets_its_vcus_back_when_all_spare_threads_are_in_use) {
    const Device device;
    const Scheduler scheduler(1, 0, 1);
    const Placement whole(device, 0, 1000);
    const tutti_task gate = create();
    spawn(scheduler, [&] { return outcome(gate); });
    const auto parent = [&] {
        // It takes the VCUs, and then needs the only worker for the work on its stream.
        const auto enqueue = [](tutti_context *context) {
            tutti_stream *stream = nullptr;
            CHECK_OK(tutti_context_get_stream(context, 0, &stream));
            return tutti_stream_add_callback(stream, [](void *, tutti_status) { return 0; }, nullptr);
        };
        CHECK_STATUS(outcome(spawn(scheduler, enqueue, {}, on(whole))), TUTTI_OUT_OF_RESOURCES);
    };
    CHECK_OK(outcome(spawn(scheduler, parent, {}, on(whole))));
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
    CHECK_OK(tutti_task_release(gate));
}

TEST(a_task_whose_host_worker_was_stopped_does_not_keep_its_vcus_from_others) {
    for (const bool is_destroyed : {false, true}) {
        const Device device;
        Scheduler scheduler(1);
        const Placement most(device, 0, 600);
        tutti_worker *workers[2] = {};
        for (tutti_worker *&worker : workers) {
            CHECK_OK(tutti_worker_create(scheduler, nullptr, &worker));
        }
        Options hosted, placed = on(most);
        hosted.host_task = placed.host_task = &scheduler;
        const tutti_task waiter = is_destroyed ? 0 : spawn_plain(scheduler, nullptr, nullptr, {}, &hosted);
        CHECK_OK(is_destroyed ? TUTTI_OK : tutti_worker_enqueue(workers[0]));
        CHECK_OK(tutti_worker_enqueue(workers[1]));
        const tutti_task orphan = spawn_plain(scheduler, nullptr, nullptr, {}, &placed);
        CHECK_OK(tutti_worker_destroy(workers[1]));
        const tutti_task needy = spawn(scheduler, [] {}, {}, on(most));
        if (!is_destroyed) {
            for (const tutti_task expected : {waiter, orphan}) {
                tutti_task task = 0;
                CHECK_OK(tutti_worker_wait(workers[0], TUTTI_FOREVER));
                CHECK_OK(tutti_worker_get_task(workers[0], &task, nullptr));
                CHECK_EQ(task, expected);
                CHECK_OK(outcome(needy));
                CHECK_OK(tutti_worker_task_cleanup(workers[0], 0, nullptr));
            }
        }
        scheduler.destroy();
        CHECK_OK(outcome(needy));
        CHECK_STATUS(outcome(orphan), is_destroyed ? TUTTI_CANCELLED : TUTTI_OK);
        CHECK_OK(tutti_worker_destroy(workers[0]));
    }
}

TEST(a_deferred_task_with_no_body_keeps_its_memory_until_it_is_completed) {
    const Device device;
    Scheduler scheduler(1);
    const Placement whole(device, 100, 1000);
    Options options = on(whole, "upload");
    options.flags = TUTTI_TASK_DEFERRED;
    const tutti_task upload = spawn_plain(scheduler, nullptr, nullptr, {}, &options);
    CHECK_EQ(state_of(upload), TUTTI_TASK_STATE_RUNAHEAD);
    const tutti_task next = spawn(scheduler, [] {}, {}, on(whole, nullptr, 1));
    CHECK_STATUS(tutti_task_wait(next, BRIEFLY), TUTTI_TIMEOUT);
    CHECK_ERROR(tutti_task_wait(upload, 0), TUTTI_TIMEOUT, "'upload' awaits its completion");
    scheduler.destroy();
    CHECK_STATUS(outcome(upload), TUTTI_CANCELLED);
    CHECK_OK(outcome(next));
}

TEST(destroy_finishes_tasks_that_stand_in_line_behind_one_that_no_worker_takes) {
    const Device device;
    Scheduler scheduler(1);
    int payload = 0;
    const tutti_task hog = spawn_hog(scheduler, device, 10);
    const tutti_task large = spawn(scheduler, [] {}, {}, on(Placement(device, 100)));
    const tutti_task unserved = spawn_for_host(scheduler, &payload, {}, on(Placement(device, 10)));
    complete(hog);
    const tutti_task small = spawn(scheduler, [] {}, {}, on(Placement(device, 10)));
    scheduler.destroy();
    CHECK_STATUS(outcome(unserved), TUTTI_CANCELLED);
    CHECK_OK(outcome(large));
    CHECK_OK(outcome(small));
}

TEST(destroy_finishes_a_task_whose_vcus_went_to_one_that_no_worker_takes) {
    const Device device;
    Scheduler scheduler(2);
    int payload = 0;
    const Placement whole(device, 0, 1000);
    Holder holder(scheduler, on(whole));
    holder.until_running();
    tutti_worker *worker = enqueued_worker(scheduler);
    const tutti_task unserved = spawn_for_host(scheduler, &payload, {}, on(whole));
    const tutti_task own = spawn(scheduler, [] {}, {}, on(whole));
    CHECK_OK(tutti_worker_destroy(worker));
    holder.let_go();
    scheduler.destroy();
    CHECK_STATUS(outcome(unserved), TUTTI_CANCELLED);
    CHECK_OK(outcome(own));
}

TEST(a_hundred_thousand_waiters_all_run_or_are_all_skipped) {
    for (const int32_t code : {0, 1}) {
        const Device device;
        Counter runs{0};
        const Scheduler scheduler(2);
        const Placement whole(device, 100);
        const Options options = on(whole);
        Tasks last{spawn_hog(scheduler, device, 1)};
        const tutti_task hog = last[0];
        for (int i = 0; i < 100'000; ++i) {
            last[0] = spawn_plain(scheduler, count_run, &runs, code == 0 ? Tasks{} : last, &options);
        }
        CHECK_OK(tutti_task_complete(hog, code, nullptr));
        CHECK_STATUS(drain(scheduler), code == 0 ? TUTTI_OK : TUTTI_TASK_FAILED);
        CHECK_EQ(runs, code == 0 ? 100'000 : 0);
    }
}

TEST(a_body_under_a_launch_callback_gets_its_vcus_back_from_a_task_in_line_for_that_worker) {
    static tutti_worker *worker;
    static tutti_task never;
    const Device device;
    const Scheduler scheduler(2);
    int payload = 0;
    never = create();
    CHECK_OK(tutti_scheduler_set_launch_callback(scheduler, [](void *, void *, void *) {
        CHECK_STATUS(tutti_task_wait(never, BRIEFLY), TUTTI_TIMEOUT);
        CHECK_OK(tutti_worker_task_cleanup(worker, 0, nullptr));
    }));
    worker = enqueued_worker(scheduler);
    const Placement whole(device, 0, 1000), part(device, 0, 200);
    Latch holds;
    std::promise<void> is_in_line;
    const Closure body = [&] {
        holds.open(), is_in_line.get_future().wait();
        spawn_for_host(scheduler, &payload);
    };
    spawn(scheduler, body, {}, on(whole));
    holds.pass();
    const tutti_task queued = spawn_for_host(scheduler, &payload, {}, on(part));
    until_state(spawn(scheduler, [queued] { return outcome(queued); }), TUTTI_TASK_STATE_RUNNING);
    until_others_sleep();
    is_in_line.set_value();
    CHECK_OK(drain(scheduler));
    CHECK_OK(tutti_worker_destroy(worker));
}
