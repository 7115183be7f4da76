#include "machine.hpp"

#include "report.hpp"

#include <ftw.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace stress {
namespace {

std::string read_text(const char *path) {
    std::FILE *file = std::fopen(path, "r");
    REQUIRE(file != nullptr);
    std::string text(1U << 16U, '\0');
    text.resize(std::fread(text.data(), 1, text.size(), file));
    REQUIRE(std::fclose(file) == 0);
    return text;
}

tutti_kernel_group cooperative_group(bool has_barriers) {
    auto group = sized<tutti_kernel_group>();
    group.flags = TUTTI_KERNEL_GROUP_COOPERATIVE;
    group.name = "cooperative_affine";
    group.source = has_barriers ? R"(
        #include <cooperative_groups.h>
        __global__ void mirror(unsigned *words, unsigned count, unsigned factor, unsigned addend) {
            const auto grid = cooperative_groups::this_grid();
            const unsigned own = grid.thread_rank();
            for (int turn = 0; turn < 2; turn++) {
                const unsigned other = own < count ? words[count - 1 - own] : 0;
                grid.sync();
                if (own < count) words[own] = turn == 0 ? other * factor : other + addend;
                grid.sync();
            }
        })"
                                : R"(
        __global__ void direct(unsigned *words, unsigned count, unsigned factor, unsigned addend) {
            const unsigned own = blockIdx.x * blockDim.x + threadIdx.x;
            if (own < count) words[own] = words[own] * factor + addend;
        })";
    return group;
}

} // namespace

tutti_kernel_group affine_group() {
    auto group = sized<tutti_kernel_group>();
    group.name = "compiled_affine";
    group.parameters = "unsigned factor, unsigned addend, unsigned *words";
    group.statements = "words = words * factor + addend";
    return group;
}

Machine::Machine(bool on_gpu) : ptx(read_text(KERNELS_PTX)), folder("/tmp/tutti-stress-XXXXXX") {
    REQUIRE(mkdtemp(folder.data()) != nullptr);
    if (on_gpu) {
        uint32_t version = 0;
        OK(tutti_cuda_get_driver_version(&version));
        affine_runs_on_gpu = true;
    } else if (DOUBLE_LIBRARY[0] != '\0') {
        // The library then finds it by its SONAME, ahead of a real driver.
        REQUIRE(dlopen(DOUBLE_LIBRARY, RTLD_NOW) != nullptr);
        driver = cuda_double::control();
        affine_runs_on_gpu = access(NVRTC_FOLDER, R_OK) == 0;
    }
    if (on_gpu || driver != nullptr) {
        OK(tutti_device_get_count(TUTTI_ARCHITECTURE_CUDA, &gpus));
    }
    if (!affine_runs_on_gpu) {
        std::printf("leaving out %s, for want of the test packages that ./dev fetches\n",
                    driver != nullptr ? "compiled kernels on CUDA" : "CUDA");
    }
    OK(tutti_scheduler_create(nullptr, &scheduler));
    for (const Affine kind : {Affine::plain, Affine::with_barriers, Affine::without_barriers}) {
        OK(tutti_instruction_destroy(compile_affine(kind, scheduler, false)));
    }
}

tutti_instruction *Machine::compile_affine(Affine kind, tutti_scheduler *where, bool is_cached) const {
    tutti_compiler *compiler = nullptr;
    tutti_compilation *compilation = nullptr;
    tutti_instruction *instruction = nullptr;
    auto setup = sized<tutti_compiler_options>();
    setup.cache_dir = folder.c_str();
    setup.cache_max_bytes = 1U << 24U;
    setup.nvrtc = affine_runs_on_gpu && driver != nullptr ? NVRTC_FOLDER : nullptr;
    auto options = sized<tutti_compile_options>();
    options.targets = affine_runs_on_gpu ? TUTTI_TARGET_CPU | TUTTI_TARGET_CUDA : TUTTI_TARGET_CPU;
    // The double runs PTX, but no cubin.
    options.cuda_architecture = affine_runs_on_gpu ? "compute_75" : nullptr;
    const tutti_kernel_group group =
        kind == Affine::plain ? affine_group() : cooperative_group(kind == Affine::with_barriers);
    auto result = sized<tutti_kernel_group_result>();
    OK(tutti_compiler_create(where, &setup, &compiler));
    OK(tutti_compiler_compile(compiler, &group, 1, &options, &compilation));
    OK(tutti_compiler_destroy(compiler));
    OK(tutti_compilation_wait(compilation, TUTTI_FOREVER));
    OK(tutti_compilation_get_result(compilation, 0, &result));
    REQUIRE((result.flags == TUTTI_KERNEL_GROUP_RESULT_CACHED) == is_cached);
    OK(tutti_compilation_get_instruction(compilation, 0, &instruction));
    OK(tutti_compilation_destroy(compilation));
    return instruction;
}

Machine::~Machine() {
    OK(tutti_scheduler_destroy(scheduler));
    // A trace may still be running.
    EXPECT(tutti_trace_stop(nullptr), TUTTI_OK, TUTTI_INVALID_STATE);
    const auto remove = [](const char *path, const struct stat *, int, FTW *) { return std::remove(path); };
    nftw(folder.c_str(), remove, 8, FTW_DEPTH | FTW_PHYS);
}

void Machine::check_driver() const {
    for (int tries = 0; !driver->leaks().empty(); ++tries) {
        if (tries == 20'000) {
            fail(__FILE__, __LINE__, "the driver still has:\n" + driver->leaks());
        }
        tutti_device *gpu = nullptr;
        for (uint32_t i = 0; tutti_device_open(TUTTI_ARCHITECTURE_CUDA, i, &gpu) == TUTTI_OK; ++i) {
            OK(tutti_device_trim(gpu));
            OK(tutti_device_destroy(gpu));
        }
        usleep(500);
    }
    if (const std::string breaches = driver->take_violations(); !breaches.empty()) {
        fail(__FILE__, __LINE__, "the driver's rules were broken:\n" + breaches);
    }
}

} // namespace stress
