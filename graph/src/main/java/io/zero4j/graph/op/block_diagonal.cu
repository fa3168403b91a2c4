// A thread takes one pack of the diagonal matrix.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#define FIRST_ROWS 0, 4096, 5120
#define HEIGHTS 4096, 1024, 1024
#define WIDTH 16
#endif

enum Direction { SPREAD, COLLECT, ADD };

KERNEL void __launch_bounds__(256) block_diagonal(T* stacked, T* diagonal, long long elements, float scale, int direction) {
  const int first_rows[] = {FIRST_ROWS}, heights[] = {HEIGHTS};
  constexpr int BLOCKS = sizeof(heights) / sizeof(int);
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  long long row = at / (BLOCKS * WIDTH), above = 0;
  T* in_stack = nullptr;
#pragma unroll
  for (int block = 0; block < BLOCKS; block++) {
    long long within = row - first_rows[block];
    if (at / WIDTH % BLOCKS == block && within >= 0 && within < heights[block]) {
      in_stack = stacked + (above + within) * WIDTH + at % WIDTH;
    }
    above += heights[block];
  }
  float values[PACK] = {}, earlier[PACK] = {};
  if (in_stack) load(values, direction == SPREAD ? in_stack : diagonal + at);
  if (in_stack && direction == ADD) load(earlier, in_stack);
#pragma unroll
  for (int i = 0; i < PACK; i++) values[i] = values[i] * scale + earlier[i];
  if (direction == SPREAD) store(diagonal + at, values);
  else if (in_stack) store(in_stack, values);
}
