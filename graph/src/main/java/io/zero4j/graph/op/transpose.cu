#include "prelude.cuh"
#ifndef T
#define T bf16
#endif

// A block moves 32 x 32 elements through shared memory.
KERNEL void __launch_bounds__(256) transpose_tiles(const T* input, T* output, int rows, int columns, long long) {
  __shared__ T tile[32][33];
  int across = (columns + 31) / 32, tiles = across * ((rows + 31) / 32);
  long long start = (long long)(blockIdx.x / tiles) * rows * columns;
  int top = blockIdx.x % tiles / across * 32, left = blockIdx.x % across * 32, x = threadIdx.x % 32;
  for (int y = threadIdx.x / 32; y < 32; y += 8) {
    if (top + y < rows && left + x < columns) tile[y][x] = input[start + (long long)(top + y) * columns + left + x];
  }
  __syncthreads();
  for (int y = threadIdx.x / 32; y < 32; y += 8) {
    if (left + y < columns && top + x < rows) output[start + (long long)(left + y) * rows + top + x] = tile[x][y];
  }
}

// Where one side is short, as an image's colours are, a thread moves a line along it.
KERNEL void __launch_bounds__(256) transpose_thin(const T* input, T* output, int rows, int columns, long long matrices) {
  int length = max(rows, columns);
  if (thread_index() >= matrices * length) return;
  long long start = thread_index() / length * rows * columns, place = thread_index() % length;
  for (int i = 0; i < min(rows, columns); i++) {
    long long row = rows < columns ? i : place, column = rows < columns ? place : i;
    output[start + column * rows + row] = input[start + row * columns + column];
  }
}
