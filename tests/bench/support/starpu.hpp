// Starting StarPU the same way for every suite.
#pragma once

#include "measure.hpp"

#include <cstdlib>
#include <filesystem>
#include <starpu.h>

namespace bench {

inline void require(int status) {
    if (status != 0) {
        throw std::runtime_error("StarPU returned " + std::to_string(status));
    }
}

/// With CPU workers only. The caller shuts it down.
inline void start_starpu(uint32_t workers) {
    // Its calibration files go beside the driver, and its workers stay on the allowed cores.
    const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    setenv("STARPU_HOME", folder.c_str(), 0);
    setenv("STARPU_WORKERS_GETBIND", "1", 0);
    setenv("STARPU_SILENT", "1", 0);
    starpu_conf settings{};
    require(starpu_conf_init(&settings));
    settings.ncpus = static_cast<int>(workers);
    settings.ncuda = 0;
    settings.nopencl = 0;
    require(starpu_init(&settings));
    if (starpu_cpu_worker_get_count() != workers) {
        starpu_shutdown();
        throw Unsupported("this build allows at most " + std::to_string(STARPU_MAXCPUS) + " workers");
    }
}

} // namespace bench
