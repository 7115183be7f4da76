// Threads as fibers, for kernels with barriers anywhere. The fibers of a block form a ring. A barrier passes
// control to the next one, so by the time that it comes back, every thread has reached the barrier or ended.

#ifndef __x86_64__
#error \
    "on this processor, __syncthreads() works only in the kernel's own body, in loops and branches that all threads take"
#endif

namespace tutti {

struct Fiber {
    void *stack, *frame, *resume;
    Fiber *next, *previous;
    uint3 index;
};

static __thread Fiber *current, *home;
static __thread const void *kernel_call;
static __thread int votes;

// Every register counts as clobbered, so the compiler saves just the live ones. A jump, unlike a return,
// is predicted here: all fibers resume at the same place.
TUTTI_INLINE inline void pass(Fiber *from, Fiber *to) {
    // A block's stacks overflow the cache and the TLB. Past the last fiber this fetches nothing of use.
    __builtin_prefetch(to[2].stack);
    __builtin_prefetch(static_cast<char *>(to[2].stack) + 64);
    current = to;
    threadIdx = to->index;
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
}

/// A fiber is the same thread of one block after another.
template <class Call> [[noreturn]] __attribute__((flatten)) void fiber_main() {
    for (;;) {
        (*static_cast<const Call *>(kernel_call))();
        Fiber *const self = current;
        self->previous->next = self->next;
        self->next->previous = self->previous;
        pass(self, self->next == self ? home : self->next);
    }
}

template <class Call> inline void run_blocks(const Launch &launch, const Call &call) {
    const uint3 block = launch.block;
    const unsigned count = block.x * block.y * block.z;
    // The first stack holds the fibers themselves.
    Fiber *const fibers = reinterpret_cast<Fiber *>(launch.stacks);
    for (unsigned rank = 0; rank < count; rank++) {
        // As after a call, the stack is 8 bytes short of aligned.
        fibers[rank].stack = launch.stacks + (rank + 2) * launch.stack_bytes - 8;
        fibers[rank].resume = reinterpret_cast<void *>(&fiber_main<Call>);
        fibers[rank].index = {rank % block.x, rank / block.x % block.y, rank / block.x / block.y};
    }
    home = &fibers[count];
    kernel_call = &call;
    votes = 0;
    each_block(launch, [&] {
        for (unsigned rank = 0; rank < count; rank++) {
            fibers[rank].next = &fibers[rank + 1];
            fibers[rank + 1].previous = &fibers[rank];
        }
        fibers[count - 1].next = fibers;
        fibers[0].previous = &fibers[count - 1];
        pass(home, fibers);
    });
}

} // namespace tutti

TUTTI_INLINE inline void __syncthreads() { tutti::pass(tutti::current, tutti::current->next); }

inline int __syncthreads_count(int predicate) {
    tutti::votes += predicate != 0;
    __syncthreads();
    const int count = tutti::votes;
    __syncthreads();
    tutti::votes -= predicate != 0;
    return count;
}

inline int __syncthreads_and(int predicate) { return __syncthreads_count(predicate == 0) == 0; }
inline int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
