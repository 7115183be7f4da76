// Tutti: a task runtime for CPUs and GPUs. The "host" is the program that uses it.
//
// Generated from src/ffi by `./dev header`. Do not edit.
//
// These rules hold for every call, unless its comment says otherwise.
//
// Errors:
//
// - A call that can fail returns a `tutti_status` and leaves a message for `tutti_last_error`. A refused call
//   changes nothing, keeps nothing and calls no drop function. Outputs are written only on success.
// - Any call can give `TUTTI_INVALID_ARGUMENT` for a NULL that is not allowed, an unknown flag or constant,
//   or a value out of range; `TUTTI_INVALID_HANDLE` for a task or object that is not one;
//   `TUTTI_OUT_OF_RESOURCES`; and `TUTTI_INTERNAL_ERROR`.
// - A call that gives a scheduler work, as through a stream, copy engine or compiler, gives
//   `TUTTI_INVALID_STATE` once that scheduler has stopped or been destroyed.
// - A call that uses a device can give `TUTTI_DEVICE_ERROR`, and `TUTTI_UNSUPPORTED` if it is only declared.
// - A wait can give `TUTTI_TIMEOUT` and the failure of what it waits for. Inside a body it can also give
//   `TUTTI_DEADLOCK`. Timeouts are in nanoseconds: 0 polls, and `TUTTI_FOREVER` never expires.
//
// Ownership:
//
// - An object that a call writes to an output is the caller's, who passes it once to its type's `_destroy`.
//   An object that is "lent" is good for as long as the comment says, and is not destroyed.
// - Objects keep alive what they use. So they may be destroyed in any order, on any thread, while work that
//   uses them is in flight. Destroying ends the pointer: no other call may have it then or later, except a
//   wait that has already blocked.
// - A task is a number and not an object. It is safe to use however long ago it ended.
// - Strings, C arrays and structs that are passed in are copied. A C array may be NULL if it is empty.
// - A `void *` for a function of the host's is only passed on. What it points to stays the host's.
// - After `fork`, what the child inherited gives `TUTTI_INVALID_HANDLE`, and new objects work.
//
// Threads:
//
// - Any thread may call, at any time, also with an object that other threads are using. A signal handler
//   may not.
// - No lock is held during a function of the host's, such as a body or a callback, so it may call too. It must
//   not throw or jump out. If it calls `pthread_exit`, it counts as having failed, and the thread goes on.
//
// Structs:
//
// - Set a struct's `struct_size` to its `sizeof`, also in one that a call fills in, and zero the rest:
//   `tutti_task_options options = {.struct_size = sizeof options};`.
// - In options, a zero field means the default, and NULL for the struct means all defaults.
// - A call that lists things writes up to `capacity` of them to `out`, and how many there are to `out_count`
//   unless that is NULL. With a capacity of 0, `out` may be NULL.
//
// Compatibility:
//
// - A program that works with one release works with every later one, recompiled or not. No function, type,
//   field or constant is removed or changed.
// - Later releases may add functions, constants, and fields at the end of a struct that has `struct_size`.
//   Take a status that you do not know as a failure.
// - An older library takes a newer struct if the fields that it does not know are zero. It zeroes them in a
//   struct that it fills in.
// - The text of messages is for people, and may change.

#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Named before their sections.
struct tutti_access;
struct tutti_context;
struct tutti_placement;

// ---- Version ----------------------------------------------------------------------------------------------

// The version of this header.
#define TUTTI_VERSION_MAJOR 0
#define TUTTI_VERSION_MINOR 2
#define TUTTI_VERSION_PATCH 0

// The version of the library that is loaded, as "major.minor.patch". It lasts as long as the process.
const char *tutti_version(void);

// ---- Statuses ---------------------------------------------------------------------------------------------

// What every call that can fail returns. Anything but `TUTTI_OK` leaves a message for `tutti_last_error`.
typedef int32_t tutti_status;

// The call did what was asked.
#define TUTTI_OK 0

// An argument is NULL, out of range or inconsistent. Fix it.
#define TUTTI_INVALID_ARGUMENT 1

// A handle or pointer is not one that the library gave to this process.
#define TUTTI_INVALID_HANDLE 2

// The object is not in a state that allows the call.
#define TUTTI_INVALID_STATE 3

// A wait ran out of time and may be repeated. The message names what is missing.
#define TUTTI_TIMEOUT 4

// The task's own work failed.
#define TUTTI_TASK_FAILED 5

// The task was skipped. The message names the task that first failed.
#define TUTTI_DEPENDENCY_FAILED 6

// The task, or one that it depends on, was cancelled; or what was waited for will never come.
#define TUTTI_CANCELLED 7

// Tasks wait for one another. The message names the cycle.
#define TUTTI_DEADLOCK 8

// Memory, threads or a limit ran out. The call may succeed later.
#define TUTTI_OUT_OF_RESOURCES 9

// A fault in the library. Please report it with its message.
#define TUTTI_INTERNAL_ERROR 10

// This machine, driver or device cannot do that. The message says what is missing.
#define TUTTI_UNSUPPORTED 11

// A device or its driver failed. The message has the driver's error.
#define TUTTI_DEVICE_ERROR 12

// A kernel does not compile. The message has the compiler's own.
#define TUTTI_COMPILE_FAILED 13

// A timeout that never expires.
#define TUTTI_FOREVER UINT64_MAX

// The message of the calling thread's last failing call, in UTF-8; empty if there was none. Never NULL.
//
// It lasts until that thread's next failing call. A timeout's message describes the tasks as they are
// when it is first read.
const char *tutti_last_error(void);

// The name of a status, such as "TUTTI_TIMEOUT". It is never NULL, and lasts as long as the process.
const char *tutti_status_name(tutti_status status);

// ---- Common types -----------------------------------------------------------------------------------------

// A task. 0 is never one. A handle is safe to use however long ago its task ended.
typedef uint64_t tutti_task;

// A task's body. Returning anything but 0 fails the task.
typedef int32_t (*tutti_task_fn)(void *arg, struct tutti_context *context);

// Disposes of something that the host gave to the library.
typedef void (*tutti_drop_fn)(void *arg);

// A body's view of its task, lent until the body returns. Any thread may make the calls that take it as
// `const`. The others are for the body's own thread, and give `TUTTI_INVALID_STATE` on another.
typedef struct tutti_context tutti_context;

// ---- Schedulers -------------------------------------------------------------------------------------------

// Runs tasks, on workers of its own or on the host's.
typedef struct tutti_scheduler tutti_scheduler;

// Every task goes to the host's workers, and the scheduler starts no worker of its own for them.
#define TUTTI_SCHEDULER_HOST_WORKERS_ONLY 1U

// Pin the workers, in order, to the CPUs that the creating thread may use.
#define TUTTI_SCHEDULER_PIN_WORKERS 2U

// Called on one of a scheduler's own threads, with its `tutti_scheduler_get_worker_index`. It must not wait for that
// scheduler's tasks.
typedef void (*tutti_thread_fn)(void *arg, uint32_t worker_index);

// For `tutti_scheduler_create`.
typedef struct tutti_scheduler_options {
    uint32_t struct_size;
    // 0 means as many as the CPU set and the CPU quota allow.
    uint32_t num_workers;
    // Any of `TUTTI_SCHEDULER_*`.
    uint32_t flags;
    // How many tasks may be blocked in waits at once, each replaced by a spare thread. 0 means 256.
    uint32_t max_spare_threads;
    // Called on each worker and each spare thread before its first task.
    tutti_thread_fn on_thread_start;
    // Called on each after its last task, while the scheduler is being destroyed.
    tutti_thread_fn on_thread_end;
    // What those two get.
    void *thread_arg;
    // Called with `thread_arg` once the threads are gone, if the scheduler was created.
    tutti_drop_fn thread_drop;
    // The least stack that a body has on those threads. It is never less than a new `pthread`'s, or than 4 MiB.
    uint64_t stack_bytes;
} tutti_scheduler_options;

// Tells the host that a task has been assigned to one of its workers.
typedef void (*tutti_launch_fn)(void *host_scheduler, void *host_task, void *host_worker);

// Tells the host that the scheduler has stopped.
typedef void (*tutti_stop_fn)(void *host_scheduler);

// Creates a scheduler and starts its workers. It has one active count, held for the host.
//
// `TUTTI_OUT_OF_RESOURCES` if a thread cannot be started; none is then left running.
tutti_status tutti_scheduler_create(const tutti_scheduler_options *options, tutti_scheduler **out);

// Finishes all that can run, cancels what still awaits an unspawned task, an outside completion or an
// absent host worker, stops the scheduler and joins its threads. Failed tasks do not make it fail.
//
// `TUTTI_INVALID_STATE` from one of the scheduler's own tasks or callbacks, which can use
// `tutti_scheduler_destroy_later`.
tutti_status tutti_scheduler_destroy(tutti_scheduler *scheduler);

// Has a thread of the library's call `tutti_scheduler_destroy`, and returns at once. From then on only the scheduler's
// own tasks and callbacks may use the pointer. One of them may make this call.
//
// `TUTTI_OUT_OF_RESOURCES` if that thread cannot be started.
tutti_status tutti_scheduler_destroy_later(tutti_scheduler *scheduler);

// Waits until every spawned task has ended. The scheduler stays usable.
//
// Gives the first root cause among the failures since the last such report, and marks them all
// reported. A failure or deadlock goes before a skipped task, and that before a cancellation.
// `TUTTI_INVALID_STATE` from one of the scheduler's own tasks or callbacks.
tutti_status tutti_scheduler_wait(tutti_scheduler *scheduler, uint64_t timeout_ns);

// How many workers of its own the scheduler runs at once.
tutti_status tutti_scheduler_get_num_workers(const tutti_scheduler *scheduler, uint32_t *out);

// A small number that the calling thread keeps, and that no other living thread has in this scheduler. The workers have
// those below their number. Spare threads, and others that ask, such as the caller of a loop, have those from there on.
tutti_status tutti_scheduler_get_worker_index(const tutti_scheduler *scheduler, uint32_t *out);

// Sets the pointer that the launch and stop callbacks get first.
tutti_status tutti_scheduler_set_host(tutti_scheduler *scheduler, void *host_scheduler);

// Has `launch` called, on whichever thread makes the assignment, for each task assigned to a host worker
// from now on. NULL turns that off.
//
// The host runs the task anywhere, inside the callback too, and then cleans it up.
tutti_status tutti_scheduler_set_launch_callback(tutti_scheduler *scheduler, tutti_launch_fn launch);

// Has `stop` called once, on whichever thread takes the active count to 0. NULL turns that off.
tutti_status tutti_scheduler_set_stop_callback(tutti_scheduler *scheduler, tutti_stop_fn stop);

// Holds one more active count for the host. `TUTTI_INVALID_STATE` if the scheduler has stopped.
tutti_status tutti_scheduler_increase_num_active_tasks(tutti_scheduler *scheduler);

// Drops one of the host's active counts. Once there is none and every task has ended the scheduler stops:
// the stop callback fires, host workers are dismissed and spawns give `TUTTI_INVALID_STATE`.
// `TUTTI_INVALID_STATE` if the host holds none.
tutti_status tutti_scheduler_decrease_num_active_tasks(tutti_scheduler *scheduler);

// The active count: spawned tasks that have not ended, and the counts that the host holds.
tutti_status tutti_scheduler_get_num_active_tasks(const tutti_scheduler *scheduler, uint64_t *out);

// ---- Tasks ------------------------------------------------------------------------------------------------

// The task ends only once `tutti_task_complete` has been called for it.
#define TUTTI_TASK_DEFERRED 1U

// The body only enqueues work on its stream, and the same work each time that its arrays are in the same place. A graph
// may then capture that work instead of calling the body in each round. Outside a recording it changes nothing.
#define TUTTI_TASK_CAPTURABLE 2U

// The largest `tutti_task_options.arg_size`.
#define TUTTI_MAX_ARG_SIZE 56U

// For `tutti_spawn`.
typedef struct tutti_task_options {
    uint32_t struct_size;
    // Among ready tasks, higher goes first. Unless it is 0, unfinished dependencies are raised to it.
    int32_t priority;
    // What messages call the task.
    const char *name;
    // Called with `arg` exactly once if the spawn succeeds, whether the body runs or not, and before any
    // wait for the task returns.
    tutti_drop_fn drop;
    // If not NULL, the task goes to a host worker, which gets this pointer.
    void *host_task;
    // Any of `TUTTI_TASK_DEFERRED` and `TUTTI_TASK_CAPTURABLE`.
    uint32_t flags;
    // If not 0, this many bytes at `arg` are copied into the task, and the body and `drop` get the copy,
    // aligned for any type. That saves allocating a small argument.
    uint32_t arg_size;
    // Where the task runs and what it reserves. If no alternative could ever fit, the spawn gives
    // `TUTTI_INVALID_ARGUMENT`.
    const struct tutti_placement *placement;
    // The arrays that it uses. Managed ones add edges, and the body finds them by their index here.
    const struct tutti_access *accesses;
    size_t num_accesses;
} tutti_task_options;

// Spawns a task that calls `body(arg, context)` once all its dependencies have succeeded. If one of them
// does not, the task is skipped. There is nothing to release afterwards.
//
// Dependencies may be in any state and belong to any scheduler. A task with no body and no `host_task`
// is a join point. `options` and `out` may be NULL; `*out` is written before the task can run.
tutti_status tutti_spawn(tutti_scheduler *scheduler, tutti_task_fn body, void *arg,
                         const tutti_task *dependencies, size_t num_dependencies,
                         const tutti_task_options *options, tutti_task *out);

// Creates a task to be set up step by step. Others can depend on it at once. Release it when done with it.
//
// The setters, `tutti_task_defer`, `tutti_task_add_array` and `tutti_task_queue_dependency` give
// `TUTTI_INVALID_STATE` once it is spawned.
tutti_status tutti_task_create(tutti_task *out);

// Sets what messages call the task. NULL removes the name.
tutti_status tutti_task_set_name(tutti_task task, const char *name);

// Sets the task's body and its argument.
tutti_status tutti_task_set_body(tutti_task task, tutti_task_fn body, void *arg);

