// Views and owners of the C API's objects.
#pragma once

#include <tutti/cpp/error.hpp>

#include <utility>
#include <vector>

namespace tutti {

/// A copyable view of a C object. An empty one is refused by every call.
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

/// The move-only owner of a C object. `View` is a `Handle`, or a class derived from one.
template <class View, tutti_status (*Destroy)(typename View::Raw)> class Owner : public View {
public:
    using Raw = typename View::Raw;

    Owner(Adopt, Raw raw) noexcept : View(raw) {}
    Owner(Owner &&other) noexcept : View(other.disown()) {}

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

/// Makes a C call that ends in `out, capacity, out_count`, until there is room for all that it lists.
template <class View, class Call, class... Inputs> std::vector<View> listed(Call call, Inputs... inputs) {
    static_assert(std::is_standard_layout_v<View> && sizeof(View) == sizeof(typename View::Raw));
    std::vector<View> views;
    size_t count = 0;
    do {
        views.resize(count);
        check(call(inputs..., reinterpret_cast<typename View::Raw *>(views.data()), views.size(), &count));
    } while (count > views.size());
    views.resize(count);
    return views;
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
