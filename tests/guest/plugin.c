// A plugin that uses the library while the loader's lock is held: as it is loaded, and as it is unloaded.
#include <tutti/tutti.h>

#include <stdlib.h>

static tutti_scheduler *scheduler;
static int runs;

static void require(tutti_status status) {
    if (status != TUTTI_OK) {
        abort();
    }
}

static int32_t count(void *arg, tutti_context *context) {
    (void)arg, (void)context;
    __atomic_fetch_add(&runs, 1, __ATOMIC_RELAXED);
    return 0;
}

/// With a timeout, the wait does not run the task itself, and so needs a spare thread.
static int32_t wait_for_another(void *arg, tutti_context *context) {
    tutti_task task = 0;
    require(tutti_spawn(scheduler, count, NULL, NULL, 0, NULL, &task));
    require(tutti_task_wait(task, UINT64_C(3600000000000)));
    return count(arg, context);
}

static int32_t fail(void *arg, tutti_context *context) {
    count(arg, context);
    return tutti_spawn(NULL, NULL, NULL, NULL, 0, NULL, NULL);
}

__attribute__((constructor)) static void load(void) {
    require(tutti_scheduler_create(NULL, &scheduler));
    for (int i = 0; i < 16; ++i) {
        require(tutti_spawn(scheduler, wait_for_another, NULL, NULL, 0, NULL, NULL));
    }
    require(tutti_scheduler_wait(scheduler, TUTTI_FOREVER));
    require(tutti_spawn(scheduler, fail, NULL, NULL, 0, NULL, NULL));
    require(tutti_scheduler_wait(scheduler, TUTTI_FOREVER) == TUTTI_TASK_FAILED ? TUTTI_OK
                                                                                : TUTTI_INVALID_STATE);
}

__attribute__((destructor)) static void unload(void) {
    require(tutti_spawn(scheduler, wait_for_another, NULL, NULL, 0, NULL, NULL));
    require(tutti_scheduler_destroy(scheduler));
}

int tasks_run(void) { return runs; }