// Has `drop` called once with the task's argument when the task ends, even if it is never spawned.
tutti_status tutti_task_set_drop(tutti_task task, tutti_drop_fn drop);

// Sets the task's body, argument and drop function in one step, so that a cancellation finds all or none.
// `arg_size` and `drop` are as in `tutti_task_options`.
//
// `TUTTI_INVALID_STATE` if the task already has a body or a drop function.
tutti_status tutti_task_set_closure(tutti_task task, tutti_task_fn body, void *arg, uint32_t arg_size,
                                    tutti_drop_fn drop);

// Sets the task's priority. Among ready tasks, higher goes first; the default is 0. Any other also reaches
// the task's unfinished dependencies.
tutti_status tutti_task_set_priority(tutti_task task, int32_t priority);

// Sends the task to a host worker, which gets `host_task`. NULL undoes that.
tutti_status tutti_task_set_host(tutti_task task, void *host_task);

// Makes the task end only once `tutti_task_complete` has been called for it.
tutti_status tutti_task_defer(tutti_task task);

// Makes `task` wait for `dependency`, from when it is spawned. Duplicates are harmless.
tutti_status tutti_task_queue_dependency(tutti_task task, tutti_task dependency);

// Spawns a task from `tutti_task_create` or a task space. `TUTTI_INVALID_STATE` the second time.
tutti_status tutti_scheduler_spawn_task(tutti_scheduler *scheduler, tutti_task task);

// Lets go of a task from `tutti_task_create`. A spawned task goes on; one that was never spawned ends as
// cancelled and fails its dependents. The handle can still be waited for and depended on.
tutti_status tutti_task_release(tutti_task task);

// Waits for a task and gives its outcome: `TUTTI_OK`, `TUTTI_TASK_FAILED`, `TUTTI_DEPENDENCY_FAILED`,
// `TUTTI_CANCELLED` or `TUTTI_DEADLOCK`. After that the library no longer touches the task's `arg`.
//
// Inside a body, a wait without a timeout may run the awaited task on the caller's stack. Otherwise a spare thread takes
// the worker's place. Only if too many have, or in a recursion through join points, may it also run tasks that the awaited
// one depends on. With too many, a wait for a task that has not started, is itself asleep or awaits a stream's callback
// gives `TUTTI_OUT_OF_RESOURCES`. A wait that is part of a cycle gives `TUTTI_DEADLOCK`.
tutti_status tutti_task_wait(tutti_task task, uint64_t timeout_ns);

// Makes a join point that succeeds once these tasks have ended, however they did. A task that depends on it runs
// whatever their outcomes, as one that cleans up must. It belongs to no scheduler, and there is nothing to release.
tutti_status tutti_task_when_ended(const tutti_task *tasks, size_t num_tasks, tutti_task *out);

// Ends a task that is not running, at once, as `TUTTI_CANCELLED`. Its dependents end the same way.
//
// `TUTTI_INVALID_STATE` if it is running or has ended otherwise; nothing changes then.
tutti_status tutti_task_cancel(tutti_task task);

// Completes a deferred task, from any thread, before or after its body has returned. A `code` other
// than 0 fails it, and `reason`, which may be NULL, then goes into the message.
//
// `TUTTI_INVALID_STATE` if the task was not deferred, has been completed, or has ended some other way.
tutti_status tutti_task_complete(tutti_task task, int32_t code, const char *reason);

// Copies as much of the task's name as fits in `capacity` bytes with a terminating zero, and writes its
// whole length to `out_length` unless that is NULL. The name of a released task that succeeded is gone.
tutti_status tutti_task_get_name(tutti_task task, char *out, size_t capacity, size_t *out_length);

// ---- Task groups ------------------------------------------------------------------------------------------

// Tasks that are waited for and cancelled together. It can be filled again after each wait.
//
// A group that a member or a loop's body creates is nested. It is cancelled with the outer one, and a wait for that
// may run its members. So destroy it before the body returns, or create it with `TUTTI_TASK_GROUP_DETACHED`.
typedef struct tutti_task_group tutti_task_group;

// A member that fails does not cancel the others.
#define TUTTI_TASK_GROUP_KEEP_GOING 1U

// The group is not nested in that of the body which creates it.
#define TUTTI_TASK_GROUP_DETACHED 2U

// For `tutti_task_group_create`.
typedef struct tutti_task_group_options {
    uint32_t struct_size;
    // Any of `TUTTI_TASK_GROUP_*`.
    uint32_t flags;
} tutti_task_group_options;

// Creates an empty group, whose members run on `scheduler`. That costs less than a task does.
//
// If the calling task has a priority above 0, the members that are given none get that.
tutti_status tutti_task_group_create(tutti_scheduler *scheduler, const tutti_task_group_options *options,
                                     tutti_task_group **out);

// Waits until every member has ended, and destroys the group. A failure that no wait for the group has reported
// becomes one of the scheduler's.
//
// `TUTTI_INVALID_STATE` from one of its own members.
tutti_status tutti_task_group_destroy(tutti_task_group *group);

// `tutti_spawn` for a member of the group. Any thread may, also a member. In a group that is cancelled the task ends
// as `TUTTI_CANCELLED`.
//
// The group reports the failures of its members. A wait for the scheduler covers the members, but does not report those.
tutti_status tutti_task_group_spawn(tutti_task_group *group, tutti_task_fn body, void *arg,
                                    const tutti_task *dependencies, size_t num_dependencies,
                                    const tutti_task_options *options, tutti_task *out);

// The cheapest way to add a member: one with no dependencies, no handle, and no options but `arg_size` and `drop`, which
// may be 0 and NULL. A body that creates a group, runs members and waits for them pays a few times what calls cost.
tutti_status tutti_task_group_run(tutti_task_group *group, tutti_task_fn body, void *arg, uint32_t arg_size,
                                  tutti_drop_fn drop);

// Waits until every member has ended. Gives the first failure since the last wait, or `TUTTI_CANCELLED` if the group
// was cancelled before one. After that it is no longer cancelled, unless an outer group is.
//
// Inside a body, a wait without a timeout runs the group's members, and those of nested groups, on the
// caller's stack. `max_spare_threads` never makes it fail. `TUTTI_DEADLOCK` from one of the group's own members.
tutti_status tutti_task_group_wait(tutti_task_group *group, uint64_t timeout_ns);

// Waits until fewer than `limit` members are unfinished. A producer that calls this before each spawn has at most that
// many. It reports no failure. With a limit above 1 it runs members only on a host worker. A member may call it, and
// gets `TUTTI_DEADLOCK` if `limit` members are then waiting for the group.
tutti_status tutti_task_group_wait_below(tutti_task_group *group, uint64_t limit, uint64_t timeout_ns);

// Cancels the group and those nested in it. Members that have not started never will, and loops in those that have
// begin no further piece. A deferred member that has started must still be completed. It does not wait.
tutti_status tutti_task_group_cancel(tutti_task_group *group);

// Writes 1 if the group or an outer one has been cancelled, also by a failure, and otherwise 0.
tutti_status tutti_task_group_is_cancelled(const tutti_task_group *group, int32_t *out);

// The same for the group of the running task. It writes 0 if that has none.
tutti_status tutti_context_is_cancelled(const tutti_context *context, int32_t *out);

// How many members have not ended.
tutti_status tutti_task_group_get_num_unfinished(const tutti_task_group *group, uint64_t *out);

// ---- Loops ------------------------------------------------------------------------------------------------

// A reduction gives the same bits on every run, with any number of workers. Its pieces then depend only on its range
// and its grain. Other loops ignore this.
#define TUTTI_LOOP_DETERMINISTIC 1U

// For the `tutti_parallel_*` calls.
typedef struct tutti_loop_options {
    uint32_t struct_size;
    // 0 or `TUTTI_LOOP_DETERMINISTIC`.
    uint32_t flags;
    // Each piece but the last has a multiple of this many indices. In two dimensions, the rows of a tile.
    // 0 leaves it to the library, which is usually best.
    size_t grain;
    // In two dimensions, the columns of a tile. 0 leaves it to the library.
    size_t column_grain;
} tutti_loop_options;

// Does the indices from `begin` up to, but not including, `end`. Returning anything but 0 fails the loop.
typedef int32_t (*tutti_loop_fn)(void *arg, size_t begin, size_t end);

// The same for a tile.
typedef int32_t (*tutti_loop_2d_fn)(void *arg, size_t row_begin, size_t row_end, size_t column_begin,
                                    size_t column_end);

// The same, and adds the indices to `value`, which has the identity or the sum of those just before them.
typedef int32_t (*tutti_loop_reduce_fn)(void *arg, size_t begin, size_t end, void *value);

// Adds `next` to `value`, whose indices come just before its own. Returning anything but 0 fails the loop.
typedef int32_t (*tutti_loop_combine_fn)(void *arg, void *value, const void *next);

// Calls `body` on pieces that together make up the range, and returns when all have returned. The caller runs pieces
// too, with as many idle workers as make up the scheduler's number. Loops nest, and any thread or body may call one.
//
// After a failure no further piece begins, and the call gives `TUTTI_TASK_FAILED`. In a member of a group that is
// cancelled it likewise gives `TUTTI_CANCELLED`. Pieces must not wait for one another.
tutti_status tutti_parallel_for(tutti_scheduler *scheduler, size_t begin, size_t end, tutti_loop_fn body,
                                void *arg, const tutti_loop_options *options);

// The same for the tiles of a range of rows by one of columns.
tutti_status tutti_parallel_for_2d(tutti_scheduler *scheduler, size_t row_begin, size_t row_end,
                                   size_t column_begin, size_t column_end, tutti_loop_2d_fn body, void *arg,
                                   const tutti_loop_options *options);

// `tutti_parallel_for` with a result. The `size` bytes at `value` hold the identity, and after a success the result.
//
// Each run of neighbouring pieces gets a copy of the identity, aligned for any type. The caller then combines those
// from left to right, so the operation must be associative but need not commute.
tutti_status tutti_parallel_reduce(tutti_scheduler *scheduler, size_t begin, size_t end,
                                   tutti_loop_reduce_fn body, tutti_loop_combine_fn combine, void *arg,
                                   const tutti_loop_options *options, void *value, size_t size);

// ---- Progress ---------------------------------------------------------------------------------------------

// How far a task has come: one of `TUTTI_TASK_STATE_*`.
typedef int32_t tutti_task_state;

// Not spawned yet.
#define TUTTI_TASK_STATE_CREATED 0

// Waiting for its dependencies.
#define TUTTI_TASK_STATE_SPAWNED 1

// Its devices are chosen.
#define TUTTI_TASK_STATE_MAPPED 2

// Its memory is reserved. Until it starts, that can be taken back for a task that needs it sooner.
#define TUTTI_TASK_STATE_RESERVED 3

// Waiting only for a worker, VCUs or a copy engine.
#define TUTTI_TASK_STATE_READY 4

// A worker has it.
#define TUTTI_TASK_STATE_RUNNING 5

// Its body has returned, but work that it started elsewhere goes on.
#define TUTTI_TASK_STATE_RUNAHEAD 6

// It has ended, with any outcome.
#define TUTTI_TASK_STATE_COMPLETED 7

// The phase that a task's dependencies let it enter: one of `TUTTI_TASK_READINESS_*`. A task with no placement and
// no array passes all phases at once, and as a dependency reaches them all by ending.
typedef int32_t tutti_task_readiness;

// It can enter no phase yet.
#define TUTTI_TASK_READINESS_INITIAL 0

// They have all been spawned.
#define TUTTI_TASK_READINESS_SPAWNABLE 1

// They have all been mapped.
#define TUTTI_TASK_READINESS_MAPPABLE 2

// They have all reserved their memory.
#define TUTTI_TASK_READINESS_RESERVABLE 3

// Only its data tasks are missing.
#define TUTTI_TASK_READINESS_COMPUTE_RUNNABLE 4

// Nothing that it depends on holds it back.
#define TUTTI_TASK_READINESS_RUNNABLE 5

// How many of a scheduler's tasks are in each state, the library's own too.
typedef struct tutti_scheduler_counters {
    uint32_t struct_size;
    // Host workers that wait for a task.
    uint32_t num_idle_host_workers;
    uint64_t spawned;
    uint64_t mapped;
    uint64_t reserved;
    uint64_t ready;
    uint64_t running;
    uint64_t runahead;
    // Since the scheduler was created.
    uint64_t completed;
    // Those of `completed` that did not succeed.
    uint64_t failed;
} tutti_scheduler_counters;

// What a scheduler's workers have done while they had no task, since it was created. Each costs the busy ones something.
typedef struct tutti_idle_counters {
    uint32_t struct_size;
    // Workers that are looking for a task now.
    uint32_t num_searching;
    // How often a worker has run out of tasks.
    uint64_t searches;
    // Looks at another thread's queue.
    uint64_t steal_attempts;
    // Those that took tasks.
    uint64_t steals;
    // How often a worker has been woken.
    uint64_t wakeups;
    // How often one has interrupted the process's running threads as it went to sleep.
    uint64_t interruptions;
} tutti_idle_counters;

// How far the task has come.
tutti_status tutti_task_get_state(tutti_task task, tutti_task_state *out);

// How far the task's dependencies have come.
tutti_status tutti_task_get_readiness(tutti_task task, tutti_task_readiness *out);

// Counts the scheduler's tasks by state. Tasks move on meanwhile, so the sum is exact only while none does.
// The cost grows with the number of unfinished tasks in the process.
tutti_status tutti_scheduler_get_counters(const tutti_scheduler *scheduler, tutti_scheduler_counters *out);

// Reads those counts. Many of them for each task say that the tasks are too short or too few for the workers.
tutti_status tutti_scheduler_get_idle_counters(const tutti_scheduler *scheduler, tutti_idle_counters *out);

// ---- Contexts ---------------------------------------------------------------------------------------------

// The task that is running.
tutti_status tutti_context_get_task(const tutti_context *context, tutti_task *out);

// The scheduler that runs the task. It is lent for as long as the host has not destroyed it.
tutti_status tutti_context_get_scheduler(const tutti_context *context, tutti_scheduler **out);

// How many times the task has been continued: 0 in its first body.
tutti_status tutti_context_get_instance(const tutti_context *context, uint32_t *out);

