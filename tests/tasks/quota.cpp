// The CPU quota. The library is shown a made-up cgroup, so the test needs no privilege.
#include "support.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

/// Stands in for /proc/self/cgroup, unless it is NULL.
const char *membership = nullptr;

void write_file(const std::string &path, const std::string &text) {
    std::FILE *file = std::fopen(path.c_str(), "w");
    CHECK(file != nullptr);
    CHECK(std::fputs(text.c_str(), file) >= 0);
    CHECK_EQ(std::fclose(file), 0);
}

int default_workers_under(const char *cpu_max) {
    char folder[] = "/tmp/tutti-cgroup-XXXXXX";
    CHECK(mkdtemp(folder) != nullptr);
    const std::string group = folder;
    const std::string files[] = {group + "/membership", group + "/cgroup.controllers", group + "/cpu.max"};
    // A group's path counts from /sys/fs/cgroup.
    write_file(files[0], "0::/../../.." + group + "\n");
    write_file(files[1], "cpu\n");
    write_file(files[2], cpu_max);

    membership = files[0].c_str();
    uint32_t workers = 0;
    CHECK_OK(tutti_scheduler_get_num_workers(Scheduler(0), &workers));
    membership = nullptr;
    for (const std::string &file : files) {
        unlink(file.c_str());
    }
    rmdir(folder);
    return static_cast<int>(workers);
}

} // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = (static_cast<unsigned>(flags) & unsigned{O_CREAT}) != 0 ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    const bool replaced = membership != nullptr && std::strcmp(path, "/proc/self/cgroup") == 0;
    return static_cast<int>(syscall(SYS_openat, AT_FDCWD, replaced ? membership : path, flags, mode));
}

TEST(the_default_number_of_workers_is_the_lesser_of_cpu_set_and_quota) {
    cpu_set_t cpus;
    CHECK_EQ(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    if (CPU_COUNT(&cpus) < 2 || access("/sys/fs/cgroup", F_OK) != 0 ||
        access("/sys/fs/cgroup/cpu.max", F_OK) == 0) {
        SKIP("it needs two CPUs, and a /sys/fs/cgroup with no quota of its own");
    }
    CHECK_EQ(default_workers_under("100000 100000\n"), 1);
    CHECK_EQ(default_workers_under("10000 100000\n"), 1);
    CHECK_EQ(default_workers_under("200000 100000\n"), 2);
    CHECK_EQ(default_workers_under("900000000 100000\n"), CPU_COUNT(&cpus));
}
