// The C++ compiler as a child of someone else's process.
#include "rig.hpp"

#include <sys/stat.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>

namespace rig {

/// Options for a compiler that is this shell script.
static tutti::CompilerOptions scripted(const Folder &folder, const std::string &script) {
    const std::string path = folder.path + "/c++";
    write_file(path, "#!/bin/sh\n" + script + "\n");
    CHECK_EQ(chmod(path.c_str(), 0700), 0);
    return {TUTTI_COMPILER_NO_CACHE, path};
}

static void check_nothing_is_left(const Folder &temporary) {
    CHECK(list(temporary.path).empty());
    CHECK(waitpid(-1, nullptr, WNOHANG) == -1 && errno == ECHILD);
}

TEST(nothing_is_left_whatever_the_host_does_with_sigchld) {
    const Folder temporary;
    setenv("TMPDIR", temporary.path.c_str(), 1);
    void (*const reap_all)(int) = [](int) {
        while (waitpid(-1, nullptr, WNOHANG) > 0) {
        }
    };
    for (const auto handler : {SIG_DFL, SIG_IGN, reap_all}) {
        std::signal(SIGCHLD, handler);
        Rig rig;
        const auto compiled =
            rig.compiler.compile({storing("1"), storing("oops"), storing("1", "#error no")}, for_cpu());
        CHECK_EQ(rig.run(compiled.instruction(0))[0], 1);
        CHECK_THROWS(TUTTI_COMPILE_FAILED, "oops", compiled.instruction(1));
        CHECK_THROWS(TUTTI_COMPILE_FAILED, "#error no", compiled.instruction(2));
        check_nothing_is_left(temporary);
    }
}

TEST(a_compiler_that_hangs_is_stopped_with_its_children) {
    const Folder folder, temporary;
    setenv("TMPDIR", temporary.path.c_str(), 1);
    // The compiler and its child inherit this pipe, which ends only once both are gone.
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    auto options = scripted(folder, "touch \"$TMPDIR/litter\"; sleep 1000 & wait");
    options.timeout = std::chrono::milliseconds(200);
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "was stopped after 200ms", Rig(options).build(storing("1")));
    close(ends[1]);
    char byte = 0;
    CHECK_EQ(read(ends[0], &byte, 1), 0);
    check_nothing_is_left(temporary);
}

TEST(a_compiler_that_is_missing_or_broken_is_named) {
    const Folder folder;
    const auto build = [](const tutti::CompilerOptions &options) { return Rig(options).build(storing("1")); };
    CHECK_THROWS(TUTTI_UNSUPPORTED, "'no such c++' is not a program",
                 build({TUTTI_COMPILER_NO_CACHE, "no such c++"}));
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "killed by signal 9", build(scripted(folder, "kill -9 $$")));
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "made nothing", build(scripted(folder, "exit 0")));
    // A linker that died halfway, where no exit status says so.
    std::signal(SIGCHLD, SIG_IGN);
    const char *halves = "c++ \"$@\"; case $* in *-shared*) truncate -s 4000 \"$TMPDIR/product\";; esac";
    CHECK_THROWS(TUTTI_COMPILE_FAILED, "made nothing", build(scripted(folder, halves)));
    setenv("TMPDIR", "/nonexistent", 1);
    CHECK_THROWS(TUTTI_OUT_OF_RESOURCES, "set TMPDIR", build(uncached()));
    setenv("PATH", "/nonexistent", 1);
    unsetenv("TUTTI_CXX");
    CHECK_THROWS(TUTTI_UNSUPPORTED, "install g++ or clang++, or name one in TUTTI_CXX", build(uncached()));
}

TEST(defines_and_options_reach_the_compiler_as_they_are) {
    Rig rig;
    auto group = storing("sizeof TEXT * 100 + sizeof OTHER");
    group.defines = {"TEXT=\"$(exit 1) `a` 'b'\""};
    CHECK_EQ(rig.run(rig.compiler.build(group, {TUTTI_TARGET_CPU, {}, 0, {"-DOTHER=\"a; b\""}}))[0], 1805);
}

TEST(many_kernels_stay_apart_and_hold_no_descriptors) {
    const Folder cache;
    Rig rig({0, {}, {}, cache.path});
    const auto first = rig.compiler.compile({storing("0"), storing("1")}, for_cpu());
    first.wait();
    const size_t descriptors = list("/proc/self/fd").size();
    std::vector<KernelGroup> groups(200, storing("0"));
    for (size_t index = 0; index < groups.size(); index += 3) {
        groups[index] = storing("1");
    }
    const auto compiled = rig.compiler.compile(groups, for_cpu());
    for (size_t index = 0; index < groups.size(); index++) {
        CHECK_EQ(rig.run(compiled.instruction(index))[0], index % 3 == 0 ? 1 : 0);
    }
    CHECK_EQ(list("/proc/self/fd").size(), descriptors);
}

} // namespace rig
