// Shorthand over the C API. Each helper checks that its calls succeed.
#pragma once

#include "support/harness.hpp"
#include "support/threads.hpp"

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

using Tasks = std::vector<tutti_task>;
using Counter = std::atomic<int>;

/// A timeout that is meant to expire, and long enough for the wait to fall asleep first.
constexpr uint64_t BRIEFLY = 3'000'000;
/// A timeout that is not meant to expire.
constexpr uint64_t AN_HOUR = 3'600'000'000'000;

/// The call gives this status, with a message that contains `part`.
#define CHECK_ERROR(call, status, part) (CHECK_STATUS(call, status), CHECK_CONTAINS(tutti_last_error(), part))

/// Holds a thread up without the library's knowing.
class Latch {
public:
    void open() { open_ = true; }
    void pass() const;

private:
    std::atomic<bool> open_{false};
};

/// A lambda on the heap, behind C function pointers.
struct Closure {
    int32_t (*call)(void *, tutti_context *);
    tutti_drop_fn drop;
    void *arg;

    /// The lambda may take the context, and may return a code.
    template <class F> Closure(F lambda) : call(invoke<F>), drop(dispose<F>), arg(new F(std::move(lambda))) {}

private:
    friend class Group;

    template <class F> static void dispose(void *lambda) { delete static_cast<F *>(lambda); }

    template <class F, class... Arguments> static int32_t code_of(F &lambda, Arguments... arguments) {
        if constexpr (std::is_void_v<decltype(lambda(arguments...))>) {
            lambda(arguments...);
            return 0;
        } else {
            return lambda(arguments...);
        }
    }

    template <class F> static int32_t invoke(void *lambda, [[maybe_unused]] tutti_context *context) {
        if constexpr (std::is_invocable_v<F, tutti_context *>) {
            return code_of(*static_cast<F *>(lambda), context);
        } else {
            return code_of(*static_cast<F *>(lambda));
        }
    }
};

/// Joins when it goes out of scope.
class Thread {
public:
    explicit Thread(Closure run);
    Thread(const Thread &) = delete;
    ~Thread() { join(); }
    void join();
    pthread_t id() const { return id_; }
    /// Returns once the thread has been asleep in the kernel for a while.
    void until_asleep() const;

private:
    Closure run_;
    pthread_t id_{};
    std::atomic<int> kernel_id_{0};
    bool joined_ = false;
};

class Scheduler {
public:
    explicit Scheduler(uint32_t workers = 2, uint32_t flags = 0, uint32_t max_spare_threads = 0);
    Scheduler(const Scheduler &) = delete;
    ~Scheduler() { destroy(); }
    void destroy();
    operator tutti_scheduler *() const { return raw_; }

private:
    tutti_scheduler *raw_ = nullptr;
};

class Barrier {
public:
    explicit Barrier(const Tasks &tasks = {}, uint64_t count = 0);
    Barrier(const Barrier &) = delete;
    ~Barrier();
    void add(const Tasks &tasks) const;
    operator tutti_barrier *() const { return raw_; }

private:
    tutti_barrier *raw_ = nullptr;
};

class Group {
public:
    explicit Group(tutti_scheduler *scheduler, uint32_t flags = 0);
    Group(const Group &) = delete;
    ~Group() { destroy(); }
    void destroy();
    /// The library copies the lambda, which is as for a `Closure`.
    template <class F> void run(F lambda) const {
        static_assert(std::is_trivially_copyable_v<F>);
        CHECK_OK(tutti_task_group_run(raw_, Closure::invoke<F>, &lambda, sizeof lambda, nullptr));
    }
    tutti_status wait() const { return tutti_task_group_wait(raw_, TUTTI_FOREVER); }
    bool is_cancelled() const;
    uint64_t num_unfinished() const;
    operator tutti_task_group *() const { return raw_; }

private:
    tutti_task_group *raw_ = nullptr;
};

/// The three ways in which a task reaches its code.
enum class Way { Own, Pull, Launch };
constexpr Way WAYS[] = {Way::Own, Way::Pull, Way::Launch};

