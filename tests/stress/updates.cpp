// Tasks that reduce and commute on overlapping tiles of one matrix, among all else on the simulated devices.
#include "features.hpp"
#include "node.hpp"

#include <algorithm>
#include <array>

namespace stress {
namespace {

constexpr uint64_t SIDE = 6;
using Sums = std::array<uint32_t, SIDE * SIDE>;

tutti_view view_of(tutti_context *context, size_t index) {
    tutti_view view{};
    OK(tutti_context_get_view(context, index, WORD, 2, &view));
    return view;
}

/// A task's argument.
struct Update {
    tutti_access_mode mode;
    uint32_t operand;
};

/// The reductions, and then the mode that needs contents.
constexpr tutti_access_mode UPDATE_MODES[] = {TUTTI_ACCESS_REDUCE_SUM, TUTTI_ACCESS_REDUCE_MIN,
                                              TUTTI_ACCESS_REDUCE_MAX, TUTTI_ACCESS_REDUCE_CUSTOM,
                                              TUTTI_ACCESS_COMMUTE};

uint32_t identity_of(tutti_access_mode mode) {
    return mode == TUTTI_ACCESS_REDUCE_MIN ? UINT32_MAX : mode == TUTTI_ACCESS_REDUCE_CUSTOM ? 1 : 0;
}

/// The custom operator is the product.
uint32_t updated(uint32_t value, Update update) {
    switch (update.mode) {
    case TUTTI_ACCESS_REDUCE_MIN:
        return std::min(value, update.operand);
    case TUTTI_ACCESS_REDUCE_MAX:
        return std::max(value, update.operand);
    case TUTTI_ACCESS_REDUCE_CUSTOM:
        return value * update.operand;
    default:
        return value + update.operand;
    }
}

void set_product(Round &round, tutti_array *array) {
    const uint32_t identity = identity_of(TUTTI_ACCESS_REDUCE_CUSTOM);
    auto reduction = sized<tutti_reduction>();
    reduction.element_size = WORD;
    reduction.identity = &identity;
    reduction.combine = [](void *, void *into, const void *from, size_t count) {
        auto *const words = static_cast<uint32_t *>(into);
        std::transform(words, words + count, static_cast<const uint32_t *>(from), words, std::multiplies());
        return 0;
    };
    reduction.arg = &round;
    reduction.drop = [](void *owner) { REQUIRE(--static_cast<Round *>(owner)->drops_due >= 0); };
    ++round.drops_due;
    OK(tutti_array_set_reduction(array, &reduction));
}

void count_update(tutti_access_mode mode) {
    if (mode == TUTTI_ACCESS_REDUCE_MIN) {
        COUNT("arrays: tasks that reduce to a minimum");
    } else if (mode == TUTTI_ACCESS_REDUCE_MAX) {
        COUNT("arrays: tasks that reduce to a maximum");
    } else if (mode == TUTTI_ACCESS_REDUCE_CUSTOM) {
        COUNT("arrays: tasks that reduce by a custom operator");
    } else {
        COUNT("arrays: tasks that sum or commute");
    }
}

/// Updates each element of its first array, by way of its scratch memory.
int32_t update_tile(void *arg, tutti_context *context) {
    const Update update = *static_cast<Update *>(arg);
    const tutti_view tile = view_of(context, 0);
    volatile uint32_t *const scratch = static_cast<uint32_t *>(view_of(context, 1).data);
    *scratch = update.operand;
    for (uint64_t i = 0; i < tile.extents[0]; ++i) {
        for (uint64_t j = 0; j < tile.extents[1]; ++j) {
            uint32_t &element = static_cast<uint32_t *>(tile.data)[i * tile.strides[0] + j * tile.strides[1]];
            element = updated(element, {update.mode, *scratch});
        }
    }
    return 0;
}

int32_t copy_sums(void *found, tutti_context *context) {
    std::copy_n(static_cast<uint32_t *>(view_of(context, 0).data), SIDE * SIDE,
                static_cast<Sums *>(found)->begin());
    return 0;
}

} // namespace

void update_in_any_order(Actor &actor) {
    Node *node = draft(actor, 0);
    if (node == nullptr) {
        return;
    }
    Round &round = actor.round;
    Random &random = actor.random;
    const tutti_shape shape{sizeof shape, 0, 2, TUTTI_ELEMENT_UNSIGNED, WORD, {SIDE, SIDE}, {}};
    tutti_array *matrix = nullptr;
    OK(tutti_array_allocate_shaped(&shape, nullptr, &matrix));
    set_product(round, matrix);
    tutti_placement *placements[3] = {};
    for (size_t i = 0; i < 2; ++i) {
        auto requirement = sized<tutti_requirement>();
        requirement.device = round.venues[i].device;
        OK(tutti_placement_create(&placements[i]));
        OK(tutti_placement_add_alternative(placements[i], &requirement, 1));
    }

    Sums expected{};
    tutti_access accesses[2] = {};
    auto options = sized<tutti_task_options>();
    options.accesses = accesses;
    // The first reduction gives every element contents.
    uint64_t starts[2] = {}, extents[2] = {SIDE, SIDE};
    tutti_access_mode mode = UPDATE_MODES[random.below(std::size(UPDATE_MODES) - 1)];
    expected.fill(identity_of(mode));
    for (uint32_t count = 1 + random.below(40); count > 0; --count) {
        tutti_array *tile = nullptr;
        OK(tutti_array_tile(matrix, 2, starts, extents, &tile));
        const bool discards = mode != TUTTI_ACCESS_COMMUTE && random.one_in(12);
        if (discards) {
            OK(tutti_array_discard(tile, round.sites[0].scheduler, nullptr));
            COUNT("arrays: discards before a reduction");
        }
        // An odd factor loses no bits.
        Update update{mode, random.word() | 1U};
        options.arg_size = sizeof update;
        accesses[0] = {tile, mode, 0};
        accesses[1] = {tile, TUTTI_ACCESS_SCRATCH, 0};
        options.num_accesses = 2;
        options.placement = placements[random.below(3)];
        OK(tutti_spawn(round.sites[0].scheduler, update_tile, &update, nullptr, 0, &options, nullptr));
        OK(tutti_array_destroy(tile));
        for (uint64_t at = 0; at < extents[0] * extents[1]; ++at) {
            uint32_t &element = expected[(starts[0] + at / extents[1]) * SIDE + starts[1] + at % extents[1]];
            element = updated(discards ? identity_of(mode) : element, update);
        }
        for (size_t d = 0; d < 2 && random.one_in(3); ++d) {
            extents[d] = 1 + random.below(SIDE);
            starts[d] = random.below(SIDE - extents[d] + 1);
        }
        count_update(mode);
        mode = random.one_in(4) ? random.among(UPDATE_MODES) : mode;
    }

    const auto found = std::make_shared<Sums>();
    tutti_task reader = 0;
    accesses[0] = {matrix, TUTTI_ACCESS_IN, 0};
    options.arg_size = 0;
    options.num_accesses = 1;
    options.placement = nullptr;
    OK(tutti_spawn(round.sites[0].scheduler, copy_sums, found.get(), nullptr, 0, &options, &reader));
    OK(tutti_array_destroy(matrix));
    OK(tutti_placement_destroy(placements[0]));
    OK(tutti_placement_destroy(placements[1]));
    node->check = [found, expected] { REQUIRE(*found == expected); };
    OK(tutti_spawn(node->site->scheduler, nullptr, nullptr, &reader, 1, nullptr, &node->task));
    round.publish(*node);
}

} // namespace stress
