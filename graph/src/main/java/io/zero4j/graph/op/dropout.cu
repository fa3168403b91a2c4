#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#endif

KERNEL void __launch_bounds__(256)
dropout(const unsigned long long* keys, const T* input, const T* residual, T* output, long long elements,
        long long sequence_elements, long long skipped, int threshold, float scale) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  Raw<T, PACK> x, earlier = {};
  x.fetch(input + at);
  if (residual) earlier.fetch(residual + at);
  long long sequence = at / sequence_elements;
  // A visible multiple of PACK, so that the compiler draws once for every four elements.
  unsigned long long key = keys[sequence];
  unsigned long long first = (unsigned long long)(skipped + at - sequence * sequence_elements) / PACK * PACK;
  float y[PACK];
#pragma unroll
  for (int i = 0; i < PACK; i++) y[i] = earlier[i] + x[i] * dropout_factor(key, first | i, threshold, scale);
  store(output + at, y);
}
