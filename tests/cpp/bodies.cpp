// Callables as bodies: where they are kept, when they are destroyed, and what becomes of their exceptions.
#include "thrown.hpp"

#include <tutti/tutti.hpp>

#include <array>
#include <atomic>
#include <cstdlib>

using namespace tutti;

namespace {

std::atomic<int> allocations;
std::atomic<int> function_calls;

void function() { ++function_calls; }

/// Move-only, and counts the objects of its type that are alive.
struct Tracked : std::exception {
    static inline std::atomic<int> alive;

    Tracked() { ++alive; }
    Tracked(Tracked &&) noexcept { ++alive; }
    ~Tracked() override { --alive; }

    void operator()() const {}
};

struct OutOfTune : std::runtime_error {
    explicit OutOfTune(int cents) : std::runtime_error("the oboe is flat"), cents(cents) {}

    int cents;
};

void play_flat() { throw OutOfTune(-20); }

} // namespace

// Not inlined, so that the compiler never sees `free` paired with `new`.
[[gnu::noinline]] void *operator new(size_t size) {
    ++allocations;
    return std::malloc(size);
}
[[gnu::noinline]] void *operator new(size_t size, const std::nothrow_t &) noexcept {
    return operator new(size);
}
[[gnu::noinline]] void operator delete(void *memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void *memory, size_t) noexcept { std::free(memory); }

TEST(a_small_body_is_copied_without_allocating) {
    static std::atomic<int> sum;
    const Scheduler scheduler(2);
    const OwnedTask gate;
    const OwnedTask stepwise;
    std::array<char, TUTTI_MAX_ARG_SIZE> bytes{};
    const int before = allocations;
    for (char i = 1; i <= 100; ++i) {
        bytes.fill(i);
        scheduler.spawn([bytes] { sum += bytes.front() + bytes.back(); }, gate);
    }
    scheduler.spawn_task(stepwise, [bytes] { sum += bytes.back(); }, gate);
    bytes.fill(0);
    scheduler.spawn_task(gate);
    scheduler.wait();
    CHECK_EQ(allocations, before);
    CHECK_EQ(sum, 2 * 5050 + 100);
}

TEST(a_body_no_larger_than_a_pointer_keeps_its_captures) {
    const Scheduler scheduler(1);
    const OwnedTask stepwise;
    int value = 0;
    const Task odd = scheduler.spawn([bytes = std::array<char, 3>{1, 2, 3}] { CHECK_EQ(bytes[2], 3); });
    scheduler.spawn_task(stepwise, [&value] { value = 5; }, odd);
    scheduler.spawn([&value] { value *= 2; }, stepwise).wait();
    CHECK_EQ(value, 10);
}

TEST(large_and_overaligned_bodies_arrive_intact) {
    struct alignas(32) Aligned {
        void operator()() const {
            const volatile auto address = reinterpret_cast<uintptr_t>(this);
            CHECK_EQ(address % 32, 0);
        }
    };
    const Scheduler scheduler(1);
    std::array<char, TUTTI_MAX_ARG_SIZE + 1> bytes{};
    bytes.back() = 7;
    scheduler.spawn([bytes] { CHECK_EQ(bytes.back(), 7); });
    scheduler.spawn(Aligned());
    scheduler.wait();
}

TEST(a_function_is_a_body_and_a_null_one_is_refused) {
    const Scheduler scheduler(1);
    scheduler.spawn(&function, scheduler.spawn(function)).wait();
    CHECK_EQ(function_calls, 2);
    void (*none)() = nullptr;
    CHECK_ERROR(scheduler.spawn(none), TUTTI_INVALID_ARGUMENT, "null function pointer");
}

TEST(a_body_is_destroyed_once_however_its_task_ends) {
    const Scheduler scheduler(1);
    scheduler.spawn(Tracked()).wait();
    CHECK_EQ(Tracked::alive, 0);

    const OwnedTask gate;
    const Task cancelled = scheduler.spawn(Tracked(), gate);
    const Task skipped = scheduler.spawn(Tracked(), cancelled);
    CHECK_EQ(Tracked::alive, 2);
    CHECK(cancelled.cancel());
    CHECK_ERROR(skipped.wait(), TUTTI_CANCELLED, "was cancelled");
    CHECK_ERROR(cancelled.wait(), TUTTI_CANCELLED, "was cancelled");
    CHECK_EQ(Tracked::alive, 0);

    OwnedTask never_spawned;
    never_spawned.set_body(Tracked());
    CHECK_EQ(Tracked::alive, 1);
    never_spawned.destroy();
    CHECK_EQ(Tracked::alive, 0);
}

TEST(a_refused_body_is_destroyed_and_the_refusal_survives_that) {
    struct Noisy : Tracked {
        Noisy() = default;
        Noisy(Noisy &&) = default;
        ~Noisy() override { tutti_barrier_create(nullptr); }
    };
    const Scheduler scheduler(1);
    CHECK_STATUS(THROWN(Error, scheduler.spawn(Tracked(), Task(12345))).status(), TUTTI_INVALID_HANDLE);
    const OwnedTask task("solo");
    task.set_body(function);
    CHECK_ERROR(task.set_body(Noisy()), TUTTI_INVALID_STATE, "'solo'");
    CHECK_EQ(Tracked::alive, 0);
    scheduler.spawn_task(task);
    task.wait();
    CHECK_EQ(function_calls, 1);
}

