// A thread takes one pack of the output, and the packs of both halves of the input that make it.
#include "swiglu.cuh"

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
  gated<GELU>(result, x, y);
  store(output + at, result);
}

KERNEL void __launch_bounds__(256) swiglu_backward(T* input, T* output, const T* gradient, long long elements) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  Raw<T, PACK> x, y, slopes;
  x.fetch(input + in_input(at));
  y.fetch(input + in_input(at) + WIDTH);
  slopes.fetch(gradient + at);
  GatedGradient<PACK> result = gated_gradient<GELU>(x, y, slopes);
  store(output + at, result.output);
  store(input + in_input(at), result.of_gate);
  store(input + in_input(at) + WIDTH, result.of_up);
}
