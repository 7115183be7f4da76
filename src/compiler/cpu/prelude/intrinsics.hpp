// Bit and memory intrinsics, atomics, and what the CPU device refuses.

#define TUTTI_BITS(From, name, To) \
    inline To name(From x) { return tutti::bits<To>(x); }
TUTTI_BITS(float, __float_as_int, int)
TUTTI_BITS(float, __float_as_uint, unsigned)
TUTTI_BITS(int, __int_as_float, float)
TUTTI_BITS(unsigned, __uint_as_float, float)
TUTTI_BITS(double, __double_as_longlong, long long)
TUTTI_BITS(long long, __longlong_as_double, double)
inline int __double2hiint(double x) { return int(__double_as_longlong(x) >> 32); }
inline int __double2loint(double x) { return int(__double_as_longlong(x)); }
inline double __hiloint2double(int high, int low) {
    return __longlong_as_double((unsigned long long)high << 32 | unsigned(low));
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x != 0 ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x != 0 ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) {
    x = (x & 0x55555555) << 1 | (x >> 1 & 0x55555555);
    x = (x & 0x33333333) << 2 | (x >> 2 & 0x33333333);
    return __builtin_bswap32((x & 0x0f0f0f0f) << 4 | (x >> 4 & 0x0f0f0f0f));
}
inline unsigned long long __brevll(unsigned long long x) {
    return (unsigned long long)__brev(x) << 32 | __brev(x >> 32);
}
inline int __mul24(int x, int y) {
    return unsigned(int(unsigned(x) << 8) >> 8) * (int(unsigned(y) << 8) >> 8);
}
inline unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
inline int __mulhi(int x, int y) { return (long long)x * y >> 32; }
inline unsigned __umulhi(unsigned x, unsigned y) { return (unsigned long long)x * y >> 32; }
inline long long __mul64hi(long long x, long long y) { return (__int128)x * y >> 64; }
inline unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
    return (unsigned __int128)x * y >> 64;
}
inline unsigned __sad(int x, int y, unsigned z) { return z + (x > y ? unsigned(x) - y : unsigned(y) - x); }
inline unsigned __usad(unsigned x, unsigned y, unsigned z) { return z + (x > y ? x - y : y - x); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << (shift & 31) >> 32;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) >> (shift & 31);
}

template <class T> inline T __ldg(const T *address) { return *address; }
inline void __threadfence_block() { __atomic_signal_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
inline void __threadfence_system() { __threadfence(); }
[[noreturn]] inline void __trap() { tutti::fail("it called __trap()"); }

extern "C" {
int printf(const char *, ...);
void *malloc(size_t) noexcept;
void free(void *) noexcept;
void *memcpy(void *, const void *, size_t) noexcept;
void *memset(void *, int, size_t) noexcept;
}

// The clocks count nanoseconds, which is close to a GPU's cycles. The C library has its own `clock`.
typedef long clock_t;
extern "C" clock_t clock() noexcept;
extern "C" int tutti_read_clock(int, long *) noexcept __asm__("clock_gettime");
inline long long clock64() {
    long time[2];
    tutti_read_clock(1, time);
    return time[0] * 1000000000 + time[1];
}
extern "C" inline clock_t tutti_clock() noexcept { return clock64(); }
#define clock(...) tutti_clock(__VA_ARGS__)

namespace tutti {
/// Replaces `*address` with `change(*address)` atomically, and returns the old value.
template <class T, class Change> inline T update(T *address, Change change) {
    T old, changed;
    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do {
        changed = change(old);
    } while (!__atomic_compare_exchange(address, &old, &changed, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
    return old;
}
} // namespace tutti

// The threads of a block take turns on one core, so the _block forms need no lock.
#define TUTTI_ATOMIC(name, changed, ...)                                          \
    template <class T> inline T name(T *address, tutti::Like<T> value) {          \
        __VA_ARGS__                                                               \
        return tutti::update(address, [value](T old) -> T { return changed; });   \
    }                                                                             \
    template <class T> inline T name##_system(T *address, tutti::Like<T> value) { \
        return name(address, value);                                              \
    }                                                                             \
    template <class T> inline T name##_block(T *address, tutti::Like<T> value) {  \
        const T old = *address;                                                   \
        return *address = changed, old;                                           \
    }
#define TUTTI_FETCH(operation)                 \
    if constexpr (tutti::Traits<T>::kind != 5) \
        return __atomic_fetch_##operation(address, value, __ATOMIC_RELAXED);
TUTTI_ATOMIC(atomicAdd, old + value, TUTTI_FETCH(add))
TUTTI_ATOMIC(atomicSub, old - value, TUTTI_FETCH(sub))
TUTTI_ATOMIC(atomicAnd, (old & value), )
TUTTI_ATOMIC(atomicOr, old | value, )
TUTTI_ATOMIC(atomicXor, old ^ value, )
TUTTI_ATOMIC(atomicExch, value, )
TUTTI_ATOMIC(atomicMin, value < old ? value : old, )
TUTTI_ATOMIC(atomicMax, value > old ? value : old, )
TUTTI_ATOMIC(atomicInc, old >= value ? 0 : old + 1, )
TUTTI_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1, )

