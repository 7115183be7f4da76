// Views of arrays, and the uses that tasks make of them.
#pragma once

#include <tutti/cpp/device.hpp>
#include <tutti/cpp/wait.hpp>

#include <type_traits>

namespace tutti {

class Array;

/// The elements of a managed array while the host has it. The destructor releases it, so keep the array
/// longer.
template <class T> class Acquired : public Owner<Handle<tutti_array *>, tutti_array_release> {
public:
    [[nodiscard]] T *data() const noexcept { return data_; }
    [[nodiscard]] size_t size() const noexcept { return size_; }
    [[nodiscard]] T *begin() const noexcept { return data_; }
    [[nodiscard]] T *end() const noexcept { return data_ + size_; }
    T &operator[](size_t index) const noexcept { return data_[index]; }

private:
    friend class ArrayRef;

    Acquired(tutti_array *array, void *data, uint64_t bytes) noexcept
        : Owner(adopt, array), data_(static_cast<T *>(data)), size_(bytes / sizeof(T)) {}

    T *data_;
    size_t size_;
};

/// A copyable view of an array or a slice.
class ArrayRef : public Handle<tutti_array *> {
public:
    using Handle::Handle;

    /// The array would be destroyed as soon as this view of it was made.
    ArrayRef(Array &&) = delete;

    /// Where it starts in the whole that it is a slice of, in bytes.
    [[nodiscard]] uint64_t offset() const {
        uint64_t bytes = 0;
        check(tutti_array_get_range(raw(), &bytes, nullptr));
        return bytes;
    }

    /// In bytes.
    [[nodiscard]] uint64_t size() const {
        return detail::output<uint64_t>(tutti_array_get_range, raw(), nullptr);
    }

    /// An array that is part of this one.
    [[nodiscard]] Array slice(uint64_t offset_bytes, uint64_t bytes) const;

    /// Waits for the tasks that use a managed array, and holds later ones back while the result lasts.
    /// `acquire<const T>()` reads, and `acquire<T>()` reads and writes.
    template <class T>
    [[nodiscard]] Acquired<T> acquire(tutti_access_mode mode = std::is_const_v<T> ? TUTTI_ACCESS_IN
                                                                                  : TUTTI_ACCESS_INOUT,
                                      Timeout timeout = forever) const {
        const uint64_t bytes = size();
        return {raw(), detail::output<void *>(tutti_array_acquire, raw(), mode, timeout.raw()), bytes};
    }

    /// Gives registered memory back with its final contents, and throws if a writer of those has failed.
    void unregister(Timeout timeout = forever) const { check(tutti_array_unregister(raw(), timeout.raw())); }

    /// What has been copied for the whole of a managed array.
    [[nodiscard]] tutti_array_traffic traffic() const {
        return detail::described<tutti_array_traffic>(tutti_array_get_traffic, raw());
    }

    /// For a declared array.
    void set_size(uint64_t bytes) const { check(tutti_array_set_size(raw(), bytes)); }

    /// For an array whose data tasks go to host workers.
    void set_host(void *host_array) const { check(tutti_array_set_host(raw(), host_array)); }

    // In the rest, a slice of a declared array stands for the whole.

    void set_tracked(DeviceRef device, bool tracked = true) const {
        check(tutti_array_set_tracked(raw(), device.raw(), tracked ? 1 : 0));
    }

    [[nodiscard]] bool is_tracked(DeviceRef device) const {
        int32_t tracked = 0;
        check(tutti_array_get_presence(raw(), device.raw(), &tracked, nullptr));
        return tracked != 0;
    }

    /// The unfinished tasks that are mapped to the device and use the array.
    [[nodiscard]] uint64_t num_active_tasks(DeviceRef device) const {
        return detail::output<uint64_t>(tutti_array_get_presence, raw(), device.raw(), nullptr);
    }
};

/// A task's use of an array, on its device in `slot`.
using Access = tutti_access;

/// The task reads the array.
[[nodiscard]] inline Access in(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_IN, slot};
}
/// The task writes all of it, and reads none of what it held.
[[nodiscard]] inline Access out(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_OUT, slot};
}
/// The task reads and writes it.
[[nodiscard]] inline Access inout(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_INOUT, slot};
}

} // namespace tutti
