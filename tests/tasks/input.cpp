// Bad input: it gets a status and a message, changes nothing, and the scheduler goes on.
#include "support.hpp"

#include <cstddef>
#include <cstring>

// Programs that are already compiled rely on these.
static_assert(offsetof(tutti_scheduler_options, num_workers) == 4 &&
              offsetof(tutti_scheduler_options, flags) == 8 &&
              offsetof(tutti_scheduler_options, max_spare_threads) == 12);
static_assert(offsetof(tutti_task_options, priority) == 4 && offsetof(tutti_task_options, name) == 8 &&
              offsetof(tutti_task_options, drop) == 16 && offsetof(tutti_task_options, host_task) == 24 &&
              offsetof(tutti_task_options, flags) == 32 && offsetof(tutti_task_options, arg_size) == 36);
static_assert(offsetof(tutti_failure, status) == 4 && offsetof(tutti_failure, root) == 8 &&
              offsetof(tutti_failure, message) == 16 && offsetof(tutti_failure, root_status) == 24 &&
              offsetof(tutti_failure, code) == 28);

namespace {

/// What a program built against a later header passes.
template <class Struct> struct Grown {
    Struct known;
    unsigned char tail[16];

    Grown() {
        std::memset(static_cast<void *>(this), 0, sizeof *this);
        known.struct_size = sizeof *this;
    }
};

tutti_status try_spawn(tutti_scheduler *scheduler, const tutti_task_options &options) {
    static Counter calls;
    return tutti_spawn(scheduler, nullptr, &calls, nullptr, 0, &options, nullptr);
}

tutti_status try_create(const tutti_scheduler_options &options) {
    tutti_scheduler *scheduler = nullptr;
    const tutti_status status = tutti_scheduler_create(&options, &scheduler);
    CHECK_EQ(scheduler != nullptr, status == TUTTI_OK);
    return status == TUTTI_OK ? tutti_scheduler_destroy(scheduler) : status;
}

void check_all(tutti_status expected, std::initializer_list<tutti_status> statuses) {
    std::string wrong_at;
    for (const tutti_status &status : statuses) {
        wrong_at += status == expected ? "" : " " + std::to_string(&status - statuses.begin());
    }
    CHECK_EQ(wrong_at, "");
}

/// Passes `object` to every call that takes a scheduler, barrier, space or worker.
void check_object_is_refused(void *object, tutti_status expected) {
    auto *scheduler = static_cast<tutti_scheduler *>(object);
    auto *barrier = static_cast<tutti_barrier *>(object);
    auto *space = static_cast<tutti_space *>(object);
    auto *worker = static_cast<tutti_worker *>(object);
    tutti_worker *new_worker = nullptr;
    uint32_t small = 0;
    uint64_t large = 0;
    check_all(expected, {tutti_scheduler_destroy(scheduler),
                         tutti_scheduler_wait(scheduler, 0),
                         tutti_scheduler_get_num_workers(scheduler, &small),
                         tutti_scheduler_set_host(scheduler, nullptr),
                         tutti_scheduler_set_launch_callback(scheduler, nullptr),
                         tutti_scheduler_set_stop_callback(scheduler, nullptr),
                         tutti_scheduler_increase_num_active_tasks(scheduler),
                         tutti_scheduler_decrease_num_active_tasks(scheduler),
                         tutti_scheduler_get_num_active_tasks(scheduler, &large),
                         tutti_scheduler_get_failures(scheduler, nullptr, 0, nullptr),
                         tutti_scheduler_clear_failures(scheduler),
                         tutti_scheduler_spawn_task(scheduler, create()),
                         tutti_spawn(scheduler, must_not_run, nullptr, nullptr, 0, nullptr, &large),
                         tutti_barrier_destroy(barrier),
                         tutti_barrier_add_tasks(barrier, nullptr, 0),
                         tutti_barrier_add_count(barrier, 1),
                         tutti_barrier_notify(barrier),
                         tutti_barrier_wait(barrier, 0),
                         tutti_barrier_get_num_incomplete(barrier, &large),
                         tutti_space_destroy(space),
                         tutti_space_get_task(space, 0, &large),
                         tutti_space_wait(space, 0),
                         tutti_worker_create(scheduler, nullptr, &new_worker),
                         tutti_worker_destroy(worker),
                         tutti_worker_enqueue(worker),
                         tutti_worker_wait(worker, 0),
                         tutti_worker_get_task(worker, &large, nullptr),
                         tutti_worker_run_task(worker),
                         tutti_worker_task_cleanup(worker, 0, nullptr),
                         tutti_worker_continue_after(worker, nullptr, 0),
                         tutti_worker_stop(worker)});
    CHECK(small == 0 && large == 0 && new_worker == nullptr);
}

/// Passes `context` to every call that only its own body may make.
void check_requests_are_refused(tutti_context *context, tutti_status expected) {
    Counter drops{0};
    check_all(expected, {tutti_context_continue_after(context, nullptr, nullptr, 0),
                         tutti_context_defer(context), tutti_context_set_failure_reason(context, "reason"),
                         tutti_context_set_failure_payload(context, 0, &drops, count_call)});
    CHECK_EQ(drops, 0);
}

} // namespace

