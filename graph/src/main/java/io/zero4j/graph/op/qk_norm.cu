// RMS norms of query and key heads. LANES neighbouring threads share a head, with ITEMS packs in each.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#define HEAD_SIZE 128
#define HEADS 16
#define KEY_HEADS 8
#define LANES 16
#endif

constexpr int THREADS = 256;
constexpr int GROUPS = THREADS / LANES;
constexpr int ITEMS = (HEAD_SIZE + LANES * PACK - 1) / (LANES * PACK);
constexpr int NORMED = HEADS + KEY_HEADS, SLOTS = NORMED + KEY_HEADS;

typedef float Share[ITEMS][PACK];

INLINE int column_of(int item) { return (item * LANES + threadIdx.x % LANES) * PACK; }

// Threads without a head still take part in the shuffles, with zeros.
INLINE void load_head(Share& to, const T* head, bool present) {
#pragma unroll
  for (int k = 0; k < ITEMS; k++) {
    Raw<T, PACK> raw = {};
    if (present && column_of(k) < HEAD_SIZE) raw.fetch(head + column_of(k));
#pragma unroll
    for (int i = 0; i < PACK; i++) to[k][i] = raw[i];
  }
}

INLINE void store_head(T* head, const Share& from) {
#pragma unroll
  for (int k = 0; k < ITEMS; k++) {
    if (column_of(k) < HEAD_SIZE) store(head + column_of(k), from[k]);
  }
}

INLINE float mean_of_products(const Share& a, const Share& b) {
  float sum = 0;
#pragma unroll
  for (int i = 0; i < ITEMS * PACK; i++) sum += a[i / PACK][i % PACK] * b[i / PACK][i % PACK];
#pragma unroll
  for (int distance = LANES / 2; distance > 0; distance /= 2) sum += __shfl_xor_sync(~0u, sum, distance);
  return sum * (1.0f / HEAD_SIZE);
}

KERNEL void __launch_bounds__(THREADS)
qk_norm_forward(const T* input, const T* query_gain, const T* key_gain, T* output, long long heads, float epsilon) {
  long long head = thread_index() / LANES;
  int slot = head % SLOTS;
  Share x, gains;
  load_head(x, input + head * HEAD_SIZE, head < heads);
  load_head(gains, slot < HEADS ? query_gain : key_gain, true);
  float scale = rsqrtf(mean_of_products(x, x) + epsilon);
  if (slot < NORMED) {
#pragma unroll
    for (int i = 0; i < ITEMS * PACK; i++) x[i / PACK][i % PACK] = x[i / PACK][i % PACK] * scale * gains[i / PACK][i % PACK];
  }
  if (head < heads) store_head(output + head * HEAD_SIZE, x);
}

// Takes COUNT heads from slot FIRST on, of the block's tokens, and writes the block's sums for their gain.
template <int FIRST, int COUNT>
INLINE void backward_of(const T* input, const T* gain, T* gradient, float* partial, long long first_token, int tokens,
                        float epsilon, float (&of_group)[GROUPS][HEAD_SIZE]) {
  Share gains, sums = {};
  load_head(gains, gain, true);
#pragma unroll 2
  for (int start = 0; start < tokens * COUNT; start += GROUPS) {
    int head = start + threadIdx.x / LANES;
    bool present = head < tokens * COUNT;
    long long at = ((first_token + head / COUNT) * SLOTS + FIRST + head % COUNT) * HEAD_SIZE;
    Share normal, slopes;
    load_head(normal, input + at, present);
    load_head(slopes, gradient + at, present);
    float scale = rsqrtf(mean_of_products(normal, normal) + (present ? epsilon : 1.0f));
#pragma unroll
    for (int j = 0; j < ITEMS * PACK; j++) {
      int k = j / PACK, i = j % PACK;
      normal[k][i] *= scale;
      sums[k][i] += slopes[k][i] * normal[k][i];
      slopes[k][i] *= gains[k][i];
    }
    float along = mean_of_products(slopes, normal);
#pragma unroll
    for (int j = 0; j < ITEMS * PACK; j++) {
      int k = j / PACK, i = j % PACK;
      slopes[k][i] = scale * (slopes[k][i] - normal[k][i] * along);
    }
    if (present) store_head(gradient + at, slopes);
  }
  __syncthreads();  // the sums of the other gain may still be read
#pragma unroll
  for (int j = 0; j < ITEMS * PACK; j++) {
    if (column_of(j / PACK) < HEAD_SIZE) of_group[threadIdx.x / LANES][column_of(j / PACK) + j % PACK] = sums[j / PACK][j % PACK];
  }
  __syncthreads();
  for (int column = threadIdx.x; column < HEAD_SIZE; column += THREADS) {
    float sum = 0;
    for (int group = 0; group < GROUPS; group++) sum += of_group[group][column];
    partial[(long long)blockIdx.x * HEAD_SIZE + column] = sum;
  }
}

KERNEL void __launch_bounds__(THREADS)
qk_norm_backward(const T* input, const T* query_gain, const T* key_gain, T* gradient, float* query_partial,
                 float* key_partial, long long tokens, long long height, float epsilon) {
  __shared__ float of_group[GROUPS][HEAD_SIZE];
  long long first = blockIdx.x * height;
  int count = max(0LL, min(height, tokens - first));
  backward_of<0, HEADS>(input, query_gain, gradient, query_partial, first, count, epsilon, of_group);
  backward_of<HEADS, KEY_HEADS>(input, key_gain, gradient, key_partial, first, count, epsilon, of_group);
}
