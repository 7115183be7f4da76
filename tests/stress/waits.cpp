// Waits for tasks and barriers, inside bodies and outside, with and without timeouts.
#include "features.hpp"
#include "node.hpp"

namespace stress {
namespace {

/// Waits a few times briefly, maybe, and then for good. False if there was no thread to stand in for a body.
bool wait_out(Round &round, Random &random, bool in_body, tutti_status &status,
              const std::function<tutti_status(uint64_t)> &wait) {
    status = TUTTI_TIMEOUT;
    while (status == TUTTI_TIMEOUT && random.one_in(3)) {
        status = wait(uint64_t{random.below(3)} * random.below(100'000));
        if (status == TUTTI_TIMEOUT && random.one_in(8)) {
            // The message is made when it is read, from the tasks as they are then.
            REQUIRE(*tutti_last_error() != '\0');
            COUNT("waits: timeouts explained");
        }
    }
    if (status == TUTTI_TIMEOUT) {
        status = wait(TUTTI_FOREVER);
    }
    if (status == TUTTI_OUT_OF_RESOURCES && in_body && round.has_few_spares) {
        COUNT("waits: refused for want of a spare thread");
        return false;
    }
    return true;
}

void wait_at_barrier(Round &round, Random &random, const Nodes &nodes, bool in_body) {
    tutti_barrier *barrier = nullptr;
    const std::vector<tutti_task> tasks = tasks_of(nodes);
    OK(tutti_barrier_create(&barrier));
    const std::shared_ptr<tutti_barrier> owner(barrier,
                                               [](tutti_barrier *last) { OK(tutti_barrier_destroy(last)); });
    OK(tutti_barrier_add_tasks(barrier, tasks.data(), tasks.size()));
    const auto notified = std::make_shared<std::atomic<uint32_t>>(0);
    const uint32_t count = in_body ? 0 : random.below(3);
    OK(tutti_barrier_add_count(barrier, count));
    for (uint32_t i = 0; i < count; ++i) {
        round.chores.add([owner, notified] {
            ++*notified;
            OK(tutti_barrier_notify(owner.get()));
        });
    }
    tutti_status status = TUTTI_OK;
    if (wait_out(round, random, in_body, status,
                 [&](uint64_t ns) { return tutti_barrier_wait(barrier, ns); })) {
        if (!(status == TUTTI_CANCELLED && round.is_abrupt && round.closed)) {
            saw_group_end(nodes, status);
        }
        REQUIRE(*notified == count);
        COUNT("waits: for a barrier");
    }
}

} // namespace

void wait_for(Round &round, Random &random, const Nodes &nodes, bool in_body) {
    if (random.one_in(3)) {
        return wait_at_barrier(round, random, nodes, in_body);
    }
    for (Node *node : nodes) {
        tutti_status status = TUTTI_OK;
        // Destroying the waiter's scheduler also ends a wait, if that is for something which only the host
        // can bring.
        if (wait_out(round, random, in_body, status,
                     [&](uint64_t ns) { return tutti_task_wait(node->task, ns); }) &&
            !(status == TUTTI_CANCELLED && round.is_abrupt && round.closed)) {
            saw_end(*node, status);
        }
        if (in_body) {
            COUNT("waits: for a task, inside a body");
        } else {
            COUNT("waits: for a task");
        }
    }
}

void wait_for_tasks(Actor &actor) {
    Nodes nodes;
    for (uint32_t count = actor.round.age() == 0 ? 0 : 1 + actor.random.below(4); count > 0; --count) {
        nodes.push_back(actor.round.pick(actor.random, actor.round.age()));
    }
    if (actor.may_wait) {
        wait_for(actor.round, actor.random, nodes, false);
    }
}

} // namespace stress
