// The CUDA code of a host, written with the driver API. Include it only if HAVE_CUDA_H is defined.
#pragma once

#include "conformance/target.hpp"

#include <cuda.h>

#define CU(function, ...) CHECK_EQ(CUDA_DRIVER(function)(__VA_ARGS__), CUDA_SUCCESS)

namespace conformance {

template <class Handle> uintptr_t as_native(Handle handle) { return reinterpret_cast<uintptr_t>(handle); }

template <class Memory> CUdeviceptr pointer_to(const Memory &memory) { return as_native(memory.address()); }

inline CUstream native_of(tutti_stream *stream) {
    void *native = nullptr;
    CHECK_OK(tutti_stream_get_native(stream, &native));
    return static_cast<CUstream>(native);
}

inline CUcontext current_context() {
    CUcontext context = nullptr;
    CU(cuCtxGetCurrent, &context);
    return context;
}

/// Keeps the primary context of GPU 0 current, as the runtime API does.
struct HostContext {
    HostContext() {
        CU(cuInit, 0);
        CU(cuDevicePrimaryCtxRetain, &raw, 0);
        CU(cuCtxPushCurrent, raw);
    }
    HostContext(const HostContext &) = delete;
    ~HostContext() {
        CHECK(current_context() == raw);
        CU(cuCtxPopCurrent, nullptr);
        CU(cuDevicePrimaryCtxRelease, 0);
    }

    CUcontext raw = nullptr;
};

} // namespace conformance
