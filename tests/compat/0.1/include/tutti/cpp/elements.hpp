// Typed elements as the C API takes them: in bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace tutti::detail {

/// The size of `count` elements. One that would overflow becomes one that no memory has.
template <class T> constexpr size_t bytes_of(size_t count) noexcept {
    constexpr size_t most = SIZE_MAX / sizeof(T);
    return (count < most ? count : most) * sizeof(T);
}

/// The pattern that fills memory with `value`, in a fill that takes patterns of up to `MaxSize` bytes.
template <size_t MaxSize, class T> uint64_t pattern_of(const T &value) noexcept {
    constexpr size_t size = sizeof(T);
    static_assert(std::is_trivially_copyable_v<T> && size <= MaxSize && (size & (size - 1)) == 0,
                  "an element of a fill has 1, 2 or 4 bytes, or for a copy engine 8");
    using Wide = std::conditional_t<size == 4, uint32_t, uint64_t>;
    std::conditional_t<size == 1, uint8_t, std::conditional_t<size == 2, uint16_t, Wide>> pattern = 0;
    std::memcpy(&pattern, &value, size);
    return pattern;
}

} // namespace tutti::detail
