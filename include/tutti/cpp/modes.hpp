// The uses that tasks make of arrays.
#pragma once

#include <tutti/cpp/access.hpp>
#include <tutti/cpp/shape.hpp>

#include <initializer_list>
#include <memory>

namespace tutti {

template <class T, size_t Rank> class TypedArrayRef;

/// A task's use of an array, on its device in `slot`.
using Access = tutti_access;

/// The use of a typed array, for which a body takes a `View<T, Rank>`.
template <class T, size_t Rank> struct TypedAccess : Access {};

namespace detail {

/// The use of a temporary array, such as `in(a.slice(0, 8))`, which it keeps alive. `Use` is an `Access` or a
/// `TypedAccess`.
template <class Use> struct KeptAccess {
    Use access;
    std::shared_ptr<tutti_array> array;
};

template <bool Writes, class T, size_t Rank>
TypedAccess<std::conditional_t<Writes, T, const T>, Rank> access_type(const TypedArrayRef<T, Rank> *);
template <bool Writes> Access access_type(const ArrayRef *);

template <class Ref> std::true_type is_owner(Owner<Ref, tutti_array_destroy> *);
std::false_type is_owner(const void *);

/// `Given` is as a forwarding reference deduces it.
template <class Given>
inline constexpr bool is_temporary =
    !std::is_reference_v<Given> &&
    decltype(is_owner(std::declval<std::remove_reference_t<Given> *>()))::value;

template <class Given>
inline constexpr bool is_typed =
    !std::is_same_v<decltype(access_type<true>(std::declval<std::remove_reference_t<Given> *>())), Access>;

template <class Given> using IfArray = std::enable_if_t<std::is_base_of_v<ArrayRef, std::decay_t<Given>>>;
template <class Given, class = IfArray<Given>>
using IfTypedOrTemporary = std::enable_if_t<is_typed<Given> || is_temporary<Given>>;

template <class Use> inline constexpr bool has_const_elements = false;
template <class T, size_t Rank> inline constexpr bool has_const_elements<TypedAccess<const T, Rank>> = true;

template <class Use> inline constexpr bool has_numbers = true;
template <class T, size_t Rank>
inline constexpr bool has_numbers<TypedAccess<T, Rank>> = element_kind<T>() != TUTTI_ELEMENT_OTHER;

template <tutti_access_mode Mode, class Given> auto use(Given &&array, uint32_t slot) {
    constexpr bool writes = Mode != TUTTI_ACCESS_IN && Mode != TUTTI_ACCESS_IN_MAY_FAIL;
    using Use = decltype(access_type<writes>(&array));
    static_assert(!writes || !has_const_elements<Use>, "an array of const elements can only be read");
    static_assert(has_numbers<Use> || Mode < TUTTI_ACCESS_REDUCE_SUM || Mode > TUTTI_ACCESS_REDUCE_MAX,
                  "only numbers have a sum, a minimum and a maximum; see set_reduction and reduce_custom");
    const Use access{Access{array.raw(), Mode, slot}};
    if constexpr (is_temporary<Given>) {
        return KeptAccess<Use>{access, {array.disown(), tutti_array_destroy}};
    } else {
        return access;
    }
}

/// A list in braces of which some are `KeptAccess`.
struct KeptAccesses {
    struct Item : KeptAccess<Access> {
        Item(Access plain) noexcept : KeptAccess{plain, {}} {}
        template <class Use>
        Item(const KeptAccess<Use> &kept) noexcept : KeptAccess{kept.access, kept.array} {}
    };

    KeptAccesses(std::initializer_list<Item> list) : items(list) {}

    std::vector<Item> items;
};

} // namespace detail

// Each of these takes any array, also a temporary one. A body gets `const` elements where it only reads.

/// The task reads the array.
[[nodiscard]] inline Access in(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_IN, slot};
}
template <class Given, class = detail::IfTypedOrTemporary<Given>>
[[nodiscard]] auto in(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_IN>(std::forward<Given>(array), slot);
}

/// The task writes all of it, and reads none of what it held.
[[nodiscard]] inline Access out(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_OUT, slot};
}
template <class Given, class = detail::IfTypedOrTemporary<Given>>
[[nodiscard]] auto out(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_OUT>(std::forward<Given>(array), slot);
}

/// The task reads and writes it.
[[nodiscard]] inline Access inout(ArrayRef array, uint32_t slot = 0) {
    return {array.raw(), TUTTI_ACCESS_INOUT, slot};
}
template <class Given, class = detail::IfTypedOrTemporary<Given>>
[[nodiscard]] auto inout(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_INOUT>(std::forward<Given>(array), slot);
}

/// The task reads it, and later writers run whatever becomes of the task.
template <class Given, class = detail::IfArray<Given>>
[[nodiscard]] auto in_may_fail(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_IN_MAY_FAIL>(std::forward<Given>(array), slot);
}

/// The task reads and writes it alone, before or after the neighbours that do the same.
template <class Given, class = detail::IfArray<Given>>
[[nodiscard]] auto commute(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_COMMUTE>(std::forward<Given>(array), slot);
}

/// The task gets memory of its own with the array's extents.
template <class Given, class = detail::IfArray<Given>>
[[nodiscard]] auto scratch(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_SCRATCH>(std::forward<Given>(array), slot);
}

/// The task adds to a private copy, and the copies are added to the array before its next use.
template <class Given, class = detail::IfArray<Given>>
[[nodiscard]] auto reduce_sum(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_REDUCE_SUM>(std::forward<Given>(array), slot);
}
template <class Given, class = detail::IfArray<Given>>
[[nodiscard]] auto reduce_min(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_REDUCE_MIN>(std::forward<Given>(array), slot);
}
template <class Given, class = detail::IfArray<Given>>
[[nodiscard]] auto reduce_max(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_REDUCE_MAX>(std::forward<Given>(array), slot);
}
/// The same with the operator from `set_reduction`.
template <class Given, class = detail::IfArray<Given>>
[[nodiscard]] auto reduce_custom(Given &&array, uint32_t slot = 0) {
    return detail::use<TUTTI_ACCESS_REDUCE_CUSTOM>(std::forward<Given>(array), slot);
}

} // namespace tutti
