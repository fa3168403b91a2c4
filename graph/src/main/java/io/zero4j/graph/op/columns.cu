// The first stage of column sums, and GELU and ReLU, whose backward passes make such sums on their way.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#endif

constexpr int WARPS = 8;
constexpr int THREADS = 32 * WARPS;
constexpr int ROWS_IN_FLIGHT = 4;

// A block sums 32 packs of columns over one slab. Its warps take the rows in turn.
struct Slab {
  long long first_row, end_row;
  int column;

  INLINE Slab(long long rows, long long height, int width) {
    column = (blockIdx.x * 32 + threadIdx.x % 32) * PACK;
    first_row = blockIdx.y * height + threadIdx.x / 32;
    end_row = column < width ? min(rows, (blockIdx.y + 1) * height) : 0;
  }
};

INLINE void write_sums(float* partial, const float (&sums)[PACK], int width) {
  __shared__ Pack<float, PACK> of_thread[THREADS];
  store(of_thread[threadIdx.x].at, sums);
  __syncthreads();
  int column = blockIdx.x * 32 * PACK + threadIdx.x;
  if (threadIdx.x >= 32 * PACK || column >= width) return;
  float sum = 0;
#pragma unroll
  for (int warp = 0; warp < WARPS; warp++) sum += of_thread[32 * warp + threadIdx.x / PACK].at[threadIdx.x % PACK];
  partial[(long long)blockIdx.y * width + column] = sum;
}

KERNEL void __launch_bounds__(THREADS)
sum_columns(const T* matrix, float* partial, long long rows, long long height, int width) {
  Slab slab(rows, height, width);
  float sums[PACK] = {};
#pragma unroll 1
  for (long long row = slab.first_row; row < slab.end_row; row += ROWS_IN_FLIGHT * WARPS) {
    Raw<T, PACK> values[ROWS_IN_FLIGHT] = {};
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
      if (row + k * WARPS < slab.end_row) values[k].fetch(matrix + (row + k * WARPS) * width + slab.column);
    }
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
#pragma unroll
      for (int i = 0; i < PACK; i++) sums[i] += values[k][i];
    }
  }
  write_sums(partial, sums, width);
}

INLINE float gate(float x) {
  if (sizeof(T) == 4) return glu_gate<true, true>(x);
  // The hardware's tanh has 11 bits, as many as a 16-bit result can show.
  float tanh;
  asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(x * (GELU_LINEAR / 2 + GELU_CUBIC / 2 * (x * x))));
  return 0.5f + 0.5f * tanh;
}

KERNEL void __launch_bounds__(THREADS) gelu_forward(const T* input, T* output, long long elements) {
  constexpr int PACKS = 2, STEP = THREADS * PACK;
  long long at = (long long)blockIdx.x * PACKS * STEP + threadIdx.x * PACK;
  Raw<T, PACK> x[PACKS] = {};
#pragma unroll
  for (int k = 0; k < PACKS; k++) {
    if (at + k * STEP < elements) x[k].fetch(input + at + k * STEP);
  }
#pragma unroll
  for (int k = 0; k < PACKS; k++) {
    float y[PACK];
#pragma unroll
    for (int i = 0; i < PACK; i++) y[i] = x[k][i] * gate(x[k][i]);
    if (at + k * STEP < elements) store(output + at + k * STEP, y);
  }
}

KERNEL void __launch_bounds__(THREADS, 3)
gelu_backward(const T* input, T* output, T* gradient, float* partial, long long rows, long long height, int width) {
  Slab slab(rows, height, width);
  float sums[PACK] = {};
#pragma unroll 1
  for (long long row = slab.first_row; row < slab.end_row; row += ROWS_IN_FLIGHT * WARPS) {
    Raw<T, PACK> inputs[ROWS_IN_FLIGHT] = {}, incoming[ROWS_IN_FLIGHT] = {};
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
      long long at = (row + k * WARPS) * width + slab.column;
      if (row + k * WARPS < slab.end_row) {
        inputs[k].fetch(input + at);
        incoming[k].fetch(gradient + at);
      }
    }
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
      float y[PACK], slopes[PACK];
#pragma unroll
      for (int i = 0; i < PACK; i++) {
        float x = inputs[k][i], open = gate(x);
        y[i] = x * open;
        slopes[i] = incoming[k][i] * (open + y[i] * (1 - open) * (GELU_LINEAR + 3 * GELU_CUBIC * (x * x)));
        sums[i] += slopes[i];
      }
      long long at = (row + k * WARPS) * width + slab.column;
      if (row + k * WARPS < slab.end_row) {
        store(output + at, y);
        store(gradient + at, slopes);
      }
    }
  }
  write_sums(partial, sums, width);
}

KERNEL void __launch_bounds__(THREADS, 3)
relu_backward(const T* output, T* gradient, float* partial, long long rows, long long height, int width) {
  Slab slab(rows, height, width);
  float sums[PACK] = {};
#pragma unroll 1
  for (long long row = slab.first_row; row < slab.end_row; row += ROWS_IN_FLIGHT * WARPS) {
    Raw<T, PACK> outputs[ROWS_IN_FLIGHT] = {}, incoming[ROWS_IN_FLIGHT] = {};
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
      long long at = (row + k * WARPS) * width + slab.column;
      if (row + k * WARPS < slab.end_row) {
        outputs[k].fetch(output + at);
        incoming[k].fetch(gradient + at);
      }
    }
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
      float slopes[PACK];
#pragma unroll
      for (int i = 0; i < PACK; i++) sums[i] += slopes[i] = outputs[k][i] > 0 ? incoming[k][i] : 0;
      if (row + k * WARPS < slab.end_row) store(gradient + (row + k * WARPS) * width + slab.column, slopes);
    }
  }
  write_sums(partial, sums, width);
}
