// The two threads that run enqueued work. The engine plays all devices: it starts late, and takes one step at
// a time from any stream that is ready. The other thread runs all callbacks, one after another.
#include "state.hpp"

#include <pthread.h>
#include <sched.h>

#include <csignal>

namespace cuda_double {
namespace {

/// How long the engine sleeps while all that can run spins on host memory.
constexpr std::chrono::microseconds polling_period{200};
/// In a run of work, the engine pauses once in about this many steps.
constexpr uint64_t steps_per_pause = 64;

/// Lends the lock, which the thread holds, to a condition variable.
struct Lent : std::unique_lock<std::mutex> {
    Lent() : unique_lock(driver().lock, std::adopt_lock) {}
    Lent(const Lent &) = delete;
    ~Lent() { release(); }
};

bool is_ready(const Stream &stream) {
    const auto &after = stream.queue.front()->after;
    return !stream.held &&
           std::all_of(after.begin(), after.end(), [](const auto &other) { return other->done; });
}

Step advance(Stream &stream) {
    const Ref<Operation> operation = stream.queue.front();
    if (operation->step && (stream.context->sticky == CUDA_SUCCESS || operation->survives_faults)) {
        try {
            if (const Step step = operation->step(); step != Step::done) {
                return step;
            }
        } catch (const Error &error) {
            fault(*stream.context, error.code);
        }
    }
    operation->done = true;
    operation->ended = Clock::now();
    operation->step = nullptr;
    operation->after.clear();
    stream.queue.pop_front();
    if (stream.queue.empty()) {
        auto &busy = driver().busy_streams;
        busy.erase(std::find_if(busy.begin(), busy.end(), [&](const auto &s) { return s.get() == &stream; }));
    }
    driver().work_ended.notify_all();
    return Step::more;
}

Step advance_any() {
    // A copy, since the lock is given up while a host function plays a kernel.
    auto streams = driver().busy_streams;
    std::vector<size_t> ready;
    for (size_t i = 0; i < streams.size() && !driver().held; ++i) {
        if (is_ready(*streams[i])) {
            ready.push_back(i);
        }
    }
    std::sort(ready.begin(), ready.end(), [&](size_t a, size_t b) {
        return streams[a]->queue.front()->number < streams[b]->queue.front()->number;
    });
    arrange(ready);
    Step result = Step::blocked;
    for (const size_t i : ready) {
        const Step step = advance(*streams[i]);
        if (step == Step::more) {
            return step;
        }
        result = step == Step::polling ? step : result;
    }
    return result;
}

void dawdle() {
    Driver &state = driver();
    if (state.delay_us > 0) {
        Lent lock;
        const std::chrono::microseconds delay(random_below(state.delay_us));
        state.work_arrived.wait_for(lock, delay, [&] { return state.waiters > 0; });
    }
}

[[noreturn]] void run_engine() {
    Driver &state = driver();
    for (;;) {
        const Step step = advance_any();
        if (step == Step::more) {
            if (random_below(steps_per_pause) == 0) {
                dawdle();
            } else if (state.callers > 0) {
                const Unlocked unlocked;
                sched_yield();
            }
            continue;
        }
        state.settled = true;
        state.work_ended.notify_all();
        {
            Lent lock;
            if (step == Step::polling) {
                state.work_arrived.wait_for(lock, polling_period);
            } else {
                state.work_arrived.wait(lock, [&] { return !state.settled; });
            }
        }
        state.settled = false;
        dawdle();
    }
}

[[noreturn]] void run_callbacks() {
    Driver &state = driver();
    for (;;) {
        {
            Lent lock;
            state.callback_arrived.wait(lock, [&] { return !state.callbacks.empty(); });
        }
        state.callbacks.front()();
        state.callbacks.pop_front();
        wake_engine();
    }
}

template <void (*run)()> void start_thread(const char *name) {
    sigset_t all, previous;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread{};
    const auto main = [](void *) -> void * {
        this_thread().is_drivers = true;
        const Locked locked;
        run();
        return nullptr;
    };
    const int failure = pthread_create(&thread, nullptr, main, nullptr);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    if (failure != 0) {
        refuse(CUDA_ERROR_OUT_OF_MEMORY);
    }
    pthread_setname_np(thread, name);
    pthread_detach(thread);
}

bool is_blocking(const Stream &stream) { return (stream.flags & CU_STREAM_NON_BLOCKING) == 0; }

} // namespace

void start_engine() {
    start_thread<run_engine>("double-engine");
    start_thread<run_callbacks>("double-callback");
}

void wake_engine() {
    if (std::exchange(driver().settled, false) && !driver().forked) {
        driver().work_arrived.notify_one();
    }
}

void arrange(std::vector<size_t> &ready) {
    const Order order = driver().order;
    // Even the random order leans to the newest, which is the likeliest to expose a missing dependency.
    if (order == Order::newest_first || (order == Order::random && random_below(2) == 0)) {
        std::reverse(ready.begin(), ready.end());
    } else if (order == Order::random && !ready.empty()) {
        std::swap(ready.front(), ready[random_below(ready.size())]);
    }
}

Ref<Operation> enqueue(const Ref<Stream> &stream, Stepper step) {
    auto operation = std::make_shared<Operation>();
    operation->step = std::move(step);
    operation->number = ++driver().last_number;
    const auto &legacy = stream->context->legacy;
    if (stream == legacy) {
        for (const auto &other : driver().busy_streams) {
            if (other->context == stream->context && is_blocking(*other)) {
                operation->after.push_back(other->queue.back());
            }
        }
    } else if (is_blocking(*stream) && legacy && !legacy->queue.empty()) {
        operation->after.push_back(legacy->queue.back());
    }
    if (stream->queue.empty()) {
        driver().busy_streams.push_back(stream);
    }
    stream->queue.push_back(operation);
    wake_engine();
    return operation;
}

void wait_until(const std::function<bool()> &condition) {
    Driver &state = driver();
    if (condition()) {
        return;
    }
    ++state.waiters;
    state.work_arrived.notify_one();
    Lent lock;
    state.work_ended.wait(lock, condition);
    --state.waiters;
}

void finish(const Ref<Operation> &operation, const Ref<Context> &context) {
    wait_until([&] { return !operation || operation->done; });
    healthy(context);
}

void drain(const Context &context) {
    std::vector<Ref<Operation>> last;
    for (const auto &stream : driver().busy_streams) {
        if (stream->context.get() == &context) {
            last.push_back(stream->queue.back());
        }
    }
    for (const auto &operation : last) {
        wait_until([&] { return operation->done; });
    }
}

Stepper on_callback_thread(std::function<void()> function) {
    return [function = std::move(function), returned = Ref<bool>()]() mutable {
        if (!returned) {
            returned = std::make_shared<bool>(false);
            driver().callbacks.emplace_back([function, returned] {
                function();
                *returned = true;
            });
            driver().callback_arrived.notify_one();
        }
        return *returned ? Step::done : Step::blocked;
    };
}

} // namespace cuda_double
