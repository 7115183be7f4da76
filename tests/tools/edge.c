// Two tasks on different threads add to one number. With an argument, the edge between them is left out.
#include <tutti/tutti.h>

static int32_t add(void *number, tutti_context *context) {
    (void)context;
    ++*(int *)number;
    return 0;
}

int main(int argc, char **argv) {
    (void)argv;
    tutti_scheduler *one = NULL, *other = NULL;
    tutti_task first = 0, second = 0;
    if (tutti_scheduler_create(NULL, &one) || tutti_scheduler_create(NULL, &other)) {
        return 1;
    }
    static int number;
    number = 1;
    // The second is spawned first, so that nothing else orders the two.
    int failed = tutti_task_create(&first) || tutti_task_set_body(first, add, &number) ||
                 tutti_spawn(other, add, &number, &first, argc > 1 ? 0 : 1, NULL, &second) ||
                 tutti_scheduler_spawn_task(one, first) || tutti_task_wait(second, TUTTI_FOREVER) ||
                 tutti_task_wait(first, TUTTI_FOREVER) || number != 3;
    return failed || tutti_task_release(first) || tutti_scheduler_destroy(one) ||
           tutti_scheduler_destroy(other);
}