// If the body now returns 0 the task does not end, but runs `body` with the same argument once
// `dependencies` have succeeded. No thread is held meanwhile. A NULL `body` means the same one again.
//
// With no dependency left to wait for, the task goes behind other ready tasks. Once for each body.
// `TUTTI_INVALID_STATE` the second time.
tutti_status tutti_context_continue_after(tutti_context *context, tutti_task_fn body,
                                          const tutti_task *dependencies, size_t num_dependencies);

// If the body returns 0 the task does not end until `tutti_task_complete` has been called for it. Call
// this before starting the work that will complete it.
tutti_status tutti_context_defer(tutti_context *context);

// Sets the text that the task's message will have if the body returns anything but 0.
tutti_status tutti_context_set_failure_reason(tutti_context *context, const char *reason);

// For language bindings: keeps an object, such as an exception, with the failure if the body returns
// anything but 0. `tag` says what it is; see `tutti_visit_failure_payload`. `drop`, which may be NULL,
// is called once the object is not needed: at the latest when the scheduler's failures are cleared.
tutti_status tutti_context_set_failure_payload(tutti_context *context, uint64_t tag, void *payload,
                                               tutti_drop_fn drop);

// ---- Failures ---------------------------------------------------------------------------------------------

// How a task ended.
typedef struct tutti_failure {
    uint32_t struct_size;
    // The task's outcome.
    tutti_status status;
    // The task where the trouble began: this one, unless it was skipped.
    tutti_task root;
    // What a wait for the task reports. It lasts until the thread's next `tutti_task_get_failure`.
    const char *message;
    // The outcome of `root`.
    tutti_status root_status;
    // What the body of `root` returned, or 0.
    int32_t code;
} tutti_failure;

// Looks at a failure's payload, for `tutti_visit_failure_payload`.
typedef void (*tutti_visit_fn)(void *payload, void *arg);

// Describes how a task ended. If it succeeded, all is 0 and the message is empty. Once its scheduler's
// failures have been cleared only `status` is left. `TUTTI_INVALID_STATE` if it has not ended.
tutti_status tutti_task_get_failure(tutti_task task, tutti_failure *out);

// Lists the tasks that failed, were cancelled or were deadlocked themselves, rather than skipped, in the
// order they ended.
tutti_status tutti_scheduler_get_failures(const tutti_scheduler *scheduler, tutti_task *out, size_t capacity,
                                          size_t *out_count);

// Frees the codes, messages and payloads of the scheduler's failures, and marks them reported. The tasks
// keep their outcomes.
tutti_status tutti_scheduler_clear_failures(tutti_scheduler *scheduler);

// For language bindings: if the calling thread's last error was a task's outcome, and its root cause has
// a payload with this tag, calls `visit(payload, arg)`. The payload stays alive during that call.
tutti_status tutti_visit_failure_payload(uint64_t tag, tutti_visit_fn visit, void *arg);

// ---- Polling ----------------------------------------------------------------------------------------------
// Tasks for work elsewhere whose end has to be asked for, such as the requests of another library.

// Asks, without blocking, whether some work elsewhere is over. `TUTTI_TIMEOUT` means not yet. After any other
// answer it is not called again, so it may free `arg`. `TUTTI_CANCELLED` cancels the task, and any other error
// fails it, both with the message in `tutti_last_error`. It is called on any thread, one call at a time.
//
// `give_up` is 1 when the scheduler is being destroyed and has had nothing else to do for a while. Stop the
// work then, if it can be stopped: the scheduler waits for the answer regardless.
typedef tutti_status (*tutti_poll_fn)(void *arg, int32_t give_up);

// Starts a task that stands for work under way elsewhere, and ends as `poll(arg, give_up)` answers. The first
// call is made at once; then the workers call it between tasks, and one that is idle calls it all the time.
//
// The task counts as running, so it cannot be cancelled. `name` and `out` may be NULL.
tutti_status tutti_spawn_poll(tutti_scheduler *scheduler, tutti_poll_fn poll, void *arg, const char *name,
                              tutti_task *out);

// When the body has returned, whatever it returns, the task is polled as in `tutti_spawn_poll` before it ends
// or continues. Meanwhile it keeps its `arg`, memory and arrays, but no thread and no VCUs. A body may call
// this many times; the task then waits for all the answers.
tutti_status tutti_context_poll(tutti_context *context, tutti_poll_fn poll, void *arg);

// For poll functions, and layers over this API: makes `message` the calling thread's `tutti_last_error`, and
// returns `status`. If that is not one of the error statuses, gives `TUTTI_INVALID_ARGUMENT` instead.
tutti_status tutti_set_last_error(tutti_status status, const char *message);

// ---- Barriers ---------------------------------------------------------------------------------------------

// Waits for a set of tasks, a count that the host notifies, or both. It can be filled again and again.
typedef struct tutti_barrier tutti_barrier;

// Creates an empty barrier.
tutti_status tutti_barrier_create(tutti_barrier **out);

// Destroys a barrier. Its tasks, and waits that have begun, go on.
tutti_status tutti_barrier_destroy(tutti_barrier *barrier);

// Adds tasks, in any state and of any scheduler.
tutti_status tutti_barrier_add_tasks(tutti_barrier *barrier, const tutti_task *tasks, size_t num_tasks);

// Makes the barrier wait for `count` more calls of `tutti_barrier_notify`.
tutti_status tutti_barrier_add_count(tutti_barrier *barrier, uint64_t count);

// Takes one off the count. `TUTTI_INVALID_STATE` if that is 0.
tutti_status tutti_barrier_notify(tutti_barrier *barrier);

// Waits until every task has ended and the count is 0. If a task did not succeed it gives that outcome,
// as do later waits until something is added. Inside a body it behaves as `tutti_task_wait` does.
tutti_status tutti_barrier_wait(tutti_barrier *barrier, uint64_t timeout_ns);

// The tasks that have not ended, plus the count.
tutti_status tutti_barrier_get_num_incomplete(const tutti_barrier *barrier, uint64_t *out);

// ---- Spaces -----------------------------------------------------------------------------------------------

// Tasks by integer key. Naming a key creates its task, so tasks can be spawned in any order.
typedef struct tutti_space tutti_space;

// Creates an empty space. Its tasks are called "name[key]" unless renamed. `name` may be NULL.
tutti_status tutti_space_create(const char *name, tutti_space **out);

// Destroys a space and releases its tasks: spawned ones go on, and the others fail their dependents.
tutti_status tutti_space_destroy(tutti_space *space);

// The task at `key`. The first call creates it, as `tutti_task_create` would, but the space releases it.
tutti_status tutti_space_get_task(tutti_space *space, int64_t key, tutti_task *out);

// Waits, as a barrier does, for every task that has been named, spawned or not.
tutti_status tutti_space_wait(tutti_space *space, uint64_t timeout_ns);

// ---- Host workers -----------------------------------------------------------------------------------------

// Room for the host to run one task at a time. It gets the tasks that have a `host_task`, and under
// `TUTTI_SCHEDULER_HOST_WORKERS_ONLY` all the others.
//
// The calls that run, clean up or continue its task give `TUTTI_INVALID_STATE` if it has none.
typedef struct tutti_worker tutti_worker;

// Creates a host worker, which gets no task until it is enqueued. The launch callback gets `host_worker`.
tutti_status tutti_worker_create(tutti_scheduler *scheduler, void *host_worker, tutti_worker **out);

// Stops and destroys a worker. A task that the host took from it and did not clean up fails.
tutti_status tutti_worker_destroy(tutti_worker *worker);

// Offers the worker for tasks. Call it once; each clean-up offers it again. From now on the host must serve
// the worker or stop it, because destroying the scheduler waits for the tasks assigned to it.
// `TUTTI_INVALID_STATE` if it has been enqueued or stopped.
tutti_status tutti_worker_enqueue(tutti_worker *worker);

// Waits until the worker has a task. `TUTTI_CANCELLED` once the worker or its scheduler has stopped.
// `TUTTI_INVALID_STATE` if it has never been enqueued.
tutti_status tutti_worker_wait(tutti_worker *worker, uint64_t timeout_ns);

// The worker's task and its `host_task`; either output may be NULL. `TUTTI_INVALID_STATE` if it has none.
//
// Unless the launch callback has announced the task, the calling thread counts as running it until the
// clean-up or its next `tutti_worker_wait`. That is how its waits are checked for deadlock.
tutti_status tutti_worker_get_task(tutti_worker *worker, tutti_task *out_task, void **out_host_task);

// Calls the body of the worker's task, if it has one, and cleans up. The status is not the task's outcome.
tutti_status tutti_worker_run_task(tutti_worker *worker);

// The first half of a clean-up: the body of the worker's task has returned, but work that it enqueued goes
// on. If the task is placed, dependents with `TUTTI_SYNCHRONIZATION_USER` may now start. The host then waits
// for that work and calls `tutti_worker_task_cleanup`. A failure given there misses those that have started.
tutti_status tutti_worker_task_presync(tutti_worker *worker);

// Says that the host has run the worker's task, and frees the worker for the next. A `code` other than 0
// fails the task, and `reason`, which may be NULL, then goes into the message.
tutti_status tutti_worker_task_cleanup(tutti_worker *worker, int32_t code, const char *reason);

// Frees the worker without ending its task, which goes to a worker again once `dependencies` have
// succeeded.
tutti_status tutti_worker_continue_after(tutti_worker *worker, const tutti_task *dependencies,
                                         size_t num_dependencies);

// The worker gets no more tasks, and its waits return. A task that the host has taken must still be
// cleaned up; one that it has not goes to another worker.
tutti_status tutti_worker_stop(tutti_worker *worker);

// ---- Copy engines -----------------------------------------------------------------------------------------

// Copies and fills host memory, on a scheduler's workers or on Intel's Data Streaming Accelerator (DSA).
typedef struct tutti_copy_engine tutti_copy_engine;

// What moves the bytes: one of `TUTTI_COPY_PATH_*`.
typedef int32_t tutti_copy_path;

// Software, unless `TUTTI_COPY_ENGINE_ALLOW_HARDWARE` is set and a work queue can be used.
#define TUTTI_COPY_PATH_AUTOMATIC 0

// The CPU.
#define TUTTI_COPY_PATH_SOFTWARE 1

// DSA. The CPU finishes after a page fault; any other trouble with the device fails the task.
#define TUTTI_COPY_PATH_HARDWARE 2

// Lets the automatic path use DSA. The CPU then does whatever the device refuses or gets wrong.
#define TUTTI_COPY_ENGINE_ALLOW_HARDWARE 1U

// For `tutti_copy_engine_create`.
typedef struct tutti_copy_engine_options {
    uint32_t struct_size;
    // Any of `TUTTI_COPY_ENGINE_*`.
    uint32_t flags;
    tutti_copy_path path;
    // The most threads that work on one submission. 0 means 16. The scheduler's workers are the limit.
    uint32_t max_threads;
    // A smaller submission is done before its call returns, unless it has to wait for a dependency.
    // 1 sends everything to the workers or the device; 0 means a size that suits the path.
    uint64_t offload_size;
    // How long DSA may make no progress before the task fails. 0 means 10 seconds.
    uint64_t hardware_timeout_ns;
} tutti_copy_engine_options;

// What is in effect in a copy engine.
typedef struct tutti_copy_engine_properties {
    uint32_t struct_size;
    // Software or hardware, never automatic.
    tutti_copy_path path;
    uint32_t max_threads;
    // The DSA work queues that the engine has opened.
    uint32_t num_queues;
    uint64_t offload_size;
    // The path in words, and why any hardware that was allowed is not used. Lasts as long as the engine.
    const char *description;
} tutti_copy_engine_properties;

// What became of the work that was meant for DSA.
typedef struct tutti_copy_engine_statistics {
    uint32_t struct_size;
    // Always 0.
    uint32_t padding;
    // Written by the device.
    uint64_t hardware_bytes;
    // Written by the CPU in its place.
    uint64_t fallback_bytes;
    // How often a work queue did not take a descriptor.
    uint64_t num_retries;
    uint64_t num_page_faults;
    // Descriptors that the device completed with any other error.
    uint64_t num_errors;
} tutti_copy_engine_statistics;

// What an entry of a batch does: one of `TUTTI_COPY_ENTRY_*`.
typedef int32_t tutti_copy_entry_kind;

// Copies `size` bytes from `source` to `destination`.
#define TUTTI_COPY_ENTRY_COPY 0

// Fills `size` bytes at `destination` with `pattern`.
#define TUTTI_COPY_ENTRY_FILL 1

// All entries before it finish before any after it starts.
#define TUTTI_COPY_ENTRY_FENCE 2

// An entry of a batch. Its fields are the arguments of `tutti_copy_engine_submit_copy` or
// `tutti_copy_engine_submit_fill`; those that its kind has no use for are ignored.
typedef struct tutti_copy_entry {
    tutti_copy_entry_kind kind;
    uint32_t pattern_size;
    void *destination;
    const void *source;
    uint64_t pattern;
    size_t size;
} tutti_copy_entry;

// Creates an engine whose work is done by, and counts among the tasks of, `scheduler`.
//
// `TUTTI_UNSUPPORTED` for the hardware path if no work queue can be used; the message says why.
tutti_status tutti_copy_engine_create(tutti_scheduler *scheduler, const tutti_copy_engine_options *options,
                                      tutti_copy_engine **out);

// Destroys an engine. What has been submitted goes on.
tutti_status tutti_copy_engine_destroy(tutti_copy_engine *engine);

// Says which path and limits are in effect.
tutti_status tutti_copy_engine_get_properties(const tutti_copy_engine *engine,
                                              tutti_copy_engine_properties *out);

// Says what the hardware has done so far. All is 0 on the software path.
tutti_status tutti_copy_engine_get_statistics(const tutti_copy_engine *engine,
                                              tutti_copy_engine_statistics *out);

// Copies `size` bytes between ranges that do not overlap, once all `dependencies` have succeeded.
//
// `*out` is a task like one from `tutti_spawn`: wait for it, depend on it, cancel it or ignore it. `out`
// may be NULL. Leave the memory alone until the task has ended. Submissions that are done before their
// call returns may share one handle. `TUTTI_INVALID_STATE` once the scheduler has stopped.
tutti_status tutti_copy_engine_submit_copy(tutti_copy_engine *engine, void *destination, const void *source,
                                           size_t size, const tutti_task *dependencies,
                                           size_t num_dependencies, tutti_task *out);

