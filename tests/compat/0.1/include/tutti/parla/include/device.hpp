// Parla's devices. The host declares them, so no driver is needed to make one.
#pragma once

#include "../tutti_parla.h"
#include "resources.hpp"

#include <array>
#include <string>

using DevID_t = uint32_t;
using MemorySz_t = Resource_t;
using VCU_t = Resource_t;
using ResourcePool_t = ResourcePool;

enum class DeviceType { INVALID = -2, All = -1, CPU = 0, CUDA = 1, GPU = CUDA };

inline constexpr std::array<DeviceType, 2> architecture_types{DeviceType::CPU, DeviceType::CUDA};
inline constexpr int NUM_DEVICE_TYPES = architecture_types.size();

class Device {
public:
    Device(DeviceType type, DevID_t id, MemorySz_t memory, VCU_t vcus, void *py_device, int copy_engines = 2)
        : type_(type), id_(id), capacity_(memory, vcus, copy_engines), py_device_(py_device),
          handle_(
              tutti_parla_device_create(this, static_cast<int32_t>(type), id, memory, vcus, copy_engines)) {}
    /// Another device of the same description, which is not registered.
    Device(const Device &other)
        : Device(other.type_, other.id_, other.get_memory_size(), other.get_num_vcus(), other.py_device_,
                 static_cast<int>(other.query_resource(Resource::Copy))) {}
    Device &operator=(const Device &) = delete;
    virtual ~Device() { tutti_parla_device_destroy(handle_); }

    DeviceType get_type() const { return type_; }
    DevID_t get_id() const { return id_; }
    DevID_t get_global_id() const { return global_id_; }
    void set_global_id(DevID_t global_id) { global_id_ = global_id; }
    std::string get_name() const {
        return (type_ == DeviceType::CUDA ? "CUDA:" : "CPU:") + std::to_string(id_);
    }
    void *get_py_device() const { return py_device_; }

    const ResourcePool_t &get_resource_pool() const { return capacity_; }
    MemorySz_t get_memory_size() const { return query_resource(Resource::Memory); }
    VCU_t get_num_vcus() const { return query_resource(Resource::VCU); }

    /// The capacity.
    Resource_t query_resource(Resource resource) const { return capacity_.get(resource); }

    /// What is still free.
    Resource_t query_reserved_resource(Resource resource) const {
        return tutti_parla_device_get_free(handle_, static_cast<int32_t>(resource));
    }

    /// For memory, the bytes of the arrays that are tracked here. Otherwise 0.
    Resource_t query_mapped_resource(Resource resource) const {
        return resource == Resource::Memory ? tutti_parla_device_get_tracked_bytes(handle_) : 0;
    }

    Resource_t get_max_resource(Resource resource) const { return query_resource(resource); }
    Resource_t get_reserved_resource(Resource resource) const { return query_reserved_resource(resource); }
    Resource_t get_mapped_resource(Resource resource) const { return query_mapped_resource(resource); }

private:
    friend class DeviceManager;
    friend class InnerTask;

    static tutti_parla_device *handle_of(const Device *device) {
        return device != nullptr ? device->handle_ : nullptr;
    }

    DeviceType type_;
    DevID_t id_;
    DevID_t global_id_ = 0;
    ResourcePool_t capacity_;
    void *py_device_;
    tutti_parla_device *handle_;
};

class CPUDevice : public Device {
public:
    CPUDevice(DevID_t id, size_t memory, size_t vcus, void *py_device)
        : Device(DeviceType::CPU, id, static_cast<MemorySz_t>(memory), static_cast<VCU_t>(vcus), py_device,
                 4) {}
};

class CUDADevice : public Device {
public:
    CUDADevice(DevID_t id, size_t memory, size_t vcus, void *py_device)
        : Device(DeviceType::CUDA, id, static_cast<MemorySz_t>(memory), static_cast<VCU_t>(vcus), py_device,
                 3) {}
};

using GPUDevice = CUDADevice;
