// Arrays whose elements and rank the C++ compiler knows, and their tiles.
#pragma once

#include <tutti/cpp/array.hpp>
#include <tutti/cpp/memory.hpp>

#include <algorithm>
#include <functional>
#include <numeric>

namespace tutti {

template <class T, size_t Rank> class Tiling;

/// A view of an array in host memory while the host has it. The destructor releases it.
template <class T, size_t Rank> class AcquiredView : public View<T, Rank> {
    template <class, size_t> friend class TypedArrayRef;

    AcquiredView(Array own, const tutti_shape &shape, tutti_access_mode mode, Timeout timeout)
        : array_(std::move(own)), hold_(array_.acquire_with_gaps<T>(mode, timeout)) {
        this->data = hold_.data();
        std::copy_n(shape.extents, Rank, this->extents);
        std::copy_n(shape.strides, Rank, this->strides);
    }

    Array array_;
    Acquired<T> hold_;

public:
    AcquiredView(AcquiredView &&) noexcept = default;
    ~AcquiredView() = default;

    /// The old hold is released before its array is destroyed.
    AcquiredView &operator=(AcquiredView &&other) noexcept {
        View<T, Rank>::operator=(other);
        hold_ = std::move(other.hold_);
        array_ = std::move(other.array_);
        return *this;
    }
};

/// A copyable reference to a typed array or a tile.
template <class T, size_t Rank = 1> class TypedArrayRef : public ArrayRef {
    static_assert(std::is_trivially_copyable_v<T>, "an array's elements are copied as bytes");

public:
    TypedArrayRef() = default;
    explicit TypedArrayRef(tutti_array *raw) noexcept : ArrayRef(raw) {}

    /// What can be written can be read.
    template <class Same, class = std::enable_if_t<std::is_same_v<const Same, T> && !std::is_const_v<Same>>>
    TypedArrayRef(const TypedArrayRef<Same, Rank> &array) noexcept : ArrayRef(array.raw()) {}
    /// The array would be destroyed as soon as this reference to it was made.
    template <class Same> TypedArrayRef(TypedArray<Same, Rank> &&) = delete;
    template <class Given, class = detail::IfTemporaryOwner<Given>>
    TypedArrayRef &operator=(Given &&) = delete;

    // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): those count bytes.

    /// How many elements there are.
    [[nodiscard]] uint64_t size() const {
        const Indices<Rank> all = extents();
        return std::accumulate(all.values, all.values + Rank, uint64_t{1}, std::multiplies());
    }

    void offset() const = delete;                  // It counts bytes: ask an ArrayRef.
    void slice(uint64_t, uint64_t) const = delete; // It counts bytes: use tile(), or slice an ArrayRef.

    // NOLINTEND(bugprone-derived-method-shadowing-base-method)

    [[nodiscard]] Indices<Rank> extents() const {
        Indices<Rank> all;
        std::copy_n(shape().extents, Rank, all.values);
        return all;
    }

    /// The elements from `starts` on: `a.tile({0, 8}, {4, 4})`.
    [[nodiscard]] TypedArray<T, Rank> tile(Indices<Rank> starts, Indices<Rank> sizes) const {
        return {adopt, make_tile(starts, sizes)};
    }

    [[nodiscard]] TypedArray<T, Rank> row(uint64_t index) const {
        static_assert(Rank == 2, "only a matrix has rows; use tile()");
        return tile({index, 0}, {1, extents()[1]});
    }
    [[nodiscard]] TypedArray<T, Rank> column(uint64_t index) const {
        static_assert(Rank == 2, "only a matrix has columns; use tile()");
        return tile({0, index}, {extents()[0], 1});
    }

    /// All but `border` elements at both ends of each dimension.
    [[nodiscard]] TypedArray<T, Rank> interior(uint64_t border) const {
        Indices<Rank> starts, sizes = extents();
        for (size_t dimension = 0; dimension < Rank; ++dimension) {
            starts[dimension] = border;
            sizes[dimension] -= std::min(sizes[dimension], 2 * border);
        }
        return tile(starts, sizes);
    }

    /// Cuts it into tiles of these extents, of which the last in each dimension may be smaller. With a
    /// `halo`, they are the tiles of `interior(halo)`, each with that many more elements all round.
    [[nodiscard]] Tiling<T, Rank> tiles(Indices<Rank> sizes, uint64_t halo = 0) const {
        return {*this, sizes, halo};
    }

    // These are `acquire` with the modes in, inout and out.

    [[nodiscard]] AcquiredView<const T, Rank> read(Timeout timeout = forever) const {
        return acquire_view<const T>(TUTTI_ACCESS_IN, timeout);
    }
    [[nodiscard]] AcquiredView<T, Rank> modify(Timeout timeout = forever) const {
        static_assert(!std::is_const_v<T>, "an array of const elements can only be read");
        return acquire_view<T>(TUTTI_ACCESS_INOUT, timeout);
    }
    [[nodiscard]] AcquiredView<T, Rank> overwrite(Timeout timeout = forever) const {
        static_assert(!std::is_const_v<T>, "an array of const elements can only be read");
        return acquire_view<T>(TUTTI_ACCESS_OUT, timeout);
    }

    /// Gives the whole array the operator for `reduce_custom`: `T combine(const T &, const T &)`.
    template <class Combine> void set_reduction(const T &identity, Combine combine) const {
        auto reduction = detail::sized<tutti_reduction>();
        reduction.element_size = sizeof(T);
        reduction.identity = &identity;
        reduction.combine = [](void *arg, void *into, const void *from, size_t count) -> int32_t {
            TUTTI_TRY {
                T *const results = static_cast<T *>(into);
                for (size_t i = 0; i < count; ++i) {
                    results[i] =
                        (*static_cast<const Combine *>(arg))(results[i], static_cast<const T *>(from)[i]);
                }
                return 0;
            } TUTTI_CATCH {
                detail::caught();
                return 1;
            }
        };
        auto owned = std::make_unique<Combine>(std::move(combine));
        reduction.arg = owned.get();
        reduction.drop = detail::drop<Combine>;
        check(tutti_array_set_reduction(raw(), &reduction));
        static_cast<void>(owned.release()); // NOLINT(bugprone-unused-return-value)
    }

private:
    [[nodiscard]] tutti_array *make_tile(Indices<Rank> starts, Indices<Rank> sizes) const {
        return detail::output<tutti_array *>(tutti_array_tile, raw(), uint32_t{Rank}, starts.values,
                                             sizes.values);
    }

    /// It has a tile of its own, so it may outlast this one.
    template <class Element>
    AcquiredView<Element, Rank> acquire_view(tutti_access_mode mode, Timeout timeout) const {
        tutti_shape own = shape();
        if (own.element_size != sizeof(T)) {
            const bool is_of_bytes = own.rank == 1 && own.element_size == 1 && own.strides[0] == 1 &&
                                     own.element_kind == TUTTI_ELEMENT_OTHER;
            if (!is_of_bytes || own.extents[0] % sizeof(T) != 0) {
                detail::refuse(TUTTI_INVALID_ARGUMENT,
                               "there is no view with an element size of " + std::to_string(sizeof(T)) +
                                   ": the array has " + std::to_string(ArrayRef::size()) +
                                   " bytes and an element size of " + std::to_string(own.element_size));
            }
            own.extents[0] /= sizeof(T);
        }
        return {Array(adopt, make_tile({}, extents())), own, mode, timeout};
    }
};

/// Holds a typed array or a tile, as `Array` does. An array of `const` elements can only be read.
template <class T, size_t Rank = 1> class TypedArray : public detail::ArrayOwner<TypedArrayRef<T, Rank>> {
    using Base = detail::ArrayOwner<TypedArrayRef<T, Rank>>;
    using Values = std::vector<std::remove_const_t<T>>;
    using Given = std::conditional_t<std::is_const_v<T>, const Values, Values>;

public:
    TypedArray(Adopt, tutti_array *raw) noexcept : Base(adopt, raw) {}

    /// Registers the caller's memory, which has its first contents. `flags` are any of `TUTTI_ARRAY_*`.
    TypedArray(CString name, T *data, const Shape<Rank> &shape, uint32_t flags = 0)
        : Base(adopt, create(tutti_array_register_shaped, name, shape, flags,
                             const_cast<std::remove_const_t<T> *>(data))) {}

    /// The same for a vector, which must not be resized meanwhile.
    TypedArray(CString name, Given &values, const Shape<Rank> &shape, uint32_t flags = 0)
        : TypedArray(name, checked(values, shape), shape, flags) {}
    TypedArray(CString name, Given &values) : TypedArray(name, values.data(), Shape<Rank>(values.size())) {}
    /// The vector would be destroyed before its tasks ran.
    template <class... Rest> TypedArray(CString name, Values &&values, const Rest &...) = delete;
    TypedArray(CString name, Values &&values, const Shape<Rank> &shape, uint32_t flags = 0) = delete;

    /// Fresh memory, which must be written before it is read.
    static TypedArray allocate(CString name, const Shape<Rank> &shape, uint32_t flags = 0) {
        return {adopt, create(tutti_array_allocate_shaped, name, shape, flags)};
    }

    /// Memory of a device, which has its first contents and gets its last.
    static TypedArray adopt_memory(CString name, Handle<tutti_scheduler *> scheduler, MemoryRef memory,
                                   const Shape<Rank> &shape, uint32_t flags = 0) {
        return {adopt, create(tutti_array_adopt, name, shape, flags, scheduler.raw(), memory.raw())};
    }

private:
    template <class Call, class... Inputs>
    static tutti_array *create(Call call, CString name, const Shape<Rank> &shape, uint32_t flags,
                               Inputs... inputs) {
        const tutti_shape given = shape.template raw<T>();
        const tutti_array_options options =
            detail::array_options(name, flags | (std::is_const_v<T> ? TUTTI_ARRAY_READ_ONLY : 0));
        return detail::output<tutti_array *>(call, inputs..., &given, &options);
    }

    static T *checked(Given &values, const Shape<Rank> &shape) {
        const tutti_shape given = shape.template raw<T>();
        // Registering refuses a bad shape, with the array's name.
        uint64_t bytes = 0;
        const uint64_t needed = tutti_shape_get_size(&given, &bytes) == TUTTI_OK ? bytes / sizeof(T) : 0;
        if (needed > values.size()) {
            detail::refuse(TUTTI_INVALID_ARGUMENT, "the shape spans " + std::to_string(needed) +
                                                       " elements, but the vector has " +
                                                       std::to_string(values.size()));
        }
        return values.data();
    }
};

template <class T> TypedArray(CString, std::vector<T> &) -> TypedArray<T>;
template <class T> TypedArray(CString, const std::vector<T> &) -> TypedArray<const T>;

/// Owns the tiles of an array, from `TypedArrayRef::tiles`. Using one costs less than making it anew.
template <class T, size_t Rank = 1> class Tiling {
public:
    /// How many tiles there are along each dimension: none once it has been moved from.
    [[nodiscard]] Indices<Rank> counts() const noexcept { return tiles_.empty() ? Indices<Rank>() : counts_; }

    template <class... Index, class = detail::IfIndices<Rank, Index...>>
    [[nodiscard]] TypedArrayRef<T, Rank> tile(Index... indices) const & {
        return tiles_[number({indices...})];
    }
    /// The tile would be destroyed with this.
    template <class... Index> void tile(Index... indices) const && = delete;

private:
    friend class TypedArrayRef<T, Rank>;

    Tiling(TypedArrayRef<T, Rank> array, Indices<Rank> sizes, uint64_t halo) {
        const Indices<Rank> inner = array.interior(halo).extents();
        size_t total = 1;
        for (size_t dimension = 0; dimension < Rank; ++dimension) {
            if (sizes[dimension] == 0) {
                detail::refuse(TUTTI_INVALID_ARGUMENT, "tiles cannot have an extent of 0");
            }
            counts_[dimension] = inner[dimension] == 0 ? 0 : (inner[dimension] - 1) / sizes[dimension] + 1;
            total *= counts_[dimension];
        }
        tiles_.reserve(total);
        while (tiles_.size() < total) {
            Indices<Rank> starts, extents;
            for (size_t dimension = Rank, rest = tiles_.size(); dimension-- > 0; rest /= counts_[dimension]) {
                starts[dimension] = rest % counts_[dimension] * sizes[dimension];
                extents[dimension] =
                    std::min(sizes[dimension], inner[dimension] - starts[dimension]) + 2 * halo;
            }
            tiles_.push_back(array.tile(starts, extents));
        }
    }

    [[nodiscard]] size_t number(Indices<Rank> indices) const {
        size_t found = 0;
        for (size_t dimension = 0; dimension < Rank; ++dimension) {
            if (tiles_.empty() || indices[dimension] >= counts_[dimension]) {
                refuse(indices[dimension], dimension);
            }
            found = found * counts_[dimension] + indices[dimension];
        }
        return found;
    }

    [[noreturn]] void refuse(uint64_t index, size_t dimension) const {
        detail::refuse(TUTTI_INVALID_ARGUMENT, "tile " + std::to_string(static_cast<int64_t>(index)) +
                                                   " is out of range in dimension " +
                                                   std::to_string(dimension) + ", which has " +
                                                   std::to_string(counts()[dimension]) + " tiles");
    }

    Indices<Rank> counts_;
    std::vector<TypedArray<T, Rank>> tiles_;
};

} // namespace tutti
