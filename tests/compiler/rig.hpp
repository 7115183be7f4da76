// What the compiler's tests share.
#pragma once

#include "double/control.hpp"
#include "support/harness.hpp"

#include <tutti/cpp/compiler.hpp>
#include <tutti/cpp/scheduler.hpp>

#include <dirent.h>
#include <ftw.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

/// Checks that a statement throws an error with this status, and that its message contains `part`.
#define CHECK_THROWS(expected, part, ...)       \
    do {                                        \
        tutti_status thrown = TUTTI_OK;         \
        try {                                   \
            (void)(__VA_ARGS__);                \
        } catch (const tutti::Error &error) {   \
            thrown = error.status();            \
            CHECK_CONTAINS(error.what(), part); \
        }                                       \
        CHECK_STATUS(thrown, expected);         \
    } while (false)

/// Defines the case `cuda.gpu.name`, which calls `function` with a rig on a real GPU.
#define GPU_CASE(name, function)    \
    static void gpu_test_##name() { \
        auto rig = Rig::on_gpu();   \
        (function)(rig);            \
    }                               \
    static const ::harness::Case gpu_case_##name("cuda.gpu." #name, gpu_test_##name)

/// Defines a case for the CPU, and one for a real GPU. The body has a `rig` on that device.
#define ON_EACH_DEVICE(name)         \
    static void name##_on(Rig &rig); \
    TEST(name) {                     \
        Rig rig;                     \
        name##_on(rig);              \
    }                                \
    GPU_CASE(name, name##_on);       \
    static void name##_on(Rig &rig)

namespace rig {

using tutti::KernelGroup;

inline std::string read_file(const std::string &path) {
    FILE *file = std::fopen(path.c_str(), "rb");
    CHECK(file != nullptr);
    std::string text(1U << 20U, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), file));
    std::fclose(file);
    return text;
}

inline void write_file(const std::string &path, const std::string &text) {
    FILE *file = std::fopen(path.c_str(), "wb");
    CHECK(file != nullptr);
    CHECK_EQ(std::fwrite(text.data(), 1, text.size(), file), text.size());
    CHECK_EQ(std::fclose(file), 0);
}

/// The paths of what is in a folder.
inline std::vector<std::string> list(const std::string &folder) {
    std::vector<std::string> paths;
    if (DIR *entries = opendir(folder.c_str())) {
        while (const dirent *entry = readdir(entries)) {
            if (entry->d_name[0] != '.') {
                paths.push_back(folder + "/" + entry->d_name);
            }
        }
        closedir(entries);
    }
    return paths;
}

/// A temporary folder, with a name that no shell would survive.
struct Folder {
    Folder() { CHECK(mkdtemp(path.data()) != nullptr); }
    Folder(const Folder &) = delete;
    ~Folder() {
        const auto remove = [](const char *entry, const struct stat *, int, FTW *) {
            return std::remove(entry);
        };
        nftw(path.c_str(), remove, 8, FTW_DEPTH | FTW_PHYS);
    }

    std::string path = "/tmp/tutti test 'a' \"b\" $c; XXXXXX";
};

/// The folder of the NVRTC of a major version, or a skip.
inline std::string nvrtc(int major) {
    std::string folder = PACKAGES + std::string(major == 12 ? "/nvidia/cuda_nvrtc/lib" : "/nvidia/cu13/lib");
    if (access((folder + "/libnvrtc.so." + std::to_string(major)).c_str(), R_OK) != 0) {
        SKIP("NVRTC is not among the test packages, which ./dev test fetches");
    }
    return folder;
}

/// The include folder of the CUDA toolkit that goes with the machine's NVRTC, or a skip.
inline std::string toolkit_headers() {
    const char *home = std::getenv("CUDA_HOME");
    std::string folder = std::string(home != nullptr ? home : "/usr/local/cuda") + "/include";
    if (access(folder.c_str(), R_OK) != 0) {
        SKIP("there is no CUDA toolkit; set CUDA_HOME");
    }
    return folder;
}

inline cuda_double::Control &driver() {
    if (cuda_double::control() == nullptr) {
        SKIP("the driver double is not built");
    }
    return *cuda_double::control();
}

inline tutti::CompilerOptions uncached(const std::string &nvrtc = {}) {
    return {TUTTI_COMPILER_NO_CACHE, {}, nvrtc};
}

