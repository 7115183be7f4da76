// The host's own streams on every kind of device, ordered among themselves by events.
#include "features.hpp"
#include "lane.hpp"

#include <array>

namespace stress {

/// Lanes that one actor at a time has.
struct Lanes {
    std::atomic<bool> taken{false};
    Lane all[3];
};

namespace {

constexpr size_t LANE_BYTES = Lane::WORDS * WORD;

/// Destroying them is each a step of its own, to be taken in any order.
std::vector<std::function<void()>> undoing(const Lane &lane) {
    std::vector<std::function<void()>> steps;
    const auto add = [&](auto *object, auto destroy) {
        if (object != nullptr) {
            steps.emplace_back([=] { OK(destroy(object)); });
        }
    };
    add(lane.device, tutti_device_destroy);
    add(lane.stream, tutti_stream_destroy);
    add(lane.event, tutti_event_destroy);
    add(lane.memory, tutti_memory_destroy);
    add(lane.buffer, tutti_command_buffer_destroy);
    return steps;
}

void close_lane(Random &random, Lane &lane) {
    for (auto steps = undoing(lane); !steps.empty(); steps.pop_back()) {
        std::swap(random.among(steps), steps.back());
        steps.back()();
    }
    lane = Lane();
}

bool open_lane(Actor &actor, Lane &lane) {
    Round &round = actor.round;
    const uint32_t kind = actor.random.below(round.has_gpus ? 4 : 2);
    auto simulated = sized<tutti_device_options>();
    simulated.flags = TUTTI_DEVICE_SIMULATED;
    OK(kind == 0 ? tutti_device_create(&simulated, &lane.device)
                 : tutti_device_open(kind == 1 ? TUTTI_ARCHITECTURE_CPU : TUTTI_ARCHITECTURE_CUDA,
                                     kind == 3 ? 1 % round.machine.gpus : 0, &lane.device));
    auto timed = sized<tutti_event_options>();
    timed.flags = actor.random.one_in(3) ? TUTTI_EVENT_TIMING : 0;
    if (!WORKS(round, tutti_stream_create(actor.random.among(round.sites).scheduler, lane.device, nullptr,
                                          &lane.stream)) ||
        !WORKS(round, tutti_event_create(lane.device, &timed, &lane.event)) ||
        !WORKS(round, tutti_memory_create(lane.device, 2 * LANE_BYTES, nullptr, &lane.memory))) {
        close_lane(actor.random, lane);
        return false;
    }
    void *address = nullptr;
    OK(tutti_memory_get_address(lane.memory, &address));
    lane.address = static_cast<uint32_t *>(address);
    lane.model = Words(Lane::WORDS, actor.random.word());
    lane.host_calls_made = std::make_shared<std::atomic<uint32_t>>(0);
    WORKS(round, tutti_stream_fill(lane.stream, lane.memory, 0, lane.model[0], WORD, LANE_BYTES));
    COUNT("streams: created");
    return true;
}

void check_status(const Round &round, bool must_fail, tutti_status status) {
    EXPECT(status, must_fail ? TUTTI_DEVICE_ERROR : TUTTI_OK,
           round.faulted || must_fail ? TUTTI_DEVICE_ERROR : TUTTI_OK);
}

/// Has a callback compare the words with the model as it is now.
void check_later(Actor &actor, const Lane &lane) {
    Round &round = actor.round;
    const auto found = std::make_shared<Words>(Lane::WORDS);
    WORKS(round, tutti_stream_copy_to_host(lane.stream, found->data(), lane.memory, 0, LANE_BYTES));
    add_callback(
        round, lane.stream, [&round, found, lane, random = actor.random.fork()](tutti_status status) mutable {
            check_status(round, lane.will_fail, status);
            REQUIRE(status != TUTTI_OK || (*found == lane.model && *lane.host_calls_made == lane.host_calls));
            maybe_act(round, random);
            return true;
        });
}

/// Makes `stream` wait for the work that `first` has.
void order(Round &round, tutti_stream *first, tutti_event *event, tutti_stream *stream) {
    OK(tutti_stream_record_event(first, event));
    WORKS(round, tutti_stream_wait_event(stream, event));
    COUNT("streams: waits for an event");
}

/// Mixes the words of `from` into those of `to`.
void exchange(Round &round, Lane &to, Lane &from) {
    // A GPU's memory needs a CUDA stream.
    Lane &copier = is_gpu(from.device) ? from : to, &other = &copier == &to ? from : to;
    order(round, other.stream, other.event, copier.stream);
    WORKS(round, tutti_stream_copy(copier.stream, to.memory, LANE_BYTES, from.memory, 0, LANE_BYTES));
    order(round, copier.stream, copier.event, other.stream);
    round.kernels->combine({to.stream}, to.address, to.address + Lane::WORDS, Lane::WORDS);
    combine_here(to.model.data(), from.model.data(), Lane::WORDS);
    to.will_fail = from.will_fail = to.will_fail || from.will_fail;
    COUNT("streams: copies between devices");
}

/// Submits on a stream that is made for it and destroyed at once.
void submit_aside(Actor &actor, Lane &lane) {
    Round &round = actor.round;
    tutti_stream *aside = nullptr;
    if (WORKS(round,
              tutti_stream_create(actor.random.among(round.sites).scheduler, lane.device, nullptr, &aside))) {
        order(round, lane.stream, lane.event, aside);
        if (actor.may_wait && actor.random.one_in(3)) {
            value_of(round, aside, lane.will_fail);
        }
        submit_commands(actor, lane, aside);
        order(round, aside, lane.event, lane.stream);
        OK(tutti_stream_destroy(aside));
    }
}

void synchronize(Actor &actor, Lane &lane) {
    if (actor.random.one_in(2)) {
        check_status(actor.round, lane.will_fail, tutti_stream_synchronize(lane.stream, TUTTI_FOREVER));
    } else {
        OK(tutti_stream_record_event(lane.stream, lane.event));
        check_status(actor.round, lane.will_fail, tutti_event_synchronize(lane.event, TUTTI_FOREVER));
    }
    REQUIRE(lane.will_fail || actor.round.faulted || *lane.host_calls_made == lane.host_calls);
    COUNT("waits: for a stream or event");
}

void compute(Actor &actor, Lane &lane) {
    const uint32_t count = 1 + actor.random.below(Lane::WORDS), addend = actor.random.word();
    const Kernels &kernels = *actor.round.kernels;
    constexpr std::array WAYS{&Kernels::affine, &Kernels::affine, &Kernels::compiled_affine,
                              &Kernels::cooperative_affine};
    (kernels.*actor.random.among(WAYS))({lane.stream}, lane.address, count, 5, addend);
    affine_here(lane.model.data(), count, 5, addend);
}

/// Not for a GPU: its stream would from then on block the callbacks that make it wait for events.
void check_value(Round &round, Lane &lane) {
    if (const StreamValue *value = value_of(round, lane.stream, lane.will_fail)) {
        REQUIRE(lane.value == nullptr || lane.value == value);
        lane.value = value;
    }
}

} // namespace

void add_lanes(Round &round) {
    Lanes &lanes = *round.lanes.emplace_back(std::make_shared<Lanes>());
    for (Lane &lane : lanes.all) {
        round.disposals.push_back({false, [&round, &lane] {
                                       for (auto &step : undoing(lane)) {
                                           round.disposals.push_back({false, std::move(step)});
                                       }
                                   }});
    }
}

void use_stream(Actor &actor) {
    Round &round = actor.round;
    Lanes &lanes = *actor.random.among(round.lanes);
    const Turn turn{lanes.taken};
    Lane &lane = actor.random.among(lanes.all), &other = actor.random.among(lanes.all);
    if (!turn || (lane.stream == nullptr && !open_lane(actor, lane))) {
        return;
    }
    if (!is_gpu(lane.device) && actor.random.one_in(16)) {
        check_value(round, lane);
    }
    const uint32_t draw = actor.random.below(32);
    if (actor.has_mishap()) {
        round.kernels->fail(lane.stream, actor.random);
        lane.will_fail = true;
    } else if (draw < (lane.will_fail ? 6U : 1U)) {
        check_later(actor, lane);
        close_lane(actor.random, lane);
    } else if (draw < 8) {
        compute(actor, lane);
    } else if (draw < 14 && other.stream != nullptr && &other != &lane) {
        exchange(round, lane, other);
    } else if (draw < 20) {
        check_later(actor, lane);
    } else if (draw < 22 && actor.may_wait) {
        synchronize(actor, lane);
    } else if (draw < 26 || lane.buffer == nullptr) {
        record_commands(actor, lane);
    } else if (draw < 28) {
        submit_aside(actor, lane);
    } else {
        submit_commands(actor, lane, lane.stream);
    }
}

} // namespace stress
