// CUDA C++ on the CPU.
#include "rig.hpp"

namespace rig {

TEST(indices_cover_three_dimensions_with_and_without_barriers) {
    Rig rig;
    auto group = KernelGroup::from_source("index.cu", R"(
        __device__ void meet() { __syncthreads(); }
        __device__ int flatten(uint3 at, dim3 size) { return (at.z * size.y + at.y) * size.x + at.x; }
        __global__ void number(int *out) {
            int i = flatten(blockIdx, gridDim) * (blockDim.x * blockDim.y * blockDim.z);
            BARRIER;
            i += flatten(threadIdx, blockDim);
            out[i] += i + 1;
        })");
    const char *const ways[][2] = {
        {"", "PHASES 0\n#define TUTTI_FIBERS 0"}, {"__syncthreads()", "PHASES 1"}, {"meet()", "FIBERS 1"}};
    for (const auto *way : ways) {
        group.defines = {std::string("BARRIER=") + way[0]};
        const auto compiled = rig.compiler.compile({group}, for_cpu());
        const auto out = rig.run(compiled.instruction(0), {{3, 2, 4}, {5, 3, 2}}, 720);
        for (int i = 0; i < 720; i++) {
            CHECK_EQ(out[i], i + 1);
        }
        CHECK_CONTAINS(compiled.result(0).cpu_source, way[1]);
    }
}

TEST(vectors_maths_intrinsics_and_atomics_follow_cuda) {
    Rig rig;
    const auto check = rig.build(KernelGroup::from_source("library.cu", R"(
        #include <cuda_runtime.h>
        #include <math.h>
        __constant__ int table[] = {3, 1, 4};
        __device__ float2 operator+(float2 a, float2 b) { return make_float2(a.x + b.x, a.y + b.y); }
        template <class T> __host__ __device__ __forceinline__ T twice(T x) { return x + x; }
        static_assert(sizeof(float3) == 12 && alignof(float4) == 16 && alignof(uchar4) == 4, "");
        static_assert(sizeof(sqrt(1.f)) == 4 && sizeof(sqrt(1)) == 8 && sizeof(pow(1.f, 2)) == 4, "");

        __global__ void __launch_bounds__(1) check(int *out) {
            const int zero = *out;
            const float one = zero + 1;
            assert(twice(make_float2(one, 2)).y == 4 && table[zero + 2] == 4);
            assert(rsqrtf(4 * one) == 0.5f && fabs(__expf(one) - M_E) < 1e-6 && sinpif(one) == 0 && cospi(1.0) == -1);
            assert(fminf(NAN, one) == 1 && max(one, NAN) == 1 && min(zero - 1, 1u) == 1 && abs(-one / 2) == 0.5f);
            assert(__float2int_rn(2.5f * one) == 2 && __float2int_rz(1e20f * one) == INT_MAX);
            assert(__float2uint_rz(-one) == 0 && __float2int_rd(-1e20f * one) == INT_MIN && __saturatef(2) == 1);
            assert(__float_as_int(one) == 0x3f800000 && __clz(zero) == 32 && __ffs(8) == 4 && __popc(7) == 3);
            assert(__brev(3) == 0xc0000000 && __mul24(-2, 3) == -6 && __umulhi(1u << 31, 4) == 2);
            __shared__ unsigned u;
            __shared__ double d;
            u = 1, d = 1;
            assert(atomicInc(&u, 2) == 1 && atomicInc(&u, 2) == 2 && atomicDec(&u, 5) == 0 && u == 5);
            assert(atomicCAS(&u, 4, 9) == 5 && atomicCAS(&u, 5, 6) == 5 && atomicMin(&u, 3) == 6);
            assert(atomicOr(&u, 4) == 3 && atomicExch(&u, 1) == 7 && atomicSub_block(&u, 1) == 1 && u == 0);
            assert(atomicAdd(&d, 0.5) == 1 && d == 1.5);
            const clock_t start = clock();
            while (clock64() < start + 1000) {}
            *out = 1;
        })"));
    CHECK_EQ(rig.run(check)[0], 1);
}

TEST(atomics_hold_across_cores) {
    Rig rig;
    const auto count = rig.build(KernelGroup::from_source("count.cu", R"(
        __global__ void count(int *out) {
            atomicAdd(out, 1);
            atomicAdd((float *)out + 1, 1.0f);
            atomicMax(out + 2, blockIdx.x * blockDim.x + threadIdx.x);
        })"));
    CHECK(rig.run(count, {4096, 256}, 3) == std::vector<int>{0x100000, 0x49800000, 0xfffff});
}

TEST(barriers_can_vote_and_ignore_threads_that_have_returned) {
    Rig rig;
    const auto vote = rig.build(KernelGroup::from_source("vote.cu", R"(
        __global__ void vote(int *out) {
            if (threadIdx.x % 4 == 0) return;
            int odd = __syncthreads_count(threadIdx.x % 2);
            out[blockIdx.x * 8 + threadIdx.x] =
                100 * odd + 10 * __syncthreads_and(threadIdx.x > blockIdx.x) + __syncthreads_or(threadIdx.x == 7);
        })"));
    CHECK(rig.run(vote, {2, 8}, 16) ==
          std::vector<int>{0, 411, 411, 411, 0, 411, 411, 411, 0, 401, 401, 401, 0, 401, 401, 401});
}

TEST(a_grid_may_have_more_threads_than_an_int_counts) {
    Rig rig;
    const auto last = rig.build(KernelGroup::from_source("last.cu", R"(
        __global__ void last(int *out) {
            if (blockIdx.x == gridDim.x - 1) out[threadIdx.x] = blockIdx.x * blockDim.x + threadIdx.x;
        })"));
    CHECK_EQ(static_cast<uint32_t>(rig.run(last, {0x200001, 1024}, 1024)[1023]), (1U << 31U) + 1023);
}

TEST(kernels_without_barriers_are_vectorised) {
    const char *const bodies[] = {
        "if (i < n) y[i] += 2 * x[i];",
        "if (i >= n) return; float v = x[i]; for (int k = 0; k < 99; k++) v = v * v + 1; y[i] = v;",
        "int r = blockIdx.y * 16 + threadIdx.y; if (r < n && i < n) y[r * n + i] = expf(x[r * n + i]);",
        "for (int k = i; k < n; k += blockDim.x * gridDim.x) y[k] = fmaxf(x[k], 0);",
    };
    std::vector<KernelGroup> groups;
    for (const char *body : bodies) {
        groups.push_back(
            KernelGroup::from_source("vector.cu", "__global__ void k(const float *x, float *y, int n) {"
                                                  "int i = blockIdx.x * blockDim.x + threadIdx.x;" +
                                                      std::string(body) + "}"));
    }
    Rig rig({TUTTI_COMPILER_NO_CACHE, "g++"});
    const auto compiled =
        rig.compiler.compile(groups, {TUTTI_TARGET_CPU, {}, 0, {"-fopt-info-vec-optimized"}});
    if (compiled.result(0).status == TUTTI_UNSUPPORTED) {
        SKIP("g++ is not installed");
    }
    for (size_t index = 0; index < groups.size(); index++) {
        CHECK_CONTAINS(compiled.result(index).log, "loop vectorized");
    }
}

TEST(what_the_cpu_cannot_run_is_named) {
    Rig rig;
    const auto shuffles = KernelGroup::from_source("warp.cu", R"(
        #include <cooperative_groups.h>
        __device__ int neighbour(int x) { return __shfl_down_sync(~0u, x, 1); }
        __global__ void warp(int *out) { *out = neighbour(*out); }
        __global__ void tiles(int *out) {
            *out = cooperative_groups::tiled_partition<32>(cooperative_groups::this_thread_block()).shfl(*out, 0);
        }
        __global__ void texture(cudaTextureObject_t image, int *out) { *out = tex2D<int>(image, 0, 0); }
        __device__ int read(volatile int *s) { return s[0]; }
        __global__ void plain(int *out) { volatile __shared__ int s; s = 5; __syncthreads(); *out = read(&s); })",
                                                   "warp");
    auto plain = shuffles;
    plain.kernel = "plain";
    auto lockstep = storing("(s[0] = 1, s[0] += s[0], s[0] + 0)", "__shared__ int memory[32];");
    lockstep.source.insert(lockstep.source.find("*out ="), "volatile int *s = memory; ");
    auto independent = lockstep;
    independent.defines = {"TUTTI_THREADS_ARE_INDEPENDENT"};
    const auto compiled = rig.compiler.compile(
        {shuffles, plain, lockstep, independent,
         storing("0; asm volatile(\"mov.u32 %0, %laneid;\" : \"=r\"(*out))"), storing("tex2D<int>(0, 0, 0)"),
         storing("f(); __syncthreads_or(1)",
                 "int f() { volatile int big[100000]; big[0] = 1; return big[0]; }")},
        for_cpu());
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "__shfl_down_sync", compiled.instruction(0));
    CHECK_CONTAINS(compiled.result(0).log, "warp.cu:3:");
    CHECK_EQ(rig.run(compiled.instruction(1))[0], 5);
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "threads of a warp to run in step", compiled.instruction(2));
    CHECK_EQ(rig.run(compiled.instruction(3))[0], 2);
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "inline assembly", compiled.instruction(4));
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "tex2D", compiled.instruction(5));
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "frame size", compiled.instruction(6));
}

TEST(a_failed_assertion_fails_the_stream_and_not_the_host) {
    Rig rig;
    const auto picky = rig.build(storing("__syncthreads_count(1);\nassert(threadIdx.x < 4)"));
    CHECK_THROWS(TUTTI_DEVICE_ERROR, "store.cu:3: failed assertion threadIdx.x < 4", rig.run(picky, {64, 8}));
    CHECK_EQ(Rig().run(picky, {1, 4})[0], 4);
}

TEST(standard_headers_agree_with_the_prelude) {
    Rig rig;
    const char *headers =
        "#include <cmath>\n#include <cstdint>\n#include <cstdio>\n#include <limits.h>\n#include <stdlib.h>\n"
        "#include <string.h>\n#include <ctime>\n#include <math.h>\nusing namespace std;";
    CHECK_EQ(rig.run(rig.build(
                 storing("std::sqrt(16.f) + exp(0.f) + min(1, 2) + abs(-1.5) * 2 + isnan(NAN)", headers)))[0],
             10);
}

} // namespace rig
