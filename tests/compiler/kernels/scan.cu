extern __shared__ int sums[];

// The sum of the values of this thread and those before it.
__device__ int scan_block(int value) {
    sums[threadIdx.x] = value;
    for (unsigned distance = 1; distance < blockDim.x; distance *= 2) {
        __syncthreads();
        value += threadIdx.x >= distance ? sums[threadIdx.x - distance] : 0;
        __syncthreads();
        sums[threadIdx.x] = value;
    }
    return value;
}

// Each block scans a row of its own size.
__global__ void scan(int *rows) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    rows[i] = scan_block(rows[i]);
}
