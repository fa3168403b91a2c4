// A term of three operands that broadcast, summed or maximized over some axes.
#include "prelude.cuh"

#ifndef A
#define A bf16
#define B bf16
#define C float
#define OUT bf16
#define PACK 8
#define TERM a * b + c * k
#define MAXIMUM 0
#define KEPT 2
#define REDUCED 1
#define ALONG 0  // whether the innermost axis is a reduced one
#endif

// Innermost first, and there in packs.
struct Axis {
  unsigned size;
  long long stride[3];
};

#define AXIS_PARAMETERS(n) unsigned size##n, long long a##n, long long b##n, long long c##n
#define AXIS(n) {size##n, {a##n, b##n, c##n}}

template <int COUNT> INLINE void move_to(long long (&at)[3], unsigned index, const Axis (&axes)[4]) {
#pragma unroll
  for (int axis = 0; axis < COUNT; axis++) {
    unsigned place = axis == COUNT - 1 ? index : index % axes[axis].size;
    index /= axes[axis].size;
#pragma unroll
    for (int operand = 0; operand < 3; operand++) at[operand] += place * axes[axis].stride[operand];
  }
}

template <class E> INLINE void fetch(float (&to)[PACK], const E* from, long long at, bool repeats) {
  if (from && !repeats) return load(to, from + at);
  float value = from ? widen(from[at]) : 0;
#pragma unroll
  for (int i = 0; i < PACK; i++) to[i] = value;
}

INLINE float term(float a, float b, float c, float k) { return TERM; }
INLINE float combine(float x, float y) { return MAXIMUM ? (x > y || x != x ? x : y) : x + y; }

// `lanes` threads share a result. With several rows of blocks, each row writes results of its own.
KERNEL void __launch_bounds__(256) map_reduce(const A* a, const B* b, const C* c, float k, OUT* output, unsigned results,
                                              unsigned terms, int lanes, AXIS_PARAMETERS(0), AXIS_PARAMETERS(1),
                                              AXIS_PARAMETERS(2), AXIS_PARAMETERS(3), AXIS_PARAMETERS(4),
                                              AXIS_PARAMETERS(5), AXIS_PARAMETERS(6), AXIS_PARAMETERS(7)) {
  const Axis kept[4] = {AXIS(0), AXIS(1), AXIS(2), AXIS(3)}, reduced[4] = {AXIS(4), AXIS(5), AXIS(6), AXIS(7)};
  const Axis inner = ALONG ? reduced[0] : kept[0];
  if (REDUCED == 0) lanes = 1;
  int per_block = 256 / lanes, lane = ALONG ? threadIdx.x % lanes : threadIdx.x / per_block;
  unsigned result = blockIdx.x * per_block + (ALONG ? threadIdx.x / lanes : threadIdx.x % per_block);
  float totals[PACK];
#pragma unroll
  for (int i = 0; i < PACK; i++) totals[i] = MAXIMUM ? -infinity() : 0;
  long long corner[3] = {};
  move_to<KEPT>(corner, result, kept);
  for (unsigned index = blockIdx.y * lanes + lane; result < results && index < terms; index += lanes * gridDim.y) {
    long long at[3] = {corner[0], corner[1], corner[2]};
    move_to<REDUCED>(at, index, reduced);
    float x[PACK], y[PACK], z[PACK];
    fetch(x, a, at[0], inner.stride[0] == 0);
    fetch(y, b, at[1], inner.stride[1] == 0);
    fetch(z, c, at[2], inner.stride[2] == 0);
#pragma unroll
    for (int i = 0; i < PACK; i++) totals[i] = combine(totals[i], term(x[i], y[i], z[i], k));
  }
  if constexpr (REDUCED > 0) {
    __shared__ float shared[PACK][256];
    for (int half = lanes / 2; half > 0; half /= 2) {
#pragma unroll
      for (int i = 0; i < PACK; i++) shared[i][threadIdx.x] = totals[i];
      __syncthreads();
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        if (lane < half) totals[i] = combine(totals[i], shared[i][threadIdx.x + half * (ALONG ? 1 : per_block)]);
      }
      __syncthreads();
    }
  }
  if (lane > 0 || result >= results) return;
  long long place = (long long)blockIdx.y * results + result;
  if (!ALONG) return store(output + place * PACK, totals);
#pragma unroll
  for (int i = 1; i < PACK; i++) totals[0] = combine(totals[0], totals[i]);
  output[place] = narrow<OUT>(totals[0]);
}
