// What a recording and a run refuse.
#include "graph/lab.hpp"

#include <tutti/cpp/loops.hpp>
#include <tutti/cpp/task_group.hpp>

namespace graph {

TEST(a_recording_refuses_by_name_what_it_cannot_replay) {
    const tutti::Scheduler scheduler(1), other(1);
    const tutti::Device cpu = tutti::Device::cpu();
    const tutti::Stream stream(scheduler, cpu);
    const tutti::Memory memory(cpu, 4);
    const Cells cells("cells");
    const tutti::Array declared = tutti::Array::declare_for_workers("declared", 4, nullptr);
    tutti::TaskGroup group(scheduler);
    int count = 0;
    Task recorded;
    const auto record = [&] {
        recorded = scheduler.spawn([&] { ++count; });
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_task_wait cannot be replayed", recorded.wait());
        CHECK_THROWS(TUTTI_INVALID_STATE, "records graph 'step'", scheduler.wait());
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_array_acquire", cells.first());
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_array_discard", cells.discard(scheduler));
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_array_prefetch", cells.prefetch(scheduler, cpu));
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_stream_fill", stream.fill(memory, 0, 1));
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_spawn_poll",
                     scheduler.spawn_poll([](bool) { return true; }));
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_task_group_spawn", group.spawn([] {}));
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_task_group_run", group.run([] {}));
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_task_group_wait", group.wait());
        CHECK_THROWS(TUTTI_INVALID_STATE, "tutti_parallel_for",
                     parallel_for(scheduler, 0, 100, [](size_t) {}));
        CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "another scheduler", other.spawn([] {}));
        CHECK_THROWS(TUTTI_UNSUPPORTED, "cannot record task 'late' in graph 'step': TUTTI_TASK_DEFERRED",
                     scheduler.spawn([] {}, {}, {"late", 0, nullptr, true}));
        CHECK_THROWS(TUTTI_UNSUPPORTED, "host_task", scheduler.spawn([] {}, {}, {"", 0, &count}));
        CHECK_THROWS(TUTTI_UNSUPPORTED, "'declared' is declared", scheduler.spawn(in(declared), [] {}));
        CHECK_THROWS(TUTTI_UNSUPPORTED, "SCRATCH", scheduler.spawn(tutti::scratch(cells), [](Word) {}));
        CHECK_THROWS(TUTTI_UNSUPPORTED, "IN_MAY_FAIL",
                     scheduler.spawn(tutti::in_may_fail(cells), [](ConstWord) {}));
        CHECK_THROWS(TUTTI_INVALID_HANDLE, "never issued", scheduler.spawn([] {}, Task(42)));
    };
    const Graph step = scheduler.record(record, "step");
    CHECK_THROWS(TUTTI_INVALID_HANDLE, "was recorded in a graph", scheduler.spawn([] {}, recorded));
    CHECK_THROWS(TUTTI_INVALID_HANDLE, "was recorded in a graph",
                 static_cast<void>(scheduler.record([&] { scheduler.spawn([] {}, recorded); })));
    CHECK_EQ(step.num_tasks(), 1);
    step.run().wait();
    CHECK_EQ(count, 1);
}

TEST(a_recording_that_fails_drops_its_bodies_and_ends) {
    const tutti::Scheduler scheduler(1);
    const auto kept = std::make_shared<int>();
    const auto record = [&] {
        scheduler.spawn([kept] { ++*kept; });
        throw tutti::Error(TUTTI_TIMEOUT, "mine");
    };
    CHECK_THROWS(TUTTI_TIMEOUT, "mine", static_cast<void>(scheduler.record(record)));
    CHECK_EQ(kept.use_count(), 1);

    tutti_graph *graph = nullptr;
    const auto wait = [](void *own) { return tutti_scheduler_wait(static_cast<tutti_scheduler *>(own), 0); };
    CHECK_STATUS(tutti_graph_record(scheduler.raw(), wait, scheduler.raw(), nullptr, &graph),
                 TUTTI_INVALID_STATE);
    CHECK_CONTAINS(tutti_last_error(),
                   "the recorded function failed: tutti_scheduler_wait cannot be replayed");
    CHECK(graph == nullptr);
    scheduler.wait();
    CHECK_EQ(*kept, 0);
}

TEST(a_called_body_cannot_outlast_its_call_but_a_spawned_one_can) {
    const tutti::Scheduler scheduler(2);
    int calls = 0;
    const auto twice = [&](Context context) {
        ++calls;
        if (context.instance() == 0) {
            context.continue_after();
        }
    };
    CHECK_THROWS(TUTTI_UNSUPPORTED, "tutti_context_continue_after cannot be used",
                 scheduler.record([&] { scheduler.spawn(twice); }).run().wait());
    CHECK_THROWS(
        TUTTI_UNSUPPORTED, "tutti_context_defer cannot be used",
        scheduler.record([&] { scheduler.spawn([](Context context) { context.defer(); }); }).run().wait());
    const tutti::Placement cpu = tutti::Placement::any(TUTTI_ARCHITECTURE_CPU);
    scheduler.record([&] { scheduler.spawn(twice, {}, on(cpu)); }).run(3).wait();
    CHECK_EQ(calls, 7);
}

TEST(a_run_and_a_binding_refuse_arrays_that_do_not_suit) {
    tutti::Scheduler scheduler(1);
    const Cells cells("cells", 0, 2), alike("alike", 0, 2), larger("larger", 0, 3);
    const tutti::Array byte = tutti::Array::allocate("byte", 1);
    const Graph step = scheduler.record([&] { scheduler.spawn(inout(cells), [](Word) {}); }, "step");
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "one byte", step.run_until(cells));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "no task of graph 'step' writes", step.run_until(byte));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "'larger' cannot stand for array 'cells'", step.bind(cells, larger));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "not recorded with array 'alike'", step.swap(cells, alike));
    const auto reals = tutti::TypedArray<float>::allocate("reals", 2);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "differ in their elements", step.bind(cells, reals));
    const auto part = larger.tile(0, 2);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "bind the whole", step.bind(cells, part));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "none at index 1", static_cast<void>(step.task_info(1)));

    const auto blank = tutti::TypedArray<uint32_t>::allocate("blank", 2);
    step.bind(cells, blank);
    CHECK_THROWS(TUTTI_TASK_FAILED, "have never been written", step.run().wait());
    Words values(2);
    const tutti::TypedArray<uint32_t> registered("registered", values);
    step.bind(cells, registered);
    step.run();
    registered.unregister();
    CHECK_THROWS(TUTTI_INVALID_STATE, "cannot run graph 'step': array 'registered'", step.run());
    step.bind(cells, cells);
    step.run().wait();
    scheduler.destroy();
    CHECK_THROWS(TUTTI_INVALID_STATE, "cannot run graph 'step'", step.run());
}

} // namespace graph
