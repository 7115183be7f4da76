// What a body finds on its thread, and what it may do to it.
#include "tasks/support.hpp"

#include <dlfcn.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <cstdlib>

namespace {

constexpr size_t MIB = size_t{1} << 20U;

/// The C library and the arithmetic must agree, since they may use different registers.
void check_rounding(int mode) {
    volatile float one = 1, tiny = 1e-10F;
    CHECK_EQ(std::fegetround(), mode);
    CHECK_EQ(one + tiny > 1, mode == FE_UPWARD);
    CHECK_EQ(one - tiny < 1, mode == FE_DOWNWARD);
}

void block(int signal, int how = SIG_BLOCK) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    CHECK_EQ(pthread_sigmask(how, &set, nullptr), 0);
}

bool is_blocked(int signal) {
    sigset_t set;
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, nullptr, &set), 0);
    return sigismember(&set, signal) == 1;
}

int num_own_cpus() {
    cpu_set_t cpus;
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    return CPU_COUNT(&cpus);
}

size_t stack_left() {
    pthread_attr_t attributes;
    void *base = nullptr;
    size_t size = 0;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    CHECK_EQ(pthread_attr_getstack(&attributes, &base, &size), 0);
    pthread_attr_destroy(&attributes);
    return static_cast<size_t>(static_cast<char *>(__builtin_frame_address(0)) - static_cast<char *>(base));
}

/// Nests tasks with large frames until a wait has had to leave one to another thread.
void check_stack_at_every_depth(tutti_scheduler *scheduler, size_t bytes, int depth = 0) {
    const tutti_task task = spawn(scheduler, [=] {
        volatile char frame[MIB / 4];
        frame[0] = 0;
        CHECK(stack_left() + sizeof frame + MIB / 16 >= bytes);
        if (depth < 40) {
            check_stack_at_every_depth(scheduler, bytes, depth + 1);
        }
        return frame[0];
    });
    CHECK_OK(outcome(task));
}

tutti_scheduler_options one_worker() {
    tutti_scheduler_options options{};
    options.struct_size = sizeof options;
    options.num_workers = 1;
    return options;
}

[[noreturn]] int32_t end_thread(void *, tutti_context *) { pthread_exit(nullptr); }

} // namespace

TEST(every_body_starts_in_the_floating_point_mode_of_the_schedulers_creator) {
    std::fesetround(FE_DOWNWARD);
    const Scheduler scheduler(1);
    std::fesetround(FE_TONEAREST);
    const auto untidy = [] {
        check_rounding(FE_DOWNWARD);
        std::fesetround(FE_UPWARD);
    };
    CHECK_OK(outcome(spawn(scheduler, untidy, {spawn(scheduler, untidy)})));
    // One wait runs the task on its own stack, and the other leaves it to a spare.
    for (const uint64_t timeout : {uint64_t{TUTTI_FOREVER}, AN_HOUR}) {
        CHECK_OK(outcome(spawn(scheduler, [&] {
            untidy();
            CHECK_OK(tutti_task_wait(spawn(scheduler, [] { check_rounding(FE_DOWNWARD); }), timeout));
            check_rounding(FE_UPWARD);
        })));
    }
    CHECK_OK(outcome(spawn(scheduler, [&] {
        const Group group(scheduler);
        untidy();
        // Enough of them that some are lazy.
        for (int i = 0; i < 1000; ++i) {
            group.run(untidy);
        }
        CHECK_OK(group.wait());
    })));
    check_rounding(FE_TONEAREST);
}

TEST(the_start_hook_may_choose_another_floating_point_mode) {
    tutti_scheduler_options options = one_worker();
    options.on_thread_start = [](void *, uint32_t) { std::fesetround(FE_UPWARD); };
    tutti_scheduler *scheduler = nullptr;
    CHECK_OK(tutti_scheduler_create(&options, &scheduler));
    const tutti_task untidy = spawn(scheduler, [] { std::fesetround(FE_DOWNWARD); });
    CHECK_OK(outcome(spawn(scheduler, [] { check_rounding(FE_UPWARD); }, {untidy})));
    CHECK_OK(tutti_scheduler_destroy(scheduler));
}