TEST(a_bad_closure_is_refused_and_changes_nothing) {
    const OwnedTask task;
    char bytes[TUTTI_MAX_ARG_SIZE + 1] = {};
    const tutti_task_fn fail = [](void *, tutti_context *) { return 1; };
    CHECK_STATUS(tutti_task_set_closure(task.raw(), fail, bytes, sizeof bytes, nullptr),
                 TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(tutti_task_set_closure(task.raw(), fail, nullptr, 8, nullptr), TUTTI_INVALID_ARGUMENT);
    CHECK_STATUS(tutti_task_set_closure(0, fail, nullptr, 0, nullptr), TUTTI_INVALID_HANDLE);
    const Scheduler scheduler(1);
    scheduler.spawn_task(task);
    CHECK_STATUS(tutti_task_set_closure(task.raw(), fail, nullptr, 0, nullptr), TUTTI_INVALID_STATE);
    task.wait();
}

TEST(every_wait_rethrows_what_a_body_threw) {
    const Scheduler scheduler(2);
    const Space space;
    const Barrier barrier;
    scheduler.spawn_task(space[0], play_flat);
    const Task dependent = scheduler.spawn(function, space[0]);
    barrier.add_tasks(dependent);

    CHECK_EQ(THROWN(OutOfTune, space[0].wait()).what(), "the oboe is flat");
    CHECK_EQ(THROWN(OutOfTune, dependent.wait()).cents, -20);
    CHECK_EQ(THROWN(OutOfTune, (void)dependent.wait_for(forever)).cents, -20);
    CHECK_EQ(THROWN(OutOfTune, space.wait()).cents, -20);
    CHECK_EQ(THROWN(OutOfTune, barrier.wait()).cents, -20);
    CHECK_EQ(THROWN(OutOfTune, scheduler.wait()).cents, -20);
    scheduler.wait();
    CHECK_EQ(function_calls, 0);
}

TEST(an_exception_travels_up_through_waiting_bodies) {
    const Scheduler scheduler(1);
    const Task parent = scheduler.spawn([](Context context) { context.scheduler().spawn(play_flat).wait(); });
    CHECK_EQ(THROWN(OutOfTune, parent.wait()).cents, -20);
}

TEST(a_c_caller_gets_the_text_of_an_exception) {
    const Scheduler scheduler(1);
    CHECK_STATUS(tutti_task_wait(scheduler.spawn(play_flat, {}, {"oboe"}).raw(), TUTTI_FOREVER),
                 TUTTI_TASK_FAILED);
    CHECK_CONTAINS(tutti_last_error(), "'oboe' failed with code 1: the oboe is flat");

    // NOLINTNEXTLINE(bugprone-std-exception-baseclass): that is the case under test.
    const Task odd = scheduler.spawn([] { throw 42; });
    CHECK_EQ(THROWN(int, odd.wait()), 42);
    CHECK_CONTAINS(odd.failure().message, "not a std::exception");
}

TEST(a_task_error_chooses_the_code) {
    const Scheduler scheduler(1);
    const Task root = scheduler.spawn([] { throw TaskError(7, "no reed"); });
    const Task skipped = scheduler.spawn(function, root);
    CHECK_EQ(THROWN(TaskError, scheduler.wait()).code(), 7);
    const Failure failure = skipped.failure();
    CHECK_STATUS(failure.status, TUTTI_DEPENDENCY_FAILED);
    CHECK_STATUS(failure.root_status, TUTTI_TASK_FAILED);
    CHECK_EQ(failure.root, root);
    CHECK_EQ(failure.code, 7);
    CHECK_CONTAINS(failure.message, "no reed");
    CHECK_EQ(scheduler.failures(), std::vector<Task>{root});
    CHECK_EQ(TaskError(0, "").code(), 1);
}

TEST(a_later_error_is_not_taken_for_an_earlier_exception) {
    const Scheduler scheduler(1);
    THROWN(OutOfTune, scheduler.spawn(play_flat).wait());
    CHECK_STATUS(THROWN(Error, Task().wait()).status(), TUTTI_INVALID_HANDLE);
}

TEST(exceptions_are_freed_by_clearing_or_with_the_scheduler) {
    Scheduler scheduler(1);
    const auto fail = [] { throw Tracked(); };
    const Task task = scheduler.spawn(fail);
    CHECK_STATUS(tutti_scheduler_wait(scheduler.raw(), TUTTI_FOREVER), TUTTI_TASK_FAILED);
    CHECK_EQ(Tracked::alive, 1);
    scheduler.clear_failures();
    CHECK_EQ(Tracked::alive, 0);
    CHECK_ERROR(task.wait(), TUTTI_TASK_FAILED, "cleared");

    scheduler.spawn(fail);
    scheduler.destroy();
    CHECK_EQ(Tracked::alive, 0);
}

TEST(a_continued_body_keeps_its_state) {
    const Scheduler scheduler(2);
    const Task task = scheduler.spawn([calls = 0](Context &context) mutable {
        CHECK_EQ(context.instance(), calls);
        CHECK_EQ(function_calls, calls);
        if (++calls <= 3) {
            context.continue_after(context.scheduler().spawn(function));
        }
    });
    task.wait();
    CHECK_EQ(function_calls, 3);
}
