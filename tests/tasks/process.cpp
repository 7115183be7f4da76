// The library as a guest: the host's CPUs, signals, forks, limits and exit sequence.
#include "support.hpp"
#include "support/emulation.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace {

void use_the_library() {
    const Scheduler scheduler;
    const tutti_task failing = spawn_failing(scheduler, "failing", 1, {spawn_plain(scheduler, succeed)});
    CHECK_ERROR(tutti_barrier_wait(Barrier({failing}), TUTTI_FOREVER), TUTTI_TASK_FAILED, "'failing'");
    CHECK_EQ(failure_of(failing).code, 1);
}

/// Runs `child` in a forked process, and gives its exit status.
int exit_status_of(Closure child) {
    skip_if_emulated("qemu aborts when the child of a process with threads starts one");
    const pid_t id = fork();
    if (id == 0) {
        _exit(child.call(child.arg, nullptr));
    }
    child.drop(child.arg);
    int status = 0;
    CHECK(waitpid(id, &status, 0) == id && WIFEXITED(status));
    return WEXITSTATUS(status);
}

constexpr rlim_t MIB = 1U << 20U;

/// Lets the process map only `bytes` more than it has.
void leave_room_for(rlim_t bytes) {
#ifdef __SANITIZE_ADDRESS__
    SKIP("AddressSanitizer cannot run under a limit on address space");
#endif
    skip_if_emulated("qemu ignores a limit on address space");
    rlimit limit{};
    CHECK_EQ(getrlimit(RLIMIT_AS, &limit), 0);
    const rlim_t mapped = std::strtoull(thread_status(getpid(), "VmSize").c_str(), nullptr, 10) * 1024;
    limit.rlim_cur = bytes == RLIM_INFINITY ? limit.rlim_max : mapped + bytes;
    CHECK_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

cpu_set_t own_cpus() {
    cpu_set_t cpus;
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    return cpus;
}

int num_own_cpus() {
    const cpu_set_t cpus = own_cpus();
    return CPU_COUNT(&cpus);
}

uint32_t default_num_workers() {
    tutti_scheduler *scheduler = nullptr;
    uint32_t workers = 0;
    CHECK_OK(tutti_scheduler_create(nullptr, &scheduler));
    CHECK_OK(tutti_scheduler_get_num_workers(scheduler, &workers));
    CHECK_OK(tutti_scheduler_destroy(scheduler));
    return workers;
}

/// Spawns tasks behind `gate` until memory runs out, and says how many.
int fill_memory(tutti_scheduler *scheduler, tutti_task gate, Counter &runs, const Options &options = {}) {
    leave_room_for(128 * MIB);
    int accepted = 0;
    while (tutti_spawn(scheduler, count_run, &runs, &gate, 1, &options, nullptr) == TUTTI_OK) {
        ++accepted;
    }
    CHECK_CONTAINS(tutti_last_error(), "out of memory");
    CHECK(accepted > 1000);
    return accepted;
}

/// A worker's first task makes the C library map an arena for it, which must not come out of the room left.
void warm_up(tutti_scheduler *scheduler) { CHECK_OK(outcome(spawn_plain(scheduler, succeed))); }

constexpr const char *BEFORE_MAIN = "TUTTI_TEST_BEFORE_MAIN";

__attribute__((constructor)) void before_main() {
    if (std::getenv(BEFORE_MAIN) != nullptr) {
        use_the_library();
        _exit(42);
    }
}

} // namespace

TEST(the_default_number_of_workers_follows_the_cpu_set) {
    CHECK(default_num_workers() >= 1 && default_num_workers() <= static_cast<uint32_t>(num_own_cpus()));
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    CHECK_EQ(default_num_workers(), 1);
    use_the_library();
}

TEST(pinning_spreads_the_workers_and_leaves_other_threads_alone) {
    const int count = num_own_cpus();
    const Scheduler scheduler(count, TUTTI_SCHEDULER_PIN_WORKERS);
    std::vector<cpu_set_t> pins(count);
    Counter arrived{0};
    for (cpu_set_t &pin : pins) {
        spawn(scheduler, [&] {
            pin = own_cpus();
            ++arrived;
            until([&] { return arrived == count; });
        });
    }
    CHECK_OK(drain(scheduler));
    cpu_set_t all{};
    for (const cpu_set_t &pin : pins) {
        CHECK_EQ(CPU_COUNT(&pin), 1);
        CPU_OR(&all, &all, &pin);
    }
    const cpu_set_t host = own_cpus();
    CHECK(CPU_COUNT(&host) == count && CPU_EQUAL(&all, &host));

    const Scheduler single(1, TUTTI_SCHEDULER_PIN_WORKERS);
    CHECK_OK(outcome(spawn(single, [&] {
        return tutti_task_wait(spawn(single, [&] { CHECK_EQ(num_own_cpus(), count); }), AN_HOUR);
    })));
}

