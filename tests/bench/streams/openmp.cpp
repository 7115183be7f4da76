#include "saxpy.hpp"

namespace {

/// One contiguous share a thread, as `schedule(static)` gives.
bench::Report saxpy(bench::Settings &settings) {
    const uint32_t workers = settings.number("workers", 2);
    // This describes Tutti's kernel.
    settings.number("ranges", 0);
    return bench::measure_saxpy(
        settings, [=](size_t count, float a, const float *x, float *y, uint32_t repeats) {
            for (uint32_t pass = 0; pass < repeats; ++pass) {
#pragma omp parallel for schedule(static) num_threads(workers)
                for (size_t share = 0; share < workers; ++share) {
                    bench::saxpy(count * share / workers, count * (share + 1) / workers, a, x, y);
                }
            }
        });
}

bench::Report workloads(bench::Settings &) { throw bench::Unsupported("has no streams"); }

} // namespace

int main(int argc, char **argv) {
    return bench::run_case(argc, argv, {{"saxpy", saxpy}, {"workloads", workloads}});
}
