// The kernels that every CUDA course has.
#include "rig.hpp"

namespace rig {

std::vector<KernelGroup> classics() {
    std::vector<KernelGroup> groups;
    for (const char *name : {"reduction.cu", "product.cu", "transpose.cu", "histogram.cu", "scan.cu"}) {
        groups.push_back(KernelGroup::from_source(name, read_file(KERNELS + std::string(name))));
    }
    groups[0].kernel = "reduce<int>";
    groups[1].defines = {"TILE=16"};
    return groups;
}

static void check_reduction(Rig &rig, const tutti::Instruction &reduce) {
    for (const int n : {1, 127, 384, 5000}) {
        const auto in = Random().values<int>(n, 1000);
        int expected = 0;
        for (const int value : in) {
            expected += value;
        }
        rig.put("in", in);
        const auto total = rig.put("total", std::vector<int>(1));
        reduce.run(rig.scope.set("n", n), rig.stream, {3, 128, 128 * sizeof(int)});
        CHECK_EQ(rig.get<int>(total)[0], expected);
    }
}

static void check_product(Rig &rig, const tutti::Instruction &product) {
    const size_t n = 37;
    const auto a = Random{1}.values<float>(n * n, 10), b = Random{2}.values<float>(n * n, 10);
    std::vector<float> expected(n * n);
    rig.put("a", a);
    rig.put("b", b);
    const auto c = rig.put("c", expected);
    for (size_t i = 0; i < n * n * n; i++) {
        expected[i / n] += a[i / n / n * n + i % n] * b[i % n * n + i / n % n];
    }
    product.run(rig.scope.set("n", n), rig.stream, {{3, 3}, {16, 16}});
    CHECK(rig.get<float>(c) == expected);
}

static void check_transpose(Rig &rig, const tutti::Instruction &transpose) {
    const size_t width = 50, height = 21;
    const auto in = Random().values<int>(width * height, 1U << 30U);
    std::vector<int> expected(in.size());
    rig.put("in", in);
    const auto out = rig.put("out", expected);
    for (size_t i = 0; i < in.size(); i++) {
        expected[i % width * height + i / width] = in[i];
    }
    transpose.run(rig.scope.set("width", width).set("height", height), rig.stream, {{4, 2}, {16, 4}});
    CHECK(rig.get<int>(out) == expected);
}

static void check_histogram(Rig &rig, const tutti::Instruction &histogram) {
    const auto bytes = Random().values<uint8_t>(20001, 256);
    std::vector<uint32_t> expected(256);
    rig.put("bytes", bytes);
    const auto bins = rig.put("bins", expected);
    for (const uint8_t byte : bytes) {
        expected[byte]++;
    }
    histogram.run(rig.scope.set("n", bytes.size()), rig.stream, {20, 96});
    CHECK(rig.get<uint32_t>(bins) == expected);
}

static void check_scan(Rig &rig, const tutti::Instruction &scan) {
    for (const size_t width : {1, 100, 1024}) {
        auto expected = Random().values<int>(3 * width, 1000);
        const auto rows = rig.put("rows", expected);
        for (size_t i = 0; i < expected.size(); i++) {
            expected[i] += i % width != 0 ? expected[i - 1] : 0;
        }
        scan.run(rig.scope, rig.stream, {3, width, width * sizeof(int)});
        CHECK(rig.get<int>(rows) == expected);
    }
}

void check_classics(Rig &rig, const tutti::Compilation &compiled) {
    size_t index = 0;
    for (const auto check : {check_reduction, check_product, check_transpose, check_histogram, check_scan}) {
        check(rig, compiled.instruction(index++));
    }
}

TEST(classic_kernels_match_plain_loops) {
    Rig rig;
    const auto compiled = rig.compiler.compile(classics(), for_cpu());
    check_classics(rig, compiled);
    // Only the scan, whose barriers are in another function, needs the slower fibers.
    for (size_t index = 0; index < 5; index++) {
        CHECK_CONTAINS(compiled.result(index).cpu_source, index < 4 ? "TUTTI_PHASES 1" : "TUTTI_FIBERS 1");
    }
    Rig simulated(uncached(), tutti::Device::simulated());
    check_classics(simulated, compiled);
}

TEST(classic_kernels_match_plain_loops_with_clang) {
    Rig rig({TUTTI_COMPILER_NO_CACHE, "clang++"});
    const auto compiled = rig.compiler.compile(classics(), for_cpu());
    if (compiled.result(0).status == TUTTI_UNSUPPORTED) {
        SKIP("clang++ is not installed");
    }
    check_classics(rig, compiled);
}

} // namespace rig
