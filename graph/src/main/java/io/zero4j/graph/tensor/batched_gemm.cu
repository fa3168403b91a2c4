// Many GEMMs of small matrices, in tiles of 64 by 64, summed in fp32.
#include "prelude.cuh"

#ifndef T
#define T bf16
#endif

constexpr int TILE = 64, DEPTH = 16;

// Takes a piece of a matrix of `count` by `depth`, or of one that is stored the other way round.
INLINE void stage(float (&to)[DEPTH][TILE + 4], const T* from, int first, int count, int from_depth, int depth, int depth_major) {
#pragma unroll
  for (int i = threadIdx.x; i < TILE * DEPTH; i += 256) {
    int k = depth_major ? i / TILE : i % DEPTH, j = depth_major ? i % TILE : i / DEPTH;
    long long at = depth_major ? (long long)(from_depth + k) * count + first + j : (long long)(first + j) * depth + from_depth + k;
    to[k][j] = first + j < count && from_depth + k < depth ? widen(from[at]) : 0;
  }
}

KERNEL void __launch_bounds__(256) batched_gemm(const T* left, const T* right, T* result, int rows, int depth, int columns,
                                                int left_transposed, int right_transposed) {
  __shared__ alignas(16) float of_left[DEPTH][TILE + 4], of_right[DEPTH][TILE + 4];
  int across = (columns + TILE - 1) / TILE, tiles = across * ((rows + TILE - 1) / TILE);
  long long matrix = blockIdx.x / tiles;
  int first_row = blockIdx.x % tiles / across * TILE, first_column = blockIdx.x % across * TILE;
  int row = threadIdx.x / 16 * 4, column = threadIdx.x % 16 * 4;
  float sums[4][4] = {};
  for (int from = 0; from < depth; from += DEPTH) {
    stage(of_left, left + matrix * rows * depth, first_row, rows, from, depth, left_transposed);
    stage(of_right, right + matrix * depth * columns, first_column, columns, from, depth, !right_transposed);
    __syncthreads();
#pragma unroll
    for (int k = 0; k < DEPTH; k++) {
      float x[4], y[4];
      load(x, &of_left[k][row]);
      load(y, &of_right[k][column]);
#pragma unroll
      for (int i = 0; i < 16; i++) sums[i / 4][i % 4] += x[i / 4] * y[i % 4];
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (first_row + row + i >= rows) return;
    T* to = result + (matrix * rows + first_row + row + i) * columns + first_column + column;
    store_within<false>(to, sums[i], columns - first_column - column);
  }
}
