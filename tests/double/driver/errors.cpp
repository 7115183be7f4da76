// The names of error codes.
#include "state.hpp"

namespace cuda_double {
namespace {

struct ErrorText {
    CUresult code;
    const char *name, *description;
};

#define ERROR_TEXT(name, description) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, description}

constexpr ErrorText error_texts[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ERROR_TEXT(INVALID_VALUE, "invalid argument"),
    ERROR_TEXT(OUT_OF_MEMORY, "out of memory"),
    ERROR_TEXT(NOT_INITIALIZED, "the driver is not initialised"),
    ERROR_TEXT(DEINITIALIZED, "the driver is shutting down"),
    ERROR_TEXT(STUB_LIBRARY, "the driver is a stub"),
    ERROR_TEXT(DEVICE_UNAVAILABLE, "the device is busy or unavailable"),
    ERROR_TEXT(NO_DEVICE, "no device was found"),
    ERROR_TEXT(INVALID_DEVICE, "invalid device ordinal"),
    ERROR_TEXT(INVALID_IMAGE, "invalid kernel image"),
    ERROR_TEXT(INVALID_CONTEXT, "invalid context"),
    ERROR_TEXT(NO_BINARY_FOR_GPU, "no kernel image suits the device"),
    ERROR_TEXT(ECC_UNCORRECTABLE, "uncorrectable memory error"),
    ERROR_TEXT(PEER_ACCESS_UNSUPPORTED, "these devices have no peer access"),
    ERROR_TEXT(INVALID_PTX, "the PTX did not compile"),
    ERROR_TEXT(UNSUPPORTED_PTX_VERSION, "the PTX is newer than the driver"),
    ERROR_TEXT(INVALID_HANDLE, "invalid handle"),
    ERROR_TEXT(ILLEGAL_STATE, "not possible in the present state"),
    ERROR_TEXT(NOT_FOUND, "the symbol was not found"),
    ERROR_TEXT(NOT_READY, "the device is not ready"),
    ERROR_TEXT(ILLEGAL_ADDRESS, "illegal memory access"),
    ERROR_TEXT(LAUNCH_OUT_OF_RESOURCES, "the launch needs too many resources"),
    ERROR_TEXT(LAUNCH_TIMEOUT, "the launch timed out"),
    ERROR_TEXT(PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    ERROR_TEXT(PEER_ACCESS_NOT_ENABLED, "peer access is not enabled"),
    ERROR_TEXT(CONTEXT_IS_DESTROYED, "the context is destroyed"),
    ERROR_TEXT(ASSERT, "an assertion failed on the device"),
    ERROR_TEXT(HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
    ERROR_TEXT(HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ERROR_TEXT(ILLEGAL_INSTRUCTION, "illegal instruction"),
    ERROR_TEXT(MISALIGNED_ADDRESS, "misaligned address"),
    ERROR_TEXT(LAUNCH_FAILED, "the launch failed"),
    ERROR_TEXT(NOT_PERMITTED, "not permitted"),
    ERROR_TEXT(NOT_SUPPORTED, "not supported"),
    ERROR_TEXT(SYSTEM_DRIVER_MISMATCH, "the driver and its kernel module do not match"),
    ERROR_TEXT(STREAM_CAPTURE_UNSUPPORTED, "not permitted during a capture"),
    ERROR_TEXT(STREAM_CAPTURE_INVALIDATED, "an earlier error spoiled the capture"),
    ERROR_TEXT(STREAM_CAPTURE_MERGE, "two captures would merge"),
    ERROR_TEXT(STREAM_CAPTURE_UNMATCHED, "the capture did not begin in this stream"),
    ERROR_TEXT(STREAM_CAPTURE_UNJOINED, "the capture has unjoined work"),
    ERROR_TEXT(STREAM_CAPTURE_ISOLATION, "a dependency would cross the capture's boundary"),
    ERROR_TEXT(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR_TEXT(CAPTURED_EVENT, "the event was last recorded in a capture"),
    ERROR_TEXT(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR_TEXT(GRAPH_EXEC_UPDATE_FAILURE, "the graph update was refused"),
    ERROR_TEXT(UNKNOWN, "unknown error"),
};

CUresult describe(const char *name, CUresult code, const char *ErrorText::*field, const char **out) {
    const auto body = [&] {
        at(out) = nullptr;
        for (const ErrorText &text : error_texts) {
            if (text.code == code) {
                *out = text.*field;
                return;
            }
        }
        refuse(CUDA_ERROR_INVALID_VALUE);
    };
    return call(name, body, Needs::nothing);
}

} // namespace
} // namespace cuda_double

using namespace cuda_double;

CUresult cuGetErrorName(CUresult code, const char **out) {
    return describe(__func__, code, &ErrorText::name, out);
}

CUresult cuGetErrorString(CUresult code, const char **out) {
    return describe(__func__, code, &ErrorText::description, out);
}
