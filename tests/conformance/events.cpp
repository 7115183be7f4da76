// Events: waits within and across devices, and times.
#include "conformance/rig.hpp"

using namespace conformance;

CONFORMANCE(an_event_that_was_never_recorded_is_complete) {
    const Rig rig;
    const Event event(rig.device);
    CHECK_OK(tutti_event_synchronize(event, 0));
    rig.stream.wait(event);
    rig.stream.finish();
}

CONFORMANCE(an_event_stands_for_the_work_before_its_last_record) {
    const Rig rig;
    const Event event(rig.device);
    rig.affine(rig.stream, rig.host, 1, 3);
    rig.stream.record(event);
    rig.gate.hold(rig.stream);
    CHECK_OK(tutti_event_synchronize(event, TUTTI_FOREVER));
    CHECK_EQ(rig.host.words(), all(3));
    rig.stream.record(event);
    CHECK_STATUS(tutti_event_synchronize(event, 0), TUTTI_TIMEOUT);
    CHECK_STATUS(tutti_event_synchronize(event, BRIEFLY), TUTTI_TIMEOUT);
    rig.gate.open();
    until([&] { return tutti_event_synchronize(event, 0) == TUTTI_OK; });
}

namespace {

/// Work on `second` follows work on `first`, although the event is then recorded again and destroyed.
void check_wait_orders(const Rig &rig, const Device &first, const Device &second) {
    rig.load(first);
    rig.load(second);
    const Stream earlier(rig.scheduler, first), later(rig.scheduler, second), idle(rig.scheduler, first);
    const Pinned words(rig.device, WORDS);
    const Gate gate(rig, rig.device);
    Event event(first);
    gate.hold(earlier);
    rig.affine(earlier, words, 1, 3);
    earlier.record(event);
    later.wait(event);
    rig.affine(later, words, 5, 1);
    idle.record(event);
    event.destroy();
    CHECK_STATUS(tutti_stream_synchronize(later, BRIEFLY), TUTTI_TIMEOUT);
    gate.open();
    later.finish();
    CHECK_EQ(words.words(), all(16));
}

} // namespace

CONFORMANCE(a_wait_binds_to_what_the_event_stands_for_at_the_call) {
    const Rig rig;
    check_wait_orders(rig, rig.device, rig.device);
}

CONFORMANCE(a_wait_crosses_devices) {
    const Rig rig;
    check_wait_orders(rig, rig.device, Device(1));
}

CONFORMANCE(a_wait_crosses_to_and_from_the_cpu) {
    const Rig rig;
    const Device cpu(TUTTI_ARCHITECTURE_CPU, 0);
    check_wait_orders(rig, rig.device, cpu);
    check_wait_orders(rig, cpu, rig.device);
}

CONFORMANCE(an_event_behind_a_callback_covers_it) {
    const Rig rig;
    const Stream other(rig.scheduler, rig.device);
    const Event event(rig.device);
    Latch latch;
    rig.stream.callback([&](tutti_status) {
        latch.pass();
        rig.host[0] = 6;
    });
    rig.stream.record(event);
    other.wait(event);
    rig.affine(other, rig.host, 7, 0);
    CHECK_STATUS(tutti_event_synchronize(event, BRIEFLY), TUTTI_TIMEOUT);
    latch.open();
    other.finish();
    CHECK_EQ(rig.host[0], 42);
}

CONFORMANCE(a_stream_can_wait_for_its_own_event) {
    const Rig rig;
    const Event event(rig.device);
    rig.gate.hold(rig.stream);
    rig.stream.record(event);
    rig.stream.wait(event);
    rig.gate.open();
    rig.stream.finish();
}

CONFORMANCE(the_time_between_events_covers_the_work_between_them) {
    const Rig rig;
    const Event start(rig.device, TUTTI_EVENT_TIMING), end(rig.device, TUTTI_EVENT_TIMING),
        untimed(rig.device);
    int64_t elapsed = 0;
    CHECK_ERROR(tutti_event_get_elapsed(start, end, &elapsed), TUTTI_INVALID_STATE, "never been recorded");
    rig.stream.record(start);
    rig.stream.record(untimed);
    rig.gate.hold(rig.stream);
    rig.stream.record(end);
    CHECK_OK(tutti_event_synchronize(start, TUTTI_FOREVER));
    CHECK_STATUS(tutti_event_get_elapsed(start, end, &elapsed), TUTTI_TIMEOUT);
    nap(4000);
    rig.gate.open();
    rig.stream.finish();
    CHECK_OK(tutti_event_get_elapsed(start, end, &elapsed));
    CHECK(elapsed >= 3'000'000);
    CHECK_ERROR(tutti_event_get_elapsed(start, untimed, &elapsed), TUTTI_INVALID_ARGUMENT,
                "TUTTI_EVENT_TIMING");
}
