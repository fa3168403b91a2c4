// A thread takes one pack of the output, and the packs of both halves of the input that make it.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#define WIDTH 8192
#define GELU 0
#endif

INLINE float logistic(float x) {
  return sizeof(T) == 4 ? 1 / (1 + expf(-x)) : __fdividef(1, 1 + __expf(-x));
}

// Either function is x times the logistic function of inner(x).
constexpr float LINEAR = 1.5957691216057308f;
constexpr float CUBIC = LINEAR * 0.044715f;
INLINE float inner(float x) { return GELU ? x * (LINEAR + CUBIC * x * x) : x; }
INLINE float inner_slope(float x) { return GELU ? LINEAR + 3 * CUBIC * x * x : 1.0f; }

INLINE long long in_input(long long at) { return at + at / WIDTH * WIDTH; }

KERNEL void __launch_bounds__(256) swiglu_forward(const T* input, T* output, long long elements) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  Raw<T, PACK> x, y;
  x.fetch(input + in_input(at));
  y.fetch(input + in_input(at) + WIDTH);
  float result[PACK];
#pragma unroll
  for (int i = 0; i < PACK; i++) result[i] = x[i] * logistic(inner(x[i])) * y[i];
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
    float gate = logistic(inner(x[i])), silu = x[i] * gate;
    result[i] = silu * y[i];
    of_x[i] = slopes[i] * y[i] * (gate + silu * (1 - gate) * inner_slope(x[i]));
    of_y[i] = slopes[i] * silu;
  }
  store(output + at, result);
  store(input + in_input(at), of_x);
  store(input + in_input(at) + WIDTH, of_y);
}