#define TUTTI_ATOMIC_CAS(name)                                                                             \
    template <class T> inline T name(T *address, tutti::Like<T> expected, tutti::Like<T> value) {          \
        __atomic_compare_exchange_n(address, &expected, value, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE); \
        return expected;                                                                                   \
    }
TUTTI_ATOMIC_CAS(atomicCAS)
TUTTI_ATOMIC_CAS(atomicCAS_block)
TUTTI_ATOMIC_CAS(atomicCAS_system)

// These fail only where a call survives optimisation, so the other kernels of a file still compile.
#define TUTTI_NO_WARPS TUTTI_REFUSED("the CPU device has no warps; use __shared__ memory and __syncthreads()")
#define TUTTI_SHUFFLE(name) template <class T> TUTTI_NO_WARPS T name(unsigned, T, int = 0, int = 0);
#define TUTTI_VOTE(name) TUTTI_NO_WARPS unsigned name(...);
// clang-format off
TUTTI_SHUFFLE(__shfl_sync) TUTTI_SHUFFLE(__shfl_up_sync) TUTTI_SHUFFLE(__shfl_down_sync)
TUTTI_SHUFFLE(__shfl_xor_sync) TUTTI_SHUFFLE(__reduce_add_sync) TUTTI_SHUFFLE(__reduce_min_sync)
TUTTI_SHUFFLE(__reduce_max_sync) TUTTI_VOTE(__ballot_sync) TUTTI_VOTE(__all_sync) TUTTI_VOTE(__any_sync)
TUTTI_VOTE(__match_any_sync) TUTTI_VOTE(__match_all_sync) TUTTI_VOTE(__activemask) TUTTI_VOTE(__syncwarp)
    // clang-format on

    typedef unsigned long long cudaTextureObject_t,
    cudaSurfaceObject_t;
#define TUTTI_TEXTURE(name)                                     \
    template <class T = int, class... A>                        \
    TUTTI_REFUSED("the CPU device has no textures or surfaces") \
    T name(A...);
// clang-format off
TUTTI_TEXTURE(tex1D) TUTTI_TEXTURE(tex1Dfetch) TUTTI_TEXTURE(tex2D) TUTTI_TEXTURE(tex3D) TUTTI_TEXTURE(texCubemap)
TUTTI_TEXTURE(tex1DLayered) TUTTI_TEXTURE(tex2DLayered) TUTTI_TEXTURE(surf1Dread) TUTTI_TEXTURE(surf2Dread)
TUTTI_TEXTURE(surf3Dread) TUTTI_TEXTURE(surf1Dwrite) TUTTI_TEXTURE(surf2Dwrite) TUTTI_TEXTURE(surf3Dwrite)
    // clang-format on

    namespace tutti {
    TUTTI_REFUSED("inline assembly (asm) does not run on the CPU device") void inline_assembly();
    TUTTI_REFUSED(
        "volatile beside __shared__ memory marks code that needs the threads of a warp to run in step, "
        "which they do not on the CPU device; use __syncthreads(), or if the code does not need that, "
        "define TUTTI_THREADS_ARE_INDEPENDENT")
    void warp_synchronous_volatile();
} // namespace tutti
