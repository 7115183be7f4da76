// Parallel loops: for, reduce and scan. Each rethrows the first exception of a body, after the others have
// returned.
#pragma once

#include <tutti/cpp/scheduler.hpp>

#include <algorithm>
#include <atomic>
#include <exception>
#include <forward_list>
#include <iterator>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

namespace tutti {

/// The fields of `tutti_loop_options`.
struct LoopOptions {
    /// Each piece but the last has a multiple of this many indices; or the rows of a tile. 0 leaves it to the
    /// library.
    size_t grain = 0;
    /// The columns of a tile.
    size_t column_grain = 0;
    /// 0 or `TUTTI_LOOP_DETERMINISTIC`.
    uint32_t flags = 0;

    [[nodiscard]] tutti_loop_options raw() const noexcept {
        auto options = detail::sized<tutti_loop_options>();
        options.flags = flags;
        options.grain = grain;
        options.column_grain = column_grain;
        return options;
    }
};

/// Options with which a reduction or a scan gives the same bits on every run, with any number of workers.
[[nodiscard]] inline LoopOptions deterministic(size_t grain = 0) noexcept {
    return {grain, 0, TUTTI_LOOP_DETERMINISTIC};
}

namespace detail {

template <class Begin, class End>
using IndexOf = typename std::enable_if_t<std::is_integral_v<Begin> && std::is_integral_v<End>,
                                          std::common_type<Begin, End>>::type;

template <class T> inline constexpr bool is_index = std::is_integral_v<T> || std::is_enum_v<T>;

/// A range of any integer type, as offsets from its start. It is empty unless it ends after it begins.
template <class Index> class Offsets {
public:
    template <class Begin, class End>
    Offsets(Begin begin, End end) : begin_(static_cast<Index>(begin)), end_(static_cast<Index>(end)) {
        if constexpr (std::is_unsigned_v<Index> && std::is_signed_v<Begin>) {
            if (begin < 0) {
                detail::refuse(TUTTI_INVALID_ARGUMENT, "the range begins below 0, but its end is unsigned");
            }
        } else if constexpr (std::is_unsigned_v<Index> && std::is_signed_v<End>) {
            end_ = end < 0 ? begin_ : end_;
        }
    }

    [[nodiscard]] size_t size() const noexcept {
        return begin_ < end_ ? static_cast<size_t>(end_) - static_cast<size_t>(begin_) : 0;
    }
    Index operator[](size_t offset) const noexcept {
        return static_cast<Index>(static_cast<size_t>(begin_) + offset);
    }

private:
    Index begin_;
    Index end_;
};

/// Carries a loop's first exception across the C calls.
class FirstException {
public:
    /// A C function that calls the `Lambda` behind its first argument.
    template <class Lambda, class... Arguments> static int32_t call(void *lambda, Arguments... arguments) {
        return (*static_cast<Lambda *>(lambda))(arguments...);
    }

    template <class Action> int32_t guard(Action action) {
        TUTTI_TRY {
            action();
            return 0;
        } TUTTI_CATCH {
            std::exception_ptr thrown = caught();
            if (!has_one_.exchange(true)) {
                thrown_ = std::move(thrown);
            }
            return 1;
        }
    }

