// Random command buffers, which are updated and destroyed while their runs are in flight.
#include "lane.hpp"

#include <algorithm>
#include <utility>

namespace stress {
namespace {

enum : uint32_t {
    LAUNCH,
    INSTRUCTION,
    CAPTURE,
    FILL,
    COPY,
    HOST_FUNCTION,
    NESTED,
    FOR,
    WHILE,
    IF_ELSE,
    CASE,
    KINDS
};

struct HostCall {
    Round &round;
    std::shared_ptr<std::atomic<uint32_t>> made;
};

/// Commands that follow from two seeds. An update keeps `structure` and changes `values`.
///
/// With a buffer it records them, and without one it runs them on the lane's model.
struct Script {
    Round &round;
    Lane &lane;
    Random structure, values;
    uint32_t depth = 0;

    void play(tutti_command_buffer *buffer) {
        for (uint32_t count = 1 + structure.below(4); count > 0; --count) {
            const uint32_t kind = structure.below(depth < 2 ? KINDS : NESTED);
            if (kind < NESTED) {
                simple(buffer, kind);
            } else {
                compound(buffer, kind);
            }
            barrier(buffer);
        }
    }

private:
    static void barrier(tutti_command_buffer *buffer) {
        constexpr uint64_t SCOPES[] = {0, 1};
        if (buffer != nullptr) {
            OK(tutti_command_buffer_barrier_among(buffer, SCOPES, 2));
        }
    }

    Script part() { return {round, lane, structure.fork(), values.fork(), depth + 1}; }

    tutti_builder builder() {
        const tutti_builder_fn build = [](void *script, tutti_command_buffer *buffer) -> tutti_status {
            static_cast<Script *>(script)->play(buffer);
            return TUTTI_OK;
        };
        return {build, this};
    }

    void repeat(uint32_t times) const {
        while (times-- > 0) {
            Script(*this).play(nullptr);
        }
    }

    void affine(Sink sink, uint32_t start, uint32_t count, bool is_compiled) {
        const uint32_t addend = values.word();
        if (sink.buffer == nullptr && sink.stream == nullptr) {
            affine_here(&lane.model[start], count, 7, addend);
        } else if (is_compiled) {
            round.kernels->compiled_affine(sink, lane.address + start, count, 7, addend);
        } else {
            round.kernels->affine(sink, lane.address + start, count, 7, addend);
        }
    }

    void fill(tutti_command_buffer *buffer, uint32_t start, uint32_t value, uint32_t count) const {
        WORKS(round,
              tutti_command_buffer_fill(buffer, 0, lane.memory, start * WORD, value, WORD, count * WORD));
    }

    void simple(tutti_command_buffer *buffer, uint32_t kind) {
        constexpr uint32_t HALF = Lane::WORDS / 2;
        const uint32_t count = 1 + values.below(HALF), value = values.word();
        if (kind == CAPTURE) {
            capture(buffer);
        } else if (kind < CAPTURE) {
            // These two may overlap.
            affine({nullptr, buffer, 0}, 0, count, kind == INSTRUCTION);
            affine({nullptr, buffer, 1}, HALF, HALF, false);
        } else if (kind == FILL && buffer != nullptr) {
            fill(buffer, 1, value, count);
        } else if (kind == FILL) {
            std::fill_n(&lane.model[1], count, value);
        } else if (kind == COPY && buffer != nullptr) {
            WORKS(round, tutti_command_buffer_copy(buffer, 0, lane.memory, 0, lane.memory, HALF * WORD,
                                                   count * WORD));
        } else if (kind == COPY) {
            std::copy_n(&lane.model[HALF], count, lane.model.begin());
        } else if (buffer != nullptr) {
            add_host_function(buffer);
        } else {
            ++lane.host_calls;
        }
    }

    /// Records what a stream of its own is given.
    void capture(tutti_command_buffer *buffer) {
        const tutti_enqueue_fn enqueue = [](void *script, tutti_stream *stream) -> tutti_status {
            static_cast<Script *>(script)->affine({stream}, 0, Lane::WORDS, false);
            return TUTTI_OK;
        };
        tutti_stream *stream = nullptr;
        if (buffer == nullptr) {
            enqueue(this, nullptr);
        } else if (WORKS(round,
                         tutti_stream_create(round.sites[0].scheduler, lane.device, nullptr, &stream))) {
            WORKS(round, tutti_command_buffer_capture(buffer, 0, stream, enqueue, this));
            OK(tutti_stream_destroy(stream));
            COUNT("command buffers: captures");
        }
    }