TEST(threads_that_are_idle_or_waiting_never_wake) {
    const Scheduler scheduler(4);
    const Runtime pulling(Way::Pull, 2);
    const tutti_task gate = create();
    spawn(scheduler, [gate] { return outcome(gate); });
    spawn(scheduler, [gate] { return tutti_task_wait(gate, AN_HOUR); });
    spawn(pulling, [gate] { return outcome(gate); });
    const Thread waiters[] = {Thread([&] { CHECK_OK(drain(scheduler)); }),
                              Thread([&] { CHECK_OK(tutti_barrier_wait(Barrier({gate}), TUTTI_FOREVER)); })};
    // A timer with a shorter period, or any spinning, would make this last for ever.
    until_others_sleep(250'000);
    start(scheduler, gate);
}

TEST(signal_masks_and_handlers_stay_as_the_host_set_them) {
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &mask, nullptr), 0);
    const auto signals = [] {
        std::string state;
        for (int number = 1; number < 32; ++number) {
            struct sigaction action{};
            sigaction(number, nullptr, &action);
            state += std::to_string(reinterpret_cast<uintptr_t>(action.sa_handler)) + " ";
        }
        return state + thread_status(gettid(), "SigBlk");
    };
    const std::string before = signals();
    const Scheduler scheduler;
    use_the_library();
    CHECK_EQ(signals(), before);
}

TEST(every_thread_has_its_name_as_soon_as_it_exists) {
    skip_if_emulated("qemu has a thread of its own");
    const auto names = [] {
        std::string all;
        for (const int thread : threads()) {
            all += thread == getpid() ? "" : thread_status(thread, "Name") + " ";
        }
        return all;
    };
    CHECK_EQ(setenv("TUTTI_WATCHDOG", "3600", 1), 0);
    const Scheduler scheduler(2);
    CHECK_EQ(names(), "tutti-watchdog tutti-worker-0 tutti-worker-1 ");
    const tutti_task never = create();
    const size_t before = threads().size();
    // A wait that is preempted until its time is up never blocks, and so starts no spare.
    while (threads().size() == before) {
        CHECK_OK(
            outcome(spawn(scheduler, [&] { CHECK_STATUS(tutti_task_wait(never, BRIEFLY), TUTTI_TIMEOUT); })));
    }
    CHECK_CONTAINS(names(), "tutti-spare-2");
}

TEST(workers_take_none_of_the_hosts_signals) {
    const Scheduler scheduler;
    until_others_sleep();
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGTERM);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &mask, nullptr), 0);
    CHECK_EQ(kill(getpid(), SIGTERM), 0);
    CHECK_OK(outcome(spawn_plain(scheduler, succeed)));
    int received = 0;
    CHECK(sigwait(&mask, &received) == 0 && received == SIGTERM);
}

TEST(a_signal_does_not_cut_a_wait_short) {
    static Counter handled;
    struct sigaction action{};
    action.sa_handler = [](int) { ++handled; };
    CHECK_EQ(sigaction(SIGUSR1, &action, nullptr), 0);
    const Scheduler scheduler;
    const tutti_task task = create();
    const Thread waiter([task] { CHECK_OK(tutti_task_wait(task, AN_HOUR)); });
    waiter.until_asleep();
    CHECK_EQ(pthread_kill(waiter.id(), SIGUSR1), 0);
    until([] { return handled == 1; });
    waiter.until_asleep();
    start(scheduler, task);
}

TEST(a_forked_child_is_refused_what_it_inherited_and_starts_afresh) {
    const Scheduler scheduler(5);
    const Barrier barrier;
    const tutti_task unspawned = create(), ended = spawn_plain(scheduler, nullptr);
    const auto start_afresh = [&] {
        use_the_library();
        CHECK_ERROR(tutti_spawn(scheduler, succeed, nullptr, nullptr, 0, nullptr, nullptr),
                    TUTTI_INVALID_HANDLE, "fork");
        CHECK_STATUS(drain(scheduler), TUTTI_INVALID_HANDLE);
        CHECK_STATUS(tutti_scheduler_destroy(scheduler), TUTTI_INVALID_HANDLE);
        CHECK_STATUS(tutti_barrier_wait(barrier, TUTTI_FOREVER), TUTTI_INVALID_HANDLE);
        CHECK_ERROR(outcome(unspawned), TUTTI_INVALID_HANDLE, "fork");
        CHECK_STATUS(outcome(ended), TUTTI_INVALID_HANDLE);
    };
    until_others_sleep();
    const auto child = [&] { return start_afresh(), exit_status_of(start_afresh); };
    CHECK_EQ(exit_status_of(child), 0);
    start(scheduler, unspawned);
    CHECK_OK(drain(scheduler));
}

