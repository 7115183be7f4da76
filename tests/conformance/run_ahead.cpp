// A task enqueues device work and returns. Its dependents start behind that work, and it ends when that does.
#include "conformance/placed.hpp"

#include <memory>

using namespace conformance;

CONFORMANCE(non_blocking_dependents_start_at_once_and_wait_in_stream) {
    const TaskRig rig;
    const tutti_task first = rig.spawn_affine(5, 1, {rig.spawn_held()});
    const tutti_task second = rig.spawn_affine(2, 0, {first});
    check_stalls(second, rig.bodies, 2);
    CHECK_EQ(rig.host.words(), all(0));
    rig.gate.open();
    CHECK_OK(outcome(second));
    CHECK_EQ(rig.host.words(), all(32));
}

CONFORMANCE(a_blocking_task_starts_after_its_dependencies_but_lets_dependents_run_ahead) {
    const TaskRig rig;
    const Gate later(rig, rig.device);
    const auto body = [&](StreamView stream) {
        CHECK_EQ(rig.host.words(), all(3));
        later.hold(stream);
        ++rig.bodies;
    };
    const tutti_task blocking =
        spawn_on(rig.scheduler, Placement({rig.device}, BLOCKING), body, {rig.spawn_held()});
    const tutti_task last = rig.spawn_affine(2, 0, {blocking});
    check_stalls(last, rig.bodies, 0);
    rig.gate.open();
    check_stalls(last, rig.bodies, 2);
    later.open();
    CHECK_OK(outcome(last));
    CHECK_EQ(rig.host.words(), all(6));
}

CONFORMANCE(with_no_synchronization_nothing_runs_ahead_on_either_side) {
    for (const auto &[before, after] : {std::pair(NONE, NON_BLOCKING), std::pair(NON_BLOCKING, NONE)}) {
        const TaskRig rig;
        const tutti_task dependent = rig.spawn_affine(5, 1, {rig.spawn_held(before)}, after);
        check_stalls(dependent, rig.bodies, 0);
        rig.gate.open();
        CHECK_OK(outcome(dependent));
        CHECK_EQ(rig.host.words(), all(16));
    }
}

CONFORMANCE(a_user_task_waits_for_its_dependencies_only_where_it_says) {
    const TaskRig rig;
    const tutti_task held = rig.spawn_held(), unspawned = create();
    const auto body = [&](StreamView stream) {
        rig.affine(stream, rig.host, 1, 100);
        stream.finish();
        CHECK_STATUS(tutti_stream_wait_task(stream, unspawned), TUTTI_INVALID_STATE);
        CHECK_OK(tutti_stream_wait_task(stream, held));
        rig.affine(stream, rig.host, 2, 0);
        ++rig.bodies;
    };
    const tutti_task user = spawn_on(rig.scheduler, Placement({rig.device}, USER), body, {held});
    check_stalls(user, rig.bodies, 1);
    CHECK_EQ(rig.host.words(), all(100));
    rig.gate.open();
    CHECK_OK(outcome(user));
    CHECK_EQ(rig.host.words(), all(206));
    CHECK_OK(tutti_stream_wait_task(rig.stream, held));
    CHECK_OK(tutti_task_release(unspawned));
}

CUDA_CONFORMANCE(a_body_that_waits_for_device_work_ends_no_other_task_on_its_stack) {
    static thread_local bool is_in_waiter = false;
    const TaskRig rig(1);
    const Placement placement({rig.device});
    Counter drops{0};
    for (int round = 0; round < 100; ++round) {
        std::shared_ptr<Counter> witness(&drops, [](Counter *count) {
            CHECK(!is_in_waiter);
            ++*count;
        });
        const tutti_task other =
            spawn_on(rig.scheduler, placement, [&rig, witness = std::move(witness)](StreamView stream) {
                rig.affine(stream, rig.host, 1, 1);
            });
        const auto waiter = [&] {
            is_in_waiter = true;
            CHECK_OK(outcome(rig.spawn_affine(1, 1, {other})));
            CHECK_OK(outcome(rig.spawn_affine(1, 1, {})));
            is_in_waiter = false;
        };
        CHECK_OK(outcome(spawn(rig.scheduler, waiter)));
    }
    CHECK_EQ(drops.load(), 100);
    CHECK_EQ(rig.host.words(), all(300));
}

