// Prefetches, write-backs and discards of the bank's arrays, as tasks among the others.
#include "bank.hpp"
#include "features.hpp"

namespace stress {
namespace {

/// `submit` spawns the task, which takes the place of `use` in the order.
template <class Submit> void spawn_move(Actor &actor, Bank &bank, Use use, Submit submit) {
    Node *node = draft(actor, 0);
    if (node == nullptr) {
        return;
    }
    // Any array may come from a GPU.
    node->may_be_on_gpu = true;
    look_back(bank, use, node->inferred, node->inferred);
    note_use(bank, use, node, 0);
    tutti_array *slice = slice_of(bank, use);
    submit(slice, node->site->scheduler, &node->task);
    OK(tutti_array_destroy(slice));
    actor.round.publish(*node);
}

} // namespace

void move_array(Actor &actor) {
    Bank &bank = *actor.random.among(actor.round.banks);
    const Turn turn{bank.taken};
    if (!turn) {
        return;
    }
    Use use = pick_use(actor.random, 4);
    use.mode = TUTTI_ACCESS_IN_MAY_FAIL;
    spawn_move(actor, bank, use, [&](tutti_array *slice, tutti_scheduler *scheduler, tutti_task *task) {
        if (actor.random.one_in(2)) {
            OK(tutti_array_prefetch(slice, scheduler, actor.random.among(actor.round.venues).device, task));
            COUNT("arrays: prefetches");
        } else {
            OK(tutti_array_write_back(slice, scheduler, task));
            COUNT("arrays: write-backs");
        }
    });
}

void discard_before(Actor &actor, Bank &bank, const Use &use) {
    spawn_move(actor, bank, use, [](tutti_array *slice, tutti_scheduler *scheduler, tutti_task *task) {
        OK(tutti_array_discard(slice, scheduler, task));
        COUNT("arrays: discards");
    });
}

} // namespace stress
