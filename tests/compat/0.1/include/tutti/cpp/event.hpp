// Events.
#pragma once

#include <tutti/cpp/device.hpp>
#include <tutti/cpp/wait.hpp>

namespace tutti {

/// A copyable view of an event. Its waits are for the work that it stands for.
class EventRef : public Waitable<tutti_event *, tutti_event_synchronize> {
public:
    using Waitable::Waitable;

    /// Throws if the work has failed.
    [[nodiscard]] bool is_complete() const { return wait_for(std::chrono::nanoseconds::zero()); }

    /// Both events have `TUTTI_EVENT_TIMING`, and are complete.
    [[nodiscard]] std::chrono::nanoseconds elapsed_since(EventRef start) const {
        return std::chrono::nanoseconds(detail::output<int64_t>(tutti_event_get_elapsed, start.raw(), raw()));
    }

    /// `Native` is `CUevent` or `cudaEvent_t`.
    template <class Native> [[nodiscard]] Native native() const {
        return static_cast<Native>(detail::output<void *>(tutti_event_get_native, raw()));
    }
};

/// Stands for the work that a stream had when the event was last recorded.
class Event : public Owner<EventRef, tutti_event_destroy> {
public:
    using Owner::Owner;

    /// `flags` may be `TUTTI_EVENT_TIMING`.
    explicit Event(DeviceRef device, uint32_t flags = 0) : Event(device, flags, nullptr) {}

    /// Stands for a `CUevent` or `cudaEvent_t` that stays the caller's.
    static Event borrow(DeviceRef device, void *native, uint32_t flags = 0) {
        return {device, flags | TUTTI_EVENT_BORROWED, native};
    }

private:
    Event(DeviceRef device, uint32_t flags, void *native) : Owner(adopt, nullptr) {
        auto options = detail::sized<tutti_event_options>();
        options.flags = flags;
        options.native = native;
        check(tutti_event_create(device.raw(), &options, &raw_));
    }
};

} // namespace tutti
