// Batches, stages, scopes and bad input.
#include "rig.hpp"

#include <tutti/cpp/context.hpp>

namespace rig {

TEST(a_bad_group_stops_no_other_and_results_keep_their_order) {
    Rig rig;
    auto broken = storing("1;\n  oops(;");
    broken.name = "my \"odd\" \\ name.cu";
    const auto compiled = rig.compiler.compile(
        {storing("10"), broken, storing("1 / 0 * 0 + 0 ? 12 : 12"), KernelGroup::from_source("empty.cu", "")},
        for_cpu());
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "group 1 ('my \"odd\" \\ name.cu')", compiled.wait());
    CHECK_CONTAINS(compiled.result(1).log, "my \"odd\" \\ name.cu:3:");
    CHECK_CONTAINS(compiled.result(1).log, "error: expected");
    CHECK_STATUS(compiled.result(2).status, TUTTI_OK);
    CHECK_CONTAINS(compiled.result(2).log, "warning: division by zero");
    CHECK_CONTAINS(compiled.result(3).message, "has no __global__ function");
    CHECK_EQ(compiled.result(0).log, "");
    CHECK_EQ(rig.run(compiled.instruction(0))[0], 10);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "no group 4", compiled.result(4));
    rig.scheduler.wait();
}

TEST(a_compilation_can_stop_after_any_stage) {
    Rig rig;
    for (const tutti_compile_stage stage : {TUTTI_COMPILE_STAGE_LOWER, TUTTI_COMPILE_STAGE_GENERATE}) {
        const auto compiled = rig.compiler.compile({KernelGroup::elementwise("one", "int *y", "y = 1")},
                                                   {TUTTI_TARGET_CPU, {}, stage});
        compiled.wait();
        CHECK_CONTAINS(compiled.result(0).lowered_source, "__global__");
        CHECK_EQ(*compiled.result(0).cpu_source != '\0', stage == TUTTI_COMPILE_STAGE_GENERATE);
        CHECK_THROWS(TUTTI_INVALID_STATE, "stop earlier", compiled.instruction(0));
    }
}

TEST(tasks_can_compile_and_depend_on_compilations) {
    Rig rig;
    const tutti::Scheduler single(tutti::SchedulerOptions{1});
    const tutti::Compiler compiler(single, uncached());
    const auto compiled = compiler.compile({storing("3")}, for_cpu());
    int sum = 0;
    single
        .spawn(
            [&] {
                sum =
                    rig.run(compiled.instruction(0))[0] + rig.run(compiler.build(storing("4"), for_cpu()))[0];
            },
            {compiled.task()})
        .wait();
    CHECK_EQ(sum, 7);
    compiler.compile({}).wait();
}

TEST(objects_can_be_destroyed_in_any_order) {
    Rig rig;
    tutti::Scheduler scheduler;
    tutti::Compiler compiler(scheduler, uncached());
    (void)compiler.compile({storing("1")}, for_cpu());
    auto compiled = compiler.compile({storing("2")}, for_cpu());
    scheduler.destroy();
    CHECK_THROWS(TUTTI_INVALID_STATE, "scheduler", compiler.compile({storing("3")}));
    compiler.destroy();
    auto store = compiled.instruction(0);
    compiled.destroy();
    const auto out = rig.put("out", std::vector<int>(1));
    store.run(rig.scope, rig.stream, {});
    store.destroy();
    rig.scope.destroy();
    CHECK_EQ(rig.get<int>(out)[0], 2);
}

TEST(arguments_are_converted_or_refused_by_name) {
    struct Pair {
        double a, b;
    };
    Rig rig;
    auto group = KernelGroup::from_source("mix.cu", R"(
        struct Pair { double a, b; };
        namespace demo {
        template <int N> __global__ void mix(int out[], unsigned char small, float real, const Pair pair, unsigned long long big) {
            *out = N + small + real + pair.b + (big >> 60);
        }
        __global__ void unnamed(int *out, int) { *out = 1; }
        })");
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "'mix', 'unnamed'", rig.build(group));
    group.kernel = "demo::mix<10000>";
    const auto mix = rig.build(group);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "the scope has no 'small'; it has 'out'", rig.run(mix));
    rig.scope.set("small", 200).set("real", 1000).set("pair", Pair{0, 30}).set("big", UINT64_MAX);
    CHECK_EQ(rig.run(mix)[0], 11245);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "gives a geometry", mix.run(rig.scope, rig.stream));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "the block is 2000 x 1 x 1", rig.run(mix, {1, 2000}));
    const auto run = [&](tutti::ScopeRef scope) { mix.run(scope, rig.stream, {}); };
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "takes a value of 16 bytes", run(rig.scope.set("pair", 1.0)));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "'small' is the integer 256", run(rig.scope.set("small", 256)));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "takes a pointer", run(rig.scope.set("out", 0)));

    const auto kernel = mix.kernel(rig.device);
    int out = 0;
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "takes 5 arguments", rig.stream.launch(kernel, {}, &out));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "argument 2 has 8 bytes",
                 rig.stream.launch(kernel, {}, &out, 'a', 1.0, Pair{}, 0ULL));

    group.kernel = "demo::unnamed";
    group.geometry = tutti::Geometry{1, 1};
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "list them in the group's arguments", rig.build(group));
    group.arguments = {"result", "ignored"};
    rig.build(group).run(rig.scope.set("result", &out, 1).set("ignored", 0), rig.stream);
    rig.stream.wait();
    CHECK_EQ(out, 1);
}

