// Attention's backward pass on Hopper, in three launches: prepare, backward, finish.
// A block holds 128 keys and values, and sums their gradients in registers over all queries of all heads that see them.
// The queries' gradients are summed in memory, in fp32 and in the order of the registers that make them.
#include "hopper.cuh"

#ifndef HEAD_SIZE
#define HEAD_SIZE 128
#define HEADS 32
#define KEY_HEADS 8
#define CAUSAL 1
#endif

constexpr int KEYS = 128, QUERIES = 8192 / HEAD_SIZE, GROUP = HEADS / KEY_HEADS, SLABS = HEAD_SIZE / 64, WARPS = 8, STAGES = 2;
constexpr int PACKED_WIDTH = (HEADS + 2 * KEY_HEADS) * HEAD_SIZE;
constexpr float LOG2_E = 1.4426950408889634f;

// A warp's 16 x 64 of a tile of query gradients.
struct Share { float4 sums[8][32]; };

// For the queries of one tile: the logarithm of the softmax's sum, to base 2, and the output times its gradient.
struct Statistics { float log_sums[QUERIES], deltas[QUERIES]; };

// Writes a warp's 16 rows of wgmma's sums. Neighbouring lanes swap halves, so that each store fills whole sectors.
template <int n> INLINE void write_rows(bf16* corner, const float (&sums)[n], float factor) {
  int lane = threadIdx.x % 32;
  bool odd = lane % 2;
#pragma unroll
  for (int i = 0; i < n; i += 8) {
#pragma unroll
    for (int half = 0; half < 2; half++) {
      const float* own = sums + i + 2 * half;
      unsigned first = rounded_pair(factor * own[0], factor * own[1]), second = rounded_pair(factor * own[4], factor * own[5]);
      unsigned other = __shfl_xor_sync(~0u, odd ? first : second, 1);
      bf16* to = corner + (lane / 4 + 8 * half) * PACKED_WIDTH + 2 * i + odd * 8 + (lane & 2) * 2;
      *reinterpret_cast<uint2*>(to) = odd ? uint2{other, second} : uint2{first, other};
    }
  }
}

// Tiles of queries are numbered by sequence, head and position.
struct QueryTile {
  long long first_token;
  int head;

  INLINE QueryTile(int number, int length) {
    int tiles = length / QUERIES;
    head = number / tiles % HEADS;
    first_token = (long long)(number / tiles / HEADS) * length + number % tiles * QUERIES;
  }
};

KERNEL void __launch_bounds__(256)
attention_prepare(const bf16* __restrict__ output, const bf16* __restrict__ output_gradient, const float* __restrict__ log_sums,
                  Statistics* statistics, Share* shares, int length) {
  constexpr int LANES = HEAD_SIZE / 8, ROWS = 256 / LANES;
  QueryTile tile(blockIdx.x, length);
  Raw<bf16, 8> values[4], slopes[4];
#pragma unroll
  for (int k = 0; k < 4; k++) {
    long long at = ((tile.first_token + k * ROWS + threadIdx.x / LANES) * HEADS + tile.head) * HEAD_SIZE + threadIdx.x % LANES * 8;
    values[k].fetch(output + at);
    slopes[k].fetch(output_gradient + at);
  }
  if (threadIdx.x < QUERIES) statistics[blockIdx.x].log_sums[threadIdx.x] = LOG2_E * log_sums[(long long)blockIdx.x * QUERIES + threadIdx.x];
#pragma unroll
  for (int j = 0; j < 8; j++) shares[thread_index() / 32].sums[j][threadIdx.x % 32] = {};
#pragma unroll
  for (int k = 0; k < 4; k++) {
    float delta = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) delta += values[k][i] * slopes[k][i];
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) delta += __shfl_xor_sync(~0u, delta, distance);
    if (threadIdx.x % LANES == 0) statistics[blockIdx.x].deltas[k * ROWS + threadIdx.x / LANES] = delta;
  }
}

