// The calls themselves: totals, refusals, and the description of unfinished tasks.
#include "support.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

namespace {

tutti_status start_trace(const tutti::TraceOptions &options) {
    const tutti_trace_options raw = options.raw();
    return tutti_trace_start(&raw);
}

constexpr uint64_t millisecond = 1'000'000;

} // namespace

TEST(a_million_tasks_fit_by_default) {
    const tutti::Scheduler scheduler(2);
    tutti::Trace trace({});
    spawn_chain(scheduler, 1'000'000);
    scheduler.wait();
    const tutti_trace_summary summary = trace.stop();
    CHECK_EQ(summary.num_tasks, 1'000'000);
    CHECK_EQ(summary.num_edges, 999'999);
    CHECK_EQ(summary.num_dropped_events, 0);
    CHECK_EQ(summary.span_ns, summary.work_ns);
}

TEST(a_task_with_very_many_edges_keeps_them_all) {
    const tutti::Scheduler scheduler(2);
    tutti::Trace trace({});
    std::vector<tutti::Task> tasks(20'000);
    for (tutti::Task &task : tasks) {
        task = scheduler.spawn([] {});
    }
    scheduler.spawn([] {}, tasks).wait();
    CHECK_EQ(trace.stop().num_edges, tasks.size());
}

TEST(the_span_passes_through_spawns_and_waits) {
    const tutti::Scheduler scheduler(2);
    tutti::Trace trace({});
    const auto parent = [&] {
        nap(2);
        scheduler.spawn([] { nap(2); }).wait();
        nap(2);
    };
    scheduler.spawn(parent).wait();
    const tutti_trace_summary summary = trace.stop();
    CHECK(summary.span_ns >= 5 * millisecond);
    CHECK(summary.span_ns <= summary.work_ns);
    CHECK(summary.span_ns <= summary.elapsed_ns);
}

TEST(a_trace_starts_and_stops_while_threads_spawn) {
    const tutti::Scheduler scheduler(2);
    std::atomic<bool> done{false};
    std::thread spawner([&] {
        while (!done) {
            scheduler.spawn([&] { spawn_join(scheduler, {scheduler.spawn([] {})}).wait(); }).wait();
        }
    });
    for (int round = 0; round < 100; ++round) {
        tutti::Trace trace({"/dev/null", "/dev/null", "/dev/null", round % 2 == 0 ? 65536U : 0U});
        spawn_chain(scheduler, 10 * round);
        const tutti_trace_summary summary = trace.stop();
        CHECK(summary.span_ns <= summary.work_ns);
    }
    done = true;
    spawner.join();
    scheduler.wait();
}

TEST(an_unwritable_path_is_refused_at_the_start) {
    CHECK_STATUS(start_trace({"/dev/null", "/no/such/folder/graph.dot"}), TUTTI_INVALID_ARGUMENT);
    CHECK_CONTAINS(tutti_last_error(), "/no/such/folder/graph.dot");
    CHECK_STATUS(start_trace({"/"}), TUTTI_INVALID_ARGUMENT);
    CHECK(!tutti::Trace::is_active());
}

TEST(a_full_disk_is_reported_and_ends_the_trace) {
    CHECK_OK(start_trace({"/dev/full"}));
    CHECK_STATUS(tutti_trace_stop(nullptr), TUTTI_OUT_OF_RESOURCES);
    CHECK_CONTAINS(tutti_last_error(), "/dev/full");
    CHECK(!tutti::Trace::is_active());
}

TEST(bad_calls_are_refused) {
    CHECK_STATUS(tutti_trace_stop(nullptr), TUTTI_INVALID_STATE);
    CHECK_OK(tutti_trace_flush());
    CHECK_STATUS(tutti_trace_mark(nullptr), TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(start_trace({"", "", "", 1}), TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(start_trace({"", "", "", UINT64_MAX}), TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(tutti_describe_tasks(nullptr, 1, nullptr), TUTTI_INVALID_ARGUMENT);

    CHECK_OK(tutti_trace_start(nullptr));
    CHECK_STATUS(tutti_trace_start(nullptr), TUTTI_INVALID_STATE);
    tutti_trace_summary unsized{};
    CHECK_STATUS(tutti_trace_stop(&unsized), TUTTI_INVALID_ARGUMENT);
    CHECK_OK(tutti_trace_stop(nullptr));
}

TEST(a_bad_variable_is_refused_with_the_scheduler) {
    const auto refuses = [](const char *name, const char *value) {
        tutti_scheduler *scheduler = nullptr;
        setenv(name, value, 1); // NOLINT(concurrency-mt-unsafe)
        CHECK_STATUS(tutti_scheduler_create(nullptr, &scheduler), TUTTI_INVALID_ARGUMENT);
        CHECK_CONTAINS(tutti_last_error(), name);
    };
    refuses("TUTTI_TRACE", "/no/such/folder/trace.json");
    refuses("TUTTI_TRACE_MAX_BYTES", "lots");
    unsetenv("TUTTI_TRACE"); // NOLINT(concurrency-mt-unsafe)
    refuses("TUTTI_WATCHDOG", "soon");
    refuses("TUTTI_WATCHDOG", "-1");
    refuses("TUTTI_WATCHDOG", "nan");
}

TEST(a_forked_child_starts_with_no_trace) {
    const tutti::Scheduler scheduler(1);
    tutti::Trace trace({});
    scheduler.spawn([] {}).wait();
    const pid_t child = fork();
    if (child == 0) {
        CHECK(!tutti::Trace::is_active());
        tutti::Trace own({});
        spawn_chain(tutti::Scheduler(1), 5);
        CHECK_EQ(own.stop().num_tasks, 5);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK_EQ(status, 0);
    CHECK_EQ(trace.stop().num_tasks, 1);
}

TEST(every_unfinished_task_is_described) {
    CHECK_EQ(tutti::describe_tasks(), "");
    const tutti::Scheduler scheduler(2);
    const tutti::Device device = tutti::Device::simulated("small", 100);
    const tutti::Placement placement = tutti::Placement::on(device, 80);
    std::atomic<bool> open{false};
    const tutti::OwnedTask absent;
    absent.set_name("absent\n\x1b\xff");
    const tutti::Task holder =
        scheduler.spawn([&] { until([&] { return open.load(); }); }, {}, named("holder", placement));
    until([&] { return holder.state() == TUTTI_TASK_STATE_RUNNING; });
    scheduler.spawn([] {}, {}, named("starved", placement));
    scheduler.spawn([&] { holder.wait(); }, {}, named("waiter"));
    scheduler.spawn([] {}, {absent, holder}, named("last"));
    for (int task = 0; task < 200; ++task) {
        scheduler.spawn([] {}, {holder}, named("filler"));
    }

    std::string text;
    until([&] { return (text = tutti::describe_tasks()).find("blocked") != std::string::npos; });
    CHECK_EQ(text.find("task 'absent\\n\\u{1b}\xef\xbf\xbd' has not been spawned\n"), 0);
    CHECK_CONTAINS(text, "task 'holder' is running\n");
    CHECK_CONTAINS(text, "task 'starved' waits for 80 bytes");
    CHECK_CONTAINS(text, "task 'waiter' is blocked in a wait for task 'holder'\n");
    CHECK_CONTAINS(text, "task 'last' waits for task '");
    size_t lines = 0;
    for (const char letter : text) {
        lines += letter == '\n' ? 1 : 0;
    }
    CHECK_EQ(lines, 205);

    open = true;
    scheduler.spawn_task(absent);
    scheduler.wait();
    CHECK_EQ(tutti::describe_tasks(), "");
}
