// A wide matrix times a narrow one, at the speed of reading the wide one: see LowRankGemm.
// A block takes 128 of the wide matrix's rows, or for a GRADIENT its columns, and one span of the sum. A warp has 32 of them.
// The last block of a tile to finish adds up the spans, in their order.
#include "operands.cuh"

#ifndef FORMAT
#define FORMAT E5M2
#define GRADIENT 1
#define WIDTH 6144
#define FIRSTS 0, 4096, 5120
#define COUNTS 4096, 1024, 1024
#define RANK 16
#define BY_RANK 0
// The ranks that a block takes.
#define GROUP 16
#endif

constexpr bool FP8 = FORMAT != BF16;
constexpr int THREADS = 128, TILE = 128, STAGES = GROUP > 32 ? 3 : 4, BYTES = FP8 ? 1 : 2, STEP = 128 / BYTES, GROUPS = (RANK + GROUP - 1) / GROUP;
// Whether the narrow matrix's rows run along the sum.
constexpr bool ALONG = BY_RANK && !GRADIENT;

// A copy of a block of a matrix. Pieces of 16 bytes trade places within 128, so that those of a column lie in different banks.
template <int rows, int row_bytes> struct Panel {
  alignas(128) char bytes[rows * row_bytes];

  INLINE const char* at(int row, int byte) const {
    unsigned offset = row * row_bytes + byte;
    return bytes + (offset ^ (row_bytes < 128 ? offset / 128 : row) % 8 * 16);
  }

  // What lies past `height` rows or `width` bytes becomes zero.
  INLINE void fetch(const void* corner, int stride_bytes, int height, int width) {
    constexpr int CHUNKS = row_bytes / 16;
#pragma unroll
    for (int first = 0; first < rows * CHUNKS; first += THREADS) {
      int row = THREADS % CHUNKS ? (first + threadIdx.x) / CHUNKS : first / CHUNKS + threadIdx.x / CHUNKS;
      int byte = (THREADS % CHUNKS ? first + threadIdx.x : threadIdx.x) % CHUNKS * 16;
      bool inside = row < height && byte < width;
      asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"((unsigned)__cvta_generic_to_shared(at(row, byte))),
                   "l"(static_cast<const char*>(corner) + (inside ? row * stride_bytes + byte : 0)), "r"(inside ? 16 : 0) : "memory");
    }
  }

  template <bool transposed> INLINE void load(unsigned (&words)[4], int row, int chunk) const {
    load_matrices<transposed>(words, at(row, 16 * chunk));
  }
};

// Two of a word's codes as bf16, exactly: their bits go to the low end of its exponent, and a product corrects the bias.
template <int low, int high> INLINE unsigned widened(unsigned codes) {
  unsigned pair;
  asm("prmt.b32 %0, %1, 0, %2;" : "=r"(pair) : "r"(codes), "n"(0x8080 + 0x11 * low + 0x1100 * high));
  pair = FORMAT == E5M2 ? pair << 5 & 0x8fe08fe0 : pair << 4 & 0x87f087f0;
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(pair) : "r"(FORMAT == E5M2 ? 0x77807780 : 0x7b807b80), "r"(0x80008000));
  return pair;
}

// Bytes come four to a lane, or transposed in pairs. So under FP8 a projection takes the 16 terms of an mma in another order,
// and in a gradient a lane's two rows are neighbours, which otherwise lie 8 apart.
struct Stage {
  Panel<GRADIENT ? STEP : TILE, (GRADIENT ? TILE : STEP) * BYTES> wide;
  Panel<ALONG ? GROUP : STEP, (ALONG ? STEP : GROUP) * 2> narrow;

