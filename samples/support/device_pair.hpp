// Two devices that share the tiles of a grid, and the options that compile kernels for them.
#pragma once

#include <tutti/tutti.hpp>

namespace sample {

/// `choice` is "cuda", "auto" for a GPU if there is one, or anything else for none.
inline bool wants_gpu(const std::string &choice) {
    return choice == "cuda" || (choice == "auto" && tutti::Device::count(TUTTI_ARCHITECTURE_CUDA) > 0);
}

/// With `ptx`, a GPU's driver gets PTX and not machine code.
inline tutti::CompileOptions compile_options(bool on_gpu, bool ptx) {
    tutti::CompileOptions options;
    options.targets = on_gpu ? TUTTI_TARGET_CUDA : TUTTI_TARGET_CPU;
    options.cuda_architecture = ptx ? "compute_75" : "";
    return options;
}

/// Two simulated devices, or the first and the last GPU. Those may be the same one, which then acts as two.
class DevicePair {
public:
    explicit DevicePair(bool on_gpus)
        : devices_{make(on_gpus, "left", false), make(on_gpus, "right", true)},
          placements_{tutti::Placement::on(devices_[0]), tutti::Placement::on(devices_[1])} {}

    /// Options for a task on the device that has the part with this number, of so many.
    [[nodiscard]] tutti::TaskOptions owner(size_t part, size_t parts) const {
        return tutti::on(placements_[2 * part / parts]);
    }

private:
    static tutti::Device make(bool is_gpu, const char *name, bool is_last) {
        if (!is_gpu) {
            return tutti::Device::simulated(name);
        }
        const uint32_t count = std::max(tutti::Device::count(TUTTI_ARCHITECTURE_CUDA), 1U);
        return tutti::Device({TUTTI_ARCHITECTURE_CUDA, is_last ? count - 1 : 0, 0, name});
    }

    tutti::Device devices_[2];
    tutti::Placement placements_[2];
};

} // namespace sample
