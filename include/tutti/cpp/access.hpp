// References to arrays.
#pragma once

#include <tutti/cpp/device.hpp>
#include <tutti/cpp/wait.hpp>

#include <type_traits>

namespace tutti {

class Array;
class Task;
template <class T, size_t Rank> class TypedArray;

namespace detail {

template <class Ref> class ArrayOwner;

} // namespace detail

/// The elements of a managed array while the host has it. The destructor releases it, so keep the array
/// longer, unless that is a temporary.
template <class T> class Acquired : public Owner<Handle<tutti_array *>, tutti_array_release> {
public:
    Acquired(Acquired &&) noexcept = default;
    Acquired &operator=(Acquired &&) noexcept = default;
    ~Acquired() {
        if (raw() != nullptr) {
            static_cast<void>(tutti_array_release(disown()));
        }
    }

    [[nodiscard]] T *data() const noexcept { return data_; }
    [[nodiscard]] size_t size() const noexcept { return size_; }
    [[nodiscard]] T *begin() const noexcept { return data_; }
    [[nodiscard]] T *end() const noexcept { return data_ + size_; }
    T &operator[](size_t index) const noexcept { return data_[index]; }

private:
    friend class ArrayRef;
    template <class> friend class detail::ArrayOwner;

    Acquired(tutti_array *array, void *data, uint64_t bytes) noexcept
        : Owner(adopt, array), data_(static_cast<T *>(data)), size_(bytes / sizeof(T)) {}

    T *data_;
    size_t size_;
    /// The array, if it was a temporary. It goes after the release.
    Owner<Handle<tutti_array *>, tutti_array_destroy> kept_{adopt, nullptr};
};

/// A copyable reference to an array or a slice.
class ArrayRef : public Handle<tutti_array *> {
public:
    using Handle::Handle;

    /// The array would be destroyed as soon as this reference to it was made.
    ArrayRef(Array &&) = delete;
    template <class T, size_t Rank> ArrayRef(TypedArray<T, Rank> &&) = delete;
    template <class Given, class = detail::IfTemporaryOwner<Given>,
              class = std::enable_if_t<std::is_base_of_v<ArrayRef, Given>>>
    [[deprecated("the array is destroyed at once; keep its owner in a variable")]] ArrayRef &
    operator=(Given &&owner) noexcept {
        raw_ = owner.raw();
        return *this;
    }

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

    /// Of a managed array, in host memory.
    [[nodiscard]] tutti_shape shape() const {
        return detail::described<tutti_shape>(tutti_array_get_shape, raw());
    }

    /// An array that is part of this one.
    [[nodiscard]] Array slice(uint64_t offset_bytes, uint64_t bytes) const;

    /// Waits for the tasks that use a managed array, and holds later ones back while the result lasts.
    /// `acquire<const T>()` reads, and `acquire<T>()` reads and writes. It throws if there are gaps between
    /// the elements.
    template <class T>
    [[nodiscard]] Acquired<T> acquire(tutti_access_mode mode = std::is_const_v<T> ? TUTTI_ACCESS_IN
                                                                                  : TUTTI_ACCESS_INOUT,
                                      Timeout timeout = forever) const {
        refuse_gaps();
        return acquire_with_gaps<T>(mode, timeout);
    }

    /// Gives registered memory back with its final contents, and throws if a writer of those has failed.
    void unregister(Timeout timeout = forever) const { check(tutti_array_unregister(raw(), timeout.raw())); }

    // These spawn a task, which nobody has to wait for.

    Task prefetch(Handle<tutti_scheduler *> scheduler, DeviceRef device) const;
    Task write_back(Handle<tutti_scheduler *> scheduler) const;
    Task discard(Handle<tutti_scheduler *> scheduler) const;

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

private:
    template <class, size_t> friend class AcquiredView;

    template <class T>
    [[nodiscard]] Acquired<T> acquire_with_gaps(tutti_access_mode mode, Timeout timeout) const {
        const uint64_t bytes = size();
        return {raw(), detail::output<void *>(tutti_array_acquire, raw(), mode, timeout.raw()), bytes};
    }

    void refuse_gaps() const {
        auto own = detail::sized<tutti_shape>();
        // A token has no shape, and no gaps.
        if (tutti_array_get_shape(raw(), &own) != TUTTI_OK) {
            return;
        }
        uint64_t bytes = own.element_size;
        for (uint32_t dimension = 0; dimension < own.rank; ++dimension) {
            bytes *= own.extents[dimension];
        }
        if (bytes != size()) {
            detail::refuse(TUTTI_INVALID_ARGUMENT,
                           "cannot acquire elements with gaps between them as one range; "
                           "use read(), modify() or overwrite()");
        }
    }
};

namespace detail {

template <class Ref> class ArrayOwner : public Owner<Ref, tutti_array_destroy> {
    template <class T>
    static constexpr tutti_access_mode usual_mode = std::is_const_v<T> ? TUTTI_ACCESS_IN : TUTTI_ACCESS_INOUT;

public:
    using Owner<Ref, tutti_array_destroy>::Owner;

    // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a reference owns nothing to keep.

    template <class T>
    [[nodiscard]] Acquired<T> acquire(tutti_access_mode mode = usual_mode<T>,
                                      Timeout timeout = forever) const & {
        return ArrayRef::acquire<T>(mode, timeout);
    }
    /// The result keeps a temporary, such as `a.slice(0, 8)`.
    template <class T>
    [[nodiscard]] Acquired<T> acquire(tutti_access_mode mode = usual_mode<T>, Timeout timeout = forever) && {
        Acquired<T> result = ArrayRef::acquire<T>(mode, timeout);
        result.kept_ = {adopt, this->disown()};
        return result;
    }

    // NOLINTEND(bugprone-derived-method-shadowing-base-method)
};

} // namespace detail

} // namespace tutti
