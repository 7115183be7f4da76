// The list of the devices that a Parla scheduler may use.
#pragma once

#include "device.hpp"

#include <cstdio>
#include <vector>

class DeviceManager {
public:
    DeviceManager() = default;
    DeviceManager(const DeviceManager &) = delete;
    DeviceManager &operator=(const DeviceManager &) = delete;
    ~DeviceManager() { tutti_parla_manager_destroy(handle_); }

    /// Gives the device the next global id, from 0. The host keeps ownership.
    void register_device(Device *device) {
        if (tutti_parla_manager_register_device(handle_, Device::handle_of(device))) {
            device->set_global_id(static_cast<DevID_t>(all_.size()));
            all_.push_back(device);
            (device->get_type() == DeviceType::CUDA ? gpus_ : cpus_).push_back(device);
        }
    }

    void print_registered_devices() const {
        for (DevID_t id = 0; id < all_.size(); ++id) {
            if (const Device *device = get_device_by_global_id(id)) {
                std::printf("Device %u: %s, %lld bytes, %lld VCUs\n", id, device->get_name().c_str(),
                            static_cast<long long>(device->get_memory_size()),
                            static_cast<long long>(device->get_num_vcus()));
            }
        }
        std::fflush(stdout);
    }

    std::vector<Device *> &get_devices(DeviceType type) {
        return type == DeviceType::CPU ? cpus_ : type == DeviceType::CUDA ? gpus_ : all_;
    }
    template <DeviceType type> std::vector<Device *> &get_devices() { return get_devices(type); }

    size_t get_num_devices() const { return all_.size(); }
    int get_num_devices(DeviceType type) { return static_cast<int>(get_devices(type).size()); }
    template <DeviceType type> int get_num_devices() { return get_num_devices(type); }

    /// Null if there is no such device, or it has been deleted.
    Device *get_device_by_global_id(DevID_t global_id) const {
        return static_cast<Device *>(tutti_parla_manager_get_device(handle_, global_id));
    }

    Device *get_device_by_parray_id(DevID_t parray_id) const {
        return get_device_by_global_id(static_cast<DevID_t>(parrayid_to_globalid(parray_id)));
    }

    /// Arrays call the CPU -1, and a GPU by its own id.
    DevID_t globalid_to_parrayid(DevID_t global_id) const {
        const Device *device = get_device_by_global_id(global_id);
        const bool is_gpu = device != nullptr && device->get_type() == DeviceType::CUDA;
        return is_gpu ? device->get_id() : static_cast<DevID_t>(-1);
    }

    /// Assumes that one CPU was registered first, and then the GPUs in order.
    int parrayid_to_globalid(DevID_t parray_id) const { return static_cast<int>(parray_id + 1); }

private:
    friend class PArrayTracker;

    static tutti_parla_manager *handle_of(const DeviceManager *manager) {
        return manager != nullptr ? manager->handle_ : nullptr;
    }

    std::vector<Device *> all_, cpus_, gpus_;
    tutti_parla_manager *handle_ = tutti_parla_manager_create();
};