  // mma's left operands for a warp's two halves, over the 16 terms from 16 k on.
  INLINE void load_wide(unsigned (&halves)[2][4], int k) const {
    int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    unsigned codes[4];
    if constexpr (FP8) wide.load<GRADIENT>(codes, GRADIENT ? 16 * k + lane % 16 : threadIdx.x, GRADIENT ? 2 * warp + lane / 16 : k);
#pragma unroll
    for (int half = 0; half < 2; half++) {
      if constexpr (FP8) {
#pragma unroll
        for (int i = 0; i < 2; i++) {
          halves[half][GRADIENT ? 2 * i : i] = widened<0, GRADIENT ? 2 : 1>(codes[2 * half + i]);
          halves[half][GRADIENT ? 2 * i + 1 : 2 + i] = widened<GRADIENT ? 1 : 2, 3>(codes[2 * half + i]);
        }
      } else if constexpr (GRADIENT) {
        wide.load<true>(halves[half], 16 * k + lane / 16 * 8 + lane % 8, 4 * warp + 2 * half + lane / 8 % 2);
      } else {
        wide.load<false>(halves[half], 32 * warp + 16 * half + lane % 16, 2 * k + lane / 16);
      }
    }
  }

  // Its right operands for the 16 ranks from 16 n on.
  INLINE void load_narrow(unsigned (&words)[4], int k, int n) const {
    int lane = threadIdx.x % 32, later = lane / 8 % 2;
    if constexpr (!ALONG) {
      narrow.load<true>(words, 16 * k + (FP8 && !GRADIENT ? lane % 8 / 2 * 4 + 2 * later + lane % 2 : lane % 16), 2 * n + lane / 16);
    } else if constexpr (FP8) {
#pragma unroll
      for (int half = 0; half < 2; half++) {
        uint2 four = *reinterpret_cast<const uint2*>(narrow.at(16 * n + 8 * half + lane / 4, 32 * k + lane % 4 * 8));
        words[2 * half] = four.x, words[2 * half + 1] = four.y;
      }
    } else {
      narrow.load<false>(words, 16 * n + lane / 16 * 8 + lane % 8, 2 * k + later);
    }
  }
};

typedef float Sums[2][GROUP / 8][4];

INLINE void add_products(Sums& sums, const Stage& stage) {
#pragma unroll
  for (int k = 0; k < STEP / 16; k++) {
    unsigned left[2][4], right[4];
    stage.load_wide(left, k);
#pragma unroll
    for (int n = 0; n < GROUP / 8; n++) {
      if (n % 2 == 0) stage.load_narrow(right, k, n / 2);
#pragma unroll
      for (int half = 0; half < 2; half++) {
        float(&to)[4] = sums[half][n];
        asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
            : "+f"(to[0]), "+f"(to[1]), "+f"(to[2]), "+f"(to[3])
            : "r"(left[half][0]), "r"(left[half][1]), "r"(left[half][2]), "r"(left[half][3]), "r"(right[n % 2 * 2]), "r"(right[n % 2 * 2 + 1]));
      }
    }
  }
}