TEST(source_compiles_the_same_however_it_was_saved) {
    Rig rig;
    const auto source = [](const std::string &end) {
        return "#define SUM 1 + \\" + end + "2" + end +
               "// gr\xc3\xb6\xc3\x9f\xe9 \xe2\x80\x94 it's __global__ void no() {" + end +
               "__global__ void store(int *out) {" + end + "*out = 10 * __LINE__ + SUM; }";
    };
    const auto compiled =
        rig.compiler.compile({KernelGroup::from_source("a", "\xef\xbb\xbf" + source("\r\n")),
                              KernelGroup::from_source("b", source("\r"))},
                             for_cpu());
    CHECK_EQ(rig.run(compiled.instruction(0))[0], 53);
    CHECK_EQ(rig.run(compiled.instruction(1))[0], 53);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "UTF-8",
                 rig.build(KernelGroup::from_source("c", std::string("\xff\xfe/\0/\0", 6))));
}

TEST(mangled_source_never_upsets_lowering) {
    Rig rig;
    Random random;
    std::vector<KernelGroup> groups;
    for (const KernelGroup &classic : classics()) {
        for (int round = 0; round < 400; round++) {
            auto text =
                round % 2 == 0 ? classic.source : "t = (float)x * min(y, 2);\ny += t > 1 ? -t : 1e-3f";
            for (int change = 0; change < 3; change++) {
                const char *junk[] = {"\"", "'",  "\\",       "(",    "}",           "<",
                                      ">>", "/*", "\xc3\xa9", "R\"(", "\n#include ", ""};
                text.replace(random.below(text.size()), random.below(4), junk[random.below(12)]);
            }
            groups.push_back(round % 2 == 0 ? KernelGroup::from_source("m", text)
                                            : KernelGroup::elementwise("m", "int *x, float *y", text));
        }
    }
    const auto compiled = rig.compiler.compile(groups, {0, {}, TUTTI_COMPILE_STAGE_LOWER});
    for (size_t index = 0; index < groups.size(); index++) {
        CHECK(compiled.result(index).status == TUTTI_OK ||
              compiled.result(index).status == TUTTI_COMPILE_FAILED);
    }
}

TEST(a_malformed_batch_is_refused_at_once) {
    Rig rig;
    const auto refuse = [&](const char *part, void (*change)(tutti_kernel_group &)) {
        tutti_kernel_group groups[2] = {};
        for (tutti_kernel_group &group : groups) {
            group.struct_size = sizeof group;
            group.source = "";
        }
        change(groups[1]);
        tutti_compilation *out = nullptr;
        CHECK_STATUS(tutti_compiler_compile(rig.compiler.raw(), groups, 2, nullptr, &out),
                     TUTTI_INVALID_ARGUMENT);
        CHECK_CONTAINS(tutti_last_error(), "group 1: ");
        CHECK_CONTAINS(tutti_last_error(), part);
        CHECK(out == nullptr);
    };
    refuse("struct_size", [](tutti_kernel_group &group) { group.struct_size = 0; });
    refuse("`source` is NULL", [](tutti_kernel_group &group) { group.source = nullptr; });
    refuse("takes no source", [](tutti_kernel_group &group) { group.statements = "y = 1"; });
    refuse("or geometry", [](tutti_kernel_group &group) {
        group.source = nullptr;
        group.parameters = "float *y";
        group.statements = "y = 1";
        group.geometry.shared_bytes = 8;
    });
    refuse("`defines` is NULL", [](tutti_kernel_group &group) { group.num_defines = 1; });
    refuse("not the name of a kernel", [](tutti_kernel_group &group) { group.kernel = "a b"; });
    auto group = storing("1");
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "'hopper' is not", rig.compiler.compile({group}, {0, "hopper"}));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "tutti_compile_stage", rig.compiler.compile({group}, {0, {}, 9}));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "targets", rig.compiler.compile({group}, {4}));
    group.defines = {"-o/tmp/x"};
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "NAME=VALUE", rig.compiler.compile({group}));
    CHECK_STATUS(tutti_instruction_run(nullptr, rig.scope.raw(), rig.stream.raw(), nullptr),
                 TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(tutti_scope_set_integer(rig.scope.raw(), nullptr, 1), TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(tutti_scope_set_pointer(rig.scope.raw(), "x", nullptr, 1), TUTTI_INVALID_ARGUMENT);
}

} // namespace rig
