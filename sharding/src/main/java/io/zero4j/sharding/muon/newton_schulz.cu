#include "prelude.cuh"

#ifndef T
#define FROM bf16
#define T bf16
#define WIDTH 8
#endif

// There are as many blocks as partial sums.
KERNEL void divide_by_norm(const FROM* __restrict__ from, const double* __restrict__ partials, float least_norm,
                           T* __restrict__ to, long long elements) {
  double squares = 0;
  for (int i = threadIdx.x; i < gridDim.x; i += blockDim.x) squares += partials[i];
  float factor = 1 / fmaxf(sqrt(block_reduce(squares, Sum(), 0.0)), least_norm);
#pragma unroll 4
  for (long long at = thread_index() * WIDTH; at < elements; at += (long long)gridDim.x * blockDim.x * WIDTH) {
    float pack[WIDTH];
    load(pack, from + at);
    for (int i = 0; i < WIDTH; i++) pack[i] *= factor;
    store(to + at, pack);
  }
}

// A block for each row.
KERNEL void gram_polynomial(const T* __restrict__ gram, T* __restrict__ squared, long long side, float a, float b, float c) {
  for (int column = threadIdx.x * WIDTH; column < side; column += blockDim.x * WIDTH) {
    long long at = blockIdx.x * side + column;
    float once[WIDTH], twice[WIDTH];
    load(once, gram + at);
    load(twice, squared + at);
    for (int i = 0; i < WIDTH; i++) twice[i] = b * once[i] + c * twice[i] + (column + i == blockIdx.x ? a : 0);
    store(squared + at, twice);
  }
}
