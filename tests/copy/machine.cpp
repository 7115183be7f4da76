#include "machine.hpp"

#include "support/harness.hpp"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <fcntl.h>
#include <ftw.h>
#include <string_view>
#include <sys/stat.h>
#include <sys/syscall.h>

namespace fake {
namespace {

std::atomic<Machine *> current{nullptr};
/// 0 until the thread's CPUs are set.
thread_local unsigned own_cpus = 0;

/// Calls the definition that `Replacement` hides.
template <auto Replacement, class... Arguments> auto pass_on(const char *name, Arguments... arguments) {
    static std::atomic<void *> next{nullptr};
    if (next == nullptr) {
        next = dlsym(RTLD_NEXT, name);
    }
    return reinterpret_cast<decltype(Replacement)>(next.load())(arguments...);
}

int fail_with(int error) {
    errno = error;
    return -1;
}

bool starts_with(std::string_view text, std::string_view start) {
    return text.substr(0, start.size()) == start;
}

std::vector<std::string> lines_of(const std::string &path) {
    std::FILE *file = std::fopen(path.c_str(), "r");
    std::vector<std::string> lines;
    if (file != nullptr) {
        for (char line[256]; std::fgets(line, sizeof line, file) != nullptr;) {
            lines.emplace_back(line, std::strcspn(line, "\n"));
        }
        std::fclose(file);
    }
    return lines;
}

} // namespace

Machine::Machine(std::initializer_list<const char *> snapshots) {
    const char *folder = std::getenv("TMPDIR");
    root_ = std::string(folder != nullptr ? folder : "/tmp") + "/tutti-sysfs-XXXXXX";
    CHECK(mkdtemp(root_.data()) != nullptr);
    for (const char *snapshot : snapshots) {
        const std::vector<std::string> lines = lines_of(std::string(SYSFS_SNAPSHOTS "/") + snapshot + ".txt");
        CHECK(!lines.empty());
        for (const std::string &line : lines) {
            if (line[0] != '#') {
                write(line.substr(0, line.find(':')), line.substr(line.find(':') + 1), "a");
            }
        }
    }
    current = this;
}

Machine::~Machine() {
    current = nullptr;
    const auto remove = [](const char *path, const struct stat *, int, FTW *) { return std::remove(path); };
    nftw(root_.c_str(), remove, 8, FTW_DEPTH | FTW_PHYS);
}

std::string Machine::read(const std::string &path) const {
    const std::vector<std::string> lines = lines_of(root_ + path);
    return lines.empty() ? "" : lines.front();
}

void Machine::write(const std::string &path, const std::string &text, const char *mode) const {
    for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string::npos;) {
        mkdir((root_ + path.substr(0, slash)).c_str(), 0700);
    }
    std::FILE *file = std::fopen((root_ + path).c_str(), mode);
    CHECK(file != nullptr);
    std::fprintf(file, "%s\n", text.c_str());
    std::fclose(file);
}

unsigned Machine::affinity() const { return own_cpus != 0 ? own_cpus : cpu_set; }

std::vector<unsigned> Machine::affinity_changes() {
    const std::lock_guard lock(mutex_);
    return affinity_changes_;
}

/// The labels give these functions the C library's names without clashing with its declarations. Open and
/// syscall are variadic there, which makes no difference to integer arguments on Linux.
struct Kernel {
    static int open(const char *path, int flags, unsigned mode) __asm__("open64");
    static void *opendir(const char *path) __asm__("opendir");
    static void *mmap(void *at, size_t length, int access, int flags, int file, long offset) __asm__("mmap");
    static ssize_t write(int file, const void *data, size_t length) __asm__("write");
    static int getaffinity(int thread, size_t size, void *mask) __asm__("sched_getaffinity");
    static int setaffinity(int thread, size_t size, const void *mask) __asm__("sched_setaffinity");
    static long syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

    static std::string redirect(const char *path) {
        const bool replaced = starts_with(path, "/sys/devices/system/") || starts_with(path, "/sys/bus/dsa");
        return replaced && current != nullptr ? current.load()->root_ + path : path;
    }

    /// Empty unless `file` is a work queue.
    static std::string queue_of(int file) {
        Machine *machine = current;
        if (machine == nullptr || file <= 2) {
            return "";
        }
        const std::lock_guard lock(machine->mutex_);
        return machine->queue_files_[file];
    }

