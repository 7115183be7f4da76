// Buffers among tasks, threads and runs in flight.
#include "command/lab.hpp"

#include <tutti/cpp/context.hpp>

#include <memory>
#include <thread>

namespace command {
namespace {

/// Holds a stream up, on the device or on the host, until it is opened.
struct Hold {
    Hold(const Lab &lab, bool on_host) : flags(lab.pinned(2)) {
        if (on_host) {
            lab.stream.add_callback(
                [flag = flags + 1] { until([&] { return __atomic_load_n(flag, __ATOMIC_ACQUIRE) != 0; }); });
        } else {
            lab.stream.launch(lab.meet, {}, flags + 0, flags + 1);
        }
    }

    void open() const { flags.store(1, 1); }

    Cells flags;
};

} // namespace

OVERLAP_TEST(runs_in_flight_keep_their_version_through_updates_and_destroy) {
    const Lab lab;
    for (const bool on_host : {false, true}) {
        const Cells cells = lab.cells({0, 0, 0});
        uint32_t digit = 1;
        const Builder append = [&](Commands commands) {
            commands.for_loop(1, cells.at(2),
                              [&](Commands body) { body.launch(lab.mix, {}, cells, cells + 1, digit); });
        };
        CommandBuffer buffer = lab.record(append);
        const Hold hold(lab, on_host);
        buffer.submit(lab.stream);
        for (digit = 2; digit <= 3; ++digit) {
            buffer.submit(lab.stream);
            buffer.update(append);
        }
        buffer.submit(lab.stream);
        buffer.destroy();
        hold.open();
        CHECK_EQ(lab.read(cells)[0], ((1 * 31 + 1) * 31 + 2) * 31 + 3);
    }
}

ANY_DRIVER_TEST(runs_of_one_buffer_on_several_streams_take_turns) {
    const Lab lab;
    const Cells one = lab.cells(four(1)), sum = lab.cells(four(0)), counter = lab.cells({0}),
                spare = lab.cells({0, 0});
    size_t version = 0;
    const Builder count = [&](Commands commands) {
        commands.for_loop(5, counter, lab.add(one, sum, sum));
        // A new size has a GPU rebuild its graph.
        commands.fill(spare, 0, 1 + version % 2);
    };
    const CommandBuffer buffer = lab.record(count);
    const tutti::Stream streams[] = {
        {lab.scheduler, lab.device}, {lab.scheduler, lab.device}, {lab.scheduler, lab.device}};
    for (version = 1; version <= 8; ++version) {
        for (const tutti::Stream &stream : streams) {
            buffer.submit(stream);
        }
        buffer.update(count);
    }
    for (const tutti::Stream &stream : streams) {
        stream.wait();
    }
    CHECK(lab.read(sum) == four(8 * 3 * 5));
}

CONFORMANCE(each_buffer_keeps_its_memory_and_kernels) {
    Lab lab;
    const Cells result = lab.cells(four(0));
    Cells a = lab.cells(four(20)), b = lab.cells(four(22)), predicate = lab.cells({1});
    const Builder builder = [&](Commands commands) { commands.if_then(predicate, lab.add(a, b, result)); };
    CommandBuffer first = lab.record(builder), second = lab.record(builder);
    a.destroy();
    b.destroy();
    predicate.destroy();
    lab.arithmetic.destroy();
    first.destroy();
    const Cells others[] = {lab.cells(four(0)), lab.cells(four(0)), lab.cells(four(0))};
    CHECK(lab.run(second, result) == four(42));

    const uint64_t used = lab.owned_device.memory_used();
    second.destroy();
    until([&] { return lab.owned_device.memory_used() == used - 36; });
}

CONFORMANCE(a_host_function_is_dropped_with_its_last_version) {
    const Lab lab;
    const auto token = std::make_shared<int>(0);
    CommandBuffer buffer =
        lab.record([&](Commands commands) { commands.add_host_function([token] { ++*token; }); });
    CHECK_THROWS(TUTTI_INVALID_STATE, "finalized", buffer.add_host_function([token] {}));
    CHECK_EQ(token.use_count(), 2);
    buffer.submit(lab.stream);
    // A drop function may call back in.
    const auto asks = [view = Commands(buffer)](void *) {
        CHECK_EQ(view.state(), TUTTI_COMMAND_BUFFER_STATE_FINALIZED);
    };
    buffer.update([&](Commands commands) {
        commands.add_host_function([held = std::shared_ptr<void>(nullptr, asks)] {});
    });
    buffer.update([&](Commands commands) { commands.add_host_function([] {}); });
    lab.stream.wait();
    CHECK_EQ(*token, 1);
    until([&] { return token.use_count() == 1; });
}

CONFORMANCE(a_capture_tolerates_work_on_other_threads) {
    const Lab lab;
    const Cells cells = lab.cells({0, 0});
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.capture(lab.stream, [&](tutti::StreamRef captured) {
            captured.launch(lab.mix, {}, cells, cells + 1, 1U);
            std::thread([&] {
                const tutti::Stream stream(lab.scheduler, lab.device);
                const tutti::Memory scratch(lab.device, 1U << 20U);
                const Ints values = four(9);
                stream.copy(scratch, values.data(), 16);
                stream.wait();
            }).join();
            captured.launch(lab.mix, {}, cells, cells + 1, 2U);
        });
    });
    CHECK_EQ(lab.run(buffer, cells)[0], 33);
}

