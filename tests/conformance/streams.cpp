// Devices, and launches, copies and fills on a stream.
#include "conformance/rig.hpp"

#include <numeric>

using namespace conformance;

namespace {

Words counting(size_t count, uint32_t first = 1) {
    Words words(count);
    std::iota(words.begin(), words.end(), first);
    return words;
}

} // namespace

CONFORMANCE(a_device_describes_itself_and_counts_its_memory) {
    const Device device;
    const tutti_device_hardware hardware = device.hardware();
    CHECK(hardware.num_processors > 0 && hardware.model[0] != '\0' && hardware.max_threads_per_block >= 1024);
    CHECK_EQ(hardware.compute_major > 0, is_cuda());
    {
        const Memory memory(device, 1000);
        const Pinned uncounted(device, 1000);
        tutti_device *owner = nullptr;
        CHECK_OK(tutti_memory_get_device(memory, &owner));
        CHECK(owner == device);
        CHECK_EQ(reinterpret_cast<uintptr_t>(memory.address()) % 256, 0);
        CHECK_EQ(device.memory_used(), 4000);
    }
    CHECK_EQ(device.memory_used(), 0);
}

CONFORMANCE(fills_of_each_width_touch_only_their_range) {
    const Rig rig;
    CHECK_OK(tutti_stream_fill(rig.stream, rig.memory, 1, 0x77ab, 1, 5));
    CHECK_OK(tutti_stream_fill(rig.stream, rig.memory, 10, 0x1234, 2, 6));
    CHECK_OK(tutti_stream_fill(rig.stream, rig.memory, 4 * (WORDS - 2), 0xdeadbeef, 4, 8));
    Words expected{0xababab00, 0x0000abab, 0x12340000, 0x12341234};
    expected.resize(WORDS - 2);
    expected.resize(WORDS, 0xdeadbeef);
    CHECK_EQ(rig.stream.read(rig.memory), expected);
}

CONFORMANCE(copies_obey_their_offsets_in_every_direction) {
    const Rig rig;
    const Memory other(rig.device, WORDS);
    const char text[] = "0123456789";
    char back[] = "..........";
    CHECK_OK(tutti_stream_copy_from_host(rig.stream, rig.memory, 3, text, 10));
    CHECK_OK(tutti_stream_copy(rig.stream, rig.memory, 13, rig.memory, 4, 9));
    CHECK_OK(tutti_stream_copy(rig.stream, other, 7, rig.memory, 14, 8));
    CHECK_OK(tutti_stream_copy(rig.stream, rig.host, 5, other, 8, 7));
    CHECK_OK(tutti_stream_copy(rig.stream, rig.host, 50, rig.host, 6, 6));
    CHECK_OK(tutti_stream_copy(rig.stream, other, 101, rig.host, 51, 5));
    CHECK_OK(tutti_stream_copy_to_host(rig.stream, back + 1, other, 102, 3));
    rig.stream.finish();
    CHECK_EQ(back, ".678......");
}

CONFORMANCE(large_copies_and_fills_arrive_whole) {
    const Rig rig;
    constexpr size_t count = (1U << 20U) + 3;
    const Memory first(rig.device, count), second(rig.device, count);
    rig.stream.write(first, counting(count));
    rig.stream.copy(second, first);
    rig.stream.fill(first, 0x01020304);
    CHECK_EQ(rig.stream.read(second), counting(count));
    CHECK_EQ(rig.stream.read(first), Words(count, 0x01020304));
}

CONFORMANCE(empty_copies_and_fills_do_nothing) {
    const Rig rig;
    CHECK_OK(tutti_stream_fill(rig.stream, rig.memory, rig.memory.bytes(), 1, 4, 0));
    CHECK_OK(tutti_stream_copy(rig.stream, rig.memory, rig.memory.bytes(), rig.host, 0, 0));
    CHECK_OK(tutti_stream_copy_from_host(rig.stream, rig.memory, 0, nullptr, 0));
    CHECK_EQ(rig.stream.read(rig.memory), all(0));
}

CONFORMANCE(work_runs_in_order_and_enqueueing_does_not_wait_for_it) {
    const Rig rig;
    uint32_t expected = 0;
    rig.gate.hold(rig.stream);
    for (uint32_t i = 0; i < 200; ++i) {
        rig.affine(rig.stream, rig.memory, 3, i);
        expected = expected * 3 + i;
    }
    rig.stream.copy(rig.host, rig.memory);
    CHECK_STATUS(rig.stream.poll(), TUTTI_TIMEOUT);
    CHECK_ERROR(tutti_stream_synchronize(rig.stream, BRIEFLY), TUTTI_TIMEOUT, rig.device.name());
    CHECK_EQ(rig.host.words(), all(0));
    rig.gate.open();
    CHECK_OK(tutti_stream_synchronize(rig.stream, AN_HOUR));
    CHECK_OK(rig.stream.poll());
    CHECK_EQ(rig.host.words(), all(expected));
}