    static long mbind(Machine &machine, size_t start, size_t length, const unsigned long *mask) {
        if (machine.mbind_error != 0) {
            return fail_with(machine.mbind_error);
        }
        const int node = __builtin_ctzl(*mask);
        if (machine.read("/sys/devices/system/node/node" + std::to_string(node) + "/meminfo").find(" 0 kB") !=
            std::string::npos) {
            return fail_with(EINVAL);
        }
        const std::lock_guard lock(machine.mutex_);
        auto &bindings = machine.bindings_;
        bindings.erase(bindings.lower_bound(start), bindings.lower_bound(start + length));
        bindings[start] = {length < machine.room ? length : machine.room, node};
        return 0;
    }

    static long locate(Machine &machine, size_t count, const size_t *pages, int *nodes) {
        if (machine.move_pages_error != 0) {
            return fail_with(machine.move_pages_error);
        }
        const std::lock_guard lock(machine.mutex_);
        for (size_t i = 0; i < count; ++i) {
            nodes[i] = 0;
            for (const auto &[start, binding] : machine.bindings_) {
                nodes[i] = pages[i] - start < binding.length ? binding.node : nodes[i];
            }
        }
        return 0;
    }
};

int Kernel::open(const char *path, int flags, unsigned mode) {
    constexpr std::string_view queues = "/dev/dsa/";
    Machine *machine = current;
    const std::string queue = machine != nullptr && starts_with(path, queues) ? path + queues.size() : "";
    if (!queue.empty() &&
        (machine->driver == nullptr ? fail_with(ENOENT) != 0 : !machine->driver->open(queue))) {
        return -1;
    }
    const int file =
        pass_on<open>("open64", queue.empty() ? redirect(path).c_str() : "/dev/null", flags, mode);
    if (machine != nullptr && file >= 0) {
        const std::lock_guard lock(machine->mutex_);
        machine->queue_files_[file] = queue;
    }
    return file;
}

void *Kernel::opendir(const char *path) { return pass_on<opendir>("opendir", redirect(path).c_str()); }

void *Kernel::mmap(void *at, size_t length, int access, int flags, int file, long offset) {
    const std::string queue = queue_of(file);
    return queue.empty() ? pass_on<mmap>("mmap", at, length, access, flags, file, offset)
                         : current.load()->driver->map(queue, length);
}

ssize_t Kernel::write(int file, const void *data, size_t length) {
    const std::string queue = queue_of(file);
    return queue.empty() ? pass_on<write>("write", file, data, length)
                         : current.load()->driver->write(queue, data, length);
}

int Kernel::getaffinity(int thread, size_t size, void *mask) {
    const Machine *machine = current;
    if (machine == nullptr) {
        return pass_on<getaffinity>("sched_getaffinity", thread, size, mask);
    }
    std::memset(mask, 0, size);
    *static_cast<unsigned long *>(mask) = machine->affinity();
    return 0;
}

int Kernel::setaffinity(int thread, size_t size, const void *mask) {
    Machine *machine = current;
    if (machine == nullptr) {
        return pass_on<setaffinity>("sched_setaffinity", thread, size, mask);
    }
    const auto cpus = static_cast<unsigned>(*static_cast<const unsigned long *>(mask) & machine->cpu_set);
    if (machine->setaffinity_error != 0 || cpus == 0) {
        return fail_with(cpus == 0 ? EINVAL : machine->setaffinity_error);
    }
    own_cpus = cpus;
    const std::lock_guard lock(machine->mutex_);
    machine->affinity_changes_.push_back(cpus);
    return 0;
}

long Kernel::syscall(long number, long a, long b, long c, long d, long e, long f) {
    Machine *machine = current;
    if (machine != nullptr && number == SYS_mbind) {
        return mbind(*machine, a, b, reinterpret_cast<const unsigned long *>(d));
    }
    if (machine != nullptr && number == SYS_move_pages) {
        CHECK_EQ(d, 0);
        return locate(*machine, b, reinterpret_cast<const size_t *>(c), reinterpret_cast<int *>(e));
    }
    return pass_on<syscall>("syscall", number, a, b, c, d, e, f);
}

} // namespace fake
