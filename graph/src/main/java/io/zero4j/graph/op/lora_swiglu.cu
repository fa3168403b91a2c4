// A gated unit with the adapters' GEMMs on both sides of it, in one pass each way. LoraSwiglu has the mathematics.
// A warp keeps the adapters' weights for 32 columns in its registers, and walks down the rows, 16 at a time.
#include "prelude.cuh"

#ifndef WIDTH
#define WIDTH 14336
#define RANK 16
#define ADAPTERS 2
#define GELU 0
#define FP8 1
#endif

constexpr int WARPS = 8, THREADS = 32 * WARPS, STRIP = 32 * WARPS, STRIPS = (WIDTH + STRIP - 1) / STRIP, STEP = 16;
// The steps whose operands are on their way to shared memory.
constexpr int STAGES = 2;

// Of an 8 x 8 matrix, tensor cores want two neighbours in each lane: in row `group`, from column 2 * `pair` on.
INLINE int group() { return threadIdx.x % 32 / 4; }
INLINE int pair() { return threadIdx.x % 4; }

INLINE unsigned rounded_pair(float low, float high) {
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
}

INLINE unsigned transposed(unsigned matrix) {
  unsigned result;
  asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %1;" : "=r"(result) : "r"(matrix));
  return result;
}

// Adds 16 x 16 times 16 x 8. The left operand's quarters go down first.
INLINE void multiply(float (&sums)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3]) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

// Copies one V, or writes zeros.
template <class V> INLINE void copy_async(V* to, const bf16* from, bool inside) {
  unsigned address = __cvta_generic_to_shared(to), bytes = inside ? sizeof(V) : 0;
  if constexpr (sizeof(V) == 16) {
    asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(bytes) : "memory");
  }
}
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
INLINE void await_oldest_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 1) : "memory"); }
INLINE void await_all_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// A block's part of the matrix, and the first of a thread's 8 columns.
struct Place {
  int strip, slab, column, first_row, end_row, steps;

  INLINE Place(int rows, int height) : strip(blockIdx.x % STRIPS), slab(blockIdx.x / STRIPS) {
    column = strip * STRIP + threadIdx.x / 32 * 32 + pair() * 8;
    first_row = min(rows, slab * height);
    end_row = min(rows, first_row + height);
    steps = (end_row - first_row + STEP - 1) / STEP;
  }
  INLINE int row(int step, int half) const { return first_row + step * STEP + 8 * half + group(); }
  INLINE bool holds(int row) const { return row < end_row && (WIDTH % STRIP == 0 || column < WIDTH); }
};

// A warp's 16 x 32 values. A thread has 8 neighbours in each of two rows, 8 apart, so that it moves 16 bytes at once.
// The warp's words[half][j] are then one 8 x 8 matrix, of columns out of order, which a sum over them does not mind.
struct Tile {
  alignas(16) unsigned words[2][4];

  INLINE float at(int j, int i) const { return unpack(bf16(), words[i / 2][j], i % 2); }
  INLINE void set(int j, const float (&values)[4]) {
    words[0][j] = rounded_pair(values[0], values[1]);
    words[1][j] = rounded_pair(values[2], values[3]);
  }
};

// 16 rows of a low-rank matrix, padded with zeros to rank 16, as a left operand.
struct alignas(16) Thin { unsigned words[4]; };

