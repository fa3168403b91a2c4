#include "prelude.cuh"
#ifndef T
#define T bf16
#define FACTOR float
#define PACK 8
#endif

KERNEL void __launch_bounds__(256) scale_rows(const T* input, const FACTOR* factors, T* output, long long elements, long long width) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  float values[PACK], factor = widen(factors[at / width]);
  load(values, input + at);
#pragma unroll
  for (int i = 0; i < PACK; i++) values[i] *= factor;
  store(output + at, values);
}