KERNEL void __launch_bounds__(256) attention_finish(const Share* __restrict__ shares, bf16* packed_gradient, int length, float scale) {
  QueryTile tile(blockIdx.x, length);
  int warp = threadIdx.x / 32, half = warp / 4;
  float sums[32];
#pragma unroll
  for (int j = 0; j < 8; j++) *reinterpret_cast<float4*>(sums + 4 * j) = shares[thread_index() / 32].sums[j][threadIdx.x % 32];
  long long token = tile.first_token + warp % 4 * 16 + half / SLABS * 64;
  write_rows(packed_gradient + token * PACKED_WIDTH + tile.head * HEAD_SIZE + half % SLABS * 64, sums, scale);
}

// A block's piece of work: 128 keys of one head. It takes the tiles of queries from the last, and all heads for each, so that
// blocks meet in the cache.
struct Piece { int sequence, key_head, first_key, steps; };

// Pieces are handed out in sections of heads, and in each the longest first.
INLINE Piece piece_number(int number, int batch, int length, int section_heads) {
  int blocks = length / KEYS, heads = batch * KEY_HEADS;
  if (number >= heads * blocks) return {};
  int first = min(number / blocks / section_heads, heads / section_heads - 1) * section_heads;
  int count = heads - first < 2 * section_heads ? heads - first : section_heads, within = number - first * blocks;
  int head = first + within % count, first_key = within / count * KEYS;
  return {head / KEY_HEADS, head % KEY_HEADS, first_key, (length - CAUSAL * first_key) / QUERIES * GROUP};
}

INLINE int first_query(int step, int length) { return length - (step / GROUP + 1) * QUERIES; }
INLINE int head_of(const Piece& piece, int step) { return piece.key_head * GROUP + step % GROUP; }
INLINE int tile_of(const Piece& piece, int step, int length) {
  return (piece.sequence * HEADS + head_of(piece, step) + 1) * (length / QUERIES) - 1 - step / GROUP;
}

struct Shared {
  char keys[SLABS][KEYS * LINE], values[SLABS][KEYS * LINE];
  char queries[STAGES][SLABS][QUERIES * LINE], slopes[STAGES][SLABS][QUERIES * LINE];
  // The gradient of the scores, a row for each key.
  char of_scores[2][QUERIES / 64][KEYS * LINE];
  Share shares[WARPS];
  Statistics statistics[STAGES];
  Piece piece;
  Barrier keys_full, keys_empty, full[STAGES], empty[STAGES], scores_full[2];
};
static_assert(sizeof(Shared) <= 227 * 1024);

INLINE void produce(Shared& shared, const TensorMap& packed, const TensorMap& output_gradient, const Statistics* statistics,
                    unsigned* taken, int batch, int length, int section_heads) {
  Ring<STAGES> ring;
  // Each piece is followed by one draw, so the counter ends at zero.
  auto draw = [&] { return gridDim.x + atomicInc(taken, batch * KEY_HEADS * (length / KEYS) - 1); };
  auto fetch_rows = [&](char* to, const TensorMap& map, int rows, int token, int head, Barrier& full) {
#pragma unroll 1
    for (int box = 0; box < SLABS * rows / 64; box++) {
      fetch_box(to + box * 64 * LINE, map, token + box * 64 % rows, head * HEAD_SIZE + box * 64 / rows * 64, full);
    }
  };
  for (int round = 0;; round++) {
    Piece piece = piece_number(round ? draw() : blockIdx.x, batch, length, section_heads);
    int first_token = piece.sequence * length;
    for (int step = 0; step < piece.steps; step++, ring.advance()) {
      Barrier& full = shared.full[ring.stage];
      shared.empty[ring.stage].await(ring.lap - 1);
      full.announce(2 * sizeof(shared.queries[0]) + sizeof(Statistics));
      int token = first_token + first_query(step, length);
      fetch_rows(shared.queries[ring.stage][0], packed, QUERIES, token, head_of(piece, step), full);
      fetch_rows(shared.slopes[ring.stage][0], output_gradient, QUERIES, token, head_of(piece, step), full);
      fetch_bytes(&shared.statistics[ring.stage], statistics + tile_of(piece, step, length), sizeof(Statistics), full);
      if (step > 0) continue;
      shared.keys_empty.await(round - 1);
      shared.piece = piece;
      shared.keys_full.announce(2 * sizeof(shared.keys));
      fetch_rows(shared.keys[0], packed, KEYS, first_token + piece.first_key, HEADS + piece.key_head, shared.keys_full);
      fetch_rows(shared.values[0], packed, KEYS, first_token + piece.first_key, HEADS + KEY_HEADS + piece.key_head, shared.keys_full);
    }
    if (piece.steps > 0) continue;
    shared.keys_empty.await(round - 1);
    shared.piece = piece;
    shared.keys_full.arrive();
    return;
  }
}

