// Threads follow the result, and gather. The cache serves the reads that lie apart.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define AXES 4
#endif

constexpr int PER_THREAD = 4;

KERNEL void permute_axes(const T* from, T* to, long long tensors, int elements, int add, int size0, int stride0,
                         int size1, int stride1, int size2, int stride2, int size3, int stride3, int size4,
                         int stride4) {
  const int sizes[] = {size0, size1, size2, size3, size4}, strides[] = {stride0, stride1, stride2, stride3, stride4};
  for (long long tensor = blockIdx.y; tensor < tensors; tensor += gridDim.y) {
    unsigned first = blockIdx.x * blockDim.x * PER_THREAD + threadIdx.x;
    T values[PER_THREAD];
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
      unsigned rest = min(first + k * blockDim.x, elements - 1u), source = 0;
#pragma unroll
      for (int axis = AXES - 1; axis > 0; axis--) {
        source += rest % sizes[axis] * strides[axis];
        rest /= sizes[axis];
      }
      values[k] = from[tensor * elements + source + rest * strides[0]];
    }
#pragma unroll
    for (int k = 0; k < PER_THREAD; k++) {
      if (first + k * blockDim.x >= elements) break;
      T* at = to + tensor * elements + first + k * blockDim.x;
      *at = add ? narrow<T>(widen(*at) + widen(values[k])) : values[k];
    }
  }
}
