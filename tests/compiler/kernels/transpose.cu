#include <cooperative_groups.h>

namespace cg = cooperative_groups;

constexpr int tile_size = 16;

// A block of 16 x 4 threads moves one tile.
__global__ void transpose(const int *__restrict__ in, int *__restrict__ out, int width, int height) {
    cg::thread_block block = cg::this_thread_block();
    __shared__ int tile[tile_size][tile_size + 1];
    int x = blockIdx.x * tile_size + threadIdx.x;
    int y = blockIdx.y * tile_size;
    for (int j = threadIdx.y; j < tile_size; j += blockDim.y) {
        if (x < width && y + j < height) {
            tile[j][threadIdx.x] = in[(y + j) * width + x];
        }
    }
    cg::sync(block);
    x = blockIdx.y * tile_size + threadIdx.x;
    y = blockIdx.x * tile_size;
    for (int j = threadIdx.y; j < tile_size; j += blockDim.y) {
        if (x < height && y + j < width) {
            out[(y + j) * height + x] = tile[threadIdx.x][j];
        }
    }
}