// Fills `size` bytes with an integer of `pattern_size` bytes, 1, 2, 4 or 8: the low ones of `pattern`.
// `size` is a multiple of that, and the destination needs no alignment. The rest is as for a copy.
tutti_status tutti_copy_engine_submit_fill(tutti_copy_engine *engine, void *destination, uint64_t pattern,
                                           uint32_t pattern_size, size_t size, const tutti_task *dependencies,
                                           size_t num_dependencies, tutti_task *out);

// Submits copies, fills and fences as one task. The rest is as for a copy.
//
// Entries with no fence between them run in any order, so none may write what another reads or writes.
// A batch with such a pair, or with a bad entry, is refused whole, and the message gives their indices.
tutti_status tutti_copy_engine_submit_batch(tutti_copy_engine *engine, const tutti_copy_entry *entries,
                                            size_t num_entries, const tutti_task *dependencies,
                                            size_t num_dependencies, tutti_task *out);

// ---- NUMA -------------------------------------------------------------------------------------------------
// The machine's nodes, and putting memory and threads on them. A node or CPU that the machine lacks gives
// `TUTTI_INVALID_ARGUMENT`.

// What took effect of a request to place memory or a thread.
typedef struct tutti_numa_location {
    uint32_t struct_size;
    // The node of all the pages, or of all the thread's CPUs. -1 if they are on several, or it is unknown.
    int32_t node;
    // The thread's CPU if it has only one, else -1.
    int32_t cpu;
    // How many CPUs the thread may run on. 0 for memory.
    uint32_t num_cpus;
    // NULL if the request was met, else why not. It lasts until the thread's next such request.
    const char *shortfall;
} tutti_numa_location;

// Lists the numbers of the machine's NUMA nodes, which may have gaps. A machine without NUMA has node 0.
tutti_status tutti_numa_get_nodes(int32_t *out, size_t capacity, size_t *out_count);

// Lists a node's CPUs, whether this process may use them or not. A node may have none.
tutti_status tutti_numa_get_cpus(int32_t node, int32_t *out, size_t capacity, size_t *out_count);

// How many bytes of memory a node has, used or not. A node may have none.
tutti_status tutti_numa_get_memory_size(int32_t node, uint64_t *out);

// The node that holds the page at `address`.
//
// `TUTTI_INVALID_STATE` if the page has not been written yet, `TUTTI_UNSUPPORTED` if the kernel will not say.
tutti_status tutti_numa_get_node_of(const void *address, int32_t *out);

// Allocates `size` bytes on a node: zeroed, aligned to a page, and with every page present.
//
// If the node is full or has no memory, or the kernel refuses, the memory is elsewhere and the call still
// succeeds. `out_location`, which may be NULL, says where it is. Free it with `tutti_numa_free`.
tutti_status tutti_numa_allocate(int32_t node, size_t size, void **out, tutti_numa_location *out_location);

// Frees memory from `tutti_numa_allocate`, at once: no copy may still be using it. NULL is ignored.
tutti_status tutti_numa_free(void *memory);

// Pins the calling thread to a CPU. Threads and schedulers that it creates afterwards inherit that.
//
// A thread never gets a CPU that it did not have before it was first pinned: it gets a near one instead,
// and the call still succeeds. `out_location`, which may be NULL, says which.
tutti_status tutti_numa_pin_to_cpu(int32_t cpu, tutti_numa_location *out_location);

// Likewise pins the calling thread to its CPUs on a node, or on the nearest node where it has any.
tutti_status tutti_numa_pin_to_node(int32_t node, tutti_numa_location *out_location);

// Gives the calling thread back the CPUs that it had before it was first pinned. `out_location` may be NULL.
tutti_status tutti_numa_unpin(tutti_numa_location *out_location);

// ---- Devices ----------------------------------------------------------------------------------------------

// The CPU, a GPU or a simulated device. It belongs to no scheduler. One device always has one pointer.
typedef struct tutti_device tutti_device;

// The kind of code that a device runs: one of `TUTTI_ARCHITECTURE_*`.
typedef int32_t tutti_architecture;

// The CPU, or a simulated device.
#define TUTTI_ARCHITECTURE_CPU 0

// An NVIDIA GPU.
#define TUTTI_ARCHITECTURE_CUDA 1

// The device runs on the CPU but has memory of its own, as a GPU does.
#define TUTTI_DEVICE_SIMULATED 1U

// For `tutti_device_create`.
typedef struct tutti_device_options {
    uint32_t struct_size;
    // Any of `TUTTI_DEVICE_*`.
    uint32_t flags;
    tutti_architecture architecture;
    uint32_t ordinal;
    // For messages. NULL means one such as "cuda:0".
    const char *name;
    // 0 means as much as the real device has, or no limit if there is none.
    uint64_t memory_bytes;
    // Virtual compute units, which tasks share out. 0 means 1000.
    uint64_t vcus;
    // 0 means 2.
    uint64_t copy_engines;
    // How many of a GPU's streams one scheduler spreads its tasks over. 0 means 4.
    uint64_t num_streams;
} tutti_device_options;

// The options that a device has, with the defaults filled in.
typedef struct tutti_device_properties {
    uint32_t struct_size;
    // Any of `TUTTI_DEVICE_*`.
    uint32_t flags;
    tutti_architecture architecture;
    uint32_t ordinal;
    // Lasts as long as the device.
    const char *name;
    uint64_t memory_bytes;
    uint64_t vcus;
    uint64_t copy_engines;
    uint64_t num_streams;
} tutti_device_properties;

// A grid in blocks, a block in threads, or a position in either.
typedef struct tutti_dim3 {
    uint32_t x;
    uint32_t y;
    uint32_t z;
} tutti_dim3;

// The hardware behind a device, and its limits on a launch.
typedef struct tutti_device_hardware {
    uint32_t struct_size;
    // Multiprocessors, or the cores that the process may use.
    uint32_t num_processors;
    // Lasts as long as the process.
    const char *model;
    // The compute capability. 0.0 for the CPU.
    uint32_t compute_major;
    uint32_t compute_minor;
    tutti_dim3 max_grid;
    tutti_dim3 max_block;
    uint32_t max_threads_per_block;
    uint32_t max_shared_bytes;
} tutti_device_hardware;

// How many real devices of an architecture there are: 1 for the CPU, and 0 for CUDA without a driver.
tutti_status tutti_device_get_count(tutti_architecture architecture, uint32_t *out);

// Opens a real device. Destroy it once for each call.
//
// `TUTTI_UNSUPPORTED` if CUDA cannot be used; the message says why.
tutti_status tutti_device_open(tutti_architecture architecture, uint32_t ordinal, tutti_device **out);

// Creates a simulated device, or declares a real one with capacities of the host's choice.
//
// Declaring needs no driver, and tasks can be placed on the device regardless. It has streams and memory
// only if a real device of that architecture and ordinal exists.
tutti_status tutti_device_create(const tutti_device_options *options, tutti_device **out);

// Lets go of a device. It lives on while anything uses it.
tutti_status tutti_device_destroy(tutti_device *device);

// Says what the device is, and what capacities its tasks share out.
tutti_status tutti_device_get_properties(const tutti_device *device, tutti_device_properties *out);

// Sets a pointer that the library keeps for the host.
tutti_status tutti_device_set_host(tutti_device *device, void *host_device);

// The pointer that `tutti_device_set_host` set, or NULL.
tutti_status tutti_device_get_host(const tutti_device *device, void **out);

// Describes the hardware behind the device. `TUTTI_UNSUPPORTED` if the device is only declared.
tutti_status tutti_device_get_hardware(const tutti_device *device, tutti_device_hardware *out);

// How many of the device's `memory_bytes` are allocated through the library.
tutti_status tutti_device_get_memory_used(const tutti_device *device, uint64_t *out);

// Frees the idle memory, streams and events that the library keeps for reuse. It also lets go of a GPU's
// primary context, as soon as no object uses that.
tutti_status tutti_device_trim(tutti_device *device);

// Lets one GPU reach another's memory directly, which speeds up copies between them. The host's own CUDA
// code sees the change. It does nothing for other devices.
//
// `TUTTI_UNSUPPORTED` if the two have no link. Copies work regardless.
tutti_status tutti_device_enable_peer_access(tutti_device *device, const tutti_device *peer);

// The most host memory that the process's managed arrays may pin for their copies to and from GPUs. The default is a
// quarter of the machine's. Further arrays are staged, and what is pinned already stays so. It needs no driver.
tutti_status tutti_cuda_set_pinned_limit(uint64_t max_bytes);

// The newest CUDA version that the driver supports, such as 12080 for 12.8.
//
// `TUTTI_UNSUPPORTED` if there are no CUDA devices; the message says why.
tutti_status tutti_cuda_get_driver_version(uint32_t *out);

// ---- Memory -----------------------------------------------------------------------------------------------

// Bytes on a device, or host memory that a device can reach.
typedef struct tutti_memory tutti_memory;

// Host memory that the device's kernels can use, and that it copies without blocking the caller. It does
// not count against the device's capacity.
#define TUTTI_MEMORY_PINNED 1U

// The bytes at `address` are the host's, which keeps them until the work that uses them is over.
#define TUTTI_MEMORY_BORROWED 2U

// For `tutti_memory_create`.
typedef struct tutti_memory_options {
    uint32_t struct_size;
    // Any of `TUTTI_MEMORY_*`.
    uint32_t flags;
    // For `TUTTI_MEMORY_BORROWED`.
    void *address;
} tutti_memory_options;

// Allocates `size` bytes, aligned to 256 and not cleared.
//
// `TUTTI_OUT_OF_RESOURCES` if the device is full. If only destroyed memory that enqueued work may still
// use is in the way, the call first waits a few seconds for that work.
tutti_status tutti_memory_create(tutti_device *device, size_t size, const tutti_memory_options *options,
                                 tutti_memory **out);

// Frees memory without waiting. Work that is already enqueued can still use it, also by its address.
tutti_status tutti_memory_destroy(tutti_memory *memory);

// The address for the device's kernels. The host may use it too if the memory is pinned or the CPU's.
tutti_status tutti_memory_get_address(const tutti_memory *memory, void **out);

// The size in bytes.
tutti_status tutti_memory_get_size(const tutti_memory *memory, size_t *out);

// The device that the memory was created for. It is lent for as long as the memory lasts.
tutti_status tutti_memory_get_device(const tutti_memory *memory, tutti_device **out);

// ---- Kernels ----------------------------------------------------------------------------------------------

// Code that a stream launches: for the CPU and simulated devices, for CUDA, or for both.
typedef struct tutti_kernel tutti_kernel;

// What a CPU kernel is told about the block that it is to run.
typedef struct tutti_block {
    tutti_dim3 grid_dim;
    tutti_dim3 block_dim;
    tutti_dim3 index;
    // How many blocks to run, from `index` along x. It is 1 without `TUTTI_KERNEL_BLOCK_RANGES`.
    uint32_t count;
    // The launch's dynamic shared memory, for this call alone. It is aligned to 128 and not cleared.
    void *shared;
    size_t shared_bytes;
    // From the kernel's options.
    void *data;
} tutti_block;

// A CPU kernel: it does the work of all the threads of a block. Blocks run in any order, several at once.
// `arguments[i]` points to argument i, which it must not change. Returning anything but 0 fails the stream.
typedef int32_t (*tutti_kernel_fn)(const tutti_block *block, void *const *arguments);

// As the size of a `tutti_argument`: its value is a `tutti_memory *`.
#define TUTTI_ARGUMENT_MEMORY SIZE_MAX

// One argument of a launch, which is copied at the call. With a size of `TUTTI_ARGUMENT_MEMORY`, `value` is
// a `tutti_memory *`: the kernel gets its address, and the launch checks that the device can reach it.
typedef struct tutti_argument {
    const void *value;
    size_t size;
} tutti_argument;

// The shape of a launch. No dimension may be 0.
typedef struct tutti_geometry {
    tutti_dim3 grid;
    tutti_dim3 block;
    // Dynamic shared memory for each block.
    size_t shared_bytes;
} tutti_geometry;

// `function` runs `tutti_block.count` blocks in one call.
#define TUTTI_KERNEL_BLOCK_RANGES 1U

// For `tutti_kernel_create`. Give `function` for the CPU, `image` or `native` for CUDA, or one of each.
typedef struct tutti_kernel_options {
    uint32_t struct_size;
    // 0 or `TUTTI_KERNEL_BLOCK_RANGES`.
    uint32_t flags;
    // For messages, and the kernel's name in `image`.
    const char *name;
    // If not NULL, the kernel is for this device alone, and is loaded at once.
    tutti_device *device;
    tutti_kernel_fn function;
    // `function` gets it in its block.
    void *data;
    // Called once with `data` when the kernel has been destroyed and its launches are over.
    tutti_drop_fn drop;
    // PTX, a cubin or a fatbin.
    const void *image;
    // 0 means that `image` is a string.
    size_t image_size;
    // A `CUfunction` in the primary context of `device`. The host keeps it until its launches are over.
    void *native;
    // If not NULL, each launch's arguments are checked against these sizes. From CUDA 12.4 the driver's own
    // are used on a GPU.
    const size_t *parameter_sizes;
    size_t num_parameters;
} tutti_kernel_options;

// Creates a kernel. Without a device, an image is loaded on each GPU at its first launch there.
tutti_status tutti_kernel_create(const tutti_kernel_options *options, tutti_kernel **out);

// Destroys a kernel without waiting. Launches that are already enqueued still run.
tutti_status tutti_kernel_destroy(tutti_kernel *kernel);

// Loads a kernel on a device now, so that its first launch there is quick and a bad image shows early.
tutti_status tutti_kernel_load(tutti_kernel *kernel, tutti_device *device);

// ---- Events -----------------------------------------------------------------------------------------------

// Stands for the work that a stream had when the event was last recorded. One that has never been
// recorded is complete.
typedef struct tutti_event tutti_event;

// The event notes when it completes, for `tutti_event_get_elapsed`.
#define TUTTI_EVENT_TIMING 1U

// The event is the host's own `native`, which it keeps until this one is destroyed.
#define TUTTI_EVENT_BORROWED 2U

