// What the tests of both paths share.
#pragma once

#include "support/harness.hpp"

#include <tutti/tutti.hpp>

constexpr size_t KiB = 1024, MiB = 1024 * KiB;

using Bytes = std::vector<uint8_t>;

class Random {
public:
    explicit Random(uint64_t seed) : state_(seed * 0x9e3779b97f4a7c15 | 1U) {}

    uint64_t next() {
        state_ ^= state_ << 13U;
        state_ ^= state_ >> 7U;
        return state_ ^= state_ << 17U;
    }

    size_t below(size_t limit) { return (next() >> 8U) % limit; }

private:
    uint64_t state_;
};

Bytes noise(size_t size, uint64_t seed);

/// The slow and obvious fill.
void model_fill(uint8_t *destination, uint64_t pattern, size_t pattern_size, size_t size);

/// Options under which nothing is done by the submitting thread.
tutti::CopyEngineOptions always_offload(tutti_copy_path path = TUTTI_COPY_PATH_SOFTWARE);

/// Copies and fills `size` bytes, this far past a cache line's start, and checks the bytes around them too.
void check_copy(const tutti::CopyEngine &engine, size_t size, size_t to_offset, size_t from_offset);
void check_fill(const tutti::CopyEngine &engine, size_t size, size_t offset, uint32_t pattern_size);

void check_copy_of_4_gib_and_a_byte(const tutti::CopyEngine &engine);

/// Submits random batches over one buffer, each depending on the last. Those with a race must be refused,
/// and the others must give what running their entries one by one gives.
void check_random_batches(const tutti::CopyEngine &engine, uint64_t seed, size_t longest, int batches);

/// Returns the message of the `tutti::Error` that `call` must throw.
template <class Call> std::string refusal(tutti_status expected, Call call) {
    try {
        call();
    } catch (const tutti::Error &error) {
        CHECK_STATUS(error.status(), expected);
        return error.what();
    }
    harness::fail(HARNESS_SITE("refusal", "nothing was thrown"));
}
