// Which outcomes a task may have, and what must hold once it has one.
#include "node.hpp"

namespace stress {
namespace {

[[noreturn]] void reject(const Node &node, int line, const std::string &reason) {
    std::string text = "task " + node.name() + " " + reason + "\n  it ran " + std::to_string(node.started) +
                       " of " + std::to_string(node.bodies) + " bodies, with " + std::to_string(node.slots) +
                       " devices, synchronization " + std::to_string(node.synchronization) + " and " +
                       std::to_string(node.uses.size()) + " managed arrays" +
                       (node.has_delegated ? " that it delegated" : "") +
                       (node.round.faulted ? ", and a GPU has faulted" : "");
    for (const Nodes *list : {&node.after, &node.inferred, &node.continued_after}) {
        text += list == &node.after      ? "\n  after:"
                : list == &node.inferred ? "\n  inferred:"
                                         : "\n  continued after:";
        for (const Node *other : *list) {
            text += " " + other->name() + " (" + tutti_status_name(tutti_task_wait(other->task, 0)) + ")";
        }
    }
    if (tutti_task_wait(node.task, 0) != TUTTI_OK) {
        text += std::string("\n  its message: ") + tutti_last_error();
    }
    fail(__FILE__, line, text);
}

#define DEMAND(node, ...) ((__VA_ARGS__) ? void() : reject(node, __LINE__, "breaks " #__VA_ARGS__))

void check_success(const Node &node) {
    DEMAND(node, node.returned == node.bodies);
    DEMAND(node, node.owed == 0);
    DEMAND(node, *node.word() == node.value);
    for (const Use &use : node.uses) {
        DEMAND(node, use.found == use.expected);
    }
    if (node.check) {
        node.check();
    }
}

Statuses possible_outcomes(const Node &node) {
    if (node.cancelled) {
        return any_of({TUTTI_CANCELLED});
    }
    const Round &round = node.round;
    Statuses possible =
        inherited_from(node.after) | inherited_from(node.inferred) | inherited_from(node.continued_after);
    possible |= node.failed ? any_of({TUTTI_TASK_FAILED}) : 0;
    possible |= node.abandoned ? any_of({TUTTI_CANCELLED}) : 0;
    possible |= node.move_failed ? any_of({TUTTI_DEPENDENCY_FAILED}) : 0;
    possible |= possible == 0 ? any_of({TUTTI_OK}) : 0;
    possible |= node.excuses ? node.excuses() : 0;
    if (round.faulted && (node.may_be_on_gpu || !node.uses.empty())) {
        possible |= any_of({TUTTI_TASK_FAILED, TUTTI_DEPENDENCY_FAILED});
    }
    // Destroying a scheduler cancels what waits for the host, or for anything else that does.
    if (round.is_abrupt && !node.ended_in_time && (!node.is_modest || node.slots > 0 || node.bodies > 1)) {
        possible |= any_of({TUTTI_CANCELLED});
    }
    return possible;
}

} // namespace

void saw_end(Node &node, tutti_status outcome) {
    if (!has(any_of({TUTTI_OK, TUTTI_TASK_FAILED, TUTTI_DEPENDENCY_FAILED, TUTTI_CANCELLED}), outcome)) {
        fail(__FILE__, __LINE__,
             "a wait for " + node.name() + " gave " + tutti_status_name(outcome) + ": " + tutti_last_error());
    }
    const tutti_status before = node.outcome.exchange(outcome);
    DEMAND(node, before == -1 || before == outcome);
    DEMAND(node, node.drops == (node.has_drop ? 1 : 0));
    DEMAND(node, node.started == node.returned);
    if (outcome == TUTTI_OK && before == -1) {
        check_success(node);
    }
}

void saw_group_end(const Nodes &nodes, tutti_status status) {
    Statuses failures = 0;
    for (Node *node : nodes) {
        saw_end(*node, tutti_task_wait(node->task, 0));
        failures |= node->outcome == TUTTI_OK ? 0 : any_of({node->outcome});
    }
    expect(__FILE__, __LINE__, "the wait", status, failures == 0 ? any_of({TUTTI_OK}) : failures);
}

Statuses inherited_from(const Nodes &nodes) {
    Statuses possible = 0;
    for (const Node *other : nodes) {
        const tutti_status outcome = tutti_task_wait(other->task, 0);
        if (outcome == TUTTI_CANCELLED) {
            possible |=
                any_of({TUTTI_CANCELLED, other->abandoned ? TUTTI_DEPENDENCY_FAILED : TUTTI_CANCELLED});
        } else if (outcome != TUTTI_OK) {
            possible |= any_of({TUTTI_DEPENDENCY_FAILED});
        }
    }
    return possible;
}

void check_outcomes(Round &round) {
    REQUIRE(round.age() == std::min<uint32_t>(round.num_drafted, Round::MAX_NODES));
    for (uint32_t i = 0; i < round.age(); ++i) {
        Node &node = *round.published[i];
        const tutti_status outcome = tutti_task_wait(node.task, 0);
        saw_end(node, outcome);
        if (const Statuses possible = possible_outcomes(node); !has(possible, outcome)) {
            reject(node, __LINE__,
                   std::string("ended as ") + tutti_status_name(outcome) + ", not " + names_of(possible));
        }
        DEMAND(node, !node.found_stream_failed || round.faulted ||
                         (inherited_from(node.after) | inherited_from(node.inferred)) != 0);
        if (outcome == TUTTI_OK) {
            check_success(node);
            COUNT("outcomes: succeeded");
        } else if (outcome == TUTTI_TASK_FAILED) {
            COUNT("outcomes: failed");
        } else if (outcome == TUTTI_CANCELLED) {
            COUNT("outcomes: cancelled");
        } else {
            COUNT("outcomes: skipped");
        }
    }
}

} // namespace stress
