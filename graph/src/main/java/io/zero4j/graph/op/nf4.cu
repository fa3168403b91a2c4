// A thread takes WORDS words of eight codes, a block's width apart. A block of 64 weights is eight words and a scale.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#define LEVELS -1, -0.7f, -0.5f, -0.4f, -0.3f, -0.2f, -0.1f, 0, 0.1f, 0.2f, 0.25f, 0.3f, 0.4f, 0.6f, 0.7f, 1
#endif

constexpr int THREADS = 256, WORDS = 4;
__device__ const float levels[16] = {LEVELS};

KERNEL void __launch_bounds__(THREADS) nf4_decode(const unsigned* codes, T* weights, long long elements) {
  // Each level has a bank of its own, so any 32 look-ups take one access.
  __shared__ float level[16];
  if (threadIdx.x < 16) level[threadIdx.x] = levels[threadIdx.x];
  long long first = (long long)blockIdx.x * WORDS * THREADS + threadIdx.x;
  unsigned eight[WORDS] = {};
  float largest[WORDS] = {};
#pragma unroll
  for (int k = 0; k < WORDS; k++) {
    long long word = first + k * THREADS;
    if (8 * word < elements) {
      eight[k] = codes[word + word / 8];
      largest[k] = __uint_as_float(codes[word / 8 * 9 + 8]);
    }
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < WORDS; k++) {
#pragma unroll
    for (int start = 0; start < 8; start += PACK) {
      long long at = 8 * (first + k * THREADS) + start;
      float values[PACK];
#pragma unroll
      for (int i = 0; i < PACK; i++) values[i] = level[eight[k] >> 4 * (start + i) & 15] * largest[k];
      if (at < elements) store(weights + at, values);
    }
  }
}

// A thread makes one word, and eight neighbours share a block.
KERNEL void __launch_bounds__(THREADS) nf4_encode(const float* weights, unsigned* codes, long long elements) {
  long long word = thread_index();
  float values[8];
  load_within<false>(values, weights + 8 * word, elements - 8 * word);
  unsigned bits = 0;
  for (float value : values) bits = max(bits, magnitude_bits(value));
  for (int distance = 4; distance > 0; distance /= 2) bits = max(bits, __shfl_xor_sync(~0u, bits, distance));
  if (word / 8 * 64 >= elements) return;
  float inverse = bits == 0 ? 0 : __frcp_rn(__uint_as_float(bits));
  unsigned eight = 0;
  for (int i = 0; i < 8; i++) {
    for (int code = 1; code < 16; code++) eight += unsigned(values[i] * inverse > (levels[code - 1] + levels[code]) / 2) << 4 * i;
  }
  codes[word + word / 8] = eight;
  if (word % 8 == 0) codes[word / 8 * 9 + 8] = bits;
}
