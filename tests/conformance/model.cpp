// Random programs on several streams and devices give what running them one step after another gives.
#include "conformance/rig.hpp"

#include <deque>

using namespace conformance;

namespace {

/// Orders the streams with no more events than the data needs.
class StreamProgram {
public:
    explicit StreamProgram(uint64_t seed) : random_{seed} {
        devices_.emplace_back(0);
        devices_.emplace_back(target() == on_gpu ? 0 : 1);
        devices_.emplace_back(TUTTI_ARCHITECTURE_CPU, 0);
        for (size_t i = 0; i < 5; ++i) {
            lanes_.push_back({i % 3, Stream(scheduler_, devices_[i % 3])});
        }
        for (size_t i = 0; i < 9; ++i) {
            buffers_.push_back({i % 3, Memory(devices_[i % 3], WORDS), 0, {}, {}});
            lanes_[i % 3].stream.fill(buffers_[i].memory, 0);
            lanes_[i % 3].stream.finish();
        }
    }

    void step() {
        const Lane &lane = lanes_[random_.below(lanes_.size())];
        const size_t row = random_.below(3);
        Buffer &to = buffers_[3 * row + lane.device];
        Buffer &neighbour = buffers_[3 * ((row + 1) % 3) + lane.device];
        Buffer &anywhere = buffers_[3 * ((row + 2) % 3) + random_.below(3)];
        const auto value = static_cast<uint32_t>(random_.below(1000));
        const size_t kind = random_.below(10);
        // The CPU's streams cannot reach a GPU's memory.
        Buffer &from = kind < 7 || (is_cuda() && lane.device == 2) ? neighbour : anywhere;
        const bool reads = kind >= 5;

        wait_for(lane, to.writer);
        wait_for(lane, to.readers);
        if (reads) {
            wait_for(lane, from.writer);
        }
        if (kind < 2) {
            kernels_.affine(lane.stream, to.memory, 3, value);
            to.value = to.value * 3 + value;
        } else if (kind == 2) {
            lane.stream.fill(to.memory, value);
            to.value = value;
        } else if (kind == 3) {
            check_in_stream(lane, to);
        } else if (kind == 4) {
            Memory fresh(devices_[lane.device], WORDS);
            lane.stream.copy(fresh, to.memory);
            to.memory = std::move(fresh);
        } else if (kind < 7) {
            kernels_.combine(lane.stream, to.memory, from.memory);
            to.value = to.value * 31 + from.value;
        } else {
            lane.stream.copy(to.memory, from.memory);
            to.value = from.value;
        }
        to.readers.clear();
        to.writer.clear();
        lane.stream.record(to.writer.emplace_back(devices_[lane.device]));
        if (reads) {
            lane.stream.record(from.readers.emplace_back(devices_[lane.device]));
        }
    }

    bool agrees() {
        for (const Buffer &buffer : buffers_) {
            wait_for(lanes_[buffer.device], buffer.writer);
            check_in_stream(lanes_[buffer.device], buffer);
        }
        for (const Lane &lane : lanes_) {
            lane.stream.finish();
        }
        return mismatches_ == 0;
    }

private:
    struct Lane {
        size_t device;
        Stream stream;
    };

    struct Buffer {
        size_t device;
        Memory memory;
        /// What each of its words is in the model.
        uint32_t value;
        std::vector<Event> writer, readers;
    };

    static void wait_for(const Lane &lane, const std::vector<Event> &events) {
        for (const Event &event : events) {
            lane.stream.wait(event);
        }
    }

    void check_in_stream(const Lane &lane, const Buffer &buffer) {
        Pinned copy(devices_[lane.device], WORDS);
        lane.stream.copy(copy, buffer.memory);
        lane.stream.callback([this, copy = std::move(copy), expected = buffer.value](tutti_status) {
            mismatches_ += copy.words() == all(expected) ? 0 : 1;
        });
    }

    Random random_;
    Counter mismatches_{0};
    Scheduler scheduler_{3};
    Kernels kernels_;
    std::deque<Device> devices_;
    std::deque<Lane> lanes_;
    std::deque<Buffer> buffers_;
};

/// The first of some seeds for which the devices and the model differ, or 0.
uint64_t first_differing_seed() {
    for (uint64_t seed = 1; seed <= 20; ++seed) {
        if (target() == over_double) {
            the_double().set_seed(seed);
        }
        StreamProgram program(seed);
        for (int i = 0; i < 150; ++i) {
            program.step();
        }
        if (!program.agrees()) {
            return seed;
        }
    }
    return 0;
}

} // namespace

CONFORMANCE(random_programs_on_many_streams_match_a_serial_model) { CHECK_EQ(first_differing_seed(), 0); }

DOUBLE_TEST(random_programs_go_wrong_if_event_waits_are_left_out) {
    the_double().drop_calls("cuStreamWaitEvent");
    CHECK(first_differing_seed() != 0);
}
