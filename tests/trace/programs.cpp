// Programs that know nothing of tracing. files.py runs them with its variables set, and reads what they
// leave.
#include "include/runtime.hpp"
#include "support.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

void use_stream(const tutti::Device &device, const tutti::Kernel &kernel) {
    const tutti::Scheduler scheduler(2);
    const tutti::Stream stream(scheduler, device);
    const tutti::Memory from(device, 4096), to(device, 4096);
    stream.fill(from, uint32_t{7}, 1000);
    stream.launch(kernel, {});
    stream.copy(to, from, 3000);
    stream.wait();
}

} // namespace

/// Prints each edge. Tasks are spawned in all the ways that there are.
TEST(program_of_a_random_graph) {
    const tutti::Scheduler scheduler(2);
    const tutti::Placement placement = tutti::Placement::on(tutti::Device::cpu());
    const tutti::Space space("t");
    std::vector<tutti::Task> tasks;
    uint64_t seed = 8;
    const auto below = [&](size_t bound) {
        return ((seed = seed * 6364136223846793005U + 1) >> 33U) % bound;
    };
    for (size_t task = 0; task < 400; ++task) {
        std::vector<tutti::Task> after;
        for (size_t edges = task == 0 ? 0 : below(8); edges > 0; --edges) {
            const size_t earlier = below(task);
            after.push_back(tasks[earlier]);
            std::printf("t[%zu] t[%zu]\n", earlier, task);
        }
        const std::string name = "t[" + std::to_string(task) + "]";
        const size_t way = below(4);
        if (way == 0) {
            tasks.push_back(spawn_join(scheduler, after, name.c_str()));
        } else if (way == 1) {
            tasks.push_back(space[static_cast<int64_t>(task)]);
            scheduler.spawn_task(tasks.back(), nothing, after, named(name));
        } else {
            tasks.push_back(scheduler.spawn(
                nothing, after,
                named(name, way == 2 ? tutti::PlacementRef(placement) : tutti::PlacementRef())));
        }
    }
    scheduler.wait();
}

TEST(program_with_odd_names) {
    const tutti::Scheduler scheduler(1);
    tutti::Task last = scheduler.spawn(nothing, {}, named("\"quoted\" \\N &lt; \\"));
    for (const char *name : {"two\nlines\t\x1b[2J", "bad \xff\xc3 bytes", "\"}]; \xe2\x82\xac"}) {
        last = scheduler.spawn(nothing, {last}, named(name));
    }
    scheduler.spawn(nothing, {last}, named(std::string(65535, '"'))).wait();
    tutti::Trace::mark("a \"mark\"\n");
}

TEST(program_with_failures) {
    const tutti::Scheduler scheduler(1);
    const tutti::Task bad = scheduler.spawn([] { throw std::runtime_error("no luck"); }, {}, named("bad"));
    const tutti::OwnedTask absent;
    CHECK(scheduler.spawn(nothing, {absent}, named("unwanted")).cancel());
    CHECK_STATUS(tutti_task_wait(scheduler.spawn(nothing, {bad}, named("behind")).raw(), TUTTI_FOREVER),
                 TUTTI_DEPENDENCY_FAILED);
}

TEST(program_with_every_kind_of_waiting) {
    const tutti::Scheduler scheduler(2);
    const tutti::Device device({TUTTI_ARCHITECTURE_CPU, 0, TUTTI_DEVICE_SIMULATED, "small", 1000, 10});
    const auto large = tutti::Placement::on(device, 800, 10), wide = tutti::Placement::on(device, 0, 10);
    const auto mover = [](const tutti::Transfer &) { nap(2); };
    const tutti::Array array = tutti::Array::declare("array", 64, mover);
    std::atomic<bool> open{false};

    const tutti::Task holder =
        scheduler.spawn([&] { until([&] { return open.load(); }); }, {}, named("holder", large));
    until([&] { return holder.state() == TUTTI_TASK_STATE_RUNNING; });
    scheduler.spawn(nothing, {}, named("memory", large));
    scheduler.spawn(nothing, {}, named("resources", wide));
    scheduler.spawn(nothing, {holder}, named("dependencies"));
    scheduler.spawn([&] { holder.wait(); }, {}, named("blocks"));
    const auto continues = [&](tutti::Context context) {
        if (context.instance() == 0) {
            context.continue_after({holder});
        }
    };
    scheduler.spawn(continues, {}, named("continues"));
    until([] {
        const std::string text = tutti::describe_tasks();
        return text.find("is blocked") != std::string::npos &&
               text.find("'continues' waits") != std::string::npos &&
               text.find("'resources' waits") != std::string::npos;
    });
    nap(2);
    open = true;
    scheduler.wait();

    tutti::TaskOptions options = named("data", wide);
    options.accesses = {tutti::in(array)};
    scheduler.spawn(nothing, {}, options).wait();
}

