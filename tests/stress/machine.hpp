// What lasts for the whole run: a scheduler, the driver double, and a folder for the kernel cache and traces.
#pragma once

#include "double/control.hpp"

#include <tutti/tutti.h>

namespace stress {

/// The ways in which `words = words * factor + addend` is compiled.
enum class Affine : uint8_t {
    plain,
    /// A cooperative kernel whose blocks pass the words to each other.
    with_barriers,
    /// A cooperative kernel for the double, which has no barrier for a grid.
    without_barriers
};

class Machine {
public:
    explicit Machine(bool on_gpu);
    Machine(const Machine &) = delete;
    ~Machine();

    /// Each is compiled once, and then comes from the cache in `folder`.
    tutti_instruction *compile_affine(Affine kind, tutti_scheduler *where, bool is_cached) const;

    /// Waits until the driver has nothing left of the library's, and checks that no rule was broken.
    void check_driver() const;

    tutti_scheduler *scheduler = nullptr;
    /// Null on a real GPU, and if the double is not built.
    cuda_double::Control *driver = nullptr;
    /// With one, two devices are declared on it.
    uint32_t gpus = 0;
    std::string ptx, folder;
    /// That needs an NVRTC.
    bool affine_runs_on_gpu = false;
};

tutti_kernel_group affine_group();

} // namespace stress
