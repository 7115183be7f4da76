// Adds the sum of `in` to `*total`. The block's size is a power of two, with a T of shared memory each.
template <class T> __global__ void reduce(const T *in, T *total, int n) {
    extern __shared__ T partial[];
    const int tid = threadIdx.x;
    T sum = 0;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        sum += in[i];
    }
    partial[tid] = sum;
    __syncthreads();
    for (int half = blockDim.x / 2; half > 0; half >>= 1) {
        if (tid < half) {
            partial[tid] += partial[tid + half];
        }
        __syncthreads();
    }
    if (tid == 0) {
        atomicAdd(total, partial[0]);
    }
}
