// Data that streams, kernels, command buffers, copies and arrays hand over, and their races.
#include "tasks/support.hpp"
#include "tools/race.hpp"

#include <tutti/tutti.hpp>

namespace {

constexpr size_t BIG = 4U << 20U;

struct Lab {
    Scheduler one{2};
    Scheduler other{2};
    tutti::Device cpu = tutti::Device::cpu();
    tutti::Stream stream{tutti::SchedulerRef(one), cpu};
    tutti::Stream second{tutti::SchedulerRef(other), cpu};
    /// Each block waits until `count` have begun, and then takes its baton, or with a stride of 0 the first.
    tutti::Kernel touch{{"touch"},
                        [](const tutti::Block &block, Baton *batons, int stride, Cue *cue, int count) {
                            cue->meet(count);
                            batons[size_t{block.index.x} * stride].touch();
                        }};
};

tutti_device *simulated(uint64_t bytes) {
    tutti_device_options options{};
    options.struct_size = sizeof options;
    options.flags = TUTTI_DEVICE_SIMULATED;
    options.memory_bytes = bytes;
    tutti_device *device = nullptr;
    CHECK_OK(tutti_device_create(&options, &device));
    return device;
}

tutti_placement *on(tutti_device *device) {
    tutti_placement *placement = nullptr;
    const tutti_requirement requirement{sizeof requirement, 0, device, 0, 0};
    CHECK_OK(tutti_placement_create(&placement));
    CHECK_OK(tutti_placement_add_alternative(placement, &requirement, 1));
    return placement;
}

/// `use` gets the array's first baton, wherever that is.
template <class F>
tutti_task spawn_user(tutti_scheduler *scheduler, tutti_access access, tutti_placement *placement, F use) {
    Options options;
    options.accesses = &access;
    options.num_accesses = 1;
    options.placement = placement;
    const auto body = [use](tutti_context *context) {
        void *address = nullptr;
        CHECK_OK(tutti_context_get_array(context, 0, &address));
        use(*static_cast<Baton *>(address));
    };
    return spawn(scheduler, body, {}, options);
}

tutti_copy_engine *offloading_engine(tutti_scheduler *scheduler) {
    tutti_copy_engine_options options{};
    options.struct_size = sizeof options;
    options.offload_size = 1;
    tutti_copy_engine *engine = nullptr;
    CHECK_OK(tutti_copy_engine_create(scheduler, &options, &engine));
    return engine;
}

} // namespace

TEST(streams_events_and_blocks_hand_over) {
    const Lab lab;
    Baton batons[2];
    for (long round = 0; round < 20; ++round) {
        Cue together;
        batons[0].pass(4 * round), batons[1].pass(4 * round);
        lab.stream.launch(lab.touch, {2, 1}, &batons[0], 1, &together, 2);
        lab.stream.add_callback([&] { batons[0].touch(), batons[1].touch(); });
        const tutti::Event event = lab.stream.record();
        // Now and then the event is complete before the wait is enqueued.
        nap(round % 2 == 0 ? 0 : 2000);
        lab.second.wait_event(event);
        lab.second.add_callback([&] { batons[0].touch(), batons[1].touch(); });
        round % 4 < 2 ? lab.second.wait() : lab.second.record().wait();
    }
}

TEST(cuda_streams_hand_over) {
    if (tutti::Device::count(TUTTI_ARCHITECTURE_CUDA) == 0) {
        SKIP("there is neither a GPU nor the driver double");
    }
    const Lab lab;
    const tutti::Device gpu = tutti::Device::cuda();
    const tutti::Stream stream(tutti::SchedulerRef(lab.one), gpu);
    const tutti::Memory memory(gpu, sizeof(Baton));
    Baton from, to;
    for (long round = 0; round < 20; ++round) {
        from.pass(round);
        stream.copy(memory, &from, sizeof from);
        stream.copy(&to, memory, sizeof to);
        if (round % 2 == 0) {
            stream.add_callback([&] { to.touch(); });
        }
        stream.wait();
        to.pass(round + 2 - round % 2);
    }
}