TEST(null_and_foreign_objects_are_refused) {
    check_object_is_refused(nullptr, TUTTI_INVALID_ARGUMENT);
    CHECK_CONTAINS(tutti_last_error(), "worker is NULL");
    uint64_t other_memory[8] = {};
    check_object_is_refused(other_memory, TUTTI_INVALID_HANDLE);
    const Barrier barrier;
    CHECK_ERROR(drain(reinterpret_cast<tutti_scheduler *>(static_cast<tutti_barrier *>(barrier))),
                TUTTI_INVALID_HANDLE, "not a scheduler");
}

TEST(null_outputs_and_arrays_are_refused) {
    const Scheduler scheduler;
    const Barrier barrier;
    tutti_space *space = nullptr;
    CHECK_OK(tutti_space_create(nullptr, &space));
    const tutti_task task = spawn_plain(scheduler, nullptr);
    check_all(TUTTI_INVALID_ARGUMENT,
              {tutti_scheduler_create(nullptr, nullptr), tutti_scheduler_get_num_workers(scheduler, nullptr),
               tutti_scheduler_get_num_active_tasks(scheduler, nullptr),
               tutti_scheduler_get_failures(scheduler, nullptr, 1, nullptr),
               tutti_spawn(scheduler, must_not_run, nullptr, nullptr, 1, nullptr, nullptr),
               tutti_spawn(scheduler, must_not_run, nullptr, &task, SIZE_MAX, nullptr, nullptr),
               tutti_task_create(nullptr), tutti_task_get_state(task, nullptr),
               tutti_task_get_name(task, nullptr, 1, nullptr), tutti_task_get_failure(task, nullptr),
               tutti_visit_failure_payload(0, nullptr, nullptr), tutti_barrier_create(nullptr),
               tutti_barrier_add_tasks(barrier, nullptr, 1),
               tutti_barrier_get_num_incomplete(barrier, nullptr), tutti_space_create("space", nullptr),
               tutti_space_get_task(space, 0, nullptr), tutti_worker_create(scheduler, nullptr, nullptr)});
    CHECK_OK(tutti_space_wait(space, 0));
    CHECK_OK(tutti_space_destroy(space));
    CHECK_OK(tutti_scheduler_wait(scheduler, 0));
}

