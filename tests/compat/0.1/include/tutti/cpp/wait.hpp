// Timeouts, and the two waits of everything that can be waited for.
#pragma once

#include <tutti/cpp/handle.hpp>

#include <chrono>

namespace tutti {

/// Any `std::chrono` duration. Zero or less polls, and one too long to count never expires.
class Timeout {
public:
    /// Never expires.
    constexpr Timeout() noexcept = default;

    template <class Rep, class Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> duration) noexcept {
        const long double ns = std::chrono::duration<long double, std::nano>(duration).count();
        if (!(ns >= static_cast<long double>(TUTTI_FOREVER))) {
            ns_ = ns > 0 ? static_cast<uint64_t>(ns) : 0;
        }
    }

    /// In nanoseconds, as the C API takes it.
    [[nodiscard]] constexpr uint64_t raw() const noexcept { return ns_; }

private:
    uint64_t ns_ = TUTTI_FOREVER;
};

/// The timeout that never expires.
inline constexpr Timeout forever{};

/// A view of a C object that `Wait` waits for.
template <class Raw, tutti_status (*Wait)(Raw, uint64_t)> class Waitable : public Handle<Raw> {
public:
    using Handle<Raw>::Handle;

    /// Throws unless the work has succeeded. A timeout is an `Error` that names what is missing.
    void wait(Timeout timeout = forever) const { check(Wait(this->raw(), timeout.raw())); }

    /// As `wait`, but a timeout gives false.
    [[nodiscard]] bool wait_for(Timeout timeout) const {
        const tutti_status status = Wait(this->raw(), timeout.raw());
        if (status == TUTTI_TIMEOUT) {
            return false;
        }
        check(status);
        return true;
    }
};

} // namespace tutti
