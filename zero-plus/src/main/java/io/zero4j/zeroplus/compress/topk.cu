// One launch serves all matrices of a bucket, with a block for each tile. The threshold is found
// by a radix select of two digits. Atomics only count, so the results do not depend on timing.
#include "prelude.cuh"

#ifndef T
#define T float
#endif
// The type of a value on the wire.
#ifndef WIRE
#define WIRE float
#endif
// Whether every row starts on a multiple of four elements.
#ifndef WIDE
#define WIDE 1
#endif

// These mirror SparseLayout.java and Sparsify.java.
constexpr int THREADS = 256, WARPS = THREADS / 32, BAND = 64, STRIP = 128, WARP_ROWS = BAND / WARPS;
constexpr int DIGIT_BITS = 11, BINS = 1 << DIGIT_BITS;
struct Matrix {
  long long number, offset, rows, columns, kept, kept_at, scales_at, partials_at, first_tile, first_line_block;
};

// One matrix's search: `wanted` more entries are needed among those whose key starts with `threshold`.
struct Search { unsigned bins[BINS], arrived, threshold, wanted, padding; };

// Two counts in one word: of keys above the threshold, and in the upper half of keys equal to it.
typedef unsigned long long Counts;

INLINE long long least(long long a, long long b) { return a < b ? a : b; }
INLINE unsigned taken(Counts counts, unsigned wanted) { return (unsigned)counts + least(counts >> 32, wanted); }

// A score cut to two digits. What is not finite comes first, so that an overflow reaches every replica.
INLINE unsigned key_of(float x, float row_scale, float column_scale) {
  float score = fabsf(x) * row_scale * column_scale;
  return !(fabsf(x) < infinity()) ? BINS * BINS - 1 : score < infinity() ? __float_as_uint(score) >> 9 & (BINS * BINS - 1) : 0;
}

// The block's tile. A warp has WARP_ROWS rows of it, and a lane four columns.
struct Tile {
  Matrix m;
  unsigned strips, tiles, band, strip;
  long long row, column, at;
  int height, width, my_row, my_column;

  INLINE Tile(const Matrix* matrices, int count) : m(row_of_block<Matrix, &Matrix::first_tile>(matrices, count)) {
    unsigned number = blockIdx.x - m.first_tile;
    strips = (m.columns + STRIP - 1) / STRIP;
    tiles = strips * ((m.rows + BAND - 1) / BAND);
    band = number / strips, strip = number % strips;
    row = (long long)band * BAND, column = (long long)strip * STRIP;
    at = m.offset + row * m.columns + column;
    height = least(BAND, m.rows - row), width = least(STRIP, m.columns - column);
    my_row = threadIdx.x / 32 * WARP_ROWS, my_column = threadIdx.x % 32 * 4;
  }

  INLINE bool has(int r, int i = 0) const { return my_row + r < height && my_column + i < width; }
  INLINE long long mine(int r) const { return at + (my_row + r) * m.columns + my_column; }
  INLINE long long element(int index) const { return at + index / STRIP * m.columns + index % STRIP; }

  // A thread outside the matrix reads its edge, so that no load waits behind a branch.
  template <class E> INLINE void read(float (&x)[WARP_ROWS][4], const E* from) const {
    int j = my_column < width ? my_column : 0;
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++) {
      load_within<WIDE>(x[r], from + at + least(my_row + r, height - 1) * m.columns + j, width - j);
    }
  }

  INLINE void read_keys(unsigned (&keys)[WARP_ROWS][4], const float* residual, const float* scales) const {
    float x[WARP_ROWS][4], of_column[4];
    read(x, residual);
    scales += m.scales_at;
#pragma unroll
    for (int i = 0; i < 4; i++) of_column[i] = scales[m.rows + column + least(my_column + i, width - 1)];
#pragma unroll
    for (int r = 0; r < WARP_ROWS; r++) {
      float of_row = scales[row + least(my_row + r, height - 1)];
#pragma unroll
      for (int i = 0; i < 4; i++) keys[r][i] = key_of(x[r][i], of_row, of_column[i]);
    }
  }

  INLINE unsigned key(int index, const float* residual, const float* scales) const {
    scales += m.scales_at;
    return key_of(residual[element(index)], scales[row + index / STRIP], scales[m.rows + column + index % STRIP]);
  }

  // The tile's gradients have been read, so their memory holds its candidates.
  INLINE unsigned short* candidate(T* gradients, unsigned n) const {
    return reinterpret_cast<unsigned short*>(gradients + at + n / width * m.columns + n % width);
  }
};

