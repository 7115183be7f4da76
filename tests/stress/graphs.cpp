// Recorded graphs on the arrays that other tasks use too. The model takes a run for one task.
#include "bank.hpp"
#include "features.hpp"
#include "kernels.hpp"

#include <algorithm>
#include <array>

namespace stress {

enum class Way : uint8_t { on_host, placed, capturable };

/// Which of the bank's arrays stands for each recorded one.
using Binding = std::array<uint32_t, Bank::ARRAYS>;

/// What the bodies and the runs of a graph have in common. It outlasts the graph.
struct History {
    std::atomic<uint32_t> runs{0}, cancelled_runs{0};
    std::atomic<bool> has_failed{false};
};

/// A recorded task. It scales `to`, and folds the last word of `from` into the first of that.
struct Turnover {
    Use to, from;
    Way way;
    uint32_t salt;
    /// The low byte of that word is then 0 half of the time, and can end a run.
    bool sets_flag;
};

namespace {

/// A recorded task's argument.
struct Body {
    Round &round;
    Turnover step;
    Random random;
    std::shared_ptr<History> history;
    std::shared_ptr<Kernels> kernels;
    std::atomic<bool> is_in_call{false};
};

} // namespace

struct Recorded {
    Recorded() = default;
    Recorded(const Recorded &) = delete;
    ~Recorded() { OK(tutti_graph_destroy(graph)); }

    bool uses(uint32_t array) const {
        return std::any_of(steps.begin(), steps.end(), [&](const Turnover &step) {
            return step.to.array == array || step.from.array == array;
        });
    }

