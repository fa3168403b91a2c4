// A block takes one row.
#include "prelude.cuh"
#ifndef T
#define T bf16
#endif
#define COLUMNS(at) for (long long at = (long long)blockIdx.x * width + threadIdx.x; at < (blockIdx.x + 1LL) * width; at += blockDim.x)

KERNEL void __launch_bounds__(1024) softmax_rows(const T* input, const T* incoming, T* output, int width, float) {
  float top = -infinity(), sum = 0, along = 0;
  COLUMNS(at) top = fmaxf(top, widen(input[at]));
  top = block_reduce(top, Max(), -infinity());
  COLUMNS(at) {
    float share = expf(widen(input[at]) - top);
    sum += share;
    if (incoming) along += share * widen(incoming[at]);
  }
  sum = block_reduce(sum, Sum(), 0.0f);
  along = block_reduce(along, Sum(), 0.0f) / sum;
  COLUMNS(at) {
    float share = expf(widen(input[at]) - top) / sum;
    output[at] = narrow<T>(incoming ? share * (widen(incoming[at]) - along) : share);
  }
}

KERNEL void __launch_bounds__(1024) unit_rows(const T* input, const T* incoming, T* output, int width, float least) {
  float squares = 0, along = 0;
  COLUMNS(at) {
    float x = widen(input[at]);
    squares += x * x;
    if (incoming) along += x * widen(incoming[at]);
  }
  float length = sqrtf(block_reduce(squares, Sum(), 0.0f));
  along = block_reduce(along, Sum(), 0.0f) / fmaxf(length * length * length, least);
  length = fmaxf(length, least);
  COLUMNS(at) {
    float x = widen(input[at]);
    output[at] = narrow<T>(incoming ? widen(incoming[at]) / length - x * along : x / length);
  }
}
