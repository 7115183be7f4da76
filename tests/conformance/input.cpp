// Bad input gets the same status on every device, with the sizes in the message, and changes nothing.
#include "conformance/rig.hpp"

using namespace conformance;

#define CHECK_REFUSED(call, part) CHECK_ERROR(call, TUTTI_INVALID_ARGUMENT, part)

namespace {

constexpr tutti_dim3 ONE{1, 1, 1};

void check_unharmed(const Rig &rig) {
    rig.affine(rig.stream, rig.memory, 2, 1);
    CHECK_EQ(rig.stream.read(rig.memory), all(1));
}

} // namespace

CONFORMANCE(zero_and_oversized_launches_are_refused) {
    const Rig rig;
    const auto launch = [&](tutti_dim3 grid, tutti_dim3 block, size_t shared_bytes = 0) {
        return rig.stream.try_launch(rig.affine_kernel, grid, block, {rig.memory, 1U, 1U, 1U}, shared_bytes);
    };
    CHECK_REFUSED(launch({0, 1, 1}, ONE), "0 x 1 x 1");
    CHECK_REFUSED(launch({3, 1, 0}, ONE), "3 x 1 x 0");
    CHECK_REFUSED(launch(ONE, {1, 0, 1}), "1 x 0 x 1");
    CHECK_REFUSED(launch({1U << 31U, 1, 1}, ONE), "2147483648");
    CHECK_REFUSED(launch({1, 65'536, 1}, ONE), "65536");
    CHECK_CONTAINS(tutti_last_error(), "65535");
    CHECK_REFUSED(launch(ONE, {1025, 1, 1}), "1025");
    CHECK_REFUSED(launch(ONE, {1, 1, 65}), "1 x 1 x 65");
    CHECK_REFUSED(launch(ONE, {UINT32_MAX, UINT32_MAX, UINT32_MAX}), "4294967295");
    CHECK_REFUSED(launch(ONE, {64, 32, 1}), "2048");
    CHECK_CONTAINS(tutti_last_error(), "1024");
    CHECK_CONTAINS(tutti_last_error(), "affine");
    const size_t too_much = size_t{rig.device.hardware().max_shared_bytes} + 1;
    CHECK_REFUSED(launch(ONE, ONE, too_much), std::to_string(too_much));
    CHECK_REFUSED(launch(ONE, ONE, size_t{1} << 32U), "4294967296");
    check_unharmed(rig);
}

CONFORMANCE(wrong_arguments_are_refused) {
    const Rig rig;
    const tutti_kernel *kernel = rig.affine_kernel;
    CHECK_REFUSED(rig.stream.try_launch(kernel, ONE, ONE, {rig.memory, 1U}), "4 arguments");
    CHECK_REFUSED(rig.stream.try_launch(kernel, ONE, ONE, {rig.memory, 1U, 1U, 1U, 1U}), "given 5");
    CHECK_REFUSED(rig.stream.try_launch(kernel, ONE, ONE, {rig.memory, 1U, 1.0, 1U}),
                  "argument 2 has 8 bytes");
    const tutti_argument missing[4] = {};
    const tutti_geometry single{ONE, ONE, 0};
    CHECK_REFUSED(tutti_stream_launch(rig.stream, kernel, nullptr, nullptr, 0), "`geometry` is NULL");
    CHECK_REFUSED(tutti_stream_launch(rig.stream, kernel, &single, missing, 4), "NULL");
    CHECK_REFUSED(tutti_stream_launch(rig.stream, kernel, &single, nullptr, 4), "NULL");
    CHECK_REFUSED(tutti_stream_add_callback(rig.stream, nullptr, nullptr), "NULL");
    check_unharmed(rig);
}

CONFORMANCE(copies_and_fills_out_of_range_are_refused) {
    const Rig rig;
    char bytes[256] = {1};
    CHECK_REFUSED(tutti_stream_copy(rig.stream, rig.memory, 1, rig.host, 0, 180), "180 bytes at offset 1");
    CHECK_REFUSED(tutti_stream_copy(rig.stream, rig.memory, 0, rig.host, 181, 0), "offset 181");
    CHECK_REFUSED(tutti_stream_copy(rig.stream, rig.memory, SIZE_MAX, rig.host, 0, 2),
                  std::to_string(SIZE_MAX));
    CHECK_REFUSED(tutti_stream_copy_from_host(rig.stream, rig.memory, 0, bytes, 200), "200");
    CHECK_CONTAINS(tutti_last_error(), "180");
    CHECK_REFUSED(tutti_stream_copy_to_host(rig.stream, bytes, rig.memory, 8, SIZE_MAX), "offset 8");
    CHECK_REFUSED(tutti_stream_copy_to_host(rig.stream, nullptr, rig.memory, 0, 4), "NULL");
    CHECK_REFUSED(tutti_stream_copy(rig.stream, rig.memory, 4, rig.memory, 0, 8), "overlap");
    CHECK_REFUSED(tutti_stream_fill(rig.stream, rig.memory, 0, 1, 4, 4 * (WORDS + 1)), "184");
    CHECK_REFUSED(tutti_stream_fill(rig.stream, rig.memory, 0, 1, 4, SIZE_MAX - 3), "range");
    CHECK_REFUSED(tutti_stream_fill(rig.stream, rig.memory, 0, 1, 3, 3), "1, 2 or 4");
    CHECK_REFUSED(tutti_stream_fill(rig.stream, rig.memory, 2, 1, 4, 4), "offset 2");
    CHECK_REFUSED(tutti_stream_fill(rig.stream, rig.memory, 0, 1, 4, 6), "multiple");
    check_unharmed(rig);
}

CONFORMANCE(memory_kernels_and_events_of_another_device_are_refused) {
    const Rig rig;
    auto options = sized<tutti_device_options>();
    options.flags = TUTTI_DEVICE_SIMULATED;
    options.name = "stranger";
    Device other(target() == over_double ? 1 : 0);
    if (target() != over_double) {
        other.destroy();
        CHECK_OK(tutti_device_create(&options, other.out()));
    }
    const Memory foreign(other, WORDS), also_foreign(other, WORDS);
    tutti_kernel_options bound = Kernel::options("affine");
    bound.device = other;

    CHECK_REFUSED(rig.stream.try_launch(rig.affine_kernel, ONE, ONE, {foreign, 1U, 1U, 1U}), other.name());
    CHECK_CONTAINS(tutti_last_error(), rig.device.name());
    CHECK_CONTAINS(tutti_last_error(), "180");
    CHECK_REFUSED(rig.stream.try_launch(Kernel(bound), ONE, ONE, {rig.memory, 1U, 1U, 1U}), other.name());
    CHECK_REFUSED(tutti_stream_fill(rig.stream, foreign, 0, 1, 4, 4), other.name());
    CHECK_REFUSED(tutti_stream_copy(rig.stream, foreign, 0, also_foreign, 0, 4), other.name());
    CHECK_REFUSED(tutti_stream_record_event(rig.stream, Event(other)), other.name());
    check_unharmed(rig);
}

CONFORMANCE(a_kernel_without_code_for_the_device_is_refused) {
    const Rig rig;
    tutti_kernel_options options = Kernel::options("fault");
    if (is_cuda()) {
        options.image = nullptr;
    } else {
        options.function = nullptr;
    }
    CHECK_REFUSED(rig.stream.try_launch(Kernel(options), ONE, ONE, {}), "code only for");
    check_unharmed(rig);
}

CONFORMANCE(exhausted_memory_is_a_status_and_freeing_cures_it) {
    const Device device = Device::with_memory(1'000'000);
    Memory most(device, 200'000);
    tutti_memory *memory = nullptr;
    CHECK_ERROR(tutti_memory_create(device, 200'001, nullptr, &memory), TUTTI_OUT_OF_RESOURCES, "200001");
    CHECK_CONTAINS(tutti_last_error(), "800000");
    CHECK_CONTAINS(tutti_last_error(), "1000000");
    CHECK(memory == nullptr);
    most.destroy();
    Memory(device, 250'000).destroy();

    const Device whole;
    const tutti_memory_options pinned{sizeof pinned, TUTTI_MEMORY_PINNED, nullptr};
    for (const size_t size : {size_t{1} << 50U, SIZE_MAX}) {
        CHECK_ERROR(tutti_memory_create(whole, size, nullptr, &memory), TUTTI_OUT_OF_RESOURCES,
                    std::to_string(size));
        CHECK_ERROR(tutti_memory_create(whole, size, &pinned, &memory), TUTTI_OUT_OF_RESOURCES,
                    std::to_string(size));
    }
    CHECK_REFUSED(tutti_memory_create(whole, 0, nullptr, &memory), "0 bytes");
    CHECK_EQ(whole.memory_used(), 0);
}

CUDA_CONFORMANCE(bad_images_are_refused_with_the_reason) {
    const Rig rig;
    const auto create = [&](const char *name, const char *image) {
        auto options = sized<tutti_kernel_options>();
        options.name = name;
        options.image = image;
        options.device = rig.device;
        tutti_kernel *kernel = nullptr;
        return tutti_kernel_create(&options, &kernel);
    };
    CHECK_REFUSED(create("absent", kernels_ptx()), "absent");
    CHECK_REFUSED(create("k", "this is no PTX"), "CUDA_ERROR_");
    CHECK_REFUSED(create("k", ".version 7.0\n.target sm_52\n.address_size 64\n.entry k() {\nbra NOWHERE;\n}"),
                  "NOWHERE");
    CHECK_ERROR(create("k", ".version 99.0\n.target sm_52\n.address_size 64\n.entry k() { ret; }"),
                TUTTI_UNSUPPORTED, "PTX");
    check_unharmed(rig);
}

CUDA_CONFORMANCE(a_block_over_the_kernels_own_limit_is_refused) {
    const Rig rig;
    auto options = sized<tutti_kernel_options>();
    options.name = "narrow";
    options.image =
        ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry narrow() .maxntid 64, 1, 1 { ret; }";
    const Kernel narrow(options);
    CHECK_REFUSED(rig.stream.try_launch(narrow, ONE, {65, 1, 1}, {}), "65");
    CHECK_CONTAINS(tutti_last_error(), "64");
    CHECK_OK(rig.stream.try_launch(narrow, ONE, {64, 1, 1}, {}));
    check_unharmed(rig);
}

CONFORMANCE(null_objects_are_refused) {
    const Rig rig;
    tutti_stream *stream = nullptr;
    for (const tutti_status status :
         {tutti_stream_create(nullptr, rig.device, nullptr, &stream),
          tutti_stream_create(rig.scheduler, nullptr, nullptr, &stream),
          tutti_stream_create(rig.scheduler, rig.device, nullptr, nullptr),
          tutti_stream_synchronize(nullptr, 0), tutti_stream_fill(rig.stream, nullptr, 0, 0, 4, 4),
          tutti_stream_copy(rig.stream, rig.memory, 0, nullptr, 0, 4),
          rig.stream.try_launch(nullptr, ONE, ONE, {}), tutti_stream_wait_event(rig.stream, nullptr),
          tutti_stream_record_event(rig.stream, nullptr), tutti_event_synchronize(nullptr, 0),
          tutti_memory_create(rig.device, 4, nullptr, nullptr),
          tutti_kernel_load(rig.affine_kernel, nullptr)}) {
        CHECK(status == TUTTI_INVALID_ARGUMENT || status == TUTTI_INVALID_HANDLE);
    }
    check_unharmed(rig);
}