TEST(workers_get_all_cpus_although_openmp_has_bound_the_main_thread) {
    const int all = num_own_cpus();
    uint32_t unbound = 0, workers = 0;
    CHECK_OK(tutti_scheduler_get_num_workers(Scheduler(0), &unbound));
    CHECK_EQ(setenv("OMP_PROC_BIND", "true", 1), 0);
    if (all < 2 || dlopen("libgomp.so.1", RTLD_NOW | RTLD_LOCAL) == nullptr) {
        SKIP("it needs two CPUs and libgomp");
    }
    CHECK_EQ(num_own_cpus(), 1);
    const Scheduler scheduler(0);
    CHECK_OK(tutti_scheduler_get_num_workers(scheduler, &workers));
    CHECK_EQ(workers, unbound);
    CHECK_OK(outcome(spawn(scheduler, [&] { CHECK_EQ(num_own_cpus(), all); })));
    CHECK_EQ(num_own_cpus(), 1);
}

TEST(a_body_has_the_stack_of_a_new_thread_however_deep_it_is_nested) {
    pthread_attr_t attributes;
    CHECK_EQ(pthread_attr_init(&attributes), 0);
    CHECK_EQ(pthread_attr_setstacksize(&attributes, 24 * MIB), 0);
    CHECK_EQ(pthread_setattr_default_np(&attributes), 0);
    check_stack_at_every_depth(Scheduler(1), 24 * MIB);
}

TEST(a_scheduler_can_be_given_larger_stacks) {
    tutti_scheduler_options options = one_worker();
    tutti_scheduler *scheduler = nullptr;
    options.stack_bytes = uint64_t{1} << 41U;
    CHECK_ERROR(tutti_scheduler_create(&options, &scheduler), TUTTI_INVALID_ARGUMENT, "stack");
    options.stack_bytes = 100 * MIB + 1;
    CHECK_OK(tutti_scheduler_create(&options, &scheduler));
    check_stack_at_every_depth(scheduler, 100 * MIB);
    CHECK_OK(tutti_scheduler_destroy(scheduler));
}

TEST(a_body_that_ends_its_thread_fails_and_the_worker_goes_on) {
    const Scheduler scheduler(1);
    for (int round = 0; round < 3; ++round) {
        const tutti_task task = spawn_plain(scheduler, end_thread);
        CHECK_ERROR(outcome(task), TUTTI_TASK_FAILED, "pthread_exit");
        CHECK_STATUS(outcome(spawn_plain(scheduler, must_not_run, nullptr, {task})), TUTTI_DEPENDENCY_FAILED);
    }
    CHECK_OK(outcome(spawn(scheduler, [&] {
        CHECK_ERROR(outcome(spawn_plain(scheduler, end_thread)), TUTTI_TASK_FAILED, "pthread_exit");
    })));
}

TEST(a_body_keeps_its_own_reason_with_the_code_of_an_ended_thread) {
    const Scheduler scheduler(1);
    const auto fail = [](void *, tutti_context *context) -> int32_t {
        CHECK_OK(tutti_context_set_failure_reason(context, "out of paper"));
        return INT32_MIN;
    };
    CHECK_ERROR(outcome(spawn_plain(scheduler, fail)), TUTTI_TASK_FAILED, "out of paper");
}

TEST(a_body_whose_thread_is_cancelled_fails) {
    const Scheduler scheduler(1);
    const auto cancel = [] {
        pthread_cancel(pthread_self());
        pause();
    };
    CHECK_ERROR(outcome(spawn(scheduler, cancel)), TUTTI_TASK_FAILED, "cancelled");
    CHECK_OK(outcome(spawn(scheduler, [] { nap(); })));
}

TEST(hooks_drop_functions_and_loops_may_end_their_thread) {
    tutti_scheduler_options options = one_worker();
    options.on_thread_start = options.on_thread_end = [](void *, uint32_t) { pthread_exit(nullptr); };
    tutti_scheduler *scheduler = nullptr;
    CHECK_OK(tutti_scheduler_create(&options, &scheduler));
    Options dropping;
    dropping.drop = [](void *) { pthread_exit(nullptr); };
    CHECK_OK(outcome(spawn_plain(scheduler, succeed, nullptr, {}, &dropping)));
    CHECK_OK(outcome(spawn(scheduler, [&] {
        const auto piece = [](size_t, size_t) -> int32_t { pthread_exit(nullptr); };
        CHECK_ERROR(parallel_for(scheduler, 0, 100, piece), TUTTI_TASK_FAILED, "pthread_exit");
    })));
    CHECK_OK(tutti_scheduler_destroy(scheduler));
}

