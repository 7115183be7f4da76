// The calls behind Tutti's Parla headers. Programs use those headers, or tutti.h.
//
// Generated from src/ffi/parla by `./dev header`. Do not edit.
//
// A call is named after the Parla method that it serves, and takes Parla's numbers for states, statuses, modes
// and resources. One that goes wrong writes a line to stderr and returns zero. `host` is the C++ object. A
// pointer to one of its fields must stay valid until the handle is destroyed. Status flags are a bit for each
// status.

#ifndef TUTTI_PARLA_TUTTI_PARLA_H
#define TUTTI_PARLA_TUTTI_PARLA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct tutti_parla_array tutti_parla_array;

typedef struct tutti_parla_barrier tutti_parla_barrier;

typedef struct tutti_parla_device tutti_parla_device;

typedef struct tutti_parla_manager tutti_parla_manager;

typedef struct tutti_parla_scheduler tutti_parla_scheduler;

typedef struct tutti_parla_task tutti_parla_task;

typedef struct tutti_parla_worker tutti_parla_worker;

// Replaces what is in `list`. It must not call the library.
typedef void (*tutti_parla_list_fn)(void *list, void *const *items, size_t count);

// Appends to `list` a task that has reached the statuses in `flags`.
typedef void (*tutti_parla_reached_fn)(void *list, void *host, uint32_t flags);

typedef void (*tutti_parla_stop_fn)(void *py_scheduler);

// How the C++ objects of data tasks come and go.
typedef struct tutti_parla_data_tasks {
    // Makes one, which binds and owns the handle.
    void (*make)(struct tutti_parla_task *task,
                 const char *name,
                 size_t name_length,
                 void *py_parray,
                 int32_t mode,
                 int32_t slot);
    // Deletes one that the host never got.
    void (*destroy)(void *host);
} tutti_parla_data_tasks;

typedef void (*tutti_parla_launch_fn)(void *py_scheduler, void *py_task, void *py_worker);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

struct tutti_parla_device *tutti_parla_device_create(void *host,
                                                     int32_t device_type,
                                                     uint32_t id,
                                                     int64_t memory_bytes,
                                                     int64_t vcus,
                                                     int64_t copy_engines);

void tutti_parla_device_destroy(struct tutti_parla_device *device);

int64_t tutti_parla_device_get_free(const struct tutti_parla_device *device, int32_t resource);

int64_t tutti_parla_device_get_tracked_bytes(const struct tutti_parla_device *device);

struct tutti_parla_manager *tutti_parla_manager_create(void);

// Another handle of the same manager. NULL gives a manager with no devices.
struct tutti_parla_manager *tutti_parla_manager_share(const struct tutti_parla_manager *manager);

void tutti_parla_manager_destroy(struct tutti_parla_manager *manager);

bool tutti_parla_manager_register_device(const struct tutti_parla_manager *manager,
                                         const struct tutti_parla_device *device);

void *tutti_parla_manager_get_device(const struct tutti_parla_manager *manager, uint32_t global_id);

struct tutti_parla_array *tutti_parla_array_create(void *py_parray,
                                                   uint64_t parent_id,
                                                   const struct tutti_parla_array *parent);

void tutti_parla_array_destroy(struct tutti_parla_array *array);

uint64_t tutti_parla_array_get_size(const struct tutti_parla_array *array);

void tutti_parla_array_set_size(const struct tutti_parla_array *array, uint64_t bytes);

uint64_t tutti_parla_array_get_num_active_tasks(const struct tutti_parla_array *array, uint32_t global_id);

void tutti_parla_manager_set_tracked(const struct tutti_parla_manager *manager,
                                     uint32_t global_id,
                                     const struct tutti_parla_array *array,
                                     bool tracked);

bool tutti_parla_manager_is_tracked(const struct tutti_parla_manager *manager,
                                    uint32_t global_id,
                                    uint64_t parent_id);

// The next call must bind it.
struct tutti_parla_task *tutti_parla_task_create(void);