TEST(a_child_forked_by_a_task_starts_afresh) {
    const auto body = [](tutti_context *context) {
        return exit_status_of([task = task_of(context)] {
            CHECK_STATUS(outcome(task), TUTTI_INVALID_HANDLE);
            use_the_library();
        });
    };
    const Scheduler scheduler(1);
    const tutti_task gate = create(), task = spawn(scheduler, body, {gate});
    start(scheduler, gate);
    CHECK_OK(outcome(task));
}

TEST(a_fork_while_other_threads_use_the_library_leaves_no_lock_held) {
#ifdef __SANITIZE_ADDRESS__
    SKIP("AddressSanitizer's own locks do not survive such a fork");
#endif
    std::atomic<bool> done{false};
    const Thread busy([&] {
        while (!done) {
            use_the_library();
        }
    });
    for (int round = 0; round < 50; ++round) {
        CHECK_EQ(exit_status_of([] { use_the_library(); }), 0);
    }
    done = true;
}

TEST(the_library_works_before_main) {
    const auto run_again = [] {
        setenv(BEFORE_MAIN, "1", 1);
        return execl("/proc/self/exe", "test_tasks", "--list", nullptr);
    };
    CHECK_EQ(exit_status_of(run_again), 42);
}

TEST(the_library_works_in_exit_handlers) {
    static Scheduler *from_main;
    const auto run = [] {
        std::atexit([] {
            use_the_library();
            CHECK_OK(outcome(spawn_plain(*from_main, succeed)));
            from_main->destroy();
            _exit(42);
        });
        from_main = new Scheduler();
        spawn_plain(*from_main, succeed);
        use_the_library();
        std::exit(0);
    };
    CHECK_EQ(exit_status_of(run), 42);
}

TEST(the_library_works_while_a_thread_exits) {
    static Counter uses;
    use_the_library();
    // A key made after the library's own has its destructor called after theirs.
    pthread_key_t key{};
    CHECK_EQ(pthread_key_create(&key, [](void *) { use_the_library(), ++uses; }), 0);
    Thread([key] {
        use_the_library();
        pthread_setspecific(key, &uses);
    }).join();
    CHECK_EQ(uses, 1);
}

TEST(the_process_can_exit_with_tasks_running_and_waiting) {
    static tutti_scheduler *scheduler;
    CHECK_OK(tutti_scheduler_create(nullptr, &scheduler));
    spawn(scheduler, [] { return outcome(create()); });
    spawn(scheduler,
          [](tutti_context *context) { return tutti_context_continue_after(context, nullptr, nullptr, 0); });
    nap(2000);
}

TEST(asking_for_more_workers_than_fit_gives_a_status_and_leaves_no_thread) {
    const size_t before = threads().size();
    leave_room_for(72 * MIB);
    tutti_scheduler_options options{};
    options.struct_size = sizeof options;
    options.num_workers = 64;
    tutti_scheduler *scheduler = nullptr;
    CHECK_ERROR(tutti_scheduler_create(&options, &scheduler), TUTTI_OUT_OF_RESOURCES, "thread");
    until_thread_count(before);
    leave_room_for(RLIM_INFINITY);
    use_the_library();
}

TEST(a_wait_that_can_get_no_spare_thread_gives_a_status) {
    const Scheduler scheduler(1);
    const tutti_task gate = create();
    CHECK_OK(outcome(spawn(scheduler, [gate] {
        leave_room_for(4 * MIB);
        CHECK_ERROR(outcome(gate), TUTTI_OUT_OF_RESOURCES, "thread");
        leave_room_for(RLIM_INFINITY);
        CHECK_STATUS(tutti_task_wait(gate, BRIEFLY), TUTTI_TIMEOUT);
    })));
}