CONFORMANCE(order_passes_through_tasks_that_enqueue_nothing) {
    const TaskRig rig;
    const Placement ahead({rig.device}), user({rig.device}, USER);
    const tutti_task held = rig.spawn_held();
    const Tasks between{spawn(
                            rig.scheduler, [] {}, {held}, placed(ahead)),
                        spawn_on(rig.scheduler, ahead, [](StreamView) {}, {held}),
                        spawn(
                            rig.scheduler, [] {}, {held}, placed(user)),
                        spawn_plain(rig.scheduler, nullptr, nullptr, {held})};
    const auto body = [&](StreamView stream) {
        stream.callback([&](tutti_status) { CHECK_EQ(rig.host.words(), all(3)); });
    };
    for (const tutti_task task : between) {
        spawn_on(rig.scheduler, ahead, body, {task});
    }
    CHECK_STATUS(tutti_scheduler_wait(rig.scheduler, BRIEFLY), TUTTI_TIMEOUT);
    rig.gate.open();
    CHECK_OK(drain(rig.scheduler));
}

CONFORMANCE(host_dependents_barriers_and_the_scheduler_wait_for_the_device) {
    const TaskRig rig;
    const tutti_task ahead = rig.spawn_affine(5, 1, {rig.spawn_held()});
    const auto on_host = [&] {
        CHECK_EQ(rig.host.words(), all(16));
        ++rig.bodies;
    };
    const tutti_task dependent = spawn(rig.scheduler, on_host, {ahead});
    const Barrier barrier({ahead});
    check_stalls(dependent, rig.bodies, 1);
    CHECK_STATUS(tutti_barrier_wait(barrier, BRIEFLY), TUTTI_TIMEOUT);
    CHECK_STATUS(tutti_scheduler_wait(rig.scheduler, BRIEFLY), TUTTI_TIMEOUT);
    rig.gate.open();
    CHECK_OK(tutti_barrier_wait(barrier, TUTTI_FOREVER));
    CHECK_EQ(rig.host.words(), all(16));
    CHECK_OK(outcome(dependent));
}

CONFORMANCE(outcome_argument_and_memory_settle_when_the_device_work_ends) {
    const TaskRig rig;
    const Device small = Device::with_memory(1000);
    const Placement most({small}, NON_BLOCKING, 600);
    static Counter drops{0};
    Options options = placed(most, "first");
    options.drop = [](void *rig) { drops += static_cast<int>(static_cast<const TaskRig *>(rig)->host[0]); };
    const tutti_task_fn body = [](void *arg, tutti_context *context) {
        const auto &rig = *static_cast<const TaskRig *>(arg);
        rig.gate.hold(stream_of(context));
        rig.affine(stream_of(context), rig.host, 1, 1);
        return 0;
    };
    const tutti_task first = spawn_plain(rig.scheduler, body, const_cast<TaskRig *>(&rig), {}, &options);
    until_state(first, TUTTI_TASK_STATE_RUNAHEAD);
    const tutti_task second = spawn(rig.scheduler, [&] { ++rig.bodies; }, {first}, placed(most));
    check_stalls(second, rig.bodies, 0);
    CHECK_ERROR(tutti_task_wait(first, BRIEFLY), TUTTI_TIMEOUT, "'first'");
    CHECK_EQ(usage_of(small).memory_bytes, 600);
    rig.gate.open();
    CHECK_OK(outcome(first));
    CHECK_EQ(drops, 1);
    CHECK_OK(outcome(second));
    CHECK_OK(drain(rig.scheduler));
    CHECK_EQ(usage_of(small).memory_bytes, 0);
}

