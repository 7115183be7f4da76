// Devices, memory, kernels and events on the CPU: their lives, and what they refuse.
#include "support.hpp"

#include <sys/wait.h>

#include <memory>

TEST(the_cpu_is_one_device_with_a_gpus_launch_limits) {
    const Device cpu = Device::cpu();
    CHECK(cpu == Device::all(TUTTI_ARCHITECTURE_CPU).at(0));
    CHECK_EQ(cpu.name(), "cpu:0");
    CHECK_EQ(cpu.hardware().max_threads_per_block, 1024);
    CHECK(cpu.hardware().num_processors >= 1);
    cpu.enable_peer_access(Device::simulated());
}

TEST(a_declared_device_with_nothing_behind_it_has_no_streams_or_memory) {
    const Scheduler scheduler(1);
    for (const tutti_architecture architecture : {TUTTI_ARCHITECTURE_CPU, TUTTI_ARCHITECTURE_CUDA}) {
        const Device absent({architecture, 999, 0, "absent", 1000});
        CHECK_THROWS(TUTTI_UNSUPPORTED, "'absent' is only declared", Stream(scheduler, absent));
        CHECK_THROWS(TUTTI_UNSUPPORTED, "'absent' is only declared", Memory(absent, 8));
        CHECK_THROWS(TUTTI_UNSUPPORTED, "'absent' is only declared", (void)Event(absent));
    }
}

TEST(only_cuda_has_native_handles) {
    const Scheduler scheduler(1);
    const Device cpu = Device::cpu();
    CHECK_THROWS(TUTTI_UNSUPPORTED, "only CUDA", (void)Stream(scheduler, cpu).native<void *>());
    CHECK_THROWS(TUTTI_UNSUPPORTED, "only CUDA", (void)Event(cpu).native<void *>());
    CHECK_THROWS(TUTTI_UNSUPPORTED, "only CUDA", Stream::borrow(scheduler, cpu, nullptr));
}

TEST(a_simulated_device_has_exactly_its_capacity) {
    const Device device = Device::simulated("small", 1000);
    Memory most(device, 999);
    const Memory pinned = Memory::pinned(device, 5000);
    CHECK(most.device() == device && most.size() == 999);
    CHECK_THROWS(TUTTI_OUT_OF_RESOURCES, "2 bytes on device 'small': 999 of its 1000", Memory(device, 2));
    CHECK_THROWS(TUTTI_OUT_OF_RESOURCES, "18446744073709551615", Memory(device, SIZE_MAX));
    CHECK_THROWS(TUTTI_OUT_OF_RESOURCES, "pinned", Memory::pinned(device, SIZE_MAX));
    const Memory rest(device, 1);
    CHECK_EQ(device.memory_used(), 1000);
    most.destroy();
    CHECK_EQ(device.memory_used(), 1);
}

TEST(freed_memory_gives_its_capacity_back_at_once_and_its_bytes_after_the_work) {
    const Scheduler scheduler(2);
    const Device device = Device::simulated("small", 4096);
    const Gate gate(scheduler);
    void *address = nullptr;
    {
        const Stream stream(scheduler, device);
        const Memory memory(device, 4096);
        address = memory.data();
        gate.hold(stream);
        stream.launch(kernel_of([=](const Block &) { std::memset(address, 1, 4096); }), {});
    }
    const Memory second(device, 4096);
    CHECK(second.data() != address);
    gate.open();
    scheduler.wait();
    CHECK(Memory(Device::cpu(), 4096).data() == address);
    device.trim();
}

TEST(a_kernels_state_goes_once_after_its_last_launch) {
    const Scheduler scheduler(2);
    const Stream stream(scheduler, Device::cpu());
    const Gate gate(scheduler);
    const auto runs = std::make_shared<int>(0);
    gate.hold(stream);
    stream.launch(kernel_of([runs](const Block &) { ++*runs; }), {});
    CHECK_EQ(runs.use_count(), 2);
    gate.open();
    scheduler.wait();
    CHECK(runs.use_count() == 1 && *runs == 1);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "unknown flags", kernel_of([runs](const Block &) {}, 64));
    CHECK_EQ(runs.use_count(), 1);
}

namespace {

void takes_int_and_pointer(const Block &, int, void *) noexcept {}

} // namespace

TEST(a_bad_launch_is_refused_with_its_sizes_and_leaves_the_stream_usable) {
    const Scheduler scheduler(1);
    const Device own = Device::simulated("own");
    const Device other = Device::simulated("other");
    const Stream stream(scheduler, own);
    const Kernel kernel({"k"}, takes_int_and_pointer);
    const Memory memory(own, 8);
    const auto refused = [&](const char *part, KernelRef which, Geometry geometry, const auto &...arguments) {
        CHECK_THROWS(TUTTI_INVALID_ARGUMENT, part, stream.launch(which, geometry, arguments...));
    };
    refused("'k' on device 'own': the grid is 0 x 1 x 1", kernel, {0}, 1, memory);
    refused("1 x 65536 x 1", kernel, {{1, 65536}}, 1, memory);
    refused("2048 threads", kernel, {1, {64, 32}}, 1, memory);
    refused("2000000 bytes of dynamic", kernel, {1, 1, 2'000'000}, 1, memory);
    refused("4294967296 bytes of dynamic", kernel, {1, 1, size_t{1} << 32U}, 1, memory);
    refused("takes 2 arguments, and was given 1", kernel, {}, 1);
    refused("argument 0 has 8 bytes, and its parameter has 4", kernel, {}, 1.0, memory);
    refused("16 bytes of memory of device 'other'", kernel, {}, 1, Memory(other, 16));
    refused("belongs to device 'other'", Kernel({"k", {}, 0, other}, takes_int_and_pointer), {}, 1, memory);
    refused("only for CUDA", Kernel({"k", ".version 8.0"}), {});
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "dimension of -1", (void)Dim3(-1));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "dimension of 4294967297", (void)Dim3(4'294'967'297L));
    stream.launch(kernel, Geometry::covering(1), 1, Memory::pinned(other, 8));
    stream.wait();
}