TEST(a_scheduler_that_is_destroyed_later_finishes_its_tasks_and_leaves_no_thread) {
    const size_t before = threads().size();
    tutti_scheduler *scheduler = nullptr;
    CHECK_OK(tutti_scheduler_create(nullptr, &scheduler));
    Counter runs{0};
    spawn(scheduler, [&](tutti_context *context) {
        CHECK_OK(tutti_scheduler_destroy_later(scheduler));
        nap(2000);
        spawn_plain(scheduler_of(context), count_run, &runs);
    });
    until_thread_count(before);
    CHECK_EQ(runs, 1);
}

TEST(a_scheduler_is_destroyed_once_however_many_ask) {
    const size_t before = threads().size();
    for (const bool host_asks : {false, true}) {
        Counter drops{0};
        tutti_scheduler_options options = one_worker();
        options.thread_arg = &drops;
        options.thread_drop = [](void *count) { ++*static_cast<Counter *>(count); };
        tutti_scheduler *scheduler = nullptr;
        CHECK_OK(tutti_scheduler_create(&options, &scheduler));
        spawn(scheduler, [&] {
            // The host's count goes when it begins to destroy.
            for (uint64_t active = 2; host_asks && active == 2; nap()) {
                CHECK_OK(tutti_scheduler_get_num_active_tasks(scheduler, &active));
            }
            CHECK_OK(tutti_scheduler_destroy_later(scheduler));
            CHECK_OK(tutti_scheduler_destroy_later(scheduler));
            nap(20000);
        });
        if (host_asks) {
            CHECK_OK(tutti_scheduler_destroy(scheduler));
        }
        until_thread_count(before);
        CHECK_EQ(drops, 1);
    }
}

TEST(a_bodys_child_process_takes_sigterm) {
    const auto start_and_stop = [] {
        pid_t child = 0;
        const char *command[] = {"sleep", "1000", nullptr};
        CHECK_EQ(posix_spawnp(&child, "sleep", nullptr, nullptr, const_cast<char **>(command), environ), 0);
        int status = 0;
        CHECK(kill(child, SIGTERM) == 0 && waitpid(child, &status, 0) == child);
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    };
    const Scheduler scheduler(1);
    CHECK_OK(outcome(spawn(scheduler, start_and_stop)));
    until_others_sleep();
    CHECK_OK(outcome(
        spawn(scheduler, [&] { return tutti_task_wait(spawn(scheduler, start_and_stop), AN_HOUR); })));
}

TEST(a_busy_worker_leaves_the_host_the_signals_that_it_blocks) {
    block(SIGUSR1);
    const Scheduler scheduler(1);
    block(SIGUSR1, SIG_UNBLOCK);
    block(SIGTERM);
    const Plug busy(scheduler);
    CHECK_EQ(kill(getpid(), SIGTERM), 0);
    sigset_t set;
    sigfillset(&set);
    int received = 0;
    CHECK(sigwait(&set, &received) == 0 && received == SIGTERM);
    spawn(scheduler, [] { CHECK(is_blocked(SIGUSR1) && is_blocked(SIGTERM) && !is_blocked(SIGINT)); });
}

TEST(a_signal_that_the_start_hook_unblocks_reaches_a_sleeping_worker) {
    static pthread_t worker;
    static Counter handled;
    std::signal(SIGUSR2, [](int) { ++handled; });
    tutti_scheduler_options options = one_worker();
    options.on_thread_start = [](void *, uint32_t) { worker = pthread_self(), block(SIGUSR2, SIG_UNBLOCK); };
    tutti_scheduler *scheduler = nullptr;
    CHECK_OK(tutti_scheduler_create(&options, &scheduler));
    CHECK_OK(outcome(spawn_plain(scheduler, succeed)));
    until_others_sleep();
    CHECK_EQ(pthread_kill(worker, SIGUSR2), 0);
    until([] { return handled == 1; });
    CHECK_OK(tutti_scheduler_destroy(scheduler));
}

TEST(a_plugin_may_wait_for_tasks_while_it_is_loaded_and_unloaded) {
    const size_t before = threads().size();
    void *plugin = dlopen(std::getenv("PLUGIN"), RTLD_NOW);
    CHECK(plugin != nullptr);
    CHECK_EQ(reinterpret_cast<int (*)()>(dlsym(plugin, "tasks_run"))(), 33);
    CHECK_EQ(dlclose(plugin), 0);
    until_thread_count(before);
}
