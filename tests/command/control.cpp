// Branches and loops.
#include "command/lab.hpp"

namespace command {
namespace {

/// Vectors for `a` op `b`, and a value that steers.
struct Steered : Lab {
    Steered(int32_t first, int32_t second) : a(cells(four(first))), b(cells(four(second))) {}

    Ints run_with(Commands buffer, int32_t steering, const Cells &result) const {
        write(value, {steering});
        write(result, Ints(result.size() / 4));
        return run(buffer, result);
    }

    Cells a, b, c = cells(four(0)), d = cells(four(0)), value = cells({0}), counter = cells({0});
};

} // namespace

ANY_DRIVER_TEST(if_runs_its_body_only_for_true) {
    const Steered lab(1, 2);
    const CommandBuffer buffer =
        lab.record([&](Commands commands) { commands.if_then(lab.value, lab.add(lab.a, lab.b, lab.c)); });
    CHECK(lab.run_with(buffer, 1, lab.c) == four(3));
    CHECK(lab.run_with(buffer, 0, lab.c) == four(0));
    buffer.update([&](Commands commands) { commands.if_then(lab.value, lab.add(lab.a, lab.b, lab.d)); });
    CHECK(lab.run_with(buffer, 1, lab.d) == four(3));
}

ANY_DRIVER_TEST(a_fill_of_bytes_updates_inside_an_if) {
    const Steered lab(0, 0);
    const auto fill = [&](const Cells &cells) {
        return [&](Commands commands) {
            commands.if_then(lab.value, [&](Commands body) { body.fill(cells, uint8_t{1}, 16); });
        };
    };
    const CommandBuffer buffer = lab.record(fill(lab.c));
    CHECK(lab.run_with(buffer, 1, lab.c) == four(0x01010101));
    buffer.update(fill(lab.d));
    CHECK(lab.run_with(buffer, 1, lab.d) == four(0x01010101));
}

ANY_DRIVER_TEST(if_else_runs_one_of_two) {
    const Steered lab(2, 3);
    const auto into = [&](const Cells &result) {
        return [&](Commands commands) {
            commands.if_else(lab.value, lab.add(lab.a, lab.b, result), lab.multiply(lab.a, lab.b, result));
        };
    };
    const CommandBuffer buffer = lab.record(into(lab.c));
    CHECK(lab.run_with(buffer, 1, lab.c) == four(5));
    CHECK(lab.run_with(buffer, 0, lab.c) == four(6));
    buffer.update(into(lab.d));
    CHECK(lab.run_with(buffer, 0, lab.d) == four(6));
}

ANY_DRIVER_TEST(a_predicate_is_one_byte) {
    const Steered lab(2, 3);
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.if_else({lab.value, 1}, lab.add(lab.a, lab.b, lab.c), lab.multiply(lab.a, lab.b, lab.c));
    });
    CHECK(lab.run_with(buffer, static_cast<int32_t>(0xffff00ff), lab.c) == four(6));
    CHECK(lab.run_with(buffer, 0x8000, lab.c) == four(5));
}

ANY_DRIVER_TEST(a_branch_that_changes_its_predicate_is_still_the_only_one) {
    const Steered lab(2, 3);
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.if_else(
            lab.value, [&](Commands body) { body.fill(lab.value, 0, 1); }, lab.add(lab.a, lab.b, lab.c));
    });
    CHECK(lab.run_with(buffer, 1, lab.c) == four(0));
}

ANY_DRIVER_TEST(case_runs_its_last_branch_when_out_of_range) {
    const Steered lab(2, 3);
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.case_of(lab.value, lab.add(lab.a, lab.b, lab.c), lab.multiply(lab.a, lab.b, lab.c));
    });
    CHECK(lab.run_with(buffer, 0, lab.c) == four(5));
    for (const int32_t index : {1, -1, 2, INT32_MIN, INT32_MAX}) {
        CHECK(lab.run_with(buffer, index, lab.c) == four(6));
    }
}

ANY_DRIVER_TEST(an_empty_branch_of_a_case_changes_nothing) {
    const Steered lab(2, 3);
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.case_of(lab.value, lab.add(lab.a, lab.b, lab.c), [](Commands) {});
    });
    for (const int32_t index : {0, 1, -1, 2}) {
        lab.write(lab.value, {index});
        CHECK(lab.run(buffer, lab.c) == four(5));
    }
}

ANY_DRIVER_TEST(a_case_of_any_size_runs_only_the_chosen_branch) {
    if (conformance::target() == conformance::over_double) {
        the_double().set_delay(0);
    }
    const Lab lab;
    const Cells index = lab.cells({0});
    for (int32_t count = 1; count <= 31; ++count) {
        const size_t width = count;
        const Cells slots = lab.cells(Ints(width)), all = lab.cells(Ints(width * (width + 2)));
        const CommandBuffer buffer = lab.record([&](Commands commands) {
            commands.case_of_n(index, width, [&](Commands branch, size_t number) {
                branch.fill(slots.at(number), static_cast<int32_t>(number * number), 1);
            });
        });
        Ints expected;
        for (int32_t value = -1; value <= count; ++value) {
            lab.stream.fill(index, value, 1);
            lab.stream.fill(slots, -1, width);
            buffer.submit(lab.stream);
            lab.stream.copy(all.at(expected.size()), slots, slots.size());
            const int32_t chosen = value < 0 || value >= count ? count - 1 : value;
            for (int32_t slot = 0; slot < count; ++slot) {
                expected.push_back(slot == chosen ? slot * slot : -1);
            }
        }
        CHECK(lab.read(all) == expected);
    }
}