CONFORMANCE(bodies_run_at_most_256_tasks_ahead_of_the_device) {
    const TaskRig rig;
    tutti_task last = rig.spawn_held();
    for (int i = 0; i < 600; ++i) {
        last = rig.spawn_affine(1, 1, {last});
    }
    check_stalls(last, rig.bodies, 255);
    rig.gate.open();
    CHECK_OK(outcome(last));
    CHECK_EQ(rig.host.words(), all(603));
}

CONFORMANCE(one_worker_has_64_device_tasks_in_flight) {
    const Rig rig;
    const Scheduler one(1);
    const Event opened(rig.device);
    const Pinned slots(rig.device, 64);
    const Placement placement({rig.device});
    rig.gate.hold(rig.stream);
    rig.stream.record(opened);
    Tasks tasks;
    for (uint32_t i = 0; i < 64; ++i) {
        tasks.push_back(spawn_on(one, placement, [&, i](StreamView stream) {
            stream.wait(opened);
            stream.launch(rig.affine_kernel, 1, {&slots[i], 1U, 1U, i + 1});
        }));
    }
    const size_t num_threads = threads().size();
    for (const tutti_task task : tasks) {
        until_state(task, TUTTI_TASK_STATE_RUNAHEAD);
    }
    CHECK_OK(outcome(spawn_plain(one, succeed)));
    CHECK_EQ(threads().size(), num_threads);
    CHECK(target() != over_double || the_double().pending_work() == 65);
    rig.gate.open();
    CHECK_OK(drain(one));
    for (uint32_t i = 0; i < 64; ++i) {
        CHECK_EQ(slots[i], i + 1);
    }
}

DOUBLE_TEST(tasks_need_no_new_events_when_they_are_spread_otherwise_over_the_streams) {
    const Rig rig;
    const Scheduler one(1);
    const Pinned slots(rig.device, 32);
    const Placement placement({rig.device});
    const auto events_made = [&](bool is_chain) {
        the_double().reset_calls();
        the_double().hold();
        Tasks tasks;
        for (uint32_t i = 0; i < 32; ++i) {
            const auto body = [&, i](StreamView stream) {
                stream.launch(rig.affine_kernel, 1, {&slots[i], 1U, 1U, 1U});
            };
            tasks.push_back(
                spawn_on(one, placement, body, is_chain && i > 0 ? Tasks{tasks.back()} : Tasks{}));
        }
        for (const tutti_task task : tasks) {
            until_state(task, TUTTI_TASK_STATE_RUNAHEAD);
        }
        the_double().release();
        CHECK_OK(drain(one));
        return the_double().calls("cuEventCreate");
    };
    events_made(true);
    // The worker and the monitor may each still be asking about one.
    CHECK(events_made(false) <= 2);
}

CONFORMANCE(a_task_on_two_devices_has_a_stream_on_each_and_ends_with_both) {
    const TaskRig rig;
    const Device peer(1);
    rig.load(peer);
    const Gate later(rig, rig.device);
    const auto body = [&](tutti_context *context) {
        tutti_device *device = nullptr;
        tutti_stream *stream = nullptr;
        CHECK_OK(tutti_stream_get_device(stream_of(context, 1), &device));
        CHECK(device == peer && stream_of(context, 0).raw != stream_of(context, 1).raw);
        CHECK_ERROR(tutti_context_get_stream(context, 2, &stream), TUTTI_INVALID_ARGUMENT, "slot 2");
        later.hold(stream_of(context, 1));
        rig.affine(stream_of(context, 1), rig.host, 5, 1);
    };
    const tutti_task both =
        spawn(rig.scheduler, body, {rig.spawn_held()}, placed(Placement({rig.device, peer})));
    const tutti_task last = rig.spawn_affine(2, 0, {both});
    check_stalls(last, rig.bodies, 1);
    rig.gate.open();
    check_stalls(both, rig.bodies, 1);
    later.open();
    CHECK_OK(outcome(last));
    CHECK_EQ(rig.host.words(), all(32));
}