TEST(program_with_a_host_worker) {
    const tutti::Scheduler scheduler({1, TUTTI_SCHEDULER_HOST_WORKERS_ONLY});
    scheduler.spawn(nothing, {}, named("worker"));
    nap(2);
    const tutti::Worker worker(scheduler);
    worker.enqueue();
    CHECK(worker.wait());
    std::thread([&] { worker.run_task(); }).join();
}

TEST(program_with_copies) {
    use_stream(tutti::Device::cpu(), tutti::Kernel({"idle"}, [](const tutti::Block &) {}));
    const tutti::Scheduler scheduler(2);
    const tutti::CopyEngine engine(scheduler);
    std::vector<char> from(8U << 20U), to(from.size());
    engine.copy(to.data(), from.data(), 100).wait();
    engine.copy(to.data(), from.data(), from.size()).wait();
}

TEST(program_on_a_gpu) {
    if (tutti::Device::count(TUTTI_ARCHITECTURE_CUDA) == 0) {
        SKIP("there is neither a GPU nor the driver double");
    }
    const char *ptx = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry idle()\n{\nret;\n}\n";
    use_stream(tutti::Device::cuda(), tutti::Kernel({"idle", ptx}));
}

TEST(program_with_every_kind_of_event) {
    test_program_with_every_kind_of_waiting();
    test_program_with_failures();
    test_program_with_a_host_worker();
    test_program_with_copies();
    _exit(0);
}

TEST(program_of_a_long_chain) { spawn_chain(tutti::Scheduler(2), 5000); }

TEST(program_that_exits_inside_a_task_while_workers_run) {
    const tutti::Scheduler scheduler(3);
    static std::atomic<int> turns{0};
    const auto spins = [](tutti::Context context) {
        nap(++turns % 2);
        context.continue_after();
    };
    scheduler.spawn(spins, {}, named("spins"));
    const tutti::OwnedTask quits;
    scheduler.spawn(nothing, {quits}, named("never"));
    const auto quit = [] {
        until([] { return turns > 3; });
        std::exit(0); // NOLINT(concurrency-mt-unsafe)
    };
    scheduler.spawn_task(quits, quit, {}, named("quits"));
    scheduler.wait();
}

/// A chain of 3000 tasks, and one more that does what `ENDING` says.
TEST(program_that_dies) {
    const tutti::Scheduler scheduler(2);
    spawn_chain(scheduler, 3000);
    scheduler.wait();
    const char *asked = std::getenv("ENDING"); // NOLINT(concurrency-mt-unsafe)
    const std::string ending = asked != nullptr ? asked : "";
    const auto last = [&] {
        nap(20);
        tutti::Trace::mark("late");
        if (ending == "abort") {
            std::abort();
        } else if (ending == "throw") {
            throw std::runtime_error("nobody catches this");
        } else if (ending == "hang") {
            // A child that outlives the process is not taken for the writer.
            if (fork() == 0) {
                std::getchar();
                _exit(0);
            }
            std::puts("hanging");
            std::fflush(stdout);
            std::getchar();
        }
    };
    const tutti::Task task = scheduler.spawn(last, {}, named("last"));
    std::thread([&] { task.wait(); }).join();
}

TEST(program_that_skips_its_exit_handlers) {
    tutti::Scheduler(1).spawn(nothing, {}, named("only"));
    _exit(0);
}

TEST(program_that_forks) {
    const tutti::Scheduler scheduler(1);
    scheduler.spawn(nothing, {}, named("parent")).wait();
    tutti::Trace::flush();
    const pid_t child = fork();
    if (child == 0) {
        tutti::Scheduler(1).spawn(nothing, {}, named("child"));
        std::exit(0); // NOLINT(concurrency-mt-unsafe)
    }
    int status = -1;
    waitpid(child, &status, 0);
    _exit(status == 0 ? 0 : 1);
}

/// With a watchdog, it stalls until its input ends.
TEST(program_that_stalls) {
    const tutti::Scheduler scheduler(1);
    const tutti::OwnedTask forgotten;
    forgotten.set_name("forgotten\n");
    scheduler.spawn(nothing, {forgotten}, named("patient"));
    if (std::getenv("TUTTI_WATCHDOG") != nullptr) { // NOLINT(concurrency-mt-unsafe)
        std::getchar();
    }
    scheduler.spawn_task(forgotten);
}

TEST(program_that_idles) {
    const tutti::Scheduler scheduler(1);
    nap(50);
}

TEST(program_that_logs_as_parla_does) {
    const tutti::Scheduler scheduler(1);
    InnerTask task("T", 0, nullptr);
    InnerWorker worker;
    worker.set_thread_idx(3);
    CHECK_EQ(initialize_log("parla.blog"), 0);
    log_scheduler_msg(2, "starting");
    log_task_1(1, "spawned", &task);
    log_worker_2(99, "gave", &task, "to", &worker);
    CHECK_EQ(write_log("parla.blog"), 0);
    _exit(0);
}
