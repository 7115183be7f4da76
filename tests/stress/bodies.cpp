// What a task's body checks and does.
#include "kernels.hpp"
#include "node.hpp"
#include "values.hpp"

namespace stress {
namespace {

void check_order(const Node &node, const Nodes &dependencies) {
    for (Node *other : dependencies) {
        if (node.runs_ahead()) {
            REQUIRE(other->returned == other->bodies);
        } else {
            saw_end(*other, OK(tutti_task_wait(other->task, 0)));
        }
    }
}

void work_here(Node &node, tutti_context *context) {
    *node.word() = node.index + 1;
    for (const Node *other : node.after) {
        combine_here(node.word(), other->word(), 1);
    }
    if (!node.has_delegated) {
        work_on_arrays_here(node, context);
    }
}

void wait_in_stream(const Node &node, tutti_stream *stream, const Nodes &dependencies) {
    for (Node *other : dependencies) {
        const tutti_status status = tutti_stream_wait_task(stream, other->task);
        // A dependency may have failed since this body started. A host's task has no work on a stream.
        if (status != TUTTI_OK && !(status == TUTTI_INVALID_STATE && other->presynced) &&
            !(status == TUTTI_DEVICE_ERROR && node.round.faulted)) {
            saw_end(*other, status);
        }
    }
}

/// Computes the task's word, by launches or by a command buffer that is destroyed in flight.
void enqueue_hash(Node &node, tutti_stream *stream) {
    Round &round = node.round;
    Sink sink{stream};
    if (node.random.one_in(6)) {
        sink = {};
        if (!WORKS(round, tutti_command_buffer_create(device_of({stream}), nullptr, &sink.buffer))) {
            return;
        }
    }
    if (node.random.one_in(4)) {
        node.kernels->compiled_affine(sink, node.word(), 1, 0, node.index + 1);
    } else if (node.random.one_in(16)) {
        node.kernels->cooperative_affine(sink, node.word(), 1, 0, node.index + 1);
    } else {
        node.kernels->affine(sink, node.word(), 1, 0, node.index + 1);
    }
    for (const Node *other : node.after) {
        if (sink.buffer != nullptr) {
            OK(tutti_command_buffer_barrier(sink.buffer, 0));
        }
        node.kernels->combine(sink, node.word(), other->word(), 1);
    }
    if (sink.buffer != nullptr) {
        if (WORKS(round, tutti_command_buffer_finalize(sink.buffer))) {
            WORKS(round, tutti_command_buffer_submit(sink.buffer, stream));
        }
        OK(tutti_command_buffer_destroy(sink.buffer));
        COUNT("command buffers: inside a task");
    }
}

/// False if some of it was refused.
bool enqueue_work(Node &node, tutti_context *context, const Occupancy &occupancy) {
    Round &round = node.round;
    const uint64_t refused_before = refusals;
    tutti_stream *stream = nullptr;
    for (uint32_t slot = std::max(node.slots, 1U); slot-- > 0;) {
        if (!WORKS(round, tutti_context_get_stream(context, slot, &stream))) {
            return false;
        }
        if (node.synchronization == TUTTI_SYNCHRONIZATION_USER) {
            wait_in_stream(node, stream, node.after);
            wait_in_stream(node, stream, node.inferred);
        }
    }
    StreamValue *value = nullptr;
    if (launch_depth == 0 && node.random.one_in(8)) {
        occupancy.idle([&] { value = value_of(round, stream, node.runs_ahead()); });
        node.found_stream_failed |= value == nullptr;
    }
    REQUIRE(value == nullptr || !value->is_in_use.exchange(true));
    enqueue_hash(node, stream);
    if (!node.has_delegated) {
        enqueue_work_on_arrays(node, context);
    }
    if (value != nullptr) {
        value->is_in_use = false;
    }
    if (node.random.one_in(5)) {
        ++node.owed;
        add_callback(round, stream, [&node, random = node.random.fork()](tutti_status) mutable {
            maybe_act(node.round, random);
            --node.owed;
            return true;
        });
    }
    if (node.random.one_in(round.mishaps)) {
        node.failed = true;
        node.kernels->fail(stream, node.random);
    }
    COUNT("tasks: with work on a stream");
    return refusals == refused_before;
}

/// Allocates what the task has reserved, which must fit whatever else is on the device.
void use_reservation(Node &node, tutti_context *context) {
    tutti_device *device = nullptr;
    tutti_memory *memory = nullptr;
    OK(tutti_context_get_device(context, 0, &device));
    if (WORKS(node.round, tutti_memory_create(device, node.bytes, nullptr, &memory))) {
        OK(tutti_memory_destroy(memory));
    }
    COUNT("placements: reservations allocated");
}

/// Children, and older tasks unless they are to be modest.
Nodes choose_awaited(Node &node, bool modest) {
    Nodes awaited;
    for (uint32_t count = 1 + node.random.below(3); count > 0; --count) {
        Node *other = modest || node.random.one_in(2)
                          ? spawn_child(node, modest, awaited.empty() ? nullptr : awaited.back())
                          : node.round.pick(node.random, node.age);
        if (other != nullptr) {
            awaited.push_back(other);
        }
    }
    return awaited;
}

bool run_stages(Node &node, tutti_context *context, uint32_t instance) {
    const Occupancy occupancy(node);
    dawdle(node.random);
    occupancy.idle([&] { maybe_act(node.round, node.random); });
    // A launch callback may have interrupted the very thread that VCUs depend on, so there it must not give
    // any up.
    const bool may_wait = launch_depth == 0 || (launch_depth == 1 && node.vcus == 0);
    if (may_wait && node.random.one_in(8)) {
        const bool holds =
            node.bytes > 0 || !node.uses.empty() || node.is_hosts || !node.site->has_own_workers;
        occupancy.idle(
            [&] { wait_for(node.round, node.random, choose_awaited(node, holds || node.is_modest), true); });
    }
    if (instance != node.working_body) {
        return true;
    }
    if (may_wait && node.bytes > 0 && context != nullptr && node.random.one_in(4)) {
        occupancy.idle([&] { use_reservation(node, context); });
    }
    if (context != nullptr && can_delegate(node) && node.random.one_in(3)) {
        bool succeeded = false;
        occupancy.idle([&] { succeeded = delegate_work(node, context); });
        if (!succeeded) {
            return false;
        }
    }
    if (node.uses_stream) {
        return enqueue_work(node, context, occupancy);
    }
    work_here(node, context);
    return true;
}

} // namespace

int32_t run_body(Node &node, tutti_context *context, std::vector<tutti_task> &next) {
    const uint32_t instance = node.started++;
    REQUIRE(instance == node.returned && instance < node.bodies && node.drops == 0);
    REQUIRE(node.moves >= node.declared_uses);
    check_order(node, node.after);
    check_order(node, node.inferred);
    check_order(node, node.continued_after);
    for (Node *other : node.after_end) {
        saw_end(*other, tutti_task_wait(other->task, 0));
    }
    check_thread(*node.site);
    if (context != nullptr) {
        uint32_t told = 0;
        tutti_task task = 0;
        OK(tutti_context_get_instance(context, &told));
        OK(tutti_context_get_task(context, &task));
        REQUIRE(told == instance && task == node.task);
    }

    const bool fails = !run_stages(node, context, instance) || node.random.one_in(node.round.mishaps);
    if (context != nullptr && node.random.one_in(24)) {
        poll_awhile(node,
                    [&](tutti_poll_fn poll, void *arg) { return tutti_context_poll(context, poll, arg); });
    }
    if (fails) {
        node.failed = true;
        COUNT("failures: bodies");
    } else if (instance + 1 < node.bodies) {
        // It gives back its reservation, but keeps its place among the users of its arrays.
        const Nodes awaited = node.random.one_in(4) ? Nodes() : choose_awaited(node, node.is_modest);
        node.continued_after.insert(node.continued_after.end(), awaited.begin(), awaited.end());
        next = tasks_of(awaited);
        if (context != nullptr) {
            OK(tutti_context_continue_after(context, nullptr, next.data(), next.size()));
        }
        COUNT("tasks: continuations");
    } else if (context != nullptr && !node.is_deferred && !node.is_modest && node.random.one_in(24)) {
        OK(tutti_context_defer(context));
        ++node.owed;
        complete_later(node);
    }
    COUNT("tasks: bodies run");
    ++node.returned;
    return fails ? 3 : 0;
}

} // namespace stress
