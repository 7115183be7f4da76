// Tokens, adopted memory, moves that the host asks for, scratch memory, children, and readers that may fail.
#include "array/support.hpp"

namespace arrays {
namespace {

using tutti::TypedArray, tutti::View;

DEVICE_TEST(a_token_orders_tasks_anywhere_and_takes_no_memory) {
    const Pair pair(1);
    const tutti::Array token = tutti::Array::token("log");
    std::string log;
    for (const char letter : std::string("ordered")) {
        pair.spawn(letter % 2 == 0 ? tutti::PlacementRef(pair.anywhere) : tutti::PlacementRef(),
                   {inout(token)}, [&log, letter](Context context) {
                       CHECK(context.array(0) == nullptr && context.memory(0).size() == 0);
                       log += letter;
                   });
    }
    CHECK(token.acquire<const char>().size() == 0 && log == "ordered");
    CHECK_EQ(pair.devices[0].memory_used() + pair.devices[1].memory_used(), 0);
    CHECK_THROWN(token.slice(0, 0), TUTTI_INVALID_ARGUMENT, "token 'log': it holds no data");
    CHECK_THROWN(pair.spawn({}, {tutti::scratch(token)}), TUTTI_INVALID_ARGUMENT, "holds no data");
}

DEVICE_TEST(adopted_memory_is_used_in_place_and_gets_the_last_contents) {
    const Pair pair(2);
    Words words = numbered(size_t{2} * TILE);
    const tutti::Memory memory(pair.devices[0], 2 * TILE_BYTES);
    const tutti::Stream stream(pair.scheduler, pair.devices[0]);
    stream.copy(memory, words.data(), memory.size());
    stream.wait();
    const auto adopt = [&](size_t rows) {
        return TypedArray<uint32_t, 2>::adopt_memory("adopted", pair.scheduler, memory,
                                                     tutti::Shape<2>::row_major({rows, 7}, 8));
    };
    CHECK_THROWN(adopt(9), TUTTI_INVALID_ARGUMENT, "the shape does not fit");
    const auto matrix = adopt(8);
    CHECK_THROWN(adopt(1), TUTTI_INVALID_ARGUMENT, "overlap array 'adopted'");
    pair.scheduler
        .spawn(tutti::on(pair.on[0]), inout(matrix.tile({2, 1}, {2, 3})),
               [&](Context context, View<uint32_t, 2> own) {
                   CHECK(own.data == memory.data<uint32_t>() + 17 && own.strides[0] == 8);
                   pair.affine(context, 0, 1, 1, 100);
               })
        .wait();
    CHECK_EQ(matrix.traffic().bytes_to_devices + matrix.traffic().bytes_within_devices, 0);
    pair.spawn(pair.on[1], {inout(matrix)}, [&](Context context) { pair.affine(context, 0, 1, 1, 200); });
    matrix.row(7).modify()(0, 6) += 300;
    matrix.write_back(pair.scheduler).wait();
    CHECK(matrix.is_tracked(pair.devices[0]));
    matrix.unregister();
    stream.copy(words.data(), memory, memory.size());
    stream.wait();
    Words expected = numbered(words.size());
    expected[17] += 100;
    expected[0] += 200;
    expected[62] += 300;
    CHECK_EQ(words, expected);
}

DEVICE_TEST(adopted_memory_gets_nothing_for_what_was_discarded) {
    const Pair pair(2);
    const tutti::Memory memory(pair.devices[0], TILE_BYTES);
    const auto array = TypedArray<uint32_t>::adopt_memory("adopted", pair.scheduler, memory, TILE);
    array.discard(pair.scheduler);
    array.tile(3, 1).overwrite()(0) = 7;
    array.unregister();
    CHECK_EQ(array.traffic().bytes_to_devices, WORD);
    Words words(TILE);
    const tutti::Stream stream(pair.scheduler, pair.devices[0]);
    stream.copy(words.data(), memory, TILE_BYTES);
    stream.wait();
    CHECK_EQ(words[3], 7);
}

TEST(a_task_fails_if_it_leaves_delegated_elements_discarded) {
    const tutti::Scheduler scheduler(2);
    std::vector<int> values(4);
    const TypedArray<int> array("numbers", values);
    const Task parent = scheduler.spawn(inout(array), [&](Context context, View<int>) {
        const auto own = context.delegate_array<int>(0);
        own.discard(scheduler);
        own.tile(0, 3).overwrite()(0) = 1;
    });
    CHECK_ERROR(outcome(parent.raw()), TUTTI_TASK_FAILED, "were discarded, and not written again");
    CHECK_THROWN(array.read(), TUTTI_DEPENDENCY_FAILED, "were discarded");
}

DEVICE_TEST(prefetches_and_write_backs_move_data_and_a_discard_saves_that) {
    const Pair pair(2);
    const Tiled tiled(3);
    tiled[0].prefetch(pair.scheduler, pair.devices[0]).wait();
    CHECK(tiled[0].is_tracked(pair.devices[0]));
    pair.affine(pair.on[0], tiled[0], 3, 0);
    tiled[0].write_back(pair.scheduler).wait();
    CHECK(tiled.words[0] == 3 && tiled[0].is_tracked(pair.devices[0]));
    tiled.check_traffic(1, 1, 0);
    // A prefetch that is cancelled spoils nothing.
    {
        const auto held = tiled[1].acquire<uint32_t>();
        CHECK(tiled[1].prefetch(pair.scheduler, pair.devices[1]).cancel());
    }
    pair.fill(pair.on[0], tiled[1], 9);
    tiled[1].discard(pair.scheduler).wait();
    pair.spawn(pair.on[0], {in(tiled[0]), in(tiled[2])}).wait();
    tiled.check_traffic(2, 1, 0);
    tiled[1].write_back(pair.scheduler).wait();
    CHECK_THROWN(read(tiled.whole), TUTTI_INVALID_STATE, "have been discarded");
    pair.fill(pair.on[1], tiled[1], 4);
    CHECK_EQ(read(tiled.whole)[TILE], 4);
    CHECK_THROWN(tiled.whole.prefetch(pair.scheduler, pair.devices[0]), TUTTI_INVALID_ARGUMENT,
                 "can never run");
}

DEVICE_TEST(scratch_memory_is_each_tasks_own_adds_no_edge_and_is_never_copied) {
    const Pair pair(2);
    const auto workspace = TypedArray<uint32_t, 2>::allocate("workspace", {4, 8});
    for (const tutti::PlacementRef where : {tutti::PlacementRef(), tutti::PlacementRef(pair.on[0])}) {
        const auto held = workspace.overwrite();
        std::atomic<uint32_t *> places[2] = {};
        std::vector<Task> tasks;
        for (auto &place : places) {
            tasks.push_back(pair.scheduler.spawn(tutti::on(where), tutti::scratch(workspace),
                                                 [&place](Context context, View<uint32_t, 2> own) {
                                                     CHECK(own.extents[0] == 4 && own.strides[0] == 8);
                                                     context.defer();
                                                     place = own.data;
                                                 }));
        }
        until([&] { return places[0] != nullptr && places[1] != nullptr; });
        CHECK(places[0] != places[1] && places[0] != held.data);
        tasks[0].complete();
        tasks[1].complete();
        pair.scheduler.wait();
        pair.scheduler
            .spawn(tutti::on(where), tutti::scratch(workspace),
                   [&](View<uint32_t, 2> own) { CHECK(own.data == places[0] || own.data == places[1]); })
            .wait();
    }
    const Tiled tiled(2);
    pair.affine(pair.on[0], tiled.whole, 2, 0).wait();
    const auto large = TypedArray<uint32_t>::allocate("large", 3 * TILE);
    CHECK_THROWN(pair.spawn(pair.on[0], {tutti::scratch(large)}), TUTTI_INVALID_ARGUMENT,
                 "its arrays take 384");
}

TEST(a_reader_that_may_fail_holds_writers_back_and_skips_none) {
    const tutti::Scheduler scheduler(2);
    const Tiled tiled(1);
    tutti::TaskOptions deferred;
    deferred.deferred = true;
    const Task reader = scheduler.spawn(deferred, tutti::in_may_fail(tiled[0]), nullptr);
    const Task writer = scheduler.spawn(deferred, inout(tiled[0]), nullptr);
    CHECK_EQ(writer.state(), TUTTI_TASK_STATE_SPAWNED);
    reader.complete(5);

    // One that is cancelled hides neither the writer before it, nor that one's failure.
    CHECK(scheduler.spawn(tutti::in_may_fail(tiled[0]), nullptr).cancel());
    const Task next = scheduler.spawn(deferred, out(tiled[0]), [] {});
    CHECK_EQ(next.state(), TUTTI_TASK_STATE_SPAWNED);
    writer.complete();
    writer.wait();
    scheduler.spawn(tutti::in_may_fail(tiled[0]), nullptr);
    const Task last = scheduler.spawn(out(tiled[0]), nullptr);
    next.complete(6);
    CHECK_ERROR(outcome(last.raw()), TUTTI_DEPENDENCY_FAILED, "code 6");
}

/// Sorts by halves, each in a child.
void sort(tutti::SchedulerRef scheduler, tutti::TypedArray<int> part) {
    scheduler.spawn(inout(std::move(part)), [scheduler](Context context, View<int> own) {
        const size_t count = own.extents[0], half = count / 2;
        if (half > 0) {
            const auto mine = context.delegate_array<int>(0);
            sort(scheduler, mine.tile(0, half));
            sort(scheduler, mine.tile(half, count - half));
            mine.unregister();
            const std::vector<int> halves(own.data, own.data + count);
            std::merge(halves.data(), halves.data() + half, halves.data() + half, halves.data() + count,
                       own.data);
        }
    });
}

TEST(a_task_waits_for_children_on_parts_of_its_own_array) {
    const tutti::Scheduler scheduler(2);
    std::vector<int> values(100);
    std::iota(values.rbegin(), values.rend(), 0);
    const TypedArray<int> array("values", values);
    sort(scheduler, array.tile(0, 100));
    scheduler.spawn(in(array), [](View<const int> own) { CHECK(std::is_sorted(own.data, own.data + 100)); })
        .wait();
    scheduler.wait();
}

DEVICE_TEST(children_on_any_device_come_between_the_parts_of_their_parents_work) {
    const Pair pair(4);
    const Tiled tiled(2);
    for (const tutti::PlacementRef where :
         {tutti::PlacementRef(pair.on[0]), tutti::PlacementRef(pair.on[1])}) {
        pair.affine(where, tiled.whole, 0, 1);
        pair.spawn(where, {inout(tiled.whole)}, [&](Context context) {
            pair.affine(context, 0, 2 * TILE, 10, 2);
            {
                const tutti::Array mine = context.delegate_array(0),
                                   second = mine.slice(TILE_BYTES, TILE_BYTES);
                pair.affine(pair.on[0], mine, 10, 3);
                pair.affine(pair.on[1], second, 10, 4);
                pair.spawn({}, {inout(second)}, [](Context child) { *child.array<uint32_t>(0) = 5; });
            }
            pair.affine(context, 0, 2 * TILE, 10, 6);
        });
        const Words words = read(tiled.whole);
        CHECK(words[0] == 1236 && words[TILE] == 56 && words[TILE + 1] == 12346);
    }
}

TEST(a_delegated_array_has_the_operator_of_its_original) {
    std::vector<int> values{2};
    const tutti::TypedArray product("product", values);
    product.set_reduction(1, std::multiplies<>());
    const tutti::Scheduler scheduler(2);
    const auto parent = [&](Context context, tutti::View<int>) {
        const auto own = context.delegate_array<int>(0);
        scheduler.spawn(tutti::reduce_custom(own), [](tutti::View<int> x) { x(0) *= 3; });
    };
    scheduler.spawn(inout(product), parent);
    scheduler.spawn(tutti::reduce_custom(product), parent);
    CHECK_EQ(product.read()(0), 18);
}

TEST(a_task_answers_for_the_array_that_it_has_delegated) {
    const tutti::Scheduler scheduler(2);
    const Tiled tiled(3);
    scheduler
        .spawn(in(tiled[0]),
               [&](Context context) {
                   const tutti::Array mine = context.delegate_array(0);
                   scheduler.spawn(in(mine), nullptr).wait();
                   CHECK_THROWN(scheduler.spawn(out(mine), nullptr), TUTTI_INVALID_ARGUMENT,
                                "the delegated part of array 'tiled': it is read-only");
               })
        .wait();

    const Task spoiled = scheduler.spawn(inout(tiled[1]), [&](Context context) {
        const tutti::Array mine = context.delegate_array(0);
        scheduler.spawn(out(mine), [] { throw std::runtime_error("no luck"); });
    });
    CHECK_ERROR(outcome(spoiled.raw()), TUTTI_TASK_FAILED, "no luck");

    tutti_array *kept = nullptr;
    Task orphan;
    const Task careless = scheduler.spawn(inout(tiled[2]), [&](Context context) {
        kept = context.delegate_array(0).disown();
        orphan = scheduler.spawn(in(ArrayRef(kept)), context.task(), [] { CHECK(false); });
    });
    CHECK_ERROR(outcome(careless.raw()), TUTTI_INVALID_STATE, "returned without unregistering");
    CHECK_STATUS(outcome(orphan.raw()), TUTTI_CANCELLED);
    CHECK_THROWN(read(ArrayRef(kept)), TUTTI_INVALID_STATE, "has been unregistered");
    CHECK_OK(tutti_array_destroy(kept));
}

} // namespace
} // namespace arrays
