// The round's kernels, and the ways in which to give work to a stream or a command buffer.
#pragma once

#include "round.hpp"

namespace stress {

/// Where work goes: a stream, or else a scope of a command buffer.
struct Sink {
    tutti_stream *stream = nullptr;
    tutti_command_buffer *buffer = nullptr;
    uint64_t scope = 0;
};

/// The last user destroys them, on whatever thread that is.
struct Kernels {
    explicit Kernels(Round &round);
    Kernels(const Kernels &) = delete;
    ~Kernels();

    /// `words[i] = words[i] * factor + addend`
    void affine(Sink sink, void *words, uint32_t count, uint32_t factor, uint32_t addend) const;
    /// The same by the compiled kernel, if the device can run that.
    void compiled_affine(Sink sink, void *words, uint32_t count, uint32_t factor, uint32_t addend) const;
    /// The same by a cooperative launch.
    void cooperative_affine(Sink sink, void *words, uint32_t count, uint32_t factor, uint32_t addend) const;
    /// `to[i] = to[i] * 31 + from[i]`
    void combine(Sink sink, void *to, const void *from, uint32_t count) const;
    /// Fails the stream: by a kernel or, since that would ruin a GPU, by a callback.
    void fail(tutti_stream *stream, Random &random) const;

    Round &round;
    tutti_kernel *affine_kernel, *combine_kernel, *fault_kernel;
    tutti_instruction *compiled, *with_barriers, *without_barriers;
};

void affine_here(uint32_t *words, uint32_t count, uint32_t factor, uint32_t addend);
void combine_here(uint32_t *to, const uint32_t *from, uint32_t count);

bool is_gpu(const tutti_device *device);
tutti_device *device_of(Sink sink);

/// Adds a callback, and checks that it is called exactly once. It fails the stream by returning false.
void add_callback(Round &round, tutti_stream *stream, std::function<bool(tutti_status)> callback);

} // namespace stress