// An adapter's weights for a warp's columns: 8 x 8 matrices of columns by ranks, in the order of a tile's.
template <int column_stride, int rank_stride> struct Weights {
  unsigned words[4][2], turned[4][2];

  INLINE Weights(const bf16* matrix, const Place& place) {
#pragma unroll
    for (int j = 0; j < 4; j++) {
      int column = place.column - pair() * 8 + group() / 2 * 8 + 2 * j + group() % 2;
#pragma unroll
      for (int half = 0; half < 2; half++) {
        int rank = 8 * half + 2 * pair();
        const bf16* at = matrix + column * column_stride + rank * rank_stride;
        words[j][half] = column < WIDTH && rank < RANK ? at[0].bits | (unsigned)at[rank_stride].bits << 16 : 0;
      }
    }
#pragma unroll
    for (int i = 0; i < 8; i++) turned[i / 2][i % 2] = transposed(words[i / 2][i % 2]);
  }

  // Word j of tile + scale * thin * weights.
  INLINE void expand(float (&values)[4], const Tile& tile, int j, const Thin& thin, float scale) const {
    float sums[4] = {};
    multiply(sums, thin.words[0], thin.words[1], thin.words[2], thin.words[3], words[j][0], words[j][1]);
#pragma unroll
    for (int i = 0; i < 4; i++) values[i] = tile.at(j, i) + scale * sums[i];
  }

  // Adds tile * weights: 16 rows by two halves of the ranks.
  INLINE void project(float (&sums)[2][4], const Tile& tile) const {
#pragma unroll
    for (int i = 0; i < 4; i++) {
      int j = i / 2 * 2, half = i % 2;
      multiply(sums[half], tile.words[0][j], tile.words[1][j], tile.words[0][j + 1], tile.words[1][j + 1],
               turned[j][half], turned[j + 1][half]);
    }
  }
};

// The gradient of such weights, summed over a slab.
template <int column_stride, int rank_stride> struct Gradient {
  float sums[4][4] = {};

  INLINE void add(const Thin& thin, const Tile& tile) {
    unsigned a0 = transposed(thin.words[0]), a1 = transposed(thin.words[2]);
    unsigned a2 = transposed(thin.words[1]), a3 = transposed(thin.words[3]);
#pragma unroll
    for (int j = 0; j < 4; j++) multiply(sums[j], a0, a1, a2, a3, transposed(tile.words[0][j]), transposed(tile.words[1][j]));
  }

  INLINE void write(float* matrix, const Place& place, float scale) const {
#pragma unroll
    for (int i = 0; i < 16; i++) {
      int column = place.column + i / 4 * 2 + i % 2, rank = group() + i / 2 % 2 * 8;
      if (place.column < WIDTH && rank < RANK) matrix[column * column_stride + rank * rank_stride] = scale * sums[i / 4][i % 4];
    }
  }
};

// Shared memory. A step has one barrier, which publishes its thin matrices and the projections of the step before.
// Its tiles need none, since each thread takes what it fetched itself. Plain loads would wait behind all these copies.
template <int tiles, int thins, int adapters> struct Shared {
  uint4 tile_slots[STAGES][tiles][2][THREADS];
  Thin thin_slots[STAGES + 2][thins][32];
  float4 projections[2][WARPS][adapters * 2][32];

  INLINE void fetch_tile(int step, int tile, const bf16* matrix, int stride, const Place& place) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      int row = place.row(step, half);
      bool inside = place.holds(row);
      copy_async(&tile_slots[step % STAGES][tile][half][threadIdx.x],
                 matrix + (long long)(inside ? row : 0) * stride + min(place.column, WIDTH - 8), inside);
    }
  }

  INLINE void fetch_thin(int step, int thin, const bf16* matrix, int stride, const Place& place) {
    int word = threadIdx.x / 32, row = place.row(step, word % 2), rank = word / 2 * 8 + 2 * pair();
    bool inside = row < place.end_row && rank < RANK;
    if (word >= 4) return;
    copy_async(&thin_slots[step % (STAGES + 2)][thin][threadIdx.x % 32].words[word],
               matrix + (inside ? (long long)row * stride + rank : 0), inside);
  }

  INLINE Tile tile(int step, int which) const {
    Tile taken;
#pragma unroll
    for (int half = 0; half < 2; half++) {
      *reinterpret_cast<uint4*>(taken.words[half]) = tile_slots[step % STAGES][which][half][threadIdx.x];
    }
    return taken;
  }

  INLINE Thin thin(int step, int which) const { return thin_slots[step % (STAGES + 2)][which][threadIdx.x % 32]; }

  INLINE void offer(int step, const float (&own)[adapters][2][4]) {
#pragma unroll
    for (int i = 0; i < adapters * 2; i++) {
      const float* sums = own[i / 2][i % 2];
      projections[step & 1][threadIdx.x / 32][i][threadIdx.x % 32] = {sums[0], sums[1], sums[2], sums[3]};
    }
  }

  // Writes the sum of what all warps offered, if there was such a step.
  INLINE void write_sum(int step, float* matrix, const Place& place, float scale) const {
    int part = threadIdx.x / 64, lane = threadIdx.x % 64 / 2, rank = part % 2 * 8 + lane % 4 * 2;
    int row = place.first_row + step * STEP + lane / 4 + threadIdx.x % 2 * 8;
    if (step < 0 || part >= adapters * 2 || rank >= RANK || row >= place.end_row) return;
    float2 total = {};
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) {
      float2 share = reinterpret_cast<const float2*>(projections[step & 1][warp])[threadIdx.x];
      total = {total.x + share.x, total.y + share.y};
    }
    *reinterpret_cast<float2*>(matrix + ((long long)row * adapters + part / 2) * RANK + rank) = {scale * total.x, scale * total.y};
  }
};