TEST(running_out_of_memory_refuses_a_spawn_and_loses_no_task) {
    const std::string long_name(4000, 'n');
    for (const Options &options : {Options(), Options("named", 1), Options(long_name.c_str())}) {
        const Scheduler scheduler(1);
        warm_up(scheduler);
        const tutti_task gate = create();
        Counter runs{0};
        const int accepted = fill_memory(scheduler, gate, runs, options);
        start(scheduler, gate);
        CHECK_OK(drain(scheduler));
        CHECK_EQ(runs, accepted);
        leave_room_for(RLIM_INFINITY);
    }
}

TEST(schedulers_with_few_tasks_each_do_not_use_up_a_limit_on_memory) {
    const Scheduler schedulers[] = {Scheduler(1), Scheduler(1), Scheduler(1),
                                    Scheduler(1), Scheduler(1), Scheduler(1)};
    for (const Scheduler &scheduler : schedulers) {
        warm_up(scheduler);
    }
    const Tasks many(500'000, spawn_plain(schedulers[0], succeed));
    leave_room_for(116 * MIB);
    for (const Scheduler &scheduler : schedulers) {
        // More than a thread has slots for.
        const tutti_task gate = spawn_deferred(scheduler);
        for (int i = 0; i < 1000; ++i) {
            spawn_plain(scheduler, succeed, nullptr, {gate});
        }
        CHECK_OK(tutti_task_complete(gate, 0, nullptr));
        CHECK_OK(drain(scheduler));
    }
    Barrier().add(many);
}

TEST(a_forked_child_needs_no_room_for_the_tasks_of_its_parent) {
    const Scheduler scheduler(1);
    const tutti_task gate = spawn_deferred(scheduler);
    for (int i = 0; i < 500'000; ++i) {
        spawn_plain(scheduler, succeed, nullptr, {gate});
    }
    leave_room_for(200 * MIB);
    CHECK_EQ(exit_status_of([] { return tutti_task_release(create()); }), 0);
    leave_room_for(RLIM_INFINITY);
    CHECK_OK(tutti_task_complete(gate, 0, nullptr));
}

TEST(tasks_that_fill_memory_can_still_be_explained_and_cancelled) {
    Scheduler scheduler(1);
    warm_up(scheduler);
    Counter runs{0};
    fill_memory(scheduler, create("gate"), runs);
    CHECK_ERROR(tutti_scheduler_wait(scheduler, 0), TUTTI_TIMEOUT, "'gate'");
    scheduler.destroy();
    CHECK_EQ(runs, 0);
}

TEST(a_space_that_fills_memory_can_still_be_destroyed) {
    tutti_space *space = nullptr;
    CHECK_OK(tutti_space_create("space", &space));
    leave_room_for(128 * MIB);
    tutti_task task = 0;
    for (int64_t key = 0; tutti_space_get_task(space, key, &task) == TUTTI_OK;) {
        ++key;
    }
    CHECK_CONTAINS(tutti_last_error(), "out of memory");
    CHECK_OK(tutti_space_destroy(space));
}

TEST(an_array_of_tasks_that_does_not_fit_in_memory_is_refused) {
    const Scheduler scheduler;
    const Tasks many(4'000'000, create());
    leave_room_for(16 * MIB);
    CHECK_STATUS(tutti_spawn(scheduler, must_not_run, nullptr, many.data(), many.size(), nullptr, nullptr),
                 TUTTI_OUT_OF_RESOURCES);
    CHECK_STATUS(tutti_barrier_add_tasks(Barrier(), many.data(), many.size()), TUTTI_OUT_OF_RESOURCES);
}

TEST(failures_that_fill_memory_refuse_spawns_until_they_are_cleared) {
    const Scheduler scheduler;
    const auto fail = [](void *, tutti_context *) { return 1; };
    CHECK_OK(outcome(spawn_plain(scheduler, succeed)));
    leave_room_for(100 * MIB);
    tutti_task last = 0;
    for (int i = 1; tutti_spawn(scheduler, fail, nullptr, nullptr, 0, nullptr, &last) == TUTTI_OK; ++i) {
        CHECK(i % 1000 != 0 || drain(scheduler) == TUTTI_TASK_FAILED);
    }
    CHECK_CONTAINS(tutti_last_error(), "tutti_scheduler_clear_failures");
    CHECK_STATUS(outcome(last), TUTTI_TASK_FAILED);
    drain(scheduler);
    CHECK_OK(tutti_scheduler_clear_failures(scheduler));
    leave_room_for(100 * MIB);
    CHECK_OK(outcome(spawn_plain(scheduler, succeed)));
}
