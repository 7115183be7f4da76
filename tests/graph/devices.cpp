// Capturing tasks for a device.
#include "graph/lab.hpp"

#ifdef HAVE_CUDA_H
#include "conformance/host_cuda.hpp"
#endif

#include <set>

namespace graph {
namespace {

constexpr uint32_t one = 1;

/// A graph that counts its rounds on the device, and says when it has come to `limit`.
struct Counting : Lab {
    void spawn_count() {
        scheduler.spawn(on(there).capturable(), inout(count), out(done), [this](Context context, Word word) {
            context.stream().launch(count_up, {}, word.data, context.memory(1), limit);
        });
    }

    const Cells count{"count"};
    const tutti::Array done = tutti::Array::allocate("done", 1);
    uint32_t limit = 7;
};

void check_until() {
    Counting lab;
    const Graph step = lab.scheduler.record([&] { lab.spawn_count(); });
    step.run_until(lab.done, 4);
    CHECK_EQ(lab.count.first(), 4);
    step.run_until(lab.done);
    CHECK_EQ(lab.count.first(), 7);
    // The byte is looked at after a round, and not before.
    step.run_until(lab.done);
    CHECK_EQ(lab.count.first(), 8);
}

} // namespace

CONFORMANCE(bodies_are_captured_once_and_again_after_a_refresh) {
    Lab lab;
    const Cells a("a", 0), b("b", 0);
    uint32_t addend = 1, x = 0, y = 0;
    const Graph step = lab.scheduler.record([&] {
        lab.spawn_mix(a, b, addend);
        lab.spawn_mix(b, a, addend);
    });
    CHECK_EQ(kinds(step), "CC");
    for (const uint32_t rounds : {1, 2, 20, 1}) {
        step.run(rounds).wait();
        step.run(rounds);
        for (uint32_t round = 0; round < 2 * rounds; ++round) {
            x = 3 * x + y + addend;
            y = 3 * y + x + addend;
        }
        CHECK_EQ(b.first(), y);
        CHECK_EQ(lab.calls.exchange(0), 2);
        ++addend;
        step.refresh();
    }
}

CONFORMANCE(a_run_ends_when_the_device_says_so) { check_until(); }

DOUBLE_TEST(a_run_ends_when_a_device_without_conditionals_says_so) {
    the_double().set_driver_version(12020);
    check_until();
}

CONFORMANCE(a_run_of_several_parts_or_on_the_host_or_nested_ends_when_told) {
    Counting lab;
    int rounds = 0;
    const Graph mixed = lab.scheduler.record([&] {
        lab.spawn_count();
        lab.scheduler.spawn(in(lab.count), [&](ConstWord word) { CHECK_EQ(word(0), ++rounds); });
    });
    mixed.run_until(lab.done).wait();
    CHECK_EQ(rounds, 7);
    const Graph host = lab.scheduler.record([&] {
        lab.scheduler.spawn(inout(lab.count), out(lab.done), [](Context context, Word word) {
            *context.array<bool>(1) = ++word(0) % 10 == 0;
        });
    });
    lab.scheduler.record([&] { host.run_until(lab.done); }).run(3);
    CHECK_EQ(lab.count.first(), 30);
}

DEVICE_TEST(swapped_arrays_are_captured_once_for_each_way_round) {
    Lab lab;
    const Cells a("a", 1), b("b", 2);
    uint32_t x = 1, y = 2;
    const Graph step = lab.scheduler.record([&] { lab.spawn_mix(a, b, one); });
    for (int round = 0; round < 6; ++round) {
        step.run();
        step.swap(a, b);
        x = 3 * x + y + 1;
        std::swap(x, y);
    }
    CHECK_EQ(a.first(), x);
    CHECK_EQ(b.first(), y);
    CHECK_EQ(lab.calls, 2);
}

DEVICE_TEST(other_tasks_run_between_captured_parts) {
    Lab lab;
    const Cells a("a", 1), b("b", 2);
    const Graph step = lab.scheduler.record([&] {
        lab.scheduler.spawn(nullptr, lab.spawn_mix(a, b, one));
        lab.scheduler.spawn(inout(a), [](Word word) { word(0) ^= 5U; });
        lab.scheduler.spawn(on(lab.there).named("plain"), inout(b), in(a),
                            [&](Context context, Word to, ConstWord from) {
                                context.stream().launch(lab.mix, {}, to.data, 1U, from.data, 0U);
                            });
        lab.spawn_mix(b, a, one);
    });
    CHECK_EQ(kinds(step), "CCcsC");
    CHECK_EQ(step.task_info(3).name, "plain");
    CHECK_EQ(step.task_info(3).why_not_captured, "it was not spawned as capturable");
    CHECK_EQ(step.task_info(1).part, 0);
    CHECK_EQ(step.task_info(4).part, 3);
    step.run(40);
    uint32_t x = 1, y = 2;
    for (int round = 0; round < 40; ++round) {
        x = (3 * x + y + 1) ^ 5U;
        y = 3 * (y + x) + x + 1;
    }
    CHECK_EQ(b.first(), y);
    CHECK_EQ(lab.calls, 2);
}

DEVICE_TEST(tasks_are_spawned_while_their_arrays_do_not_all_fit) {
    Lab lab(conformance::Device::with_memory(3U << 12U));
    const Cells a("a", 1, 1024), b("b", 1, 1024), c("c", 1, 1024);
    const Graph step = lab.scheduler.record([&] {
        lab.spawn_mix(a, b, one);
        lab.spawn_mix(c, a, one);
    });
    {
        const tutti::Memory taken(lab.device, 1U << 12U);
        CHECK_EQ(kinds(step), "ss");
        CHECK_CONTAINS(step.task_info(0).why_not_captured, "do not fit on the device at once");
        step.run(2);
        CHECK_EQ(c.first(), 3 * 9 + 17 + 1);
    }
    CHECK_EQ(kinds(step), "CC");
    // They fill the device, and the loop's counter is not in their way.
    step.run(16).wait();
    CHECK_EQ(a.first(), 2 * 387'420'489U - 1);
}

DEVICE_TEST(a_part_follows_its_arrays_when_they_are_evicted) {
    Lab lab(conformance::Device::with_memory(2U << 12U));
    const Cells a("a", 1, 1024), b("b", 1, 1024), large("large", 0, 2048);
    const Graph step = lab.scheduler.record([&] { lab.spawn_mix(a, b, one); });
    for (int round = 0; round < 4; ++round) {
        step.run().wait();
        lab.spawn_mix(large, large, one).wait();
    }
    CHECK_EQ(a.first(), 161);
    CHECK(a.traffic().bytes_evicted >= 3U << 12U);
}

DEVICE_TEST(tasks_with_a_choice_spread_and_then_stay_with_their_dependencies) {
    Lab lab;
    const conformance::Device peer(1);
    lab.there.add_alternative({tutti::Requirement(tutti::DeviceRef(peer))});
    const Cells a("a", 1), b("b", 2);
    const Graph step = lab.scheduler.record([&] {
        for (const Cells *own : {&a, &b, &b, &a}) {
            lab.spawn_mix(*own, *own, one);
        }
    });
    CHECK(step.task_info(0).part == step.task_info(3).part &&
          step.task_info(1).part == step.task_info(2).part);
    CHECK(step.task_info(0).part != step.task_info(1).part);
    step.run();
    CHECK_EQ(a.first() + b.first(), 21 + 37);
}

DEVICE_TEST(tasks_that_are_spawned_have_their_devices_chosen_once_too) {
    Lab lab;
    const conformance::Device peer(1);
    lab.there.add_alternative({tutti::Requirement(tutti::DeviceRef(peer))});
    const Cells shared("shared");
    std::set<tutti_device *> seen[4];
    const Graph step = lab.scheduler.record([&] {
        lab.spawn_mix(shared, shared, one);
        for (auto &own : seen) {
            lab.scheduler.spawn(on(lab.there), in(shared),
                                [&own](Context context, ConstWord) { own.insert(context.device().raw()); });
        }
    });
    step.run(30).wait();
    std::multiset<tutti_device *> chosen;
    for (size_t i = 0; i < 4; ++i) {
        CHECK(seen[i] == std::set{step.task_info(i + 1).device});
        chosen.insert(step.task_info(i + 1).device);
    }
    // They do not all follow their one dependency.
    CHECK_EQ(chosen.count(step.task_info(0).device), 2);
}

CONFORMANCE(the_scheduler_reports_a_spawned_task_that_fails_as_its_run) {
    Lab lab;
    const auto fail = [] { throw std::runtime_error("no pivot"); };
    const Task run =
        lab.scheduler.record([&] { lab.scheduler.spawn(fail, {}, on(lab.there).named("solve")); }, "step")
            .run(3);
    CHECK_STATUS(tutti_scheduler_wait(lab.scheduler.raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "run 1 of graph 'step' failed in round 1: task 'solve' failed");
    CHECK(lab.scheduler.failures() == std::vector<Task>{run});
}

CONFORMANCE(a_body_that_cannot_be_captured_fails_its_run_by_name) {
    Lab lab;
    const Cells a("a", 1);
    bool waits = true;
    const auto body = [&](Context context, Word word) {
        context.stream().launch(lab.mix, {}, word.data, 1U, word.data, 0U);
        waits ? context.stream().wait() : void();
    };
    const Graph step = lab.scheduler.record(
        [&] { lab.scheduler.spawn(on(lab.there).capturable().named("eager"), inout(a), body); });
    CHECK_STATUS(tutti_task_wait(step.run().raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "run 1 of the graph failed in round 1: task 'eager' failed");
    CHECK_CONTAINS(tutti_last_error(), "while it is being captured");
    waits = false;
    a.overwrite()(0) = 3;
    step.run(2);
    CHECK_EQ(a.first(), 12);
}

CONFORMANCE(a_fault_names_the_captured_part_and_the_run) {
    Lab lab;
    const conformance::Kernels kernels;
    const auto trap = [&](Context context) { kernels.trap(context.stream().raw()); };
    const Graph step = lab.scheduler.record(
        [&] {
            const Task first = lab.scheduler.spawn([] {}, {}, on(lab.there).capturable().named("first"));
            lab.scheduler.spawn(trap, first, on(lab.there).capturable().named("trap"));
        },
        "step");
    CHECK_STATUS(tutti_task_wait(step.run(20).raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "run 1 of graph 'step' failed in one of rounds 1 to 20");
    CHECK_CONTAINS(tutti_last_error(), "captured part 0 (task 'first' to task 'trap')");
}

CONFORMANCE_ON(captured_tasks_with_no_edge_overlap, conformance::on_simulated) {
    Lab lab;
    const tutti::Kernel meet({"meet"}, [](const tutti::Block &, std::atomic<int> *arrived) {
        ++*arrived;
        until([&] { return *arrived == 2; });
    });
    std::atomic<int> arrived{0};
    const auto body = [&](Context context) { context.stream().launch(meet, {}, &arrived); };
    const Graph step = lab.scheduler.record([&] {
        lab.scheduler.spawn(body, {}, on(lab.there).capturable());
        lab.scheduler.spawn(body, {}, on(lab.there).capturable());
    });
    step.run().wait();
    CHECK_EQ(arrived, 2);
}

DEVICE_TEST(captured_tasks_that_share_a_value_of_their_stream_take_turns) {
    struct Workspace {
        explicit Workspace(tutti::StreamRef stream) : memory(stream.device(), 4) {}
        tutti::Memory memory;
    };
    Lab lab;
    const Cells cells("cells", 0, 16);
    const Graph step = lab.scheduler.record([&] {
        for (uint32_t i = 0; i < 16; ++i) {
            lab.scheduler.spawn(
                on(lab.there).capturable(), inout(cells.tile(i, 1)), [&lab, i](Context context, Word word) {
                    const tutti::Memory &workspace = context.stream().value<Workspace>().memory;
                    context.stream().fill(workspace, i, 1);
                    context.stream().launch(lab.mix, {}, word.data, 1U, workspace, 0U);
                });
        }
    });
    step.run(3);
    const auto result = cells.read();
    for (uint32_t i = 0; i < 16; ++i) {
        CHECK_EQ(result(i), 3 * i);
    }
}

DOUBLE_TEST(a_run_is_one_graph_launch_and_a_refresh_patches_it) {
    Lab lab;
    const Cells cells("cells", 1, 52);
    const auto tiles = cells.tiles(1);
    uint32_t last = 1;
    const Graph step = lab.scheduler.record([&] {
        for (size_t i = 0; i < 50; ++i) {
            lab.spawn_mix(tiles.tile(i + 2), tiles.tile(i), i == 49 ? last : one);
        }
    });
    for (const uint64_t rounds : {1, 20}) {
        step.run(rounds).wait();
        the_double().reset_calls();
        step.run(rounds).wait();
        CHECK_EQ(the_double().calls("cuGraphLaunch"), 1);
        CHECK_EQ(the_double().calls("cuGraph*"), 1);
        CHECK_EQ(the_double().calls("cuLaunch*") + the_double().calls("cuMem*"), 0);
    }
    CHECK_EQ(the_double().kernel_runs("mix"), 42 * 50);
    last = 2;
    step.refresh();
    step.run().wait();
    CHECK_EQ(the_double().calls("cuGraphExecKernelNodeSetParams"), 1);
    CHECK_EQ(the_double().calls("cuGraphInstantiate*"), 0);
}

#ifdef HAVE_CUDA_H
// With an allocation, as cuBLAS makes for its workspace.
CUDA_CONFORMANCE(work_on_the_native_stream_is_captured) {
    const conformance::HostContext host;
    Lab lab;
    const Cells sum("sum", 0), addend("addend", 0);
    for (const bool allocates : {false, true}) {
        const auto add_five = [&](Context context, Word word, Word other) {
            auto *native = context.stream().native<CUstream>();
            CUdeviceptr scratch = conformance::as_native(other.data);
            if (allocates) {
                CU(cuMemAllocAsync, &scratch, 4, native);
            }
            CU(cuMemsetD32Async, scratch, 5, 1, native);
            context.stream().launch(lab.mix, {}, word.data, 1U, scratch, 0U);
            if (allocates) {
                CU(cuMemFreeAsync, scratch, native);
            }
            ++lab.calls;
        };
        const Graph step = lab.scheduler.record(
            [&] { lab.scheduler.spawn(on(lab.there).capturable(), inout(sum), inout(addend), add_five); });
        step.run(2);
        step.run(18).wait();
    }
    CHECK_EQ(sum.first(), 200);
    CHECK_EQ(lab.calls, 2);
}
#endif

} // namespace graph