// The sum over this lane and those before it.
INLINE Counts warp_scan(Counts x) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    Counts earlier = __shfl_up_sync(~0u, x, distance);
    if (threadIdx.x % 32 >= distance) x += earlier;
  }
  return x;
}

// Given each warp's sum in its last lane: the sum over the warps before this one, and over all.
INLINE Counts scan_warps(Counts sum, Counts& total) {
  __shared__ Counts of_warp[WARPS];
  __syncthreads();  // an earlier call may still be reading
  if (threadIdx.x % 32 == 31) of_warp[threadIdx.x / 32] = sum;
  __syncthreads();
  Counts before = total = 0;
#pragma unroll
  for (int warp = 0; warp < WARPS; warp++) {
    if (warp == threadIdx.x / 32) before = total;
    total += of_warp[warp];
  }
  return before;
}

// The sum over the threads before this one, and over all.
INLINE Counts block_scan(Counts x, Counts& total) {
  Counts through = warp_scan(x);
  return scan_warps(through, total) + through - x;
}

// Whether all other tiles of the matrix have come this far. What they wrote can then be read.
INLINE bool is_last(Search& search, unsigned tiles) {
  __shared__ bool last;
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicInc(&search.arrived, tiles - 1) == tiles - 1;
    __threadfence();
  }
  __syncthreads();
  return last;
}

INLINE void clear(unsigned* bins) {
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) bins[bin] = 0;
  __syncthreads();
}

// Adds a tile's histogram to its matrix's. The last tile then finds the threshold's next digit.
INLINE void vote(const unsigned* bins, Search& search, unsigned tiles) {
  __syncthreads();
  for (int bin = threadIdx.x; bin < BINS; bin += THREADS) {
    if (bins[bin] > 0) atomicAdd(&search.bins[bin], bins[bin]);
  }
  if (!is_last(search, tiles)) return;
  constexpr int EACH = BINS / THREADS;
  unsigned wanted = search.wanted, top = BINS - 1 - threadIdx.x * EACH, counts[EACH];
  Counts sum = 0, total;
#pragma unroll
  for (int i = 0; i < EACH; i++) sum += counts[i] = atomicExch(&search.bins[top - i], 0u);
  Counts above = block_scan(sum, total);
#pragma unroll
  for (int i = 0; i < EACH; i++) {
    if (above < wanted && wanted <= above + counts[i]) {
      search.threshold = search.threshold << DIGIT_BITS | (top - i);
      search.wanted = wanted - above;
    }
    above += counts[i];
  }
}

// residual = gradient + decay * residual, with the sums of its magnitudes along a tile's lines.
KERNEL void __launch_bounds__(THREADS)
accumulate(const Matrix* matrices, int count, const T* __restrict__ gradients, const float* loss_factor,
           const float* gradient_factor, int reopened, float decay, float* __restrict__ residual, float* partials,
           float* totals) {
  __shared__ Pack<float, 4> of_warp[WARPS][32];
  Tile tile(matrices, count);
  float x[WARP_ROWS][4], g[WARP_ROWS][4], of_column[4] = {}, total = 0;
  tile.read(x, residual);
  tile.read(g, gradients);
  float unscale = 1 / *loss_factor, share = reopened ? 1 : decay;
  bool keeps = reopened || *gradient_factor != 0;
  partials += tile.m.partials_at;
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++) {
    float of_row = 0;
#pragma unroll
    for (int i = 0; i < 4; i++) {
      x[r][i] = __fadd_rn(__fmul_rn(g[r][i], unscale), keeps ? __fmul_rn(share, x[r][i]) : 0);
      float magnitude = tile.has(r, i) ? fabsf(x[r][i]) : 0;
      of_row += magnitude;
      of_column[i] += magnitude;
    }
    if (tile.has(r)) store_within<WIDE>(residual + tile.mine(r), x[r], tile.width - tile.my_column);
    total += of_row;
    of_row = warp_reduce(of_row, Sum());
    if (tile.my_column == 0 && tile.has(r)) partials[tile.strip * tile.m.rows + tile.row + tile.my_row + r] = of_row;
  }
  store(of_warp[threadIdx.x / 32][threadIdx.x % 32].at, of_column);
  total = block_reduce(total, Sum(), 0.0f);
  if (threadIdx.x == 0) totals[blockIdx.x] = total;
  if (threadIdx.x >= tile.width) return;
  float sum = 0;
