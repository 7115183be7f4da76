// A stream of the host's own, with a few words of memory and their model.
#pragma once

#include "kernels.hpp"
#include "values.hpp"

namespace stress {

struct Lane {
    /// The words that work goes to. Behind them are as many for incoming copies, which also steer commands.
    static constexpr uint32_t WORDS = 16;

    tutti_device *device = nullptr;
    tutti_stream *stream = nullptr;
    tutti_event *event = nullptr;
    tutti_memory *memory = nullptr;
    /// The stream's, once it has been asked for.
    const StreamValue *value = nullptr;
    uint32_t *address = nullptr;
    tutti_command_buffer *buffer = nullptr;
    /// The seeds of the buffer's structure and of its last version's values.
    Random structure{0}, values{0};
    /// What the words hold once all work so far is over, unless some of it fails.
    Words model;
    bool will_fail = false;
    /// How many host functions of the buffer will have run by then, and how many have.
    uint32_t host_calls = 0;
    std::shared_ptr<std::atomic<uint32_t>> host_calls_made;
};

/// Records or updates the lane's command buffer, or submits it on `stream`.
void record_commands(Actor &actor, Lane &lane);
void submit_commands(Actor &actor, Lane &lane, tutti_stream *stream);

} // namespace stress