CONFORMANCE(a_continuation_follows_the_device_work_of_the_body_before_it) {
    const TaskRig rig;
    const auto body = [&](tutti_context *context) {
        const uint32_t instance = instance_of(context);
        if (instance == 0) {
            rig.gate.hold(stream_of(context));
        }
        rig.affine(stream_of(context), rig.host, 10, instance + 1);
        return instance < 2 ? tutti_context_continue_after(context, nullptr, nullptr, 0) : 0;
    };
    const tutti_task task = spawn(rig.scheduler, body, {}, placed(Placement({rig.device})));
    const tutti_task dependent = rig.spawn_affine(10, 4, {task});
    check_stalls(dependent, rig.bodies, 0);
    rig.gate.open();
    CHECK_OK(outcome(dependent));
    CHECK_EQ(rig.host.words(), all(1234));
}

CONFORMANCE(a_continuation_does_not_run_ahead_of_what_it_awaits) {
    const TaskRig rig;
    const tutti_task held = rig.spawn_held();
    const auto body = [&](tutti_context *context) {
        return instance_of(context) == 0 ? tutti_context_continue_after(context, nullptr, &held, 1)
                                         : tutti_task_wait(held, 0);
    };
    const tutti_task task = spawn(rig.scheduler, body, {}, placed(Placement({rig.device})));
    check_stalls(task, rig.bodies, 0);
    rig.gate.open();
    CHECK_OK(outcome(task));
}

CONFORMANCE(a_body_that_ran_ahead_can_wait_for_its_dependency_and_for_a_child) {
    const TaskRig rig(2);
    const tutti_task held = rig.spawn_held();
    const auto body = [&](StreamView stream) {
        rig.affine(stream, rig.host, 2, 0);
        rig.gate.open();
        CHECK_OK(outcome(held));
        stream.finish();
        CHECK_OK(outcome(rig.spawn_affine(1, 1, {})));
        CHECK_EQ(rig.host.words(), all(7));
    };
    CHECK_OK(outcome(spawn_on(rig.scheduler, Placement({rig.device}), body, {held})));
}

CONFORMANCE(tasks_run_ahead_on_the_hosts_workers_and_across_schedulers) {
    for (const Way way : WAYS) {
        const TaskRig rig;
        const Runtime runtime(way, 1);
        tutti_task last = rig.spawn_held();
        for (int i = 0; i < 3; ++i) {
            const auto body = [&](StreamView stream) {
                rig.affine(stream, rig.host, 2, 0);
                ++rig.bodies;
            };
            last = spawn_on(runtime, Placement({rig.device}), body, {last});
        }
        check_stalls(last, rig.bodies, 3);
        rig.gate.open();
        CHECK_OK(outcome(last));
        CHECK_EQ(rig.host.words(), all(24));
    }
}

CONFORMANCE_ON(a_plain_task_has_a_cpu_stream_and_ends_with_it, on_cpu) {
    const TaskRig rig;
    const tutti_task task = spawn(rig.scheduler, [&](tutti_context *context) {
        rig.gate.hold(stream_of(context));
        rig.affine(stream_of(context), rig.host, 1, 3);
    });
    const tutti_task dependent = rig.spawn_affine(5, 1, {task});
    check_stalls(dependent, rig.bodies, 0);
    rig.gate.open();
    CHECK_OK(outcome(dependent));
    CHECK_EQ(rig.host.words(), all(16));
}

