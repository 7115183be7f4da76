// Containers and large machines. This program defines a few functions of the C library, and so shows the
// library snapshots of /proc and /sys with no privilege.
#include "tasks/support.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <cstring>
#include <map>

namespace {

using Files = std::map<std::string, std::string>;

/// If not NULL, all that there is of control groups.
const Files *snapshot = nullptr;
/// If not 0, the process has so many CPUs, with every other number.
size_t num_cpus = 0;
/// The highest CPU that a thread has been confined to alone.
std::atomic<size_t> highest_pin{0};

constexpr uint64_t MIB = 1U << 20U;

const char *const VERSION_2 =
    "25 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
    "35 25 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";

/// A container that sees its own groups at the mount points, under their names on the host.
const char *const VERSION_1 =
    "31 30 0:27 /docker/4f /sys/fs/cgroup/cpu,cpuacct ro master:11 - cgroup cgroup rw,cpu,cpuacct\n"
    "32 30 0:28 /docker/4f /sys/fs/cgroup/cpuset ro master:12 - cgroup cgroup rw,cpuset\n"
    "33 30 0:29 /docker/4f /sys/fs/cgroup/the\\040memory ro master:13 - cgroup cgroup rw,memory\n";

Files version_2(const char *file, const char *of_job, const char *of_step) {
    return {{"/proc/self/mountinfo", VERSION_2},
            {"/proc/self/cgroup", "0::/job:7/step\n"},
            {std::string("/sys/fs/cgroup/job:7/") + file, of_job},
            {std::string("/sys/fs/cgroup/job:7/step/") + file, of_step},
            {std::string("/sys/fs/cgroup/other/") + file, "1 100000\n"}};
}

Files version_1(Files files) {
    files["/proc/self/mountinfo"] = VERSION_1;
    files["/proc/self/cgroup"] = "5:memory:/docker/4f\n4:cpuset:/docker/4f\n3:cpu,cpuacct:/docker/4f\n0::/\n";
    return files;
}

uint32_t default_workers(const Files &files) {
    snapshot = &files;
    uint32_t workers = 0;
    CHECK_OK(tutti_scheduler_get_num_workers(Scheduler(0, TUTTI_SCHEDULER_HOST_WORKERS_ONLY), &workers));
    snapshot = nullptr;
    return workers;
}

/// The library reads it once, so each answer takes a process.
void check_capacity(const Files &files, uint64_t bytes) {
    const pid_t child = fork();
    if (child == 0) {
        snapshot = &files;
        tutti_device *cpu = nullptr;
        CHECK_OK(tutti_device_open(TUTTI_ARCHITECTURE_CPU, 0, &cpu));
        tutti_device_properties properties{};
        properties.struct_size = sizeof properties;
        CHECK_OK(tutti_device_get_properties(cpu, &properties));
        CHECK_EQ(properties.memory_bytes, bytes);
        tutti_memory *memory = nullptr;
        CHECK_STATUS(tutti_memory_create(cpu, bytes + 1, nullptr, &memory), TUTTI_OUT_OF_RESOURCES);
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

uint64_t physical_bytes() { return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)); }

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

extern "C" int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = (static_cast<unsigned>(flags) & unsigned{O_CREAT}) != 0 ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (snapshot == nullptr ||
        (std::strstr(path, "cgroup") == nullptr && std::strstr(path, "mountinfo") == nullptr)) {
        return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
    }
    const auto found = snapshot->find(path);
    if (found == snapshot->end()) {
        errno = ENOENT;
        return -1;
    }
    const int file = memfd_create("snapshot", 0);
    CHECK_EQ(pwrite(file, found->second.data(), found->second.size(), 0), found->second.size());
    return file;
}

extern "C" int sched_getaffinity(pid_t thread, size_t bytes, cpu_set_t *set) noexcept {
    std::memset(set, 0, bytes);
    if (num_cpus == 0) {
        return syscall(SYS_sched_getaffinity, thread, bytes, set) < 0 ? -1 : 0;
    }
    if (8 * bytes < 2 * num_cpus) {
        errno = EINVAL;
        return -1;
    }
    for (size_t cpu = 0; cpu < num_cpus; ++cpu) {
        CPU_SET_S(2 * cpu, bytes, set);
    }
    return 0;
}

