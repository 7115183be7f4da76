#include "conformance/placed.hpp"

namespace conformance {

Placement::Placement(std::initializer_list<tutti_device *> devices, tutti_synchronization synchronization,
                     uint64_t memory_bytes, uint64_t vcus) {
    std::vector<tutti_requirement> requirements;
    for (tutti_device *device : devices) {
        requirements.push_back({sizeof(tutti_requirement), 0, device, memory_bytes, vcus});
    }
    CHECK_OK(tutti_placement_create(out()));
    CHECK_OK(tutti_placement_add_alternative(*this, requirements.data(), requirements.size()));
    CHECK_OK(tutti_placement_set_synchronization(*this, synchronization));
}

StreamView stream_of(tutti_context *context, uint32_t slot) {
    tutti_stream *stream = nullptr;
    CHECK_OK(tutti_context_get_stream(context, slot, &stream));
    return stream;
}

tutti_device_usage usage_of(const tutti_device *device) {
    auto usage = sized<tutti_device_usage>();
    CHECK_OK(tutti_device_get_usage(device, &usage));
    return usage;
}

Options placed(const Placement &placement, const char *name) {
    Options options(name);
    options.placement = placement;
    return options;
}

tutti_task spawn_on(tutti_scheduler *scheduler, const Placement &placement, StreamBody body,
                    const Tasks &after, const char *name) {
    const auto run = [body = std::move(body)](tutti_context *context) { body(stream_of(context)); };
    return spawn(scheduler, run, after, placed(placement, name));
}

tutti_task TaskRig::spawn_held(tutti_synchronization synchronization) const {
    const auto body = [this](StreamView stream) {
        gate.hold(stream);
        affine(stream, host, 1, 3);
    };
    const tutti_task task = spawn_on(scheduler, Placement({device}, synchronization), body, {}, "held");
    until_state(task, TUTTI_TASK_STATE_RUNAHEAD);
    return task;
}

tutti_task TaskRig::spawn_affine(uint32_t factor, uint32_t addend, const Tasks &after,
                                 tutti_synchronization synchronization) const {
    const auto body = [this, factor, addend](StreamView stream) {
        affine(stream, host, factor, addend);
        ++bodies;
    };
    return spawn_on(scheduler, Placement({device}, synchronization), body, after);
}

void check_stalls(tutti_task task, const Counter &bodies, int count) {
    until([&] { return bodies >= count; });
    CHECK_STATUS(tutti_task_wait(task, BRIEFLY), TUTTI_TIMEOUT);
    CHECK_EQ(bodies, count);
}

} // namespace conformance
