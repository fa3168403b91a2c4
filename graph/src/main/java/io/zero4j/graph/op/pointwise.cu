#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#define FORMULA a + b
#endif

INLINE float formula(float a, float b, float c) { return FORMULA; }

KERNEL void __launch_bounds__(256) pointwise(const T* left, const T* right, float constant, T* output, long long elements) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  Raw<T, PACK> x, y;
  x.fetch(left + at);
  y.fetch(right + at);
  float result[PACK];
#pragma unroll
  for (int i = 0; i < PACK; i++) result[i] = formula(x[i], y[i], constant);
  store(output + at, result);
}
