// A gated unit, for all kernels that compute one.
#pragma once
#include "prelude.cuh"

// Its output, of packs of the gate and of up.
template <bool gelu, class E, int N> INLINE void gated(float (&output)[N], const Raw<E, N>& x, const Raw<E, N>& y) {
#pragma unroll
  for (int i = 0; i < N; i++) output[i] = x[i] * glu_gate<gelu, sizeof(E) == 4>(x[i]) * y[i];
}

template <int N> struct GatedGradient { float output[N], of_gate[N], of_up[N]; };

template <bool gelu, class E, int N> INLINE GatedGradient<N> gated_gradient(const Raw<E, N>& x, const Raw<E, N>& y, const Raw<E, N>& slopes) {
  GatedGradient<N> result;
#pragma unroll
  for (int i = 0; i < N; i++) {
    float gate = glu_gate<gelu, sizeof(E) == 4>(x[i]), silu = x[i] * gate;
    result.output[i] = silu * y[i];
    result.of_gate[i] = slopes[i] * y[i] * glu_slope<gelu>(x[i], gate);
    result.of_up[i] = slopes[i] * silu;
  }
  return result;
}