// For `tutti_event_create`.
typedef struct tutti_event_options {
    uint32_t struct_size;
    // Any of `TUTTI_EVENT_*`.
    uint32_t flags;
    // For `TUTTI_EVENT_BORROWED`: a `CUevent` or `cudaEvent_t` of the device.
    void *native;
} tutti_event_options;

// Creates an event that can be recorded on the device's streams.
tutti_status tutti_event_create(tutti_device *device, const tutti_event_options *options, tutti_event **out);

// Destroys an event. Streams that wait for it go on waiting.
tutti_status tutti_event_destroy(tutti_event *event);

// Waits for the event's work, and gives the error of its stream if that failed first. With a timeout of 0
// it is a query: `TUTTI_TIMEOUT` means not yet.
tutti_status tutti_event_synchronize(tutti_event *event, uint64_t timeout_ns);

// The nanoseconds from `start` to `end`: two events of one device, made with `TUTTI_EVENT_TIMING`.
//
// `TUTTI_INVALID_STATE` if either has never been recorded, and `TUTTI_TIMEOUT` if either is not complete.
tutti_status tutti_event_get_elapsed(const tutti_event *start, const tutti_event *end, int64_t *out_ns);

// The `CUevent`, which is also a `cudaEvent_t`. It lasts as long as the event, and the host may record it.
//
// `TUTTI_UNSUPPORTED` for other devices.
tutti_status tutti_event_get_native(tutti_event *event, void **out);

// ---- Streams ----------------------------------------------------------------------------------------------

// Work on one device that runs in order, while the thread that enqueued it goes on.
//
// A stream that fails stays failed. Later launches, copies and fills are accepted and skipped. Its waits,
// events and callbacks give the error, and streams that wait for those events fail too.
typedef struct tutti_stream tutti_stream;

// The stream is the host's own `native`, which it keeps until this one is destroyed and its work is over.
#define TUTTI_STREAM_BORROWED 1U

// For `tutti_stream_create`.
typedef struct tutti_stream_options {
    uint32_t struct_size;
    // Any of `TUTTI_STREAM_*`.
    uint32_t flags;
    // For `TUTTI_STREAM_BORROWED`: a `CUstream` or `cudaStream_t` in the device's primary context, or NULL for
    // its default stream.
    void *native;
} tutti_stream_options;

// A stream's callback. `status` is that of the work before it, with its message in `tutti_last_error`.
// Returning anything but 0 fails the stream.
typedef int32_t (*tutti_stream_fn)(void *arg, tutti_status status);

// Makes a stream's value and writes it to `out`. A GPU's context is current. It returns 0, or a code that fails
// the call that asked for the value, but not the stream.
typedef int32_t (*tutti_stream_value_fn)(void *arg, tutti_stream *stream, void **out);

// Creates a stream. Its callbacks, and all the work of a CPU or simulated device, run on the scheduler's
// own workers, and waiting for the scheduler or destroying it covers them.
tutti_status tutti_stream_create(tutti_scheduler *scheduler, tutti_device *device,
                                 const tutti_stream_options *options, tutti_stream **out);

// Destroys a stream without waiting. Its work still runs.
tutti_status tutti_stream_destroy(tutti_stream *stream);

// The stream's device. It is lent for as long as the stream lasts.
tutti_status tutti_stream_get_device(const tutti_stream *stream, tutti_device **out);

// The `CUstream`, which is also a `cudaStream_t`, for the host's own launches.
//
// Work behind a callback, or behind a wait for the CPU, reaches the driver late, and this call waits until
// it has. So call it again after adding a callback. It gives the stream's error if the driver would not
// skip the host's work for it, and `TUTTI_UNSUPPORTED` for other devices.
tutti_status tutti_stream_get_native(tutti_stream *stream, void **out);

// A value that belongs to the stream, such as a cuBLAS handle. `key` is any address of the host's, and names it.
//
// If the stream has none yet, `create` is called here with `arg`. `drop`, which may be NULL, gets the value once, with a
// GPU's context current, when the stream has been destroyed and its work is over. Tasks share their streams until the
// scheduler is destroyed, but no two bodies have one at the same time. So a body asks each time, and needs no lock.
//
// On a GPU the call counts as `tutti_stream_get_native`, and the value belongs to the handle that that gives.
tutti_status tutti_stream_get_value(tutti_stream *stream, const void *key, tutti_stream_value_fn create,
                                    tutti_drop_fn drop, void *arg, void **out);

// Enqueues a kernel on a grid of blocks. `TUTTI_INVALID_ARGUMENT` if the geometry is past the limits of the
// device, or the kernel has no code for it or takes other arguments.
tutti_status tutti_stream_launch(tutti_stream *stream, const tutti_kernel *kernel,
                                 const tutti_geometry *geometry, const tutti_argument *arguments,
                                 size_t num_arguments);

// Enqueues a copy between ranges that do not overlap. Each is the device's or the host's, or one is the
// device's and the other is on another device. A GPU's memory needs a CUDA stream.
tutti_status tutti_stream_copy(tutti_stream *stream, tutti_memory *destination, size_t destination_offset,
                               const tutti_memory *source, size_t source_offset, size_t size);

// Enqueues a copy from host memory, which must stay as it is until the copy is over. On a GPU the call may
// block unless that memory is pinned.
tutti_status tutti_stream_copy_from_host(tutti_stream *stream, tutti_memory *destination,
                                         size_t destination_offset, const void *source, size_t size);

// Enqueues a copy to host memory, which must last until the copy is over. On a GPU the call may block
// unless that memory is pinned.
tutti_status tutti_stream_copy_to_host(tutti_stream *stream, void *destination, const tutti_memory *source,
                                       size_t source_offset, size_t size);

// Enqueues filling `size` bytes of the device's memory with an integer of `pattern_size` bytes, 1, 2 or 4: the
// low ones of `pattern`. `offset` and `size` are multiples of that.
tutti_status tutti_stream_fill(tutti_stream *stream, tutti_memory *destination, size_t offset,
                               uint64_t pattern, uint32_t pattern_size, size_t size);

// Has one of the scheduler's workers call `callback` exactly once, when the work so far is over, even if it
// failed. Later work waits for it to return. It may call the library and CUDA.
tutti_status tutti_stream_add_callback(tutti_stream *stream, tutti_stream_fn callback, void *arg);

// For a callback or CPU kernel to call just before it returns a nonzero code: adds `reason` to the error of
// the stream that it is about to fail. NULL takes it back.
tutti_status tutti_set_stream_failure_reason(const char *reason);

// Makes `event`, which is of the same device, stand for the work so far.
//
// If the host has the event's native handle, the call waits as `tutti_stream_get_native` does.
tutti_status tutti_stream_record_event(tutti_stream *stream, tutti_event *event);

// Makes later work wait for what `event`, of any device, stands for now.
//
// The call itself waits only if the host has the stream's native handle and the driver cannot do the
// waiting, as for an event of the CPU.
tutti_status tutti_stream_wait_event(tutti_stream *stream, const tutti_event *event);

// Waits for the work so far, and gives the stream's error if it has failed. With a timeout of 0 it is a
// query: `TUTTI_TIMEOUT` means not yet. `TUTTI_DEADLOCK` from the stream's own callback.
tutti_status tutti_stream_synchronize(tutti_stream *stream, uint64_t timeout_ns);

// ---- Placements -------------------------------------------------------------------------------------------

// Where tasks may run and what they reserve there: a list of alternatives, of which the scheduler takes the
// one with the task's arrays and the least load. One placement serves any number of tasks, each of which
// keeps it as it was when given. With no alternative a task runs on the CPU and reserves nothing.
typedef struct tutti_placement tutti_placement;

// One device of a task.
typedef struct tutti_requirement {
    uint32_t struct_size;
    // Counts if `device` is NULL.
    tutti_architecture architecture;
    // NULL means any device of `architecture`: of those added to the scheduler if there are any, and
    // otherwise of the real ones.
    tutti_device *device;
    // Reserved from before the task starts until it ends or continues.
    uint64_t memory_bytes;
    // Reserved while it works, and given back while it waits. With 0 only the workers limit it.
    uint64_t vcus;
} tutti_requirement;

// How a task's start is ordered after work that its dependencies have enqueued on devices: one of
// `TUTTI_SYNCHRONIZATION_*`.
typedef int32_t tutti_synchronization;

// It starts when they have ended, and its dependents start when it has.
#define TUTTI_SYNCHRONIZATION_NONE 0

// It starts when they have ended. Its dependents may run ahead.
#define TUTTI_SYNCHRONIZATION_BLOCKING 1

// It starts when their bodies have returned, and its streams wait for their work.
#define TUTTI_SYNCHRONIZATION_NON_BLOCKING 2

// It starts when their bodies have returned, and waits for their work itself.
#define TUTTI_SYNCHRONIZATION_USER 3

// What the tasks of all schedulers have of a device.
typedef struct tutti_device_usage {
    uint32_t struct_size;
    // Copy engines in use.
    uint32_t copy_engines;
    // Reserved.
    uint64_t memory_bytes;
    // Reserved.
    uint64_t vcus;
    // The sizes of the arrays that are tracked there.
    uint64_t tracked_bytes;
    // Tasks that are mapped there and have not ended, data tasks too.
    uint64_t num_tasks;
} tutti_device_usage;

// Creates a placement with no alternative.
tutti_status tutti_placement_create(tutti_placement **out);

// Destroys a placement. Tasks that have it keep it.
tutti_status tutti_placement_destroy(tutti_placement *placement);

// Adds one way to place a task: on a different device for each requirement, all reserved together. A
// requirement's index is that device's slot.
tutti_status tutti_placement_add_alternative(tutti_placement *placement,
                                             const tutti_requirement *requirements, size_t num_requirements);

// Sets how the start of a task with this placement is ordered after device work. The default is
// `TUTTI_SYNCHRONIZATION_NON_BLOCKING`, unless the placement allows the real CPU, where bodies mostly do
// their work themselves: then it is `TUTTI_SYNCHRONIZATION_NONE`.
tutti_status tutti_placement_set_synchronization(tutti_placement *placement,
                                                 tutti_synchronization synchronization);

// Places a task that has not been spawned. NULL means the CPU. If no alternative could ever fit, the spawn
// gives `TUTTI_INVALID_ARGUMENT`.
tutti_status tutti_task_set_placement(tutti_task task, const tutti_placement *placement);

// Lists a task's devices, by slot. A task has them from its mapping until it ends or continues, and they are
// lent for that long.
tutti_status tutti_task_get_devices(tutti_task task, tutti_device **out, size_t capacity, size_t *out_count);

// The running task's device in `slot`, lent until the task ends. With no placement, slot 0 is the CPU.
tutti_status tutti_context_get_device(const tutti_context *context, uint32_t slot, tutti_device **out);

// Makes a device one of those that the scheduler's later tasks choose from when they name only an
// architecture. The scheduler keeps it alive.
tutti_status tutti_scheduler_add_device(tutti_scheduler *scheduler, tutti_device *device);

// Lists the devices that were added, in order. They are lent for as long as the scheduler exists.
tutti_status tutti_scheduler_get_devices(const tutti_scheduler *scheduler, tutti_device **out,
                                         size_t capacity, size_t *out_count);

// Says what tasks have of the device now.
tutti_status tutti_device_get_usage(const tutti_device *device, tutti_device_usage *out);

// The running task's stream on its device in `slot`, lent until the body returns. With no placement, slot 0 is
// the CPU. For the rest of the body, the context of the first CUDA device asked for is current.
//
// The task ends when the work enqueued there is over, and fails if that does. Until then it keeps its `arg` and
// its reservations, but no thread. Dependents start as their `tutti_synchronization` says.
tutti_status tutti_context_get_stream(tutti_context *context, uint32_t slot, tutti_stream **out);

// Makes later work on the stream wait for the device work of a task that has run ahead. This is how a body with
// `TUTTI_SYNCHRONIZATION_USER` waits for a dependency. For a task that has ended it gives the outcome, and for
// any other `TUTTI_INVALID_STATE`.
tutti_status tutti_stream_wait_task(tutti_stream *stream, tutti_task task);

// ---- Arrays -----------------------------------------------------------------------------------------------
// A declared array is moved by the host, and a managed one by the library. A call for one kind gives
// `TUTTI_INVALID_ARGUMENT` for the other.

// Data that tasks read and write, or a slice of it. Tasks go to the devices that have their arrays.
typedef struct tutti_array tutti_array;

// What a task does with an array: one of `TUTTI_ACCESS_*`.
typedef int32_t tutti_access_mode;

// The task reads the array.
#define TUTTI_ACCESS_IN 0

// The task writes all of it, and reads none of what it held.
#define TUTTI_ACCESS_OUT 1

// The task reads and writes it.
#define TUTTI_ACCESS_INOUT 2

// The task reads it. Later writers wait for the task, but are not skipped if it fails or is cancelled. This mode and
// the following are only for tasks, and only for managed arrays.
#define TUTTI_ACCESS_IN_MAY_FAIL 3

// The task reads and writes it alone. Such tasks with no other use between them run in any order.
#define TUTTI_ACCESS_COMMUTE 4

// The task gets memory of its own with the array's extents, and no contents. That adds no edge.
#define TUTTI_ACCESS_SCRATCH 5

// The task adds to a private copy, which starts as zeros and which other such tasks use before and after it. The
// copies are added to the array before its next other use. Its shape must say that the elements are numbers.
#define TUTTI_ACCESS_REDUCE_SUM 6

// The same for the least value.
#define TUTTI_ACCESS_REDUCE_MIN 7

// The same for the greatest value.
#define TUTTI_ACCESS_REDUCE_MAX 8

// The same with the operator from `tutti_array_set_reduction`.
#define TUTTI_ACCESS_REDUCE_CUSTOM 9

// A task's use of an array.
typedef struct tutti_access {
    tutti_array *array;
    tutti_access_mode mode;
    // Which of the task's devices uses it.
    uint32_t slot;
} tutti_access;