TEST(memory_that_is_used_again_does_not_race) {
    const Lab lab;
    Cue done;
    for (int round = 0; round < 10; ++round) {
        const tutti::Stream &stream = round % 2 == 0 ? lab.stream : lab.second;
        {
            const tutti::Memory memory(lab.cpu, 4096);
            stream.fill(memory, round, 1024);
            stream.add_callback([&] { done.give(); });
        }
        done.await(round + 1);
        nap(1000);
    }
    lab.stream.wait(), lab.second.wait();
}

TEST(command_buffers_hand_over) {
    const Lab lab;
    Baton batons[2];
    Cue together;
    const tutti::CommandBuffer buffer(lab.cpu);
    for (int layer = 0; layer < 2; ++layer) {
        buffer.launch(lab.touch, {}, &batons[layer], 0, &together, 2 * layer + 2);
        buffer.launch(lab.touch, {}, &batons[1 - layer], 0, &together, 2 * layer + 2);
        buffer.barrier();
    }
    buffer.add_host_function([&] { batons[0].touch(), batons[1].touch(); });
    buffer.finalize();
    batons[0].pass(0);
    for (int round = 0; round < 10; ++round) {
        buffer.submit(round % 2 == 0 ? lab.stream : lab.second);
    }
    lab.stream.wait(), lab.second.wait();
    batons[0].pass(31), batons[1].pass(30);
}

TEST(tasks_that_run_ahead_hand_over) {
    const Lab lab;
    tutti_device *devices[] = {simulated(0), simulated(0)};
    tutti_placement *placements[] = {on(devices[0]), on(devices[1])};
    Baton baton;
    Cue cue;
    Tasks last;
    for (int step = 0; step < 50; ++step) {
        Options options;
        options.placement = placements[step / 2 % 2];
        const auto body = [&, step](tutti_context *context) {
            // The dependency may end meanwhile, so that the stream has nothing to wait for.
            nap(step % 5 == 0 ? 2000 : 0);
            tutti_stream *stream = nullptr;
            CHECK_OK(tutti_context_get_stream(context, 0, &stream));
            tutti::StreamRef(stream).launch(lab.touch, {}, &baton, 0, &cue, 0);
        };
        last = {spawn(step % 3 == 0 ? lab.one : lab.other, body, last, options)};
    }
    CHECK_OK(outcome(last[0]));
    baton.pass(50);
}

TEST(copies_hand_over) {
    const Lab lab;
    tutti_copy_engine *engine = offloading_engine(lab.one);
    std::vector<Baton> from(BIG / sizeof(Baton)), to(from.size());
    const tutti_task writer = spawn(lab.other, [&] { from.front().pass(0), from.back().pass(0); });
    tutti_task copy = 0;
    CHECK_OK(tutti_copy_engine_submit_copy(engine, to.data(), from.data(), BIG, &writer, 1, &copy));
    CHECK_OK(outcome(spawn(lab.other, [&] { to.front().pass(1), from.back().pass(1); }, {copy})));
    const tutti::Memory memory(lab.cpu, BIG);
    lab.stream.copy(memory, to.data(), BIG);
    lab.stream.copy(from.data(), memory, BIG);
    lab.stream.wait();
    from.front().pass(2), to.back().pass(1);
    CHECK_OK(tutti_copy_engine_destroy(engine));
}

TEST(managed_arrays_hand_over) {
    const Lab lab;
    // A device has room for one array, so each evicts the other, and takes its memory.
    tutti_placement *placements[] = {nullptr, on(simulated(4096)), on(simulated(4096))};
    for (const size_t places : {1, 3}) {
        std::vector<Baton> hosts[2] = {std::vector<Baton>(512), std::vector<Baton>(512)};
        tutti_array *arrays[2] = {};
        for (const int which : {0, 1}) {
            CHECK_OK(tutti_array_register(hosts[which].data(), 4096, nullptr, &arrays[which]));
        }
        Random random{places};
        long counts[2] = {};
        for (int step = 0; step < 300; ++step) {
            const size_t which = random.below(2), action = step < 40 ? 2 : random.below(20);
            const long count = counts[which];
            tutti_scheduler *scheduler = random.below(2) == 0 ? lab.one : lab.other;
            tutti_placement *placement = placements[random.below(places)];
            if (action == 0) {
                void *address = nullptr;
                CHECK_OK(tutti_array_acquire(arrays[which], TUTTI_ACCESS_INOUT, TUTTI_FOREVER, &address));
                static_cast<Baton *>(address)->pass(counts[which]++);
                CHECK_OK(tutti_array_release(arrays[which]));
            } else if (action < 14) {
                spawn_user(scheduler, {arrays[which], TUTTI_ACCESS_IN, 0}, placement,
                           [count](const Baton &baton) { CHECK_EQ(baton.count, count); });
            } else {
                spawn_user(scheduler, {arrays[which], TUTTI_ACCESS_INOUT, 0}, placement,
                           [count](Baton &baton) { baton.pass(count); });
                ++counts[which];
            }
            // Many users have then ended before the next is spawned.
            nap(step % 2 * 100);
        }
        for (const int which : {0, 1}) {
            CHECK_OK(tutti_array_destroy(arrays[which]));
            hosts[which][0].pass(counts[which]);
        }
    }
}

