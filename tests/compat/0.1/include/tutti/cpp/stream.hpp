// Streams.
#pragma once

#include <tutti/cpp/elements.hpp>
#include <tutti/cpp/event.hpp>
#include <tutti/cpp/kernel.hpp>

namespace tutti {

namespace detail {

template <class Body> int32_t call_stream_callback(void *arg, tutti_status status) noexcept {
    int32_t code = 0;
    try {
        Body &body = *static_cast<Body *>(arg);
        if constexpr (std::is_invocable_v<Body &, tutti_status>) {
            static_assert(std::is_void_v<decltype(body(status))>,
                          "a callback returns nothing, and throws to fail");
            body(status);
        } else if (status == TUTTI_OK) {
            static_assert(std::is_void_v<decltype(body())>, "a callback returns nothing, and throws to fail");
            body();
        }
    } catch (...) {
        code = fail_stream_with_current_exception();
    }
    drop<Body>(arg);
    return code;
}

} // namespace detail

/// A copyable view of a stream. Its waits are for the work so far, and throw if the stream has failed.
class StreamRef : public Waitable<tutti_stream *, tutti_stream_synchronize> {
public:
    using Waitable::Waitable;

    /// `stream.launch(kernel, {grid, block}, arguments...)`. Each argument is copied as it is, with no
    /// conversion to its parameter's type, except that a `Memory` stands for its address.
    template <class... Arguments>
    void launch(KernelRef kernel, const Geometry &geometry, const Arguments &...arguments) const {
        const tutti_geometry shape = geometry.raw();
        const tutti_argument all[] = {detail::argument(arguments)..., {}};
        check(tutti_stream_launch(raw(), kernel.raw(), &shape, all, sizeof...(arguments)));
    }

    void copy(Location to, Location from, size_t bytes) const {
        check(tutti_stream_copy(raw(), to.memory, to.offset, from.memory, from.offset, bytes));
    }
    void copy(Location to, const void *from, size_t bytes) const {
        check(tutti_stream_copy_from_host(raw(), to.memory, to.offset, from, bytes));
    }
    void copy(void *to, Location from, size_t bytes) const {
        check(tutti_stream_copy_to_host(raw(), to, from.memory, from.offset, bytes));
    }

    /// Sets `count` elements to a value of 1, 2 or 4 bytes.
    template <class T> void fill(Location to, T value, size_t count) const {
        check(tutti_stream_fill(raw(), to.memory, to.offset, detail::pattern_of<4>(value), sizeof value,
                                detail::bytes_of<T>(count)));
    }

    /// Has a worker call `body` after the work so far. `body(tutti_status)` is always called, and `body()`
    /// only if the stream has not failed. What it throws fails the stream.
    template <class Callable> void add_callback(Callable &&callable) const {
        using Body = std::decay_t<Callable>;
        Body *body = new Body(std::forward<Callable>(callable));
        try {
            check(tutti_stream_add_callback(raw(), detail::call_stream_callback<Body>,
                                            static_cast<void *>(body)));
        } catch (...) {
            delete body;
            throw;
        }
    }

    void record_event(EventRef event) const { check(tutti_stream_record_event(raw(), event.raw())); }
    void wait_event(EventRef event) const { check(tutti_stream_wait_event(raw(), event.raw())); }

    /// Later work waits for the device work of a task that has run ahead.
    void wait_task(Handle<tutti_task> task) const { check(tutti_stream_wait_task(raw(), task.raw())); }

    /// A new event that stands for the work so far. `flags` may be `TUTTI_EVENT_TIMING`.
    [[nodiscard]] Event record(uint32_t flags = 0) const {
        Event event(device(), flags);
        record_event(event);
        return event;
    }

    [[nodiscard]] DeviceRef device() const {
        return DeviceRef(detail::output<tutti_device *>(tutti_stream_get_device, raw()));
    }

    /// `Native` is `CUstream` or `cudaStream_t`. Ask again after adding a callback.
    template <class Native> [[nodiscard]] Native native() const {
        return static_cast<Native>(detail::output<void *>(tutti_stream_get_native, raw()));
    }
};

/// Owns a stream. The destructor does not wait, and the stream's work still runs.
class Stream : public Owner<StreamRef, tutti_stream_destroy> {
public:
    using Owner::Owner;

    /// Its callbacks, and all the work of a CPU or simulated device, run on the workers of `scheduler`.
    Stream(Handle<tutti_scheduler *> scheduler, DeviceRef device) : Stream(scheduler, device, 0, nullptr) {}

    /// Stands for a `CUstream` or `cudaStream_t` that stays the caller's. Null is the default stream.
    static Stream borrow(Handle<tutti_scheduler *> scheduler, DeviceRef device, void *native) {
        return {scheduler, device, TUTTI_STREAM_BORROWED, native};
    }

private:
    Stream(Handle<tutti_scheduler *> scheduler, DeviceRef device, uint32_t flags, void *native)
        : Owner(adopt, nullptr) {
        auto options = detail::sized<tutti_stream_options>();
        options.flags = flags;
        options.native = native;
        check(tutti_stream_create(scheduler.raw(), device.raw(), &options, &raw_));
    }
};

} // namespace tutti
