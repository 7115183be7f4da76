// Tasks that leave the work on their array to children.
#include "bank.hpp"
#include "kernels.hpp"

#include <algorithm>

namespace stress {
namespace {

/// A child's argument: `count` neighbouring words, of which the first is the use's word `first`.
struct Share {
    Node *parent;
    uint32_t first, count;
    bool fails;
};

int32_t work_on_share(void *arg, tutti_context *context) {
    const Share &share = *static_cast<Share *>(arg);
    Use &use = share.parent->uses[0];
    void *address = nullptr;
    OK(tutti_context_get_array(context, 0, &address));
    auto *const words = static_cast<uint32_t *>(address);
    if (reads(use)) {
        std::copy_n(words, share.count, &use.found[share.first]);
    }
    if (writes(use)) {
        affine_here(words, share.count, reads(use) ? 3 : 0, share.parent->index);
    }
    return share.fails ? 7 : 0;
}

tutti_task spawn_share(tutti_array *delegated, Share share) {
    const Use &use = share.parent->uses[0];
    const uint64_t starts[] = {share.first / use.words, 0}, extents[] = {1, share.count};
    tutti_access access{nullptr, use.mode, 0};
    OK(use.array == 0 ? tutti_array_tile(delegated, 2, starts, extents, &access.array)
                      : tutti_array_slice(delegated, share.first * WORD, share.count * WORD, &access.array));
    auto options = sized<tutti_task_options>();
    options.arg_size = sizeof share;
    options.accesses = &access;
    options.num_accesses = 1;
    tutti_task child = 0;
    OK(tutti_spawn(share.parent->site->scheduler, work_on_share, &share, nullptr, 0, &options, &child));
    OK(tutti_array_destroy(access.array));
    return child;
}

} // namespace

bool can_delegate(const Node &node) {
    // A body that orders its stream itself has not done so yet.
    return node.uses.size() == 1 && node.site->has_own_workers && launch_depth == 0 &&
           !node.round.has_few_spares && node.synchronization != TUTTI_SYNCHRONIZATION_USER;
}

bool delegate_work(Node &node, tutti_context *context) {
    const Round &round = node.round;
    const Use &use = node.uses[0];
    tutti_array *delegated = nullptr;
    if (const tutti_status status = tutti_context_delegate_array(context, 0, &delegated);
        status != TUTTI_OK) {
        // The stream has the failure of any work that the body has run ahead of.
        EXPECT(status, TUTTI_DEVICE_ERROR);
        REQUIRE(round.faulted || node.runs_ahead());
        node.found_stream_failed = true;
        return false;
    }
    node.has_delegated = true;
    bool child_fails = false;
    std::vector<tutti_task> children;
    const uint32_t total = use.rows * use.words, step = use.array == 0 ? use.words : (total + 2) / 3;
    for (uint32_t first = 0; first < total; first += step) {
        const bool fails = writes(use) && node.random.one_in(round.mishaps);
        child_fails |= fails;
        children.push_back(spawn_share(delegated, {&node, first, std::min(step, total - first), fails}));
    }
    const tutti_status status = tutti_array_unregister(delegated, TUTTI_FOREVER);
    const tutti_status due = child_fails ? TUTTI_DEPENDENCY_FAILED : TUTTI_OK;
    EXPECT(status, due, round.faulted ? TUTTI_DEVICE_ERROR : due,
           round.faulted ? TUTTI_DEPENDENCY_FAILED : due);
    OK(tutti_array_destroy(delegated));
    COUNT("arrays: delegated to children");
    if (child_fails) {
        COUNT("failures: children on a delegated array");
    }
    // A child that only reads can fail for want of its data, which harms neither the array nor the parent.
    const auto has_succeeded = [&](tutti_task child) {
        const tutti_status outcome = tutti_task_wait(child, TUTTI_FOREVER);
        return EXPECT(outcome, TUTTI_OK, round.faulted && !writes(use) ? TUTTI_TASK_FAILED : TUTTI_OK) ==
               TUTTI_OK;
    };
    return status == TUTTI_OK && std::all_of(children.begin(), children.end(), has_succeeded);
}

} // namespace stress
