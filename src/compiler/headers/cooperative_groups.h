// The part of cooperative groups that needs no warps: the thread block.
#pragma once

namespace cooperative_groups {

struct thread_block {
    __device__ static void sync() { __syncthreads(); }
    __device__ static dim3 group_index() { return dim3(blockIdx.x, blockIdx.y, blockIdx.z); }
    __device__ static dim3 thread_index() { return dim3(threadIdx.x, threadIdx.y, threadIdx.z); }
    __device__ static dim3 dim_threads() { return dim3(blockDim.x, blockDim.y, blockDim.z); }
    __device__ static dim3 group_dim() { return dim_threads(); }
    __device__ static unsigned num_threads() { return blockDim.x * blockDim.y * blockDim.z; }
    __device__ static unsigned size() { return num_threads(); }
    __device__ static unsigned thread_rank() {
        return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    }
};

__device__ inline thread_block this_thread_block() { return {}; }
__device__ inline void sync(const thread_block &block) { block.sync(); }

#ifdef TUTTI_CPU
// Declared so that the kernels of a file that do without them still compile.
struct thread_group {
    TUTTI_NO_WARPS void sync() const;
    TUTTI_NO_WARPS unsigned size() const, num_threads() const, thread_rank() const;
    TUTTI_NO_WARPS unsigned meta_group_rank() const, meta_group_size() const;
    TUTTI_NO_WARPS unsigned any(int) const, all(int) const, ballot(int) const;
    template <class T> TUTTI_NO_WARPS T shfl(T, int) const;
    template <class T> TUTTI_NO_WARPS T shfl_up(T, int) const;
    template <class T> TUTTI_NO_WARPS T shfl_down(T, int) const;
    template <class T> TUTTI_NO_WARPS T shfl_xor(T, int) const;
};
template <unsigned, class = void> struct thread_block_tile : thread_group {};
template <unsigned N, class Parent> TUTTI_NO_WARPS thread_block_tile<N> tiled_partition(const Parent &);
template <class Parent> TUTTI_NO_WARPS thread_group tiled_partition(const Parent &, unsigned);
TUTTI_NO_WARPS void sync(const thread_group &);
#endif

} // namespace cooperative_groups