void tutti_parla_task_bind(const struct tutti_parla_task *task,
                           void *host,
                           void **py_task,
                           int32_t *instance);

void tutti_parla_task_destroy(struct tutti_parla_task *task);

void tutti_parla_task_set_name(const struct tutti_parla_task *task, const char *name, size_t length);

void tutti_parla_task_queue_dependency(const struct tutti_parla_task *task,
                                       const struct tutti_parla_task *dependency);

// Returns the dependency's state.
int32_t tutti_parla_task_add_dependency(const struct tutti_parla_task *task,
                                        const struct tutti_parla_task *dependency);

uint32_t tutti_parla_task_process_dependencies(const struct tutti_parla_task *task);

void tutti_parla_task_clear_dependencies(const struct tutti_parla_task *task);

void tutti_parla_task_get_dependencies(const struct tutti_parla_task *task,
                                       void *list,
                                       tutti_parla_list_fn fill);

void tutti_parla_task_get_dependents(const struct tutti_parla_task *task,
                                     void *list,
                                     tutti_parla_list_fn fill);

// How many dependencies keep the task from a status, plus 1 until the phase before it is over.
int32_t tutti_parla_task_count_obstacles(const struct tutti_parla_task *task, int32_t status);

// Requirements and arrays are checked when the task is spawned.
void tutti_parla_task_add_device_req(const struct tutti_parla_task *task,
                                     const struct tutti_parla_device *device,
                                     int64_t memory_bytes,
                                     int64_t vcus);

void tutti_parla_task_begin_bracket(const struct tutti_parla_task *task, bool multi_device);

void tutti_parla_task_end_bracket(const struct tutti_parla_task *task, bool multi_device);

void tutti_parla_task_add_array(const struct tutti_parla_task *task,
                                const struct tutti_parla_array *array,
                                int32_t mode,
                                int32_t slot);

// Leaves the list alone if the task has not been spawned.
void tutti_parla_task_update_devices(const struct tutti_parla_task *task,
                                     void *list,
                                     tutti_parla_list_fn fill);

void tutti_parla_task_add_event(const struct tutti_parla_task *task, size_t event);

void tutti_parla_task_add_stream(const struct tutti_parla_task *task, size_t stream);

void tutti_parla_task_reset_events_streams(const struct tutti_parla_task *task);

void tutti_parla_task_synchronize_events(const struct tutti_parla_task *task);

void tutti_parla_task_synchronize_dependency_events(const struct tutti_parla_task *task);

void tutti_parla_task_wait_dependency_events(const struct tutti_parla_task *task);

int32_t tutti_parla_task_get_state(const struct tutti_parla_task *task);

int32_t tutti_parla_task_get_status(const struct tutti_parla_task *task);

// Returns the old state.
int32_t tutti_parla_task_set_state(const struct tutti_parla_task *task, int32_t state);

// Returns the old status.
int32_t tutti_parla_task_set_status(const struct tutti_parla_task *task, int32_t status);

void tutti_parla_task_notify_dependents(const struct tutti_parla_task *task,
                                        int32_t state,
                                        void *list,
                                        tutti_parla_reached_fn append);

uint32_t tutti_parla_task_notify(const struct tutti_parla_task *task, int32_t state, bool is_data);

bool tutti_parla_task_reset(const struct tutti_parla_task *task);

struct tutti_parla_barrier *tutti_parla_barrier_create(int32_t count);

void tutti_parla_barrier_destroy(struct tutti_parla_barrier *barrier);

// Takes a key for each task, or none.
void tutti_parla_barrier_add_tasks(const struct tutti_parla_barrier *barrier,
                                   const struct tutti_parla_task *const *tasks,
                                   size_t num_tasks,
                                   const int64_t *keys,
                                   size_t num_keys);

void *tutti_parla_barrier_get_task(const struct tutti_parla_barrier *barrier, int64_t key);

void tutti_parla_barrier_notify(const struct tutti_parla_barrier *barrier);

int32_t tutti_parla_barrier_get_num_incomplete(const struct tutti_parla_barrier *barrier);

void tutti_parla_barrier_wait(const struct tutti_parla_barrier *barrier);

