// A thread writes one pack.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#endif

KERNEL void mean_pool(const T* sequences, T* means, long long written, int length, int width) {
  long long at = thread_index() * PACK;
  if (at >= written) return;
  const T* column = sequences + at / width * length * width + at % width;
  float sums[PACK] = {};
#pragma unroll 8
  for (long long position = 0; position < length; position++) {
    Raw<T, PACK> values;
    values.fetch(column + position * width);
#pragma unroll
    for (int i = 0; i < PACK; i++) sums[i] += values[i];
  }
#pragma unroll
  for (int i = 0; i < PACK; i++) sums[i] *= 1.0f / length;
  store(means + at, sums);
}

KERNEL void mean_pool_backward(T* sequences, const T* means, long long written, int length, int width) {
  long long at = thread_index() * PACK;
  if (at >= written) return;
  float shares[PACK];
  load(shares, means + at / width / length * width + at % width);
#pragma unroll
  for (int i = 0; i < PACK; i++) shares[i] *= 1.0f / length;
  store(sequences + at, shares);
}
