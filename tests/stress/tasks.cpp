// The ways to spawn a task, and to cancel one.
#include "features.hpp"
#include "node.hpp"

namespace stress {
namespace {

/// A task's argument. The library copies it, or its drop frees it, so that a late use shows.
struct Ticket {
    Node *node;
    bool is_on_heap;
};

int32_t call_plain(void *node, tutti_context *context) {
    std::vector<tutti_task> unused;
    return run_body(*static_cast<Node *>(node), context, unused);
}

int32_t call_ticket(void *ticket, tutti_context *context) {
    return call_plain(static_cast<Ticket *>(ticket)->node, context);
}

void drop_ticket(void *arg) {
    auto *ticket = static_cast<Ticket *>(arg);
    Node &node = *ticket->node;
    if (ticket->is_on_heap) {
        delete ticket;
    }
    REQUIRE(node.started == node.returned);
    node.kernels = nullptr;
    REQUIRE(++node.drops == 1);
}

void spawn_at_once(Node &node, const Request &request) {
    const std::vector<tutti_task> after = dependencies_of(node);
    const auto submit = [&](tutti_task_fn body, void *arg, const tutti_task_options *options) {
        if (node.team != nullptr) {
            return spawn_member(node, body, arg, after, options);
        }
        OK(tutti_spawn(node.site->scheduler, body, arg, after.data(), after.size(), options, &node.task));
    };
    if (!node.has_drop) {
        submit(node.bodies > 0 ? call_plain : nullptr, &node, nullptr);
        COUNT("tasks: plain");
        return;
    }
    const std::string name = node.name();
    Ticket ticket{&node, node.random.one_in(2)};
    auto options = sized<tutti_task_options>();
    options.priority = some_priority(node.random);
    options.name = name.c_str();
    options.drop = drop_ticket;
    options.host_task = node.is_hosts ? &node : nullptr;
    options.flags = node.is_deferred ? TUTTI_TASK_DEFERRED : 0;
    options.arg_size = ticket.is_on_heap ? 0 : sizeof ticket;
    options.placement = request.placement;
    options.accesses = request.accesses.data();
    options.num_accesses = request.accesses.size();
    submit(node.is_hosts ? nullptr : call_ticket, ticket.is_on_heap ? new Ticket(ticket) : &ticket, &options);
    COUNT("tasks: with options");
}

/// Sets up `node.task`, which is not spawned.
void set_up(Node &node, const Request &request) {
    node.has_drop = true;
    Ticket ticket{&node, false};
    const tutti_task_fn body = node.bodies > 0 && !node.is_hosts ? call_ticket : nullptr;
    OK(tutti_task_set_closure(node.task, body, &ticket, sizeof ticket, drop_ticket));
    OK(tutti_task_set_name(node.task, node.name().c_str()));
    OK(tutti_task_set_priority(node.task, some_priority(node.random)));
    OK(tutti_task_set_host(node.task, node.is_hosts ? &node : nullptr));
    if (node.is_deferred) {
        OK(tutti_task_defer(node.task));
    }
    if (request.placement != nullptr) {
        OK(tutti_task_set_placement(node.task, request.placement));
    }
    for (const tutti_access &access : request.accesses) {
        OK(tutti_task_add_array(node.task, access.array, access.mode, access.slot));
    }
    for (const tutti_task other : dependencies_of(node)) {
        OK(tutti_task_queue_dependency(node.task, other));
    }
    COUNT("tasks: step by step");
}

void announce(Node &node) {
    if (node.is_deferred) {
        complete_later(node);
    }
    node.round.publish(node);
}

/// Others may depend on it, wait for it and cancel it from now on.
void promise(Node &node) {
    Request request;
    equip(node, request);
    set_up(node, request);
    announce(node);
}

/// Spawns a promised task, unless it is to be abandoned.
void keep_promise(Node &node, bool abandon) {
    const Visit visit(node.round);
    if (abandon || !visit) {
        node.abandoned = true;
        COUNT("failures: tasks released unspawned");
    } else if (EXPECT(tutti_scheduler_spawn_task(node.site->scheduler, node.task), TUTTI_OK,
                      TUTTI_INVALID_STATE) != TUTTI_OK) {
        // Only a cancellation can have come first.
        node.cancelled = true;
    }
}

} // namespace

Node::Node(Round &round, Random random, uint32_t index) : round(round), random(random), index(index) {}

Request::~Request() {
    if (placement != nullptr) {
        OK(tutti_placement_destroy(placement));
    }
    for (const tutti_access &access : accesses) {
        OK(tutti_array_destroy(access.array));
    }
}

std::vector<tutti_task> tasks_of(const Nodes &nodes) {
    std::vector<tutti_task> tasks;
    tasks.reserve(nodes.size());
    for (const Node *node : nodes) {
        tasks.push_back(node->task);
    }
    return tasks;
}

std::vector<tutti_task> dependencies_of(const Node &node) {
    std::vector<tutti_task> tasks = tasks_of(node.after);
    if (const std::vector<tutti_task> awaited = tasks_of(node.after_end); !awaited.empty()) {
        OK(tutti_task_when_ended(awaited.data(), awaited.size(), &tasks.emplace_back()));
        COUNT("tasks: that clean up after others");
    }
    return tasks;
}

int32_t some_priority(Random &random) {
    return random.one_in(4) ? static_cast<int32_t>(random.below(7)) - 3 : 0;
}

Node *draft(Actor &actor, uint32_t age) {
    Round &round = actor.round;
    const uint32_t index = round.num_drafted++;
    if (index >= Round::MAX_NODES) {
        return nullptr;
    }
    Node &node = *(round.nodes[index] = std::make_unique<Node>(round, actor.random.fork(), index));
    node.age = age;
    node.site = &node.random.among(round.sites);
    // Past five, edges no longer fit in the task's slot.
    for (uint32_t count = age == 0 ? 0 : node.random.below(node.random.one_in(16) ? 14 : 4); count > 0;
         --count) {
        Node *other = round.pick(node.random, age);
        // Otherwise one failure would soon leave nothing that runs.
        if (tutti_task_wait(other->task, 0) == TUTTI_OK || !other->has_ended() || node.random.one_in(8)) {
            node.after.push_back(other);
        }
    }
    for (uint32_t count = age > 0 && node.random.one_in(12) ? 1 + node.random.below(7) : 0; count > 0;
         --count) {
        node.after_end.push_back(round.pick(node.random, age));
    }
    return &node;
}

void equip(Node &node, Request &request) {
    Random &random = node.random;
    node.bodies = random.one_in(8) ? 2 + random.below(2) : 1;
    node.working_body = random.below(node.bodies);
    node.value = node.index + 1;
    for (const Node *other : node.after) {
        node.value = node.value * 31 + other->value;
    }
    if (node.is_modest || (!node.has_drop && random.one_in(4))) {
        return;
    }
    node.has_drop = true;
    node.is_hosts = node.site->hosts != nullptr && random.one_in(5);
    node.is_deferred = random.one_in(16);
    node.owed += node.is_deferred ? 1 : 0;
    node.uses_stream = !node.is_hosts && random.one_in(12);
    if (!random.one_in(3)) {
        place(node, request);
    }
    if (node.uses_stream) {
        node.kernels = node.round.kernels;
    }
}

void spawn(Node &node, const Request &request) {
    if (node.team == nullptr && node.random.one_in(5)) {
        OK(tutti_task_create(&node.task));
        set_up(node, request);
        OK(tutti_scheduler_spawn_task(node.site->scheduler, node.task));
        announce(node);
        OK(tutti_task_release(node.task));
    } else {
        spawn_at_once(node, request);
        announce(node);
    }
}

Node *spawn_child(Node &parent, bool modest, Node *sibling) {
    const Visit visit(parent.round);
    Actor actor{parent.round, parent.random.fork()};
    // A running task keeps its own scheduler open, also while that is being destroyed.
    Node *child =
        visit || parent.site->has_own_workers ? draft(actor, modest || !visit ? 0 : parent.age) : nullptr;
    if (child != nullptr) {
        child->is_modest = modest || !visit;
        child->shuns_vcus =
            parent.shuns_vcus || launch_depth > 0 || (parent.is_hosts && parent.site->has_launch_callback);
        if (!visit) {
            child->site = parent.site;
        } else if (modest && !child->site->has_own_workers) {
            child->site = &parent.round.sites[0];
        }
        if (visit && !modest && actor.random.one_in(2)) {
            enrol(*child, parent.team);
        }
        if (modest && sibling != nullptr && actor.random.one_in(2)) {
            child->after.push_back(sibling);
        }
        Request request;
        equip(*child, request);
        if (modest && visit && !child->shuns_vcus && actor.random.one_in(2)) {
            child->has_drop = true;
            place(*child, request);
        }
        spawn(*child, request);
        COUNT("tasks: children");
    }
    return child;
}

void spawn_any(Actor &actor, Team *team) {
    if (Node *node = draft(actor, actor.round.age())) {
        enrol(*node, team);
        Request request;
        if (node->random.one_in(16)) {
            COUNT("tasks: join points");
        } else {
            equip(*node, request);
            add_declared_uses(*node, request);
        }
        spawn(*node, request);
    }
}

void spawn_later(Actor &actor) {
    if (Node *node = draft(actor, actor.round.age())) {
        OK(tutti_task_create(&node->task));
        promise(*node);
        actor.round.chores.add([node, abandon = actor.has_mishap()] {
            keep_promise(*node, abandon);
            OK(tutti_task_release(node->task));
        });
        COUNT("tasks: depended on before their spawn");
    }
}

void spawn_in_space(Actor &actor) {
    tutti_space *space = nullptr;
    OK(tutti_space_create("space", &space));
    Nodes members;
    for (int64_t key = -2, end = actor.random.below(5); key < end; ++key) {
        if (Node *node = draft(actor, actor.round.age())) {
            OK(tutti_space_get_task(space, key, &node->task));
            promise(*members.emplace_back(node));
        }
    }
    const bool waits = actor.may_wait && actor.random.one_in(3);
    for (auto node = members.rbegin(); node != members.rend(); ++node) {
        keep_promise(**node, !waits && actor.has_mishap());
    }
    if (waits) {
        saw_group_end(members, tutti_space_wait(space, TUTTI_FOREVER));
        COUNT("waits: for a space");
    }
    OK(tutti_space_destroy(space));
    COUNT("tasks: spaces");
}

void cancel_task(Actor &actor) {
    Node *node = actor.round.pick(actor.random, actor.round.age());
    if (node == nullptr || !actor.random.one_in(actor.round.mishaps / 12)) {
        return;
    }
    if (EXPECT(tutti_task_cancel(node->task), TUTTI_OK, TUTTI_INVALID_STATE) == TUTTI_OK) {
        node->cancelled = true;
        COUNT("failures: cancellations");
    } else {
        COUNT("failures: cancellations that came too late");
    }
}

void spawn_on_own_workers(Actor &actor, tutti_task_fn body) {
    Round &round = actor.round;
    if (Node *node = draft(actor, round.age())) {
        node->site = node->site->has_own_workers ? node->site : &round.sites[0];
        node->bodies = 1;
        const std::vector<tutti_task> after = dependencies_of(*node);
        OK(tutti_spawn(node->site->scheduler, body, node, after.data(), after.size(), nullptr, &node->task));
        round.publish(*node);
    }
}

} // namespace stress
