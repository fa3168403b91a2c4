// Casts to FP8, fused with the work that makes the values. Fp8Cast tells how the scale is found.
#include "fp8.cuh"
#include "swiglu.cuh"

#define PLAIN 0
#define NORMALIZED 1
#define GATED 2
#define GATED_GRADIENT 3
#define CODES 4

#ifndef SOURCE
#define SOURCE GATED_GRADIENT
#define WIDTH 8192
#define E5M2 1
#define VARIANT 0
#define THREADS 256
#endif

#if SOURCE == NORMALIZED

// A block holds one row at a time in its registers: ITEMS packs in each thread. VARIANT is a layer norm.
constexpr int ITEMS = (WIDTH + THREADS * 8 - 1) / (THREADS * 8);

INLINE int column_of(int item) { return (item * THREADS + threadIdx.x) * 8; }
INLINE float sum_over_row(float x) { return block_reduce(x, Sum(), 0.0f); }

KERNEL void __launch_bounds__(THREADS, ITEMS > 4 ? 2 : 1024 / THREADS)
fp8_cast(int stage, float* scale, float* guess, void* findings, unsigned char* by_rows, unsigned char*,
         long long rows, const bf16* __restrict__ input, const bf16* gain, const bf16* bias,
         float* statistics, float epsilon) {
  Fp8Search<E5M2> search{stage, scale, guess, findings};
  float factor;
  if (!search.begin(factor)) return;
  unsigned maximum = 0;
#pragma unroll 1
  for (long long row = blockIdx.x; row < rows; row += gridDim.x) {
    Raw<bf16, 8> x[ITEMS] = {};
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      if (column_of(k) < WIDTH) x[k].fetch(input + row * WIDTH + column_of(k));
    }
    float sum = 0, squares = 0;
#pragma unroll
    for (int k = 0; VARIANT && k < ITEMS; k++) {
#pragma unroll
      for (int i = 0; i < 8; i++) sum += x[k][i];
    }
    float mean = VARIANT ? sum_over_row(sum) / WIDTH : 0;
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
#pragma unroll
      for (int i = 0; i < 8; i++) squares += column_of(k) < WIDTH ? (x[k][i] - mean) * (x[k][i] - mean) : 0;
    }
    float inverse = rsqrtf(sum_over_row(squares) / WIDTH + epsilon);
    if (threadIdx.x == 0) {
      statistics[2 * row] = mean;
      statistics[2 * row + 1] = inverse;
    }
#pragma unroll
    for (int k = 0; k < ITEMS; k++) {
      if (column_of(k) >= WIDTH) continue;
      float y[8], biases[8] = {};
      load(y, gain + column_of(k));
      if (VARIANT) load(biases, bias + column_of(k));
#pragma unroll
      for (int i = 0; i < 8; i++) y[i] = (x[k][i] - mean) * inverse * y[i] + biases[i];
      *reinterpret_cast<uint2*>(by_rows + row * WIDTH + column_of(k)) = to_fp8<E5M2>(y, factor, maximum);
    }
  }
  search.end(maximum);
}

#else

// A block is 2 warps of patches across, and 4 down.
constexpr int TILE = 128;
constexpr int TILES_ACROSS = (WIDTH + TILE - 1) / TILE;

// For a gated unit, WIDTH is that of its output, and VARIANT is GELU. Its gradient is twice as wide, and comes with `output` by columns.
KERNEL void __launch_bounds__(THREADS, SOURCE == GATED_GRADIENT ? 2 : 4)
fp8_cast(int stage, float* scale, float* guess, void* findings, unsigned char* by_rows, unsigned char* by_columns,
         long long rows, const bf16* __restrict__ input
#if SOURCE == GATED_GRADIENT
         , const bf16* __restrict__ incoming, const float* output_scale, unsigned char* output
#endif
) {
  Fp8Search<E5M2> search{stage, scale, guess, findings};
  float factor;
  if (!search.begin(factor)) return;
  unsigned maximum = 0;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int tiles = (rows + TILE - 1) / TILE * TILES_ACROSS;
#pragma unroll 1
  for (int tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    Patch patch{(long long)(tile / TILES_ACROSS) * TILE + warp / 2 * 32 + lane / 8 * 8, rows,
                tile % TILES_ACROSS * TILE + warp % 2 * 64 + lane % 8 * 8};
    if (patch.column >= WIDTH || patch.row >= patch.padded_rows()) continue;
    uint2 codes[8];
#if SOURCE == GATED_GRADIENT
    uint2 of_up[8], outputs[8];
    float output_factor = output ? 1 / *output_scale : 0;
#endif
#pragma unroll
    for (int k = 0; k < 8; k++) {
      // Rows past the end repeat the last, which keeps branches from between the loads.
      long long row = min(patch.row + k, rows - 1), at = row * WIDTH + patch.column;
#if SOURCE == CODES
      codes[k] = *reinterpret_cast<const uint2*>(reinterpret_cast<const unsigned char*>(input) + at);
#elif SOURCE == PLAIN
      float values[8];
      load(values, input + at);
      codes[k] = to_fp8<E5M2>(values, factor, maximum);
#else
      Raw<bf16, 8> x, y;
      x.fetch(input + at + row * WIDTH);
      y.fetch(input + at + row * WIDTH + WIDTH);
#if SOURCE == GATED
      float values[8];
      gated<VARIANT>(values, x, y);
      codes[k] = to_fp8<E5M2>(values, factor, maximum);
#else
      Raw<bf16, 8> slopes;
      slopes.fetch(incoming + at);
      GatedGradient<8> values = gated_gradient<VARIANT>(x, y, slopes);
      unsigned unused = 0;
      outputs[k] = to_fp8<false>(values.output, output_factor, unused);
      codes[k] = to_fp8<E5M2>(values.of_gate, factor, maximum);
      of_up[k] = to_fp8<E5M2>(values.of_up, factor, maximum);
#endif
#endif
    }
#if SOURCE == GATED_GRADIENT
    if (stage != search.CHECK) patch.write(outputs, nullptr, output, WIDTH);
    patch.write(codes, by_rows, by_columns, 2 * WIDTH);
    patch.column += WIDTH;
    patch.write(of_up, by_rows, by_columns, 2 * WIDTH);
#else
    patch.write(codes, by_rows, by_columns, WIDTH);
#endif
  }
  search.end(maximum);
}

#endif

KERNEL void __launch_bounds__(256) fp8_decode(const uint2* codes, float scale, bf16* weights, long long packs) {
  long long at = thread_index();
  if (at >= packs) return;
  float values[8];
  from_e4m3(values, codes[at], scale);
  store(weights + 8 * at, values);
}

KERNEL void __launch_bounds__(256) fp8_encode(const float* weights, float factor, unsigned char* codes, long long elements) {
  long long at = thread_index();
  if (at < elements) codes[at] = to_fp8<false>(weights[at] * factor, 0, 0, 0);
}

KERNEL void fp8_set_scale(float* scale, float value) { *scale = value; }
