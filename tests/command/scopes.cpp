// Execution scopes and barriers: what they order, and what they leave free.
#include "command/lab.hpp"

#include <unistd.h>

namespace command {
namespace {

/// Records a sketch. A letter is a command, `0` to `2` choose the scope, `/` is a barrier in it, `=` one
/// among scopes 0 to 2, and `>` one from scope 0 to scope 1.
void sketch(Commands buffer, std::string_view text, const std::function<void(Commands, size_t)> &command) {
    Commands scope = buffer;
    for (const char symbol : text) {
        if (symbol >= 'A') {
            command(scope, symbol - 'A');
        } else if (symbol == '/') {
            scope.barrier();
        } else if (symbol == '=') {
            buffer.barrier_among({0, 1, 2});
        } else if (symbol == '>') {
            buffer.barrier_from_to(0, 1);
        } else if (symbol != ' ') {
            scope = buffer.scope(symbol - '0');
        }
    }
}

void check_fills(const char *text, size_t count, const char *update = nullptr) {
    const Lab lab;
    const Cells cells = lab.cells(Ints(count));
    Ints expected(count);
    const auto fills = [&](const char *shape, int32_t first) {
        return [&, shape, first](Commands buffer) {
            sketch(buffer, shape, [&](Commands scope, size_t index) {
                expected[index] = first + static_cast<int32_t>(index);
                scope.fill(cells.at(index), expected[index], 1);
            });
        };
    };
    const CommandBuffer buffer = lab.record(fills(text, 42));
    CHECK(lab.run(buffer, cells) == expected);
    buffer.update(fills(update != nullptr ? update : text, 43));
    CHECK(lab.run(buffer, cells) == expected);
}

/// Holds each command up in turn. Exactly those in its entry of `waiting` must then fail to start.
void check_order(const char *text, const std::vector<std::string> &waiting) {
    const Lab lab(2);
    const size_t count = waiting.size();
    const Cells started = lab.pinned(count), open = lab.pinned(count);
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        sketch(commands, text, [&](Commands scope, size_t index) {
            scope.launch(lab.meet, {}, started + index, open + index);
        });
    });
    for (size_t held = 0; held < count; ++held) {
        const auto waits = [&](size_t index) {
            return waiting[held].find(static_cast<char>('A' + index)) != std::string::npos;
        };
        for (size_t index = 0; index < count; ++index) {
            started.store(index, 0);
            open.store(index, index != held ? 1 : 0);
        }
        buffer.submit(lab.stream);
        for (size_t index = 0; index < count; ++index) {
            until([&] { return waits(index) || started.load(index) != 0; });
        }
        usleep(2000);
        for (size_t index = 0; index < count; ++index) {
            CHECK_EQ(started.load(index) == 0, waits(index));
        }
        open.store(held, 1);
        CHECK(lab.read(started) == Ints(count, 1));
    }
}

} // namespace

CONFORMANCE(barriers_may_stand_anywhere) { check_fills("/A/B//CD/EF/", 6); }
CONFORMANCE(scopes_replay_side_by_side) { check_fills("0AB/ 1CD/", 4); }
CONFORMANCE(a_barrier_spans_three_scopes) { check_fills("0AB 1CD = 0E 1F 2G", 7); }
CONFORMANCE(a_barrier_goes_from_one_scope_to_another) { check_fills("0AB 1CD > 0E 1F", 6); }
CONFORMANCE(an_update_may_interleave_its_scopes_differently) {
    check_fills("0AB/C 1DE/F = 0G", 7, "1D 0A 1E/F 0B//C = 0G");
}

OVERLAP_TEST(a_barrier_orders_only_its_own_scope) {
    check_order("0AB/C 1DE/F", {"C", "C", "", "F", "F", ""});
}
OVERLAP_TEST(a_shared_barrier_orders_all_its_scopes) {
    check_order("0AB 1DE = 0C 1F", {"CF", "CF", "", "CF", "CF", ""});
}
OVERLAP_TEST(a_one_way_barrier_does_not_hold_its_source_up) {
    check_order("0AB 1DE > 0C 1F", {"CF", "CF", "", "F", "F", ""});
}
OVERLAP_TEST(order_passes_through_scopes_with_no_commands) {
    check_order("0A > 1/ 2B = 2C 0D", {"CD", "CD", "", ""});
}

OVERLAP_TEST(commands_that_wait_for_each_other_finish_on_two_workers) {
    const Lab lab(2);
    const Cells flags = lab.pinned(2), zeros = lab.pinned(2), cells = lab.cells(Ints(201));
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.for_loop(10, cells.at(200), [&](Commands body) {
            // Tiny commands first, which one worker keeps to itself.
            for (size_t index = 0; index < 200; ++index) {
                body.fill(cells.at(index), 1, 1);
            }
            body.copy(flags, zeros, 8);
            body.barrier();
            body.launch(lab.meet, {}, flags + 0, flags + 1);
            body.launch(lab.meet, {}, flags + 1, flags + 0);
        });
    });
    for (int round = 0; round < 5; ++round) {
        CHECK(lab.run(buffer, flags) == Ints({1, 1}));
    }
}

OVERLAP_TEST(later_commands_wait_for_a_test_and_not_for_its_body) {
    const Lab lab(2);
    const Cells flags = lab.pinned(2), predicate = lab.cells({0});
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.fill(predicate, 1, 1);
        commands.if_then(predicate, [&](Commands body) { body.launch(lab.meet, {}, flags + 0, flags + 1); });
        commands.fill(predicate, 0, 1);
        commands.launch(lab.meet, {}, flags + 1, flags + 0);
    });
    CHECK(lab.run(buffer, flags) == Ints({1, 1}));
}

} // namespace command