// A warpgroup's 64 keys or values times a tile's queries or slopes.
INLINE void multiply_rows(float (&sums)[QUERIES / 2], const char* own, const char* tile) {
  Operand<false> left(own), right(tile);
  begin_wgmmas();
#pragma unroll
  for (int k = 0; k < HEAD_SIZE / 16; k++) {
    wgmma_bf16(sums, left.skip(k / 4 * KEYS * LINE).step(k % 4), right.skip(k / 4 * QUERIES * LINE).step(k % 4), k > 0);
  }
  commit_wgmmas();
}

INLINE void add_over_queries(float (&sums)[HEAD_SIZE / 2], const Fragment (&weights)[QUERIES / 16], const char* tile) {
  Operand<true> right(tile, QUERIES * LINE);
  begin_wgmmas();
#pragma unroll
  for (int k = 0; k < QUERIES / 16; k++) wgmma_bf16(sums, weights[k], right.step(k));
  commit_wgmmas();
}

// A warpgroup's half of a tile of query gradients, which sums over the keys of both.
INLINE void multiply_by_keys(float (&sums)[32], Shared& shared, int turn, int half) {
  Operand<true> left(shared.of_scores[turn % 2][half / SLABS]), right(shared.keys[half % SLABS]);
  shared.scores_full[turn % 2].await(turn / 2);
  begin_wgmmas();
#pragma unroll
  for (int k = 0; k < KEYS / 16; k++) wgmma_bf16(sums, left.step(k), right.step(k), k > 0);
  commit_wgmmas();
}

INLINE void add_share(Share* to, Share& staged, const float (&sums)[32]) {
  int lane = threadIdx.x % 32;
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  __syncwarp();
#pragma unroll
  for (int j = 0; j < 8; j++) staged.sums[j][lane] = {sums[4 * j], sums[4 * j + 1], sums[4 * j + 2], sums[4 * j + 3]};
  publish_shared();
  __syncwarp();
  if (lane == 0) {
    asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2; cp.async.bulk.commit_group;"
                 ::"l"(to), "r"(shared_address(&staged)), "n"((int)sizeof(Share)) : "memory");
  }
}

