// Loads the library, uses it and unloads it, over and over, on threads that exit afterwards.
// A program of its own, because the test harness is linked to the library.
#include <tutti/tutti.h>

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition))
#define LOAD(function) (__extension__(__typeof__(&(function))) dlsym(library, #function))

static void fail(const char *condition) {
    fprintf(stderr, "%s is false\n", condition);
    exit(EXIT_FAILURE);
}

static int32_t count(void *runs, tutti_context *context) {
    (void)context;
    return ++*(int *)runs;
}

static void *load_use_and_unload(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library != NULL);

    const tutti_scheduler_options options = {.struct_size = sizeof options, .num_workers = 1};
    tutti_scheduler *scheduler = NULL;
    int runs = 0;
    CHECK(LOAD(tutti_scheduler_create)(&options, &scheduler) == TUTTI_OK);
    CHECK(LOAD(tutti_spawn)(scheduler, count, &runs, NULL, 0, NULL, NULL) == TUTTI_OK);
    // The task fails, so that this thread is left with a message to free when it exits.
    CHECK(LOAD(tutti_scheduler_wait)(scheduler, TUTTI_FOREVER) == TUTTI_TASK_FAILED && runs == 1);
    CHECK(LOAD(tutti_scheduler_destroy)(scheduler) == TUTTI_OK);
    CHECK(dlclose(library) == 0);
    return NULL;
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    for (int round = 0; round < 1000; ++round) {
        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, load_use_and_unload, argv[1]) == 0);
        CHECK(pthread_join(thread, NULL) == 0);
        load_use_and_unload(argv[1]);
    }
    return EXIT_SUCCESS;
}
