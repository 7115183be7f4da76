// Sums a matrix in plain C, with a loop, tiles, a group, a reduction on a device, a graph and a failure.
#include <tutti/tutti.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 8, HALF = SIDE / 2 };

#define EXPECT(condition) expect(condition, #condition)
#define OK(call) expect((call) == TUTTI_OK, #call)

static void expect(int is_so, const char *what) {
    if (!is_so) {
        fprintf(stderr, "%s: %s\n", what, tutti_last_error());
        _Exit(1);
    }
}

static int64_t values[SIDE][SIDE], total;
static tutti_scheduler *scheduler;
static tutti_array *matrix, *sum;

static int32_t number_rows(void *arg, size_t begin, size_t end) {
    (void)arg;
    for (size_t at = begin * SIDE; at < end * SIDE; ++at) {
        values[at / SIDE][at % SIDE] = (int64_t)at;
    }
    return 0;
}

static int32_t add_up(void *arg, tutti_context *context) {
    (void)arg;
    tutti_view tile, own;
    OK(tutti_context_get_view(context, 0, sizeof(int64_t), 2, &tile));
    OK(tutti_context_get_view(context, 1, sizeof(int64_t), 1, &own));
    for (uint64_t i = 0; i < tile.extents[0]; ++i) {
        for (uint64_t j = 0; j < tile.extents[1]; ++j) {
            *(int64_t *)own.data += ((const int64_t *)tile.data)[i * tile.strides[0] + j * tile.strides[1]];
        }
    }
    return 0;
}

static void sum_quarters(const tutti_placement *placement) {
    tutti_task_group *group = NULL;
    OK(tutti_task_group_create(scheduler, NULL, &group));
    for (uint64_t quarter = 0; quarter < 4; ++quarter) {
        const uint64_t starts[] = {quarter / 2 * HALF, quarter % 2 * HALF}, extents[] = {HALF, HALF};
        tutti_access accesses[] = {{.mode = TUTTI_ACCESS_IN},
                                   {.array = sum, .mode = TUTTI_ACCESS_REDUCE_SUM}};
        const tutti_task_options options = {.struct_size = sizeof options,
                                            .placement = quarter % 2 ? placement : NULL,
                                            .accesses = accesses,
                                            .num_accesses = 2};
        OK(tutti_array_tile(matrix, 2, starts, extents, &accesses[0].array));
        OK(tutti_task_group_spawn(group, add_up, NULL, NULL, 0, &options, NULL));
        OK(tutti_array_destroy(accesses[0].array));
    }
    OK(tutti_task_group_wait(group, TUTTI_FOREVER));
    OK(tutti_task_group_destroy(group));
}

static int32_t twice(void *arg, tutti_context *context) {
    (void)arg;
    void *value = NULL;
    OK(tutti_context_get_array(context, 0, &value));
    if ((*(int64_t *)value *= 2) > 20000) {
        OK(tutti_context_set_failure_reason(context, "too large"));
        return 7;
    }
    return 0;
}

static tutti_status spawn_step(void *arg) {
    const tutti_access access = {.array = sum, .mode = TUTTI_ACCESS_INOUT};
    const tutti_task_options options = {
        .struct_size = sizeof options, .name = "twice", .accesses = &access, .num_accesses = 1};
    return tutti_spawn(scheduler, twice, arg, NULL, 0, &options, NULL);
}

int main(void) {
    const tutti_shape square = {
        .struct_size = sizeof square, .rank = 2, .element_size = sizeof total, .extents = {SIDE, SIDE}};
    const tutti_shape number = {.struct_size = sizeof number,
                                .rank = 1,
                                .element_kind = TUTTI_ELEMENT_SIGNED,
                                .element_size = sizeof total,
                                .extents = {1}};
    const tutti_device_options simulated = {.struct_size = sizeof simulated, .flags = TUTTI_DEVICE_SIMULATED};
    tutti_requirement requirement = {.struct_size = sizeof requirement};
    tutti_placement *placement = NULL;
    OK(tutti_scheduler_create(NULL, &scheduler));
    OK(tutti_device_create(&simulated, &requirement.device));
    OK(tutti_placement_create(&placement));
    OK(tutti_placement_add_alternative(placement, &requirement, 1));

    OK(tutti_parallel_for(scheduler, 0, SIDE, number_rows, NULL, NULL));
    OK(tutti_array_register_shaped(values, &square, NULL, &matrix));
    OK(tutti_array_register_shaped(&total, &number, NULL, &sum));
    sum_quarters(placement);

    tutti_graph *step = NULL;
    tutti_task run = 0;
    void *address = NULL;
    OK(tutti_graph_record(scheduler, spawn_step, NULL, NULL, &step));
    OK(tutti_graph_run(step, 2, NULL, 0, NULL, NULL));
    OK(tutti_array_acquire(sum, TUTTI_ACCESS_IN, TUTTI_FOREVER, &address));
    EXPECT(address == &total && total == 63 * 64 / 2 * 4);
    OK(tutti_array_release(sum));

    OK(tutti_graph_run(step, 5, NULL, 0, NULL, &run));
    EXPECT(tutti_task_wait(run, TUTTI_FOREVER) == TUTTI_TASK_FAILED);
    EXPECT(strstr(tutti_last_error(), "round 2: task 'twice' failed with code 7: too large") != NULL);
    EXPECT(tutti_array_unregister(sum, TUTTI_FOREVER) == TUTTI_DEPENDENCY_FAILED);

    OK(tutti_graph_destroy(step));
    OK(tutti_array_destroy(sum));
    OK(tutti_array_destroy(matrix));
    OK(tutti_placement_destroy(placement));
    OK(tutti_device_destroy(requirement.device));
    OK(tutti_scheduler_destroy(scheduler));
    return 0;
}
