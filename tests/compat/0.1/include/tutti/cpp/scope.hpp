// Scopes: the named buffers and scalars that instructions take their arguments from.
#pragma once

#include <tutti/cpp/elements.hpp>
#include <tutti/cpp/memory.hpp>

#include <type_traits>

namespace tutti {

/// A copyable view of a scope. Its setters can be chained.
class ScopeRef : public Handle<tutti_scope *> {
public:
    using Handle::Handle;

    /// Names all of a `Memory`, a number, which a run converts to its parameter's type, or a struct.
    template <class T> ScopeRef set(CString name, const T &value) const {
        static_assert(!std::is_pointer_v<T> && !std::is_array_v<T>, "give the number of elements too");
        if constexpr (std::is_base_of_v<MemoryRef, T>) {
            check(tutti_scope_set_memory(raw(), name.get(), value.raw()));
        } else if constexpr (std::is_floating_point_v<T>) {
            check(tutti_scope_set_real(raw(), name.get(), static_cast<double>(value)));
        } else if constexpr (std::is_integral_v<T>) {
            const auto whole = static_cast<int64_t>(+value);
            check(std::is_signed_v<T> || whole >= 0
                      ? tutti_scope_set_integer(raw(), name.get(), whole)
                      : tutti_scope_set_value(raw(), name.get(), &value, sizeof value));
        } else {
            detail::require_plain_value<T>();
            check(tutti_scope_set_value(raw(), name.get(), &value, sizeof value));
        }
        return *this;
    }

    /// Names a part of some memory: `set("x", {memory, offset}, bytes)`.
    ScopeRef set(CString name, Location start, size_t bytes) const {
        check(tutti_scope_set_memory_range(raw(), name.get(), start.memory, start.offset, bytes));
        return *this;
    }

    /// Names `count` elements that the device can reach, and that the caller keeps until the runs are over.
    template <class T> ScopeRef set(CString name, const T *elements, size_t count) const {
        check(tutti_scope_set_pointer(raw(), name.get(), elements, detail::bytes_of<T>(count)));
        return *this;
    }
};

/// Owns a scope, which keeps its memory alive.
class Scope : public Owner<ScopeRef, tutti_scope_destroy> {
public:
    using Owner::Owner;

    Scope() : Owner(adopt, detail::output<tutti_scope *>(tutti_scope_create)) {}
};

} // namespace tutti