ANY_DRIVER_TEST(for_runs_exactly_so_often_whatever_the_counter_held) {
    const Steered lab(1, 0);
    const auto loop = [&](int32_t count) {
        return [&, count](Commands commands) {
            commands.for_loop(count, lab.value, lab.add(lab.a, lab.b, lab.b));
        };
    };
    const CommandBuffer buffer = lab.record(loop(10));
    CHECK(lab.run_with(buffer, 100, lab.b) == four(10));
    CHECK(lab.read(lab.value) == Ints({11}));
    for (const int32_t count : {1, 0, -5, 20}) {
        buffer.update(loop(count));
        CHECK(lab.run_with(buffer, -100, lab.b) == four(count < 0 ? 0 : count));
    }
}

ANY_DRIVER_TEST(the_body_of_a_for_sees_the_counter_from_one) {
    const Lab lab;
    const Cells counter = lab.pinned(1), digits = lab.cells({0});
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.for_loop(3, counter, [&](Commands body) { body.launch(lab.mix, {}, digits, counter, 0U); });
    });
    CHECK(lab.run(buffer, digits) == Ints({(1 * 31 + 2) * 31 + 3}));
}

ANY_DRIVER_TEST(while_tests_before_each_iteration) {
    const Steered lab(1, 0);
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.while_loop(lab.value, lab.count_below(lab.counter, lab.value, 10),
                            lab.add(lab.a, lab.b, lab.b));
    });
    CHECK(lab.run_with(buffer, 0, lab.b) == four(10));
    CHECK(lab.run_with(buffer, 1, lab.b) == four(0));
    CHECK(lab.read(lab.counter) == Ints({12}));
}

ANY_DRIVER_TEST(an_if_runs_beside_another_scope) {
    const Steered lab(0, 0);
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.fill(lab.c.at(0), 42, 1);
        commands.fill(lab.c.at(1), 43, 1);
        commands.scope(1).if_then(lab.value, [&](Commands body) { body.fill(lab.c.at(2), 44, 1); });
        commands.barrier_among({0, 1});
    });
    CHECK(lab.run_with(buffer, 1, lab.c) == Ints({42, 43, 44, 0}));
    CHECK(lab.run_with(buffer, 0, lab.c) == Ints({42, 43, 0, 0}));
}

ANY_DRIVER_TEST(a_while_runs_beside_another_scope) {
    const Steered lab(1, 0);
    const auto both = [&](int32_t value, int32_t limit) {
        return [&, value, limit](Commands commands) {
            commands.fill(lab.c, value, 4);
            commands.scope(1).while_loop(lab.value, lab.count_below(lab.counter, lab.value, limit),
                                         lab.add(lab.a, lab.b, lab.b));
            commands.barrier_among({0, 1});
        };
    };
    const CommandBuffer buffer = lab.record(both(42, 10));
    CHECK(lab.run_with(buffer, 0, lab.b) == four(10) && lab.read(lab.c) == four(42));
    lab.write(lab.counter, {0});
    buffer.update(both(43, 20));
    CHECK(lab.run_with(buffer, 0, lab.b) == four(20) && lab.read(lab.c) == four(43));
}

ANY_DRIVER_TEST(a_conditional_works_inside_a_nested_buffer) {
    const Steered lab(1, 0);
    const CommandBuffer inner =
        lab.nested([&](Commands commands) { commands.if_then(lab.a, lab.add(lab.a, lab.b, lab.b)); });
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.while_loop(lab.value, lab.count_below(lab.counter, lab.value, 10),
                            [&](Commands body) { body.add_nested(inner); });
    });
    CHECK(lab.run_with(buffer, 0, lab.b) == four(10));
}

ANY_DRIVER_TEST(nested_bodies_survive_a_thousand_updates) {
    if (conformance::target() == conformance::over_double) {
        the_double().set_delay(0);
    }
    const Steered lab(1, 0);
    uint32_t step = 0;
    const Builder loops = [&](Commands commands) {
        commands.fill(lab.counter, 0, 1);
        commands.while_loop(lab.value, lab.count_below(lab.counter, lab.value, 2), [&](Commands body) {
            body.if_then(lab.a, [&](Commands branch) { branch.launch(lab.mix, {}, lab.b, lab.a, step); });
        });
    };
    const CommandBuffer buffer = lab.record(loops);
    uint32_t expected = 0;
    for (step = 1; step <= 1000; ++step) {
        buffer.update(loops);
        buffer.submit(lab.stream);
        expected = (expected * 31 + 1 + step) * 31 + 1 + step;
        if (step % 100 == 0) {
            CHECK_EQ(lab.read(lab.b)[0], static_cast<int32_t>(expected));
        }
    }
}

} // namespace command
