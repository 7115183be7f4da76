// Random tasks with every mode, on random tiles of random shapes over tight devices, against a serial run.
#include "array/support.hpp"

#include <list>
#include <memory>

namespace arrays {
namespace {

using Grid = tutti::View<uint32_t, 4>;

Grid grid_of(void *data, const uint64_t *extents, const uint64_t *strides) {
    return {static_cast<uint32_t *>(data),
            {extents[0], extents[1], extents[2], extents[3]},
            {strides[0], strides[1], strides[2], strides[3]}};
}

template <class Visit> void for_each_element(const Grid &grid, Visit visit) {
    const size_t *n = grid.extents;
    for (size_t at = 0; at < grid.size(); ++at) {
        visit(grid(at % n[0], at / n[0] % n[1], at / n[0] / n[1] % n[2], at / n[0] / n[1] / n[2]));
    }
}

Words elements(const Grid &grid) {
    Words all;
    for_each_element(grid, [&](uint32_t word) { all.push_back(word); });
    return all;
}

/// A registered array of any rank, order and gaps, and what a serial run makes of it.
struct Modelled {
    explicit Modelled(Random &random) {
        auto shape = tutti::Shape<1>(1).raw<uint32_t>();
        rank = shape.rank = 1 + static_cast<uint32_t>(random.below(4));
        size_t order[] = {0, 1, 2, 3};
        for (size_t i = 1; i < rank; ++i) {
            std::swap(order[i], order[random.below(i + 1)]);
        }
        constexpr size_t most[] = {0, 120, 12, 5, 3};
        size_t stride = random.below(6) == 0 ? 2 : 1;
        for (size_t i = 0; i < rank; ++i) {
            shape.extents[order[i]] = most[rank] - random.below(random.below(4) == 0 ? most[rank] : 2);
            shape.strides[order[i]] = stride;
            stride = stride * shape.extents[order[i]] + random.below(2) * random.below(4);
        }
        model = words = numbered(stride);
        tutti_array *made = nullptr;
        const tutti_array_options options{sizeof options, random.below(2) == 0 ? TUTTI_ARRAY_PINNED : 0U,
                                          nullptr};
        CHECK_OK(tutti_array_register_shaped(words.data(), &shape, &options, &made));
        array = std::make_unique<tutti::Array>(tutti::adopt, made);
        tutti::TypedArrayRef<uint32_t>(made).set_reduction(0, std::plus<>());
    }

    uint32_t rank;
    Words words, model;
    std::unique_ptr<tutti::Array> array;
};

/// One access, which reads what it may and then sets each element to `element * factor + salt`.
struct TileUse {
    tutti::Array tile;
    uint32_t rank;
    tutti_access_mode mode;
    uint32_t salt;
    /// In the model.
    Grid modelled;
    Words expected = {}, copied = {};
    /// In `copied`.
    Grid found = {};

    [[nodiscard]] bool reads() const {
        return mode == TUTTI_ACCESS_IN || mode == TUTTI_ACCESS_INOUT || mode == TUTTI_ACCESS_IN_MAY_FAIL;
    }
    [[nodiscard]] bool changes() const { return mode != TUTTI_ACCESS_IN && mode != TUTTI_ACCESS_IN_MAY_FAIL; }
    [[nodiscard]] uint32_t factor() const {
        return mode == TUTTI_ACCESS_OUT || mode == TUTTI_ACCESS_SCRATCH ? 0
               : mode == TUTTI_ACCESS_INOUT                             ? 3
                                                                        : 1;
    }

    void change(const Grid &grid) const {
        for_each_element(grid, [&](uint32_t &word) {
            word = mode == TUTTI_ACCESS_REDUCE_MAX ? std::max(word, salt) : word * factor() + salt;
        });
    }
};

struct TileTask {
    std::vector<TileUse> uses;
    Task task;
    bool fails = false;
};

class ShapedTrial {
public:
    explicit ShapedTrial(uint64_t seed) : random_{seed}, pair_(5, 1 + static_cast<uint32_t>(seed % 3)) {
        arrays_.emplace_back(random_);
        arrays_.emplace_back(random_);
    }

