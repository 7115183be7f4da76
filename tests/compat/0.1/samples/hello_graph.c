#include <stdio.h>
#include <tutti/tutti.h>

static int32_t say(void *text, tutti_context *context) {
    (void)context;
    return puts(text) < 0; /* nonzero fails the task */
}

int main(void) {
    tutti_scheduler *scheduler = NULL;
    tutti_task first, middle[2];

    /* A diamond: the two middle tasks may run at the same time. TUTTI_OK is 0. */
    int failed = tutti_scheduler_create(NULL, &scheduler) ||
                 tutti_spawn(scheduler, say, "tune up", NULL, 0, NULL, &first) ||
                 tutti_spawn(scheduler, say, "strings", &first, 1, NULL, &middle[0]) ||
                 tutti_spawn(scheduler, say, "winds", &first, 1, NULL, &middle[1]) ||
                 tutti_spawn(scheduler, say, "tutti!", middle, 2, NULL, NULL) ||
                 tutti_scheduler_wait(scheduler, TUTTI_FOREVER);
    if (failed) {
        fprintf(stderr, "%s\n", tutti_last_error());
    }
    tutti_scheduler_destroy(scheduler);
    return failed;
}
