// A task's arrays as memory, in streams, scopes and command buffers.
#include "array/support.hpp"

namespace arrays {
namespace {

using tutti::CommandBufferRef;

DEVICE_TEST(the_memory_of_a_slice_ends_where_the_slice_does) {
    const Pair pair(4);
    const Tiled tiled(3);
    const tutti::Array empty = tiled.whole.slice(0, 0);
    for (const tutti::PlacementRef where : {tutti::PlacementRef(), tutti::PlacementRef(pair.on[0])}) {
        // The slice is then part of a larger copy.
        pair.fill(where, tiled.whole, 1);
        pair.spawn(where, {in(empty), out(tiled[1])},
                   [](Context context) {
                       const tutti::MemoryRef memory = context.memory(1);
                       CHECK(memory == context.memory(1) && memory.data() == context.array(1));
                       CHECK_EQ(memory.size(), TILE_BYTES);
                       CHECK_THROWN(context.stream().fill(memory, 7U, TILE + 1), TUTTI_INVALID_ARGUMENT,
                                    "out of the range");
                       context.stream().fill(memory, 7U, TILE);
                       CHECK_EQ(context.memory(0).size(), 0);
                       context.stream().fill(context.memory(0), 7U, 0);
                   })
            .wait();
        Words expected(size_t{3} * TILE, 1);
        std::fill_n(&expected[TILE], TILE, 7);
        CHECK_EQ(read(tiled.whole), expected);
    }
}

DEVICE_TEST(a_later_task_must_update_a_buffer_that_names_an_array) {
    using Record = std::function<void(CommandBufferRef, Context)>;
    const Pair pair(2);
    const Tiled tiled(3);
    const tutti::Memory counter = tutti::Memory::pinned(pair.devices[0], WORD);
    const Record fill = [](CommandBufferRef into, Context context) { into.fill(context.memory(0), 2U, 1); };
    const Record in_a_loop = [&](CommandBufferRef into, Context context) {
        into.for_loop(1, counter, [&](CommandBufferRef body) { fill(body, context); });
    };
    const Record as_a_counter = [](CommandBufferRef into, Context context) {
        into.for_loop(1, context.memory(0), [](CommandBufferRef) {});
    };
    const Record nested = [&](CommandBufferRef into, Context context) {
        const tutti::CommandBuffer inner(into.device());
        fill(inner, context);
        into.add_nested(inner);
    };
    const Record captured = [](CommandBufferRef into, Context context) {
        into.capture(context.stream(),
                     [&](tutti::StreamRef stream) { stream.fill(context.memory(0), 2U, 1); });
    };
    for (const Record &record : {fill, in_a_loop, as_a_counter, nested, captured}) {
        const tutti::CommandBuffer buffer(pair.devices[0]);
        pair.spawn(pair.on[0], {inout(tiled[0])}, [&](Context context) {
            record(buffer, context);
            buffer.finalize();
            buffer.submit(context.stream());
        });
        CHECK_EQ(read(tiled[0])[0], 2);

        // This takes the whole device, so the buffer must not have kept the array's room.
        pair.spawn(pair.on[0], {in(tiled[1]), in(tiled[2])}).wait();
        tiled[0].acquire<uint32_t>()[0] = 1;
        pair.spawn(pair.on[0], {inout(tiled[0])}, [&](Context context) {
            CHECK_THROWN(buffer.submit(context.stream()), TUTTI_INVALID_STATE, "may have moved");
            buffer.update([&](CommandBufferRef again) { record(again, context); });
            buffer.submit(context.stream());
        });
        CHECK_EQ(std::exchange(tiled[0].acquire<uint32_t>()[0], 1), 2);
    }
}

DEVICE_TEST(a_body_that_allocates_beside_arrays_is_told_to_reserve) {
    const Pair pair(2);
    const Tiled tiled(2);
    const Body allocate = [](Context context) { const tutti::Memory scratch(context.device(), TILE_BYTES); };
    pair.spawn(pair.on[0], {in(tiled[1])}).wait();
    CHECK_THROWN(pair.spawn(pair.on[0], {in(tiled[0])}, allocate).wait(), TUTTI_OUT_OF_RESOURCES,
                 "placement reserves");
    const tutti::Placement with_room = tutti::Placement::on(pair.devices[0], TILE_BYTES);
    pair.spawn(with_room, {in(tiled[0])}, allocate).wait();
}

DEVICE_TEST(scratch_memory_in_a_command_buffer_is_free_when_its_task_has_ended) {
    const Pair pair(2);
    const Tiled tiled(4);
    const tutti::Placement with_room = tutti::Placement::on(pair.devices[0], TILE_BYTES);
    constexpr uint32_t tasks = 200;
    for (uint32_t i = 0; i < tasks; ++i) {
        pair.spawn(with_room, {out(tiled[i % 4])}, [i](Context context) {
            const tutti::Memory scratch(context.device(), TILE_BYTES);
            const tutti::CommandBuffer buffer(context.device(), [&](CommandBufferRef commands) {
                commands.fill(scratch, i, TILE);
                commands.barrier();
                commands.copy(context.memory(0), scratch, TILE_BYTES);
            });
            buffer.submit(context.stream());
        });
    }
    pair.scheduler.wait();
    CHECK_EQ(read(tiled[3]), Words(TILE, tasks - 1));
}

TEST(a_later_task_must_set_an_array_in_a_scope_again) {
    const tutti::Scheduler scheduler;
    const tutti::Instruction twice =
        tutti::Compiler(scheduler, {TUTTI_COMPILER_NO_CACHE})
            .build(tutti::KernelGroup::elementwise("twice", "unsigned *x", "x *= 2"), {TUTTI_TARGET_CPU});
    const Tiled tiled(2);
    const tutti::Scope scope;
    const Body run = [&](Context context) { twice.run(scope.set("x", context.memory(0)), context.stream()); };
    const Body stale = [&](Context context) {
        CHECK_THROWN(twice.run(scope, context.stream()), TUTTI_INVALID_STATE, "'x' is an array as task");
    };
    for (const Body &body : {run, stale, run}) {
        scheduler.spawn(body, {}, tutti::with({inout(tiled[1])}));
    }
    CHECK_EQ(read(tiled[1]), Words(TILE, 4));
    CHECK_EQ(read(tiled[0]), Words(TILE, 1));
}

} // namespace
} // namespace arrays
