// Tasks that end by something outside them: a completion or a poll.
#include "features.hpp"
#include "node.hpp"

namespace stress {
namespace {

struct Poll {
    Node &node;
    uint32_t calls_left;
    bool fails;
    std::atomic<bool> is_in_call{false};
};

tutti_status answer(void *arg, int32_t) {
    auto *poll = static_cast<Poll *>(arg);
    REQUIRE(!poll->is_in_call.exchange(true));
    if (poll->calls_left-- > 0) {
        poll->is_in_call = false;
        return TUTTI_TIMEOUT;
    }
    const std::unique_ptr<Poll> last(poll);
    COUNT("tasks: polls answered");
    if (last->fails) {
        last->node.failed = true;
    }
    --last->node.owed;
    --last->node.round.callbacks_due;
    return last->fails ? tutti_set_last_error(TUTTI_DEVICE_ERROR, "the poll says so") : TUTTI_OK;
}

} // namespace

void poll_awhile(Node &node, const std::function<tutti_status(tutti_poll_fn, void *)> &start) {
    ++node.owed;
    ++node.round.callbacks_due;
    OK(start(answer, new Poll{node, node.random.below(30), node.random.one_in(node.round.mishaps)}));
}

void complete_later(Node &node) {
    const bool fails = Random{node.round.seed + node.index}.one_in(node.round.mishaps);
    node.round.chores.add([&node, fails] {
        if (fails) {
            node.failed = true;
        }
        --node.owed;
        // It is refused if the task has ended some other way, which its outcome must then show.
        if (EXPECT(tutti_task_complete(node.task, fails ? 5 : 0, nullptr), TUTTI_OK, TUTTI_INVALID_STATE) !=
            TUTTI_OK) {
            ++node.owed;
        }
        COUNT("tasks: completions from outside");
    });
}

void spawn_poll(Actor &actor) {
    if (Node *node = draft(actor, 0)) {
        poll_awhile(*node, [node](tutti_poll_fn poll, void *arg) {
            return tutti_spawn_poll(node->site->scheduler, poll, arg, node->name().c_str(), &node->task);
        });
        actor.round.publish(*node);
    }
}

} // namespace stress