/// A scheduler, and what the host must bring for it to run bodies in the given way.
class Runtime {
public:
    Runtime(Way way, uint32_t workers);
    ~Runtime() { destroy(); }
    void destroy();
    operator tutti_scheduler *() const { return scheduler_; }

private:
    Scheduler scheduler_;
    std::vector<tutti_worker *> workers_;
    std::vector<Thread *> threads_;
};

/// Keeps one worker busy until it is told to go on, so that what is spawned meanwhile stays queued.
class Plug {
public:
    explicit Plug(tutti_scheduler *scheduler);
    ~Plug();
    void pull() { latch_.open(); }

    tutti_task task = 0;

private:
    Latch latch_;
};

struct Options : tutti_task_options {
    Options(const char *task_name = nullptr, int32_t task_priority = 0, uint32_t task_flags = 0)
        : tutti_task_options{} {
        struct_size = sizeof(tutti_task_options);
        name = task_name;
        priority = task_priority;
        flags = task_flags;
    }
};

int32_t succeed(void *, tutti_context *);
int32_t must_not_run(void *, tutti_context *);
/// These two add 1 to the `Counter` that is their argument.
int32_t count_run(void *counter, tutti_context *);
void count_call(void *counter);

tutti_task spawn(tutti_scheduler *scheduler, Closure body, const Tasks &after = {}, Options options = {});
tutti_task spawn(const Group &group, Closure body, const Tasks &after = {}, Options options = {});
/// With no drop function and, by default, no options: the library's fast path.
tutti_task spawn_plain(tutti_scheduler *scheduler, tutti_task_fn body, void *arg = nullptr,
                       const Tasks &after = {}, const tutti_task_options *options = nullptr);
tutti_task spawn_failing(tutti_scheduler *scheduler, const char *name, int32_t code = 1,
                         const Tasks &after = {});
tutti_task spawn_deferred(tutti_scheduler *scheduler, const char *name = nullptr);
tutti_task spawn_for_host(tutti_scheduler *scheduler, void *host_task, const Tasks &after = {},
                          Options options = {});

/// A loop whose `piece(begin, end)` returns a code.
template <class Piece>
tutti_status parallel_for(tutti_scheduler *scheduler, size_t begin, size_t end, Piece piece,
                          size_t grain = 0) {
    const tutti_loop_options options{sizeof options, 0, grain, 0};
    const auto body = [](void *own, size_t from, size_t to) -> int32_t {
        return (*static_cast<Piece *>(own))(from, to);
    };
    return tutti_parallel_for(scheduler, begin, end, body, &piece, &options);
}

/// An unspawned task.
tutti_task create(const char *name = nullptr, tutti_task_fn body = nullptr, void *arg = nullptr);
/// Spawns a task from `create`.
void start(tutti_scheduler *scheduler, tutti_task task, const Tasks &after = {});

tutti_worker *enqueued_worker(tutti_scheduler *scheduler, void *host_worker = nullptr);

inline tutti_status outcome(tutti_task task) { return tutti_task_wait(task, TUTTI_FOREVER); }
inline tutti_status drain(tutti_scheduler *scheduler) {
    return tutti_scheduler_wait(scheduler, TUTTI_FOREVER);
}

tutti_task task_of(const tutti_context *context);
tutti_scheduler *scheduler_of(const tutti_context *context);
uint32_t instance_of(const tutti_context *context);
tutti_task_state state_of(tutti_task task);
void until_state(tutti_task task, tutti_task_state state);
std::string name_of(tutti_task task);
tutti_failure failure_of(tutti_task task);
Tasks failures_of(tutti_scheduler *scheduler);
uint64_t num_active(tutti_scheduler *scheduler);

/// SplitMix64.
struct Random {
    uint64_t state;

    /// In `[0, bound)`.
    size_t below(size_t bound) {
        uint64_t bits = state += 0x9e3779b97f4a7c15;
        bits = (bits ^ bits >> 30U) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27U) * 0x94d049bb133111eb;
        return (bits ^ bits >> 31U) % bound;
    }
};
