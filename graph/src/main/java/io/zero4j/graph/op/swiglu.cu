// A thread takes one pack of the output, and the packs of both halves of the input that make it.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#define WIDTH 8192
#define GELU 0
#endif

INLINE long long in_input(long long at) { return at + at / WIDTH * WIDTH; }

KERNEL void __launch_bounds__(256) swiglu_forward(const T* input, T* output, long long elements) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  Raw<T, PACK> x, y;
  x.fetch(input + in_input(at));
  y.fetch(input + in_input(at) + WIDTH);
  float result[PACK];
#pragma unroll
  for (int i = 0; i < PACK; i++) result[i] = x[i] * glu_gate<GELU, sizeof(T) == 4>(x[i]) * y[i];
  store(output + at, result);
}

KERNEL void __launch_bounds__(256) swiglu_backward(T* input, T* output, const T* gradient, long long elements) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  Raw<T, PACK> x, y, slopes;
  x.fetch(input + in_input(at));
  y.fetch(input + in_input(at) + WIDTH);
  slopes.fetch(gradient + at);
  float result[PACK], of_x[PACK], of_y[PACK];
#pragma unroll
  for (int i = 0; i < PACK; i++) {
    float gate = glu_gate<GELU, sizeof(T) == 4>(x[i]), silu = x[i] * gate;
    result[i] = silu * y[i];
    of_x[i] = slopes[i] * y[i] * glu_slope<GELU>(x[i], gate);
    of_y[i] = slopes[i] * silu;
  }
  store(output + at, result);
  store(input + in_input(at), of_x);
  store(input + in_input(at) + WIDTH, of_y);
}
