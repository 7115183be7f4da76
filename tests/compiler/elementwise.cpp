// Element-wise groups.
#include "rig.hpp"

#include <cmath>

namespace rig {

TEST(statements_are_fused_into_one_kernel) {
    Rig rig;
    const auto fused = rig.build(
        KernelGroup::elementwise("fused", "float a, const float *x, float y[], double *z",
                                 "t = a * x + y; // a temporary\nz = sqrt(t * t) + (int)index / 2; y += 1;"));
    for (const size_t n : {1, 1024, 3001}) {
        const auto x = Random{1}.values<float>(n, 100), y = Random{2}.values<float>(n, 100);
        rig.put("x", x);
        const auto y_memory = rig.put("y", y), z_memory = rig.put("z", std::vector<double>(n));
        fused.run(rig.scope.set("a", -2), rig.stream);
        const auto new_y = rig.get<float>(y_memory);
        const auto z = rig.get<double>(z_memory);
        for (size_t i = 0; i < n; i++) {
            CHECK_EQ(z[i], std::fabs(y[i] - 2 * x[i]) + static_cast<float>(i >> 1U));
            CHECK_EQ(new_y[i], y[i] + 1);
        }
    }
}

TEST(arrays_must_agree_and_may_be_parts_of_one_buffer) {
    Rig rig;
    const auto add = rig.build(KernelGroup::elementwise("add", "const int *x, int *y", "y += x; y += x"));
    const auto all = rig.put("all", std::vector<int>{1, 2, 3, 4});
    const auto run = [&](size_t x_offset, size_t x_bytes, size_t y_offset, size_t y_bytes) {
        add.run(rig.scope.set("x", {all, x_offset}, x_bytes).set("y", {all, y_offset}, y_bytes), rig.stream);
    };
    run(0, 8, 8, 8);
    run(0, 4, 0, 4);
    run(16, 0, 0, 0);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "'y' has 1 element, and 'x' has 2", run(0, 8, 8, 4));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "overlap in part", run(0, 8, 4, 8));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "not whole, aligned elements", run(0, 6, 8, 6));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "out of the range", run(0, 8, 12, 8));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "comes from its arrays", add.run(rig.scope, rig.stream, {1, 1}));
    CHECK(rig.get<int>(all) == std::vector<int>{3, 2, 5, 8});
}

TEST(a_bad_statement_is_named_with_its_line) {
    Rig rig;
    const auto lower = [&](const char *parameters, const char *statements) {
        rig.compiler
            .compile({KernelGroup::elementwise("e", parameters, statements)},
                     {0, {}, TUTTI_COMPILE_STAGE_LOWER})
            .wait();
    };
    const char *const cases[][2] = {
        {"y = x;\r\ny = q + 1", "e:2: 'q' is an unknown name; the parameters are 'a', 'x', 'y'"},
        {"y = t; t = 1", "'t' is an unknown name"},
        {"y = x; Y = x", "'Y' is neither a parameter nor read later"},
        {"y = system(x)", "'system' is not a known function"},
        {"x = y", "'x' is a scalar or a const array"},
        {"a += y", "'a' is a scalar or a const array"},
        {"y = x[0]", "'[' is not needed"},
        {"t = x\ny = t", "e:2: 'y' needs an operator or a ';'"},
        {"y = (x + 1", "not complete"},
        {"y =", "not complete"},
        {"y = x * (0,5)", "',' is not expected"},
        {"y = x)", "')' is not expected"},
        {"y = x } void f() {", "'}' is not expected"},
        {"y[index] = 1", "'[' is not needed"},
        {"#include <stdio.h>", "does not start a statement"},
        {"", "no statement assigns to an array"},
    };
    for (const auto &[statements, message] : cases) {
        const char *const text = statements, *const part = message;
        CHECK_THROWS(TUTTI_COMPILE_FAILED, part, lower("float a, const float *x, float *y", text));
    }
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "the parameter 'real *y'", lower("real *y", "y = 1"));
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "the parameter 'float **y'", lower("float **y", "y = 1"));
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "two parameters are named 'y'", lower("int *y, int y", "y = 1"));
    CHECK_THROWS(TUTTI_COMPILE_FAILED,
                 "e:2:", rig.build(KernelGroup::elementwise("e", "float *y", "y = 1;\ny = y % 2")));
}

} // namespace rig
