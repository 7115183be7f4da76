// A file as a module: its variables, its host code, and launches whose blocks wait for each other.
#include "rig.hpp"

#include <tutti/cpp/command_buffer.hpp>

namespace rig {

static const char *const stateful = R"(
    namespace tables { __constant__ int factors[4]; }
    __constant__ int offset;
    static __device__ int total;
    __global__ void add() { atomicAdd(&total, tables::factors[threadIdx.x] + offset); }
    __global__ void get(int *out) { *out = total; }
    template <int N> __global__ void broken(int *out) { static_assert(N == 0, "not this one"); })";

static void check_variables(Rig &rig, const tutti::CompileOptions &options) {
    const auto kernel = [](const char *name) { return KernelGroup::from_source("state.cu", stateful, name); };
    auto elsewhere = kernel("get");
    elsewhere.name = "other.cu";
    const auto compiled =
        rig.compiler.compile({kernel("add"), kernel("broken<1>"), kernel("get"), elsewhere}, options);
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "not this one", compiled.instruction(1));
    const auto add = compiled.instruction(0), get = compiled.instruction(2);
    const int factors[] = {1, 2, 3, 4}, hundred = 100;
    const auto table = get.variable("tables::factors", rig.device);
    CHECK_EQ(table.size(), sizeof factors);
    add.run(rig.scope, rig.stream, {1, 4});
    rig.stream.copy(table, factors, sizeof factors);
    add.run(rig.scope, rig.stream, {1, 4});
    add.run(rig.scope.set("offset", &hundred, 1), rig.stream, {1, 1});
    CHECK_EQ(rig.run(get)[0], 111);
    CHECK_EQ(rig.run(compiled.instruction(3))[0], 0);
    CHECK_EQ(rig.get<int>(add.variable("total", rig.device))[0], 111);

    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "variable 'factors' that can change; it has '",
                 add.variable("factors", rig.device));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "cannot set the __constant__ variable 'offset'",
                 add.run(rig.scope.set("offset", factors, 4), rig.stream, {1, 1}));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "only from a buffer",
                 add.run(rig.scope.set("offset", 1), rig.stream, {1, 1}));
}

ON_EACH_DEVICE(the_kernels_of_a_file_share_its_variables) { check_variables(rig, rig.targets()); }

TEST(the_kernels_of_a_file_share_its_variables_as_ptx) {
    driver();
    Rig rig(uncached(nvrtc(12)), tutti::Device::cuda());
    check_variables(rig, {TUTTI_TARGET_CUDA, "compute_80"});
}

TEST(a_variable_outlives_its_instruction_and_serves_any_grid) {
    Rig rig;
    auto last = rig.build(KernelGroup::from_source("last.cu", R"(
        __device__ unsigned last = 5;
        __global__ void k() { if (blockIdx.x == gridDim.x - 1) last += gridDim.x; })"));
    const auto variable = last.variable("last", rig.device);
    last.run(rig.scope, rig.stream, {1, 1});
    last.run(rig.scope, rig.stream, {3000000, 1});
    last.destroy();
    CHECK_EQ(rig.get<int>(variable)[0], 3000006);
}

static KernelGroup whole_file() {
    auto group = KernelGroup::from_source("program.cu", read_file(KERNELS "program.cu"), "scale");
    group.include_paths = {KERNELS};
    return group;
}

ON_EACH_DEVICE(a_file_with_host_code_compiles_without_it) {
    const auto compiled = rig.compiler.compile({whole_file()}, rig.targets());
    CHECK(rig.run(compiled.instruction(0), {1, 3}, 3) == std::vector<int>{1, 7, 13});
    CHECK_EQ(compiled.result(0).log, "");
}

TEST(a_launch_that_a_condition_hides_does_not_make_functions_the_hosts) {
    Rig rig;
    CHECK_EQ(rig.run(rig.build(storing("f()", "int f() { return 4; }\n#if 0\nint main() {}\n#endif")))[0], 4);
}

TEST(nvrtc_leaves_out_host_code_that_launches_nothing) {
    const auto compiled = Rig(uncached(nvrtc(13)))
                              .compiler.compile({storing("1", "#include <string>\nstd::string name();"),
                                                 storing("f()", "int f() { return 4; }")},
                                                {TUTTI_TARGET_CUDA, "compute_90"});
    CHECK_CONTAINS(compiled.result(0).ptx, ".entry");
    CHECK_CONTAINS(compiled.result(1).log, "host functions are not allowed");
}

TEST(nvrtc_prunes_the_header_that_is_found_first_and_keeps_one_that_it_cannot_read) {
    const Folder first, second;
    write_file(first.path + "/seven.h", "void host();\n__device__ int seven() { return 7; }");
    write_file(second.path + "/seven.h", "#error hidden");
    write_file(second.path + "/table.h",
               "#define OPEN __device__ int table[] = {\n#define CLOSE };\nOPEN 1, 2 CLOSE");
    auto group = storing("seven() + table[1]", "#include \"seven.h\"\n#include <table.h>\nint main() {}");
    group.include_paths = {first.path, second.path};
    const auto compiled =
        Rig(uncached(nvrtc(13))).compiler.compile({group}, {TUTTI_TARGET_CUDA, "compute_90"});
    CHECK_EQ(compiled.result(0).log, "");
    CHECK_CONTAINS(compiled.result(0).ptx, ".entry");
}

TEST(nvrtc_takes_host_code_half_precision_and_groups_with_or_without_the_toolkit) {
    const std::string toolkit = PACKAGES "/nvidia/cu13/include";
    for (const int major : {12, 13}) {
        std::vector<KernelGroup> groups = {whole_file(), from_file("numbers.cu", "half_arithmetic"),
                                           from_file("warps.cu", "groups")};
        if (major == 13) {
            groups.push_back(from_file("toolkit.cu", "block_sum"));
            groups.push_back(whole_file());
            groups[3].include_paths = groups[4].include_paths = {KERNELS, toolkit};
        }
        const auto compiled =
            Rig(uncached(nvrtc(major))).compiler.compile(groups, {TUTTI_TARGET_CUDA, "compute_90"});
        for (size_t index = 0; index < groups.size(); index++) {
            CHECK_EQ(compiled.result(index).log, "");
            CHECK_CONTAINS(compiled.result(index).ptx, ".entry");
        }
    }
}

ON_EACH_DEVICE(cub_reduces_and_scans_a_block) { check_file(rig, "toolkit.cu", "block_sum", {2, 128}); }

static void sum_with_the_toolkits_cub(Rig &rig) {
    auto group = from_file("toolkit.cu", "block_sum");
    group.include_paths.push_back(toolkit_headers());
    CHECK(rig.run(rig.compiler.build(group, rig.targets()), {2, 128}, 2) == std::vector<int>{0, 256});
}

GPU_CASE(the_toolkits_cub_runs, sum_with_the_toolkits_cub);

static KernelGroup rotation() {
    auto group = KernelGroup::from_source("rotate.cu", R"(
        #include <cooperative_groups.h>
        __global__ void rotate(int *out) {
            const auto grid = cooperative_groups::this_grid();
            const int own = grid.thread_rank();
            out[own] = own;
            for (int turn = 0; turn < 3; turn++) {
                grid.sync();
                const int next = out[(own + 40) % grid.size()];
                grid.sync();
                out[own] = next;
            }
        })");
    group.flags = TUTTI_KERNEL_GROUP_COOPERATIVE;
    return group;
}

ON_EACH_DEVICE(a_cooperative_launch_has_a_barrier_for_the_grid) {
    const auto rotate = rig.compiler.build(rotation(), rig.targets());
    for (const size_t blocks : {1, 50}) {
        const auto out = rig.run(rotate, {blocks, 48}, blocks * 48);
        for (size_t at = 0; at < out.size(); at++) {
            CHECK_EQ(out[at], (at + 120) % out.size());
        }
    }
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "all its blocks at once, and 100000 are over the limit",
                 rig.run(rotate, {100000, 48}));

    const auto out = rig.put("out", std::vector<int>(480));
    const tutti::CommandBuffer buffer(rig.device);
    buffer.add_instruction(rotate, rig.scope, {10, 48});
    buffer.finalize();
    buffer.submit(rig.stream);
    CHECK_EQ(rig.get<int>(out)[400], 40);
}