inline tutti::CompileOptions for_cpu() { return {TUTTI_TARGET_CPU}; }

/// A kernel that stores `value` in `*out`.
inline KernelGroup storing(const std::string &value, const std::string &before = {}) {
    return KernelGroup::from_source("store.cu",
                                    before + "\n__global__ void store(int *out) { *out = " + value + "; }");
}

struct Random {
    uint32_t below(uint32_t limit) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        return static_cast<uint32_t>(state >> 33U) % limit;
    }

    template <class T> std::vector<T> values(size_t count, uint32_t limit) {
        std::vector<T> result(count);
        for (T &value : result) {
            value = static_cast<T>(below(limit));
        }
        return result;
    }

    uint64_t state = 1;
};

/// A compiler, and a stream and a scope on one device.
struct Rig {
    explicit Rig(const tutti::CompilerOptions &options = uncached(), tutti::Device on = tutti::Device::cpu())
        : device(std::move(on)), compiler(scheduler, options) {}

    static Rig on_gpu() {
        if (cuda_double::control() != nullptr || tutti::Device::count(TUTTI_ARCHITECTURE_CUDA) == 0) {
            SKIP("it needs a real GPU, and the driver double off the loader's path");
        }
        return Rig(uncached(), tutti::Device::cuda());
    }

    [[nodiscard]] tutti::CompileOptions targets() const {
        return {device.architecture() == TUTTI_ARCHITECTURE_CUDA ? TUTTI_TARGET_CUDA : TUTTI_TARGET_CPU};
    }

    /// Names a copy of `values` on the device.
    template <class T> tutti::Memory put(const char *name, const std::vector<T> &values) {
        tutti::Memory memory(device, values.size() * sizeof(T));
        stream.copy(memory, values.data(), memory.size());
        stream.wait();
        scope.set(name, memory);
        return memory;
    }

    template <class T> std::vector<T> get(const tutti::Memory &memory) {
        std::vector<T> values(memory.size() / sizeof(T));
        stream.copy(values.data(), memory, memory.size());
        stream.wait();
        return values;
    }

    /// Runs a kernel of one parameter, `int *out`, and gives the `count` elements, which start at zero.
    std::vector<int> run(tutti::InstructionRef instruction, const tutti::Geometry &geometry = {},
                         size_t count = 1) {
        const auto out = put("out", std::vector<int>(count));
        instruction.run(scope, stream, geometry);
        return get<int>(out);
    }

    tutti::Instruction build(const KernelGroup &group) { return compiler.build(group, for_cpu()); }

    tutti::Scheduler scheduler{tutti::SchedulerOptions{2}};
    tutti::Device device;
    tutti::Stream stream{scheduler, device};
    tutti::Compiler compiler;
    tutti::Scope scope;
};

/// How the threads of a group's kernel run on the CPU: "Loop", "Phases", "PhasesThenFibers" or "Fibers".
inline std::string way_of(const tutti::Compilation &compiled, size_t index) {
    const std::string source = compiled.result(index).cpu_source;
    const size_t end = source.rfind(">::exported"), start = source.rfind("::", end) + 2;
    return source.substr(start, end - start);
}

inline KernelGroup from_file(const std::string &name, const char *kernel) {
    auto group = KernelGroup::from_source(name, read_file(KERNELS + name), kernel);
    group.include_paths = {KERNELS};
    group.arguments = {"out"};
    return group;
}

/// Runs a kernel that checks itself, as `kernels/expect.h` describes.
inline void check_file(Rig &rig, const std::string &name, const char *kernel,
                       const tutti::Geometry &geometry) {
    const auto compiled = rig.compiler.compile({from_file(name, kernel)}, rig.targets());
    const auto out = rig.run(compiled.instruction(0), geometry, 3);
    const auto [grid, block] = std::pair(geometry.raw().grid, geometry.raw().block);
    const int failed_line = out[0];
    CHECK_EQ(failed_line, 0);
    CHECK_EQ(out[1], grid.x * block.x * block.y);
    CHECK_EQ(compiled.result(0).log, "");
}

/// The kernels of the folder `kernels`.
std::vector<KernelGroup> classics();

/// Runs a compilation of them, and compares the results with those of plain loops.
void check_classics(Rig &rig, const tutti::Compilation &compiled);

} // namespace rig
