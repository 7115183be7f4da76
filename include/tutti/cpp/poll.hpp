// Tasks for work elsewhere whose end has to be asked for.
#pragma once

#include <tutti/cpp/context.hpp>

#include <memory>

namespace tutti {

namespace detail {

template <class Poll> tutti_status call_poll(void *arg, [[maybe_unused]] int32_t give_up) noexcept {
    std::unique_ptr<Poll> poll(static_cast<Poll *>(arg));
    // The destructor may make calls that replace the last error, so it runs first.
    const auto fail = [&poll](tutti_status status, const char *message) {
        poll.reset();
        return tutti_set_last_error(status, message);
    };
    try {
        if ((*poll)(give_up != 0)) {
            return TUTTI_OK;
        }
        static_cast<void>(poll.release());
        return TUTTI_TIMEOUT;
    } catch (const Error &error) {
        return fail(error.status() == TUTTI_CANCELLED ? TUTTI_CANCELLED : TUTTI_TASK_FAILED, error.what());
    } catch (const std::exception &error) {
        return fail(TUTTI_TASK_FAILED, error.what());
    } catch (...) {
        return fail(TUTTI_TASK_FAILED, "it threw something that is not a std::exception");
    }
}

template <class Poll, class Accept> void hand_over_poll(Poll poll, Accept accept) {
    auto owned = std::make_unique<Poll>(std::move(poll));
    check(accept(call_poll<Poll>, owned.get()));
    static_cast<void>(owned.release());
}

} // namespace detail

/// Starts a task that ends once `is_over(bool give_up)` returns true: see `tutti_spawn_poll`. If that throws,
/// the task fails with the exception's text, or is cancelled by an `Error` with `TUTTI_CANCELLED`.
template <class Poll> Task spawn_poll(const SchedulerRef &scheduler, Poll is_over, CString name = {}) {
    tutti_task task = 0;
    detail::hand_over_poll(std::move(is_over), [&](tutti_poll_fn call, void *arg) {
        return tutti_spawn_poll(scheduler.raw(), call, arg, name.get(), &task);
    });
    return Task(task);
}

/// The same in a body, whose own task is polled when it has returned.
template <class Poll> void poll(Context context, Poll is_over) {
    detail::hand_over_poll(std::move(is_over), [&](tutti_poll_fn call, void *arg) {
        return tutti_context_poll(context.raw(), call, arg);
    });
}

} // namespace tutti
