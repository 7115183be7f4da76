#include "features.hpp"
#include "node.hpp"

#include <algorithm>

namespace stress {
namespace {

struct Step {
    void (*take)(Actor &);
    uint32_t weight;
};

constexpr Step STEPS[] = {
    {[](Actor &actor) { spawn_any(actor, nullptr); }, 120},
    {[](Actor &actor) { spawn_with_arrays(actor, nullptr); }, 100},
    {spawn_later, 16},
    {spawn_in_space, 6},
    {spawn_poll, 6},
    {spawn_burst, 3},
    {submit_copy, 12},
    {cancel_task, 40},
    {wait_for_tasks, 14},
    {wait_for_scheduler, 1},
    {acquire_array, 8},
    {use_stream, 90},
    {use_parla, 30},
    {make_cycle, 2},
    {observe, 14},
    {use_trace, 2},
    {lower_kernels, 1},
    {upset_gpu, 3},
    {update_in_any_order, 5},
    {use_group, 10},
    {fork_and_join, 10},
    {use_graph, 24},
    {move_array, 16},
    {scan_or_sort, 3},
};

void join_all(std::vector<std::thread> &threads) {
    for (std::thread &thread : threads) {
        thread.join();
    }
}

void drive(Round &round) {
    std::vector<std::thread> threads;
    const uint32_t steps = 10 + round.random.below(250);
    for (uint32_t count = 1 + round.random.below(5); count > 0; --count) {
        threads.emplace_back([steps, actor = Actor{round, round.random.fork(), true}]() mutable {
            for (uint32_t step = 0; step < steps; ++step) {
                act(actor);
                dawdle(actor.random);
            }
        });
    }
    join_all(threads);
}

/// Waits until the schedulers have no task.
void drain(Round &round) {
    for (uint32_t i = 0; i < round.age(); ++i) {
        saw_end(*round.published[i], tutti_task_wait(round.published[i]->task, TUTTI_FOREVER));
    }
    for (Site &site : round.sites) {
        EXPECT(tutti_scheduler_wait(site.scheduler, TUTTI_FOREVER), TUTTI_OK, TUTTI_TASK_FAILED,
               TUTTI_DEPENDENCY_FAILED, TUTTI_CANCELLED, TUTTI_DEADLOCK);
    }
}

void dispose(Round &round) {
    round.disposing = true;
    std::vector<std::thread> threads;
    while (!round.disposals.empty()) {
        std::swap(round.random.among(round.disposals), round.disposals.back());
        Disposal next = std::move(round.disposals.back());
        round.disposals.pop_back();
        if (next.waits) {
            threads.emplace_back(std::move(next.run));
        } else {
            next.run();
        }
        dawdle(round.random);
        COUNT("ends: objects destroyed in random order");
    }
    join_all(threads);
}

} // namespace

Round::Round(const Machine &machine, uint64_t seed, uint32_t workers)
    : machine(machine), seed(seed), random{seed}, nodes(MAX_NODES), published(MAX_NODES),
      chores(random.fork()) {
    constexpr uint32_t RATES[] = {0, 400, 100, 25};
    mishaps = random.among(RATES);
    has_gpus = (random.one_in(2) || machine.driver == nullptr) && machine.gpus > 0;
    may_fault = random.one_in(4) && has_gpus && machine.driver != nullptr;
    has_few_spares = random.one_in(8);
    is_abrupt = random.one_in(2);
    add_venues(*this);
    for (uint32_t count = 1 + random.below(3); count > 0; --count) {
        const uint32_t some = 1 + random.below(4);
        add_site(*this, workers != 0 ? workers : some);
    }
    add_kernels(*this);
    for (int i = 0; i < 2; ++i) {
        add_bank(*this);
        add_lanes(*this);
    }
    add_parla(*this);
    add_teams(*this);
}

Round::~Round() = default;

void Round::play() {
    drive(*this);
    if (!is_abrupt) {
        drain(*this);
    }
    closed = true;
    until([this] { return visitors == 0; });
    if (!is_abrupt) {
        drain(*this);
    } else if (random.one_in(2)) {
        chores.pause();
    }
    for (uint32_t i = 0; i < age(); ++i) {
        published[i]->ended_in_time = published[i]->has_ended();
    }
    dispose(*this);
    REQUIRE(callbacks_due == 0);
    chores.finish();
    check_outcomes(*this);
    std::for_each(epilogue.rbegin(), epilogue.rend(), [](const auto &step) { step(); });
    until([this] { return drops_due == 0; });
    if (is_abrupt) {
        COUNT("ends: with work in flight");
    } else {
        COUNT("ends: after all work");
    }
}

bool Round::works(const char *file, int line, const char *call, tutti_status status) const {
    const Statuses allowed = any_of({TUTTI_OK, faulted ? TUTTI_DEVICE_ERROR : TUTTI_OK});
    refusals += expect(file, line, call, status, allowed) == TUTTI_OK ? 0 : 1;
    return status == TUTTI_OK;
}

Node *Round::pick(Random &random, uint32_t age) const {
    return age == 0 ? nullptr
                    : published[age - 1 - random.below(random.one_in(8) ? age : std::min(age, 16U))];
}

void Round::publish(Node &node) {
    const std::lock_guard lock(publishing);
    published[num_published] = &node;
    ++num_published;
}

void act(Actor &actor) {
    uint32_t total = 0;
    for (const Step &step : STEPS) {
        total += step.weight;
    }
    const Step *step = STEPS;
    for (uint32_t draw = actor.random.below(total); draw >= step->weight; ++step) {
        draw -= step->weight;
    }
    step->take(actor);
}

void maybe_act(Round &round, Random &random) {
    if (const Visit visit(round); visit && random.one_in(5)) {
        Actor actor{round, random.fork()};
        act(actor);
        COUNT("steps taken inside a body or callback");
    }
}

} // namespace stress
