// Shows the unmodified library another machine. This program defines a few functions of the C library, so
// the library's calls reach them first; they pass everything on unless a Machine exists.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <mutex>
#include <string>
#include <sys/types.h>
#include <vector>

namespace fake {

/// What is behind the files in /dev/dsa. Failures set errno.
class Driver {
public:
    virtual ~Driver() = default;
    virtual bool open(const std::string &queue) = 0;
    virtual void *map(const std::string &queue, size_t length) = 0;
    virtual ssize_t write(const std::string &queue, const void *data, size_t length) = 0;
};

/// Create it before the first call of the library, which reads the topology once.
class Machine {
public:
    /// Takes names of files in sysfs/. Nothing else exists under /sys/devices/system or /sys/bus/dsa.
    Machine(std::initializer_list<const char *> snapshots);
    Machine(const Machine &) = delete;
    ~Machine();

    [[nodiscard]] std::string read(const std::string &path) const;
    void write(const std::string &path, const std::string &text, const char *mode = "w") const;

    /// The calling thread's CPUs, one bit each.
    [[nodiscard]] unsigned affinity() const;
    /// Every set of CPUs that any thread has been given, in order.
    [[nodiscard]] std::vector<unsigned> affinity_changes();

    /// The CPUs that the container has, one bit each.
    unsigned cpu_set = 0xff;
    /// If not 0, the errno that these calls fail with.
    int setaffinity_error = 0, mbind_error = 0, move_pages_error = 0;
    /// Memory that is bound to a node has room there for this many bytes. All else is on node 0.
    size_t room = ~size_t{0};
    Driver *driver = nullptr;

private:
    friend struct Kernel;

    struct Binding {
        size_t length;
        int node;
    };

    std::string root_;
    std::mutex mutex_;
    std::map<size_t, Binding> bindings_;
    std::map<int, std::string> queue_files_;
    std::vector<unsigned> affinity_changes_;
};

} // namespace fake
