// Kernels, and the dimensions and arguments of a launch.
#pragma once

#include <tutti/cpp/memory.hpp>

#include <string_view>
#include <type_traits>
#include <vector>

namespace tutti {

/// One, two or three dimensions, from integers of any type.
struct Dim3 : tutti_dim3 {
    template <
        class X = int, class Y = int, class Z = int,
        class = std::enable_if_t<std::is_integral_v<X> && std::is_integral_v<Y> && std::is_integral_v<Z>>>
    constexpr Dim3(X width = 1, Y height = 1, Z depth = 1)
        : tutti_dim3{narrow(width), narrow(height), narrow(depth)} {}
    constexpr Dim3(tutti_dim3 raw) noexcept : tutti_dim3(raw) {}

private:
    template <class T> static constexpr uint32_t narrow(T value) {
        if (static_cast<uint64_t>(value) > UINT32_MAX) {
            throw Error(TUTTI_INVALID_ARGUMENT,
                        "a launch cannot have a dimension of " + std::to_string(value));
        }
        return static_cast<uint32_t>(value);
    }
};

/// What CUDA writes as `<<<grid, block, shared_bytes>>>`.
struct Geometry {
    Geometry(Dim3 blocks = {}, Dim3 threads = {}, size_t shared = 0) noexcept
        : grid(blocks), block(threads), shared_bytes(shared) {}

    /// Enough blocks of `threads` for one thread to each of `count` items.
    static Geometry covering(size_t count, uint32_t threads = 256) {
        return {threads == 0 ? 0 : count / threads + (count % threads != 0 ? 1 : 0), threads};
    }

    [[nodiscard]] tutti_geometry raw() const noexcept { return {grid, block, shared_bytes}; }

    Dim3 grid;
    Dim3 block;
    size_t shared_bytes;
};

/// What a CPU kernel is told about the block that it is to run.
using Block = tutti_block;

/// The fields of `tutti_kernel_options`.
struct KernelOptions {
    /// For messages, and the kernel's name in `image`.
    std::string name = {};
    /// PTX, a cubin or a fatbin.
    std::string_view image = {};
    /// Any of `TUTTI_KERNEL_*`.
    uint32_t flags = 0;
    /// If set, the kernel is for this device alone, and is loaded at once.
    DeviceRef device = {};
    /// A `CUfunction` or `cudaFunction_t` of `device`.
    void *native = nullptr;
    /// If there are any, launches are checked against them. A kernel with a body takes them from that.
    std::vector<size_t> parameter_sizes = {};

    [[nodiscard]] tutti_kernel_options raw() const noexcept {
        auto options = detail::sized<tutti_kernel_options>();
        options.flags = flags;
        options.name = name.c_str();
        options.device = device.raw();
        options.image = image.empty() ? nullptr : image.data();
        options.image_size = image.size();
        options.native = native;
        options.parameter_sizes = parameter_sizes.empty() ? nullptr : parameter_sizes.data();
        options.num_parameters = parameter_sizes.size();
        return options;
    }
};

namespace detail {

/// A launch's argument, which points into `value`.
template <class T> tutti_argument argument(const T &value) noexcept {
    if constexpr (std::is_base_of_v<MemoryRef, T>) {
        return {value.raw(), TUTTI_ARGUMENT_MEMORY};
    } else {
        require_plain_value<T>();
        static_assert(!std::is_array_v<T>, "pass an array's address, or wrap the array in a struct");
        static_assert(alignof(T) <= 16, "a kernel's argument is aligned to at most 16");
        return {static_cast<const void *>(&value), sizeof(T)}; // NOLINT(bugprone-sizeof-expression)
    }
}

/// Makes the exception being handled the failure of a kernel or callback. Returns the code for that to
/// return.
inline int32_t fail_stream_with_current_exception() noexcept {
    try {
        throw;
    } catch (const TaskError &error) {
        tutti_set_stream_failure_reason(error.what());
        return error.code();
    } catch (const std::exception &error) {
        tutti_set_stream_failure_reason(error.what());
    } catch (...) {
        tutti_set_stream_failure_reason("it threw something that is not a std::exception");
    }
    return 1;
}

/// Calls a `Body` whose parameters after the block are `Parameters`.
template <class Body, class... Parameters> struct HostKernel {
    // One more than there are, as an array cannot be empty.
    static constexpr size_t sizes[] = {sizeof(Parameters)..., 0}; // NOLINT(bugprone-sizeof-expression)
    static constexpr size_t count = sizeof...(Parameters);

    static int32_t run(const Block *block, void *const *arguments) noexcept {
        try {
            call(*block, arguments, std::index_sequence_for<Parameters...>{});
            return 0;
        } catch (...) {
            return fail_stream_with_current_exception();
        }
    }

    template <size_t... Index>
    static void call(const Block &block, [[maybe_unused]] void *const *arguments,
                     std::index_sequence<Index...>) {
        (*static_cast<const Body *>(block.data))(block,
                                                 *static_cast<const Parameters *>(arguments[Index])...);
    }
};

template <class Body, class... Parameters>
HostKernel<Body, std::decay_t<Parameters>...> host_kernel(void (*)(const Block &, Parameters...));
template <class Body, class Class, class... Parameters>
HostKernel<Body, std::decay_t<Parameters>...> host_kernel(void (Class::*)(const Block &, Parameters...)
                                                              const);

template <class Body> auto signature_of() {
    if constexpr (std::is_pointer_v<Body>) {
        return Body{};
    } else {
        return &Body::operator();
    }
}

} // namespace detail

/// A copyable view of a kernel.
class KernelRef : public Handle<tutti_kernel *> {
public:
    using Handle::Handle;

    /// Does now what the first launch on `device` would.
    void load(DeviceRef device) const { check(tutti_kernel_load(raw(), device.raw())); }
};

/// Owns a kernel. The destructor does not wait, and launches that are already enqueued still run.
class Kernel : public Owner<KernelRef, tutti_kernel_destroy> {
public:
    using Owner::Owner;

    /// A kernel for CUDA: `Kernel({"saxpy", ptx})`.
    explicit Kernel(const KernelOptions &options) : Owner(adopt, nullptr) {
        const tutti_kernel_options all = options.raw();
        check(tutti_kernel_create(&all, &raw_));
    }

    /// A kernel for the CPU, and for CUDA too if `options` has code: `Kernel({"saxpy"}, body)`.
    ///
    /// `body` is a function or a lambda, `void(const Block &, Parameters...)`, that does the work of a whole
    /// block. Several blocks run at once. Launches are checked against the sizes of its parameters, and
    /// what it throws fails the stream.
    template <class Body> Kernel(const KernelOptions &options, Body body) : Owner(adopt, nullptr) {
        using Host = decltype(detail::host_kernel<Body>(detail::signature_of<Body>()));
        tutti_kernel_options all = options.raw();
        all.function = Host::run;
        all.parameter_sizes = Host::sizes;
        all.num_parameters = Host::count;
        all.data = static_cast<void *>(new Body(std::move(body)));
        all.drop = detail::drop<Body>;
        try {
            check(tutti_kernel_create(&all, &raw_));
        } catch (...) {
            all.drop(all.data);
            throw;
        }
    }
};

} // namespace tutti
