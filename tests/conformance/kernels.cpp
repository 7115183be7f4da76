// The suite's kernels for the CPU. kernels.ptx has the same for CUDA.
#include "conformance/rig.hpp"

#include <algorithm>
#include <cstdio>

namespace conformance {
namespace {

template <class T> const T &argument(void *const *arguments, size_t index) {
    return *static_cast<const T *>(arguments[index]);
}

/// The block's threads, cut off at `count`.
std::pair<uint32_t, uint32_t> threads_of(const tutti_block *block, uint32_t count) {
    const uint32_t first = block->index.x * block->block_dim.x;
    return {first, std::min(first + block->block_dim.x, count)};
}

int32_t affine(const tutti_block *block, void *const *arguments) {
    auto *words = argument<uint32_t *>(arguments, 0);
    for (auto [i, end] = threads_of(block, argument<uint32_t>(arguments, 1)); i < end; ++i) {
        words[i] = words[i] * argument<uint32_t>(arguments, 2) + argument<uint32_t>(arguments, 3);
    }
    return 0;
}

int32_t combine(const tutti_block *block, void *const *arguments) {
    auto *to = argument<uint32_t *>(arguments, 0);
    for (auto [i, end] = threads_of(block, argument<uint32_t>(arguments, 2)); i < end; ++i) {
        to[i] = to[i] * 31 + argument<uint32_t *>(arguments, 1)[i];
    }
    return 0;
}

int32_t gate(const tutti_block *, void *const *arguments) {
    until([&] { return __atomic_load_n(argument<uint32_t *>(arguments, 0), __ATOMIC_ACQUIRE) != 0; });
    return 0;
}

int32_t number(const tutti_block *block, void *const *arguments) {
    const tutti_dim3 grid = block->grid_dim, size = block->block_dim, index = block->index;
    const uint32_t threads = size.x * size.y * size.z;
    const uint32_t first = ((index.z * grid.y + index.y) * grid.x + index.x) * threads;
    for (uint32_t i = first; i < first + threads; ++i) {
        __atomic_fetch_add(argument<uint32_t *>(arguments, 0) + i, i + 1, __ATOMIC_RELAXED);
    }
    return 0;
}

int32_t echo(const tutti_block *, void *const *arguments) {
    auto *words = argument<uint32_t *>(arguments, 4);
    CHECK_EQ(reinterpret_cast<uintptr_t>(arguments[1]) % alignof(double), 0);
    words[0] = argument<uint8_t>(arguments, 0);
    words[1] = static_cast<uint32_t>(argument<double[3]>(arguments, 1)[2]);
    words[2] = argument<uint16_t>(arguments, 2);
    words[3] = static_cast<uint32_t>(argument<float>(arguments, 3));
    return 0;
}

int32_t reverse(const tutti_block *block, void *const *arguments) {
    auto *words = argument<uint32_t *>(arguments, 0) + threads_of(block, UINT32_MAX).first;
    auto *tile = static_cast<uint32_t *>(block->shared);
    std::reverse_copy(tile, std::copy_n(words, block->block_dim.x, tile), words);
    return 0;
}

struct HostCode {
    const char *name;
    tutti_kernel_fn function;
    size_t num_parameters, parameter_sizes[5];
};

constexpr HostCode host_codes[] = {
    {"affine", affine, 4, {8, 4, 4, 4}},
    {"combine", combine, 3, {8, 8, 4}},
    {"gate", gate, 1, {8}},
    {"fault", [](const tutti_block *, void *const *) { return 719; }, 0, {}},
    {"number", number, 1, {8}},
    {"echo", echo, 5, {1, 24, 2, 4, 8}},
    {"reverse", reverse, 1, {8}},
};

} // namespace

const char *kernels_ptx() {
    static const std::string text = [] {
        std::FILE *file = std::fopen(KERNELS_PTX, "r");
        CHECK(file != nullptr);
        std::string read(1U << 16U, '\0');
        read.resize(std::fread(read.data(), 1, read.size(), file));
        CHECK(std::feof(file) != 0 && std::fclose(file) == 0);
        return read;
    }();
    return text.c_str();
}

tutti_kernel_options Kernel::options(const char *name) {
    const HostCode *code =
        std::find_if(std::begin(host_codes), std::end(host_codes),
                     [&](const HostCode &code) { return std::strcmp(code.name, name) == 0; });
    CHECK(code != std::end(host_codes));
    auto options = sized<tutti_kernel_options>();
    options.name = name;
    options.function = code->function;
    options.image = kernels_ptx();
    options.parameter_sizes = code->parameter_sizes;
    options.num_parameters = code->num_parameters;
    return options;
}

void Kernels::load(tutti_device *device) const {
    for (const Kernel *kernel : {&affine_kernel, &combine_kernel, &trap_kernel, &gate_kernel}) {
        CHECK_OK(tutti_kernel_load(*kernel, device));
    }
}

void Kernels::affine(StreamView stream, const Memory &memory, uint32_t factor, uint32_t addend) const {
    stream.launch(affine_kernel, memory.count, {memory, static_cast<uint32_t>(memory.count), factor, addend});
}

void Kernels::combine(StreamView stream, const Memory &to, const Memory &from) const {
    stream.launch(combine_kernel, to.count, {to, from, static_cast<uint32_t>(to.count)});
}

void Kernels::trap(StreamView stream) const { stream.launch(trap_kernel, 1, {}); }

Rig::Rig(uint32_t workers) : scheduler(workers) {
    load(device);
    stream.fill(memory, 0);
    stream.finish();
}

} // namespace conformance
