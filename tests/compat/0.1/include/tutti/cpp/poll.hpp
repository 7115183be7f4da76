// A C++ callable as the poll function of a task.
#pragma once

#include <tutti/cpp/error.hpp>

#include <memory>

namespace tutti::detail {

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

} // namespace tutti::detail