TEST(handles_that_were_never_issued_are_refused) {
    const Scheduler scheduler;
    const Barrier barrier;
    const tutti_task real = create();
    Tasks forged = {0, 1, UINT64_MAX, reinterpret_cast<uintptr_t>(&barrier)};
    for (unsigned bit = 0; bit < 64; ++bit) {
        forged.push_back(real ^ uint64_t{1} << bit);
    }
    for (const tutti_task task : forged) {
        const tutti_task pair[] = {real, task};
        tutti_task_state state = 0;
        tutti_failure failure{};
        failure.struct_size = sizeof failure;
        check_all(TUTTI_INVALID_HANDLE,
                  {tutti_spawn(scheduler, must_not_run, nullptr, pair, 2, nullptr, nullptr),
                   tutti_barrier_add_tasks(barrier, pair, 2), tutti_task_queue_dependency(real, task),
                   tutti_task_queue_dependency(task, real), tutti_task_set_name(task, "name"),
                   tutti_task_set_body(task, nullptr, nullptr), tutti_task_set_drop(task, nullptr),
                   tutti_task_set_priority(task, 1), tutti_task_set_host(task, nullptr),
                   tutti_task_defer(task), tutti_scheduler_spawn_task(scheduler, task),
                   tutti_task_release(task), outcome(task), tutti_task_cancel(task),
                   tutti_task_complete(task, 0, nullptr), tutti_task_get_state(task, &state),
                   tutti_task_get_name(task, nullptr, 0, nullptr), tutti_task_get_failure(task, &failure)});
        CHECK_CONTAINS(tutti_last_error(), "not a task");
    }
    CHECK_OK(tutti_barrier_wait(barrier, 0));
    start(scheduler, real);
    CHECK_OK(drain(scheduler));
}

TEST(a_spawned_task_cannot_be_changed_or_spawned_again) {
    const Scheduler scheduler, other;
    Counter runs{0};
    const tutti_task gate = create(), task = create("once", count_run, &runs);
    CHECK_ERROR(tutti_task_queue_dependency(task, task), TUTTI_INVALID_ARGUMENT,
                "'once' cannot depend on itself");
    start(scheduler, task, {gate});
    const tutti_task plain = spawn_plain(scheduler, count_run, &runs, {gate});
    for (const tutti_task spawned : {plain, task}) {
        check_all(TUTTI_INVALID_STATE,
                  {tutti_task_set_name(spawned, "twice"), tutti_task_set_body(spawned, must_not_run, nullptr),
                   tutti_task_set_drop(spawned, count_call), tutti_task_set_priority(spawned, 1),
                   tutti_task_set_host(spawned, &runs), tutti_task_defer(spawned),
                   tutti_task_queue_dependency(spawned, create()),
                   tutti_scheduler_spawn_task(scheduler, spawned),
                   tutti_scheduler_spawn_task(other, spawned)});
    }
    CHECK_CONTAINS(tutti_last_error(), "'once'");
    CHECK_STATUS(tutti_task_release(plain), TUTTI_INVALID_HANDLE);
    CHECK_OK(tutti_task_release(task));
    CHECK_STATUS(tutti_task_release(task), TUTTI_INVALID_HANDLE);
    start(scheduler, gate);
    CHECK_OK(drain(scheduler));
    CHECK_EQ(runs, 2);
}

