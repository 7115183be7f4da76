// Threads as fibers, for code that waits for other threads anywhere.
//
// The lanes of one warp take turns until none can go on, and then the next warp does. A lane that is alive
// and in none of its warp's other sets is at the block's barrier, so a barrier costs one switch and no
// bookkeeping. Each lane of a turn passes on to the next, and the last to the thread's own stack, `home`,
// where the next turn is chosen.

#if !defined(__x86_64__) && !defined(__aarch64__)
#error \
    "on this processor, a kernel can wait only in __syncthreads() in its own body, in loops and branches that all threads take"
#endif

namespace tutti {

/// Where a lane is in the source: a statement for each call that it is in.
struct Path {
    static constexpr unsigned longest = 16;
    unsigned depth, places[longest];

    /// Below 0 if it is behind the other.
    int compare(const Path &other) const {
        for (unsigned at = 0; at < longest && at <= depth && at <= other.depth; at++) {
            if (places[at] != other.places[at]) {
                return places[at] < other.places[at] ? -1 : 1;
            }
        }
        return int(depth - other.depth);
    }
};

struct alignas(64) Fiber {
    void *stack, *frame, *resume;
    Fiber *next;
    uint3 index;
    unsigned rank;
    Path *path;
};

/// Each set has a bit for each lane.
struct Warp {
    unsigned alive;
    /// To go on when the warp next has its turn.
    unsigned due;
    /// Those whose `next` leads through them in order.
    unsigned linked;
    /// Waiting in `meet`, and in `step`.
    unsigned meeting, stepping;
    /// Stepping since the warp's last turn, and how many turns have left lanes so.
    unsigned unmoved, starved_turns;
    unsigned masks[32], groups[32];
    Word offered[32], values[32];
};

TUTTI_STATE Fiber *current;
TUTTI_STATE Warp *warp;
TUTTI_STATE const void *fiber_body;
TUTTI_STATE int votes, tally;
TUTTI_STATE bool awaits_grid;
/// Some warp has had no turn since the barrier.
TUTTI_STATE bool is_first_round;

TUTTI_INLINE inline void become(Fiber &own) {
    current = &own;
    threadIdx = own.index;
#if TUTTI_GLOBAL_X
    tutti_global_x = blockIdx.x * blockDim.x + own.index.x;
#endif
}

// Every register counts as clobbered, so the compiler saves just the live ones. A jump, unlike a return,
// is predicted here: all fibers resume at the same place.
//
// A fiber that starts finds both arguments as its own. One that resumes gets `from` back, as the `to` of the
// one that passed on to it, so finding the next fiber waits for nothing on its stack.
TUTTI_INLINE inline Fiber &pass(Fiber *from, Fiber *to) {
    // A block's stacks overflow the cache and the TLB. Past the last fiber this fetches nothing of use.
    __builtin_prefetch(to[2].stack);
    __builtin_prefetch(static_cast<char *>(to[2].stack) + 64);
#ifdef __aarch64__
    // Where branches are checked, one through x16 may land on a function or on `hint 34`.
    register Fiber *x0 __asm__("x0") = from;
    register Fiber *x1 __asm__("x1") = to;
    __asm__ volatile("adr x16, 1f\n"
                     "mov x17, sp\n"
                     "stp x17, x29, [x0]\n"
                     "str x16, [x0, 16]\n"
                     "ldp x17, x29, [x1]\n"
                     "ldr x16, [x1, 16]\n"
                     "mov sp, x17\n"
                     "br x16\n"
                     "1: hint 34"
                     : "+r"(x0), "+r"(x1)
                     :
                     : "memory", "cc", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
                       "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24",
                       "x25", "x26", "x27", "x28", "x30",
#ifdef __ARM_FEATURE_SVE
                       "p0", "p1", "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13",
                       "p14", "p15",
#endif
                       "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13",
                       "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25",
                       "v26", "v27", "v28", "v29", "v30", "v31");
    return *x1;
#else
    __asm__ volatile("lea 1f(%%rip), %%rax\n"
                     "mov %%rsp, (%0)\n"
                     "mov %%rbp, 8(%0)\n"
                     "mov %%rax, 16(%0)\n"
                     "mov (%1), %%rsp\n"
                     "mov 8(%1), %%rbp\n"
                     "jmp *16(%1)\n"
                     "1:"
                     : "+D"(from), "+S"(to)
                     :
                     : "memory", "cc", "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13",
                       "r14", "r15", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
                       "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
#ifdef __AVX512F__
                       "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", "xmm22", "xmm23", "xmm24",
                       "xmm25", "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31", "k0", "k1", "k2", "k3",
                       "k4", "k5", "k6", "k7",
#endif
                       "st", "st(1)", "st(2)", "st(3)", "st(4)", "st(5)", "st(6)", "st(7)");
    return *to;
#endif
}

/// What a call leaves on the stack.
#ifdef __aarch64__
constexpr unsigned return_address_bytes = 0;
#else
constexpr unsigned return_address_bytes = 8;
#endif

/// Ends the meetings that all their living lanes have come to, and returns those lanes.
inline unsigned end_meetings(Warp &own) {
    unsigned released = 0;
    for (unsigned left = own.meeting; left != 0;) {
        const unsigned group = own.masks[__builtin_ctz(left)] & own.alive;
        unsigned present = 0;
        for (unsigned lane = 0; lane < 32; lane++) {
            present |= unsigned((own.masks[lane] & own.alive) == group) << lane;
        }
        present &= left;
        left &= ~present;
        if (present == group) {
            released |= group;
            for (unsigned lane = 0; lane < 32; lane++) {
                own.groups[lane] = group >> lane & 1 ? group : own.groups[lane];
            }
        }
    }
    __builtin_memcpy(own.values, own.offered, sizeof own.values);
    own.meeting &= ~released;
    return released;
}

/// Lets those of `lanes` go on that are furthest behind, and returns them.
inline unsigned end_step(Warp &own, const Fiber *first_lane, unsigned lanes) {
    const Path *least = first_lane[__builtin_ctz(lanes)].path;
    unsigned group = 0;
    for (; lanes != 0; lanes &= lanes - 1) {
        const Path *const path = first_lane[__builtin_ctz(lanes)].path;
        const int order = path->compare(*least);
        group = order < 0 ? lanes & -lanes : order == 0 ? group | (lanes & -lanes) : group;
        least = order < 0 ? path : least;
    }
    for (unsigned left = group; left != 0; left &= left - 1) {
        own.groups[__builtin_ctz(left)] = group;
    }
    own.stepping &= ~group;
    own.unmoved &= ~group;
    return group;
}

/// The lanes that can go on once none of their warp is running.
inline unsigned next_lanes(Warp &own, const Fiber *first_lane) {
    if (const unsigned met = own.meeting != 0 ? end_meetings(own) : 0; met != 0 || own.stepping == 0) {
        // Many kernels read a value after a barrier, and overwrite it after their next shuffle. A GPU
        // forgives that.
        own.due |= is_first_round ? met : 0;
        return is_first_round ? 0 : met;
    }
    if (own.due == 0) {
        return end_step(own, first_lane, own.stepping);
    }
    // Lanes that poll hold up those ahead of them, until it seems that they are polling for just those.
    constexpr unsigned patience = 256;
    const unsigned starved = own.unmoved & own.stepping;
    if (starved != 0 && ++own.starved_turns > patience) {
        return end_step(own, first_lane, starved);
    }
    own.unmoved = own.stepping;
    return 0;
}

/// Opens the barrier, unless a lane is still polling. False if all have ended.
inline bool end_round(Warp *first_warp, const Warp *warps_end) {
    unsigned alive = 0, due = 0, meeting = 0;
    for (const Warp *each = first_warp; each != warps_end; each++) {
        alive |= each->alive, due |= each->due, meeting |= each->meeting;
    }
    is_first_round = due == 0;
    if (due != 0 || alive == 0) {
        return alive != 0;
    }
    if (meeting != 0) {
        fail("a warp's lanes wait for each other in vain: a lane that a mask names is at __syncthreads(), or "
             "in a "
             "warp function with another mask");
    }
    if (awaits_grid && !running->sync_grid(running)) {
        fail("");
    }
    awaits_grid = false;
    tally = votes;
    votes = 0;
    for (Warp *each = first_warp; each != warps_end; each++) {
        each->due = each->alive;
        each->starved_turns = 0;
    }
    return true;
}

/// Makes a turn of these lanes, and returns the first.
inline Fiber *link(Warp &own, Fiber *first_lane, unsigned lanes, Fiber *home) {
    Fiber *const first = first_lane + __builtin_ctz(lanes), *last = first;
    if (own.linked != lanes) {
        own.linked = lanes;
        while ((lanes &= lanes - 1) != 0) {
            last = last->next = first_lane + __builtin_ctz(lanes);
        }
        last->next = home;
    }
    return first;
}

/// Runs the fibers, which lie before `home`, until all have ended.
__attribute__((noinline)) inline void schedule(Fiber *first_fiber, Fiber *home, Warp *first_warp,
                                               const Warp *warps_end) {
    do {
        Fiber *first_lane = first_fiber;
        for (Warp *own = first_warp; own != warps_end; own++, first_lane += 32) {
            unsigned lanes = own->due;
            own->due = 0;
            for (warp = own; lanes != 0; lanes = next_lanes(*own, first_lane)) {
                pass(home, link(*own, first_lane, lanes, home));
            }
        }
    } while (end_round(first_warp, warps_end));
}

TUTTI_INLINE inline Fiber &own_fiber() {
    if (current == nullptr) {
        fail("it waits for other threads where Tutti did not foresee it; define TUTTI_ONLY_FIBERS");
    }
    return *current;
}

TUTTI_INLINE inline unsigned own_lane() { return own_fiber().rank % 32; }

TUTTI_INLINE inline void suspend() {
    Fiber &own = own_fiber();
    become(pass(&own, own.next));
}

TUTTI_INLINE inline void sync_block() { suspend(); }

inline int count_in_block(bool vote) {
    votes += vote;
    suspend();
    return tally;
}

inline void sync_grid() {
    if (!running->is_cooperative) {
        fail("grid.sync() needs a cooperative launch; set TUTTI_KERNEL_GROUP_COOPERATIVE in the group's "
             "flags");
    }
    awaits_grid = true;
    suspend();
}

inline Meeting meet(unsigned mask, Word value) {
    const unsigned lane = own_lane();
    warp->masks[lane] = mask | 1U << lane;
    warp->offered[lane] = value;
    warp->meeting |= 1U << lane;
    suspend();
    return {warp->values, warp->groups[lane], lane};
}

// What `lockstep.rs` inserts.

__attribute__((noinline)) inline void step(unsigned place) {
    const unsigned lane = own_lane();
    Path &path = *current->path;
    path.places[path.depth < Path::longest ? path.depth : Path::longest - 1] = place;
    warp->stepping |= 1U << lane;
    suspend();
}

struct Call {
    TUTTI_INLINE Call() { current != nullptr ? current->path->depth++ : 0; }
    TUTTI_INLINE ~Call() { current != nullptr ? current->path->depth-- : 0; }
};

/// The lanes in a loop wait for each other at the end of each turn.
struct Turn {
    unsigned end;
    ~Turn() { step(end); }
};

template <class T>
inline auto stepped(unsigned place, T value) -> typename If<Traits<T>::kind != 0, T>::Type {
    return step(place), value;
}
template <class T> constexpr bool is_record = __is_class(T) || __is_union(T);
template <class T>
inline auto stepped(unsigned place, T &&value) ->
    typename If<is_record<typename Unreferenced<T>::Type>, T &&>::Type {
    return step(place), static_cast<T &&>(value);
}

inline unsigned active_lanes(unsigned place) {
    const Call call;
    step(place);
    return warp->groups[own_lane()];
}

/// What `polling.rs` inserts in a loop that may wait for another thread.
struct Poll {
    unsigned turns = 0, idle_turns = 0, changes = 0;

