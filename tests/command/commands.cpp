// Each kind of plain command, recorded, replayed and updated.
#include "command/lab.hpp"

#include <tutti/cpp/compiler.hpp>

#include <unistd.h>

namespace command {

CONFORMANCE(a_launch_replays_and_updates) {
    const Lab lab;
    const Cells a = lab.cells(four(1)), b = lab.cells(four(2)), c = lab.cells(four(0)),
                d = lab.cells(four(0));
    const CommandBuffer buffer = lab.record(lab.add(a, b, c));
    CHECK(lab.read(c) == four(0));
    CHECK(lab.run(buffer, c) == four(3));

    lab.write(c, four(0));
    buffer.update(lab.add(a, b, d));
    CHECK(lab.run(buffer, d) == four(3));
    CHECK(lab.read(c) == four(0));

    // Another kernel, with other dimensions and parameters.
    buffer.update([&](Commands commands) { commands.launch(lab.mix, {}, d, b, 5U); });
    CHECK(lab.run(buffer, d) == Ints({100, 3, 3, 3}));
}

CONFORMANCE(a_typed_launch_converts_its_arguments) {
    const Lab lab;
    const Cells cells = lab.cells({0, 7, 0});
    const tutti::TypedKernel<int32_t *, const int32_t *, uint32_t> mix(lab.mix);
    const CommandBuffer buffer =
        lab.record([&](Commands commands) { commands.launch(mix, {}, cells, cells + 1, size_t{2}); });
    mix.launch(lab.stream, {}, cells + 2, cells + 1, uint8_t{3});
    CHECK(lab.run(buffer, cells) == Ints({9, 7, 10}));
}

CONFORMANCE(an_instruction_takes_its_arguments_when_recorded_and_keeps_them) {
    const Lab lab;
    tutti::CompilerOptions options{TUTTI_COMPILER_NO_CACHE};
    tutti::CompileOptions target;
    target.targets = conformance::is_cuda() ? TUTTI_TARGET_CUDA : TUTTI_TARGET_CPU;
    if (conformance::target() == conformance::over_double) {
        options.nvrtc = PACKAGES "/nvidia/cuda_nvrtc/lib";
        target.cuda_architecture = "compute_80";
        if (access(options.nvrtc.c_str(), R_OK) != 0) {
            SKIP("NVRTC is not among the test packages, which ./dev test fetches");
        }
    }
    const auto group = tutti::KernelGroup::elementwise("axpy", "int a, const int *x, int *y", "y += a * x");
    const tutti::Instruction axpy = tutti::Compiler(lab.scheduler, options).build(group, target);
    const Cells y = lab.cells(four(0));
    const auto twice = [&](int32_t factor) {
        return [&, factor](Commands commands) {
            const tutti::Scope scope;
            CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "the scope has no 'a'",
                         commands.add_instruction(axpy, scope));
            commands.add_instruction(axpy,
                                     scope.set("a", factor).set("x", lab.cells({1, 2, 3, 4})).set("y", y));
            commands.barrier();
            commands.add_instruction(axpy, scope.set("a", 10 * factor));
        };
    };
    const CommandBuffer buffer = lab.record(twice(1));
    const Cells other = lab.cells(four(-1));
    CHECK(lab.run(buffer, y) == Ints({11, 22, 33, 44}));
    buffer.update(twice(2));
    CHECK(lab.run(buffer, y) == Ints({33, 66, 99, 132}));
}

CONFORMANCE(a_nested_buffer_replays_and_updates) {
    const Lab lab;
    const Cells a = lab.cells(four(1)), b = lab.cells(four(2)), c = lab.cells(four(0)),
                d = lab.cells(four(0));
    const CommandBuffer buffer =
        lab.record([&](Commands commands) { commands.add_nested(lab.nested(lab.add(a, b, c))); });
    CHECK(lab.run(buffer, c) == four(3));
    buffer.update([&](Commands commands) { commands.add_nested(lab.nested(lab.add(a, b, d))); });
    CHECK(lab.run(buffer, d) == four(3));
}

CONFORMANCE(nesting_takes_the_commands_as_they_are_then) {
    const Lab lab;
    const Cells cells = lab.cells({0, 0, 0});
    const CommandBuffer growing = lab.nested([&](Commands commands) { commands.fill(cells.at(0), 1, 1); });
    const CommandBuffer primary = lab.record([&](Commands commands) { commands.fill(cells.at(1), 2, 1); });
    const CommandBuffer outer = lab.record([&](Commands commands) {
        commands.add_nested(growing);
        commands.add_nested(primary);
    });
    growing.fill(cells.at(2), 3, 1);
    primary.update([&](Commands commands) { commands.fill(cells.at(1), 9, 1); });
    CHECK(lab.run(outer, cells) == Ints({1, 2, 0}));
}

