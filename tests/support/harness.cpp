// Reports failed checks, and is the main program of every test executable.
#include "support/harness.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <map>

namespace harness {
namespace {

const Case *last_case = nullptr;

/// Skips destructors and exit handlers: they could wait for the very task that is failing.
[[noreturn]] void leave(int status) {
    std::fflush(nullptr);
    std::_Exit(status);
}

void print(const Site &site) { std::fprintf(stderr, "%s:%d: %s failed\n", site.file, site.line, site.check); }

void print(const char *label, Text text) {
    std::fprintf(stderr, "  %s: %.*s\n", label, static_cast<int>(text.view.size()), text.view.data());
}

using Cases = std::map<std::string_view, const Case *>;

/// Runs each case in a child process and prints a summary.
int run_each(const Cases &cases) {
    int passed = 0;
    int failed = 0;
    int skipped = 0;
    for (const auto &entry : cases) {
        const Case &test = *entry.second;
        std::fflush(nullptr);
        const pid_t child = fork();
        if (child == 0) {
            test.body();
            return EXIT_SUCCESS;
        }
        int status = 0;
        const bool exited = child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status);
        const char *outcome = "ok";
        if (exited && WEXITSTATUS(status) == EXIT_SUCCESS) {
            ++passed;
        } else if (exited && WEXITSTATUS(status) == SKIP_STATUS) {
            ++skipped;
            outcome = "skipped";
        } else {
            ++failed;
            outcome = "FAILED";
        }
        std::printf("%-8s%s\n", outcome, test.name);
    }
    std::printf("%d passed, %d failed, %d skipped\n", passed, failed, skipped);
    return failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

} // namespace

Case::Case(const char *name, void (*body)()) noexcept : name(name), body(body), previous(last_case) {
    last_case = this;
}

void fail(const Site &site) {
    print(site);
    leave(EXIT_FAILURE);
}

void fail_unequal(const Site &site, long double actual, long double expected) {
    print(site);
    std::fprintf(stderr, "  actual: %.20Lg\n  expected: %.20Lg\n", actual, expected);
    leave(EXIT_FAILURE);
}

void fail_status(const Site &site, tutti_status actual, tutti_status expected) {
    print(site);
    std::fprintf(stderr, "  status: %d\n  expected: %d\n", actual, expected);
    print("last error", tutti_last_error());
    leave(EXIT_FAILURE);
}

void skip(Text reason) {
    print("skipped", reason);
    leave(SKIP_STATUS);
}

void check_equal_text(const Site &site, Text actual, Text expected) {
    if (actual.is_null != expected.is_null || actual.view != expected.view) {
        print(site);
        print("actual", actual);
        print("expected", expected);
        leave(EXIT_FAILURE);
    }
}

void check_contains(const Site &site, Text text, Text part) {
    if (text.is_null || text.view.find(part.view) == std::string_view::npos) {
        print(site);
        print("text", text);
        print("lacks", part);
        leave(EXIT_FAILURE);
    }
}

} // namespace harness

int main(int argc, char **argv) {
    harness::Cases cases;
    for (const harness::Case *test = harness::last_case; test != nullptr; test = test->previous) {
        if (!cases.emplace(test->name, test).second) {
            std::fprintf(stderr, "two cases are named %s\n", test->name);
            return EXIT_FAILURE;
        }
    }
    if (argc == 1) {
        return harness::run_each(cases);
    }
    if (argc == 2 && std::string_view(argv[1]) == "--list") {
        for (const auto &entry : cases) {
            std::puts(entry.second->name);
        }
        return EXIT_SUCCESS;
    }
    const auto found = cases.find(argv[1]);
    if (argc > 2 || found == cases.end()) {
        std::fprintf(stderr, "usage: %s [--list | CASE], where CASE is a name that --list prints\n", argv[0]);
        return EXIT_FAILURE;
    }
    found->second->body();
    return EXIT_SUCCESS;
}
