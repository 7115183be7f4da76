#include <stdint.h>

extern "C" __global__ void histogram(const uint8_t *bytes, uint32_t *bins, size_t n) {
    __shared__ uint32_t own[256];
    for (unsigned bin = threadIdx.x; bin < 256; bin += blockDim.x) {
        own[bin] = 0;
    }
    __syncthreads();
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < n;
         i += (size_t)blockDim.x * gridDim.x) {
        atomicAdd(&own[bytes[i]], 1);
    }
    __syncthreads();
    for (unsigned bin = threadIdx.x; bin < 256; bin += blockDim.x) {
        atomicAdd(&bins[bin], own[bin]);
    }
}