TEST(copies_go_between_the_host_and_devices_but_not_past_a_third) {
    const Scheduler scheduler(1);
    const Device own = Device::simulated("own");
    const Stream stream(scheduler, own);
    const Memory near(own, 8);
    const Memory far(Device::simulated("other"), 8);
    char text[9] = "abcdefgh";
    stream.copy(near, text, 8);
    stream.fill({near, 2}, int16_t{0x2d2d}, 2);
    stream.copy(far, near, 8);
    stream.copy(near, {far, 4}, 4);
    stream.copy(text, near, 8);
    stream.wait();
    CHECK_EQ(text, "--gh--gh");
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "device 'other'", stream.copy(text, far, 8));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "device 'other'", stream.fill(far, 'x', 8));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "5 bytes at offset 4", stream.copy(text, {near, 4}, 5));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "out of the range", stream.copy(text, {near, SIZE_MAX}, 2));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "out of the range", stream.fill(near, 0, SIZE_MAX / 4 + 2));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "overlap", stream.copy(near, {near, 2}, 4));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "not aligned", stream.fill({near, 1}, 0, 1));
}

namespace {

Device first_gpu() {
    if (Device::count(TUTTI_ARCHITECTURE_CUDA) == 0) {
        SKIP("there is neither a GPU nor the driver double");
    }
    return Device::cuda();
}

} // namespace

TEST(an_image_that_is_cut_short_never_reaches_the_driver) {
    const Device gpu = first_gpu();
    std::string cubin = "\177ELF";
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "has 4 bytes, and its header needs 64",
                 Kernel({"k", cubin, 0, gpu}));
    cubin.resize(64);
    // Two section headers of 64 bytes, at 256.
    cubin[41] = 1;
    cubin[58] = 64;
    cubin[60] = 2;
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "has 64 bytes, and its header needs 384",
                 Kernel({"k", cubin, 0, gpu}));
    const std::string fatbin("\x50\xed\x55\xba\1\0\20\0\100\0\0\0\0\0\0\0", 16);
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "its header needs 80", Kernel({"k", fatbin, 0, gpu}));
}

TEST(borrowed_objects_stand_for_the_native_ones) {
    const Device gpu = first_gpu();
    const Scheduler scheduler(1);
    const Stream first(scheduler, gpu);
    const Stream second(scheduler, gpu);
    const Event event(gpu);
    const Memory memory(gpu, 4);
    const Stream same_stream = Stream::borrow(scheduler, gpu, first.native<void *>());
    const Event same_event = Event::borrow(gpu, event.native<void *>());
    const Memory same_memory = Memory::borrow(gpu, memory.data(), 4);
    for (int round = 0; round < 50; ++round) {
        int value = -1;
        same_stream.fill(same_memory, round, 1);
        first.record_event(event);
        second.wait_event(same_event);
        second.copy(&value, memory, 4);
        second.wait();
        CHECK_EQ(value, round);
    }
}

TEST(elapsed_time_covers_the_work_between_two_events) {
    const Scheduler scheduler(1);
    const Stream stream(scheduler, Device::cpu());
    const Gate gate(scheduler);
    const Event start = stream.record(TUTTI_EVENT_TIMING);
    gate.hold(stream);
    stream.add_callback([] { usleep(2000); });
    const Event end = stream.record(TUTTI_EVENT_TIMING);
    CHECK(!end.is_complete());
    CHECK_THROWS(TUTTI_TIMEOUT, "still has work", (void)end.elapsed_since(start));
    gate.open();
    end.wait();
    CHECK(end.elapsed_since(start).count() >= 2'000'000);
    CHECK(start.elapsed_since(end) == -end.elapsed_since(start));
    CHECK_THROWS(TUTTI_INVALID_ARGUMENT, "TUTTI_EVENT_TIMING", (void)stream.record().elapsed_since(start));
}

TEST(a_forked_child_is_refused_old_streams_and_can_make_new_ones) {
    const Scheduler scheduler(1);
    const Stream stream(scheduler, Device::cpu());
    const Gate gate(scheduler);
    gate.hold(stream);
    const pid_t child = fork();
    if (child == 0) {
        CHECK_THROWS(TUTTI_INVALID_HANDLE, "forked", stream.wait());
        const Scheduler own(1);
        const Stream fresh(own, Device::cpu());
        fresh.fill(Memory(Device::cpu(), 64), 1, 16);
        fresh.wait();
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    gate.open();
}