// Whether this block is the last of its tile's. If so, its sums become those of all.
INLINE bool meet(Sums& sums, float4* partials, unsigned* arrivals, int split, int splits) {
  constexpr int QUADS = GROUP / 4;
  if (splits == 1) return true;
  float4* own = reinterpret_cast<float4*>(sums);
#pragma unroll
  for (int i = 0; i < QUADS; i++) partials[(split * QUADS + i) * THREADS + threadIdx.x] = own[i], own[i] = {};
  __syncthreads();
  unsigned earlier = 0;
  if (threadIdx.x == 0) asm volatile("atom.acq_rel.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(earlier) : "l"(arrivals), "r"(splits - 1) : "memory");
  if (!__syncthreads_or(earlier == splits - 1)) return false;
#pragma unroll 4
  for (int other = 0; other < splits; other++) {
#pragma unroll
    for (int i = 0; i < QUADS; i++) {
      float4 share = __ldcg(partials + (other * QUADS + i) * THREADS + threadIdx.x);
      own[i] = {own[i].x + share.x, own[i].y + share.y, own[i].z + share.z, own[i].w + share.w};
    }
  }
  return true;
}

extern __shared__ __align__(128) char memory[];

// The grid is tiles times splits, by adapters times groups of ranks. Blocks past the end of a smaller adapter do nothing.
KERNEL void __launch_bounds__(THREADS, 2)
low_rank_gemm(const char* wide, const float* wide_scale, bf16* weights, bf16* low_rank, float4* partials, unsigned* arrivals,
              int rows, int tiles, int span, float scale, int adds) {
  constexpr int firsts[] = {FIRSTS}, counts[] = {COUNTS}, ADAPTERS = sizeof(counts) / sizeof(int), RANKS = ADAPTERS * RANK;
  int adapter = blockIdx.y / GROUPS, first_rank = blockIdx.y % GROUPS * GROUP, ranks = RANK - first_rank, count = 0;
#pragma unroll
  for (int i = 0; i < ADAPTERS; i++) {
    if (i < adapter) weights += counts[i] * RANK;
    if (i == adapter) wide += firsts[i] * BYTES, count = counts[i];
  }
  const int rank_stride = BY_RANK ? count : 1, column_stride = BY_RANK ? 1 : RANK;
  weights += first_rank * rank_stride;
  low_rank += adapter * RANK + first_rank;

  int tile = blockIdx.x % tiles, split = blockIdx.x / tiles, depth = GRADIENT ? rows : count;
  int first = tile * TILE, size = (GRADIENT ? count : rows) - first, start = split * span, end = min(depth, start + span);
  if (size <= 0 || start >= depth) return;

  Stage* stages = reinterpret_cast<Stage*>(memory);
  auto fetch = [&](int step) {
    Stage& stage = stages[step % STAGES];
    int k = start + step * STEP, terms = end - k;
    if (terms > 0 && GRADIENT) {
      stage.wide.fetch(wide + ((long long)k * WIDTH + first) * BYTES, WIDTH * BYTES, terms, size * BYTES);
      stage.narrow.fetch(low_rank + (long long)k * RANKS, 2 * RANKS, terms, 2 * ranks);
    } else if (terms > 0) {
      stage.wide.fetch(wide + ((long long)first * WIDTH + k) * BYTES, WIDTH * BYTES, size, terms * BYTES);
      stage.narrow.fetch(weights + k * column_stride, 2 * (ALONG ? count : RANK), ALONG ? ranks : terms, 2 * (ALONG ? terms : ranks));
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
  };
  alignas(16) Sums sums = {};
#pragma unroll 1
  for (int step = 1 - STAGES; start + step * STEP < end; step++) {
    if (step >= 0) asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();
    fetch(step + STAGES - 1);
    if (step >= 0) add_products(sums, stages[step % STAGES]);
  }

  long long slot = blockIdx.y * tiles + tile;
  if (!meet(sums, partials + slot * (gridDim.x / tiles) * (GROUP / 4) * THREADS, arrivals + slot, split, (depth + span - 1) / span)) return;
  if (FP8) scale *= *wide_scale;
  int lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < GROUP; i += 2) {
    int half = i / (GROUP / 2), n = i % (GROUP / 2) / 4, second = i / 2 % 2, rank = 8 * n + lane % 4 * 2;
    int index = threadIdx.x / 32 * 32 + 16 * half + (FP8 && GRADIENT ? lane / 4 * 2 + second : lane / 4 + 8 * second);
    if (index >= size || rank >= ranks) continue;
    bf16* to = GRADIENT ? weights + (first + index) * column_stride + rank * rank_stride : low_rank + (long long)(first + index) * RANKS + rank;
    float low = scale * sums[half][n][2 * second], high = scale * sums[half][n][2 * second + 1];
    int next = GRADIENT ? rank_stride : 1;
    if (GRADIENT && adds) low += widen(to[0]), high += widen(to[next]);
    if (GRADIENT && BY_RANK) to[0] = narrow<bf16>(low), to[next] = narrow<bf16>(high);
    else *reinterpret_cast<unsigned*>(to) = rounded_pair(low, high);
  }
}