// For `tutti_array_declare`.
typedef struct tutti_array_declaration {
    uint32_t struct_size;
    // None is defined yet, so it must be 0.
    uint32_t flags;
    // What messages call the array.
    const char *name;
    uint64_t size_bytes;
    // The body of the array's data tasks, which gets `host_array`. With NULL they go to a host worker, which
    // gets `host_array` as their `host_task`.
    tutti_task_fn mover;
    void *host_array;
} tutti_array_declaration;

// What a data task is to do. Its pointers are lent until that ends.
typedef struct tutti_transfer {
    uint32_t struct_size;
    // 0 if the task is not a data task, or has ended. The other fields are 0 then.
    int32_t is_data_task;
    // The task that will use the array.
    tutti_task owner;
    tutti_access access;
    // Where the array must be.
    tutti_device *device;
} tutti_transfer;

// Declares an array whose data the host keeps and moves. It adds no edges and takes no device memory.
//
// Each use of it gets a data task, which runs before the user and after those of the user's ancestors that
// write the array, or read it if the user writes. `tutti_task_get_transfer` says what to move.
tutti_status tutti_array_declare(const tutti_array_declaration *declaration, tutti_array **out);

// Makes an array that is part of another. It starts with the same host pointer, and is destroyed on its own.
// Of an array with a shape, the bytes must be a tile with no gaps.
tutti_status tutti_array_slice(tutti_array *array, uint64_t offset_bytes, uint64_t size_bytes,
                               tutti_array **out);

// Lets go of an array. It lives on while slices or tasks use it.
//
// The exception is an array that is still registered. That is released and unregistered first, with no timeout
// and no report of a writer's failure, so that its memory can be freed when this returns.
tutti_status tutti_array_destroy(tutti_array *array);

// Where the array starts in the whole that it is a slice of, and its size. That of a tile reaches from its first
// element to the end of its last. Either output may be NULL.
tutti_status tutti_array_get_range(const tutti_array *array, uint64_t *out_offset_bytes,
                                   uint64_t *out_size_bytes);

// Changes the size of a declared array.
tutti_status tutti_array_set_size(tutti_array *array, uint64_t size_bytes);

// Sets the pointer that a declared array's later data tasks get.
tutti_status tutti_array_set_host(tutti_array *array, void *host_array);

// Says that a device has a declared array, or with `tracked` 0 that it no longer has. A slice stands for its
// whole array. Mapping a task tracks its arrays on its devices.
tutti_status tutti_array_set_tracked(tutti_array *array, const tutti_device *device, int32_t tracked);

// Whether the array is tracked on a device, and how many unfinished tasks mapped there use it. A slice stands
// for its whole array. Either output may be NULL.
//
// A managed array or slice is tracked where all of its own bytes are valid.
tutti_status tutti_array_get_presence(const tutti_array *array, const tutti_device *device,
                                      int32_t *out_tracked, uint64_t *out_num_active_tasks);

// Says that a task that has not been spawned uses an array on its device in `slot`. The task keeps the array
// alive.
tutti_status tutti_task_add_array(tutti_task task, tutti_array *array, tutti_access_mode mode, uint32_t slot);

// Says whether a task is a data task, and if so what it is to move.
tutti_status tutti_task_get_transfer(tutti_task task, tutti_transfer *out);

// ---- Managed arrays ---------------------------------------------------------------------------------------

// The host memory is pinned when a GPU first copies some of it, within `tutti_cuda_set_pinned_limit`. With neither
// this flag nor the next, that is so from 256 KiB on.
#define TUTTI_ARRAY_PINNED 1U

// The host memory is never pinned. A GPU's copies pass through pinned buffers of the library's.
#define TUTTI_ARRAY_STAGED 2U

// The memory is never written: a task or an acquire that would is refused.
#define TUTTI_ARRAY_READ_ONLY 4U

// For the calls that make a managed array.
typedef struct tutti_array_options {
    uint32_t struct_size;
    // Any of `TUTTI_ARRAY_*`, but not both `TUTTI_ARRAY_PINNED` and `TUTTI_ARRAY_STAGED`.
    uint32_t flags;
    // What messages call the array.
    const char *name;
} tutti_array_options;

// The bytes that have been copied for a managed array and its slices.
typedef struct tutti_array_traffic {
    uint32_t struct_size;
    // Always 0.
    uint32_t padding;
    // From the host.
    uint64_t bytes_to_devices;
    uint64_t bytes_to_host;
    uint64_t bytes_between_devices;
    // Between overlapping slices on one device.
    uint64_t bytes_within_devices;
    // Dropped from a device to make room. Those that had changed count in `bytes_to_host` too.
    uint64_t bytes_evicted;
} tutti_array_traffic;

// Makes a managed array of the host's memory, which holds its first contents and overlaps no other array.
//
// Tasks that use a managed array get edges from their access modes, in the order of their spawns, and find its
// data on their devices. Until it is unregistered or destroyed, the host touches the memory only between
// `tutti_array_acquire` and `tutti_array_release`.
tutti_status tutti_array_register(void *address, uint64_t size_bytes, const tutti_array_options *options,
                                  tutti_array **out);

// Makes a managed array in memory of the library's, aligned to 256. A task that reads bytes which have never
// been written fails.
tutti_status tutti_array_allocate(uint64_t size_bytes, const tutti_array_options *options, tutti_array **out);

// Waits for all users of a registered array, writes its data back, and gives the memory back to the host.
// The array and its slices can then only be destroyed.
//
// If a last writer did not succeed, the array is unregistered all the same, and the status is what a task
// that read it would end with. After `TUTTI_TIMEOUT` or `TUTTI_DEADLOCK` nothing has changed.
tutti_status tutti_array_unregister(tutti_array *array, uint64_t timeout_ns);

// Waits for the tasks spawned so far that conflict with `mode`, and gives the address of a managed array or
// slice in host memory. Later tasks that conflict wait for `tutti_array_release`.
//
// If a last writer did not succeed, `TUTTI_ACCESS_IN` and `TUTTI_ACCESS_INOUT` give the status that a task
// would end with, and `TUTTI_ACCESS_OUT` makes the bytes usable again. The timeout does not cover the copy.
// `TUTTI_INVALID_STATE` if the array has been unregistered.
tutti_status tutti_array_acquire(tutti_array *array, tutti_access_mode mode, uint64_t timeout_ns, void **out);

// Ends one `tutti_array_acquire` of the same bytes, from any thread. `TUTTI_INVALID_STATE` if there is none.
tutti_status tutti_array_release(tutti_array *array);

// Says what has been copied for a managed array so far. A slice stands for its whole array.
tutti_status tutti_array_get_traffic(const tutti_array *array, tutti_array_traffic *out);

// The address of the managed array or slice in the running task's access `index`, on the device in that
// access's slot. It is good for the task's work there, until the task ends or continues.
tutti_status tutti_context_get_array(const tutti_context *context, size_t index, void **out);

// The bytes of `tutti_context_get_array` as memory of just their size, for launches, copies, fills, scopes and
// command buffers. It is lent until the body returns. That of a tile includes any gaps between its rows, which are not
// the task's.
//
// The array may move after that, so a scope or command buffer that still names the memory then gives
// `TUTTI_INVALID_STATE` when it is run or submitted. Runs that were enqueued by the body are not affected.
tutti_status tutti_context_get_array_memory(tutti_context *context, size_t index, tutti_memory **out);

// `tutti_context_get_array` for a host worker, which has no context. `TUTTI_INVALID_STATE` unless the task runs.
tutti_status tutti_task_get_array(tutti_task task, size_t index, void **out);

// ---- Shapes and tiles -------------------------------------------------------------------------------------

// The most dimensions that an array can have.
#define TUTTI_MAX_RANK 4U

// What an array's elements are, as far as reductions need to know: one of `TUTTI_ELEMENT_*`.
typedef int32_t tutti_element_kind;

// Anything that can be copied as bytes.
#define TUTTI_ELEMENT_OTHER 0

// Integers of 1, 2, 4 or 8 bytes.
#define TUTTI_ELEMENT_SIGNED 1

// The same without a sign.
#define TUTTI_ELEMENT_UNSIGNED 2

// `float` or `double`.
#define TUTTI_ELEMENT_FLOAT 3

// With no strides given, the first index runs fastest and not the last.
#define TUTTI_SHAPE_COLUMN_MAJOR 1U

// How an array's elements lie in memory. Only the first `rank` extents and strides count.
typedef struct tutti_shape {
    uint32_t struct_size;
    // 0 or `TUTTI_SHAPE_COLUMN_MAJOR`.
    uint32_t flags;
    // From 1 to `TUTTI_MAX_RANK`.
    uint32_t rank;
    tutti_element_kind element_kind;
    // In bytes.
    uint64_t element_size;
    uint64_t extents[4];
    // The elements from one index to the next, or all 0 for no gaps. Each must step over all that the smaller ones
    // span. A column-major matrix has 1 and its leading dimension. The gaps are never read or written.
    uint64_t strides[4];
} tutti_shape;

// Where a task has the elements of an array. Element (i, j) is `i * strides[0] + j * strides[1]` elements after
// `data`. Past the array's rank, extents are 1 and strides 0. A kernel can take it by value.
typedef struct tutti_view {
    void *data;
    uint64_t extents[4];
    uint64_t strides[4];
} tutti_view;

// Checks a shape, and gives the bytes from its first element to the end of its last.
tutti_status tutti_shape_get_size(const tutti_shape *shape, uint64_t *out);

// `tutti_array_register` for elements with a shape, of which `address` is the first. No other array may lie in its gaps.
tutti_status tutti_array_register_shaped(void *address, const tutti_shape *shape,
                                         const tutti_array_options *options, tutti_array **out);

// `tutti_array_allocate` for elements with a shape.
tutti_status tutti_array_allocate_shaped(const tutti_shape *shape, const tutti_array_options *options,
                                         tutti_array **out);

// Registers memory of any device, which may be `TUTTI_MEMORY_BORROWED`, as a managed array. Tasks on that device use
// it in place, and unregistering leaves the last contents there. Work that uses the memory must be over.
//
// With a NULL `shape` the array is all its bytes. `scheduler` lends the streams that copy it, and any scheduler's
// tasks may use it.
tutti_status tutti_array_adopt(tutti_scheduler *scheduler, tutti_memory *memory, const tutti_shape *shape,
                               const tutti_array_options *options, tutti_array **out);

// Makes an array of the elements of a managed one from `starts` on. Both lists have `rank` numbers, which is the
// array's rank and the tile's. It is destroyed on its own. Tiles may overlap, and those that do not get no edge.
tutti_status tutti_array_tile(tutti_array *array, uint32_t rank, const uint64_t *starts,
                              const uint64_t *extents, tutti_array **out);

// The shape of a managed array or a tile in host memory, with its strides. An array of bytes has rank 1 and an
// element size of 1. If there are no elements, all extents are 0.
tutti_status tutti_array_get_shape(const tutti_array *array, tutti_shape *out);

// `tutti_context_get_array` with the extents and the strides, which differ from device to device.
//
// `element_size` and `rank` are what the body expects, and are refused unless they are the array's. An array of
// bytes passes for one of rank 1 with any element size that divides its size.
tutti_status tutti_context_get_view(const tutti_context *context, size_t index, size_t element_size,
                                    uint32_t rank, tutti_view *out);

// `tutti_context_get_view` for a host worker, which has no context. `TUTTI_INVALID_STATE` unless the task runs.
tutti_status tutti_task_get_view(tutti_task task, size_t index, size_t element_size, uint32_t rank,
                                 tutti_view *out);

// ---- Reductions and data flow -----------------------------------------------------------------------------

// Combines each of `count` elements at `from` into that at `into`, in host memory. A code other than 0 fails the
// reduction. Any thread may call it, and several at once.
typedef int32_t (*tutti_array_combine_fn)(void *arg, void *into, const void *from, size_t count);

// For `tutti_array_set_reduction`.
typedef struct tutti_reduction {
    uint32_t struct_size;
    // None is defined yet, so it must be 0.
    uint32_t flags;
    // That of the array's shape. An array of bytes can have any.
    uint64_t element_size;
    // The element that changes nothing when it is combined with another. It is copied.
    const void *identity;
    // It must be associative and commutative.
    tutti_array_combine_fn combine;
    // What `combine` and `drop` get.
    void *arg;
    // Called once the array and its reductions are done with it.
    tutti_drop_fn drop;
} tutti_reduction;

// Sets the operator of `TUTTI_ACCESS_REDUCE_CUSTOM` for the tasks spawned from now on. A slice or a tile stands for its
// whole array.
tutti_status tutti_array_set_reduction(tutti_array *array, const tutti_reduction *reduction);

// Makes a managed array that orders the tasks which use it, and holds no data. Its size is 0 and its address NULL.
// `name` may be NULL.
tutti_status tutti_array_create_token(const char *name, tutti_array **out);

// Spawns a task that copies a managed array to a device, as a reader with `TUTTI_ACCESS_IN_MAY_FAIL` would. The copy
// can be evicted like any other. `out` may be NULL.
tutti_status tutti_array_prefetch(tutti_array *array, tutti_scheduler *scheduler, const tutti_device *device,
                                  tutti_task *out);

// `tutti_array_prefetch` to the array's own memory: the host's, or that which it has adopted. A later acquire,
// eviction or unregistering then has nothing to copy. `out` may be NULL.
tutti_status tutti_array_write_back(tutti_array *array, tutti_scheduler *scheduler, tutti_task *out);

// Spawns a task that waits as a writer would, and then drops the contents of a managed array. No device writes them
// back, and they count as never written: a reader fails, and a reduction starts from its identity. `out` may be NULL.
tutti_status tutti_array_discard(tutti_array *array, tutti_scheduler *scheduler, tutti_task *out);

// Registers the elements of the running task's access `index`, where the task has them, as a new array with an order
// of its own. So the body can spawn children on that and its tiles, on any device, and wait for them. It first waits
// for the work on the task's stream. If the task only reads the elements, the array is read-only.
//
// The body leaves the elements alone until it has unregistered or destroyed the array, which waits for the children.
// If it returns before that, those that have not started are cancelled. The task fails then, and also if the array
// was left without good data.
tutti_status tutti_context_delegate_array(tutti_context *context, size_t index, tutti_array **out);

// ---- Scopes -----------------------------------------------------------------------------------------------

// Named buffers and scalars, from which instructions take their arguments. Setting a name replaces what it
// stood for, and does not affect runs that are already enqueued.
typedef struct tutti_scope tutti_scope;

