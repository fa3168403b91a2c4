// One launch serves all matrices of a bucket. P is RANK columns of `rows` values and Q is RANK
// columns of `columns` values, each column in one piece. Every sum has a fixed order.
#include "prelude.cuh"

#ifndef T
#define T float
#endif
#ifndef RANK
#define RANK 4
#endif
// Whether every row starts on a multiple of four elements.
#ifndef WIDE
#define WIDE 1
#endif

// These mirror FactorLayout.java.
constexpr int ROW_THREADS = 128, WARP_ROWS = 4, THREADS = 256, WARPS = THREADS / 32, STRIP = 128;
constexpr int BAND = 128 * ((RANK + 15) / 16);
struct Matrix {
  long long offset, rows, columns, key, p_at, q_at, partials_at, first_group, first_tile, first_strip;
};

// The columns of a factor that a thread sums at a time.
constexpr int CHUNK = RANK < 8 ? RANK : 8;

INLINE long long least(long long a, long long b) { return a < b ? a : b; }

// The next Q to start from: the last one with columns of length 1, or random where one is lost.
KERNEL void warm_start(const Matrix* matrices, const float* last, float* start) {
  Matrix m = matrices[blockIdx.x];
  long long first = blockIdx.y * m.columns;
  last += m.q_at + first;
  start += m.q_at + first;
  double squares = 0;
  for (long long j = threadIdx.x; j < m.columns; j += THREADS) squares += (double)last[j] * last[j];
  squares = block_reduce(squares, Sum(), 0.0);
  bool usable = squares > 0 && squares < infinity();
  double scale = 1 / sqrt(squares);
  for (long long j = threadIdx.x; j < m.columns; j += THREADS) {
    start[j] = usable ? (float)(last[j] * scale) : (counted_bits(m.key, first + j) >> 40) * 0x1p-23f - 1;
  }
}

// The rows that a warp walks along. Those past the end repeat the last, and are not written.
struct WarpRows {
  long long at[WARP_ROWS];
  int count;
  INLINE WarpRows(const Matrix& m) {
    long long first = ((blockIdx.x - m.first_group) * (ROW_THREADS / 32) + threadIdx.x / 32) * WARP_ROWS;
    count = least(WARP_ROWS, m.rows - first);
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++) at[r] = least(first + r, m.rows - 1);
  }
};

// Adds `sign` times P Q^T, for a warp's rows and the four columns from j on.
INLINE void add_product(float (&x)[WARP_ROWS][4], float sign, const Matrix& m, const WarpRows& rows, long long j,
                        const float* p, const float* q) {
#pragma unroll 4
  for (int c = 0; c < RANK; c++) {
    float of_q[4];
    load_within<WIDE>(of_q, q + m.q_at + c * m.columns + j, m.columns - j);
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++) {
      float of_p = sign * p[m.p_at + c * m.rows + rows.at[r]];
#pragma unroll
      for (int i = 0; i < 4; i++) x[r][i] = fmaf(of_p, of_q[i], x[r][i]);
    }
  }
}

// M = gradient + (last M - last P own^T), and P = M start, in one pass.
KERNEL void __launch_bounds__(ROW_THREADS)
project_rows(const Matrix* matrices, int count, const T* __restrict__ gradients, const float* loss_factor,
             const float* gradient_factor, int reopened, float* __restrict__ input, float* p, const float* __restrict__ own,
             const float* __restrict__ start) {
  Matrix m = row_of_block<Matrix, &Matrix::first_group>(matrices, count);
  WarpRows rows(m);
  if (rows.count <= 0) return;
  float unscale = 1 / *loss_factor;
  bool keeps = reopened || *gradient_factor != 0;
  for (int first = 0; first < RANK; first += CHUNK) {
    float sums[WARP_ROWS][CHUNK] = {};
    for (long long j = threadIdx.x % 32 * 4; j < m.columns; j += STRIP) {
      float x[WARP_ROWS][4];
#pragma unroll
      for (int r = 0; r < WARP_ROWS; r++) {
        load_within<WIDE>(x[r], input + m.offset + rows.at[r] * m.columns + j, m.columns - j);
      }
      if (first == 0) {
        float g[WARP_ROWS][4];
#pragma unroll
        for (int r = 0; r < WARP_ROWS; r++) {
          load_within<WIDE>(g[r], gradients + m.offset + rows.at[r] * m.columns + j, m.columns - j);
        }
        add_product(x, reopened ? 0 : -1, m, rows, j, p, own);
#pragma unroll
        for (int r = 0; r < WARP_ROWS; r++) {
#pragma unroll
          for (int i = 0; i < 4; i++) x[r][i] = fmaf(g[r][i], unscale, keeps ? x[r][i] : 0);
          if (r < rows.count) store_within<WIDE>(input + m.offset + rows.at[r] * m.columns + j, x[r], m.columns - j);
        }
      }
#pragma unroll
      for (int c = 0; c < CHUNK; c++) {
        float of_q[4];
        load_within<WIDE>(of_q, start + m.q_at + least(first + c, RANK - 1) * m.columns + j, m.columns - j);
#pragma unroll
        for (int r = 0; r < WARP_ROWS; r++) {
#pragma unroll
          for (int i = 0; i < 4; i++) sums[r][c] = fmaf(x[r][i], of_q[i], sums[r][c]);
        }
      }
    }
    __syncwarp();  // the last P has been read
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++) {
#pragma unroll
      for (int c = 0; c < CHUNK; c++) {
        float sum = warp_reduce(sums[r][c], Sum());
        if (threadIdx.x % 32 == 0 && r < rows.count && first + c < RANK) {
          p[m.p_at + (first + c) * m.rows + rows.at[r]] = sum;
        }
      }
    }
  }
}

