// Uses every feature, with failures too, and destroys all that it has made. It runs under Valgrind.
#include <tutti/tutti.h>

#include <stdio.h>
#include <stdlib.h>

#define EXPECT(call, status) expect(call, status, __LINE__)
#define OK(call) EXPECT(call, TUTTI_OK)

enum { COUNT = 1024, BYTES = COUNT * sizeof(int32_t), BIG = 1024 * 1024 };

static void expect(int64_t actual, int64_t expected, int line) {
    if (actual != expected) {
        fprintf(stderr, "line %d: %lld, not %lld: %s\n", line, (long long)actual, (long long)expected,
                tutti_last_error());
        exit(1);
    }
}

static int32_t succeed(void *arg, tutti_context *context) { return (void)arg, (void)context, 0; }
static int32_t host_function(void *arg) { return (void)arg, 0; }
static int32_t callback(void *arg, tutti_status status) { return (void)arg, status; }
static tutti_status poll(void *left, int32_t give_up) {
    return give_up || --*(int *)left == 0 ? 0 : TUTTI_TIMEOUT;
}

static int32_t fail(void *arg, tutti_context *context) {
    (void)arg;
    OK(tutti_context_set_failure_reason(context, "on purpose"));
    OK(tutti_context_set_failure_payload(context, 1, malloc(1), free));
    return 1;
}

/// A wait with a timeout starts a spare thread.
static int32_t wait_then_continue(void *arg, tutti_context *context) {
    tutti_scheduler *scheduler = NULL;
    tutti_task child = 0;
    OK(tutti_context_get_scheduler(context, &scheduler));
    EXPECT(tutti_task_wait(*(tutti_task *)arg, 1000000), TUTTI_TIMEOUT);
    OK(tutti_spawn(scheduler, succeed, NULL, NULL, 0, NULL, &child));
    return tutti_context_continue_after(context, succeed, &child, 1);
}

static void use_tasks(tutti_scheduler *scheduler) {
    tutti_task tasks[8], never, cycle[2];
    tutti_space *space = NULL;
    tutti_barrier *barrier = NULL;
    tutti_worker *worker = NULL;
    int polls = 3;
    OK(tutti_space_create("space", &space));
    OK(tutti_space_get_task(space, 0, &never));
    tutti_task_options options = {
        .struct_size = sizeof options, .name = "named", .priority = 1, .drop = free};
    OK(tutti_spawn(scheduler, fail, malloc(1), NULL, 0, &options, &tasks[0]));
    OK(tutti_spawn(scheduler, succeed, malloc(1), &tasks[0], 1, &options, &tasks[1]));
    OK(tutti_spawn(scheduler, succeed, malloc(1), &never, 1, &options, &tasks[2]));
    OK(tutti_spawn(scheduler, wait_then_continue, &never, NULL, 0, NULL, &tasks[3]));
    OK(tutti_spawn_poll(scheduler, poll, &polls, "poll", &tasks[4]));
    options = (tutti_task_options){
        .struct_size = sizeof options, .flags = TUTTI_TASK_DEFERRED, .host_task = &polls};
    OK(tutti_spawn(scheduler, NULL, NULL, NULL, 0, &options, &tasks[5]));
    for (int which = 0; which < 2; ++which) {
        OK(tutti_space_get_task(space, 1 + which, &cycle[which]));
    }
    for (int which = 0; which < 2; ++which) {
        OK(tutti_task_queue_dependency(cycle[which], cycle[1 - which]));
        OK(tutti_scheduler_spawn_task(scheduler, tasks[6 + which] = cycle[which]));
    }
    OK(tutti_spawn(scheduler, NULL, NULL, tasks, 8, NULL, NULL));
    OK(tutti_worker_create(scheduler, NULL, &worker));
    OK(tutti_worker_enqueue(worker));
    OK(tutti_worker_wait(worker, TUTTI_FOREVER));
    OK(tutti_worker_run_task(worker));
    OK(tutti_worker_destroy(worker));
    OK(tutti_task_complete(tasks[5], 0, NULL));
    EXPECT(tutti_task_wait(cycle[0], TUTTI_FOREVER), TUTTI_DEADLOCK);
    OK(tutti_task_wait(tasks[3], TUTTI_FOREVER));
    OK(tutti_describe_tasks(NULL, 0, NULL));
    OK(tutti_task_cancel(tasks[2]));
    OK(tutti_barrier_create(&barrier));
    OK(tutti_barrier_add_tasks(barrier, tasks, 6));
    EXPECT(tutti_barrier_wait(barrier, TUTTI_FOREVER), TUTTI_TASK_FAILED);
    OK(tutti_barrier_destroy(barrier));
    OK(tutti_space_destroy(space));
}

