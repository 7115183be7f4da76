// Devices and their properties.
#include "state.hpp"

#include <cstdio>

namespace cuda_double {

Device &device_at(int ordinal) {
    if (ordinal < 0 || ordinal >= driver().device_count) {
        refuse(CUDA_ERROR_INVALID_DEVICE);
    }
    return driver().devices[ordinal];
}

int attribute_of(int device, CUdevice_attribute attribute) {
    const auto &chosen = device_at(device).attributes;
    if (const auto found = chosen.find(attribute); found != chosen.end()) {
        return found->second;
    }
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return device == 0 ? 9 : 8;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
        return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
        return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
        return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
        return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
        return 48U << 10U;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
        return 99U << 10U;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
        return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
        return 4;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
        return 2048;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
        return 1'000'000;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return device + 1;
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
        return 1;
    default:
        return 0;
    }
}

} // namespace cuda_double

using namespace cuda_double;

CUresult cuDeviceGetCount(int *count) {
    return call(__func__, [&] { at(count) = driver().device_count; });
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    return call(__func__, [&] {
        device_at(ordinal);
        at(device) = ordinal;
    });
}

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
    return call(__func__, [&] {
        device_at(device);
        require(length > 0, "the length is not positive");
        std::snprintf(&at(name), length, "Driver double %d", device);
    });
}

CUresult cuDeviceGetPCIBusId(char *text, int length, CUdevice device) {
    return call(__func__, [&] {
        require(length > 0, "the length is not positive");
        std::snprintf(&at(text), length, "0000:%02x:00.0",
                      attribute_of(device, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID));
    });
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    return call(__func__, [&] {
        device_at(device);
        std::memset(at(uuid).bytes, device + 1, sizeof uuid->bytes);
    });
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    return call(__func__, [&] { at(bytes) = device_at(device).capacity; });
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    return call(__func__, [&] {
        const bool too_new =
            attribute == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED && driver().version < 11020;
        if (attribute <= 0 || attribute >= CU_DEVICE_ATTRIBUTE_MAX || too_new) {
            refuse(CUDA_ERROR_INVALID_VALUE);
        }
        at(value) = attribute_of(device, attribute);
    });
}

CUresult cuDeviceCanAccessPeer(int *possible, CUdevice device, CUdevice peer) {
    return call(__func__,
                [&] { at(possible) = &device_at(device) != &device_at(peer) && driver().peer_access; });
}
