// Every other test relies on a wrong value failing its check.
#include "support/harness.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace {

/// Runs `body` in a child, and aborts unless that exits with `status` and prints `message`. The checks under
/// test take no part in the verdict.
void expect_exit(int status, const char *message, void (*body)()) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) {
        std::abort();
    }
    const pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        body();
        _exit(0);
    }
    close(ends[1]);
    int result = 0;
    std::array<char, 4096> output{};
    const bool ended =
        waitpid(child, &result, 0) == child && read(ends[0], output.data(), output.size() - 1) > 0;
    close(ends[0]);
    if (!ended || !WIFEXITED(result) || WEXITSTATUS(result) != status ||
        std::string_view(output.data()).find(message) == std::string_view::npos) {
        std::abort();
    }
}

} // namespace

TEST(equal_values_pass_whatever_their_types) {
    const std::atomic<int> three{3};
    const char *none = nullptr;
    CHECK_EQ(three, std::uint64_t{3});
    CHECK_EQ(std::string("text").c_str(), "text");
    CHECK_EQ(none, nullptr);
    CHECK_CONTAINS(std::string("a haystack"), "hay");
}

TEST(wrong_values_fail_and_are_printed) {
    expect_exit(1, "CHECK(1 > 2)", [] { CHECK(1 > 2); });
    expect_exit(1, "actual: 18446744073709551615", [] { CHECK_EQ(UINT64_MAX, UINT64_MAX - 1); });
    expect_exit(1, "actual: -1", [] { CHECK_EQ(-1, UINT64_MAX); });
    expect_exit(1, "expected: b", [] { CHECK_EQ(std::string("a"), "b"); });
    expect_exit(1, "lacks: needle", [] { CHECK_CONTAINS("a haystack", "needle"); });
    expect_exit(1, "last error: ", [] { CHECK_OK(tutti_task_wait(0, 0)); });
}

TEST(a_skip_has_its_own_status_and_gives_its_reason) {
    expect_exit(77, "no device", [] { SKIP("no device"); });
}