CONFORMANCE(a_busy_stream_does_not_hold_up_another) {
    const Rig rig;
    const Stream other(rig.scheduler, rig.device);
    rig.gate.hold(rig.stream);
    rig.affine(other, rig.host, 1, 7);
    other.finish();
    CHECK_EQ(rig.host.words(), all(7));
    CHECK_STATUS(rig.stream.poll(), TUTTI_TIMEOUT);
}

CONFORMANCE(each_thread_of_a_grid_runs_once) {
    const Rig rig;
    const Kernel number("number");
    const std::pair<tutti_dim3, tutti_dim3> shapes[] = {
        {{1, 1, 1}, {1, 1, 1}}, {{7, 5, 3}, {4, 3, 2}}, {{1, 1, 301}, {1, 2, 1}}, {{2, 1, 1}, {1024, 1, 1}}};
    for (const auto &[grid, block] : shapes) {
        const Memory memory(rig.device, size_t{grid.x} * grid.y * grid.z * block.x * block.y * block.z);
        rig.stream.fill(memory, 0);
        CHECK_OK(rig.stream.try_launch(number, grid, block, {memory}));
        CHECK_EQ(rig.stream.read(memory), counting(memory.count));
    }
}

CONFORMANCE(arguments_of_any_size_are_copied_at_the_launch) {
    const Rig rig;
    const Kernel echo("echo");
    const Memory memory(rig.device, 4);
    CHECK_OK(tutti_kernel_load(echo, rig.device));
    double doubles[] = {1, 2, 3};
    rig.gate.hold(rig.stream);
    rig.stream.callback([](tutti_status) {});
    rig.stream.launch(echo, 1, {uint8_t{200}, doubles, uint16_t{60'000}, 5.0F, memory.address()});
    doubles[2] = 0;
    rig.gate.open();
    CHECK_EQ(rig.stream.read(memory), Words{200, 3, 60'000, 5});
}

CONFORMANCE(each_block_has_its_own_shared_memory_up_to_the_limit) {
    const Rig rig;
    const Kernel reverse("reverse");
    constexpr uint32_t blocks = 20, threads = 8;
    const Memory memory(rig.device, size_t{blocks} * threads);
    for (const uint32_t shared_bytes : {4 * threads, rig.device.hardware().max_shared_bytes}) {
        rig.stream.write(memory, counting(memory.count, 0));
        CHECK_OK(rig.stream.try_launch(reverse, {blocks, 1, 1}, {threads, 1, 1}, {memory}, shared_bytes));
        const Words words = rig.stream.read(memory);
        for (uint32_t i = 0; i < words.size(); ++i) {
            CHECK_EQ(words[i], i ^ (threads - 1));
        }
    }
}

CONFORMANCE(either_devices_stream_copies_between_them) {
    const Rig rig;
    const Device peer(1);
    const Stream remote(rig.scheduler, peer);
    const Memory there(peer, WORDS);
    for (const bool linked : {false, true}) {
        const tutti_status link = linked ? tutti_device_enable_peer_access(rig.device, peer) : TUTTI_OK;
        CHECK(link == TUTTI_OK || (link == TUTTI_UNSUPPORTED && target() == on_gpu));
        rig.stream.fill(rig.memory, 5);
        rig.stream.copy(there, rig.memory);
        rig.stream.finish();
        rig.affine(remote, there, 2, linked);
        remote.copy(rig.memory, there);
        remote.finish();
        CHECK_EQ(rig.stream.read(rig.memory), all(10 + linked));
    }
}

CONFORMANCE(threads_can_share_a_stream) {
    const Rig rig;
    const auto add_ones = [&] {
        for (int i = 1; i <= 100; ++i) {
            rig.affine(rig.stream, rig.memory, 1, 1);
            if (i % 10 == 0) {
                rig.stream.callback([](tutti_status status) { CHECK_OK(status); });
            }
            if (i % 25 == 0) {
                rig.stream.finish();
            }
        }
    };
    {
        const Thread first(add_ones), second(add_ones), third(add_ones);
    }
    CHECK_EQ(rig.stream.read(rig.memory), all(300));
}

CONFORMANCE(a_task_can_wait_for_a_stream_on_the_only_worker) {
    const Rig rig(1);
    const tutti_task task = spawn(rig.scheduler, [&] {
        rig.affine(rig.stream, rig.memory, 1, 4);
        rig.stream.callback([](tutti_status) {});
        CHECK_EQ(rig.stream.read(rig.memory), all(4));
    });
    CHECK_OK(outcome(task));
}

CONFORMANCE(streams_work_in_a_scheduler_of_host_workers_only) {
    const Rig rig;
    const Scheduler scheduler(2, TUTTI_SCHEDULER_HOST_WORKERS_ONLY);
    const Stream stream(scheduler, rig.device);
    rig.affine(stream, rig.memory, 1, 4);
    stream.callback([](tutti_status) {});
    CHECK_EQ(stream.read(rig.memory), all(4));
}
