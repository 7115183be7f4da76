// CUDA C++ on the CPU.
#include "rig.hpp"

#include <cstring>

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
#ifdef __x86_64__
        "int r = blockIdx.y * 16 + threadIdx.y; if (r < n && i < n) y[r * n + i] = expf(x[r * n + i]);",
#else
        "int r = blockIdx.y * 16 + threadIdx.y; if (r < n && i < n) y[r * n + i] = sqrtf(x[r * n + i]);",
#endif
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

ON_EACH_DEVICE(half_precision_rounds_every_value_in_every_mode) {
    check_file(rig, "numbers.cu", "half_rounding", {256, 256});
    check_file(rig, "numbers.cu", "bfloat16_rounding", {256, 256});
}

ON_EACH_DEVICE(half_precision_has_arithmetic_and_pairs) {
    check_file(rig, "numbers.cu", "half_arithmetic", {1, 32});
}
ON_EACH_DEVICE(the_rarer_intrinsics_follow_cuda) { check_file(rig, "numbers.cu", "intrinsics", {1, 1}); }

TEST(integers_wrap_and_types_can_be_punned) {
    Rig rig;
    const auto wrap = rig.build(KernelGroup::from_source("wrap.cu", R"(
        __global__ void wrap(int *out) {
            const int most = 0x7fffffff - out[0];
            int turns = 0;
            for (int i = most - 2; i > 0; i++) turns++;
            *(float *)(out + 3) = 1;
            out[3] += 1;
            out[0] = most + 1 > most, out[1] = most * 2 / 2, out[2] = turns, out[4] = *(float *)(out + 3) > 1;
        })"));
    CHECK(rig.run(wrap, {}, 5) == std::vector<int>{0, -1, 3, 0x3f800001, 1});
}

TEST(the_architecture_that_the_source_sees_can_be_chosen) {
    Rig rig;
    const tutti::CompileOptions newer = {TUTTI_TARGET_CPU, {}, 0, {"-D__CUDA_ARCH__=800"}};
    CHECK_EQ(rig.run(rig.build(storing("__CUDA_ARCH__")))[0], 750);
    CHECK_EQ(rig.run(rig.compiler.build(storing("__CUDA_ARCH__"), newer))[0], 800);
}

static std::string first_line_of_error(Rig &rig, const KernelGroup &group,
                                       const tutti::CompileOptions &options) {
    try {
        rig.compiler.build(group, options).destroy();
    } catch (const tutti::Error &error) {
        CHECK_STATUS(error.status(), TUTTI_COMPILE_FAILED);
        return std::string(error.what(), std::strcspn(error.what(), "\n"));
    }
    return "it compiles";
}

TEST(what_the_cpu_cannot_run_is_named_in_the_first_line) {
    Rig rig;
    const char *const source = R"(#include <mma.h>
        texture<int, 2> image;
        __device__ int lane() { int id; asm volatile("mov.u32 %0, %laneid;" : "=r"(id)); return id; }
        __global__ void assembly(int *out) { *out = lane(); }
        __global__ void object(cudaTextureObject_t picture, int *out) { *out = tex2D<int>(picture, 0, 0); }
        __global__ void reference(int *out) { *out = tex2D(image, 0, 0); }
        __global__ void tensor(int *out) { nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sum; }
        __global__ void mistake(int *out) { *out = missing; }
        __device__ int read(volatile int *s) { return s[0]; }
        __global__ void plain(int *out) { volatile __shared__ int s; s = 5; __syncthreads(); *out = read(&s); })";
    const auto kernel = [&](const char *name) { return KernelGroup::from_source("k.cu", source, name); };
    const auto said = [&](const KernelGroup &group) { return first_line_of_error(rig, group, for_cpu()); };
    CHECK_CONTAINS(said(kernel("assembly")), "k.cu:3: the CPU device has no inline PTX");
    CHECK_CONTAINS(said(kernel("object")), "k.cu:5: the CPU device has no textures (tex2D)");
    CHECK_CONTAINS(said(kernel("reference")), "k.cu:2: the CPU device has no textures");
    CHECK_CONTAINS(said(kernel("tensor")), "k.cu:7: the CPU device has no tensor cores");
    CHECK_CONTAINS(said(kernel("mistake")), "k.cu:8:");
    CHECK_EQ(rig.run(rig.build(kernel("plain")))[0], 5);
    CHECK_CONTAINS(said(storing("f(); __syncthreads_or(1)",
                                "int f() { volatile int big[100000]; big[0] = 1; return big[0]; }")),
                   "frame size");
}

TEST(what_an_editor_hides_is_named_in_the_first_line) {
    const Folder headers;
    write_file(headers.path + "/wide.h", std::string("\xff\xfei\0n\0t\0 \0a\0;\0", 14));
    auto wide = storing("a", "#include \"wide.h\"");
    wide.include_paths = {headers.path};
    Rig rig(uncached(nvrtc(13)));
    for (const tutti::CompileOptions &options : {for_cpu(), {TUTTI_TARGET_CUDA, "compute_90"}}) {
        CHECK_CONTAINS(first_line_of_error(rig, storing("1 +\xc2\xa0 2", "// \xc2\xa0"), options),
                       "store.cu:2: there is a no-break space");
        CHECK_CONTAINS(first_line_of_error(rig, wide, options), "wide.h:1: the file is saved as UTF-16");
    }
}

TEST(the_prelude_gives_clang_no_cause_to_warn) {
    Rig rig({TUTTI_COMPILER_NO_CACHE, "clang++"});
    const auto compiled = rig.compiler.compile(
        {storing("1"), storing("__syncthreads_count(1)"), from_file("numbers.cu", "half_arithmetic")},
        {TUTTI_TARGET_CPU, {}, 0, {"-Wall", "-Wextra"}});
    if (compiled.result(0).status == TUTTI_UNSUPPORTED) {
        SKIP("clang++ is not installed");
    }
    for (size_t index = 0; index < 3; index++) {
        CHECK_EQ(compiled.result(index).log, "");
    }
    check_file(rig, "warps.cu", "divergence", {2, 64});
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
