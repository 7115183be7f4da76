// y += a * x, with the same memory and the same inner loop for every runtime.
#pragma once

#include "../support/measure.hpp"

namespace bench {

/// Never inlined, so that every runtime executes the same instructions.
void saxpy(size_t begin, size_t end, float a, const float *x, float *y);

/// Applies `saxpy` to all `count` elements `repeats` times, and returns when that is over.
using SaxpyLoop = std::function<void(size_t count, float a, const float *x, float *y, uint32_t repeats)>;

/// Reports "us" a pass, and checks every element.
Report measure_saxpy(Settings &settings, const SaxpyLoop &loop);

} // namespace bench