TEST(data_tasks_hand_over) {
    const Lab lab;
    Baton baton;
    tutti_array_declaration declaration{};
    declaration.struct_size = sizeof declaration;
    declaration.size_bytes = sizeof baton;
    declaration.mover = [](void *own, tutti_context *) { return static_cast<Baton *>(own)->touch(), 0; };
    declaration.host_array = &baton;
    tutti_access access{nullptr, TUTTI_ACCESS_INOUT, 0};
    CHECK_OK(tutti_array_declare(&declaration, &access.array));
    Options options;
    options.accesses = &access;
    options.num_accesses = 1;
    Tasks last;
    for (long step = 0; step < 50; ++step) {
        last = {spawn(
            step % 2 == 0 ? lab.one : lab.other, [&, step] { baton.pass(2 * step + 1); }, last, options)};
    }
    CHECK_OK(outcome(last[0]));
    CHECK_OK(tutti_array_destroy(access.array));
}

RACE(blocks_of_one_kernel) {
    const Lab lab;
    Baton baton;
    Cue together;
    lab.stream.launch(lab.touch, {2, 1}, &baton, 0, &together, 2);
    lab.stream.wait();
}

RACE(streams_with_no_event_between_them) {
    const Lab lab;
    Baton baton;
    Cue done, any;
    lab.stream.launch(lab.touch, {}, &baton, 0, &any, 0);
    lab.stream.add_callback([&] { done.give(); });
    done.await();
    lab.second.launch(lab.touch, {}, &baton, 0, &any, 0);
    lab.second.wait();
}

RACE(commands_with_no_barrier_between_them) {
    const Lab lab;
    Baton baton;
    Cue together;
    const tutti::CommandBuffer buffer(lab.cpu);
    buffer.launch(lab.touch, {}, &baton, 0, &together, 2);
    buffer.launch(lab.touch, {}, &baton, 0, &together, 2);
    buffer.finalize();
    buffer.submit(lab.stream);
    lab.stream.wait();
}

RACE(the_host_with_a_copy_in_a_stream) {
    const Lab lab;
    Baton baton;
    Cue done;
    const tutti::Memory memory(lab.cpu, sizeof baton);
    lab.stream.copy(memory, &baton, sizeof baton);
    lab.stream.add_callback([&] { done.give(); });
    done.await();
    baton.touch();
}

RACE(the_host_with_the_copy_engine) {
    const Lab lab;
    Baton baton;
    Cue done;
    tutti_task fill = 0;
    CHECK_OK(tutti_copy_engine_submit_fill(offloading_engine(lab.one), &baton, 0, 1, sizeof baton, nullptr, 0,
                                           &fill));
    spawn(lab.one, [&] { done.give(); }, {fill});
    done.await();
    baton.touch();
}

RACE(readers_of_an_array_that_write_it) {
    const Lab lab;
    Baton host;
    Cue done;
    tutti_array *array = nullptr;
    CHECK_OK(tutti_array_register(&host, sizeof host, nullptr, &array));
    const tutti_access access{array, TUTTI_ACCESS_IN, 0};
    const tutti_task first = spawn_user(lab.one, access, nullptr, [](Baton &baton) { baton.touch(); });
    spawn(lab.one, [&] { done.give(); }, {first});
    done.await();
    CHECK_OK(outcome(spawn_user(lab.other, access, nullptr, [](Baton &baton) { baton.touch(); })));
}