DOUBLE_TEST(in_steady_state_a_chain_creates_allocates_synchronises_and_waits_for_nothing) {
    const TaskRig rig;
    constexpr int length = 200;
    const auto run_chain = [&] {
        the_double().hold();
        tutti_task last = rig.spawn_affine(1, 1, {});
        for (int i = 1; i < length; ++i) {
            last = rig.spawn_affine(1, 1, {last});
        }
        until_state(last, TUTTI_TASK_STATE_RUNAHEAD);
        the_double().release();
        CHECK_OK(drain(rig.scheduler));
        until_others_sleep();
    };
    run_chain();
    the_double().reset_calls();
    run_chain();
    CHECK_EQ(rig.host.words(), all(2 * length));
    CHECK_EQ(the_double().calls("cuLaunchKernel"), length);
    CHECK_EQ(the_double().calls("cuEventRecord"), length);
    uint64_t others = the_double().calls("cu*");
    // Polling aside, which goes by time: the context's push and pop, the launch and the record.
    const uint64_t polls = the_double().calls("cuCtxGetId");
    CHECK(the_double().calls("cuCtxPushCurrent") <= length + polls);
    CHECK(the_double().calls("cuCtxGetCurrent") <= polls);
    CHECK(the_double().calls("cuThreadExchangeStreamCaptureMode") <= 2 * polls);
    for (const char *call :
         {"cuLaunchKernel", "cuEventRecord", "cuEventQuery", "cuCtxGetCurrent", "cuCtxGetId",
          "cuCtxPushCurrent", "cuCtxPopCurrent", "cuThreadExchangeStreamCaptureMode"}) {
        others -= the_double().calls(call);
    }
    CHECK_EQ(others == 0 ? "" : the_double().call_report(), "");
}

namespace {

/// What a task on another GPU leaves, when it multiplies what its dependency adds.
uint32_t result_of_two_dependent_tasks() {
    const TaskRig rig;
    const Device peer(1);
    the_double().set_order(cuda_double::Order::newest_first);
    the_double().hold();
    const auto multiply = [&](StreamView stream) { rig.affine(stream, rig.host, 5, 0); };
    const tutti_task second =
        spawn_on(rig.scheduler, Placement({peer}), multiply, {rig.spawn_affine(1, 3, {})});
    until_state(second, TUTTI_TASK_STATE_RUNAHEAD);
    the_double().release();
    CHECK_OK(drain(rig.scheduler));
    return rig.host[0];
}

} // namespace

DOUBLE_TEST(two_dependent_tasks_go_wrong_if_the_event_wait_between_them_is_removed) {
    CHECK_EQ(result_of_two_dependent_tasks(), 15);
    CHECK_EQ(the_double().calls("cuStreamWaitEvent"), 1);
    the_double().drop_calls("cuStreamWaitEvent");
    CHECK_EQ(result_of_two_dependent_tasks(), 3);
}

#ifdef HAVE_CUDA_H

#include "conformance/host_cuda.hpp"

CUDA_CONFORMANCE(a_body_launches_on_its_native_stream_with_the_context_current) {
    const TaskRig rig(1);
    const auto body = [&](StreamView stream) {
        CU(cuMemcpyHtoDAsync, pointer_to(rig.memory), rig.host.address(), rig.host.bytes(),
           native_of(stream));
        CU(cuMemsetD32Async, pointer_to(rig.memory), 9, 1, native_of(stream));
        CU(cuMemcpyDtoHAsync, rig.host.address(), pointer_to(rig.memory), rig.host.bytes(),
           native_of(stream));
    };
    const tutti_task native = spawn_on(rig.scheduler, Placement({rig.device}), body, {rig.spawn_held()});
    const tutti_task last = rig.spawn_affine(2, 0, {native});
    check_stalls(last, rig.bodies, 1);
    CHECK_OK(outcome(spawn(rig.scheduler, [] { CHECK(current_context() == nullptr); })));
    rig.gate.open();
    CHECK_OK(outcome(last));
    CHECK(rig.host[0] == 18 && rig.host[1] == 6);
}

#endif