#pragma unroll
  for (int warp = 0; warp < WARPS; warp++) sum += of_warp[warp][threadIdx.x / 4].at[threadIdx.x % 4];
  partials[tile.strips * tile.m.rows + tile.band * tile.m.columns + tile.column + threadIdx.x] = sum;
}

// A thread finds the scale of a row or a column. A matrix's first block also starts its search.
KERNEL void __launch_bounds__(THREADS)
scale_lines(const Matrix* matrices, int count, const float* __restrict__ partials, const float* __restrict__ totals,
            float floor_share, float* scales, Search* searches) {
  Matrix m = row_of_block<Matrix, &Matrix::first_line_block>(matrices, count);
  int strips = (m.columns + STRIP - 1) / STRIP, bands = (m.rows + BAND - 1) / BAND;
  long long line = (blockIdx.x - m.first_line_block) * THREADS + threadIdx.x;
  if (blockIdx.x == m.first_line_block) {
    Search& search = searches[m.number];
    clear(search.bins);
    if (line == 0) search.arrived = search.threshold = 0, search.wanted = m.kept;
  }
  float total = 0, sum = 0;
#pragma unroll 8
  for (int tile = threadIdx.x; tile < strips * bands; tile += THREADS) total += totals[m.first_tile + tile];
  float mean = block_reduce(total, Sum(), 0.0f) / (m.rows * m.columns);
  if (line >= m.rows + m.columns) return;
  bool is_row = line < m.rows;
  partials += m.partials_at + (is_row ? line : strips * m.rows + line - m.rows);
  long long stride = is_row ? m.rows : m.columns;
  int parts = is_row ? strips : bands;
#pragma unroll 32
  for (int part = 0; part < parts; part++) sum += partials[part * stride];
  scales[m.scales_at + line] = (is_row ? 1 : mean) / (sum / (is_row ? m.columns : m.rows) + floor_share * mean);
}

KERNEL void __launch_bounds__(THREADS)
first_digit(const Matrix* matrices, int count, const float* __restrict__ residual, const float* __restrict__ scales,
            Search* searches) {
  __shared__ unsigned bins[BINS];
  Tile tile(matrices, count);
  unsigned keys[WARP_ROWS][4];
  tile.read_keys(keys, residual, scales);
  clear(bins);
#pragma unroll
  for (int k = 0; k < WARP_ROWS * 4; k++) {
    if (tile.has(k / 4, k % 4)) atomicAdd(&bins[keys[k / 4][k % 4] >> DIGIT_BITS], 1u);
  }
  vote(bins, searches[tile.m.number], tile.tiles);
}

// Also lists, row by row, the few candidates that the first digit leaves. Later kernels read only those.
KERNEL void __launch_bounds__(THREADS)
second_digit(const Matrix* matrices, int count, const float* __restrict__ residual, const float* __restrict__ scales,
             Search* searches, T* gradients, unsigned* candidates) {
  __shared__ unsigned bins[BINS];
  Tile tile(matrices, count);
  Search& search = searches[tile.m.number];
  unsigned digit = search.threshold, keys[WARP_ROWS][4], listed = 0;
  tile.read_keys(keys, residual, scales);
  clear(bins);
  Counts of_rows = 0;  // a byte for each row
#pragma unroll
  for (int k = 0; k < WARP_ROWS * 4; k++) {
    unsigned key = keys[k / 4][k % 4];
    if (key >> DIGIT_BITS >= digit && tile.has(k / 4, k % 4)) {
      listed |= 1u << k;
      of_rows += 1ULL << k / 4 * 8;
      if (key >> DIGIT_BITS == digit) atomicAdd(&bins[key % BINS], 1u);
    }
  }
  Counts through = warp_scan(of_rows), in_warp = __shfl_sync(~0u, through, 31), sum = 0, total;
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++) sum += in_warp >> 8 * r & 0xff;
  unsigned row_start = scan_warps(sum, total);
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++) {
    unsigned n = row_start + ((through - of_rows) >> 8 * r & 0xff);
    for (unsigned left = listed >> 4 * r & 0xf; left != 0; left &= left - 1) {
      *tile.candidate(gradients, n++) = (tile.my_row + r) * STRIP + tile.my_column + __ffs(left) - 1;
    }
    row_start += in_warp >> 8 * r & 0xff;
  }
  if (threadIdx.x == 0) candidates[blockIdx.x] = total;
  vote(bins, search, tile.tiles);
}