static void use_copies(tutti_scheduler *scheduler) {
    tutti_copy_engine *engine = NULL;
    tutti_task task = 0;
    void *from = NULL;
    char *to = malloc(BIG);
    int32_t node = 0;
    OK(tutti_numa_get_nodes(&node, 1, NULL));
    OK(tutti_numa_allocate(node, BIG, &from, NULL));
    OK(tutti_numa_pin_to_node(node, NULL));
    OK(tutti_numa_unpin(NULL));
    OK(tutti_copy_engine_create(scheduler, NULL, &engine));
    OK(tutti_copy_engine_submit_fill(engine, from, 7, 1, BIG, NULL, 0, &task));
    OK(tutti_copy_engine_submit_copy(engine, to, from, BIG, &task, 1, &task));
    OK(tutti_copy_engine_destroy(engine));
    OK(tutti_task_wait(task, TUTTI_FOREVER));
    EXPECT(to[BIG - 1], 7);
    OK(tutti_numa_free(from));
    free(to);
}

/// Its barrier is in a function, so on the CPU it runs on fibers.
static const char ADD_ONE[] =
    "__device__ void meet() { __syncthreads(); }\n"
    "__global__ void add_one(int *x) { extern __shared__ int s[]; int t = threadIdx.x;\n"
    "    s[t] = x[blockIdx.x * 4 + t]; meet(); x[blockIdx.x * 4 + t] = s[3 - t] + 1; }";

static tutti_instruction *compile(tutti_scheduler *scheduler) {
    tutti_compiler *compiler = NULL;
    tutti_compilation *compilation = NULL;
    tutti_instruction *instruction = NULL;
    const tutti_compile_options options = {.struct_size = sizeof options, .targets = TUTTI_TARGET_CPU};
    const tutti_kernel_group groups[] = {
        {.struct_size = sizeof *groups, .source = ADD_ONE, .geometry = {{COUNT / 4, 1, 1}, {4, 1, 1}, 16}},
        {.struct_size = sizeof *groups, .parameters = "int *x", .statements = "x = unknown"}};
    OK(tutti_compiler_create(scheduler, NULL, &compiler));
    OK(tutti_compiler_compile(compiler, groups, 2, &options, &compilation));
    EXPECT(tutti_compilation_wait(compilation, TUTTI_FOREVER), TUTTI_COMPILE_FAILED);
    OK(tutti_compilation_get_instruction(compilation, 0, &instruction));
    OK(tutti_compilation_destroy(compilation));
    OK(tutti_compiler_destroy(compiler));
    return instruction;
}

typedef struct {
    tutti_instruction *instruction;
    tutti_scope *scope;
} Run;

static tutti_status record_run(void *arg, tutti_command_buffer *buffer) {
    const Run *run = arg;
    OK(tutti_command_buffer_add_host_function(buffer, 0, host_function, malloc(1), free));
    return tutti_command_buffer_add_instruction(buffer, 0, run->instruction, run->scope, NULL);
}

/// Adds 2 to its array, with a loop in a command buffer.
static int32_t add_two(void *instruction, tutti_context *context) {
    Run run = {instruction, NULL};
    tutti_device *device = NULL;
    tutti_stream *stream = NULL;
    tutti_memory *counter = NULL;
    tutti_command_buffer *buffer = NULL;
    void *values = NULL;
    OK(tutti_context_get_device(context, 0, &device));
    OK(tutti_context_get_stream(context, 0, &stream));
    OK(tutti_context_get_array(context, 0, &values));
    OK(tutti_scope_create(&run.scope));
    OK(tutti_scope_set_pointer(run.scope, "x", values, BYTES));
    OK(tutti_memory_create(device, 4, NULL, &counter));
    OK(tutti_command_buffer_create(device, NULL, &buffer));
    for (int32_t iterations = 1; iterations <= 2; ++iterations) {
        OK(iterations == 1 ? TUTTI_OK : tutti_command_buffer_update(buffer));
        OK(tutti_command_buffer_for(buffer, 0, iterations, counter, 0, (tutti_builder){record_run, &run}));
        OK(tutti_command_buffer_finalize(buffer));
    }
    OK(tutti_command_buffer_submit(buffer, stream));
    return tutti_command_buffer_destroy(buffer) || tutti_memory_destroy(counter) ||
           tutti_scope_destroy(run.scope);
}