    void run(size_t steps, bool upsets) {
        for (size_t i = 0; i < steps; ++i) {
            const size_t kind = random_.below(24);
            kind == 0 ? visit() : kind == 1 ? move() : spawn(i >= steps / 8);
            if (upsets && random_.below(32) == 0) {
                upset();
            }
        }
        for (Modelled &one : arrays_) {
            one.array->unregister();
            CHECK_EQ(one.words, one.model);
        }
        settle(false, false);
    }

private:
    /// Runs of one mode on one tile are common, as in programs.
    TileUse pick(size_t modes) {
        Random again{random_.below(3) == 0 ? random_.below(UINT32_MAX) : favourite_};
        favourite_ = random_.below(6) == 0 ? random_.below(8) : favourite_;
        Modelled &one = again.below(2) == 0 ? arrays_.front() : arrays_.back();
        const tutti_shape whole = one.array->shape();
        uint64_t starts[4] = {}, extents[4] = {1, 1, 1, 1}, offset = 0;
        for (size_t d = 0; d < one.rank; ++d) {
            extents[d] = again.below(4) == 0 ? whole.extents[d] : 1 + again.below((whole.extents[d] + 1) / 2);
            starts[d] = again.below(whole.extents[d] - extents[d] + 1);
            offset += starts[d] * whole.strides[d];
        }
        tutti_array *tile = nullptr;
        CHECK_OK(tutti_array_tile(one.array->raw(), one.rank, starts, extents, &tile));
        const auto mode =
            static_cast<tutti_access_mode>((random_.below(2) == 0 ? again : random_).below(modes));
        return {{tutti::adopt, tile},
                one.rank,
                mode == TUTTI_ACCESS_REDUCE_MIN ? TUTTI_ACCESS_COMMUTE : mode,
                static_cast<uint32_t>(random_.below(UINT32_MAX)),
                grid_of(&one.model[offset], extents, whole.strides)};
    }

    /// The address of its first element, until it is released.
    static void *acquire(ArrayRef array, tutti_access_mode mode) {
        void *address = nullptr;
        CHECK_OK(tutti_array_acquire(array.raw(), mode, TUTTI_FOREVER, &address));
        return address;
    }

    void visit() {
        const TileUse use = pick(3);
        const tutti_shape shape = use.tile.shape();
        const Grid grid = grid_of(acquire(use.tile, use.mode), shape.extents, shape.strides);
        CHECK(!use.reads() || elements(grid) == elements(use.modelled));
        if (use.changes()) {
            use.change(grid);
            use.change(use.modelled);
        }
        CHECK_OK(tutti_array_release(use.tile.raw()));
    }

    void move() {
        TileUse use = pick(1);
        const size_t kind = random_.below(4);
        if (kind < 2) {
            use.tile.prefetch(pair_.scheduler, pair_.devices[kind]);
        } else if (kind == 2) {
            use.tile.write_back(pair_.scheduler);
        } else {
            use.tile.discard(pair_.scheduler);
            for_each_element(use.modelled, [](uint32_t &word) { word = 0; });
            use.mode = random_.below(2) == 0 ? TUTTI_ACCESS_OUT : TUTTI_ACCESS_REDUCE_SUM;
            TileTask &task = tasks_.emplace_back();
            task.uses.push_back(std::move(use));
            CHECK(submit(task, pair_.anywhere));
        }
    }

    void spawn(bool is_placed) {
        TileTask &task = tasks_.emplace_back();
        for (size_t count = 1 + random_.below(3); count > 0; --count) {
            task.uses.push_back(pick(TUTTI_ACCESS_REDUCE_CUSTOM + 1));
        }
        const auto has = [&](tutti_access_mode mode) {
            return std::count_if(task.uses.begin(), task.uses.end(),
                                 [&](const TileUse &use) { return use.mode == mode; });
        };
        task.fails =
            has(TUTTI_ACCESS_IN_MAY_FAIL) + has(TUTTI_ACCESS_SCRATCH) == static_cast<long>(task.uses.size());
        const tutti::PlacementRef places[] = {{}, pair_.on[0], pair_.on[1], pair_.anywhere};
        // No kernel of the suite takes a maximum.
        if (!submit(task, places[is_placed && has(TUTTI_ACCESS_REDUCE_MAX) == 0 ? random_.below(4) : 0])) {
            tasks_.pop_back();
        }
    }

    /// False if its tiles are too much for a device, or mix a reduction with another use.
    bool submit(TileTask &task, tutti::PlacementRef where) {
        Accesses accesses;
        for (TileUse &use : task.uses) {
            accesses.push_back({use.tile.raw(), use.mode, 0});
            use.expected = use.reads() ? elements(use.modelled) : Words();
        }
        const bool delegates = task.uses.size() == 1 && task.uses[0].mode == TUTTI_ACCESS_INOUT && !where;
        const Body body = [this, &task, delegates, on_device = bool(where)](Context context) {
            delegates ? delegate(context, task.uses[0]) : work(context, task, on_device);
        };
        const tutti_status status = status_of([&] { task.task = pair_.spawn(where, accesses, body); });
        CHECK(status == TUTTI_OK || (status == TUTTI_INVALID_ARGUMENT && task.uses.size() > 1));
        for (const TileUse &use : task.uses) {
            if (status == TUTTI_OK && use.changes() && use.mode != TUTTI_ACCESS_SCRATCH) {
                use.change(use.modelled);
            }
        }
        return status == TUTTI_OK;
    }

