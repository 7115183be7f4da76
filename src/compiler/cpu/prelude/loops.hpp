// Threads as the iterations of loops. If a barrier is still reachable, compiling fails and fibers take over.

TUTTI_REFUSED("a barrier needs fibers") void __syncthreads();
TUTTI_REFUSED("a barrier needs fibers") int __syncthreads_count(int);
TUTTI_REFUSED("a barrier needs fibers") int __syncthreads_and(int);
TUTTI_REFUSED("a barrier needs fibers") int __syncthreads_or(int);

namespace tutti {

template <class Call> inline void run_blocks(const Launch &launch, const Call &call) {
#if TUTTI_PHASES
    each_block(launch, call);
#else
    each_block(launch, [&] { each_thread([&](int) { call(); }); });
#endif
}

template <class T, size_t N> struct Unqualified<const T[N]> : Identity<T[N]> {};

/// A variable that lives across a barrier: one value for each thread.
template <class T> struct Private {
    using Value = typename Unqualified<T>::Type;
    static_assert(sizeof(T) <= 1024 && __is_trivial(Value), "this variable needs fibers");

    alignas(64) Value values[1024];

    void keep(int rank, const Value &value) {
        if constexpr (Traits<Value>::kind != 0) {
            values[rank] = value;
        } else {
            __builtin_memcpy(&values[rank], &value, sizeof(T));
        }
    }
};

/// The first values of a loop's counter over all threads.
template <class T> struct Span {
    static_assert(Traits<T>::kind == 3 || Traits<T>::kind == 4, "only integers count in step");

    T least = T(~0ULL >> (65 - 8 * sizeof(T))), most = 0;

    void add(T value) {
        least = value < least ? value : least;
        most = value > most ? value : most;
    }
};

} // namespace tutti
