// Coherence, eviction and run-ahead.
#include "array/support.hpp"

namespace arrays {
namespace {

DEVICE_TEST(slices_filled_apart_are_all_there_for_the_whole_and_for_each_other) {
    constexpr uint64_t plane = uint64_t{256} * 256;
    const Pair pair(8 * plane / TILE);
    const tutti::Array array = tutti::Array::allocate("planes", 4 * plane * WORD);
    std::vector<tutti::Array> planes;
    Words whole, parts[4];
    for (size_t i = 0; i < 4; ++i) {
        planes.push_back(array.slice(i * plane * WORD, plane * WORD));
        pair.fill(pair.on[i % 2], planes[i], 1);
    }
    pair.look(pair.on[0], array, whole);
    for (size_t i = 0; i < 4; ++i) {
        pair.look(pair.on[i / 2], planes[i], parts[i]);
    }
    pair.scheduler.wait();
    CHECK_EQ(whole, Words(4 * plane, 1));
    for (const Words &part : parts) {
        CHECK_EQ(part, Words(plane, 1));
    }
    CHECK_EQ(array.traffic().bytes_to_devices + array.traffic().bytes_to_host, 0);
}

DEVICE_TEST(reading_bytes_that_were_never_written_fails_the_task_and_names_the_array) {
    const Pair pair(4);
    for (const tutti::PlacementRef where : {tutti::PlacementRef(), tutti::PlacementRef(pair.on[0])}) {
        for (const tutti_access_mode mode : {TUTTI_ACCESS_IN, TUTTI_ACCESS_INOUT}) {
            const tutti::Array array = tutti::Array::allocate("blank", 16), half = array.slice(0, 8);
            pair.fill(where, half, 1);
            pair.spawn(where, {in(half)}).wait();
            const Task task = pair.spawn(where, {{array.raw(), mode, 0}}, [](Context) { CHECK(false); });
            CHECK_ERROR(outcome(task.raw()), TUTTI_TASK_FAILED, "bytes 8 to 15 of array 'blank'");
        }
    }
}

DEVICE_TEST(only_bytes_that_are_missing_are_copied) {
    const Pair pair(8);
    const Tiled tiled(2);
    Words seen;
    pair.fill(pair.on[0], tiled[0], 5).wait();
    pair.affine(pair.on[0], tiled[0], 2, 1).wait();
    tiled.check_traffic(0, 0, 0);
    for (int i = 0; i < 20; ++i) {
        pair.spawn(pair.on[0], {in(tiled[0]), in(tiled[1])});
    }
    pair.scheduler.wait();
    tiled.check_traffic(1, 0, 0);

    pair.look(pair.on[1], tiled[0], seen).wait();
    CHECK_EQ(seen, Words(TILE, 11));
    tiled.check_traffic(1, 0, 1);
    CHECK(tiled[0].is_tracked(pair.devices[0]) && tiled[0].is_tracked(pair.devices[1]));
    CHECK(!tiled[0].is_tracked(tutti::Device::cpu()) && !tiled.whole.is_tracked(pair.devices[1]));
    CHECK_EQ(pair.devices[0].usage().tracked_bytes, 2 * TILE_BYTES);

    pair.affine(pair.on[1], tiled[0], 1, 1).wait();
    CHECK(!tiled[0].is_tracked(pair.devices[0]));
    CHECK_EQ(read(tiled.whole)[0], 12);
    CHECK_EQ(read(tiled[0])[0], 12);
    tiled.check_traffic(1, 1, 1);

    pair.fill(pair.on[1], tiled[0], 6);
    tiled[0].acquire<uint32_t>(TUTTI_ACCESS_OUT)[0] = 7;
    pair.look(pair.on[1], tiled[0], seen).wait();
    CHECK_EQ(seen[0], 7);
    tiled.check_traffic(2, 1, 1);
}

DEVICE_TEST(a_slice_works_inside_a_copy_of_the_whole) {
    const Pair pair(4);
    const Tiled tiled(2);
    pair.affine(pair.on[0], tiled.whole, 2, 0);
    pair.affine(pair.on[0], tiled[1], 2, 0);
    pair.affine(pair.on[0], tiled.whole, 2, 0);
    CHECK_EQ(read(tiled[1]), Words(TILE, 8));
    tiled.check_traffic(2, 1, 0);
    CHECK_EQ(tiled.whole.traffic().bytes_within_devices, 0);
}

DEVICE_TEST(a_slice_keeps_its_alignment_inside_one_that_has_none) {
    const Pair pair(8);
    const Tiled tiled(1);
    const tutti::Array odd = tiled.whole.slice(1, 100), even = tiled.whole.slice(16, 16);
    const Body check = [](Context context) {
        CHECK_EQ(reinterpret_cast<uintptr_t>(context.array(0)) % 16, 0);
    };
    pair.spawn(pair.on[0], {inout(odd)}).wait();
    pair.spawn(pair.on[0], {in(even)}, check).wait();
    pair.spawn(pair.on[1], {in(even), in(odd)}, check).wait();
}

DEVICE_TEST(tasks_follow_their_data_and_fresh_data_spreads) {
    const Pair pair(1000);
    const Tiled tiled(8);
    const tutti::OwnedTask start;
    start.set_placement(pair.anywhere);
    for (size_t i = 0; i < 80; ++i) {
        pair.spawn(pair.anywhere, {inout(tiled[i % 8])}, [](Context) {}, start);
    }
    pair.scheduler.spawn_task(start);
    pair.scheduler.wait();
    tiled.check_traffic(8, 0, 0);
    CHECK(pair.devices[0].memory_used() >= 3 * TILE_BYTES && pair.devices[1].memory_used() >= 3 * TILE_BYTES);
    for (size_t i = 0; i < 8; ++i) {
        pair.spawn(pair.anywhere, {in(tiled[i])}).wait();
    }
    tiled.check_traffic(8, 0, 0);
}

DEVICE_TEST(inputs_move_while_the_task_still_waits) {
    const Pair pair(8);
    const Tiled tiled(3);
    const Body defer = [](Context context) { context.defer(); };
    const Task other = pair.spawn(pair.on[0], {}, defer),
               writer = pair.spawn(pair.on[0], {out(tiled[1])}, defer);
    const Task task =
        pair.spawn(pair.on[1], {in(tiled[0]), in(tiled[1]), out(tiled[2])}, [](Context) {}, other);
    until([&] { return tiled[0].is_tracked(pair.devices[1]); });
    until_state(writer.raw(), TUTTI_TASK_STATE_RUNAHEAD);
    until_state(other.raw(), TUTTI_TASK_STATE_RUNAHEAD);
    tiled.check_traffic(1, 0, 0);
    writer.complete();
    until([&] { return tiled[1].is_tracked(pair.devices[1]); });
    CHECK_EQ(task.state(), TUTTI_TASK_STATE_RESERVED);
    CHECK_EQ(pair.devices[1].usage().memory_bytes, 3 * TILE_BYTES);
    other.complete();
    task.wait();
    tiled.check_traffic(1, 0, 1);
}

DEVICE_TEST(a_chain_runs_ahead_on_one_device_and_another_gets_only_the_result) {
    const Pair pair(16);
    const Tiled tiled(1);
    const conformance::Gate gate(pair, pair.devices[0].raw());
    pair.spawn(pair.on[0], {inout(tiled[0])}, [&](Context context) { gate.hold(Pair::stream(context)); });
    Task last;
    for (int i = 0; i < 5; ++i) {
        last = pair.affine(pair.on[0], tiled[0], 2, 0);
    }
    Words seen;
    const Task reader = pair.look(pair.on[1], tiled[0], seen);
    until_state(last.raw(), TUTTI_TASK_STATE_RUNAHEAD);
    CHECK(!reader.wait_for(briefly));
    gate.open();
    reader.wait();
    CHECK_EQ(seen, Words(TILE, 32));
    tiled.check_traffic(1, 0, 1);
}

DEVICE_TEST(the_copy_used_longest_ago_goes_first_and_only_changes_are_written_back) {
    const Pair pair(2);
    const Tiled tiled(3);
    pair.affine(pair.on[0], tiled[0], 3, 0).wait();
    for (const size_t tile : {1, 0, 2}) {
        pair.spawn(pair.on[0], {in(tiled[tile])}).wait();
    }
    CHECK(tiled[0].is_tracked(pair.devices[0]) && !tiled[1].is_tracked(pair.devices[0]));
    tiled.check_traffic(3, 0, 0);
    pair.spawn(pair.on[0], {in(tiled[1])}).wait();
    tiled.check_traffic(4, 1, 0);
    CHECK_EQ(tiled.whole.traffic().bytes_evicted, 2 * TILE_BYTES);
    CHECK_EQ(read(tiled[0]), Words(TILE, 3));
}

DEVICE_TEST(a_job_larger_than_the_devices_finishes_and_outlives_its_scheduler) {
    Tiled tiled(40);
    Pair pair(3);
    for (size_t i = 0; i < 120; ++i) {
        pair.affine(pair.anywhere, tiled[i % 40], 2, 1);
    }
    pair.scheduler.destroy();
    tiled.whole.destroy();
    CHECK_EQ(tiled.words, Words(tiled.words.size(), 15));
    until([&] { return pair.devices[0].memory_used() + pair.devices[1].memory_used() == 0; });
}

DEVICE_TEST(copies_make_room_for_what_a_task_has_reserved) {
    const Pair pair(4);
    const Tiled tiled(4);
    const tutti::Placement greedy = tutti::Placement::on(pair.devices[0], 3 * TILE_BYTES);
    const Body allocate = [](Context context) { const tutti::Memory own(context.device(), 3 * TILE_BYTES); };
    for (const Accesses &accesses : {Accesses{}, Accesses{in(tiled[2])}}) {
        pair.affine(pair.on[0], tiled.whole, 2, 0).wait();
        pair.spawn(greedy, accesses, allocate).wait();
    }
    CHECK_EQ(read(tiled.whole), Words(tiled.words.size(), 4));
}

DEVICE_TEST(memory_that_nobody_reserved_slows_tasks_down_or_fails_them) {
    const Pair pair(4);
    const Tiled tiled(8);
    const tutti::Memory taken(pair.devices[0], 3 * TILE_BYTES);
    for (size_t i = 0; i < 32; ++i) {
        pair.affine(pair.on[0], tiled[i % 8], 2, 0);
    }
    pair.scheduler.wait();
    const Task task = pair.spawn(pair.on[0], {in(tiled[0]), in(tiled[1])});
    CHECK_ERROR(outcome(task.raw()), TUTTI_TASK_FAILED, "no room for array 'tiled'");
    CHECK_EQ(read(tiled.whole), Words(tiled.words.size(), 16));
}

TEST(no_task_fails_while_many_take_turns_at_the_only_room) {
    const tutti::Device device = tutti::Device::simulated("small", 16 * TILE_BYTES);
    const tutti::Memory taken(device, 15 * TILE_BYTES);
    const tutti::Placement there = tutti::Placement::on(device);
    const Tiled tiled(3);
    tutti::Scheduler scheduler(8);
    for (size_t round = 0; round < 30000; ++round) {
        for (size_t i = 0; i < 3; ++i) {
            scheduler.spawn([] {}, {}, tutti::on(there, {in(tiled[i])}));
        }
        scheduler.wait();
    }
    CHECK_EQ(read(tiled.whole), tiled.words);
}

DEVICE_TEST(many_tasks_that_share_a_tile_and_can_never_fit_all_fail) {
    const Pair pair(4, 16);
    const Tiled tiled(2);
    const tutti::Memory taken(pair.devices[0], 3 * TILE_BYTES);
    std::vector<Task> tasks;
    tasks.reserve(200);
    for (size_t i = 0; i < 200; ++i) {
        tasks.push_back(pair.spawn(pair.on[0], {in(tiled[0]), in(tiled[1])}));
    }
    for (const Task &task : tasks) {
        CHECK_ERROR(outcome(task.raw()), TUTTI_TASK_FAILED, "no room for array 'tiled'");
    }
}

DEVICE_TEST(a_task_waits_for_room_whatever_the_earlier_tasks_of_a_slot_did) {
    const Pair pair(2, 2);
    const Tiled tiled(2);
    const tutti::Memory taken(pair.devices[0], TILE_BYTES);
    tutti::TaskOptions options = tutti::on(pair.on[0]);
    options.deferred = true;
    const Task paused = pair.scheduler.spawn([] {}, {}, options);
    until_state(paused.raw(), TUTTI_TASK_STATE_RUNAHEAD);
    paused.complete();
    pair.spawn(pair.on[0], {inout(tiled[0])}).wait();

    Latch started, go_on;
    pair.spawn(pair.on[0], {inout(tiled[0])}, [&](Context) { started.open(), go_on.pass(); });
    started.pass();
    const Task squeezed = pair.spawn(pair.on[0], {inout(tiled[1])});
    CHECK(!squeezed.wait_for(briefly));
    go_on.open();
    squeezed.wait();
}

DOUBLE_TEST(a_writer_that_is_cancelled_while_it_gets_its_buffer_leaves_later_writers_alone) {
    const Pair pair(2);
    const Tiled tiled(1);
    const conformance::Gate gate(pair, pair.devices[0].raw());
    const Task spinning =
        pair.spawn(pair.on[0], {}, [&](Context context) { gate.hold(Pair::stream(context)); });
    until_state(spinning.raw(), TUTTI_TASK_STATE_RUNAHEAD);
    // In strict mode, its allocation waits for that kernel.
    const Task cancelled = pair.fill(pair.on[0], tiled[0], 2);
    nap(3000);
    if (cancelled.cancel()) {
        (void)tiled[0].acquire<uint32_t>(TUTTI_ACCESS_OUT);
    }
    const Task last = pair.fill(pair.on[1], tiled[0], 3);
    (void)last.wait_for(10 * briefly);
    gate.open();
    (void)tutti_scheduler_wait(pair.scheduler.raw(), TUTTI_FOREVER);
    CHECK_EQ(read(tiled[0]), Words(TILE, 3));
}

DEVICE_TEST(another_device_can_write_the_bytes_that_only_align_overlapping_uses) {
    const Pair pair(2);
    const Tiled tiled(1);
    const tutti::Array first = tiled.whole.slice(0, WORD), odd = tiled.whole.slice(WORD, 5 * WORD);
    const tutti::Array aligned = tiled.whole.slice(4 * WORD, 4 * WORD);
    const tutti::Placement both = tutti::Placement::across({{pair.devices[0]}, {pair.devices[1]}});
    pair.spawn(both, {in(odd), in(aligned), inout(first, 1)},
               [&](Context context) { pair.affine(context, 2, 1, 2, 5, 1); });
    CHECK_EQ(read(first), Words(1, 7));
    CHECK_EQ(read(odd), Words(5, 1));
}

DEVICE_TEST(arrays_that_can_never_fit_are_refused) {
    const Pair pair(2);
    const Tiled tiled(3);
    const tutti::Array two = tiled.whole.slice(0, 2 * TILE_BYTES);
    CHECK_THROWN(pair.spawn(pair.anywhere, {out(tiled.whole)}), TUTTI_INVALID_ARGUMENT,
                 "its arrays take 384");
    const tutti::Placement one_more = tutti::Placement::on(pair.devices[0], 1);
    CHECK_THROWN(pair.spawn(one_more, {in(two)}), TUTTI_INVALID_ARGUMENT, "needs 257 bytes");
    const tutti::Placement both = tutti::Placement::across({{pair.devices[0]}, {pair.devices[1]}});
    CHECK_THROWN(pair.spawn(both, {out(tiled[0]), in(two, 1)}), TUTTI_INVALID_ARGUMENT, "its own slice");

    // Uses that overlap count once, and are the same bytes.
    pair.spawn(pair.on[0], {in(two), inout(tiled[1])},
               [](Context context) { CHECK(context.array<char>(0) + TILE_BYTES == context.array(1)); })
        .wait();
    pair.anywhere.add_alternative({{tutti::Device::cpu()}});
    pair.spawn(pair.anywhere, {in(tiled.whole)},
               [&](Context context) { CHECK(context.array(0) == tiled.words.data()); })
        .wait();
}

DEVICE_TEST(a_child_that_cannot_fit_beside_its_parent_is_a_deadlock) {
    const Pair pair(1);
    const Tiled tiled(2);
    const auto wait = [&](Context) { pair.spawn(pair.on[0], {in(tiled[1])}).wait(); };
    CHECK_ERROR(outcome(pair.spawn(pair.on[0], {in(tiled[0])}, wait).raw()), TUTTI_DEADLOCK,
                "needs 128 bytes");
}

DEVICE_TEST(a_continuation_finds_what_it_wrote_even_after_an_eviction) {
    const Pair pair(1);
    const Tiled tiled(2);
    pair.spawn(pair.on[0], {out(tiled[0])},
               [&](Context context) {
                   if (context.instance() == 0) {
                       context.stream().fill(context.memory(0), 20U, TILE);
                       context.continue_after(pair.fill(pair.on[0], tiled[1], 9));
                   } else {
                       pair.affine(context, 0, TILE, 2, 2);
                   }
               })
        .wait();
    CHECK_EQ(read(tiled[0]), Words(TILE, 42));
}

DEVICE_TEST(a_fault_on_a_device_reaches_every_reader) {
    const Pair pair(8);
    const Tiled tiled(1);
    pair.spawn(pair.on[0], {inout(tiled[0])}, [&](Context context) { pair.trap(Pair::stream(context)); });
    const Body never = [](Context) { CHECK(false); };
    for (const Task reader :
         {pair.spawn(pair.on[0], {in(tiled[0])}), pair.spawn(pair.on[1], {in(tiled[0])}, never),
          pair.spawn({}, {in(tiled[0])}, never)}) {
        CHECK_ERROR(outcome(reader.raw()), TUTTI_DEPENDENCY_FAILED, "failed on its device");
    }
    CHECK_THROWN(read(tiled[0]), TUTTI_DEPENDENCY_FAILED, "array 'tiled' has no good data");
    tiled[0].acquire<uint32_t>(TUTTI_ACCESS_OUT)[0] = 3;
    CHECK_EQ(read(tiled[0])[0], 3);
    const Task later = pair.affine(pair.on[1], tiled[0], 2, 0);
    if (conformance::is_cuda() && conformance::ordinal_of(1) == conformance::ordinal_of(0)) {
        // Both devices are declared on the one GPU, which is ruined.
        CHECK_ERROR(outcome(later.raw()), TUTTI_TASK_FAILED, "can do no more work");
    } else {
        CHECK_EQ(read(tiled[0])[0], 6);
    }
}

DOUBLE_TEST(data_that_only_a_ruined_gpu_has_is_an_error_and_other_data_is_not) {
    const Pair pair(8);
    const Tiled tiled(2);
    pair.affine(pair.on[0], tiled[0], 2, 0).wait();
    pair.spawn(pair.on[0], {in(tiled[1])}).wait();
    conformance::the_double().fault_device(0, 719);
    Words seen;
    pair.look(pair.on[1], tiled[1], seen).wait();
    CHECK_EQ(seen, Words(TILE, 1));
    CHECK_ERROR(outcome(pair.look(pair.on[1], tiled[0], seen).raw()), TUTTI_TASK_FAILED,
                "a copy of array 'tiled'");
    CHECK_THROWN(read(tiled[0]), TUTTI_DEVICE_ERROR, "a copy of array 'tiled'");
    CHECK_THROWN(tiled.whole.unregister(), TUTTI_DEVICE_ERROR, "a copy of array 'tiled'");
}

DOUBLE_TEST(a_copy_to_a_gpu_holds_no_worker_and_its_task_can_be_cancelled) {
    const Pair pair(8, 1);
    const Tiled tiled(1);
    pair.on[0].set_synchronization(TUTTI_SYNCHRONIZATION_BLOCKING);
    conformance::the_double().hold();
    const Task task = pair.spawn(pair.on[0], {in(tiled[0])}, [](Context) { CHECK(false); });
    until([] { return conformance::the_double().pending_work() == 1; });
    pair.spawn({}, {in(tiled[0])}).wait();
    CHECK(task.cancel());
    conformance::the_double().release();
    tiled.whole.unregister();
}

} // namespace
} // namespace arrays
