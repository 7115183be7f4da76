#include "saxpy.hpp"

namespace bench {

[[gnu::noinline]] void saxpy(size_t begin, size_t end, float a, const float *__restrict x,
                             float *__restrict y) {
    for (size_t index = begin; index < end; ++index) {
        y[index] += a * x[index];
    }
}

Report measure_saxpy(Settings &settings, const SaxpyLoop &loop) {
    const size_t count = settings.number("elements", 1U << 24U);
    const uint32_t repeats = settings.number("repeats", 4);
    settings.refuse_unused();

    // Small integers, so that the sums are exact.
    std::vector<float> x(count);
    std::vector<float> y(count);
    for (size_t index = 0; index < count; ++index) {
        x[index] = static_cast<float>(index % 7);
    }
    uint32_t passes = 0;
    const auto sample = [&] {
        passes += repeats;
        return time_ns([&] { loop(count, 2, x.data(), y.data(), repeats); }) / repeats / 1000;
    };
    sample();
    const double us = median_for(200, sample);
    for (size_t index = 0; index < count; ++index) {
        if (y[index] != 2 * x[index] * static_cast<float>(passes)) {
            throw std::runtime_error("element " + std::to_string(index) + " is wrong");
        }
    }
    return {{"us", us}};
}

} // namespace bench