// Creates an empty scope.
tutti_status tutti_scope_create(tutti_scope **out);

// Destroys a scope, and lets go of its memory.
tutti_status tutti_scope_destroy(tutti_scope *scope);

// Names all of `memory`, and keeps it alive.
tutti_status tutti_scope_set_memory(tutti_scope *scope, const char *name, tutti_memory *memory);

// Names a part of `memory`, and keeps it alive.
tutti_status tutti_scope_set_memory_range(tutti_scope *scope, const char *name, tutti_memory *memory,
                                          size_t offset, size_t size);

// Names a buffer by its address, which may be NULL if `size` is 0. The host sees to it that the device can
// reach it, until the runs that use it are over.
tutti_status tutti_scope_set_pointer(tutti_scope *scope, const char *name, const void *pointer, size_t size);

// Names a whole number. A run converts it to the parameter's type, and refuses it if it is out of range.
tutti_status tutti_scope_set_integer(tutti_scope *scope, const char *name, int64_t value);

// Names a number for a `float` or `double` parameter.
tutti_status tutti_scope_set_real(tutti_scope *scope, const char *name, double value);

// Names a copy of any value, such as a struct. A run checks only its size.
tutti_status tutti_scope_set_value(tutti_scope *scope, const char *name, const void *value, size_t size);

// ---- Instructions -----------------------------------------------------------------------------------------

// A compiled kernel with its dimensions and argument names. It runs on any device: for one that its
// compilation did not cover, the first call compiles it, on the calling thread.
typedef struct tutti_instruction tutti_instruction;

// Enqueues the kernel on `stream`, with the arguments that `scope` has now.
//
// `geometry` replaces the group's, and may be NULL. An element-wise instruction takes none: it covers its
// arrays, which must have the same number of elements.
//
// A buffer of the scope that has the name of a `__constant__` variable is copied to it first, in stream order.
//
// `TUTTI_INVALID_ARGUMENT` if the scope lacks an argument, or has one that does not suit its parameter. If
// the instruction has to be compiled for the device first, the call can give what `tutti_compilation_wait`
// does.
tutti_status tutti_instruction_run(const tutti_instruction *instruction, const tutti_scope *scope,
                                   tutti_stream *stream, const tutti_geometry *geometry);

// The kernel for a device, to launch with arguments by position. The caller destroys it.
//
// An element-wise kernel takes the group's parameters and then the number of elements, as a `size_t`. It
// needs a thread along x for each element.
tutti_status tutti_instruction_get_kernel(const tutti_instruction *instruction, const tutti_device *device,
                                          tutti_kernel **out);

// A `__device__` or `__constant__` variable of the instruction's module, as memory of a device. The caller
// destroys it.
//
// Copy to and from it on a stream, in order with the kernels that use it. It keeps the module loaded. `name`
// includes any namespaces, as in "table" or "blas::table".
//
// `TUTTI_INVALID_ARGUMENT` if the module has no such variable that can change.
tutti_status tutti_instruction_get_variable(const tutti_instruction *instruction, const char *name,
                                            const tutti_device *device, tutti_memory **out);

// Destroys an instruction without waiting. Runs that are already enqueued still happen.
tutti_status tutti_instruction_destroy(tutti_instruction *instruction);

// ---- Compilers --------------------------------------------------------------------------------------------

// Compiles kernels for the CPU and for CUDA, as tasks of one scheduler.
typedef struct tutti_compiler tutti_compiler;

// Neither read nor write the disk cache.
#define TUTTI_COMPILER_NO_CACHE 1U

// For `tutti_compiler_create`.
typedef struct tutti_compiler_options {
    uint32_t struct_size;
    // Any of `TUTTI_COMPILER_*`.
    uint32_t flags;
    // GCC or Clang: a path, or a name on PATH. NULL means $TUTTI_CXX, or else g++, c++ or clang++.
    const char *cxx;
    // libnvrtc or its folder. NULL means $TUTTI_NVRTC, or else the loader's path and the CUDA toolkit.
    const char *nvrtc;
    // NULL means $TUTTI_CACHE_DIR, or else tutti/kernels in the XDG cache folder.
    const char *cache_dir;
    // 0 means $TUTTI_CACHE_MAX_BYTES, where 0 turns the cache off, or else 256 MiB.
    uint64_t cache_max_bytes;
    // How long one group may compile for one target. 0 means 5 minutes.
    uint64_t timeout_ns;
} tutti_compiler_options;

// All the blocks of a launch run at once, so the kernel may call `grid.sync()`. A launch with more blocks than
// the device holds is refused.
#define TUTTI_KERNEL_GROUP_COOPERATIVE 1U

// What becomes one kernel. Give either `parameters` and `statements`, or `source` and any fields after it.
//
// The groups of one compilation that have the same name, source, defines and include paths are one module: their
// kernels share its `__device__` and `__constant__` variables.
typedef struct tutti_kernel_group {
    uint32_t struct_size;
    // 0 or `TUTTI_KERNEL_GROUP_COOPERATIVE`.
    uint32_t flags;
    // For messages, where it is also the file name.
    const char *name;
    // Scalars and arrays, such as "float a, const float *x, const float *y, float *z".
    const char *parameters;
    // What is done for each element, such as "t = a * x + y; z = t * t".
    const char *statements;
    // CUDA C++.
    const char *source;
    // Such as "scale" or "blas::scale<float>". NULL means the source's only `__global__` function.
    const char *kernel;
    // Each "NAME" or "NAME=VALUE".
    const char *const *defines;
    size_t num_defines;
    const char *const *include_paths;
    size_t num_include_paths;
    // The name in a scope of each of the kernel's arguments. NULL means the names of its parameters.
    const char *const *arguments;
    size_t num_arguments;
    // All zero means that each run gives it.
    tutti_geometry geometry;
} tutti_kernel_group;

// Compile for the CPU and simulated devices, with the C++ compiler.
#define TUTTI_TARGET_CPU 1U

// Compile for GPUs, with NVRTC.
#define TUTTI_TARGET_CUDA 2U

// A step of a compilation: one of `TUTTI_COMPILE_STAGE_*`.
typedef int32_t tutti_compile_stage;

// Makes CUDA C++ of element-wise statements.
#define TUTTI_COMPILE_STAGE_LOWER 1

// Compiles for each target, and loads the code.
#define TUTTI_COMPILE_STAGE_GENERATE 2

// Joins the code to its dimensions and argument names.
#define TUTTI_COMPILE_STAGE_BUILD_INSTRUCTION 3

// For `tutti_compiler_compile`.
typedef struct tutti_compile_options {
    uint32_t struct_size;
    // Any of `TUTTI_TARGET_*`. 0 means the CPU and the GPUs that are here, as far as they have compilers.
    uint32_t targets;
    // The last stage to run. 0 means all.
    tutti_compile_stage last_stage;
    // None is defined yet, so it must be 0.
    uint32_t flags;
    // Such as "sm_90" for a cubin and PTX, or "compute_80" for PTX alone. It needs no GPU. NULL means those
    // of the GPUs, or "compute_75" if there is none.
    const char *cuda_architecture;
    // Further arguments for the C++ compiler, one in each string.
    const char *const *cpu_options;
    size_t num_cpu_options;
    // Further options for NVRTC.
    const char *const *cuda_options;
    size_t num_cuda_options;
} tutti_compile_options;

// A batch of groups that is being compiled, and then its results, in the order of the groups.
typedef struct tutti_compilation tutti_compilation;

// The code for all targets came from the disk cache.
#define TUTTI_KERNEL_GROUP_RESULT_CACHED 1U

// What became of one group. The strings are never NULL, and last as long as the compilation. Those of a
// stage or target that was not reached are empty.
typedef struct tutti_kernel_group_result {
    uint32_t struct_size;
    // Any of `TUTTI_KERNEL_GROUP_RESULT_*`.
    uint32_t flags;
    tutti_status status;
    // Always 0.
    uint32_t padding;
    // Why the status is not `TUTTI_OK`.
    const char *message;
    // All that the compilers said about this group, warnings included.
    const char *log;
    // CUDA C++: the fused kernel, or the group's own source.
    const char *lowered_source;
    // What the C++ compiler was given.
    const char *cpu_source;
    // What NVRTC was given.
    const char *cuda_source;
    // If there are several architectures, for the newest.
    const char *ptx;
    // NULL for an architecture such as "compute_80".
    const void *cubin;
    size_t cubin_size;
} tutti_kernel_group_result;

// Creates a compiler. It reads the environment now. A missing C++ compiler or NVRTC is an error only for
// the groups that need it.
tutti_status tutti_compiler_create(tutti_scheduler *scheduler, const tutti_compiler_options *options,
                                   tutti_compiler **out);

// Destroys a compiler. Its compilations go on, and its instructions still work.
tutti_status tutti_compiler_destroy(tutti_compiler *compiler);

// Starts one task for each group, and returns at once. A group that fails does not stop the others.
tutti_status tutti_compiler_compile(tutti_compiler *compiler, const tutti_kernel_group *groups,
                                    size_t num_groups, const tutti_compile_options *options,
                                    tutti_compilation **out);

// Waits for all groups, and gives the status and message of the first that failed, such as
// `TUTTI_COMPILE_FAILED`, or `TUTTI_UNSUPPORTED` for a missing compiler.
tutti_status tutti_compilation_wait(tutti_compilation *compilation, uint64_t timeout_ns);

// A task to depend on. It ends once all groups have, and succeeds even if some of them failed.
tutti_status tutti_compilation_get_task(const tutti_compilation *compilation, tutti_task *out);

// Says what became of the group at `index`. `TUTTI_INVALID_STATE` while it is unfinished.
tutti_status tutti_compilation_get_result(const tutti_compilation *compilation, size_t index,
                                          tutti_kernel_group_result *out);

// A group's instruction, which the caller destroys. If the group failed, this gives its status and message.
// `TUTTI_INVALID_STATE` while it is unfinished, or if `last_stage` left the instruction out.
tutti_status tutti_compilation_get_instruction(const tutti_compilation *compilation, size_t index,
                                               tutti_instruction **out);

// Destroys a compilation without waiting. Its tasks still run, and its instructions still work.
tutti_status tutti_compilation_destroy(tutti_compilation *compilation);

// ---- Command buffers --------------------------------------------------------------------------------------

// Work for one device that is recorded once, and submitted many times.
//
// Each command goes in an execution scope, which is any number; use 0 where one is enough. A command waits
// only for its scope's last barrier, so commands with no barrier between them may run at the same time.
//
// Commands are checked as they are recorded. They keep their kernels and `tutti_memory` alive, but not
// memory that they know only by its address.
//
// A call that does not suit the buffer's state or mode gives `TUTTI_INVALID_STATE`, as does one from the
// buffer's own builder. Threads may record at the same time, in an order that is theirs to settle.
typedef struct tutti_command_buffer tutti_command_buffer;

// Any number. The commands of a buffer that are given the same one are ordered by the same barriers.
typedef uint64_t tutti_execution_scope;

// How a command buffer is used: one of `TUTTI_COMMAND_BUFFER_MODE_*`.
typedef int32_t tutti_command_buffer_mode;

// The buffer can be submitted and updated.
#define TUTTI_COMMAND_BUFFER_MODE_PRIMARY 0

// The buffer runs only inside another.
#define TUTTI_COMMAND_BUFFER_MODE_NESTED 1

// What a command buffer takes now: one of `TUTTI_COMMAND_BUFFER_STATE_*`.
typedef int32_t tutti_command_buffer_state;

// Its first version is being recorded.
#define TUTTI_COMMAND_BUFFER_STATE_CREATING 0

// A new version is being recorded.
#define TUTTI_COMMAND_BUFFER_STATE_UPDATING 1

// It takes no commands, and can be submitted.
#define TUTTI_COMMAND_BUFFER_STATE_FINALIZED 2

// For `tutti_command_buffer_create`.
typedef struct tutti_command_buffer_options {
    uint32_t struct_size;
    tutti_command_buffer_mode mode;
} tutti_command_buffer_options;

// A command that runs on the host. Returning anything but 0 fails the stream.
typedef int32_t (*tutti_host_fn)(void *arg);

// Creates an empty buffer for a device, ready to record.
tutti_status tutti_command_buffer_create(tutti_device *device, const tutti_command_buffer_options *options,
                                         tutti_command_buffer **out);

// Destroys a buffer without waiting. Runs that have been submitted still finish.
tutti_status tutti_command_buffer_destroy(tutti_command_buffer *buffer);

// The buffer's device. It is lent for as long as the buffer lasts.
tutti_status tutti_command_buffer_get_device(const tutti_command_buffer *buffer, tutti_device **out);

// The mode that the buffer was created with. That of a builder's buffer is nested.
tutti_status tutti_command_buffer_get_mode(const tutti_command_buffer *buffer,
                                           tutti_command_buffer_mode *out);

// Whether the buffer is being recorded, being updated or finalized.
tutti_status tutti_command_buffer_get_state(const tutti_command_buffer *buffer,
                                            tutti_command_buffer_state *out);

// Makes the scope's later commands wait for its earlier ones.
tutti_status tutti_command_buffer_barrier(tutti_command_buffer *buffer, tutti_execution_scope scope);

// Makes the later commands of all these scopes wait for the earlier ones of them all.
tutti_status tutti_command_buffer_barrier_among(tutti_command_buffer *buffer,
                                                const tutti_execution_scope *scopes, size_t num_scopes);

// Puts a barrier in each of two scopes, and makes the later commands of `to` wait for the earlier ones of
// `from` as well. Those of `from` do not wait for `to`.
tutti_status tutti_command_buffer_barrier_from_to(tutti_command_buffer *buffer, tutti_execution_scope from,
                                                  tutti_execution_scope to);

// Records what `tutti_stream_launch` enqueues.
tutti_status tutti_command_buffer_launch(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                         const tutti_kernel *kernel, const tutti_geometry *geometry,
                                         const tutti_argument *arguments, size_t num_arguments);

// Records what `tutti_instruction_run` enqueues, with the values that `arguments` has now. It counts as a
// launch.
tutti_status tutti_command_buffer_add_instruction(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                                  const tutti_instruction *instruction,
                                                  const tutti_scope *arguments,
                                                  const tutti_geometry *geometry);

