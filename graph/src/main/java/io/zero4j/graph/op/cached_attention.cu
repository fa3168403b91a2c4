#include "prelude.cuh"

#ifndef T
#define T bf16
#define HEAD_SIZE 128
#define HEADS 32
#define KEY_HEADS 8
#endif

constexpr int WARPS = 8;
constexpr int PER_LANE = (HEAD_SIZE + 31) / 32;
constexpr int QUERIES_WIDTH = HEADS * HEAD_SIZE, CACHE_WIDTH = 2 * KEY_HEADS * HEAD_SIZE;

// A block takes one token.
KERNEL void append_to_cache(const T* packed, const int* positions, T* cache) {
  const T* from = packed + (long long)blockIdx.x * (QUERIES_WIDTH + CACHE_WIDTH) + QUERIES_WIDTH;
  T* to = cache + (long long)positions[blockIdx.x] * CACHE_WIDTH;
  for (int column = threadIdx.x; column < CACHE_WIDTH; column += blockDim.x) to[column] = from[column];
}

INLINE float element(const T* head, int i) {
  int column = 32 * i + threadIdx.x % 32;
  return column < HEAD_SIZE ? widen(head[column]) : 0.0f;
}

// A block takes one head of one token. Its warps take the keys in turn, each with a softmax of its own.
KERNEL void __launch_bounds__(32 * WARPS)
attend_to_cache(const T* packed, const int* positions, const T* cache, T* output, int window, float scale) {
  __shared__ float tops[WARPS], totals[WARPS], parts[WARPS][32 * PER_LANE];
  long long token = blockIdx.x / HEADS;
  int head = blockIdx.x % HEADS, warp = threadIdx.x / 32, position = positions[token];
  float query[PER_LANE], sums[PER_LANE] = {}, top = -1e30f, total = 0;
#pragma unroll
  for (int i = 0; i < PER_LANE; i++) query[i] = element(packed + token * (QUERIES_WIDTH + CACHE_WIDTH) + head * HEAD_SIZE, i);
#pragma unroll 4
  for (int seen = max(0, position + 1 - window) + warp; seen <= position; seen += WARPS) {
    const T* key = cache + (long long)seen * CACHE_WIDTH + head / (HEADS / KEY_HEADS) * HEAD_SIZE;
    float score = 0;
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) score += query[i] * element(key, i);
    score = scale * warp_reduce(score, Sum());
    float higher = fmaxf(top, score), shrink = expf(top - higher), weight = expf(score - higher);
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) sums[i] = sums[i] * shrink + weight * element(key + CACHE_WIDTH / 2, i);
    total = total * shrink + weight;
    top = higher;
  }
  if (threadIdx.x % 32 == 0) tops[warp] = top, totals[warp] = total;
#pragma unroll
  for (int i = 0; i < PER_LANE; i++) parts[warp][32 * i + threadIdx.x % 32] = sums[i];
  __syncthreads();
  for (int other = 0; other < WARPS; other++) top = fmaxf(top, tops[other]);
  for (int column = threadIdx.x; column < HEAD_SIZE; column += 32 * WARPS) {
    float sum = 0, all = 0;
    for (int other = 0; other < WARPS; other++) {
      float share = expf(tops[other] - top);
      sum += share * parts[other][column];
      all += share * totals[other];
    }
    output[token * QUERIES_WIDTH + head * HEAD_SIZE + column] = narrow<T>(sum / all);
  }
}
