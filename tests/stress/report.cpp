#include "report.hpp"

#include <unistd.h>

#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

namespace stress {
namespace {

std::atomic<Tally *> last_tally{nullptr};
char replay[256];

void print_replay() { static_cast<void>(write(STDERR_FILENO, replay, std::strlen(replay)) < 0); }

} // namespace

Statuses any_of(std::initializer_list<tutti_status> statuses) {
    Statuses set = 0;
    for (const tutti_status status : statuses) {
        set |= 1U << static_cast<uint32_t>(status);
    }
    return set;
}

std::string names_of(Statuses set) {
    std::string names;
    for (tutti_status status = 0; status < 32; ++status) {
        if (has(set, status)) {
            names.append(names.empty() ? "" : " or ").append(tutti_status_name(status));
        }
    }
    return names;
}

void set_replay(uint64_t seed, const std::string &command) {
    std::snprintf(replay, sizeof replay, "FAILED in the round with seed %" PRIu64 ". Repeat it with: %s\n",
                  seed, command.c_str());
}

void fail(const char *file, int line, const std::string &reason) {
    static std::atomic<bool> failing{false};
    while (failing.exchange(true)) {
        pause();
    }
    std::fflush(stdout);
    std::fprintf(stderr, "%s:%d: %s\n", file, line, reason.c_str());
    print_replay();
    // The fault may have left a lock held that the description needs.
    alarm(20);
    static char tasks[1U << 15U];
    tutti_describe_tasks(tasks, sizeof tasks, nullptr);
    std::fprintf(stderr, "%s\n", tasks);
    print_replay();
    if (std::getenv("TUTTI_STRESS_PAUSE") != nullptr) {
        alarm(0);
        std::fprintf(stderr, "waiting for a debugger: process %d\n", getpid());
        pause();
    }
    _exit(1);
}

tutti_status expect(const char *file, int line, const char *call, tutti_status status, Statuses allowed) {
    if (!has(allowed, status)) {
        fail(file, line,
             std::string(call) + " gave " + tutti_status_name(status) + ", not " + names_of(allowed) + ": " +
                 (status == TUTTI_OK ? "" : tutti_last_error()));
    }
    return status;
}

void report_crashes() {
    for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGABRT}) {
        struct sigaction action{};
        // A sanitizer has its own handlers.
        if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) {
            std::signal(number, [](int caught) {
                print_replay();
                std::signal(caught, SIG_DFL);
                std::raise(caught);
            });
        }
    }
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): AddressSanitizer calls it before each report.
extern "C" void __asan_on_error() { print_replay(); }

Tally::Tally(const char *name) : name_(name), next_(last_tally.load()) {
    while (!last_tally.compare_exchange_weak(next_, this)) {
    }
}

uint64_t Tally::total() {
    uint64_t sum = 0;
    for (const Tally *tally = last_tally; tally != nullptr; tally = tally->next_) {
        sum += tally->count_;
    }
    return sum;
}

void Tally::print_all() {
    std::map<std::string, uint64_t> counts;
    for (const Tally *tally = last_tally; tally != nullptr; tally = tally->next_) {
        counts[tally->name_] += tally->count_;
    }
    for (const auto &[name, count] : counts) {
        std::printf("%12" PRIu64 "  %s\n", count, name.c_str());
    }
}

} // namespace stress
