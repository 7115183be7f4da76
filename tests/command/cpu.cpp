// What the CPU back end promises about the stack, the heap and the workers.
#include "command/lab.hpp"

#include <unistd.h>

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define COUNTS_ALLOCATIONS

namespace {
std::atomic<uint64_t> allocations{0};
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {
void *__libc_malloc(size_t);
void *__libc_realloc(void *, size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_memalign(size_t, size_t);

void *malloc(size_t size) noexcept { return ++allocations, __libc_malloc(size); }
void *realloc(void *old, size_t size) noexcept { return ++allocations, __libc_realloc(old, size); }
void *calloc(size_t count, size_t size) noexcept { return ++allocations, __libc_calloc(count, size); }
int posix_memalign(void **out, size_t alignment, size_t size) noexcept {
    ++allocations;
    *out = __libc_memalign(alignment, size);
    return *out != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
#endif

namespace command {

CPU_TEST(a_replay_allocates_nothing) {
#ifndef COUNTS_ALLOCATIONS
    SKIP("allocations are counted only with glibc's own allocator");
#else
    const Lab lab(2);
    const Cells cells = lab.cells(Ints(20, 1)), a = lab.cells(four(1)), b = lab.cells(four(0));
    std::atomic<int> runs{0};
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.for_loop(10, cells.at(19), [&](Commands body) {
            for (size_t index = 0; index < 16; ++index) {
                body.scope(index % 3).launch(lab.mix, {}, cells + index, cells + 18, 1U);
            }
            body.if_then(cells.at(18), lab.add(a, b, b));
            body.fill(cells.at(16), 1, 1);
            body.copy(cells.at(17), cells.at(18), 4);
        });
        commands.barrier();
        commands.add_host_function([&] { ++runs; });
    });
    // The scheduler's pools grow at first, and a worker that has to sleep allocates too. Neither happens in
    // every round, and an allocation by the replay itself would.
    for (int round = 1;; ++round) {
        CHECK(round <= 500);
        const uint64_t before = allocations;
        for (int run = 0; run < 10; ++run) {
            buffer.submit(lab.stream);
        }
        while (runs < 10 * round) {
            usleep(100);
        }
        if (allocations == before) {
            break;
        }
    }
    lab.stream.wait();
#endif
}

CPU_TEST(a_loop_never_deepens_the_stack) {
    const Lab lab(1);
    const Cells cells = lab.cells({0, 0});
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        commands.for_loop(100'000, cells, [&](Commands body) {
            body.fill(cells.at(1), 1, 1);
            body.add_host_function([&] {
                const auto frame = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
                lowest = std::min(lowest, frame);
                highest = std::max(highest, frame);
            });
        });
    });
    CHECK(lab.run(buffer, cells) == Ints({100'001, 1}));
    CHECK_EQ(lowest, highest);
}

CPU_TEST(as_many_commands_overlap_as_there_are_workers) {
    const Lab lab(6);
    std::atomic<int> arrived{0};
    const CommandBuffer buffer = lab.record([&](Commands commands) {
        for (int command = 0; command < 6; ++command) {
            commands.add_host_function([&] {
                const int all = (arrived++ / 6 + 1) * 6;
                until([&] { return arrived >= all; });
            });
        }
    });
    for (int run = 0; run < 20; ++run) {
        buffer.submit(lab.stream);
    }
    lab.stream.wait();
    CHECK_EQ(arrived, 120);
}

CPU_TEST(a_hundred_thousand_commands_record_update_and_replay) {
    const Lab lab(2);
    const size_t count = 100'000;
    const Cells cells = lab.cells(Ints(count));
    int32_t value = 1;
    const Builder fills = [&](Commands commands) {
        for (size_t index = 0; index < count; ++index) {
            commands.scope(index % 1000).fill(cells.at(index), value, 1);
            if (index % 7 == 0) {
                commands.barrier_from_to(index % 1000, index % 997);
            }
        }
    };
    const CommandBuffer buffer = lab.record(fills);
    value = 2;
    buffer.update(fills);
    CHECK(lab.run(buffer, cells) == Ints(count, 2));
}

} // namespace command
