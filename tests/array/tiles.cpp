// Typed arrays, their shapes and their tiles.
#include "array/support.hpp"

namespace arrays {
namespace {

using tutti::Shape, tutti::TypedArray, tutti::View;

/// A column-major matrix with gaps. Each word starts as its offset.
struct Matrix {
    Matrix(size_t rows, size_t columns, size_t ld, uint32_t flags = 0)
        : words(numbered(ld * columns)),
          whole("matrix", words, Shape<2>::column_major({rows, columns}, ld), flags) {}

    Words words;
    TypedArray<uint32_t, 2> whole;
};

/// Adds to each element, on the task's device.
Task add_to(const Pair &pair, size_t device, tutti::TypedArrayRef<uint32_t, 2> tile, uint32_t addend) {
    return pair.scheduler.spawn(
        tutti::on(pair.on[device]), inout(tile), [&pair, addend](Context context, View<uint32_t, 2> own) {
            pair.affine(context,
                        tutti::View<uint32_t, 4>{own.data,
                                                 {own.extents[0], own.extents[1], 1, 1},
                                                 {own.strides[0], own.strides[1]}},
                        1, addend);
        });
}

TEST(the_host_gets_no_range_with_gaps_and_no_view_of_another_size) {
    const Matrix matrix(3, 2, 4);
    CHECK_THROWN(matrix.whole.row(0).acquire<uint32_t>(), TUTTI_INVALID_ARGUMENT, "use read(), modify()");
    CHECK_THROWN(matrix.whole.acquire<const uint32_t>(), TUTTI_INVALID_ARGUMENT, "gaps");
    const auto column = matrix.whole.column(1);
    CHECK_EQ(read(column), (Words{4, 5, 6}));
    const tutti::TypedArrayRef<double, 2> wider(matrix.whole.raw());
    CHECK_THROWN(wider.read(), TUTTI_INVALID_ARGUMENT,
                 "size of 8: the array has 28 bytes and an element size of 4");

    const tutti::Array bytes = tutti::Array::allocate("bytes", 64), odd = bytes.slice(0, 12);
    CHECK_EQ(tutti::TypedArrayRef<double>(bytes.raw()).overwrite().size(), 8);
    CHECK_THROWN(tutti::TypedArrayRef<double>(odd.raw()).read(), TUTTI_INVALID_ARGUMENT, "has 12 bytes");
    CHECK_EQ(matrix.whole.tile({3, 0}, {0, 2}).extents()[1], 0);
}

TEST(a_view_that_is_assigned_another_releases_its_array) {
    const tutti::Scheduler scheduler(1);
    std::vector<int> first{1}, second{2, 3};
    const TypedArray a("a", first), b("b", second);
    auto view = a.read();
    view = b.read();
    CHECK(view.size() == 2 && view(1) == 3);
    scheduler.spawn(inout(a), [](View<int> x) { x(0) = 4; }).wait();
    const Task held = scheduler.spawn(inout(b), [](View<int> x) { x(0) = 5; });
    CHECK(!held.wait_for(std::chrono::milliseconds(1)));
    view = a.read();
    held.wait();
    CHECK_EQ(view(0), 4);
}

TEST(what_is_acquired_from_a_temporary_keeps_that_and_releases_it) {
    const tutti::Scheduler scheduler(1);
    const Matrix matrix(2, 2, 2);
    {
        auto words = matrix.whole.column(0).acquire<uint32_t>();
        words[0] = 7;
        words = ArrayRef(matrix.whole).slice(2 * WORD, WORD).acquire<uint32_t>();
        words[0] = 8;
        scheduler.spawn(inout(matrix.whole.column(0)), [](View<uint32_t, 2> own) { ++own(0, 0); }).wait();
    }
    CHECK_EQ(read(matrix.whole), (Words{8, 1, 8, 3}));
}

TEST(a_thread_that_reads_one_tile_waits_for_the_writers_of_the_rest_of_another) {
    const tutti::Scheduler scheduler(1);
    const Matrix matrix(2, 2, 2);
    const tutti::OwnedTask gate;
    scheduler.spawn(inout(matrix.whole.row(1)), gate, [](View<uint32_t, 2> own) { own(0, 0) = 9; });
    const auto row = matrix.whole.row(0).read();
    CHECK_THROWN(matrix.whole.column(0).read(briefly), TUTTI_TIMEOUT, "has not been spawned");
    CHECK_THROWN(matrix.whole.column(0).modify(), TUTTI_INVALID_STATE, "must release it first");
    scheduler.spawn_task(gate);
    CHECK_EQ(matrix.whole.column(0).read()(1, 0), 9);
    scheduler.spawn(out(matrix.whole.row(0)), nullptr);
    CHECK_THROWN(matrix.whole.column(0).read(), TUTTI_INVALID_STATE, "must release it first");
}

TEST(a_body_takes_views_of_its_typed_arrays) {
    const tutti::Scheduler scheduler(2);
    const std::vector<float> weights{1, 2, 3};
    std::vector<double> values{1, 2, 3, 4, 5, 6};
    const TypedArray<const float> x("x", weights);
    const TypedArray<double, 2> a("a", values, {2, 3});
    const auto y = TypedArray<double>::allocate("y", 2);
    const tutti::Array token = tutti::Array::token();
    const Task first = scheduler.spawn(inout(a.row(1)), [](View<double, 2> row) { row(0, 2) = 10; });
    scheduler.spawn({"product"}, in(a), in(token), in(x), out(y), first,
                    [](Context context, View<const double, 2> m, View<const float> v, View<double> result) {
                        CHECK(context.task().name() == "product" && m.size() == 6);
                        for (int i = 0; i < 2; ++i) {
                            result(i) = m(i, 0) * v(0) + m(i, 1) * v(1) + m(i, 2) * v(2);
                        }
                    });
    const auto result = y.read();
    CHECK(result(0) == 14 && result(1) == 44);
    CHECK_THROWN(scheduler.spawn([] {}, {}, tutti::with({inout(tutti::ArrayRef(x))})), TUTTI_INVALID_ARGUMENT,
                 "'x': it is read-only");
    CHECK_THROWN(x.acquire<float>(), TUTTI_INVALID_ARGUMENT, "read-only");
}

TEST(groups_and_async_take_typed_arrays_too) {
    const tutti::Scheduler scheduler(2);
    std::vector<double> values{1, 2, 3};
    const TypedArray a("a", values);
    const tutti::TypedArrayRef<const double> only_read = a;
    CHECK(a.size() == 3 && tutti::ArrayRef(a).size() == 3 * sizeof(double));

    const tutti::TaskGroup group(scheduler);
    const tutti::OwnedTask gate;
    const Task first = group.spawn({"first"}, inout(a), gate, [](View<double> x) { x(0) = 10; });
    const Task second = group.spawn(inout(a.tile(1, 1)), tutti::TaskList{first, gate},
                                    [](Context, View<double> x) { x(0) = 20; });
    CHECK(first.name() == "first" && group.num_unfinished() == 2);
    const auto last = group.async(in(only_read), second, [](View<const double> x) { return x(0) + x(1); });
    const auto text = scheduler.async({"named"}, in(a), [](Context context, auto x) {
        return context.task().name() + std::to_string(x.size());
    });
    scheduler.spawn_task(gate);
    CHECK(last.get() == 30 && text.get() == "named3");

    const tutti::TaskOptions reads = tutti::with({tutti::in(tutti::ArrayRef(a))});
    CHECK_EQ(scheduler.async(reads, [](Context context) { return *context.array<double>(0); }).get(), 10);
    CHECK_THROWN(scheduler.spawn(reads, in(a), nullptr), TUTTI_INVALID_ARGUMENT, "not both");
}

TEST(temporary_slices_last_as_long_as_the_options_that_name_them) {
    const tutti::Scheduler scheduler(2);
    const Tiled tiled(2);
    const tutti::TaskOptions kept = tutti::with({in(tiled[0]), inout(tiled.whole.slice(TILE_BYTES, 8))});
    const Body add = [](Context context) { context.view<uint32_t>(1)(1) += *context.array<uint32_t>(0); };
    scheduler.spawn(add, {}, kept);
    const tutti::OwnedTask task;
    task.add_array(in(tiled.whole.slice(0, 4)));
    task.add_array(inout(tiled.whole.slice(TILE_BYTES, 8)));
    scheduler.spawn_task(task, add);
    const tutti::Device device = tutti::Device::simulated("small", TILE_BYTES);
    scheduler.spawn(tutti::on(device), in(tiled.whole.slice(0, 4)), inout(tiled.whole.slice(TILE_BYTES, 8)),
                    add);
    CHECK_EQ(read(tiled[1])[1], 4);
}

TEST(tiles_are_ordered_exactly_if_they_share_an_element) {
    const tutti::Scheduler scheduler(2);
    const Matrix matrix(6, 6, 7);
    tutti::TaskOptions deferred;
    deferred.deferred = true;
    Random random{1};
    for (int trial = 0; trial < 300; ++trial) {
        size_t starts[2][2], ends[2][2];
        for (size_t at = 0; at < 4; ++at) {
            starts[at / 2][at % 2] = random.below(6);
            ends[at / 2][at % 2] = 6 - random.below(6 - starts[at / 2][at % 2]);
        }
        const auto tile = [&](size_t k) {
            return matrix.whole.tile({starts[k][0], starts[k][1]},
                                     {ends[k][0] - starts[k][0], ends[k][1] - starts[k][1]});
        };
        const Task before = scheduler.spawn(deferred, out(tile(0)), nullptr),
                   after = scheduler.spawn(in(tile(1)), nullptr);
        const auto meet = [&](size_t d) { return starts[0][d] < ends[1][d] && starts[1][d] < ends[0][d]; };
        CHECK_EQ(after.wait_for(std::chrono::nanoseconds(0)), !(meet(0) && meet(1)));
        before.complete();
        scheduler.wait();
    }
}

TEST(tilings_have_ragged_edges_and_halos) {
    Words words = numbered(size_t{7} * 9 * 12);
    const TypedArray<uint32_t, 3> grid("grid", words, {7, 9, 12});
    const auto blocks = grid.interior(1).tiles({5, 3, 4}), halos = grid.tiles({5, 3, 4}, 1);
    CHECK(blocks.counts()[0] == 1 && blocks.counts()[1] == 3 && halos.counts()[2] == 3);
    const auto block = blocks.tile(0, 2, 2).read(), halo = halos.tile(0, 2, 2).read();
    CHECK(block.extents[0] == 5 && block.extents[1] == 1 && block.extents[2] == 2);
    CHECK(halo.extents[0] == 7 && halo.extents[1] == 3 && halo.extents[2] == 4);
    CHECK(block(0, 0, 0) == (1 * 9 + 7) * 12 + 9 && &block(0, 0, 0) == &halo(1, 1, 1));
    CHECK_THROWN(blocks.tile(0, 3, 0), TUTTI_INVALID_ARGUMENT,
                 "tile 3 is out of range in dimension 1, which has 3");
    CHECK_THROWN(blocks.tile(-1, 0, 0), TUTTI_INVALID_ARGUMENT, "tile -1");
    CHECK_THROWN(grid.tile({-1, 0, 0}, {1, 1, 1}), TUTTI_INVALID_ARGUMENT, "at [-1, 0, 0]");
    CHECK_THROWN(grid.tiles({1, 0, 1}), TUTTI_INVALID_ARGUMENT, "extent of 0");
    auto moved = grid.tiles({7, 9, 6});
    CHECK_EQ(decltype(moved)(std::move(moved)).counts()[2], 2);
    // NOLINTNEXTLINE(bugprone-use-after-move,clang-analyzer-cplusplus.Move)
    CHECK_THROWN(moved.tile(0, 0, 1), TUTTI_INVALID_ARGUMENT, "which has 0 tiles");
    CHECK_EQ(grid.interior(4).tiles({1, 1, 1}).counts()[0], 0);
}

TEST(bad_shapes_tiles_and_views_are_named) {
    Words words(64);
    const auto shaped = [&](Shape<2> shape) { return TypedArray<uint32_t, 2>("bad", words, shape); };
    CHECK_THROWN(shaped(Shape<2>::column_major({4, 4}, 3)), TUTTI_INVALID_ARGUMENT,
                 "array 'bad': dimension 1 overlaps itself: its stride is 3");
    CHECK_THROWN(shaped(Shape<2>::strided({4, 4}, {0, 1})), TUTTI_INVALID_ARGUMENT,
                 "dimension 0 overlaps itself");
    CHECK_THROWN(shaped({UINT64_MAX, 2}), TUTTI_INVALID_ARGUMENT, "do not fit in memory");
    CHECK_THROWN(shaped({13, 5}), TUTTI_INVALID_ARGUMENT, "spans 65 elements, but the vector has 64");
    tutti_shape shape = Shape<1>(4).raw<double>();
    uint64_t size = 0;
    shape.element_size = 2;
    CHECK_ERROR(tutti_shape_get_size(&shape, &size), TUTTI_INVALID_ARGUMENT, "the element size is 2");

    const Matrix matrix(4, 5, 4);
    const auto part = matrix.whole.tile({1, 1}, {2, 3});
    CHECK_THROWN(part.tile({0, 1}, {2, 3}), TUTTI_INVALID_ARGUMENT,
                 "the tile of array 'matrix' at [0, 1] with extents [2, 3] is out of range in dimension 1");
    CHECK_THROWN(part.row(UINT64_MAX), TUTTI_INVALID_ARGUMENT, "out of range in dimension 0");
    tutti_array *made = nullptr;
    CHECK_ERROR(tutti_array_tile(part.raw(), 1, &size, &size, &made), TUTTI_INVALID_ARGUMENT,
                "the array of rank 2");
    const tutti::Array columns = tutti::ArrayRef(matrix.whole).slice(4 * WORD, 8 * WORD);
    CHECK_EQ(read(columns)[7], 11);
    CHECK_THROWN(tutti::ArrayRef(matrix.whole).slice(2 * WORD, 4 * WORD), TUTTI_INVALID_ARGUMENT,
                 "take a tile");
    CHECK_THROWN(tutti::ArrayRef(matrix.whole).slice(2, WORD), TUTTI_INVALID_ARGUMENT, "element size of 4");
    CHECK_THROWN(tutti::ArrayRef(part).slice(0, 3 * WORD), TUTTI_INVALID_ARGUMENT, "take a tile");

    const tutti::Scheduler scheduler(1);
    const Tiled bytes(1);
    const Body look = [](Context context) {
        CHECK_THROWN((context.view<double, 2>(0)), TUTTI_INVALID_ARGUMENT,
                     "array 'matrix': it has an element size of 4, not 8");
        CHECK_THROWN(context.view<uint32_t>(0), TUTTI_INVALID_ARGUMENT, "rank 2, not 1");
        CHECK_THROWN(context.view<char[3]>(1), TUTTI_INVALID_ARGUMENT, "no multiple of an element size of 3");
        CHECK_EQ(context.task().view<double>(1).extents[0], TILE / 2);
        CHECK_EQ((context.view<uint32_t, 2>(2).size()), 0);
    };
    scheduler.spawn(look, {}, tutti::with({in(part), in(bytes.whole), out(part.tile({2, 0}, {0, 3}))}))
        .wait();
    const auto fresh = TypedArray<int, 2>::allocate("fresh", {3, 4});
    fresh.tile({0, 0}, {3, 3}).overwrite()(0, 0) = 1;
    CHECK_THROWN(fresh.read(), TUTTI_INVALID_STATE, "elements [0 to 2, 3] of array 'fresh'");
}

DEVICE_TEST(a_tile_is_packed_on_a_device_and_its_gaps_are_left_alone) {
    const Pair pair(1);
    Matrix matrix(40, 40, 43);
    const auto tile = matrix.whole.tile({3, 5}, {4, 8});
    add_to(pair, 0, tile, 1000);
    add_to(pair, 1, tile, 1000);
    pair.scheduler
        .spawn(tutti::on(pair.on[1]), in(tile),
               [](Context context, View<const uint32_t, 2> own) {
                   CHECK(own.strides[0] == 1 && own.strides[1] == 4 &&
                         context.memory(0).size() == TILE_BYTES);
               })
        .wait();
    matrix.whole.unregister();
    for (uint32_t at = 0; at < matrix.words.size(); ++at) {
        CHECK_EQ(matrix.words[at], at + (at % 43 - 3 < 4 && at / 43 - 5 < 8 ? 2000 : 0));
    }
    const tutti_array_traffic traffic = matrix.whole.traffic();
    CHECK(traffic.bytes_to_devices == TILE_BYTES && traffic.bytes_between_devices == TILE_BYTES &&
          traffic.bytes_to_host == TILE_BYTES);
}

DOUBLE_TEST(a_block_travels_by_one_strided_copy_however_it_has_been_cut) {
    const Pair pair(64);
    Words words = numbered(size_t{10} * 11 * 12);
    const TypedArray<uint32_t, 3> grid("grid", words, {10, 11, 12}, TUTTI_ARRAY_PINNED);
    const auto block = grid.tile({1, 2, 3}, {8, 7, 6});
    grid.interior(4).prefetch(pair.scheduler, tutti::Device::cpu()).wait();
    pair.spawn(pair.on[0], {inout(block)});
    pair.scheduler.spawn(tutti::on(pair.on[1]), in(block.interior(1)), nullptr).wait();
    CHECK_EQ(block.read()(7, 6, 5), (8 * 11 + 8) * 12 + 8);
    CHECK_EQ(conformance::the_double().calls("cuMemcpy3DAsync"), 2);
    CHECK_EQ(conformance::the_double().calls("cuMemcpy3DPeerAsync"), 1);
    CHECK_EQ(conformance::the_double().calls("cuMemcpy*"), 3);
}

DEVICE_TEST(large_tiles_arrive_whole_pinned_or_in_staged_chunks) {
    const Pair pair(64 * MIB / TILE_BYTES);
    // Rows that are longer than a chunk, and more rows than a driver's 16-bit counts.
    for (const auto &[rows, columns] : {std::pair<size_t, size_t>{1'100'000, 2}, {17, 70'000}}) {
        for (const uint32_t flags : {TUTTI_ARRAY_PINNED, TUTTI_ARRAY_STAGED}) {
            Matrix matrix(rows, columns, rows + 3, flags);
            add_to(pair, 0, matrix.whole, 5);
            matrix.whole.unregister();
            for (uint32_t at = 0; at < matrix.words.size(); ++at) {
                CHECK(matrix.words[at] == at + (at % (rows + 3) < rows ? 5 : 0));
            }
        }
    }
}

DEVICE_TEST(once_a_stencil_runs_only_its_halos_move) {
    const Pair pair(64);
    Words cells[2] = {Words(size_t{18} * 10), Words(size_t{18} * 10)};
    const TypedArray<uint32_t, 2> grids[] = {{"even", cells[0], {18, 10}}, {"odd", cells[1], {18, 10}}};
    const auto sweep = [&](int steps) {
        for (int task = 0; task < 2 * steps; ++task) {
            const int half = task % 2, from = task / 2 % 2;
            pair.scheduler
                .spawn(tutti::on(pair.on[half]), in(grids[from].tile({8 * half, 0}, {10, 10})),
                       out(grids[1 - from].tile({8 * half + 1, 1}, {8, 8})), nullptr)
                .wait();
        }
        const tutti_array_traffic traffic = grids[0].traffic();
        return traffic.bytes_to_devices + traffic.bytes_between_devices + traffic.bytes_within_devices;
    };
    const uint64_t at_first = sweep(4);
    CHECK_EQ(sweep(20) - at_first, WORD * 10 * 2 * 8);
}

DEVICE_TEST(tiles_that_overlap_in_one_task_are_the_same_elements) {
    const Pair pair(8);
    const Matrix matrix(8, 8, 8);
    using Tile = View<const uint32_t, 2>;
    // The third joins the first two, which do not meet.
    pair.scheduler
        .spawn(tutti::on(pair.on[0]), in(matrix.whole.row(1)), in(matrix.whole.row(3)),
               inout(matrix.whole.tile({1, 6}, {3, 1})),
               [](Tile first, Tile second, Tile across) {
                   CHECK(&first(0, 6) == &across(0, 0) && &second(0, 6) == &across(2, 0));
               })
        .wait();
    const tutti::Placement both = tutti::Placement::across({{pair.devices[0]}, {pair.devices[1]}});
    pair.scheduler.spawn(tutti::on(both), out(matrix.whole.row(1)), out(matrix.whole.row(2), 1), nullptr)
        .wait();
    CHECK_THROWN(pair.scheduler.spawn(tutti::on(both), out(matrix.whole.row(1)),
                                      in(matrix.whole.column(2), 1), nullptr),
                 TUTTI_INVALID_ARGUMENT, "in slot 0 and use them in slot 1");
}

} // namespace
} // namespace arrays
