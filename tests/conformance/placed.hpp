// Tasks that are placed on devices.
#pragma once

#include "conformance/rig.hpp"

namespace conformance {

constexpr tutti_synchronization NONE = TUTTI_SYNCHRONIZATION_NONE, BLOCKING = TUTTI_SYNCHRONIZATION_BLOCKING,
                                NON_BLOCKING = TUTTI_SYNCHRONIZATION_NON_BLOCKING,
                                USER = TUTTI_SYNCHRONIZATION_USER;

/// One alternative: all these devices, with this much reserved on each.
struct Placement : Owned<tutti_placement, tutti_placement_destroy> {
    explicit Placement(std::initializer_list<tutti_device *> devices,
                       tutti_synchronization synchronization = NON_BLOCKING, uint64_t memory_bytes = 0,
                       uint64_t vcus = 0);
};

StreamView stream_of(tutti_context *context, uint32_t slot = 0);
tutti_device_usage usage_of(const tutti_device *device);

using StreamBody = std::function<void(StreamView)>;

/// Spawns a task that gives `body` its stream.
tutti_task spawn_on(tutti_scheduler *scheduler, const Placement &placement, StreamBody body,
                    const Tasks &after = {}, const char *name = nullptr);
Options placed(const Placement &placement, const char *name = nullptr);

/// A rig whose tasks work on `host`.
struct TaskRig : Rig {
    using Rig::Rig;

    /// Spawns a task that waits at the gate and then adds 3, and returns once its body has.
    tutti_task spawn_held(tutti_synchronization synchronization = NON_BLOCKING) const;
    /// Spawns a task that enqueues `affine`, and counts its body.
    tutti_task spawn_affine(uint32_t factor, uint32_t addend, const Tasks &after,
                            tutti_synchronization synchronization = NON_BLOCKING) const;

    mutable Counter bodies{0};
};

/// The task does not end, and the bodies that have run stay as many, for long enough to show.
void check_stalls(tutti_task task, const Counter &bodies, int count);

} // namespace conformance