// The lower triangle of P^T P, four by four at a time.
INLINE void gram_matrix(const float* p, long long rows, double* gram) {
  for (int a0 = 0; a0 < RANK; a0 += 4) {
    for (int b0 = 0; b0 <= a0; b0 += 4) {
      double sums[4][4] = {};
#pragma unroll 4
      for (long long i = threadIdx.x; i < rows; i += blockDim.x) {
        double left[4], right[4];
#pragma unroll
        for (int k = 0; k < 4; k++) {
          left[k] = p[least(a0 + k, RANK - 1) * rows + i];
          right[k] = p[least(b0 + k, RANK - 1) * rows + i];
        }
#pragma unroll
        for (int k = 0; k < 16; k++) sums[k / 4][k % 4] += left[k / 4] * right[k % 4];
      }
#pragma unroll
      for (int k = 0; k < 16; k++) {
        int a = a0 + k / 4, b = b0 + k % 4;
        if (a >= RANK || b > a) continue;
        double sum = block_reduce(sums[k / 4][k % 4], Sum(), 0.0);
        if (threadIdx.x == 0) gram[a * RANK + b] = sum;
      }
    }
  }
  __syncthreads();
}

// This mirrors Orthogonalize.java. A block does one matrix.
KERNEL void __launch_bounds__(512) orthogonalize(const Matrix* matrices, float* p, double* scratch, double least_share) {
  Matrix m = matrices[blockIdx.x];
  p += m.p_at;
  double* gram = scratch + blockIdx.x * (2LL * RANK + 1) * RANK;
  double* mix = gram + RANK * RANK;
  double* floors = mix + RANK * RANK;
  gram_matrix(p, m.rows, gram);
  for (int a = threadIdx.x; a < RANK; a += blockDim.x) {
    floors[a] = least_share * gram[a * RANK + a];
    for (int b = 0; b <= a; b++) mix[a * RANK + b] = a == b;
  }
  __syncthreads();
  for (int c = 0; c < RANK; c++) {
    double squares = gram[c * RANK + c];
    for (int a = c + 1 + threadIdx.x; a < RANK; a += blockDim.x) {
      double share = squares <= floors[c] ? 0 : gram[a * RANK + c] / squares;
      for (int b = c + 1; b <= a; b++) gram[a * RANK + b] -= share * gram[b * RANK + c];
      for (int b = 0; b <= c; b++) mix[a * RANK + b] -= share * mix[c * RANK + b];
    }
    __syncthreads();
  }
  for (int a = threadIdx.x; a < RANK; a += blockDim.x) {
    double squares = gram[a * RANK + a], scale = squares <= floors[a] ? 0 : 1 / sqrt(squares);
    for (int b = 0; b <= a; b++) mix[a * RANK + b] *= scale;
  }
  __syncthreads();
  // A column needs only those before it, so the last go first. Four rows share each wait for memory.
  for (long long i = threadIdx.x; i < m.rows; i += 4 * blockDim.x) {
    for (int a0 = (RANK - 1) / 4 * 4; a0 >= 0; a0 -= 4) {
      double sums[4][4] = {};
#pragma unroll 4
      for (int b = 0; b < least(a0 + 4, RANK); b++) {
#pragma unroll
        for (int r = 0; r < 4; r++) {
          double value = i + r * blockDim.x < m.rows ? p[b * m.rows + i + r * blockDim.x] : 0;
#pragma unroll
          for (int k = 0; k < 4; k++) {
            if (b <= a0 + k && a0 + k < RANK) sums[r][k] += mix[(a0 + k) * RANK + b] * value;
          }
        }
      }
#pragma unroll
      for (int k = 0; k < 16; k++) {
        long long row = i + k / 4 * blockDim.x;
        if (row < m.rows && a0 + k % 4 < RANK) p[(a0 + k % 4) * m.rows + row] = sums[k / 4][k % 4];
      }
    }
  }
}