// Where a kernel's wide result goes: to bf16, or to FP8 in its place.
template <bool e5m2> struct Result {
  void* matrix;
  int stride;
  Fp8Search<e5m2> search;
  float factor;
  unsigned maximum;

  INLINE bool begin() { return !FP8 || search.begin(factor); }
  INLINE void end() const { if (FP8) search.end(maximum); }

  INLINE void write(const Tile& tile, const Place& place, int step, int offset) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      int row = place.row(step, half);
      long long at = (long long)row * stride + offset + place.column;
      if (!place.holds(row)) continue;
#if FP8
      float values[8];
#pragma unroll
      for (int i = 0; i < 8; i++) values[i] = tile.at(i / 2, 2 * half + i % 2);
      *reinterpret_cast<uint2*>(static_cast<unsigned char*>(matrix) + at) = to_fp8<e5m2>(values, factor, maximum);
#else
      *reinterpret_cast<uint4*>(static_cast<bf16*>(matrix) + at) = *reinterpret_cast<const uint4*>(tile.words[half]);
#endif
    }
  }
};

typedef Weights<RANK, 1> UpWeights;
typedef Weights<1, WIDTH> DownWeights;
extern __shared__ uint4 memory[];

#if !defined(BACKWARD) || !BACKWARD
KERNEL void __launch_bounds__(THREADS, 2)
lora_swiglu_forward(int fp8_stage, float* fp8_scale, float* guess, unsigned* maxima, void* output, const bf16* input,
                    const bf16* low_rank, const bf16* up, const bf16* down, float scale, int rows, int height,
                    float* projected) {
  Result<false> result{output, WIDTH, {fp8_stage, fp8_scale, guess, maxima}};
  if (!result.begin()) return;
  auto& shared = *reinterpret_cast<Shared<2, ADAPTERS, 1>*>(memory);
  Place place(rows, height);
  auto fetch = [&](int step) {
    shared.fetch_tile(step, 0, input, 2 * WIDTH, place);
    shared.fetch_tile(step, 1, input + WIDTH, 2 * WIDTH, place);
#pragma unroll
    for (int i = 0; i < ADAPTERS; i++) shared.fetch_thin(step, i, low_rank + i * RANK, ADAPTERS * RANK, place);
    commit_copies();
  };
  for (int step = 0; step < STAGES; step++) fetch(step);
  UpWeights to_x(up, place), to_y(up + WIDTH * RANK, place);
  DownWeights from_output(down, place);
  projected += (long long)place.strip * rows * RANK;

#pragma unroll 1
  for (int step = 0; step < place.steps; step++) {
    await_oldest_copies();
    Tile xs = shared.tile(step, 0), ys = shared.tile(step, 1), outputs;
    fetch(step + STAGES);
    __syncthreads();
    Thin thin_x = shared.thin(step, 0), thin_y = shared.thin(step, ADAPTERS - 1);
    shared.write_sum(step - 1, projected, place, 1);
#pragma unroll
    for (int j = 0; j < 4; j++) {
      float x[4], y[4];
      to_x.expand(x, xs, j, thin_x, scale);
      to_y.expand(y, ys, j, thin_y, scale);
#pragma unroll
      for (int i = 0; i < 4; i++) y[i] *= x[i] * glu_gate<GELU>(x[i]);
      outputs.set(j, y);
    }
    result.write(outputs, place, step, 0);
    float sums[1][2][4] = {};
    from_output.project(sums[0], outputs);
    shared.offer(step, sums);
  }
  await_all_copies();
  __syncthreads();
  shared.write_sum(place.steps - 1, projected, place, 1);
  result.end();
}
#endif

