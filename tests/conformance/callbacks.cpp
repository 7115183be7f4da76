// Host callbacks in a stream's order.
#include "conformance/rig.hpp"

#include <deque>
#include <mutex>

using namespace conformance;

namespace {

void check_on_a_worker() {
    char name[16] = {};
    pthread_getname_np(pthread_self(), name, sizeof name);
    CHECK_CONTAINS(name, "tutti");
    CHECK(std::strstr(name, "cuda") == nullptr);
    CHECK(target() != over_double || !the_double().on_driver_thread());
}

} // namespace

CONFORMANCE(callbacks_run_once_on_a_worker_between_the_work_around_them) {
    const Rig rig;
    uint32_t runs = 0;
    for (uint32_t i = 0; i < 50; ++i) {
        rig.affine(rig.stream, rig.host, 1, 1);
        rig.stream.callback([&, i](tutti_status status) {
            CHECK_OK(status);
            check_on_a_worker();
            CHECK_EQ(runs++, i);
            CHECK_EQ(rig.host[0]++, 2 * i + 1);
        });
    }
    rig.stream.finish();
    CHECK_EQ(runs, 50);
}

CONFORMANCE(a_blocked_callback_holds_up_only_its_own_stream) {
    const Rig rig;
    const Stream other(rig.scheduler, rig.device);
    Latch latch;
    rig.stream.callback([&](tutti_status) { latch.pass(); });
    rig.affine(rig.stream, rig.host, 2, 0);
    rig.affine(other, rig.host, 1, 5);
    other.callback([&](tutti_status) { latch.open(); });
    rig.stream.finish();
    other.finish();
    CHECK_EQ(rig.host.words(), all(10));
}

CONFORMANCE(a_callback_can_use_the_device_and_its_own_stream) {
    const Rig rig(1);
    const Event event(rig.device);
    rig.stream.callback([&](tutti_status) {
        const Stream other(rig.scheduler, rig.device);
        const Memory scratch(rig.device, WORDS);
        other.fill(scratch, 8);
        other.copy(rig.memory, scratch);
        other.finish();
        rig.affine(rig.stream, rig.memory, 2, 1);
        CHECK_ERROR(rig.stream.outcome(), TUTTI_DEADLOCK, "callback");
        rig.stream.record(event);
        CHECK_STATUS(tutti_event_synchronize(event, TUTTI_FOREVER), TUTTI_DEADLOCK);
    });
    rig.stream.finish();
    CHECK_EQ(rig.stream.read(rig.memory), all(17));
}

CONFORMANCE(a_callback_that_waits_for_a_stream_behind_it_is_told_so) {
    const Rig rig;
    const Stream other(rig.scheduler, rig.device);
    const Event event(rig.device);
    Latch is_linked;
    rig.stream.callback([&](tutti_status) {
        is_linked.pass();
        CHECK_ERROR(other.outcome(), TUTTI_DEADLOCK, "waits for work that comes after it");
    });
    rig.stream.record(event);
    other.wait(event);
    rig.affine(other, rig.host, 1, 7);
    is_linked.open();
    rig.stream.finish();
    other.finish();
    CHECK_EQ(rig.host.words(), all(7));
}

CONFORMANCE(the_scheduler_waits_for_callbacks_of_destroyed_streams) {
    Rig rig;
    Counter runs{0};
    rig.gate.hold(rig.stream);
    rig.stream.callback([&](tutti_status) { ++runs; });
    rig.affine(rig.stream, rig.host, 1, 1);
    rig.stream.callback([&](tutti_status) { runs += static_cast<int>(rig.host[0]); });
    rig.stream.destroy();
    CHECK_STATUS(tutti_scheduler_wait(rig.scheduler, BRIEFLY), TUTTI_TIMEOUT);
    const Thread opener([&] {
        nap(2000);
        rig.gate.open();
    });
    rig.scheduler.destroy();
    CHECK_EQ(runs, 2);
}

// A driver's callbacks deadlock with a free on another thread, and with a lock held around a driver call.
CONFORMANCE(callbacks_that_lock_and_free_finish_beside_a_thread_that_does_too) {
    const Rig rig;
    constexpr int callbacks = 1000;
    std::mutex lock;
    int runs = 0;
    std::atomic<bool> done{false};
    const Thread freer([&] {
        for (; !done; nap(1000)) {
            const std::lock_guard<std::mutex> locked(lock);
            Memory(rig.device, 1000).destroy();
            CHECK_OK(tutti_device_trim(rig.device));
        }
    });
    std::deque<Stream> streams;
    for (int i = 0; i < 8; ++i) {
        streams.emplace_back(rig.scheduler, rig.device);
    }
    for (int i = 0; i < callbacks; ++i) {
        for (const Stream &stream : streams) {
            Memory memory(rig.device, 1);
            stream.fill(memory, i);
            stream.callback([&, memory = std::move(memory)](tutti_status status) mutable {
                CHECK_OK(status);
                const std::lock_guard<std::mutex> locked(lock);
                memory.destroy();
                ++runs;
            });
        }
    }
    for (const Stream &stream : streams) {
        stream.finish();
    }
    done = true;
    CHECK_EQ(runs, 8 * callbacks);
}
