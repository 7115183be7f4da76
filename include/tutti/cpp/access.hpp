// Views of arrays, and the uses that tasks make of them.
#pragma once

#include <tutti/cpp/device.hpp>

namespace tutti {

class Array;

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

    void set_size(uint64_t bytes) const { check(tutti_array_set_size(raw(), bytes)); }

    /// For an array whose data tasks go to host workers.
    void set_host(void *host_array) const { check(tutti_array_set_host(raw(), host_array)); }

    // In the rest, a slice stands for its whole array.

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

[[nodiscard]] inline Access in(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_IN, slot};
}
[[nodiscard]] inline Access out(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_OUT, slot};
}
[[nodiscard]] inline Access inout(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_INOUT, slot};
}

} // namespace tutti