    tutti_graph *graph = nullptr;
    Site *site = nullptr;
    std::vector<Turnover> steps;
    Binding binding{0, 1, 2, Bank::CONSTANTS};
    std::shared_ptr<History> history = std::make_shared<History>();
};

namespace {

/// False if a GPU has refused some of the work.
bool turn_over(const Body &body, tutti_context *context) {
    const Turnover &step = body.step;
    const uint64_t refused_before = refusals;
    Sink sink;
    if (step.way != Way::on_host && !WORKS(body.round, tutti_context_get_stream(context, 0, &sink.stream))) {
        return false;
    }
    const auto affine = [&](uint32_t *words, uint32_t count, uint32_t factor, uint32_t addend) {
        sink.stream != nullptr ? body.kernels->affine(sink, words, count, factor, addend)
                               : affine_here(words, count, factor, addend);
    };
    const std::vector<uint32_t *> rows = rows_of(step.to, context, 0, 0);
    const uint32_t *const last = rows_of(step.from, context, 0, 1).back() + step.from.words - 1;
    for (uint32_t *row : rows) {
        affine(row, step.to.words, reads(step.to) ? 3 : 0, step.salt);
    }
    sink.stream != nullptr ? body.kernels->combine(sink, rows[0], last, 1) : combine_here(rows[0], last, 1);
    if (step.sets_flag) {
        affine(rows[0], 1, 128, 0);
    }
    return refusals == refused_before;
}

int32_t call_recorded(void *arg, tutti_context *context) {
    Body &body = *static_cast<Body *>(arg);
    REQUIRE(!body.is_in_call.exchange(true));
    dawdle(body.random);
    if (body.step.way == Way::on_host && body.random.one_in(16)) {
        maybe_act(body.round, body.random);
    }
    const bool fails = body.random.one_in(body.round.mishaps * 8) || !turn_over(body, context);
    if (fails) {
        body.history->has_failed = true;
        COUNT("failures: bodies in graphs");
    }
    COUNT("graphs: bodies called");
    body.is_in_call = false;
    return fails ? 6 : 0;
}

void drop_recorded(void *arg) {
    Round &round = static_cast<Body *>(arg)->round;
    REQUIRE(!static_cast<Body *>(arg)->is_in_call);
    delete static_cast<Body *>(arg);
    REQUIRE(--round.drops_due >= 0);
}

template <class Function> tutti_graph *record(const Site &site, Function function) {
    tutti_graph *graph = nullptr;
    const tutti_record_fn call = [](void *own) { return (*static_cast<Function *>(own))(), TUTTI_OK; };
    OK(tutti_graph_record(site.scheduler, call, &function, nullptr, &graph));
    return graph;
}

void spawn_recorded(Actor &actor, const Bank &bank, const Recorded &recorded, const Turnover &step,
                    const Venue &venue) {
    Round &round = actor.round;
    Request request;
    request.accesses = {{slice_of(bank, step.to), step.to.mode, 0},
                        {slice_of(bank, step.from), TUTTI_ACCESS_IN, 0}};
    if (step.way != Way::on_host) {
        OK(tutti_placement_create(&request.placement));
        const Venue *other = actor.random.one_in(6) ? &actor.random.among(round.venues) : nullptr;
        for (const Venue *choice : {&venue, other}) {
            auto requirement = sized<tutti_requirement>();
            requirement.vcus = uint64_t{300} * actor.random.below(3);
            if (choice != nullptr) {
                requirement.device = choice->device;
                OK(tutti_placement_add_alternative(request.placement, &requirement, 1));
            }
        }
    }
    auto options = sized<tutti_task_options>();
    options.priority = some_priority(actor.random);
    options.drop = drop_recorded;
    options.flags = step.way == Way::capturable ? TUTTI_TASK_CAPTURABLE : 0;
    options.placement = request.placement;
    options.accesses = request.accesses.data();
    options.num_accesses = request.accesses.size();
    ++round.drops_due;
    OK(tutti_spawn(recorded.site->scheduler, call_recorded,
                   new Body{round, step, actor.random.fork(), recorded.history, round.kernels}, nullptr, 0,
                   &options, nullptr));
}

std::shared_ptr<Recorded> record_on(Actor &actor, const Bank &bank) {
    Random &random = actor.random;
    auto recorded = std::make_shared<Recorded>();
    recorded->site = &random.among(actor.round.sites);
    // Most graphs are all of one way, and some on one device or on two of a kind, which makes few and large
    // parts.
    const uint32_t style = random.below(5);
    const uint32_t home = random.below(actor.round.venues.size());
    for (uint32_t count = 1 + random.below(8); count > 0; --count) {
        Turnover step{pick_use(random, 1), pick_use(random, 1), static_cast<Way>(random.below(3)),
                      random.word(), false};
        step.way = style == 0 ? Way::on_host : style < 3 ? Way::capturable : step.way;
        step.to.mode = random.one_in(4) ? TUTTI_ACCESS_OUT : TUTTI_ACCESS_INOUT;
        step.from.mode = TUTTI_ACCESS_IN;
        step.sets_flag = count == 1 && step.to.array != 0;
        recorded->steps.push_back(step);
    }
    recorded->graph = record(*recorded->site, [&] {
        for (const Turnover &step : recorded->steps) {
            spawn_recorded(actor, bank, *recorded, step,
                           actor.round.venues[style == 1   ? home
                                              : style == 2 ? home ^ random.below(2)
                                                           : random.below(actor.round.venues.size())]);
        }
    });
    for (size_t i = 0; i < recorded->steps.size(); ++i) {
        auto task = sized<tutti_graph_task_info>();
        OK(tutti_graph_get_task_info(recorded->graph, i, &task));
        REQUIRE((task.kind == TUTTI_REPLAY_CAPTURED) == (*task.why_not_captured == '\0'));
        if (task.num_captured_copies > 0) {
            COUNT("graphs: tasks captured with copies");
        } else if (*task.why_copies_not_captured != '\0') {
            COUNT("graphs: tasks captured without their copies");
        } else if (task.kind == TUTTI_REPLAY_CAPTURED) {
            COUNT("graphs: tasks captured");
        } else if (recorded->steps[i].way == Way::capturable) {
            COUNT("graphs: tasks that did not fit beside their neighbours");
        }
    }
    COUNT("graphs: recorded");
    return recorded;
}

Use bound(Use use, const Binding &binding) {
    use.array = binding[use.array];
    return use;
}

/// Does a round in the model, and gives the byte that may end the run.
uint8_t model_round(Bank &bank, const Recorded &recorded, Node &run) {
    uint32_t last = 0;
    for (const Turnover &step : recorded.steps) {
        const Use to = bound(step.to, recorded.binding), from = bound(step.from, recorded.binding);
        note_use(bank, from, &run, 0);
        note_use(bank, to, &run, step.salt);
        uint32_t &first = bank.cells[to.array][to.start].value;
        combine_here(&first, &bank.cells[from.array][cells_of(from).back()].value, 1);
        last = first *= step.sets_flag ? 128 : 1;
    }
    return static_cast<uint8_t>(last);
}

Node *spawn_run(Actor &actor, Bank &bank, const Recorded &recorded) {
    Node *node = draft(actor, actor.round.age());
    if (node == nullptr) {
        return nullptr;
    }
    Random &random = actor.random;
    const uint32_t rounds = random.one_in(10) ? 16 + random.below(3) : random.below(4);
    const uint32_t outer_rounds = random.one_in(6) ? 1 + random.below(2) : 0;
    auto options = sized<tutti_graph_run_options>();
    options.priority = some_priority(random);
    if (const Turnover &last = recorded.steps.back(); last.sets_flag && random.one_in(3)) {
        OK(tutti_array_slice(bank.arrays[recorded.binding[last.to.array]], last.to.start * WORD, 1,
                             &options.until));
        COUNT("graphs: runs until a byte is set");
    }
    for (size_t i = 0; i < recorded.steps.size() && rounds > 0; ++i) {
        for (const Use &use : {recorded.steps[i].to, recorded.steps[i].from}) {
            Use looked = bound(use, recorded.binding);
            look_back(bank, looked, node->inferred, node->inferred);
        }
    }
    for (uint32_t outer = 0; outer < std::max(outer_rounds, 1U); ++outer) {
        for (uint32_t round = 0; round < rounds; ++round) {
            if (model_round(bank, recorded, *node) != 0 && options.until != nullptr) {
                break;
            }
        }
    }
    node->site = recorded.site;
    // Any array may come from a GPU.
    node->may_be_on_gpu = true;
    node->excuses = [history = recorded.history,
                     number = outer_rounds > 0 ? UINT32_MAX : ++recorded.history->runs] {
        return (history->has_failed ? any_of({TUTTI_TASK_FAILED}) : 0) |
               (number <= history->cancelled_runs ? any_of({TUTTI_CANCELLED}) : 0);
    };
    const std::vector<tutti_task> after = dependencies_of(*node);
    if (outer_rounds > 0) {
        tutti_graph *outer = record(*recorded.site, [&] {
            OK(tutti_graph_run(recorded.graph, rounds, after.data(), after.size(), &options, nullptr));
        });
        OK(tutti_graph_run(outer, outer_rounds, nullptr, 0, nullptr, &node->task));
        OK(tutti_graph_destroy(outer));
        COUNT("graphs: nested runs");
    } else {
        OK(tutti_graph_run(recorded.graph, rounds, after.data(), after.size(), &options, &node->task));
        COUNT("graphs: runs");
    }
    if (options.until != nullptr) {
        OK(tutti_array_destroy(options.until));
    }
    actor.round.publish(*node);
    return node;
}

/// Two recorded arrays may thus become one.
void rebind(Random &random, const Bank &bank, Recorded &recorded) {
    const uint32_t one = 1 + random.below(2), other = 1 + random.below(2);
    if (recorded.uses(1) && recorded.uses(2) && random.one_in(2)) {
        OK(tutti_graph_swap(recorded.graph, bank.arrays[one], bank.arrays[3 - one]));
        std::swap(recorded.binding[1], recorded.binding[2]);
    } else if (recorded.uses(one)) {
        OK(tutti_graph_bind(recorded.graph, bank.arrays[one], bank.arrays[other]));
        recorded.binding[one] = other;
    }
    COUNT("graphs: rebindings");
}

} // namespace

void use_graph(Actor &actor) {
    Bank &bank = *actor.random.among(actor.round.banks);
    const Turn turn{bank.taken};
    if (!turn) {
        return;
    }
    if (bank.graph == nullptr || actor.random.one_in(6)) {
        bank.graph = record_on(actor, bank);
    }
    Recorded &recorded = *bank.graph;
    if (actor.random.one_in(4)) {
        rebind(actor.random, bank, recorded);
    }
    if (actor.random.one_in(8)) {
        OK(tutti_graph_refresh(recorded.graph));
    }
    // A thread that waits for a brief run may do it itself.
    for (bool goes_on = true; goes_on;) {
        Node *run = spawn_run(actor, bank, recorded);
        goes_on = run != nullptr && actor.may_wait && actor.random.one_in(4);
        if (goes_on) {
            saw_end(*run, tutti_task_wait(run->task, TUTTI_FOREVER));
        }
    }
    if (actor.random.one_in(actor.round.mishaps / 4)) {
        dawdle(actor.random);
        recorded.history->cancelled_runs = recorded.history->runs.load();
        OK(tutti_graph_cancel(recorded.graph));
        COUNT("failures: graphs cancelled");
    }
}

} // namespace stress
