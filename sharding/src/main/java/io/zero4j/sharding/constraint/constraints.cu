#include "prelude.cuh"

// The tensor's sizes, outermost first. Those of the axes that a slice runs along are negative.
#ifndef SIZES
#define SIZES 8,-3,-3,1
#endif

// A block for each slice.
KERNEL void slice_squares(const float* __restrict__ values, long long first, long long count, float* squares) {
  constexpr long long sizes[] = {SIZES};
  constexpr int axes = sizeof(sizes) / sizeof(sizes[0]);
  long long length = 1;
#pragma unroll
  for (int axis = 0; axis < axes; axis++) length *= sizes[axis] < 0 ? -sizes[axis] : 1;
  float sum = 0;
  for (long long along = threadIdx.x; along < length; along += blockDim.x) {
    long long slice = blockIdx.x, within = along, stride = 1, at = -first;
#pragma unroll
    for (int axis = axes - 1; axis >= 0; axis--) {
      long long size = sizes[axis] < 0 ? -sizes[axis] : sizes[axis];
      long long& rest = sizes[axis] < 0 ? within : slice;
      at += rest % size * stride;
      rest /= size;
      stride *= size;
    }
    if (at >= 0 && at < count) sum += values[at] * values[at];
  }
  sum = block_reduce(sum, Sum(), 0.0f);
  if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

KERNEL void bound_norms(const float* gradient_factor, const float* __restrict__ squares, float least, float most, float rate,
                        float epsilon, float* __restrict__ values, long long first, long long count) {
  constexpr long long sizes[] = {SIZES};
  constexpr int axes = sizeof(sizes) / sizeof(sizes[0]);
  long long at = thread_index(), rest = first + at, slice = 0, stride = 1;
  if (at >= count || *gradient_factor == 0) return;
#pragma unroll
  for (int axis = axes - 1; axis >= 0; axis--) {
    long long size = sizes[axis] < 0 ? -sizes[axis] : sizes[axis];
    if (sizes[axis] > 0) {
      slice += rest % size * stride;
      stride *= size;
    }
    rest /= size;
  }
  auto once = [&](float norm) {
    float padded = norm + epsilon;
    return padded == 0 ? 1 : rate * fminf(fmaxf(norm, least), most) / padded + (1 - rate) * padded;
  };
  float norm = sqrtf(squares[slice]), factor = once(norm);
  values[at] *= factor * once(norm * factor);
}

KERNEL void clear_negatives(const float* gradient_factor, float* values, long long count) {
  long long at = thread_index();
  if (at < count && *gradient_factor != 0 && values[at] < 0) values[at] = 0;
}
