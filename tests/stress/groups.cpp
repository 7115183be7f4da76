// Task groups whose members are tasks like any other, with back-pressure and cancellation.
#include "features.hpp"
#include "node.hpp"

#include <tutti/cpp/task_group.hpp>

#include <algorithm>

namespace stress {

/// A group. One of the round's threads at a time fills it and waits for it, and its members add their
/// children.
struct Team {
    Team(Site &site, bool keeps_going)
        : site(&site),
          group(tutti::SchedulerRef(site.scheduler), keeps_going ? TUTTI_TASK_GROUP_KEEP_GOING : 0),
          keeps_going(keeps_going) {}

    Nodes members() {
        const std::lock_guard lock(mutex);
        return spawned;
    }

    Site *site;
    tutti::TaskGroup group;
    bool keeps_going;
    std::atomic<bool> taken{false};
    /// How many waits for all members have returned, and the batches between them that were cancelled.
    std::atomic<uint32_t> batch{0};
    std::mutex mutex;
    Words cancelled;
    /// The members of each batch, once its wait has returned, and those since.
    std::vector<Nodes> batches;
    Nodes spawned;
};

namespace {

/// Whether a member that did not run can have been cancelled by its group.
bool was_stopped(Team &team, uint32_t batch) {
    const Nodes &members = batch < team.batches.size() ? team.batches[batch] : team.spawned;
    const auto has_failed = [](const Node *member) {
        const tutti_status outcome = tutti_task_wait(member->task, 0);
        return outcome != TUTTI_OK &&
               (outcome != TUTTI_CANCELLED || member->cancelled || member->round.is_abrupt ||
                inherited_from(member->after) != 0 || inherited_from(member->inferred) != 0 ||
                inherited_from(member->continued_after) != 0);
    };
    return std::count(team.cancelled.begin(), team.cancelled.end(), batch) > 0 ||
           (!team.keeps_going && std::any_of(members.begin(), members.end(), has_failed));
}

void hold_back(Team &team, uint32_t limit) {
    const Nodes members = team.members();
    team.group.wait_below(limit);
    REQUIRE(std::count_if(members.begin(), members.end(),
                          [](const Node *member) { return !member->has_ended(); }) < limit);
    COUNT("groups: producers held back");
}

void finish_batch(Team &team, Random &random) {
    tutti_status status =
        tutti_task_group_wait(team.group.raw(), uint64_t{random.below(2)} * random.below(100'000));
    if (status == TUTTI_TIMEOUT) {
        status = tutti_task_group_wait(team.group.raw(), TUTTI_FOREVER);
    }
    REQUIRE(team.group.num_unfinished() == 0);
    const Nodes members = team.members();
    if (team.cancelled.empty() || team.cancelled.back() != team.batch) {
        saw_group_end(members, status);
    } else {
        REQUIRE(status != TUTTI_OK);
        for (Node *member : members) {
            saw_end(*member, tutti_task_wait(member->task, 0));
        }
    }
    REQUIRE(!team.group.is_cancelled());
    team.batches.push_back(std::exchange(team.spawned, {}));
    ++team.batch;
    COUNT("groups: waits");
}

} // namespace

void add_teams(Round &round) {
    for (int i = 0; i < 3; ++i) {
        Site &site = round.random.among(round.sites);
        Team &team = *round.teams.emplace_back(std::make_shared<Team>(site, round.random.one_in(2)));
        round.disposals.push_back({true, [&team] {
                                       team.group.destroy();
                                       for (Node *member : team.members()) {
                                           saw_end(*member, tutti_task_wait(member->task, 0));
                                       }
                                   }});
    }
    round.may_cancel_forks = round.mishaps != 0 || round.may_fault;
}

void enrol(Node &node, Team *team) {
    if (team != nullptr) {
        node.team = team;
        node.site = team->site;
        node.excuses = [team, batch = team->batch.load()] {
            return was_stopped(*team, batch) ? any_of({TUTTI_CANCELLED}) : 0;
        };
    }
}

void spawn_member(Node &node, tutti_task_fn body, void *arg, const std::vector<tutti_task> &after,
                  const tutti_task_options *options) {
    OK(tutti_task_group_spawn(node.team->group.raw(), body, arg, after.data(), after.size(), options,
                              &node.task));
    const std::lock_guard lock(node.team->mutex);
    node.team->spawned.push_back(&node);
    COUNT("groups: members");
}

void use_group(Actor &actor) {
    Team &team = *actor.random.among(actor.round.teams);
    const Turn turn{team.taken};
    if (!turn || !actor.may_wait) {
        return;
    }
    const uint32_t limit = actor.random.one_in(3) ? 1 + actor.random.below(4) : 0;
    for (uint32_t count = actor.random.below(8); count > 0; --count) {
        if (limit > 0) {
            hold_back(team, limit);
        }
        (actor.random.one_in(3) ? spawn_with_arrays : spawn_any)(actor, &team);
    }
    if (actor.random.one_in(actor.round.mishaps / 8)) {
        team.cancelled.push_back(team.batch);
        team.group.cancel();
        REQUIRE(team.group.is_cancelled());
        COUNT("groups: cancellations");
    }
    if (!actor.random.one_in(3)) {
        finish_batch(team, actor.random);
    }
}

} // namespace stress