    static Grid view(Context context, size_t index, uint32_t rank) {
        tutti_view found{};
        CHECK_OK(tutti_context_get_view(context.raw(), index, WORD, rank, &found));
        return grid_of(found.data, found.extents, found.strides);
    }

    void look(Context context, size_t index, TileUse &use, bool on_device) const {
        const Grid grid = use.found = view(context, index, use.rank);
        use.copied.resize(context.memory(index).size() / WORD);
        use.found.data = use.copied.data();
        if (on_device) {
            context.stream().copy(use.copied.data(), context.memory(index), use.copied.size() * WORD);
        } else {
            for_each_element(grid, [&](uint32_t &word) { use.copied[&word - grid.data] = word; });
        }
    }

    void work(Context context, TileTask &task, bool on_device) const {
        for (size_t i = 0; i < task.uses.size(); ++i) {
            if (task.uses[i].reads()) {
                look(context, i, task.uses[i], on_device);
            }
        }
        for (size_t i = 0; i < task.uses.size(); ++i) {
            if (const TileUse &use = task.uses[i]; use.changes()) {
                const Grid grid = view(context, i, use.rank);
                on_device ? pair_.affine(context, grid, use.factor(), use.salt) : use.change(grid);
            }
        }
        if (task.fails) {
            throw tutti::TaskError(1, "on purpose");
        }
    }

    /// One child reads on a device, and another writes on the other.
    void delegate(Context context, TileUse &use) const {
        const tutti::Array mine = context.delegate_array(0);
        pair_.spawn(pair_.on[0], {in(mine)}, [this, &use](Context child) { look(child, 0, use, true); });
        pair_.spawn(pair_.on[1], {inout(mine)}, [this, &use](Context child) {
            pair_.affine(child, view(child, 0, use.rank), use.factor(), use.salt);
        });
    }

    /// A task that reduces or commutes fails, with others before and after it.
    void spoil() {
        TileTask &task = tasks_.emplace_back();
        TileUse &use = task.uses.emplace_back(pick(1));
        use.mode = random_.below(2) == 0 ? TUTTI_ACCESS_REDUCE_SUM : TUTTI_ACCESS_COMMUTE;
        task.fails = true;
        CHECK(submit(task,
                     random_.below(2) == 0 ? tutti::PlacementRef() : tutti::PlacementRef(pair_.anywhere)));
        for (size_t more = random_.below(6); more > 0; --more) {
            spawn(true);
        }
        void *address = nullptr;
        CHECK_ERROR(tutti_array_acquire(use.tile.raw(), TUTTI_ACCESS_IN, TUTTI_FOREVER, &address),
                    TUTTI_DEPENDENCY_FAILED, "on purpose");
    }

    /// Cancels recent tasks wherever they have got to, maybe after a failure. The host then restores all the
    /// data.
    void upset() {
        const bool spoils = random_.below(2) == 0;
        if (spoils) {
            spoil();
        }
        auto task = tasks_.rbegin();
        for (size_t i = 0; i < 12 && task != tasks_.rend(); ++i, ++task) {
            if (random_.below(3) == 0) {
                task->task.cancel();
            }
        }
        for (Modelled &one : arrays_) {
            std::copy_n(one.model.begin(), one.array->size() / WORD,
                        static_cast<uint32_t *>(acquire(*one.array, TUTTI_ACCESS_OUT)));
            CHECK_OK(tutti_array_release(one.array->raw()));
        }
        settle(true, spoils);
    }

    void settle(bool was_upset, bool was_spoiled) {
        drain(pair_.scheduler.raw());
        for (const TileTask &task : tasks_) {
            const tutti_status status = outcome(task.task.raw());
            const bool was_stopped = (was_upset && status == TUTTI_CANCELLED) ||
                                     (was_spoiled && status == TUTTI_DEPENDENCY_FAILED);
            CHECK(status == (task.fails ? TUTTI_TASK_FAILED : TUTTI_OK) || was_stopped);
            for (const TileUse &use : task.uses) {
                CHECK(!use.reads() || was_stopped || elements(use.found) == use.expected);
            }
        }
        tasks_.clear();
    }

    Random random_;
    uint64_t favourite_ = 0;
    std::list<Modelled> arrays_;
    std::list<TileTask> tasks_;
    Pair pair_;
};

DEVICE_TEST(random_modes_on_random_tiles_equal_a_serial_run) {
    for_each_seed([](uint64_t seed) { ShapedTrial(seed).run(160, false); });
}

DEVICE_TEST(random_failures_and_cancellations_among_all_modes_leave_nothing_behind) {
    for_each_seed([](uint64_t seed) { ShapedTrial(seed).run(160, true); });
}

} // namespace
} // namespace arrays