    void check(tutti_status status) const {
        if (thrown_) {
            std::rethrow_exception(thrown_);
        }
        tutti::check(status);
    }

private:
    std::atomic<bool> has_one_{false};
    std::exception_ptr thrown_;
};

/// Reduces values that the library can copy. `add(begin, end, value)` and `combine(value, next)` change
/// `value`.
template <class Value, class Add, class Combine>
Value reduce_bytes(SchedulerRef scheduler, size_t size, Value value, Add add, Combine combine,
                   const LoopOptions &options) {
    struct Call {
        Add add;
        Combine combine;
        FirstException first{};
    } call{add, combine};
    const auto body = [](void *arg, size_t begin, size_t end, void *sum) {
        auto &own = *static_cast<Call *>(arg);
        return own.first.guard([&] { own.add(begin, end, *static_cast<Value *>(sum)); });
    };
    const auto join = [](void *arg, void *sum, const void *next) {
        auto &own = *static_cast<Call *>(arg);
        return own.first.guard(
            [&] { own.combine(*static_cast<Value *>(sum), *static_cast<const Value *>(next)); });
    };
    const tutti_loop_options raw = options.raw();
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the value may be a pointer.
    const size_t bytes = sizeof(Value);
    call.first.check(tutti_parallel_reduce(scheduler.raw(), 0, size, body, join, &call, &raw,
                                           static_cast<void *>(&value), bytes));
    return value;
}

/// The same for any type. `combine` may move from `next`.
template <class T, class Add, class Combine>
T reduce(SchedulerRef scheduler, size_t size, T identity, Add add, Combine combine,
         const LoopOptions &options) {
    if constexpr (std::is_trivially_copyable_v<T> && alignof(T) <= alignof(std::max_align_t)) {
        const auto join = [combine](T &sum, T next) { combine(sum, next); };
        return reduce_bytes(scheduler, size, identity, add, join, options);
    } else {
        std::mutex mutex;
        std::forward_list<T> values;
        const auto add_to = [&](size_t begin, size_t end, T *&sum) {
            if (sum == nullptr) {
                std::forward_list<T> one(1, identity);
                sum = &one.front();
                const std::lock_guard lock(mutex);
                values.splice_after(values.before_begin(), one);
            }
            add(begin, end, *sum);
        };
        const auto join = [&](T *sum, T *next) { combine(*sum, *next); };
        T *const result = reduce_bytes<T *>(scheduler, size, nullptr, add_to, join, options);
        return std::move(result != nullptr ? *result : identity);
    }
}

} // namespace detail

/// The indices from `begin` up to, but not including, `end`.
struct Range {
    Range() = default;

    /// Integers of any type. It is empty unless it ends after it begins, and cannot begin below 0.
    template <class Begin, class End,
              class = std::enable_if_t<detail::is_index<Begin> && detail::is_index<End>>>
    Range(Begin first, End last) : begin(static_cast<size_t>(first)), end(static_cast<size_t>(last)) {
        if constexpr (std::is_signed_v<Begin>) {
            if (first < 0) {
                detail::refuse(TUTTI_INVALID_ARGUMENT, "a range of rows or columns begins below 0");
            }
        }
        if constexpr (std::is_signed_v<End>) {
            end = last < 0 ? begin : end;
        }
    }

