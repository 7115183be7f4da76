// A round: fresh schedulers, devices and arrays, several threads that act on them at random, and a verdict.
//
// No round can deadlock by accident. A task depends on and waits for only tasks that are older than it, or
// children of its own that depend only on those. One that holds memory or a host worker waits only for
// children that need neither. Cycles are made on purpose, apart from the rest.
#pragma once

#include "chores.hpp"
#include "machine.hpp"
#include "report.hpp"

#include <deque>
#include <memory>

/// Checks a call that may fail only if a GPU has faulted, and is true if it succeeded.
#define WORKS(round, call) (round).works(__FILE__, __LINE__, #call, call)

namespace stress {

struct Bank;
struct Hosts;
struct Kernels;
struct Lanes;
struct Node;
struct Parla;
struct Team;

using Words = std::vector<uint32_t>;
using Nodes = std::vector<Node *>;
constexpr size_t WORD = sizeof(uint32_t);

/// How many of this thread's calls a faulted GPU has refused.
inline thread_local uint64_t refusals = 0;

/// A scheduler and what belongs to it.
struct Site {
    tutti_scheduler *scheduler = nullptr;
    tutti_copy_engine *engine = nullptr;
    bool has_own_workers = true, has_launch_callback = false;
    /// Null if it has no host workers.
    std::shared_ptr<Hosts> hosts;
    std::atomic<int> stops{0};
    /// How many of its threads are between their hooks, and how often the hooks' argument was dropped.
    std::atomic<int> threads{0}, thread_drops{0};
};

/// A small device that tasks are placed on, and how much of it the running bodies have.
struct Venue {
    static constexpr uint64_t BYTES = 640, VCUS = 1000, COPY_ENGINES = 2;

    tutti_device *device = nullptr;
    std::atomic<uint64_t> bytes{0}, vcus{0}, copy_engines{0};
};

/// A lock that is only ever tried, since its holder may be further up the same stack.
class Turn {
public:
    explicit Turn(std::atomic<bool> &taken) : taken_(taken.exchange(true) ? nullptr : &taken) {}
    Turn(const Turn &) = delete;
    ~Turn() {
        if (taken_ != nullptr) {
            *taken_ = false;
        }
    }

    explicit operator bool() const { return taken_ != nullptr; }

private:
    std::atomic<bool> *taken_;
};

/// A last step of a round. They are taken in random order, those that wait on threads of their own.
struct Disposal {
    bool waits;
    std::function<void()> run;
};

struct Round {
    static constexpr uint32_t MAX_NODES = 2000;

    /// `workers` is 0 for a random number.
    Round(const Machine &machine, uint64_t seed, uint32_t workers);
    Round(const Round &) = delete;
    ~Round();

    void play();
    bool works(const char *file, int line, const char *call, tutti_status status) const;

    /// How many tasks others may refer to.
    uint32_t age() const { return num_published; }
    /// One of the first `age` of those, mostly a late one. Null if there is none.
    Node *pick(Random &random, uint32_t age) const;
    void publish(Node &node);

    const Machine &machine;
    const uint64_t seed;
    Random random;
    /// Each kind of failure or cancellation hits one in so many, or none if it is 0.
    uint32_t mishaps = 0;
    bool has_gpus = false, may_fault = false, has_few_spares = false;
    /// Everything is destroyed with work in flight.
    bool is_abrupt = false;
    std::atomic<bool> faulted{false}, closed{false}, disposing{false};
    std::atomic<int> visitors{0};
    /// Callbacks that must come before their scheduler is gone, and drops that may come a little later.
    std::atomic<int> callbacks_due{0}, drops_due{0};

    std::deque<Site> sites;
    /// Two simulated devices, and two GPUs if the round has them.
    std::deque<Venue> venues;
    tutti_array *declared[2] = {};
    std::shared_ptr<Kernels> kernels;
    std::vector<std::shared_ptr<Bank>> banks;
    std::vector<std::shared_ptr<Lanes>> lanes;
    std::shared_ptr<Parla> parla;
    std::vector<std::shared_ptr<Team>> teams;
    /// Set before a team can first be cancelled, and with it what its members have forked.
    std::atomic<bool> may_cancel_forks{false};
    /// A word for each task, which every device can reach.
    uint32_t *board = nullptr;

    std::vector<std::unique_ptr<Node>> nodes;
    Nodes published;
    std::atomic<uint32_t> num_drafted{0}, num_published{0};
    std::mutex publishing;

    std::vector<Disposal> disposals;
    /// Checks and clean-ups for when all schedulers are gone, the last first.
    std::vector<std::function<void()>> epilogue;
    /// An abrupt end may come before they are done.
    Chores chores;
};

/// While it is true, the round's objects are not destroyed. Bodies and callbacks need one to use them.
class Visit {
public:
    explicit Visit(Round &round) : round_(round), admitted_((++round.visitors, !round.closed)) {}
    Visit(const Visit &) = delete;
    ~Visit() { --round_.visitors; }

    explicit operator bool() const { return admitted_; }

private:
    Round &round_;
    bool admitted_;
};

/// Whoever acts: one of the round's threads, a body or a callback.
struct Actor {
    bool has_mishap() { return random.one_in(round.mishaps); }

    Round &round;
    Random random;
    /// Only the round's own threads may wait for just anything.
    bool may_wait = false;
};

/// Takes one random step. The caller is one of the round's threads, or on a visit.
void act(Actor &actor);

/// The same now and then, for a body or callback.
void maybe_act(Round &round, Random &random);

} // namespace stress
