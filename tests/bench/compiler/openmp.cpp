#include "problem.hpp"

namespace {

void saxpy(int n, float a, const float *x, const float *y, float *z, uint32_t workers) {
#pragma omp parallel for simd schedule(static) num_threads(workers)
    for (int i = 0; i < n; ++i) {
        z[i] = a * x[i] + y[i];
    }
}

void iterate(int n, float a, const float *x, float *z, uint32_t workers) {
#pragma omp parallel for simd schedule(static) num_threads(workers)
    for (int i = 0; i < n; ++i) {
        float value = x[i];
        for (int step = 0; step < bench::iterations; ++step) {
            value = value * value * a + 0.25F;
        }
        z[i] = value;
    }
}

/// Tiled for the cache, with the sums of a row of the tile in registers. `n` is a multiple of 64.
void product(size_t n, const float *x, const float *y, float *z, uint32_t workers) {
    constexpr size_t tile = 64;
#pragma omp parallel for collapse(2) schedule(static) num_threads(workers)
    for (size_t top = 0; top < n; top += tile) {
        for (size_t left = 0; left < n; left += tile) {
            for (size_t start = 0; start < n; start += tile) {
                for (size_t row = top; row < top + tile; ++row) {
                    float sums[tile] = {};
                    for (size_t k = start; k < start + tile; ++k) {
#pragma omp simd
                        for (size_t column = 0; column < tile; ++column) {
                            sums[column] += x[row * n + k] * y[k * n + left + column];
                        }
                    }
                    float *out = z + row * n + left;
                    for (size_t column = 0; column < tile; ++column) {
                        out[column] = sums[column] + (start == 0 ? 0 : out[column]);
                    }
                }
            }
        }
    }
}

float sum(int n, const float *x, uint32_t workers) {
    float total = 0;
#pragma omp parallel for simd schedule(static) num_threads(workers) reduction(+ : total)
    for (int i = 0; i < n; ++i) {
        total += x[i];
    }
    return total;
}

bench::Report kernel(bench::Settings &settings) {
    const uint32_t workers = settings.number("workers", 2);
    // This describes Tutti's kernel.
    settings.text("form", "");
    bench::Problem p(settings);
    settings.refuse_unused();
    return p.measure([&](uint32_t repeats) {
        for (uint32_t pass = 0; pass < repeats; ++pass) {
            if (p.kind == "saxpy") {
                saxpy(p.n, p.a, p.x, p.y, p.z, workers);
            } else if (p.kind == "iterate") {
                iterate(p.n, p.a, p.x, p.z, workers);
            } else if (p.kind == "product") {
                product(p.n, p.x, p.y, p.z, workers);
            } else {
                p.z[0] = sum(p.n, p.x, workers);
            }
        }
    });
}

} // namespace

int main(int argc, char **argv) { return bench::run_case(argc, argv, {{"kernel", kernel}}); }
