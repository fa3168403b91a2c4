#include "prelude.cuh"

#ifndef T
#define T bf16
#define WIDTH 8
#endif

KERNEL void sum_squares(const T* __restrict__ values, long long elements, long long stretch, double* partials) {
  long long first = blockIdx.x * stretch, end = min(elements, first + stretch);
  float sum = 0;
#pragma unroll 4
  for (long long at = first + threadIdx.x * WIDTH; at < end; at += blockDim.x * WIDTH) {
    float pack[WIDTH];
    load(pack, values + at);
    for (int i = 0; i < WIDTH; i++) sum += pack[i] * pack[i];
  }
  double total = block_reduce((double)sum, Sum(), 0.0);
  if (threadIdx.x == 0) partials[blockIdx.x] = total;
}
