// A block walks down a slab of rows, and holds one row at a time in its registers: ITEMS packs in each thread.
// Unless CENTERED, it is an RMS norm: the mean counts as zero, and there is no bias.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#define THREADS 224
#define ITEMS 1
#define CENTERED 1
#endif

constexpr int WARPS = THREADS / 32;

INLINE int column_of(int item) { return (item * THREADS + threadIdx.x) * PACK; }

// Packs beyond the width are left alone. They start as zero, and so add nothing to any sum.
INLINE void fetch_row(Raw<T, PACK> (&packs)[ITEMS], const T* row, int width) {
#pragma unroll
  for (int k = 0; k < ITEMS; k++) {
    if (column_of(k) < width) packs[k].fetch(row + column_of(k));
  }
}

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
    fetch_row(raw, input + row * width, width);
    float sum[1] = {}, squares[1] = {}, x[ITEMS][PACK];
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
#pragma unroll
      for (int i = 0; i < PACK; i++) sum[0] += x[k][i] = raw[k][i];
    }
    if (CENTERED) sum_over_row(sum, 0);
    float mean = CENTERED ? sum[0] * share : 0;
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        x[k][i] -= mean;
        if (column_of(k) < width) squares[0] += x[k][i] * x[k][i];
      }
    }
    sum_over_row(squares, CENTERED ? 1 : row % 2);
    float scale = rsqrtf(squares[0] * share + epsilon);
    if (threadIdx.x == 0) {
      statistics[2 * row] = mean;
      statistics[2 * row + 1] = scale;
    }
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      if (column_of(k) >= width) continue;
      float gains[PACK], biases[PACK] = {};
      load(gains, gain + column_of(k));
      if (CENTERED) load(biases, bias + column_of(k));
#pragma unroll
      for (int i = 0; i < PACK; i++) x[k][i] = x[k][i] * scale * gains[i] + biases[i];
      store(output + row * width + column_of(k), x[k]);
    }
  }
}
#endif

#if !defined(BACKWARD) || BACKWARD
// As many blocks share an SM as leave about 80 registers to each pack of a thread. An RMS norm makes do with 64
// where a block would otherwise be alone.
constexpr int RESIDENT = ITEMS > 1 ? 1 : THREADS < 96 ? 8 : !CENTERED && THREADS > 384 ? 1024 / THREADS : 768 / THREADS;

KERNEL void __launch_bounds__(THREADS, RESIDENT)
norm_backward(const T* input, const T* gain, const T* bias, T* output, const float* statistics,
              const T* output_gradient, T* input_gradient, float* gain_partial, float* bias_partial,
              float* residual_partial, long long rows, long long height, int width, int add) {
  long long first = blockIdx.x * height;
  int count = max(0LL, min(height, rows - first));
  float share = 1.0f / width;
  float gain_sums[ITEMS][PACK] = {}, bias_sums[ITEMS][PACK] = {}, residual_sums[ITEMS][PACK] = {};

  // Each of these is fetched for the next row as soon as this row is done with it, so loads are always in flight.
  Raw<T, PACK> x[ITEMS] = {}, incoming[ITEMS] = {}, earlier[ITEMS] = {};
  float statistic = 0;
  auto fetch_inputs = [&](long long row) {
    // Were all lanes to load the same one, the compiler would wait for it here, to put it in a uniform register.
    statistic = statistics[2 * row + threadIdx.x % 2];
    fetch_row(x, input + row * width, width);
    fetch_row(incoming, output_gradient + row * width, width);
  };
  if (count > 0) fetch_inputs(first);
  if (count > 0 && add) fetch_row(earlier, input_gradient + first * width, width);

#pragma unroll 1
  for (int done = 0; done < count; done++) {
    long long row = first + done;
    Raw<T, PACK> gains[ITEMS] = {}, biases[ITEMS] = {};
    fetch_row(gains, gain, width);
    if (CENTERED) fetch_row(biases, bias, width);
    float row_mean = __shfl_sync(~0u, statistic, 0), row_scale = __shfl_sync(~0u, statistic, 1);
    float normal[ITEMS][PACK], slopes[ITEMS][PACK], totals[2] = {};
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      float y[PACK];
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        normal[k][i] = (x[k][i] - row_mean) * row_scale;
        y[i] = normal[k][i] * gains[k][i] + biases[k][i];
        slopes[k][i] = incoming[k][i] * gains[k][i] * row_scale;
        totals[0] += slopes[k][i];
        totals[1] += slopes[k][i] * normal[k][i];
        gain_sums[k][i] += incoming[k][i] * normal[k][i];
        bias_sums[k][i] += incoming[k][i];
      }
      if (output && column_of(k) < width) store(output + row * width + column_of(k), y);
    }
    if (done + 1 < count) fetch_inputs(row + 1);
    sum_over_row(totals, done % 2);
    float mean = CENTERED ? totals[0] * share : 0, along = totals[1] * share;
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        residual_sums[k][i] += earlier[k][i];
        slopes[k][i] = earlier[k][i] + (slopes[k][i] - mean - normal[k][i] * along);
      }
      if (column_of(k) < width) store(input_gradient + row * width + column_of(k), slopes[k]);
    }
    if (done + 1 < count && add) fetch_row(earlier, input_gradient + (row + 1) * width, width);
  }
#pragma unroll
  for (int k = 0; k < ITEMS; k++) {
    if (column_of(k) >= width) continue;
    long long at = (long long)blockIdx.x * width + column_of(k);
    store(gain_partial + at, gain_sums[k]);
    if (CENTERED) store(bias_partial + at, bias_sums[k]);
    store(residual_partial + at, residual_sums[k]);
  }
}
#endif