INLINE Counts compare(unsigned key, unsigned threshold) { return key > threshold ? 1 : key == threshold ? 1ULL << 32 : 0; }

// Finds where each tile's entries start and end. Of keys equal to the threshold, the first are taken.
KERNEL void __launch_bounds__(THREADS)
place_tiles(const Matrix* matrices, int count, const float* residual, const float* scales, Search* searches,
            T* gradients, const unsigned* candidates, volatile Counts* starts, unsigned* ends) {
  Tile tile(matrices, count);
  Search& search = searches[tile.m.number];
  Counts sum = 0, total;
  for (unsigned n = threadIdx.x; n < candidates[blockIdx.x]; n += THREADS) {
    sum += compare(tile.key(*tile.candidate(gradients, n), residual, scales), search.threshold);
  }
  sum = block_reduce(sum, Sum(), 0ULL);
  if (threadIdx.x == 0) starts[blockIdx.x] = sum;
  if (!is_last(search, tile.tiles)) return;
  unsigned each = (tile.tiles + THREADS - 1) / THREADS, wanted = search.wanted;
  long long first = tile.m.first_tile + least(threadIdx.x * each, tile.tiles);
  long long end = least(first + each, tile.m.first_tile + tile.tiles);
  sum = 0;
  for (long long t = first; t < end; t++) sum += starts[t];
  Counts before = block_scan(sum, total);
  for (long long t = first; t < end; t++) {
    Counts own = starts[t];
    starts[t] = before;
    before += own;
    ends[t] = taken(before, wanted);
  }
}

// Moves the chosen entries from the residual into the message.
KERNEL void __launch_bounds__(THREADS)
emit(const Matrix* matrices, int count, float* residual, const float* scales, const Search* searches, T* gradients,
     const unsigned* candidates, const Counts* starts, const float* loss_factor, WIRE* values, unsigned short* indices) {
  Tile tile(matrices, count);
  unsigned threshold = searches[tile.m.number].threshold, wanted = searches[tile.m.number].wanted;
  unsigned listed = candidates[blockIdx.x];
  Counts start = starts[blockIdx.x], total;
  for (unsigned first = 0; first < listed; first += THREADS) {
    bool has = first + threadIdx.x < listed;
    int index = has ? *tile.candidate(gradients, first + threadIdx.x) : 0;
    Counts own = has ? compare(tile.key(index, residual, scales), threshold) : 0;
    Counts before = start + block_scan(own, total);
    start += total;
    if (taken(before + own, wanted) > taken(before, wanted)) {
      long long at = tile.m.kept_at + taken(before, wanted);
      values[at] = narrow<WIRE>(residual[tile.element(index)] * *loss_factor);
      indices[at] = index;
      residual[tile.element(index)] = 0;
    }
  }
}

// Sums the messages in their order, a tile at a time, so that each gradient is written once.
KERNEL void __launch_bounds__(THREADS)
densify(const Matrix* matrices, int count, const unsigned char* __restrict__ messages, int senders,
        long long message_bytes, long long values_at, long long indices_at, T* __restrict__ gradients) {
  __shared__ Pack<float, 4> sums[BAND * STRIP / 4];
  Tile tile(matrices, count);
  for (int i = threadIdx.x; i < BAND * STRIP / 4; i += THREADS) sums[i] = {};
  for (int sender = 0; sender < senders; sender++, messages += message_bytes) {
    const unsigned* ends = reinterpret_cast<const unsigned*>(messages);
    const WIRE* values = reinterpret_cast<const WIRE*>(messages + values_at) + tile.m.kept_at;
    const unsigned short* indices = reinterpret_cast<const unsigned short*>(messages + indices_at) + tile.m.kept_at;
    unsigned start = blockIdx.x == tile.m.first_tile ? 0 : ends[blockIdx.x - 1], end = ends[blockIdx.x];
    __syncthreads();
    for (unsigned n = start + threadIdx.x; n < end; n += THREADS) sums[indices[n] / 4].at[indices[n] % 4] += widen(values[n]);
  }
  __syncthreads();
#pragma unroll
  for (int r = 0; r < WARP_ROWS; r++) {
    Pack<float, 4> sum = sums[((tile.my_row + r) * STRIP + tile.my_column) / 4];
    if (tile.has(r)) store_within<WIDE>(gradients + tile.mine(r), sum.at, tile.width - tile.my_column);
  }
}