// `task` points to an `InnerTask *`.
struct tutti_parla_worker *tutti_parla_worker_create(void **py_worker, void *task, bool *ready);

void tutti_parla_worker_destroy(struct tutti_parla_worker *worker);

void tutti_parla_worker_wait(const struct tutti_parla_worker *worker);

void *tutti_parla_worker_get_task(const struct tutti_parla_worker *worker);

void tutti_parla_worker_assign_task(const struct tutti_parla_worker *worker,
                                    const struct tutti_parla_task *task);

void tutti_parla_worker_remove_task(const struct tutti_parla_worker *worker);

void tutti_parla_worker_stop(const struct tutti_parla_worker *worker);

// `host` is only compared with the worker's task, so that may have been deleted.
void tutti_parla_worker_task_cleanup(const struct tutti_parla_worker *worker, void *host, int32_t state);

void tutti_parla_worker_task_cleanup_presync(const struct tutti_parla_worker *worker,
                                             void *host,
                                             int32_t state);

void tutti_parla_worker_task_cleanup_postsync(const struct tutti_parla_worker *worker,
                                              void *host,
                                              int32_t state);

// `should_run` points to an atomic `bool`.
struct tutti_parla_scheduler *tutti_parla_scheduler_create(const struct tutti_parla_manager *manager,
                                                           void *should_run,
                                                           void **py_scheduler,
                                                           tutti_parla_stop_fn *stop_callback,
                                                           struct tutti_parla_data_tasks data_tasks);

void tutti_parla_scheduler_destroy(struct tutti_parla_scheduler *scheduler);

void tutti_parla_scheduler_set_launch_callback(const struct tutti_parla_scheduler *scheduler,
                                               tutti_parla_launch_fn launch);

void tutti_parla_scheduler_run(const struct tutti_parla_scheduler *scheduler);

void tutti_parla_scheduler_activate(const struct tutti_parla_scheduler *scheduler);

void tutti_parla_scheduler_stop(const struct tutti_parla_scheduler *scheduler);

// True if the task had been spawned before.
bool tutti_parla_scheduler_spawn_task(const struct tutti_parla_scheduler *scheduler,
                                      const struct tutti_parla_task *task,
                                      int32_t priority);

void tutti_parla_scheduler_enqueue_task(const struct tutti_parla_scheduler *scheduler,
                                        const struct tutti_parla_task *task,
                                        int32_t priority);

void tutti_parla_scheduler_spawn_wait(const struct tutti_parla_scheduler *scheduler);

void tutti_parla_scheduler_add_worker(const struct tutti_parla_scheduler *scheduler,
                                      const struct tutti_parla_worker *worker);

void tutti_parla_scheduler_enqueue_worker(const struct tutti_parla_scheduler *scheduler,
                                          const struct tutti_parla_worker *worker);

int32_t tutti_parla_scheduler_get_num_active_tasks(const struct tutti_parla_scheduler *scheduler);

void tutti_parla_scheduler_increase_num_active_tasks(const struct tutti_parla_scheduler *scheduler);

void tutti_parla_scheduler_decrease_num_active_tasks(const struct tutti_parla_scheduler *scheduler);

int32_t tutti_parla_scheduler_get_num_running_tasks(const struct tutti_parla_scheduler *scheduler);

int32_t tutti_parla_scheduler_get_num_ready_tasks(const struct tutti_parla_scheduler *scheduler);

// Returns the count from before.
int32_t tutti_parla_scheduler_add_notified_workers(const struct tutti_parla_scheduler *scheduler,
                                                   int32_t change);

double tutti_parla_cpu_busy_sleep(uint32_t microseconds, const double *data, size_t size);

void tutti_parla_gpu_busy_sleep(int32_t device, uint64_t cycles, size_t stream);

void tutti_parla_event_synchronize(size_t event);

void tutti_parla_event_wait(size_t event, size_t stream);

void tutti_parla_stream_synchronize(size_t stream);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* TUTTI_PARLA_TUTTI_PARLA_H */