// Records a copy between ranges that do not overlap. Each is the device's own, or pinned.
tutti_status tutti_command_buffer_copy(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                       tutti_memory *destination, size_t destination_offset,
                                       const tutti_memory *source, size_t source_offset, size_t size);

// Records what `tutti_stream_fill` enqueues.
tutti_status tutti_command_buffer_fill(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                       tutti_memory *destination, size_t offset, uint64_t pattern,
                                       uint32_t pattern_size, size_t size);

// Records a call of `function` on one of the workers of the stream's scheduler. It may call the library and
// CUDA, but must not wait for its own stream or for another run of the buffer. `drop`, if not NULL, is called
// with `arg` once no buffer or run holds the command.
//
// On a GPU the replay is no longer one launch: it stops at each host function until all its work so far is over.
tutti_status tutti_command_buffer_add_host_function(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                                    tutti_host_fn function, void *arg, tutti_drop_fn drop);

// Records, as one command, all that `nested` holds now. It may be of either mode, and need not be finalized.
// What happens to it later makes no difference.
tutti_status tutti_command_buffer_add_nested(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                             const tutti_command_buffer *nested);

// Ends the recording or the update, and prepares the buffer to run.
//
// If an update fails here, as it does with `TUTTI_INVALID_ARGUMENT` when the structure has changed, it is
// dropped: the buffer is finalized, with its last version.
tutti_status tutti_command_buffer_finalize(tutti_command_buffer *buffer);

// Begins an update of a finalized primary buffer: record all its commands again, and finalize it.
//
// Kernels, dimensions, arguments, ranges, values and counts may change. The kinds of the commands in each
// scope, their order, the barriers and the number of branches may not. Runs that have been submitted are not
// affected.
tutti_status tutti_command_buffer_update(tutti_command_buffer *buffer);

// Drops an update that has begun. The buffer is finalized, with its last version. `TUTTI_INVALID_STATE` if
// none has begun.
tutti_status tutti_command_buffer_cancel_update(tutti_command_buffer *buffer);

// Enqueues a run of a finalized primary buffer on a stream of its device. Runs of one buffer never overlap,
// even on different streams. A command that fails ends the run, and fails the stream.
tutti_status tutti_command_buffer_submit(tutti_command_buffer *buffer, tutti_stream *stream);

// ---- Branches, loops and captures -------------------------------------------------------------------------

// Records a branch, a loop's body or its condition in `buffer`, a nested buffer that is lent for the call.
// Its scopes are its own, and the part ends when all its commands have.
//
// Anything but `TUTTI_OK` refuses the whole command. If it is the status of the builder's last failing call,
// the caller gets that status and message.
typedef tutti_status (*tutti_builder_fn)(void *arg, tutti_command_buffer *buffer);

// A builder and its argument. The builders of a command are called once each, in their order, before the
// call that records it returns.
typedef struct tutti_builder {
    tutti_builder_fn function;
    void *arg;
} tutti_builder;

// Enqueues the work to capture on `stream`. It returns what a builder does.
typedef tutti_status (*tutti_enqueue_fn)(void *arg, tutti_stream *stream);

// Records a branch that runs if the byte at `offset` in `predicate` is not 0.
//
// In every branch and loop, the value is in the device's own memory or pinned, and is read during the run,
// after the scope's earlier commands. Its later commands wait for that first read, but not for the bodies
// unless a barrier follows.
tutti_status tutti_command_buffer_if(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                     const tutti_memory *predicate, size_t offset, tutti_builder then_branch);

// Records two branches. The first runs if the byte at `offset` in `predicate` is not 0, and otherwise the
// second.
tutti_status tutti_command_buffer_if_else(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                          const tutti_memory *predicate, size_t offset,
                                          tutti_builder then_branch, tutti_builder else_branch);

// Records branches, of which the `int32_t` at `offset` in `index` chooses one. An index that is out of range,
// on either side, chooses the last.
tutti_status tutti_command_buffer_case(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                       const tutti_memory *index, size_t offset,
                                       const tutti_builder *branches, size_t num_branches);

// Records a loop that runs `body` `iterations` times, or never if that is not positive. It counts in the
// `int32_t` at `offset` in `counter`, which the body sees go from 1 to `iterations`, and which ends one higher.
tutti_status tutti_command_buffer_for(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                      int32_t iterations, tutti_memory *counter, size_t offset,
                                      tutti_builder body);

// Records a loop that runs `condition` and then, for as long as the byte at `offset` in `predicate` is not 0,
// `body` and `condition` again.
tutti_status tutti_command_buffer_while(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                        const tutti_memory *predicate, size_t offset, tutti_builder condition,
                                        tutti_builder body);

// Calls `function`, and records as one command the launches, copies and fills that `stream` is given
// meanwhile, in their order. None of them runs now, and the stream refuses waits, events, callbacks and
// command buffers. In an update, a capture may hold different work.
//
// On a GPU this takes the stream's native handle, and what the host launches on that is recorded too.
tutti_status tutti_command_buffer_capture(tutti_command_buffer *buffer, tutti_execution_scope scope,
                                          tutti_stream *stream, tutti_enqueue_fn function, void *arg);

// ---- Graphs -----------------------------------------------------------------------------------------------

// Tasks that were recorded once, to be replayed many times.
typedef struct tutti_graph tutti_graph;

// Spawns the tasks of a graph. Anything but `TUTTI_OK` refuses the whole recording. If it is the status of the
// function's last failing call, the caller gets that status and message.
typedef tutti_status (*tutti_record_fn)(void *arg);

// For `tutti_graph_record`.
typedef struct tutti_graph_options {
    uint32_t struct_size;
    // None is defined yet, so it must be 0.
    uint32_t flags;
    // What messages and traces call the graph and its runs.
    const char *name;
} tutti_graph_options;

// For `tutti_graph_run`.
typedef struct tutti_graph_run_options {
    uint32_t struct_size;
    // That of the run, and of its tasks that have none.
    int32_t priority;
    // If not NULL, a managed array or slice of one byte, which the graph writes. The run ends after the first round
    // that leaves it other than 0.
    tutti_array *until;
} tutti_graph_run_options;

// How a recorded task is replayed.
typedef int32_t tutti_replay_kind;

// Its body is called in each round, with no spawn.
#define TUTTI_REPLAY_CALLED 0

// Its work is in a command buffer.
#define TUTTI_REPLAY_CAPTURED 1

// It is spawned in each round, with the edges that are known.
#define TUTTI_REPLAY_SPAWNED 2

// It is a run of another graph.
#define TUTTI_REPLAY_NESTED 3

// For `tutti_graph_get_task_info`. Its strings last as long as the graph, and its device while that is not destroyed.
typedef struct tutti_graph_task_info {
    uint32_t struct_size;
    tutti_replay_kind kind;
    const char *name;
    // Empty if it is captured.
    const char *why_not_captured;
    // Tasks with the same number are replayed together, such as in one command buffer.
    size_t part;
    // The one that has been chosen for it, lent. NULL if it has none, or gets its devices in each round.
    tutti_device *device;
    // How many copies from other devices have been captured with it. Later tasks on its device may share them.
    size_t num_captured_copies;
    // Empty unless it is captured, and needs a copy from another captured task that is in no command buffer.
    const char *why_copies_not_captured;
} tutti_graph_task_info;

// Calls `step(arg)`, and makes a graph of what that gives to `tutti_spawn` and `tutti_graph_run` on this thread.
// None of those tasks runs now.
//
// The handles of recorded tasks serve only as dependencies in the same recording. Every run waits for the other tasks
// that they depend on. A task's `arg` serves all rounds, and its `drop` is called when the graph has been destroyed and
// its runs have ended, or when the recording is refused.
//
// Meanwhile the thread's waits, and its calls that start other work, give `TUTTI_INVALID_STATE`. A task that cannot be
// replayed gives `TUTTI_UNSUPPORTED`.
tutti_status tutti_graph_record(tutti_scheduler *scheduler, tutti_record_fn step, void *arg,
                                const tutti_graph_options *options, tutti_graph **out);

// Runs that have been spawned go on, and so do the graphs that it is nested in.
tutti_status tutti_graph_destroy(tutti_graph *graph);

// Spawns a run: a task that replays the graph `rounds` times, one round after the other. Its arrays order it among
// all other tasks, so the result is that of spawning the recorded tasks that often. Runs of one graph take turns, in
// the order of their spawning. `options` and `out` may be NULL.
//
// If one of its tasks fails, so does the run, and it counts as a failed user of all its arrays.
tutti_status tutti_graph_run(tutti_graph *graph, uint64_t rounds, const tutti_task *dependencies,
                             size_t num_dependencies, const tutti_graph_run_options *options,
                             tutti_task *out);

// Ends the runs that have been spawned so far as `TUTTI_CANCELLED`: at once if they wait for other tasks, and otherwise
// before their next round. Rounds that have been handed to a device or to the scheduler still take place. Unlike
// `tutti_task_cancel`, this reaches a run that has begun.
tutti_status tutti_graph_cancel(tutti_graph *graph);

// Runs that are spawned from now on use `array`, and its slices and tiles, where the recording has `recorded` and those
// of that. Both are whole managed arrays, with the same size and kind of element, extents and strides.
tutti_status tutti_graph_bind(tutti_graph *graph, tutti_array *recorded, tutti_array *array);

// Exchanges the arrays that are bound to two recorded ones, as when two grids take turns.
tutti_status tutti_graph_swap(tutti_graph *graph, tutti_array *one, tutti_array *other);

// The next run that is spawned calls the bodies of captured tasks again, and patches their work. Call this when a value
// that they pass to a kernel has changed.
tutti_status tutti_graph_refresh(tutti_graph *graph);

// How many tasks were recorded. A run of another graph counts as one.
tutti_status tutti_graph_get_num_tasks(const tutti_graph *graph, size_t *out);

// Says how a run that is spawned now would replay a task. Tasks count from 0, in the order of their recording.
tutti_status tutti_graph_get_task_info(const tutti_graph *graph, size_t index, tutti_graph_task_info *out);

// Draws the tasks, their edges and their parts in Graphviz's DOT. Writes as much as fits in `capacity` with a
// terminating zero, and the whole length to `out_length`, which may be NULL.
tutti_status tutti_graph_get_dot(const tutti_graph *graph, char *out, size_t capacity, size_t *out_length);

// ---- Traces -----------------------------------------------------------------------------------------------

// For `tutti_trace_start` and `tutti_trace_convert`. Any of the paths may be NULL. In each, `%p` stands for the process id, and `-` is
// the standard error.
typedef struct tutti_trace_options {
    uint32_t struct_size;
    // None is defined yet, so it must be 0.
    uint32_t flags;
    // Gets Chrome's trace-event JSON, which Perfetto opens.
    const char *timeline_path;
    // Gets the graph that ran in Graphviz's DOT, with the critical path marked.
    const char *graph_path;
    // Gets a page of totals.
    const char *summary_path;
    // The most memory that events may take. Once it is used up, they are dropped and counted. 0 means 512 MiB.
    uint64_t max_bytes;
} tutti_trace_options;

// The totals of a trace.
typedef struct tutti_trace_summary {
    uint32_t struct_size;
    // Always 0.
    uint32_t padding;
    // Data tasks are among them, and the library's own jobs are not.
    uint64_t num_tasks;
    uint64_t num_edges;
    // If not 0, the other fields cover only the time until the trace was full.
    uint64_t num_dropped_events;
    uint64_t elapsed_ns;
    // The time in bodies, less that in their waits.
    uint64_t work_ns;
    // The work on the critical path: no number of workers would have taken less.
    uint64_t span_ns;
    // By the copies and fills of copy engines and streams.
    uint64_t copied_bytes;
    // The sizes of the arrays that data tasks were given.
    uint64_t data_task_bytes;
} tutti_trace_summary;

// Convert the events that a file has, even if it lacks others.
#define TUTTI_TRACE_CONVERT_PARTIAL 1U

// Starts to record the tasks that are spawned from now on, and streams and copies, in the whole process. The
// files are written by `tutti_trace_stop`, or else when the process exits. Until then the events are kept
// beside the first of them, with ".events" added to its name, for `tutti_trace_convert`.
//
// `TUTTI_INVALID_ARGUMENT` if a path cannot be written. `TUTTI_INVALID_STATE` if a trace is being recorded,
// which the variable `TUTTI_TRACE` also brings about.
tutti_status tutti_trace_start(const tutti_trace_options *options);

// Writes the files that `options` name from the events that a process has left, as the command `tutti-trace` does. Here
// `%p` is not replaced, and `max_bytes` is ignored.
//
// `TUTTI_INVALID_ARGUMENT` if it is no events file, and `TUTTI_UNSUPPORTED` if its format is newer. `TUTTI_INVALID_STATE`
// if it is truncated, damaged or still being written, unless `flags` is `TUTTI_TRACE_CONVERT_PARTIAL`.
tutti_status tutti_trace_convert(const char *events_path, const tutti_trace_options *options, uint32_t flags);

// Ends the trace, writes its files and fills in `out`, which may be NULL.
//
// `TUTTI_OUT_OF_RESOURCES` if a file could not be written; the trace has ended all the same.
// `TUTTI_INVALID_STATE` if there is no trace.
tutti_status tutti_trace_stop(tutti_trace_summary *out);

// Writes the files as the trace stands, and goes on recording. It does nothing if there is no trace.
tutti_status tutti_trace_flush(void);

// 1 if a trace or an NVTX tool would get a mark, and otherwise 0. It lets a caller skip making the text.
int32_t tutti_trace_is_active(void);

// Puts `text` on the calling thread's track, and gives it to an NVTX tool. It does nothing if there is neither.
tutti_status tutti_trace_mark(const char *text);

// Describes every unfinished task of the process and what it waits for, in UTF-8, one to a line. Those that hold
// the others up come first. It needs no trace.
//
// Writes as much as fits in `capacity` with a terminating zero, and the whole length to `out_length`, which may be
// NULL. Tasks move on meanwhile, so a second call may have more to say.
tutti_status tutti_describe_tasks(char *out, size_t capacity, size_t *out_length);

#ifdef __cplusplus
}
#endif

#endif