CONFORMANCE(a_copy_replays_and_updates) {
    const Lab lab;
    const Cells a = lab.cells(four(42)), b = lab.cells(four(0)), host = lab.pinned(4);
    const CommandBuffer buffer = lab.record([&](Commands commands) { commands.copy(b, a, 16); });
    CHECK(lab.run(buffer, b) == four(42));

    lab.write(a, four(0));
    buffer.update([&](Commands commands) { commands.copy(a, b, 16); });
    CHECK(lab.run(buffer, a) == four(42));

    buffer.update([&](Commands commands) { commands.copy(host.at(1), a, 8); });
    CHECK(lab.run(buffer, host) == Ints({0, 42, 42, 0}));
}

CONFORMANCE(a_fill_replays_and_updates) {
    const Lab lab;
    const Cells cells = lab.cells(four(0));
    const CommandBuffer buffer = lab.record([&](Commands commands) { commands.fill(cells, 42, 4); });
    CHECK(lab.run(buffer, cells) == four(42));
    buffer.update([&](Commands commands) { commands.fill(cells, 43, 4); });
    CHECK(lab.run(buffer, cells) == four(43));
    buffer.update([&](Commands commands) { commands.fill({cells, 6}, uint16_t{0x0102}, 3); });
    CHECK(lab.run(buffer, cells) == Ints({43, 0x0102002b, 0x01020102, 43}));
    buffer.update([&](Commands commands) { commands.fill({cells, 13}, uint8_t{7}, 2); });
    CHECK(lab.run(buffer, cells) == Ints({43, 0x0102002b, 0x01020102, 0x0007072b}));
}

CONFORMANCE(a_fill_or_copy_of_nothing_keeps_its_place) {
    const Lab lab;
    const Cells cells = lab.cells({0, 0});
    const auto sized = [&](size_t count, int32_t value) {
        return [&, count, value](Commands commands) {
            commands.fill(cells, value, count);
            commands.barrier();
            commands.copy(cells.at(1), cells, 4 * count);
        };
    };
    const CommandBuffer buffer = lab.record(sized(0, 4));
    CHECK(lab.run(buffer, cells) == Ints({0, 0}));
    buffer.update(sized(1, 5));
    CHECK(lab.run(buffer, cells) == Ints({5, 5}));
    buffer.update(sized(0, 6));
    CHECK(lab.run(buffer, cells) == Ints({5, 5}));
}

CONFORMANCE(a_capture_records_in_order_and_runs_nothing) {
    const Lab lab;
    const Cells a = lab.cells(four(0)), b = lab.cells(four(2)), c = lab.cells(four(0));
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.capture(lab.stream, [&](tutti::StreamRef stream) {
            stream.fill(a, 1, 4);
            stream.launch(lab.arithmetic, {4}, a, b, c, 0U);
        });
    });
    CHECK(lab.read(a) == four(0));
    CHECK(lab.run(buffer, c) == four(3));

    buffer.update([&](Commands commands) {
        commands.capture(lab.stream, [&](tutti::StreamRef stream) { stream.copy(a, c, 16); });
    });
    CHECK(lab.run(buffer, a) == four(3));
    buffer.update([&](Commands commands) { commands.capture(lab.stream, [](tutti::StreamRef) {}); });
    CHECK(lab.run(buffer, c) == four(3));
}

ANY_DRIVER_TEST(host_functions_run_in_order_on_every_replay) {
    const Lab lab;
    const Cells counter = lab.cells({0}), host = lab.pinned(1);
    Ints seen;
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.for_loop(3, counter, [&](Commands body) {
            body.copy(host, counter, 4);
            body.barrier();
            body.add_host_function([&] { seen.push_back(host.load(0)); });
        });
        commands.barrier();
        commands.add_host_function([&] { host.store(0, static_cast<int32_t>(seen.size())); });
        commands.barrier();
        commands.copy(counter, host, 4);
    });
    buffer.submit(lab.stream);
    CHECK(lab.run(buffer, counter) == Ints({6}));
    CHECK(seen == Ints({1, 2, 3, 1, 2, 3}));
}

ANY_DRIVER_TEST(empty_buffers_and_bodies_do_nothing) {
    const Lab lab;
    const Cells set = lab.cells({1}), clear = lab.cells({0}), counter = lab.cells({0});
    const Builder nothing = [](Commands) {};
    const CommandBuffer empty = lab.record(nothing);
    empty.submit(lab.stream);
    empty.update(nothing);
    empty.submit(lab.stream);

    const CommandBuffer hollow = lab.record([&](Commands commands) {
        commands.barrier();
        commands.barrier_among({});
        commands.barrier_from_to(3, 4);
        commands.add_nested(empty);
        commands.capture(lab.stream, [](tutti::StreamRef) {});
        commands.if_then(set, [&](Commands body) { body.add_nested(empty); });
        commands.if_else(clear, nothing, nothing);
        commands.case_of(set, nothing, nothing, nothing);
        commands.while_loop(clear, nothing, nothing);
        commands.for_loop(3, counter, nothing);
    });
    CHECK(lab.run(hollow, counter) == Ints({4}));
}

} // namespace command