TEST(a_cooperative_launch_reaches_the_driver_as_one) {
    auto &control = driver();
    Rig rig(uncached(nvrtc(12)), tutti::Device::cuda());
    auto group = storing("7");
    group.flags = TUTTI_KERNEL_GROUP_COOPERATIVE;
    const auto store = rig.compiler.build(group, {TUTTI_TARGET_CUDA, "compute_80"});
    CHECK_EQ(rig.run(store)[0], 7);
    CHECK_EQ(control.calls("cuLaunchCooperativeKernel"), 1);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "all its blocks at once", rig.run(store, {100000, 48}));
}

TEST(a_barrier_for_the_grid_that_cannot_open_fails_the_stream) {
    auto ordinary = rotation(), early = rotation();
    ordinary.flags = 0;
    early.source.insert(early.source.find("out[own] = own"), "if (blockIdx.x == 2) return;");
    const auto compiled = Rig().compiler.compile({ordinary, early}, for_cpu());
    CHECK_THROWS(TUTTI_DEVICE_ERROR, "TUTTI_KERNEL_GROUP_COOPERATIVE",
                 Rig().run(compiled.instruction(0), {4, 8}, 32));
    CHECK_THROWS(TUTTI_DEVICE_ERROR, "has ended", Rig().run(compiled.instruction(1), {4, 8}, 32));
}

TEST(a_block_may_wait_for_a_later_one_in_any_kind_of_loop) {
    const char *const loops[] = {
        "for (int turns = 0, seen = 0; !seen; turns++) seen = atomicOr(out, 0);",
        "again: if (atomicOr(out, 0) == 0) goto again;",
        "do __threadfence(); while (*out == 0);",
    };
    Rig rig;
    for (const char *loop : loops) {
        const auto wait = rig.build(KernelGroup::from_source(
            "wait.cu", "__global__ void wait(int *out) { if (blockIdx.x == 7) atomicExch(out, 1);" +
                           std::string(loop) + "atomicAdd(out + 1, 1); }"));
        CHECK_EQ(rig.run(wait, {8, 1}, 2)[1], 8);
    }
}

TEST(blocks_that_wait_for_each_other_end_or_are_named) {
    Rig rig;
    const auto meet = rig.build(KernelGroup::from_source("meet.cu", R"(
        __global__ void meet(int *out) {
            __shared__ int own;
            if (threadIdx.x == 0) {
                own = blockIdx.x;
                atomicAdd(out, 1);
                while (*(volatile int *)out < gridDim.x) {}
            }
            __syncthreads();
            atomicAdd(out + 1, own);
        })"));
    CHECK(rig.run(meet, {20, 2}, 2) == std::vector<int>{20, 380});
    CHECK_THROWS(TUTTI_DEVICE_ERROR, "1024 blocks have waited for 5s, and the other 976",
                 rig.run(meet, {2000, 1}, 2));
}

} // namespace rig