INLINE void consume(Shared& shared, Share* shares, bf16* packed_gradient, int length, float scale) {
  int warp = warp_index() - 4, half = warp / 4, lane = threadIdx.x % 32;
  Ring<STAGES> ring;
  for (int round = 0, turn = 0;; round++) {
    shared.keys_full.await(round);
    if (shared.piece.steps == 0) break;
    Piece piece = {__shfl_sync(~0u, shared.piece.sequence, 0), __shfl_sync(~0u, shared.piece.key_head, 0),
                   __shfl_sync(~0u, shared.piece.first_key, 0), __shfl_sync(~0u, shared.piece.steps, 0)};
    float of_keys[HEAD_SIZE / 2] = {}, of_values[HEAD_SIZE / 2] = {};
#pragma unroll 1
    for (int step = 0; step < piece.steps; step++, turn++, ring.advance()) {
      const char *queries = shared.queries[ring.stage][0], *slopes = shared.slopes[ring.stage][0];
      const Statistics& statistics = shared.statistics[ring.stage];
      float scores[QUERIES / 2], of_weights[QUERIES / 2], of_queries[32];
      Fragment weights[QUERIES / 16], of_scores[QUERIES / 16];
      shared.full[ring.stage].await(ring.lap);
      multiply_rows(scores, shared.keys[0] + half * 64 * LINE, queries);
      multiply_rows(of_weights, shared.values[0] + half * 64 * LINE, slopes);

      await_wgmmas<1>();
      pin(scores);
      int ahead = piece.first_key + 16 * warp - first_query(step, length);
      if (CAUSAL && ahead > -16) {
        ahead += lane / 4 - lane % 4 * 2;
#pragma unroll
        for (int i = 0; i < QUERIES / 2; i++) {
          if (ahead > i / 4 * 8 + i % 2 - i / 2 % 2 * 8) scores[i] = -infinity();
        }
      }
#pragma unroll
      for (int i = 0; i < QUERIES / 2; i += 2) {
        float2 log_sums = reinterpret_cast<const float2*>(statistics.log_sums)[i / 4 * 4 + lane % 4];
        scores[i] = fast_exp2(scores[i] * (scale * LOG2_E) - log_sums.x);
        scores[i + 1] = fast_exp2(scores[i + 1] * (scale * LOG2_E) - log_sums.y);
      }
      pin(scores);

      await_wgmmas<0>();
      pin(of_weights);
#pragma unroll
      for (int i = 0; i < QUERIES / 2; i += 2) {
        float2 deltas = reinterpret_cast<const float2*>(statistics.deltas)[i / 4 * 4 + lane % 4];
        of_scores[i / 8][i / 2 % 4] = rounded_pair(scores[i] * (of_weights[i] - deltas.x), scores[i + 1] * (of_weights[i + 1] - deltas.y));
        weights[i / 8][i / 2 % 4] = rounded_pair(scores[i], scores[i + 1]);
      }
      add_over_queries(of_values, weights, slopes);
#pragma unroll
      for (int k = 0; k < QUERIES / 16; k++) {
        char* row = shared.of_scores[turn % 2][k / 4] + swizzled(16 * warp + lane % 16, k % 4 * 2 + lane / 16);
        store_matrices<false>(row, of_scores[k][0], of_scores[k][1], of_scores[k][2], of_scores[k][3]);
      }
      publish_shared();
      shared.scores_full[turn % 2].arrive_as_warp();

      add_over_queries(of_keys, of_scores, queries);
      multiply_by_keys(of_queries, shared, turn, half);
      await_wgmmas<1>();
      shared.empty[ring.stage].arrive_as_warp();
      await_wgmmas<0>();
      pin(of_queries);
      add_share(shares + (long long)tile_of(piece, step, length) * WARPS + warp, shared.shares[warp], of_queries);
    }
    shared.keys_empty.arrive_as_warp();
    pin(of_keys);
    pin(of_values);
    bf16* corner = packed_gradient + ((long long)piece.sequence * length + piece.first_key + 16 * warp) * PACKED_WIDTH +
                   (HEADS + piece.key_head) * HEAD_SIZE;
    write_rows(corner, of_keys, scale);
    write_rows(corner + KEY_HEADS * HEAD_SIZE, of_values, 1);
  }
  asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");
}

extern __shared__ __align__(1024) char memory[];

KERNEL void __launch_bounds__(3 * WARPGROUP, 1)
attention_backward(const __grid_constant__ TensorMap packed, const __grid_constant__ TensorMap output_gradient,
                   const Statistics* statistics, Share* shares, unsigned* taken, bf16* packed_gradient, int batch, int length,
                   int section_heads, float scale) {
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x == 0) {
    shared.keys_full.init(1);
    shared.keys_empty.init(WARPS);
    for (int i = 0; i < STAGES; i++) shared.full[i].init(1), shared.empty[i].init(WARPS);
    for (int i = 0; i < 2; i++) shared.scores_full[i].init(WARPS);
  }
  __syncthreads();
  constexpr int REGISTERS = HEAD_SIZE == 128 ? 240 : 232;
  if (warp_index() < 4) {
    yield_registers<504 - 2 * REGISTERS>();
    if (threadIdx.x == 0) produce(shared, packed, output_gradient, statistics, taken, batch, length, section_heads);
  } else {
    take_registers<REGISTERS>();
    consume(shared, shares, packed_gradient, length, scale);
  }
}