extern "C" int sched_setaffinity(pid_t thread, size_t bytes, const cpu_set_t *set) noexcept {
    if (num_cpus == 0) {
        return static_cast<int>(syscall(SYS_sched_setaffinity, thread, bytes, set));
    }
    if (CPU_COUNT_S(bytes, set) == 1 && CPU_ISSET_S(2 * (num_cpus - 1), bytes, set)) {
        highest_pin = 2 * (num_cpus - 1);
    }
    return 0;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

TEST(the_default_number_of_workers_is_the_lesser_of_cpu_set_and_quota) {
    num_cpus = 8;
    const char *none = "max 100000\n";
    CHECK_EQ(default_workers({}), 8);
    CHECK_EQ(default_workers(version_2("cpu.max", none, none)), 8);
    CHECK_EQ(default_workers(version_2("cpu.max", none, "100000 100000\n")), 1);
    CHECK_EQ(default_workers(version_2("cpu.max", none, "10000 100000\n")), 1);
    CHECK_EQ(default_workers(version_2("cpu.max", "200000 100000\n", "400000 100000\n")), 2);
    CHECK_EQ(default_workers(version_2("cpu.max", "900000000 100000\n", none)), 8);
    CHECK_EQ(default_workers(version_2("cpu.max", "100000 0\n", "")), 8);
    const auto with_quota = [](const char *quota) {
        return version_1({{"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota},
                          {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "50000\n"}});
    };
    CHECK_EQ(default_workers(with_quota("175000\n")), 3);
    CHECK_EQ(default_workers(with_quota("-1\n")), 8);
}

TEST(the_cpus_capacity_is_the_memory_limit_of_a_cgroup_of_version_2) {
    check_capacity(version_2("memory.max", "max\n", "67108864\n"), 64 * MIB);
    check_capacity(version_2("memory.max", "33554432\n", "67108864\n"), 32 * MIB);
    check_capacity(version_2("memory.max", "max\n", "max\n"), physical_bytes());
    check_capacity(version_2("memory.max", "", "much\n"), physical_bytes());
    check_capacity({{"/proc/self/cgroup", "0::/\n"}, {"/sys/fs/cgroup/memory.max", "67108864\n"}}, 64 * MIB);
}

TEST(the_cpus_capacity_is_the_memory_limit_of_a_cgroup_of_version_1) {
    const std::string group = "/sys/fs/cgroup/the memory/", limit = group + "memory.limit_in_bytes";
    const char *none = "9223372036854771712\n", *above = "cache 4096\nhierarchical_memory_limit 33554432\n";
    check_capacity(version_1({{limit, "67108864\n"}}), 64 * MIB);
    check_capacity(version_1({{limit, none}, {group + "memory.stat", above}}), 32 * MIB);
    check_capacity(version_1({{limit, none}}), physical_bytes());
}

TEST(a_machine_may_have_more_than_1024_cpus) {
    num_cpus = 1100;
    CHECK_EQ(default_workers(version_2("cpu.max", "", "105000000 100000\n")), 1050);
    const Files none;
    snapshot = &none;
    const Scheduler scheduler(0, TUTTI_SCHEDULER_PIN_WORKERS);
    snapshot = nullptr;
    uint32_t workers = 0;
    CHECK_OK(tutti_scheduler_get_num_workers(scheduler, &workers));
    CHECK_EQ(workers, 1100);
    until([] { return highest_pin == 2198; });
    Counter runs{0};
    const auto piece = [&](size_t begin, size_t end) {
        for (; begin < end; ++begin) {
            spawn_plain(scheduler, count_run, &runs);
        }
        return 0;
    };
    CHECK_OK(parallel_for(scheduler, 0, 5000, piece));
    CHECK_OK(drain(scheduler));
    CHECK_EQ(runs, 5000);
}