    size_t begin = 0;
    size_t end = 0;
};

/// Calls `body(index)` for each index, or `body(begin, end)` for each piece, from several threads at once.
template <class Begin, class End, class Body, class Index = detail::IndexOf<Begin, End>>
void parallel_for(SchedulerRef scheduler, Begin begin, End end, const Body &body,
                  const LoopOptions &options = {}) {
    const detail::Offsets<Index> indices(begin, end);
    detail::FirstException first;
    auto piece = [&body, &first, indices](size_t from, size_t to) {
        return first.guard([&] {
            if constexpr (std::is_invocable_v<const Body &, Index, Index>) {
                body(indices[from], indices[to]);
            } else {
                for (Index index = indices[from], last = indices[to]; index < last; ++index) {
                    body(Index{index});
                }
            }
        });
    };
    const tutti_loop_options raw = options.raw();
    first.check(tutti_parallel_for(scheduler.raw(), 0, indices.size(),
                                   detail::FirstException::call<decltype(piece), size_t, size_t>, &piece,
                                   &raw));
}

/// Calls `body(row, column)` for each pair of indices, or `body(Range rows, Range columns)` for each tile.
template <class Body>
void parallel_for(SchedulerRef scheduler, Range rows, Range columns, const Body &body,
                  const LoopOptions &options = {}) {
    detail::FirstException first;
    auto tile = [&body, &first](size_t top, size_t bottom, size_t left, size_t right) {
        return first.guard([&] {
            if constexpr (std::is_invocable_v<const Body &, size_t, size_t>) {
                for (size_t row = top; row < bottom; ++row) {
                    for (size_t column = left; column < right; ++column) {
                        body(size_t{row}, size_t{column});
                    }
                }
            } else {
                body(Range{top, bottom}, Range{left, right});
            }
        });
    };
    const tutti_loop_options raw = options.raw();
    first.check(tutti_parallel_for_2d(
        scheduler.raw(), rows.begin, std::max(rows.begin, rows.end), columns.begin,
        std::max(columns.begin, columns.end),
        detail::FirstException::call<decltype(tile), size_t, size_t, size_t, size_t>, &tile, &raw));
}

/// Combines `body(index)` for all indices, in their order. Or `body(begin, end, sum)` adds a piece to `sum`
/// and returns that. `combine(left, right)` must be associative, and `identity` must change nothing.
template <class Begin, class End, class T, class Body, class Combine,
          class Index = detail::IndexOf<Begin, End>>
[[nodiscard]] T parallel_reduce(SchedulerRef scheduler, Begin begin, End end, T identity, const Body &body,
                                const Combine &combine, const LoopOptions &options = {}) {
    const detail::Offsets<Index> indices(begin, end);
    const auto add = [&body, &combine, indices](size_t from, size_t to, T &sum) {
        if constexpr (std::is_invocable_v<const Body &, Index, Index, T>) {
            static_cast<void>(combine);
            sum = body(indices[from], indices[to], std::move(sum));
        } else {
            // The compiler cannot keep `sum` itself in a register.
            T own = std::move(sum);
            for (Index index = indices[from], last = indices[to]; index < last; ++index) {
                own = combine(std::move(own), body(Index{index}));
            }
            sum = std::move(own);
        }
    };
    const auto join = [&combine](T &sum, T &next) { sum = combine(std::move(sum), std::move(next)); };
    return detail::reduce(scheduler, indices.size(), std::move(identity), add, join, options);
}

/// A prefix sum of any kind. `body(begin, end, sum, is_final)` adds a piece to `sum` and returns that. Once
/// for each index `is_final` is true and `sum` covers all indices before the piece: the body then writes its
/// results. Returns the total.
template <class Begin, class End, class T, class Body, class Combine,
          class Index = detail::IndexOf<Begin, End>>
T parallel_scan(SchedulerRef scheduler, Begin begin, End end, T identity, const Body &body,
                const Combine &combine, const LoopOptions &options = {}) {
    constexpr size_t most_blocks = 256;
    const detail::Offsets<Index> indices(begin, end);
    if (indices.size() == 0) {
        return identity;
    }
    const auto whole = [](size_t count, size_t unit) { return (count - 1) / unit + 1; };
    const size_t grain = std::max<size_t>(options.grain, 1);
    const size_t block = grain * whole(whole(indices.size(), grain), most_blocks);
    const size_t blocks = whole(indices.size(), block);
    const auto start = [&](size_t number) {
        return indices[number < blocks ? number * block : indices.size()];
    };

    // First each block's sum, except that those which follow finished ones are finished at once.
    std::vector<std::optional<T>> sums(blocks);
    const auto before = [&](size_t number) -> const T & {
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): that block has been added up.
        return number == 0 ? identity : *sums[number - 1];
    };
    std::atomic<size_t> finished{0};
    const bool may_finish = (options.flags & TUTTI_LOOP_DETERMINISTIC) == 0;
    const auto add_up = [&](size_t from, size_t to) {
        if (may_finish && finished.load(std::memory_order_acquire) == from) {
            sums[to - 1] = body(start(from), start(to), T(before(from)), true);
            finished.store(to, std::memory_order_release);
            return;
        }
        for (size_t number = from; number < to; ++number) {
            sums[number] = body(start(number), start(number + 1), T(identity), false);
        }
    };
    parallel_for(scheduler, size_t{0}, blocks, add_up, {0, 0, options.flags});
    for (size_t number = finished; number < blocks; ++number) {
        sums[number] = combine(T(before(number)), T(before(number + 1)));
    }
    parallel_for(scheduler, finished.load(), blocks, [&](size_t number) {
        static_cast<void>(body(start(number), start(number + 1), T(before(number)), true));
    });
    return before(blocks);
}

/// Writes to `out[i]` the combination of the elements up to and including `first[i]`. `out` may be `first`.
/// Returns the total.
template <class Input, class Output, class T, class Combine,
          class = typename std::iterator_traits<Input>::iterator_category>
T parallel_scan(SchedulerRef scheduler, Input first, Input last, Output out, T identity,
                const Combine &combine, const LoopOptions &options = {}) {
    using Offset = typename std::iterator_traits<Input>::difference_type;
    const auto body = [first, out, &combine](Offset begin, Offset end, T sum, bool is_final) {
        const Input stop = first + end;
        Input next = first + begin;
        if (is_final) {
            for (Output result = out + begin; next != stop; ++next, ++result) {
                sum = combine(std::move(sum), *next);
                *result = sum;
            }
        } else {
            for (; next != stop; ++next) {
                sum = combine(std::move(sum), *next);
            }
        }
        return sum;
    };
    return parallel_scan(scheduler, Offset{0}, last - first, std::move(identity), body, combine, options);
}

} // namespace tutti
