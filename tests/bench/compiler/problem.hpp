// The inputs, the timing and the check that both drivers of the kernel rows share.
#pragma once

#include "../support/measure.hpp"

namespace bench {

/// The steps of `v = v * v * a + b` that the compute-bound kernel takes for each element.
constexpr int iterations = 256;

/// - "saxpy": `z = a * x + y`
/// - "iterate": `z` is where `iterations` steps lead from `x`, with `b` = 0.25
/// - "product": `z = x * y`, for matrices of `n` rows
/// - "sum": `z[0]` is the sum of `x`
struct Problem {
    explicit Problem(Settings &settings);

    /// Times `run(repeats)`, which solves the problem that many times, and checks `z`.
    Report measure(const std::function<void(uint32_t)> &run);

    std::string kind;
    int n;
    uint32_t repeats;
    float a = 0.5F;
    float *x, *y, *z;

private:
    [[nodiscard]] float expected(size_t index) const;

    size_t count_;
    std::vector<float> storage_;
};

} // namespace bench
