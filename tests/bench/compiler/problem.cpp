#include "problem.hpp"

#include <cmath>

namespace bench {

Problem::Problem(Settings &settings)
    : kind(settings.text("kind", "saxpy")), n(static_cast<int>(settings.number("n", 1U << 24U))),
      repeats(settings.number("repeats", 1)), count_(static_cast<size_t>(n) * (kind == "product" ? n : 1)),
      storage_(3 * count_ + 1024) {
    // The arrays start on cache lines, at different offsets in their pages.
    const size_t skipped = (64 - reinterpret_cast<uintptr_t>(storage_.data()) % 64) / sizeof(float);
    x = &storage_[skipped];
    y = x + count_ + 256;
    z = y + count_ + 256;
    // Small integers, so that sums are exact in any order.
    for (size_t index = 0; index < count_; ++index) {
        x[index] = static_cast<float>(index % 7 % 2);
        y[index] = static_cast<float>(index % 5);
    }
}

float Problem::expected(size_t index) const {
    float value = 0;
    if (kind == "saxpy") {
        value = a * x[index] + y[index];
    } else if (kind == "iterate") {
        value = x[index];
        for (int step = 0; step < iterations; ++step) {
            value = value * value * a + 0.25F;
        }
    } else {
        for (size_t k = 0, size = n; k < size; ++k) {
            value += kind == "sum" ? x[k] : x[index / size * size + k] * y[k * size + index % size];
        }
    }
    return value;
}

Report Problem::measure(const std::function<void(uint32_t)> &run) {
    const auto sample = [&] { return time_ns([&] { run(repeats); }) / repeats / 1000; };
    sample();
    const double us = median_for(200, sample);
    for (size_t index = 0; index < (kind == "sum" ? 1 : count_); index += kind == "saxpy" ? 1 : 13) {
        if (!(std::fabs(z[index] - expected(index)) < 1e-5F)) {
            throw std::runtime_error("element " + std::to_string(index) + " is wrong");
        }
    }
    return {{"us", us}};
}

} // namespace bench
