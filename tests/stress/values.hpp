// Values that belong to streams.
#pragma once

#include "round.hpp"

namespace stress {

struct StreamValue {
    Round &round;
    /// Set while a body has it.
    std::atomic<bool> is_in_use{false};
};

/// Checks that it is made at most once, and dropped once. On a GPU this waits for the stream's callbacks, and
/// gives null if the stream has failed. Short of a fault, that needs `may_have_failed`.
StreamValue *value_of(Round &round, tutti_stream *stream, bool may_have_failed);

} // namespace stress
