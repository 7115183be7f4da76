// Deadlocks, which must be found while all else goes on, and harm nothing else.
#include "features.hpp"
#include "kernels.hpp"

namespace stress {
namespace {

int32_t wait_for_other(void *other, tutti_context *) {
    return EXPECT(tutti_task_wait(*static_cast<tutti_task *>(other), TUTTI_FOREVER), TUTTI_DEADLOCK,
                  TUTTI_TASK_FAILED, TUTTI_DEPENDENCY_FAILED);
}

int32_t never(void *, tutti_context *) { fail(__FILE__, __LINE__, "a task ran that is in a cycle"); }

tutti_placement *create_placement(tutti_device *device, uint64_t bytes) {
    tutti_placement *placement = nullptr;
    auto requirement = sized<tutti_requirement>();
    requirement.device = device;
    requirement.memory_bytes = bytes;
    OK(tutti_placement_create(&placement));
    OK(tutti_placement_add_alternative(placement, &requirement, 1));
    return placement;
}

/// A parent waits for a child that needs its memory.
void starve_child(Round &round) {
    tutti_device *device = nullptr;
    auto small = sized<tutti_device_options>();
    small.flags = TUTTI_DEVICE_SIMULATED;
    small.memory_bytes = 100;
    OK(tutti_device_create(&small, &device));
    tutti_placement *most = create_placement(device, 60);
    auto options = sized<tutti_task_options>();
    options.placement = most;
    const tutti_task_fn parent = [](void *same, tutti_context *context) {
        tutti_scheduler *scheduler = nullptr;
        tutti_task child = 0;
        OK(tutti_context_get_scheduler(context, &scheduler));
        OK(tutti_spawn(scheduler, never, nullptr, nullptr, 0, static_cast<tutti_task_options *>(same),
                       &child));
        return EXPECT(tutti_task_wait(child, TUTTI_FOREVER), TUTTI_DEADLOCK);
    };
    tutti_task task = 0;
    OK(tutti_spawn(round.sites[0].scheduler, parent, &options, nullptr, 0, &options, &task));
    EXPECT(tutti_task_wait(task, TUTTI_FOREVER), TUTTI_DEADLOCK);
    OK(tutti_placement_destroy(most));
    OK(tutti_device_destroy(device));
    COUNT("failures: deadlocks over memory");
}

/// A callback waits for a task whose body waits for a stream, which waits for the callback.
void tangle_streams(Actor &actor) {
    Round &round = actor.round;
    tutti_stream *streams[2] = {};
    for (tutti_stream *&stream : streams) {
        const Venue &venue = round.venues[actor.random.below(round.may_fault ? 2 : round.venues.size())];
        OK(tutti_stream_create(actor.random.among(round.sites).scheduler, venue.device, nullptr, &stream));
    }
    tutti_event *event = nullptr;
    tutti_task task = 0;
    OK(tutti_event_create(device_of({streams[0]}), nullptr, &event));
    OK(tutti_task_create(&task));
    add_callback(round, streams[0], [task](tutti_status) {
        return EXPECT(tutti_task_wait(task, TUTTI_FOREVER), TUTTI_DEADLOCK) != TUTTI_OK;
    });
    OK(tutti_stream_record_event(streams[0], event));
    OK(tutti_stream_wait_event(streams[1], event));
    const tutti_task_fn wait = [](void *stream, tutti_context *) {
        return EXPECT(tutti_stream_synchronize(static_cast<tutti_stream *>(stream), TUTTI_FOREVER),
                      TUTTI_DEADLOCK);
    };
    OK(tutti_task_set_body(task, wait, streams[1]));
    OK(tutti_scheduler_spawn_task(round.sites[0].scheduler, task));
    EXPECT(tutti_task_wait(task, TUTTI_FOREVER), TUTTI_DEADLOCK);
    OK(tutti_task_release(task));
    OK(tutti_event_destroy(event));
    for (tutti_stream *stream : streams) {
        OK(tutti_stream_destroy(stream));
    }
    COUNT("failures: deadlocks through streams");
}

void close_ring(Actor &actor) {
    Round &round = actor.round;
    std::vector<tutti_task> ring(2 + actor.random.below(3));
    for (tutti_task &task : ring) {
        OK(tutti_task_create(&task));
    }
    for (size_t i = 0; i < ring.size(); ++i) {
        tutti_task &next = ring[(i + 1) % ring.size()];
        const Site *site = &actor.random.among(round.sites);
        if (!round.has_few_spares && actor.random.one_in(3)) {
            site = site->has_own_workers ? site : &round.sites[0];
            OK(tutti_task_set_body(ring[i], wait_for_other, &next));
        } else {
            OK(tutti_task_set_body(ring[i], never, nullptr));
            OK(tutti_task_queue_dependency(ring[i], next));
        }
        if (actor.random.one_in(3)) {
            tutti_placement *placement = create_placement(actor.random.among(round.venues).device, 0);
            OK(tutti_task_set_placement(ring[i], placement));
            OK(tutti_placement_destroy(placement));
        }
        OK(tutti_scheduler_spawn_task(site->scheduler, ring[i]));
    }
    for (const tutti_task task : ring) {
        EXPECT(tutti_task_wait(task, TUTTI_FOREVER), TUTTI_DEADLOCK);
        OK(tutti_task_release(task));
    }
    COUNT("failures: deadlocks of edges and waits");
}

} // namespace

void make_cycle(Actor &actor) {
    if (!actor.may_wait) {
        return;
    }
    if (actor.round.has_few_spares || actor.random.one_in(2)) {
        close_ring(actor);
    } else if (actor.random.one_in(2)) {
        starve_child(actor.round);
    } else {
        tangle_streams(actor);
    }
}

} // namespace stress