    void turn() {
        idle_turns = changes == atomic_changes ? idle_turns + 1 : 1;
        changes = atomic_changes;
        if (++turns % 16 == 0) {
            const unsigned lane = own_lane();
            warp->due |= 1U << lane;
            suspend();
        }
        if ((idle_turns % 256 == 0 || turns % 65536 == 0) && !running->poll_grid(running)) {
            fail("");
        }
    }
};

template <class Body> [[noreturn]] __attribute__((flatten)) void fiber_main(Fiber *, Fiber &own) {
    become(own);
    Path path;
    path.depth = path.places[0] = 0;
    own.path = &path;
    (*static_cast<const Body *>(fiber_body))(own.rank);
    warp->alive &= ~(1U << own_lane());
    suspend();
    __builtin_unreachable();
}

/// Calls `body(rank)` for each thread of the block, each on a fiber of its own.
template <class Body> __attribute__((noinline)) void each_fiber(const Body &body) {
    const Launch &launch = *running;
    const unsigned count = launch.block.x * launch.block.y * launch.block.z, warps = (count + 31) / 32;
    // The first stack holds the fibers themselves.
    Fiber *const first_fiber = reinterpret_cast<Fiber *>(launch.stacks), *const home = first_fiber + count;
    Warp *const first_warp = reinterpret_cast<Warp *>(home + 3);
    uint3 index = {0, 0, 0};
    for (unsigned rank = 0; rank < count; rank++) {
        void *const stack = launch.stacks + (rank + 2) * launch.stack_bytes - return_address_bytes;
        first_fiber[rank] = {stack, nullptr, reinterpret_cast<void *>(&fiber_main<Body>), nullptr, index,
                             rank,  nullptr};
        if (++index.x == launch.block.x) {
            index = index.y + 1 == launch.block.y ? uint3{0, 0, index.z + 1} : uint3{0, index.y + 1, index.z};
        }
    }
    for (unsigned at = 0; at < warps; at++) {
        Warp &each = first_warp[at];
        each.alive = each.due = count - 32 * at >= 32 ? ~0U : (1U << count % 32) - 1;
        each.linked = each.meeting = each.stepping = each.unmoved = each.starved_turns = 0;
    }
    fiber_body = &body;
    votes = 0;
    awaits_grid = false;
    is_first_round = true;
    schedule(first_fiber, home, first_warp, first_warp + warps);
    current = nullptr;
}

inline void forget_fibers() { current = nullptr; }

} // namespace tutti
