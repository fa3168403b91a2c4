// A block walks down a slab of rows, and holds one row at a time in its registers: ITEMS packs in each thread.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#define THREADS 224
#define ITEMS 1
#endif

constexpr int WARPS = THREADS / 32;

INLINE int column_of(int item) { return (item * THREADS + threadIdx.x) * PACK; }

// Sums N values over the block. Calls alternate their `turn` between 0 and 1, which saves a barrier.
template <int N> INLINE void sum_over_row(float (&values)[N], int turn) {
  __shared__ Pack<float, N> of_warp[2][WARPS];
#pragma unroll
  for (int i = 0; i < N; i++) values[i] = warp_reduce(values[i], Sum());
  if (WARPS == 1) return;
  if (threadIdx.x % 32 == 0) store(of_warp[turn][threadIdx.x / 32].at, values);
  __syncthreads();
  load(values, of_warp[turn][0].at);
#pragma unroll
  for (int warp = 1; warp < WARPS; warp++) {
#pragma unroll
    for (int i = 0; i < N; i++) values[i] += of_warp[turn][warp].at[i];
  }
}

// The two kernels want different shapes, so each is compiled alone when BACKWARD is given.
#if !defined(BACKWARD) || !BACKWARD
KERNEL void __launch_bounds__(THREADS)
norm_forward(const T* input, const T* gain, const T* bias, T* output, float* statistics,
             long long rows, long long height, int width, float epsilon) {
  long long end = min(rows, (blockIdx.x + 1) * height);
  float share = 1.0f / width;
#pragma unroll 1
  for (long long row = blockIdx.x * height; row < end; row++) {
    Raw<T, PACK> raw[ITEMS] = {};
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      if (column_of(k) < width) raw[k].fetch(input + row * width + column_of(k));
    }
    float sum[1] = {}, squares[1] = {}, x[ITEMS][PACK];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
#pragma unroll
      for (int i = 0; i < PACK; i++) sum[0] += x[k][i] = raw[k][i];
    }
    sum_over_row(sum, 0);
    float mean = sum[0] * share;
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        x[k][i] -= mean;
        if (column_of(k) < width) squares[0] += x[k][i] * x[k][i];
      }
    }
    sum_over_row(squares, 1);
    float scale = rsqrtf(squares[0] * share + epsilon);
    if (threadIdx.x == 0) {
      statistics[2 * row] = mean;
      statistics[2 * row + 1] = scale;
    }
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      if (column_of(k) >= width) continue;
      float gains[PACK], biases[PACK];
      load(gains, gain + column_of(k));
      load(biases, bias + column_of(k));
#pragma unroll
      for (int i = 0; i < PACK; i++) x[k][i] = x[k][i] * scale * gains[i] + biases[i];
      store(output + row * width + column_of(k), x[k]);
    }
  }
}
#endif

#if !defined(BACKWARD) || BACKWARD
// What backward reads of one row. Columns beyond the width stay zero, and so add nothing to any sum.
struct Row {
  Raw<T, PACK> input[ITEMS], incoming[ITEMS], earlier[ITEMS];
  float mean, scale;
};

// As many blocks share an SM as leave 80 registers to a thread.
KERNEL void __launch_bounds__(THREADS, THREADS > 768 ? 1 : THREADS < 96 ? 8 : 768 / THREADS)
norm_backward(const T* input, const T* gain, const T* bias, T* output, const float* statistics,
              const T* output_gradient, T* input_gradient, float* gain_partial, float* bias_partial,
              float* residual_partial, long long rows, long long height, int width, int add) {
  long long first = blockIdx.x * height;
  int count = max(0LL, min(height, rows - first));
  float share = 1.0f / width;
  float gain_sums[ITEMS][PACK] = {}, bias_sums[ITEMS][PACK] = {}, residual_sums[ITEMS][PACK] = {};
  Row next = {};
  auto fetch = [&](long long row) {
    next.mean = statistics[2 * row];
    next.scale = statistics[2 * row + 1];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      if (column_of(k) >= width) continue;
      long long at = row * width + column_of(k);
      next.input[k].fetch(input + at);
      next.incoming[k].fetch(output_gradient + at);
      if (add) next.earlier[k].fetch(input_gradient + at);
    }
  };
  if (count > 0) fetch(first);
#pragma unroll 1
  for (int done = 0; done < count; done++) {
    long long row = first + done;
    Raw<T, PACK> gains[ITEMS] = {}, biases[ITEMS] = {};
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      if (column_of(k) >= width) continue;
      gains[k].fetch(gain + column_of(k));
      biases[k].fetch(bias + column_of(k));
    }
    Row now = next;
    float normal[ITEMS][PACK], slopes[ITEMS][PACK], totals[2] = {};
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      float y[PACK];
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        float incoming = now.incoming[k][i];
        normal[k][i] = (now.input[k][i] - now.mean) * now.scale;
        y[i] = normal[k][i] * gains[k][i] + biases[k][i];
        slopes[k][i] = incoming * gains[k][i];
        totals[0] += slopes[k][i];
        totals[1] += slopes[k][i] * normal[k][i];
        gain_sums[k][i] += incoming * normal[k][i];
        bias_sums[k][i] += incoming;
      }
      if (column_of(k) < width) store(output + row * width + column_of(k), y);
    }
    // The next row is on its way while this one is summed and written.
    if (done + 1 < count) fetch(row + 1);
    sum_over_row(totals, done % 2);
    float mean = totals[0] * share, along = totals[1] * share;
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        float earlier = now.earlier[k][i];
        residual_sums[k][i] += earlier;
        slopes[k][i] = earlier + now.scale * (slopes[k][i] - mean - normal[k][i] * along);
      }
      if (column_of(k) < width) store(input_gradient + row * width + column_of(k), slopes[k]);
    }
  }
#pragma unroll
  for (int k = 0; k < ITEMS; k++) {
    if (column_of(k) >= width) continue;
    long long at = (long long)blockIdx.x * width + column_of(k);
    store(gain_partial + at, gain_sums[k]);
    store(bias_partial + at, bias_sums[k]);
    store(residual_partial + at, residual_sums[k]);
  }
}
#endif
