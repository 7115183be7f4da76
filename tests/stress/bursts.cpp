// Hundreds of tiny plain tasks in a row, which is what the queues and the reuse of slots are tuned for.
#include "features.hpp"
#include "node.hpp"

namespace stress {
namespace {

struct Link {
    const Link *after[2] = {};
    /// The length of the longest path that ends here, as computed and as it should be.
    uint32_t depth = 0, expected = 1, runs = 0;
};

int32_t measure(void *arg, tutti_context *) {
    Link &link = *static_cast<Link *>(arg);
    for (const Link *other : link.after) {
        link.depth = std::max(link.depth, other != nullptr ? other->depth + 1 : 1);
    }
    ++link.runs;
    return 0;
}

} // namespace

void spawn_burst(Actor &actor) {
    Node *node = draft(actor, 0);
    if (node == nullptr) {
        return;
    }
    Round &round = actor.round;
    Random &random = actor.random;
    const auto links = std::make_shared<std::vector<Link>>(1 + random.below(600));
    std::vector<tutti_task> tasks(links->size());
    const uint32_t edges = random.below(3), reach = 1 + random.below(40);
    const Site *sites[] = {&round.sites[0], node->site->has_own_workers ? node->site : &round.sites[0]};
    for (size_t i = 0; i < tasks.size(); ++i) {
        Link &link = (*links)[i];
        tutti_task after[2] = {};
        const uint32_t count = i == 0 ? 0 : edges;
        for (uint32_t edge = 0; edge < count; ++edge) {
            const size_t other = i - 1 - random.below(std::min<size_t>(i, reach));
            after[edge] = tasks[other];
            link.after[edge] = &(*links)[other];
            link.expected = std::max(link.expected, link.after[edge]->expected + 1);
        }
        OK(tutti_spawn(sites[i / 64 % 2]->scheduler, measure, &link, after, count, nullptr, &tasks[i]));
        COUNT("tasks: in bursts");
    }
    node->check = [links] {
        for (const Link &link : *links) {
            REQUIRE(link.runs == 1 && link.depth == link.expected);
        }
    };
    OK(tutti_spawn(node->site->scheduler, nullptr, nullptr, tasks.data(), tasks.size(), nullptr,
                   &node->task));
    round.publish(*node);
}

} // namespace stress