// Adds what the block's warps hold for a strip. Thread j of the first STRIP gets column j.
INLINE float sum_warps(const float (&x)[4]) {
  __shared__ Pack<float, 4> of_warp[WARPS][32];
  __syncthreads();  // an earlier call may still be reading
  store(of_warp[threadIdx.x / 32][threadIdx.x % 32].at, x);
  __syncthreads();
  float sum = 0;
#pragma unroll
  for (int warp = 0; warp < WARPS; warp++) sum += of_warp[warp][threadIdx.x % STRIP / 4].at[threadIdx.x % 4];
  return sum;
}

// What a band of rows adds to a strip of Q = M^T P.
KERNEL void __launch_bounds__(THREADS)
project_columns(const Matrix* matrices, int count, const float* __restrict__ input, const float* __restrict__ p,
                float* __restrict__ partials) {
  Matrix m = row_of_block<Matrix, &Matrix::first_tile>(matrices, count);
  unsigned tile = blockIdx.x - m.first_tile, strips = (m.columns + STRIP - 1) / STRIP;
  long long band = tile / strips, column = tile % strips * (long long)STRIP, j = column + threadIdx.x % 32 * 4;
  int rows = j < m.columns ? least(BAND, m.rows - band * BAND) : 0;
  input += m.offset + band * BAND * m.columns + j;
  p += m.p_at + band * BAND;
  for (int first = 0; first < RANK; first += CHUNK) {
    float sums[CHUNK][4] = {};
#pragma unroll 8
    for (int row = threadIdx.x / 32; row < rows; row += WARPS) {
      float x[4];
      load_within<WIDE>(x, input + row * m.columns, m.columns - j);
#pragma unroll
      for (int c = 0; c < CHUNK; c++) {
        float of_p = p[least(first + c, RANK - 1) * m.rows + row];
#pragma unroll
        for (int i = 0; i < 4; i++) sums[c][i] = fmaf(of_p, x[i], sums[c][i]);
      }
    }
#pragma unroll
    for (int c = 0; c < CHUNK; c++) {
      float sum = sum_warps(sums[c]);
      if (threadIdx.x < STRIP && column + threadIdx.x < m.columns && first + c < RANK) {
        partials[m.partials_at + (band * RANK + first + c) * m.columns + column + threadIdx.x] = sum;
      }
    }
  }
}

KERNEL void __launch_bounds__(THREADS)
sum_bands(const Matrix* matrices, int count, const float* __restrict__ partials, float* own, float* q) {
  Matrix m = row_of_block<Matrix, &Matrix::first_strip>(matrices, count);
  long long column = (blockIdx.x - m.first_strip) * STRIP, j = column + threadIdx.x % 32 * 4;
  int bands = j < m.columns ? (m.rows + BAND - 1) / BAND : 0;
  float sums[4] = {};
#pragma unroll 8
  for (int band = threadIdx.x / 32; band < bands; band += WARPS) {
    float x[4];
    load_within<WIDE>(x, partials + m.partials_at + ((long long)band * RANK + blockIdx.y) * m.columns + j, m.columns - j);
#pragma unroll
    for (int i = 0; i < 4; i++) sums[i] += x[i];
  }
  float sum = sum_warps(sums);
  if (threadIdx.x < STRIP && column + threadIdx.x < m.columns) {
    long long at = m.q_at + blockIdx.y * m.columns + column + threadIdx.x;
    own[at] = q[at] = sum;
  }
}

// gradient = P Q^T, under the loss scale again.
KERNEL void __launch_bounds__(ROW_THREADS)
multiply_factors(const Matrix* matrices, int count, const float* __restrict__ p, const float* __restrict__ q,
                 const float* loss_factor, T* __restrict__ gradients) {
  Matrix m = row_of_block<Matrix, &Matrix::first_group>(matrices, count);
  WarpRows rows(m);
  if (rows.count <= 0) return;
  float scale = *loss_factor;
#pragma unroll 2
  for (long long j = threadIdx.x % 32 * 4; j < m.columns; j += STRIP) {
    float x[WARP_ROWS][4] = {};
    add_product(x, scale, m, rows, j, p, q);
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++) {
      if (r < rows.count) store_within<WIDE>(gradients + m.offset + rows.at[r] * m.columns + j, x[r], m.columns - j);
    }
  }
}