static void use_arrays(tutti_scheduler *scheduler, tutti_device *const *devices) {
    tutti_instruction *instruction = compile(scheduler);
    int32_t *host = calloc(1, BYTES);
    tutti_array *array = NULL, *declared = NULL;
    const tutti_array_declaration declaration = {.struct_size = sizeof declaration, .mover = succeed};
    OK(tutti_array_register(host, BYTES, NULL, &array));
    OK(tutti_array_declare(&declaration, &declared));
    for (int step = 0; step < 4; ++step) {
        tutti_placement *placement = NULL;
        const tutti_requirement requirement = {.struct_size = sizeof requirement,
                                               .device = devices[step % 2]};
        OK(tutti_placement_create(&placement));
        OK(tutti_placement_add_alternative(placement, &requirement, 1));
        const tutti_access accesses[] = {{array, TUTTI_ACCESS_INOUT, 0}, {declared, TUTTI_ACCESS_IN, 0}};
        const tutti_task_options options = {
            .struct_size = sizeof options, .placement = placement, .accesses = accesses, .num_accesses = 2};
        OK(tutti_spawn(scheduler, add_two, instruction, NULL, 0, &options, NULL));
        OK(tutti_placement_destroy(placement));
    }
    void *address = NULL;
    OK(tutti_array_acquire(array, TUTTI_ACCESS_IN, TUTTI_FOREVER, &address));
    EXPECT(host[COUNT - 1], 8);
    OK(tutti_array_release(array));
    OK(tutti_array_destroy(array));
    OK(tutti_array_destroy(declared));
    OK(tutti_instruction_destroy(instruction));
    free(host);
}

static int32_t fault(const tutti_block *block, void *const *arguments) {
    return (void)arguments, block->index.x == 5;
}

static void use_streams(tutti_scheduler *scheduler, tutti_device *const *devices) {
    tutti_stream *streams[2];
    tutti_event *event = NULL;
    tutti_kernel *kernel = NULL;
    const tutti_event_options timed = {.struct_size = sizeof timed, .flags = TUTTI_EVENT_TIMING};
    const tutti_kernel_options options = {
        .struct_size = sizeof options, .function = fault, .data = malloc(1), .drop = free};
    OK(tutti_stream_create(scheduler, devices[0], NULL, &streams[0]));
    OK(tutti_stream_create(scheduler, devices[1], NULL, &streams[1]));
    OK(tutti_event_create(devices[0], &timed, &event));
    OK(tutti_kernel_create(&options, &kernel));
    OK(tutti_stream_launch(streams[0], kernel, &(tutti_geometry){{64, 1, 1}, {1, 1, 1}, 100}, NULL, 0));
    OK(tutti_stream_record_event(streams[0], event));
    OK(tutti_stream_wait_event(streams[1], event));
    OK(tutti_stream_add_callback(streams[1], callback, NULL));
    OK(tutti_kernel_destroy(kernel) || tutti_event_destroy(event) || tutti_stream_destroy(streams[0]));
    EXPECT(tutti_stream_synchronize(streams[1], TUTTI_FOREVER), TUTTI_DEVICE_ERROR);
    OK(tutti_stream_destroy(streams[1]));
}

int main(void) {
    // The second round reuses what the first has left, and finds the kernel in the cache.
    for (int round = 0; round < 2; ++round) {
        tutti_scheduler *scheduler = NULL;
        tutti_device *devices[2];
        const tutti_scheduler_options options = {.struct_size = sizeof options, .num_workers = 2};
        const tutti_device_options simulated = {.struct_size = sizeof simulated,
                                                .flags = TUTTI_DEVICE_SIMULATED};
        const tutti_trace_options trace = {.struct_size = sizeof trace,
                                           .timeline_path = "trace.json",
                                           .graph_path = "trace.dot",
                                           .summary_path = "trace.txt"};
        OK(round == 0 ? tutti_trace_start(&trace) : TUTTI_OK);
        OK(tutti_scheduler_create(&options, &scheduler));
        OK(tutti_device_create(&simulated, &devices[0]) || tutti_device_create(&simulated, &devices[1]));
        use_tasks(scheduler);
        use_copies(scheduler);
        use_arrays(scheduler, devices);
        use_streams(scheduler, devices);
        OK(tutti_device_destroy(devices[0]) || tutti_device_destroy(devices[1]));
        OK(tutti_scheduler_destroy(scheduler));
        OK(round == 0 ? tutti_trace_stop(NULL) : TUTTI_OK);
    }
    return 0;
}
