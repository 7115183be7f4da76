// Random graphs, built in every manner at once, against a serial model.
#include "support.hpp"

#include <cstdio>

namespace {

enum class Fate { Succeeds, Joins, Fails, IsCancelled, IsAbandoned };
/// How a task comes to wait for the last of its dependencies. It has edges to the others.
enum class Link { Edge, Continuation, Wait };

struct Node {
    std::vector<const Node *> dependencies;
    Fate fate = Fate::Succeeds;
    Link link = Link::Edge;
    bool step_by_step = false;
    bool deferred = false;
    int32_t priority = 0;
    uint64_t salt = 0;

    /// What the model allows: a bit for each status, as a task takes the first bad outcome to reach it.
    unsigned statuses = 0;
    uint64_t expected = 0;

    tutti_task task = 0;
    uint64_t value = 0;
    int results = 0;
    int drops = 0;

    uint64_t compute(uint64_t Node::*input) const {
        uint64_t sum = salt;
        for (const Node *dependency : dependencies) {
            sum = sum * 31 + dependency->*input;
        }
        return sum;
    }

    Tasks edges() const {
        Tasks tasks;
        for (size_t i = 0; i + (link != Link::Edge) < dependencies.size(); ++i) {
            tasks.push_back(dependencies[i]->task);
        }
        return tasks;
    }
};

constexpr unsigned bit(tutti_status status) { return 1U << static_cast<unsigned>(status); }

void predict(Node &node) {
    unsigned inherited = 0;
    bool wait_fails = false;
    for (const Node *const &dependency : node.dependencies) {
        if (dependency->statuses == bit(TUTTI_OK)) {
            continue;
        }
        if (node.link == Link::Wait && &dependency == &node.dependencies.back()) {
            wait_fails = true;
        } else if (dependency->fate == Fate::IsAbandoned) {
            inherited |= bit(TUTTI_DEPENDENCY_FAILED);
        } else {
            inherited |= dependency->statuses & bit(TUTTI_CANCELLED);
            inherited |=
                (dependency->statuses & ~bit(TUTTI_CANCELLED)) != 0 ? bit(TUTTI_DEPENDENCY_FAILED) : 0;
        }
    }
    if (node.fate == Fate::IsCancelled || node.fate == Fate::IsAbandoned) {
        node.statuses = bit(TUTTI_CANCELLED);
    } else if (inherited != 0) {
        node.statuses = inherited;
    } else {
        node.statuses = bit(wait_fails || node.fate == Fate::Fails ? TUTTI_TASK_FAILED : TUTTI_OK);
    }
    node.expected =
        node.statuses == bit(TUTTI_OK) && node.fate != Fate::Joins ? node.compute(&Node::expected) : 0;
}

std::vector<Node> random_graph(Random &random, bool may_block) {
    std::vector<Node> nodes(1 + random.below(250));
    const size_t reach = 1 + random.below(60), mishaps = random.below(3) * 2;
    for (size_t i = 0; i < nodes.size(); ++i) {
        Node &node = nodes[i];
        for (size_t count = i == 0 ? 0 : random.below(random.below(8) == 0 ? 14 : 4); count > 0; --count) {
            node.dependencies.push_back(&nodes[i - 1 - random.below(i < reach ? i : reach)]);
        }
        node.fate = random.below(100) < mishaps ? Fate(2 + random.below(3)) : Fate(random.below(8) == 0);
        if (node.fate != Fate::Joins && !node.dependencies.empty() && random.below(4) == 0) {
            node.link = may_block && random.below(2) == 0 ? Link::Wait : Link::Continuation;
        }
        node.step_by_step = node.fate >= Fate::IsCancelled || random.below(3) == 0;
        node.deferred = random.below(10) == 0;
        node.priority = random.below(5) == 0 ? static_cast<int32_t>(random.below(5)) - 2 : 0;
        node.salt = 1 + random.below(1000);
        predict(node);
    }
    return nodes;
}

int32_t body(void *arg, tutti_context *context) {
    Node &node = *static_cast<Node *>(arg);
    if (node.link == Link::Continuation && instance_of(context) == 0) {
        return tutti_context_continue_after(context, nullptr, &node.dependencies.back()->task, 1);
    }
    if ((node.link == Link::Wait && outcome(node.dependencies.back()->task) != TUTTI_OK) ||
        node.fate == Fate::Fails) {
        return 1;
    }
    node.value = node.compute(&Node::value);
    ++node.results;
    return 0;
}

/// Takes the steps that `declare` left, other than completion.
void launch(const Node &node, tutti_scheduler *scheduler) {
    if (node.fate == Fate::IsCancelled) {
        // The extra edge keeps it from running, so that it is cancelled with its other edges in any state.
        const tutti_task hold = create();
        CHECK_OK(tutti_task_queue_dependency(node.task, hold));
        start(scheduler, node.task, node.edges());
        CHECK_OK(tutti_task_cancel(node.task));
        CHECK_OK(tutti_task_release(hold));
    } else if (node.fate != Fate::IsAbandoned) {
        start(scheduler, node.task, node.edges());
    }
    CHECK_OK(tutti_task_release(node.task));
}

void declare(Node &node, tutti_scheduler *scheduler) {
    const tutti_task_fn function = node.fate == Fate::Joins ? nullptr : body;
    Options options(nullptr, node.priority, node.deferred ? TUTTI_TASK_DEFERRED : 0);
    options.drop = [](void *arg) { ++static_cast<Node *>(arg)->drops; };
    if (node.step_by_step) {
        node.task = create(nullptr, function, &node);
        CHECK_OK(tutti_task_set_drop(node.task, options.drop));
        CHECK_OK(tutti_task_set_priority(node.task, node.priority));
        CHECK_OK(node.deferred ? tutti_task_defer(node.task) : TUTTI_OK);
    } else {
        node.task = spawn_plain(scheduler, function, &node, node.edges(), &options);
    }
}

void check_graph(uint64_t seed, tutti_scheduler *const (&schedulers)[2], bool may_block) {
    Random random{seed};
    std::vector<Node> nodes = random_graph(random, may_block);
    std::vector<std::pair<const Node *, bool>> steps;
    for (Node &node : nodes) {
        declare(node, schedulers[node.salt % 2]);
        for (const bool completes : {false, true}) {
            if (completes ? node.deferred : node.step_by_step) {
                steps.emplace_back(&node, completes);
                std::swap(steps.back(), steps[random.below(steps.size())]);
            }
        }
    }
    std::atomic<size_t> next{0};
    const auto take_steps = [&] {
        for (size_t i = next++; i < steps.size(); i = next++) {
            const auto [node, completes] = steps[i];
            if (!completes) {
                launch(*node, schedulers[node->salt % 2]);
            } else if (tutti_task_complete(node->task, 0, nullptr) != TUTTI_OK) {
                CHECK(node->statuses != bit(TUTTI_OK));
            }
        }
    };
    Thread other(take_steps);
    take_steps();
    other.join();

    bool any_failed = false;
    for (tutti_scheduler *scheduler : schedulers) {
        const tutti_status status = drain(scheduler);
        CHECK(status != TUTTI_DEADLOCK);
        any_failed |= status != TUTTI_OK;
    }
    for (const Node &node : nodes) {
        const bool succeeds = node.statuses == bit(TUTTI_OK);
        const tutti_status status = tutti_task_wait(node.task, 0);
        if ((bit(status) & node.statuses) == 0 || node.value != node.expected || node.drops != 1 ||
            node.results != (succeeds && node.fate != Fate::Joins) ||
            !(succeeds || any_failed || node.fate == Fate::IsAbandoned)) {
            std::fprintf(stderr, "seed %d, task %td: %s\n", static_cast<int>(seed), &node - nodes.data(),
                         tutti_status_name(status));
            harness::fail(HARNESS_SITE("the comparison with the model", ""));
        }
    }
}

} // namespace

TEST(random_graphs_match_the_model_on_own_workers) {
    for (const uint32_t workers : {1, 2, 7}) {
        const Scheduler first(workers), second(2);
        for (uint64_t seed = 0; seed < 150; ++seed) {
            check_graph(uint64_t{1000} * workers + seed, {first, seed % 3 == 0 ? second : first},
                        seed % 2 == 0);
        }
    }
}

TEST(random_graphs_match_the_model_on_host_workers) {
    const Runtime runtimes[] = {{Way::Pull, 2}, {Way::Launch, 3}, {Way::Own, 2}};
    for (uint64_t seed = 0; seed < 400; ++seed) {
        check_graph(seed, {runtimes[seed % 2], runtimes[seed / 2 % 3]}, false);
    }
}