CONFORMANCE(threads_record_their_own_scopes_at_once) {
    const Lab lab;
    const Cells cells = lab.cells({0, 0, 0, 1});
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        const auto chain = [&](size_t scope) {
            for (uint32_t digit = 1; digit <= 3; ++digit) {
                commands.scope(scope).if_then(cells.at(3), [&](Commands body) {
                    body.launch(lab.mix, {}, cells + scope, cells + 3, digit);
                });
                commands.scope(scope).barrier();
            }
        };
        std::thread first(chain, 0), second(chain, 1);
        chain(2);
        first.join();
        second.join();
    });
    const int32_t digits = (2 * 31 + 3) * 31 + 4;
    CHECK(lab.run(buffer, cells) == Ints({digits, digits, digits, 1}));
}

CONFORMANCE(destroying_the_scheduler_finishes_a_run) {
    Lab lab(1);
    const Cells counter = lab.cells({0});
    int calls = 0;
    lab.record([&](Commands commands) {
           commands.for_loop(20, counter, [&](Commands body) {
               body.add_host_function([&] { ++calls; });
               body.add_host_function([] {});
           });
       })
        .submit(lab.stream);
    lab.scheduler.destroy();
    CHECK_EQ(calls, 20);
}

ANY_DRIVER_TEST(tasks_submit_buffers_and_their_dependents_run_ahead) {
    const Lab lab;
    const Cells cells = lab.cells({0, 0, 0}), flags = lab.pinned(2);
    const CommandBuffer first = lab.record([&](Commands commands) {
        commands.launch(lab.meet, {}, flags + 0, flags + 1);
        commands.barrier();
        commands.for_loop(2, cells.at(2),
                          [&](Commands body) { body.launch(lab.mix, {}, cells, cells + 1, 1U); });
    });
    const CommandBuffer second =
        lab.record([&](Commands commands) { commands.launch(lab.mix, {}, cells, cells + 1, 2U); });
    const auto placement = tutti::Placement::on(lab.device);
    placement.set_synchronization(TUTTI_SYNCHRONIZATION_NON_BLOCKING);
    tutti::TaskOptions options;
    options.placement = placement;

    const tutti::Task head =
        lab.scheduler.spawn([&](tutti::Context context) { first.submit(context.stream()); }, {}, options);
    // Only its body lets the first buffer end.
    const auto follow = [&](tutti::Context context) {
        second.submit(context.stream());
        flags.store(1, 1);
    };
    lab.scheduler.spawn(follow, {head}, options).wait();
    CHECK_EQ(lab.read(cells)[0], (1 * 31 + 1) * 31 + 2);
}

CONFORMANCE(a_run_that_fails_fails_its_task) {
    const Lab lab;
    const CommandBuffer buffer = lab.record(
        [](Commands commands) { commands.add_host_function([] { throw std::runtime_error("no luck"); }); });
    const auto placement = tutti::Placement::on(lab.device);
    tutti::TaskOptions options;
    options.placement = placement;
    const tutti::Task task =
        lab.scheduler.spawn([&](tutti::Context context) { buffer.submit(context.stream()); }, {}, options);
    CHECK(tutti_task_wait(task.raw(), TUTTI_FOREVER) != TUTTI_OK);
    CHECK_CONTAINS(tutti_last_error(), "no luck");
}

} // namespace command
