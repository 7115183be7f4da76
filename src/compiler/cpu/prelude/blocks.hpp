// Running a range of blocks. library.rs has the other side of `Launch` and `Parameter`.

/// `blockIdx.x * blockDim.x + threadIdx.x`. As a signed loop counter, it lets GCC move a test such as `i < n`
/// into the bounds of the loop.
static __thread int tutti_global_x;

namespace tutti {

struct Launch {
    uint3 grid, block, first;
    /// How many blocks to run, along x.
    unsigned count;
    const void *const *arguments;
    void *dynamic_shared;
    char *stacks;
    size_t stack_bytes;
};

struct Parameter {
    unsigned size, kind;
};

/// Always the same for one thread.
static __thread void *dynamic_shared;
static __thread const char *failure;
static __thread void *escape;

extern "C" __attribute__((returns_twice)) int tutti_mark(void *) noexcept __asm__("_setjmp");
extern "C" [[noreturn]] void tutti_jump(void *, int) noexcept __asm__("_longjmp");

inline void fail(const char *message) {
    failure = message;
    tutti_jump(escape, 1);
}

template <class Array> struct Dynamic;
template <class T> struct Dynamic<T[]> {
    static T *get() { return static_cast<T *>(dynamic_shared); }
};

/// Calls `body(rank)` for each thread of the block.
template <class Body> TUTTI_INLINE inline void each_thread(const Body &body) {
    // The masks change no value. They show the optimiser that indices do not wrap.
    const int width = ((blockDim.x - 1) & 1023) + 1;
    const unsigned height = ((blockDim.y - 1) & 1023) + 1, depth = blockDim.z;
    int rank = 0;
    for (unsigned z = 0; z < depth; z++) {
        threadIdx.z = z;
        for (unsigned y = 0; y < height; y++, rank += width) {
            threadIdx.y = y;
#if TUTTI_GLOBAL_X
            const int first = int(blockIdx.x) * width;
#else
            const int first = 0;
#endif
#if TUTTI_STORES_COME_LAST && !defined(__clang__)
#pragma GCC ivdep
#endif
            for (int x = first, end = first + width; x < end; x++) {
                tutti_global_x = x;
                threadIdx.x = x - first;
                body(rank + (x - first));
            }
        }
    }
}

/// Calls `body()` for each block of the range.
template <class Body> TUTTI_INLINE inline void each_block(const Launch &launch, const Body &body) {
    const uint3 grid = launch.grid, block = launch.block, first = launch.first;
    for (unsigned x = first.x, end = first.x + launch.count; x < end; x++) {
        gridDim = dim3(grid.x & TUTTI_GRID_MASK, grid.y & 0xffff, grid.z);
        blockDim = dim3(((block.x - 1) & 1023) + 1, ((block.y - 1) & 1023) + 1, block.z);
        blockIdx = {x & TUTTI_GRID_MASK, first.y & 0xffff, first.z};
        body();
    }
}

/// Runs the blocks of `launch`, where `call()` calls the kernel. Each way of running threads defines it.
template <class Call> inline void run_blocks(const Launch &launch, const Call &call);

template <class T> struct Argument {
    alignas(T) char bytes[sizeof(T)];
    explicit Argument(const void *from) { __builtin_memcpy(bytes, from, sizeof(T)); }
    T get() const { return *reinterpret_cast<const T *>(bytes); }
};

template <unsigned...> struct Indices {};
template <unsigned N, unsigned... I> struct Count : Count<N - 1, N - 1, I...> {};
template <unsigned... I> struct Count<0, I...> : Indices<I...> {};

template <auto kernel> struct Entry {
    static_assert(sizeof(kernel) == 0, "a kernel is a __global__ function that returns void");
};

template <class... P, void (*kernel)(P...)> struct Entry<kernel> {
    /// Ends with a size of 0.
    static constexpr Parameter parameters[] = {{sizeof(P), Traits<P>::kind}..., {}};

    template <unsigned... I>
    __attribute__((noinline, flatten)) static void unpack(const Launch &launch, Indices<I...>) {
        [&launch](const P... arguments) TUTTI_INLINE {
            run_blocks(launch, [=]() TUTTI_INLINE { kernel(arguments...); });
        }(Argument<P>(launch.arguments[I]).get()...);
    }

    /// Returns why the kernel failed, or null.
    static const char *run(const Launch *launch) {
        alignas(16) char mark[1024];
        escape = mark;
        dynamic_shared = launch->dynamic_shared;
        if (tutti_mark(mark) != 0) {
            return failure;
        }
        unpack(*launch, Count<sizeof...(P)>());
        return nullptr;
    }
};

struct Exports {
    const char *(*run)(const Launch *);
    const Parameter *parameters;
    bool needs_stacks;
};

} // namespace tutti

#ifdef __clang__
#define TUTTI_VISIBLE __attribute__((visibility("default")))
#else
#define TUTTI_VISIBLE __attribute__((visibility("default"), externally_visible))
#endif
#define TUTTI_EXPORT(...)                                           \
    extern "C" TUTTI_VISIBLE const tutti::Exports tutti_exports = { \
        tutti::Entry<&__VA_ARGS__>::run, tutti::Entry<&__VA_ARGS__>::parameters, TUTTI_FIBERS};
