#include "prelude.cuh"
#ifndef T
#define T bf16
#define PACK 8
#define NONLINEARITY INLINE float square(float x) { return x * x; } INLINE float value_at(float x, float) { return x; } INLINE float slope_at(float, float) { return 1; }
#endif

NONLINEARITY

KERNEL void __launch_bounds__(256) apply_nonlinearity(const T* input, const T* incoming, float parameter, T* output, long long elements) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  float x[PACK], gradient[PACK];
  load(x, input + at);
  if (incoming) load(gradient, incoming + at);
#pragma unroll
  for (int i = 0; i < PACK; i++) x[i] = incoming ? gradient[i] * slope_at(x[i], parameter) : value_at(x[i], parameter);
  store(output + at, x);
}