#if !defined(BACKWARD) || BACKWARD
KERNEL void __launch_bounds__(THREADS)
lora_swiglu_backward(int fp8_stage, float* fp8_scale, float* guess, unsigned* maxima, void* of_input, const bf16* input,
                     const bf16* low_rank, const bf16* up, const bf16* down, float scale, int rows, int height,
                     const bf16* of_output, const bf16* of_projected, float* of_low_rank, float* of_up, float* of_down) {
  Result<true> result{of_input, 2 * WIDTH, {fp8_stage, fp8_scale, guess, maxima}};
  if (!result.begin()) return;
  auto& shared = *reinterpret_cast<Shared<3, ADAPTERS + 1, ADAPTERS>*>(memory);
  Place place(rows, height);
  auto fetch = [&](int step) {
    shared.fetch_tile(step, 0, input, 2 * WIDTH, place);
    shared.fetch_tile(step, 1, input + WIDTH, 2 * WIDTH, place);
    shared.fetch_tile(step, 2, of_output, WIDTH, place);
#pragma unroll
    for (int i = 0; i < ADAPTERS; i++) shared.fetch_thin(step, i, low_rank + i * RANK, ADAPTERS * RANK, place);
    shared.fetch_thin(step, ADAPTERS, of_projected, RANK, place);
    commit_copies();
  };
  for (int step = 0; step < STAGES; step++) fetch(step);
  UpWeights to_x(up, place), to_y(up + WIDTH * RANK, place);
  DownWeights from_output(down, place);
  Gradient<RANK, 1> of_to_x, of_to_y;
  Gradient<1, WIDTH> of_from_output;
  of_low_rank += (long long)place.strip * rows * ADAPTERS * RANK;

#pragma unroll 1
  for (int step = 0; step < place.steps; step++) {
    await_oldest_copies();
    Tile xs = shared.tile(step, 0), ys = shared.tile(step, 1), incoming = shared.tile(step, 2), outputs, of_x, of_y;
    fetch(step + STAGES);
    __syncthreads();
    Thin thin_x = shared.thin(step, 0), thin_y = shared.thin(step, ADAPTERS - 1), thin_slopes = shared.thin(step, ADAPTERS);
    shared.write_sum(step - 1, of_low_rank, place, scale);
#pragma unroll
    for (int j = 0; j < 4; j++) {
      float x[4], y[4], slopes[4], output[4];
      to_x.expand(x, xs, j, thin_x, scale);
      to_y.expand(y, ys, j, thin_y, scale);
      from_output.expand(slopes, incoming, j, thin_slopes, 1);
#pragma unroll
      for (int i = 0; i < 4; i++) {
        float gate = glu_gate<GELU>(x[i]), silu = x[i] * gate;
        output[i] = silu * y[i];
        x[i] = slopes[i] * y[i] * glu_slope<GELU>(x[i], gate);
        y[i] = slopes[i] * silu;
      }
      outputs.set(j, output);
      of_x.set(j, x);
      of_y.set(j, y);
    }
    result.write(of_x, place, step, 0);
    result.write(of_y, place, step, WIDTH);
    of_to_x.add(thin_x, of_x);
    of_to_y.add(thin_y, of_y);
    of_from_output.add(thin_slopes, outputs);
    float sums[ADAPTERS][2][4] = {};
    to_x.project(sums[0], of_x);
    to_y.project(sums[ADAPTERS - 1], of_y);
    shared.offer(step, sums);
  }
  await_all_copies();
  __syncthreads();
  shared.write_sum(place.steps - 1, of_low_rank, place, scale);
  of_to_x.write(of_up + 2LL * place.slab * WIDTH * RANK, place, scale);
  of_to_y.write(of_up + (2LL * place.slab + 1) * WIDTH * RANK, place, scale);
  of_from_output.write(of_down + (long long)place.slab * WIDTH * RANK, place, 1);
  result.end();
}
#endif