    void add_host_function(tutti_command_buffer *buffer) const {
        const tutti_host_fn call = [](void *arg) {
            ++*static_cast<HostCall *>(arg)->made;
            COUNT("command buffers: host functions run");
            return 0;
        };
        const tutti_drop_fn drop = [](void *arg) {
            const std::unique_ptr<HostCall> own(static_cast<HostCall *>(arg));
            REQUIRE(--own->round.drops_due >= 0);
        };
        ++round.drops_due;
        OK(tutti_command_buffer_add_host_function(buffer, 0, call, new HostCall{round, lane.host_calls_made},
                                                  drop));
    }

    void compound(tutti_command_buffer *buffer, uint32_t kind) {
        Script first = part(), second = part();
        const uint32_t number = values.below(3), steering = Lane::WORDS + depth;
        if (buffer == nullptr) {
            const bool takes_second = kind == IF_ELSE ? number == 0 : kind == CASE && number != 0;
            (takes_second ? second : first).repeat(kind == FOR || kind == WHILE ? number : 1);
            return;
        }
        // A loop shifts its ones out of the highest byte.
        constexpr uint32_t ONES[] = {0, 0x00010000, 0x00010100};
        fill(buffer, steering, kind == WHILE ? ONES[number] : number, 1);
        barrier(buffer);
        const tutti_builder branches[] = {first.builder(), second.builder()};
        const size_t offset = steering * WORD;
        if (kind == NESTED) {
            nest(buffer, first);
        } else if (kind == FOR) {
            WORKS(round, tutti_command_buffer_for(buffer, 0, static_cast<int32_t>(number), lane.memory,
                                                  offset, branches[0]));
        } else if (kind == WHILE) {
            const tutti_builder_fn shift = [](void *arg, tutti_command_buffer *condition) -> tutti_status {
                const Script &own = *static_cast<Script *>(arg);
                own.round.kernels->affine({nullptr, condition}, own.lane.address + Lane::WORDS + own.depth, 1,
                                          256, 0);
                return TUTTI_OK;
            };
            WORKS(round,
                  tutti_command_buffer_while(buffer, 0, lane.memory, offset + 3, {shift, this}, branches[0]));
        } else if (kind == IF_ELSE) {
            WORKS(round,
                  tutti_command_buffer_if_else(buffer, 0, lane.memory, offset, branches[0], branches[1]));
        } else {
            WORKS(round, tutti_command_buffer_case(buffer, 0, lane.memory, offset, branches, 2));
        }
    }

    void nest(tutti_command_buffer *buffer, Script &script) const {
        tutti_command_buffer *nested = nullptr;
        if (WORKS(round, tutti_command_buffer_create(lane.device, nullptr, &nested))) {
            script.play(nested);
            WORKS(round, tutti_command_buffer_add_nested(buffer, 0, nested));
            OK(tutti_command_buffer_destroy(nested));
        }
    }
};

} // namespace

void record_commands(Actor &actor, Lane &lane) {
    Round &round = actor.round;
    if (lane.buffer != nullptr && !actor.random.one_in(4)) {
        OK(tutti_command_buffer_update(lane.buffer));
        const Random values = actor.random.fork();
        Script{round, lane, lane.structure, values}.play(lane.buffer);
        // After a fault some commands may have been refused, which changes the structure.
        if (round.faulted || actor.random.one_in(8)) {
            OK(tutti_command_buffer_cancel_update(lane.buffer));
        } else if (WORKS(round, tutti_command_buffer_finalize(lane.buffer))) {
            lane.values = values;
        }
        COUNT("command buffers: updates");
        return;
    }
    if (lane.buffer != nullptr) {
        OK(tutti_command_buffer_destroy(std::exchange(lane.buffer, nullptr)));
    }
    if (WORKS(round, tutti_command_buffer_create(lane.device, nullptr, &lane.buffer))) {
        lane.structure = actor.random.fork();
        lane.values = actor.random.fork();
        Script{round, lane, lane.structure, lane.values}.play(lane.buffer);
        if (!WORKS(round, tutti_command_buffer_finalize(lane.buffer))) {
            OK(tutti_command_buffer_destroy(std::exchange(lane.buffer, nullptr)));
        }
        COUNT("command buffers: recorded");
    }
}

void submit_commands(Actor &actor, Lane &lane, tutti_stream *stream) {
    if (WORKS(actor.round, tutti_command_buffer_submit(lane.buffer, stream))) {
        Script{actor.round, lane, lane.structure, lane.values}.play(nullptr);
    }
    COUNT("command buffers: submitted");
}

} // namespace stress
