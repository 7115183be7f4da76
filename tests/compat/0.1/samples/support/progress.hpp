// A progress bar, drawn from a scheduler's counters.
#pragma once

#include <tutti/tutti.hpp>

#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>

namespace sample {

/// Waits for `work`, which is `total` of the scheduler's tasks. If stderr is a terminal, it shows how far
/// they are.
template <class Work>
void wait_with_progress(const Work &work, tutti::SchedulerRef scheduler, uint64_t total) {
    if (isatty(STDERR_FILENO) == 0) {
        return work.wait();
    }
    struct Line {
        ~Line() { std::fputs("\r\x1b[K", stderr); }
    } const erased_at_the_end;
    constexpr int width = 24;
    do {
        const tutti_scheduler_counters now = scheduler.counters();
        const uint64_t unfinished =
            now.spawned + now.mapped + now.reserved + now.ready + now.running + now.runahead;
        const uint64_t done = total - std::min(total, unfinished);
        const int filled = static_cast<int>(width * done / std::max<uint64_t>(total, 1));
        std::fprintf(stderr,
                     "\r[%-*s] %" PRIu64 "/%" PRIu64 " tasks, %" PRIu64 " running, %" PRIu64 " ready\x1b[K",
                     width, std::string(static_cast<size_t>(filled), '#').c_str(), done, total, now.running,
                     now.ready);
    } while (!work.wait_for(std::chrono::milliseconds(50)));
}

} // namespace sample
