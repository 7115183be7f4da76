// References to the objects of the C API, and their owners.
#pragma once

#include <tutti/cpp/error.hpp>

#include <type_traits>
#include <utility>
#include <vector>

namespace tutti {

/// A copyable reference to a C object. An empty one is refused by every call.
template <class RawType> class Handle {
public:
    using Raw = RawType;

    Handle() = default;
    explicit Handle(Raw raw) noexcept : raw_(raw) {}

    [[nodiscard]] Raw raw() const noexcept { return raw_; }
    explicit operator bool() const noexcept { return raw_ != Raw{}; }

    friend bool operator==(const Handle &a, const Handle &b) noexcept { return a.raw_ == b.raw_; }
    friend bool operator!=(const Handle &a, const Handle &b) noexcept { return a.raw_ != b.raw_; }

protected:
    Raw raw_{};
};

/// Selects the constructor that takes over a C object: `Barrier barrier(adopt, raw)`.
inline constexpr struct Adopt {
} adopt;

/// The move-only owner of a C object. `Ref` is a `Handle`, or a class derived from one.
template <class Ref, tutti_status (*Destroy)(typename Ref::Raw)> class Owner : public Ref {
public:
    using Raw = typename Ref::Raw;

    Owner(Adopt, Raw raw) noexcept : Ref(raw) {}
    Owner(Owner &&other) noexcept : Ref(other.disown()) {}

    Owner &operator=(Owner &&other) noexcept {
        if (this != &other) {
            try_destroy();
            this->raw_ = other.disown();
        }
        return *this;
    }

    ~Owner() { try_destroy(); }

    /// Destroys the object now. Unlike the destructor it throws if that is refused, and keeps the object.
    void destroy() {
        check(try_destroy());
        this->raw_ = Raw{};
    }

    /// Hands the object over to the caller.
    [[nodiscard]] Raw disown() noexcept { return std::exchange(this->raw_, Raw{}); }

private:
    // The handle stays in place during the call, for tasks that use this owner while it waits for them.
    tutti_status try_destroy() noexcept { return this->raw_ != Raw{} ? Destroy(this->raw_) : TUTTI_OK; }
};

namespace detail {

/// `Given` is as a forwarding reference deduces it.
template <class Given>
using IfTemporaryOwner =
    std::enable_if_t<!std::is_reference_v<Given>, decltype(std::declval<Given>().disown())>;

/// Makes a C call that ends in `out, capacity, out_count`, until there is room for all that it lists.
template <class Ref, class Call, class... Inputs> std::vector<Ref> listed(Call call, Inputs... inputs) {
    static_assert(std::is_standard_layout_v<Ref> && sizeof(Ref) == sizeof(typename Ref::Raw));
    std::vector<Ref> refs;
    size_t count = 0;
    do {
        refs.resize(count);
        check(call(inputs..., reinterpret_cast<typename Ref::Raw *>(refs.data()), refs.size(), &count));
    } while (count > refs.size());
    refs.resize(count);
    return refs;
}

} // namespace detail

/// A parameter that takes a C string, which may be null, or a `std::string`.
class CString {
public:
    CString(const char *text = nullptr) noexcept : text_(text) {}
    CString(const std::string &text) noexcept : text_(text.c_str()) {}

    [[nodiscard]] const char *get() const noexcept { return text_; }

private:
    const char *text_;
};

} // namespace tutti
