// Devices: the CPU, GPUs and simulated devices.
#pragma once

#include <tutti/cpp/handle.hpp>

#include <vector>

namespace tutti {

/// The fields of `tutti_device_options`.
struct DeviceOptions {
    tutti_architecture architecture = TUTTI_ARCHITECTURE_CPU;
    uint32_t ordinal = 0;
    /// Any of `TUTTI_DEVICE_*`.
    uint32_t flags = 0;
    /// Empty means one such as "cuda:0".
    std::string name = {};
    /// For each of these, 0 means the default.
    uint64_t memory_bytes = 0;
    uint64_t vcus = 0;
    uint64_t copy_engines = 0;

    [[nodiscard]] tutti_device_options raw() const noexcept {
        auto options = detail::sized<tutti_device_options>();
        options.flags = flags;
        options.architecture = architecture;
        options.ordinal = ordinal;
        options.name = name.c_str();
        options.memory_bytes = memory_bytes;
        options.vcus = vcus;
        options.copy_engines = copy_engines;
        return options;
    }
};

/// A copyable view of a device. Two views of one device are equal.
class DeviceRef : public Handle<tutti_device *> {
public:
    using Handle::Handle;

    [[nodiscard]] tutti_device_properties properties() const {
        return detail::described<tutti_device_properties>(tutti_device_get_properties, raw());
    }
    [[nodiscard]] tutti_device_hardware hardware() const {
        return detail::described<tutti_device_hardware>(tutti_device_get_hardware, raw());
    }
    [[nodiscard]] const char *name() const { return properties().name; }
    [[nodiscard]] tutti_architecture architecture() const { return properties().architecture; }

    [[nodiscard]] uint64_t memory_used() const {
        return detail::output<uint64_t>(tutti_device_get_memory_used, raw());
    }

    /// What the tasks of all schedulers have of the device.
    [[nodiscard]] tutti_device_usage usage() const {
        return detail::described<tutti_device_usage>(tutti_device_get_usage, raw());
    }

    /// Frees the idle memory, streams and events that are kept for reuse.
    void trim() const { check(tutti_device_trim(raw())); }

    void enable_peer_access(DeviceRef peer) const {
        check(tutti_device_enable_peer_access(raw(), peer.raw()));
    }

    void set_host(void *host_device) const { check(tutti_device_set_host(raw(), host_device)); }
    [[nodiscard]] void *host() const { return detail::output<void *>(tutti_device_get_host, raw()); }
};

/// Holds a device, which lives on while anything uses it.
class Device : public Owner<DeviceRef, tutti_device_destroy> {
public:
    using Owner::Owner;

    /// Declares a device, or simulates one.
    explicit Device(const DeviceOptions &options) : Owner(adopt, create(options.raw())) {}

    static Device open(tutti_architecture architecture, uint32_t ordinal) {
        return {adopt, detail::output<tutti_device *>(tutti_device_open, architecture, ordinal)};
    }
    static Device cpu() { return open(TUTTI_ARCHITECTURE_CPU, 0); }

    /// If CUDA cannot be used, the exception says why.
    static Device cuda(uint32_t ordinal = 0) { return open(TUTTI_ARCHITECTURE_CUDA, ordinal); }

    /// A device that runs on the CPU, with memory of its own.
    static Device simulated(std::string name = {}, uint64_t memory_bytes = 0) {
        return Device({TUTTI_ARCHITECTURE_CPU, 0, TUTTI_DEVICE_SIMULATED, std::move(name), memory_bytes});
    }

    static uint32_t count(tutti_architecture architecture) {
        return detail::output<uint32_t>(tutti_device_get_count, architecture);
    }

    /// Every real device of an architecture, which for CUDA may be none.
    static std::vector<Device> all(tutti_architecture architecture) {
        std::vector<Device> devices;
        for (uint32_t ordinal = 0, end = count(architecture); ordinal < end; ++ordinal) {
            devices.push_back(open(architecture, ordinal));
        }
        return devices;
    }

private:
    static tutti_device *create(const tutti_device_options &options) {
        return detail::output<tutti_device *>(tutti_device_create, &options);
    }
};

/// Such as 12080 for 12.8. If there is no GPU, the exception says why.
inline uint32_t cuda_driver_version() { return detail::output<uint32_t>(tutti_cuda_get_driver_version); }

} // namespace tutti
