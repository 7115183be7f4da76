// Memory of a device.
#pragma once

#include <tutti/cpp/device.hpp>

#include <type_traits>

namespace tutti {

/// A copyable view of memory. As a kernel's argument it stands for its address.
class MemoryRef : public Handle<tutti_memory *> {
public:
    using Handle::Handle;

    /// The address for the device's kernels. The host may use it too if the memory is pinned or the CPU's.
    template <class T = void> [[nodiscard]] T *data() const {
        return static_cast<T *>(detail::output<void *>(tutti_memory_get_address, raw()));
    }

    /// In bytes.
    [[nodiscard]] size_t size() const { return detail::output<size_t>(tutti_memory_get_size, raw()); }

    [[nodiscard]] DeviceRef device() const {
        return DeviceRef(detail::output<tutti_device *>(tutti_memory_get_device, raw()));
    }
};

/// Owns memory. The destructor does not wait, and work that is already enqueued can still use the bytes.
class Memory : public Owner<MemoryRef, tutti_memory_destroy> {
public:
    using Owner::Owner;

    Memory(DeviceRef device, size_t bytes) : Memory(device, bytes, 0, nullptr) {}

    /// Host memory that the device's kernels can use, and that it copies without blocking the caller.
    static Memory pinned(DeviceRef device, size_t bytes) {
        return {device, bytes, TUTTI_MEMORY_PINNED, nullptr};
    }

    /// Stands for bytes that stay the caller's. `flags` may say that they are `TUTTI_MEMORY_PINNED`.
    static Memory borrow(DeviceRef device, void *address, size_t bytes, uint32_t flags = 0) {
        return {device, bytes, flags | TUTTI_MEMORY_BORROWED, address};
    }

private:
    Memory(DeviceRef device, size_t bytes, uint32_t flags, void *address) : Owner(adopt, nullptr) {
        auto options = detail::sized<tutti_memory_options>();
        options.flags = flags;
        options.address = address;
        check(tutti_memory_create(device.raw(), bytes, &options, &raw_));
    }
};

/// The start of a range: some memory, or `{memory, offset_in_bytes}`.
struct Location {
    Location(const MemoryRef &within, size_t bytes = 0) noexcept : memory(within.raw()), offset(bytes) {}

    tutti_memory *memory;
    size_t offset;
};

namespace detail {

template <class Object> std::true_type is_object(const Handle<Object *> *);
std::false_type is_object(const volatile void *);

/// Refuses, as a kernel's argument, what would reach it as bytes that it cannot use.
template <class T> constexpr void require_plain_value() noexcept {
    // NOLINTNEXTLINE(bugprone-multi-level-implicit-pointer-conversion)
    constexpr bool is_handle = decltype(is_object(static_cast<const T *>(nullptr)))::value;
    static_assert(!is_handle,
                  "of Tutti's objects a kernel takes only memory; for an array, pass context.memory(index)");
    static_assert(
        !std::is_same_v<T, Location>,
        "a kernel takes no Location: pass memory.data<T>() + index, or give Scope::set the bytes too");
    static_assert(is_handle || std::is_trivially_copyable_v<T>, "a kernel's argument is copied as bytes");
}

} // namespace detail

} // namespace tutti
