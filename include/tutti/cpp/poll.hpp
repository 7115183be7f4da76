// A C++ callable as the poll function of a task.
#pragma once

#include <tutti/cpp/error.hpp>

#include <memory>

namespace tutti::detail {

template <class Poll> tutti_status call_poll(void *arg, [[maybe_unused]] int32_t give_up) {
    std::unique_ptr<Poll> poll(static_cast<Poll *>(arg));
    TUTTI_TRY {
        if ((*poll)(give_up != 0)) {
            return TUTTI_OK;
        }
        static_cast<void>(poll.release());
        return TUTTI_TIMEOUT;
    } TUTTI_CATCH {
        const Cause cause = current_cause();
        // The destructor may make calls that replace the last error, so it runs first.
        poll.reset();
        return tutti_set_last_error(cause.is_cancellation ? TUTTI_CANCELLED : TUTTI_TASK_FAILED,
                                    cause.reason);
    }
}

template <class Poll, class Accept> void hand_over_poll(Poll poll, Accept accept) {
    auto owned = std::make_unique<Poll>(std::move(poll));
    check(accept(call_poll<Poll>, owned.get()));
    static_cast<void>(owned.release());
}

} // namespace tutti::detail
