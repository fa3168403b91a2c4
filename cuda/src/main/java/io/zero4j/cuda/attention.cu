// Causal attention for the types and shapes that cuDNN lacks. A warp owns one query or one key and
// recomputes its scores, so none is stored and every sum has one writer and one order.
#include "prelude.cuh"

#ifndef ELEMENT
#define ELEMENT float
#define HEAD_SIZE 64
#define CAUSAL 1
#endif

constexpr int PER_LANE = (HEAD_SIZE + 31) / 32;

// One head of one token, distributed over a warp's lanes and padded with zeros.
struct Head {
  float at[PER_LANE];

  INLINE void add(float weight, const Head& other) {
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) at[i] += weight * other.at[i];
  }

  INLINE void multiply(float factor) {
#pragma unroll
    for (int i = 0; i < PER_LANE; i++) at[i] *= factor;
  }
};

INLINE Head read(const ELEMENT* from) {
  Head head;
#pragma unroll
  for (int i = 0; i < PER_LANE; i++) {
    int element = 32 * i + threadIdx.x % 32;
    head.at[i] = element < HEAD_SIZE ? widen(from[element]) : 0.0f;
  }
  return head;
}

INLINE void write(ELEMENT* to, const Head& head) {
#pragma unroll
  for (int i = 0; i < PER_LANE; i++) {
    int element = 32 * i + threadIdx.x % 32;
    if (element < HEAD_SIZE) to[element] = narrow<ELEMENT>(head.at[i]);
  }
}

INLINE float dot(const Head& a, const Head& b) {
  float sum = 0.0f;
#pragma unroll
  for (int i = 0; i < PER_LANE; i++) sum += a.at[i] * b.at[i];
  return warp_reduce(sum, Sum());
}

// Where one sequence keeps its heads, in elements.
struct Layout {
  long long sequence;
  int length, heads, key_heads;

  INLINE long long packed(int position, int slot) const {
    return ((sequence * length + position) * (heads + 2 * key_heads) + slot) * HEAD_SIZE;
  }
  INLINE long long query(int position, int head) const { return packed(position, head); }
  INLINE long long key(int position, int key_head) const { return packed(position, heads + key_head); }
  INLINE long long value(int position, int key_head) const {
    return packed(position, heads + key_heads + key_head);
  }
  INLINE long long output(int position, int head) const {
    return ((sequence * length + position) * heads + head) * HEAD_SIZE;
  }
  INLINE int first_seen(const int* positions, int window, int query) const {
    return query - min(positions ? positions[sequence * length + query] : query, window - 1);
  }
  INLINE long long statistic(int position, int head) const {
    return (sequence * heads + head) * length + position;
  }
};

// The dropout of the softmax's weights. There is none where `keys` is null.
#define MASK const unsigned long long* keys, int threshold, float kept_scale
INLINE float masked(MASK, const Layout& layout, int head, int query, int key) {
  if (!keys) return 1.0f;
  return dropout_factor(keys[layout.sequence], ((long long)head * layout.length + query) * layout.length + key,
                        threshold, kept_scale);
}

KERNEL void attend(long long warps, int length, const int* positions, int window, int heads, int key_heads, float scale, MASK,
                   const ELEMENT* packed, ELEMENT* output, float* statistics) {
  long long warp = thread_index() / 32;
  if (warp >= warps) return;
  Layout layout{warp / length / heads, length, heads, key_heads};
  int position = warp % length, head = warp / length % heads, key_head = head / (heads / key_heads);

  Head query = read(packed + layout.query(position, head)), result = {};
  float largest = -infinity(), total = 0.0f;
  for (int seen = layout.first_seen(positions, window, position); seen < (CAUSAL ? position + 1 : length); seen++) {
    float score = scale * dot(query, read(packed + layout.key(seen, key_head)));
    if (score > largest) {
      float shrink = expf(largest - score);
      result.multiply(shrink);
      total *= shrink;
      largest = score;
    }
    float weight = expf(score - largest);
    float factor = masked(keys, threshold, kept_scale, layout, head, position, seen);
    result.add(weight * factor, read(packed + layout.value(seen, key_head)));
    total += weight;
  }
  result.multiply(1.0f / total);
  write(output + layout.output(position, head), result);
  if (threadIdx.x % 32 == 0) statistics[layout.statistic(position, head)] = largest + logf(total);
}

// Also leaves each query's sum of output times output gradient, for key_gradients.
KERNEL void query_gradients(long long warps, int length, const int* positions, int window, int heads, int key_heads, float scale, MASK,
                            const ELEMENT* packed, const ELEMENT* output, const float* statistics,
                            const ELEMENT* output_gradient, ELEMENT* packed_gradient, float* sums) {
  long long warp = thread_index() / 32;
  if (warp >= warps) return;
  Layout layout{warp / length / heads, length, heads, key_heads};
  int position = warp % length, head = warp / length % heads, key_head = head / (heads / key_heads);

  Head query = read(packed + layout.query(position, head)), result = {};
  Head upstream = read(output_gradient + layout.output(position, head));
  float sum = dot(upstream, read(output + layout.output(position, head)));
  float statistic = statistics[layout.statistic(position, head)];
  for (int seen = layout.first_seen(positions, window, position); seen < (CAUSAL ? position + 1 : length); seen++) {
    Head key = read(packed + layout.key(seen, key_head));
    float weight = expf(scale * dot(query, key) - statistic);
    float factor = masked(keys, threshold, kept_scale, layout, head, position, seen);
    result.add(weight * (factor * dot(upstream, read(packed + layout.value(seen, key_head))) - sum), key);
  }
  result.multiply(scale);
  write(packed_gradient + layout.query(position, head), result);
  if (threadIdx.x % 32 == 0) sums[layout.statistic(position, head)] = sum;
}

// The gradients of a key and its value, over every query head that shares them.
KERNEL void key_gradients(long long warps, int length, const int* positions, int window, int heads, int key_heads, float scale, MASK,
                          const ELEMENT* packed, const float* statistics,
                          const ELEMENT* output_gradient, ELEMENT* packed_gradient, const float* sums) {
  long long warp = thread_index() / 32;
  if (warp >= warps) return;
  Layout layout{warp / length / key_heads, length, heads, key_heads};
  int position = warp % length, key_head = warp / length % key_heads, group = heads / key_heads;

  Head key = read(packed + layout.key(position, key_head)), of_key = {};
  Head value = read(packed + layout.value(position, key_head)), of_value = {};
  for (int head = key_head * group; head < (key_head + 1) * group; head++) {
    for (int later = CAUSAL ? position : 0; later < length && layout.first_seen(positions, window, later) <= position;
         later++) {
      Head query = read(packed + layout.query(later, head));
      Head upstream = read(output_gradient + layout.output(later, head));
      long long row = layout.statistic(later, head);
      float weight = expf(scale * dot(query, key) - statistics[row]);
      float factor = masked(keys, threshold, kept_scale, layout, head, later, position);
      of_value.add(weight * factor, upstream);
      of_key.add(weight * (factor * dot(upstream, value) - sums[row]), query);
    }
  }
  of_key.multiply(scale);
  write(packed_gradient + layout.key(position, key_head), of_key);
  write(packed_gradient + layout.value(position, key_head), of_value);
}
