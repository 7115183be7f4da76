// The model of a task: what it is meant to do, and what has been seen of it.
#pragma once

#include "round.hpp"

namespace stress {

/// Rows of `words` words of a managed array.
struct Use {
    uint32_t array, start, words, rows;
    tutti_access_mode mode;
    uint32_t slot;
    /// What they hold before the task, if it reads them, and what it found.
    Words expected, found;
};

struct Node {
    Node(Round &round, Random random, uint32_t index);

    std::string name() const { return "n" + std::to_string(index); }
    bool runs_ahead() const { return synchronization >= TUTTI_SYNCHRONIZATION_NON_BLOCKING; }
    /// Its own body gets `TUTTI_DEADLOCK`.
    bool has_ended() const { return !has(any_of({TUTTI_TIMEOUT, TUTTI_DEADLOCK}), tutti_task_wait(task, 0)); }
    uint32_t *word() const { return round.board + index; }

    // The plan, which is fixed before the spawn.
    Round &round;
    Random random;
    uint32_t index;
    /// It may depend on and wait for this many of the round's first tasks.
    uint32_t age = 0;
    Site *site = nullptr;
    tutti_task task = 0;
    /// Its explicit dependencies, and those that follow from its arrays.
    Nodes after, inferred;
    /// It cleans up after these, however they end.
    Nodes after_end;
    /// The group that it is a member of, if any.
    Team *team = nullptr;
    /// What its word becomes: a hash of its index and the words of `after`. 0 if it writes none.
    uint32_t value = 0;
    /// How many bodies it runs, and which of them does the work.
    uint32_t bodies = 0, working_body = 0;
    bool has_drop = false, is_deferred = false, uses_stream = false;
    /// It has a `host_task`, and the host runs it with no context.
    bool is_hosts = false;
    /// A task that holds memory or a host worker waits for it, so it must need neither.
    bool is_modest = false;
    /// Nor VCUs: the waiter is inside a launch callback, or the library cannot know that it is a task.
    bool shuns_vcus = false;
    uint32_t slots = 0, declared_uses = 0;
    bool may_be_on_gpu = false;
    uint64_t bytes = 0, vcus = 0;
    tutti_synchronization synchronization = TUTTI_SYNCHRONIZATION_NONE;
    std::vector<Use> uses;
    std::shared_ptr<Kernels> kernels;
    /// Further checks, for when it has succeeded.
    std::function<void()> check;
    /// Further outcomes that its group or its graph may have given it.
    std::function<Statuses()> excuses;

    // What happens.
    Nodes continued_after;
    std::atomic<uint32_t> started{0}, returned{0}, drops{0}, moves{0};
    /// Callbacks, polls and completions that must come before it succeeds.
    std::atomic<int> owed{0};
    std::atomic<bool> failed{false}, move_failed{false}, cancelled{false}, abandoned{false}, presynced{false};
    /// Children do the work on its array.
    bool has_delegated = false;
    /// Its stream had failed before it enqueued any work.
    bool found_stream_failed = false;
    /// It had ended before the first object was destroyed.
    bool ended_in_time = false;
    /// The outcome that some wait gave, or -1.
    std::atomic<tutti_status> outcome{-1};
};

/// What a spawn is given, and destroys afterwards.
struct Request {
    Request() = default;
    Request(const Request &) = delete;
    ~Request();

    tutti_placement *placement = nullptr;
    std::vector<tutti_access> accesses;
};

// tasks.cpp

/// A task with dependencies among the first `age`, and nothing else yet. Null if the round is full.
Node *draft(Actor &actor, uint32_t age);
/// Gives it bodies, and maybe a host worker or a placement.
void equip(Node &node, Request &request);
/// Spawns it, in one call or step by step, and publishes it.
void spawn(Node &node, const Request &request);
/// Spawns a task that `parent` can wait for. Null if none is possible now. A modest one may follow a modest
/// `sibling`.
Node *spawn_child(Node &parent, bool modest, Node *sibling);
std::vector<tutti_task> tasks_of(const Nodes &nodes);
/// What its spawn names as dependencies.
std::vector<tutti_task> dependencies_of(const Node &node);
/// Spawns a task on a scheduler that has workers of its own. `body` runs once, and gets the node.
void spawn_on_own_workers(Actor &actor, tutti_task_fn body);
int32_t some_priority(Random &random);

// groups.cpp

/// Makes it a member to be, unless `team` is null.
void enrol(Node &node, Team *team);
void spawn_member(Node &node, tutti_task_fn body, void *arg, const std::vector<tutti_task> &after,
                  const tutti_task_options *options);

// bodies.cpp

/// How many launch callbacks are on this thread's stack.
inline thread_local uint32_t launch_depth = 0;

/// Runs one body. With no context, its continuation is left in `next`.
int32_t run_body(Node &node, tutti_context *context, std::vector<tutti_task> &next);

// outside.cpp

/// Has the task polled a few times, with `start`, before it succeeds or fails.
void poll_awhile(Node &node, const std::function<tutti_status(tutti_poll_fn, void *)> &start);
/// Has the task completed from outside, soon.
void complete_later(Node &node);

// placements.cpp

void place(Node &node, Request &request);
void add_declared_uses(Node &node, Request &request);
/// Counts what a body has of its devices, and checks that they have so much.
class Occupancy {
public:
    explicit Occupancy(const Node &node);
    Occupancy(const Occupancy &) = delete;
    ~Occupancy();

    /// A body has no VCUs while it waits, as does a launch callback that it brings about.
    void idle(const std::function<void()> &wait) const;

private:
    const Node &node_;
    std::vector<Venue *> venues_;
};

// arrays.cpp

void work_on_arrays_here(Node &node, tutti_context *context);
void enqueue_work_on_arrays(Node &node, tutti_context *context);

// delegations.cpp

bool can_delegate(const Node &node);
/// Has children do the work on its array, and waits for them. False if that failed.
bool delegate_work(Node &node, tutti_context *context);

// schedulers.cpp

/// Checks that this thread is between its hooks, if it is one of the scheduler's own.
void check_thread(const Site &site);

// waits.cpp

/// Waits for these tasks, in one of the ways that there are.
void wait_for(Round &round, Random &random, const Nodes &nodes, bool in_body);

// outcomes.cpp

/// Notes what a wait gave, and checks all that must be over by then.
void saw_end(Node &node, tutti_status outcome);
/// The same for a wait for several tasks.
void saw_group_end(const Nodes &nodes, tutti_status status);
/// The outcomes that a task may have because of these dependencies, which have ended. Empty if they
/// succeeded.
Statuses inherited_from(const Nodes &nodes);
void check_outcomes(Round &round);

} // namespace stress