TEST(of_two_threads_that_spawn_one_task_one_succeeds) {
    const Scheduler scheduler;
    Counter runs{0}, accepted{0};
    Tasks tasks(20'000);
    for (tutti_task &task : tasks) {
        task = create(nullptr, count_run, &runs);
    }
    const auto spawn_all = [&] {
        for (const tutti_task task : tasks) {
            accepted += tutti_scheduler_spawn_task(scheduler, task) == TUTTI_OK;
        }
    };
    Thread other(spawn_all);
    spawn_all();
    other.join();
    CHECK_OK(drain(scheduler));
    CHECK(runs == 20'000 && accepted == 20'000);
}

TEST(only_its_own_body_can_change_a_context) {
    check_requests_are_refused(nullptr, TUTTI_INVALID_ARGUMENT);
    const Scheduler scheduler;
    CHECK_OK(outcome(spawn(scheduler, [&](tutti_context *context) {
        if (instance_of(context) > 0) {
            return;
        }
        const tutti_task task = task_of(context), none = 0;
        Thread([&] {
            CHECK(task_of(context) == task && scheduler_of(context) == scheduler &&
                  instance_of(context) == 0);
            check_requests_are_refused(context, TUTTI_INVALID_STATE);
        }).join();
        tutti_task unwritten = 0;
        check_all(TUTTI_INVALID_ARGUMENT,
                  {tutti_context_get_task(nullptr, &unwritten), tutti_context_get_task(context, nullptr),
                   tutti_context_get_scheduler(context, nullptr),
                   tutti_context_get_instance(context, nullptr),
                   tutti_context_set_failure_reason(context, nullptr),
                   tutti_context_continue_after(context, must_not_run, nullptr, 1),
                   tutti_context_continue_after(context, must_not_run, &task, 1)});
        CHECK_STATUS(tutti_context_continue_after(context, must_not_run, &none, 1), TUTTI_INVALID_HANDLE);
        CHECK_OK(tutti_context_continue_after(context, nullptr, nullptr, 0));
        CHECK_STATUS(tutti_context_continue_after(context, must_not_run, nullptr, 0), TUTTI_INVALID_STATE);
    })));
}

TEST(the_library_and_the_header_agree_on_the_sizes_of_structs) {
    const Scheduler scheduler;
    Grown<tutti_task_options> task;
    CHECK_OK(try_spawn(scheduler, task.known));
    task.tail[0] = 1;
    CHECK_ERROR(try_spawn(scheduler, task.known), TUTTI_INVALID_ARGUMENT,
                "the " + std::to_string(sizeof task.known) + " bytes");
    Grown<tutti_scheduler_options> options;
    CHECK_OK(try_create(options.known));
    options.tail[0] = 1;
    CHECK_ERROR(try_create(options.known), TUTTI_INVALID_ARGUMENT,
                "the " + std::to_string(sizeof options.known) + " bytes");
    Grown<tutti_failure> failure;
    const tutti_task failed = spawn_failing(scheduler, "failed", -1);
    CHECK_STATUS(outcome(failed), TUTTI_TASK_FAILED);
    failure.tail[0] = 1;
    CHECK_OK(tutti_task_get_failure(failed, &failure.known));
    CHECK(failure.known.struct_size == sizeof failure && failure.known.code == -1 && failure.tail[0] == 0);
}

TEST(shorter_structs_of_older_programs_work) {
    const Scheduler scheduler;
    Options task("task", 0, UINT32_MAX);
    task.struct_size = offsetof(tutti_task_options, flags);
    CHECK_OK(try_spawn(scheduler, task));
    tutti_scheduler_options options{};
    options.struct_size = offsetof(tutti_scheduler_options, flags);
    options.flags = UINT32_MAX;
    CHECK_OK(try_create(options));
    tutti_failure failure{offsetof(tutti_failure, root), -1, 77, nullptr, 0, 0};
    CHECK_OK(tutti_task_get_failure(spawn_plain(scheduler, nullptr), &failure));
    CHECK(failure.status == TUTTI_OK && failure.root == 77);
}

TEST(impossible_struct_sizes_are_refused) {
    const Scheduler scheduler;
    Options task;
    tutti_scheduler_options options{};
    tutti_failure failure{};
    for (const uint32_t size : {0U, 1U, 6U, 4100U, UINT32_MAX}) {
        task.struct_size = options.struct_size = failure.struct_size = size;
        CHECK_ERROR(try_spawn(scheduler, task), TUTTI_INVALID_ARGUMENT, "tutti_task_options.struct_size");
        CHECK_ERROR(try_create(options), TUTTI_INVALID_ARGUMENT, "tutti_scheduler_options.struct_size");
        CHECK_STATUS(tutti_task_get_failure(spawn_plain(scheduler, nullptr), &failure),
                     TUTTI_INVALID_ARGUMENT);
    }
}

TEST(unknown_flags_and_values_over_a_limit_are_refused) {
    for (const auto field : {&tutti_scheduler_options::num_workers, &tutti_scheduler_options::flags,
                             &tutti_scheduler_options::max_spare_threads}) {
        tutti_scheduler_options options{};
        options.struct_size = sizeof options;
        options.*field = 1U << 31U;
        CHECK_STATUS(try_create(options), TUTTI_INVALID_ARGUMENT);
    }
    const Scheduler scheduler;
    std::string name(65'535, 'n');
    CHECK_EQ(name_of(create(name.c_str())), name);
    name += 'n';
    CHECK_ERROR(tutti_task_set_name(create(), name.c_str()), TUTTI_INVALID_ARGUMENT, "65535");

    Options refused[] = {name.c_str(), {"flags", 0, 1U << 31U}, "large argument", "no argument"};
    refused[2].arg_size = TUTTI_MAX_ARG_SIZE + 1;
    refused[3].arg_size = 1;
    for (Options &options : refused) {
        options.drop = [](void *) { must_not_run(nullptr, nullptr); };
        tutti_task task = 0;
        void *arg = options.arg_size == 1 ? nullptr : name.data();
        CHECK_STATUS(tutti_spawn(scheduler, must_not_run, arg, nullptr, 0, &options, &task),
                     TUTTI_INVALID_ARGUMENT);
        CHECK_EQ(task, 0);
    }
    CHECK_EQ(num_active(scheduler), 1);
    CHECK_STATUS(tutti_barrier_add_count(Barrier({}, 1), UINT64_MAX), TUTTI_INVALID_ARGUMENT);
}

TEST(the_last_error_is_per_thread_and_lasts_until_the_next) {
    CHECK_EQ(tutti_last_error(), "");
    CHECK_STATUS(tutti_task_create(nullptr), TUTTI_INVALID_ARGUMENT);
    const char *message = tutti_last_error();
    Thread([] {
        CHECK_EQ(tutti_last_error(), "");
        CHECK_STATUS(outcome(0), TUTTI_INVALID_HANDLE);
    }).join();
    CHECK_OK(outcome(spawn_plain(Scheduler(), succeed)));
    CHECK(tutti_last_error() == message);
    CHECK_CONTAINS(message, "NULL");
}

TEST(every_status_has_its_name) {
#define NAMED(status) std::pair<tutti_status, const char *>(status, #status)
    for (const auto &[status, name] :
         {NAMED(TUTTI_OK), NAMED(TUTTI_INVALID_ARGUMENT), NAMED(TUTTI_INVALID_HANDLE),
          NAMED(TUTTI_INVALID_STATE), NAMED(TUTTI_TIMEOUT), NAMED(TUTTI_TASK_FAILED),
          NAMED(TUTTI_DEPENDENCY_FAILED), NAMED(TUTTI_CANCELLED), NAMED(TUTTI_DEADLOCK),
          NAMED(TUTTI_OUT_OF_RESOURCES), NAMED(TUTTI_INTERNAL_ERROR), NAMED(TUTTI_UNSUPPORTED),
          NAMED(TUTTI_DEVICE_ERROR)}) {
        CHECK_EQ(tutti_status_name(status), name);
    }
    CHECK_CONTAINS(tutti_status_name(-1), "unknown");
    CHECK_EQ(tutti_version(), PROJECT_VERSION);
}

TEST(a_closure_is_set_whole_or_not_at_all) {
    const Scheduler scheduler;
    Counter calls{0};
    Counter *pointer = &calls;
    const auto drop = [](void *copy) { count_call(*static_cast<Counter **>(copy)); };
    const auto body = [](void *copy, tutti_context *) {
        return count_run(*static_cast<Counter **>(copy), nullptr);
    };
    void *arg = static_cast<void *>(&pointer);
    const tutti_task task = create();
    CHECK_STATUS(tutti_task_set_closure(task, body, arg, TUTTI_MAX_ARG_SIZE + 1, drop),
                 TUTTI_INVALID_ARGUMENT);
    CHECK_OK(tutti_task_set_closure(task, body, arg, sizeof(void *), drop));
    CHECK_STATUS(tutti_task_set_closure(task, must_not_run, nullptr, 0, nullptr), TUTTI_INVALID_STATE);
    pointer = nullptr;
    start(scheduler, task);
    CHECK_OK(outcome(task));
    CHECK_EQ(calls, 2);
}
