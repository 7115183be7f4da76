#include "workloads.hpp"

namespace bench {

void Workloads::prepare(uint32_t id, int32_t *data) const {
    for (size_t index = 0; index < elements; ++index) {
        data[index] = static_cast<int32_t>(id + index);
    }
}

void Workloads::check(uint32_t id, const int32_t *data) {
    uint32_t differences = 0;
    for (size_t index = 0; index < elements; ++index) {
        differences |= static_cast<uint32_t>(data[index]) ^ static_cast<uint32_t>(id + index + 1);
    }
    passed += differences == 0 ? 1 : 0;
}

void increment(int32_t *data, size_t begin, size_t end) {
    for (size_t index = begin; index < end; ++index) {
        ++data[index];
    }
}

Report measure_workloads(Settings &settings, const std::function<void(Workloads &)> &run_all) {
    const uint32_t count = settings.number("workloads", 1000);
    const uint32_t elements = settings.number("elements", 100'000);
    settings.refuse_unused();
    const auto sample = [&] {
        Workloads all{count, elements};
        const double ms = time_ns([&] { run_all(all); }) / 1e6;
        if (all.passed != count) {
            throw std::runtime_error("only " + std::to_string(all.passed) + " workloads are right");
        }
        return ms;
    };
    return {{"ms", median_for(300, sample)}};
}

} // namespace bench
