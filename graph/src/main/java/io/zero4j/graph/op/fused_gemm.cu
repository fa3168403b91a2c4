// A linear layer's GEMM on Hopper, for its output or for its input's gradient, with the work that follows it: see FusedGemm.
// A block's warps form a pipeline over tiles of 256 tokens by 128 features. One fetches operands, eight multiply them and
// leave the tile in shared memory, and three finish that tile while the next is multiplied.
// The weights are wgmma's left operand, so they can pass through registers to be transposed.
#include "fp8.cuh"
#include "hopper.cuh"
#include "operands.cuh"
#include "swiglu.cuh"

#define STORE 0
#define GATE 1
#define GATE_GRADIENT 2

#ifndef INPUTS
#define INPUTS E5M2
// Whether the weights, and the adapters', have a row for each step of the sum, and not for each feature.
#define ACROSS 1
// The result's features, or the gated unit's.
#define WIDTH 8192
#define EPILOGUE GATE_GRADIENT
#define GELU 0
// In FP8, whether the layers after and before the unit have weights to train.
#define OUTPUT_BY_COLUMNS 1
#define BY_COLUMNS 1
#endif

constexpr int TOKENS = 256, FEATURES = 128, STAGES = 3, MULTIPLIERS = 8, FINISHERS = 3, BOX_BYTES = 64 * LINE;
constexpr bool FP8 = INPUTS != BF16;
// Transposed bytes come in pairs, so a lane gets two neighbouring features where it otherwise has two that lie 8 apart.
constexpr bool PAIRED = FP8 && ACROSS;
// A gated unit's tile is half of the gate and half of up.
constexpr int TILE_WIDTH = EPILOGUE == GATE ? FEATURES / 2 : FEATURES;

struct Shared {
  char weights[STAGES][2][BOX_BYTES], inputs[STAGES][TOKENS * LINE];
  char tile[TOKENS * FEATURES * sizeof(bf16)];
  // No warp is ever so many tiles behind the first.
  unsigned numbers[8];
  Barrier drawn[8], full[STAGES], empty[STAGES], tile_full, tile_empty;

  // Tokens that are skipped in eights leave the swizzle as it is, so the compiler can make them an offset.
  INLINE char* in_tile(int token, int chunk, int skipped) {
    return tile + swizzled(token, chunk, FEATURES * sizeof(bf16)) + skipped * FEATURES * sizeof(bf16);
  }
  INLINE Raw<bf16, 8> pack(int token, int chunk, int skipped) {
    Raw<bf16, 8> values;
    values.fetch(reinterpret_cast<bf16*>(in_tile(token, chunk, skipped)));
    return values;
  }
};

// The tiles of this block. A cluster's two blocks share their tokens. Clusters draw their tiles from a counter, so that
// it costs little when other kernels keep some of them waiting. The tiles sweep the features back and forth, over a band
// of tokens that stays in the cache.
struct Tiles {
  int rows, band;
  int round = -1, first_token, first_feature;

  INLINE int down() const { return (rows + TOKENS - 1) / TOKENS; }
  INLINE static int across() { return (WIDTH + 2 * TILE_WIDTH - 1) / (2 * TILE_WIDTH); }

  // One thread of each block calls this before each `next`. Every cluster draws once in vain, and the counter ends at zero.
  INLINE void draw(Shared& shared, unsigned* counter) const {
    int slot = (round + 1) % 8;
    shared.drawn[slot].announce(sizeof(unsigned));
    if (blockIdx.x % 2) return;
    unsigned number = atomicInc(counter, down() * across() + gridDim.x / 2 - 1);
    for (int block = 0; block < 2; block++) send_word(&shared.numbers[slot], number, shared.drawn[slot], block);
  }

  INLINE bool next(Shared& shared) {
    round++;
    shared.drawn[round % 8].await(round / 8);
    int number = shared.numbers[round % 8];
    int sweep = number / (band * across()), within = number % (band * across()), height = min(band, down() - sweep * band);
    if (number >= down() * across()) return false;
    int column = sweep % 2 ? across() - 1 - within / height : within / height;
    first_token = (sweep * band + within % height) * TOKENS;
    first_feature = (2 * column + blockIdx.x % 2) * TILE_WIDTH;
    return true;
  }
};

// Stacked adapters stand for a block-diagonal matrix, whose zeros TMA supplies from outside their stack.
INLINE void find_in_stack(int& feature, int& k, int ranks) {
#ifdef COUNTS
  constexpr int firsts[] = {FIRSTS}, counts[] = {COUNTS}, ADAPTERS = sizeof(counts) / sizeof(int);
  int row = -64;
#pragma unroll
  for (int i = 0, above = 0; i < ADAPTERS; above += counts[i++]) {
    if (feature >= firsts[i] && feature < firsts[i] + counts[i]) row = above + feature - firsts[i], k -= i * (ranks / ADAPTERS);
  }
  feature = row;
#endif
}

// Starts the copies for all steps of one sum.
template <bool adapters>
INLINE void fetch(Shared& shared, Ring<STAGES>& ring, const TensorMap& weights, const TensorMap& inputs, int depth, const Tiles& tiles) {
  constexpr int element_bytes = FP8 && !adapters ? 1 : 2;
#pragma unroll 1
  for (int k = 0; k < depth; k += LINE / element_bytes, ring.advance()) {
    Barrier& full = shared.full[ring.stage];
    shared.empty[ring.stage].await(ring.lap - 1);
    full.announce(sizeof(shared.weights[0]) + sizeof(shared.inputs[0]));
    int half = blockIdx.x % 2 * TOKENS / 2;
    broadcast_box(shared.inputs[ring.stage] + half * LINE, inputs, tiles.first_token + half, k, full);
#pragma unroll
    for (int box = 0; box < 2; box++) {
      int feature = tiles.first_feature + box * (EPILOGUE == GATE ? WIDTH : 64), column = k;
      if (adapters) find_in_stack(feature, column, depth);
      char* to = shared.weights[ring.stage][box];
      if (!ACROSS) fetch_box(to, weights, feature, column, full);
      else if (element_bytes == 2) fetch_box(to, weights, k, feature, full);
      else fetch_box(to, weights, k + 64 * box, tiles.first_feature, full);
    }
  }
}

// One of the two warpgroups that multiply. It has 64 features, of which a warp has 16.
struct Multiplier {
  Shared& shared;
  int warp, lane;
  Ring<STAGES> ring;
  float sums[TOKENS / 2];

  INLINE void release(int stage) {
    if (lane < 2) shared.empty[stage].arrive_in(lane);
  }

  template <class Left> INLINE void add(const Left& weights, int step, bool adds) {
    Operand<false> inputs = Operand<false>(shared.inputs[ring.stage]).step(step);
    if constexpr (INPUTS == BF16) wgmma_bf16(sums, weights, inputs, adds);
    else if constexpr (INPUTS == E4M3) wgmma_e4m3_e4m3(sums, weights, inputs, adds);
    else wgmma_e4m3_e5m2(sums, weights, inputs, adds);
  }

  // ldmatrix transposes pairs of bytes. It takes rows in an order that meets all banks, and gives a lane its 4 steps of the sum.
  INLINE void transpose(Fragment& weights, int step) const {
    int quad = lane % 8 / 2, k = 32 * step + lane / 16 * 16 + 4 * quad + 2 * (lane / 8 % 2 ^ quad / 2) + lane % 2;
    unsigned words[4], order = lane % 4 < 2 ? 0x6420 : 0x2064;
    load_matrices<true>(words, shared.weights[ring.stage][0] + swizzled(k, warp));
#pragma unroll
    for (int i = 0; i < 4; i++) weights[i] = __byte_perm(words[i & 2], words[i | 1], order + i % 2 * 0x1111);
  }

  INLINE void multiply(int depth) {
    constexpr int PARTS = PAIRED ? 2 : 1;
#pragma unroll 1
    for (int k = 0; k < depth; k += FP8 ? LINE : LINE / 2, ring.advance()) {
      shared.full[ring.stage].await(ring.lap);
      Fragment turned[4];
#pragma unroll
      for (int first = 0; first < 4; first += 4 / PARTS) {
#pragma unroll
        for (int step = first; PAIRED && step < first + 4 / PARTS; step++) transpose(turned[step], step);
        begin_wgmmas();
#pragma unroll
        for (int step = first; step < first + 4 / PARTS; step++) {
          if constexpr (PAIRED) add(turned[step], step, k > 0 || step > 0);
          else add(Operand<ACROSS>(shared.weights[ring.stage][warp / 4]).step(step), step, k > 0 || step > 0);
        }
        commit_wgmmas();
        await_wgmmas<1>();
        if (first == 0 && k > 0) release(ring.previous());
      }
    }
    await_wgmmas<0>();
    release(ring.previous());
    pin(sums);
  }

  INLINE void scale(float factor) {
#pragma unroll
    for (int i = 0; i < TOKENS / 2; i++) sums[i] *= factor;
    pin(sums);
  }

  // The adapters' weights for 16 ranks, with the features in pairs.
  INLINE void pair_up(Fragment& weights, int step) const {
    unsigned words[4];
#pragma unroll
    for (int i = 0; i < 4; i++) {
      int rank = 16 * step + i / 2 * 8 + lane % 4 * 2 + i % 2;
      words[i] = *reinterpret_cast<unsigned*>(shared.weights[ring.stage][warp / 4] + swizzled(rank, warp % 4 * 2 + lane / 16) + lane / 4 % 4 * 4);
    }
#pragma unroll
    for (int i = 0; i < 4; i++) weights[i] = __byte_perm(words[i & 2], words[i | 1], i % 2 ? 0x7632 : 0x5410);
  }

  INLINE void add_low_rank(int rank) {
#pragma unroll 1
    for (int k = 0; k < rank; k += 16) {
      int step = k / 16 % 4;
      if (step == 0) shared.full[ring.stage].await(ring.lap);
      Operand<false> inputs = Operand<false>(shared.inputs[ring.stage]).step(step);
      Fragment paired;
      if (PAIRED) pair_up(paired, step);
      begin_wgmmas();
      if constexpr (PAIRED) wgmma_bf16(sums, paired, inputs);
      else wgmma_bf16(sums, Operand<ACROSS>(shared.weights[ring.stage][warp / 4]).step(step), inputs);
      commit_wgmmas();
      await_wgmmas<0>();
      if (step == 3 || k + 16 >= rank) release(ring.stage), ring.advance();
    }
    pin(sums);
  }

  INLINE void hand_over(int round) {
    shared.tile_empty.await(round - 1);
#pragma unroll
    for (int token = 0; token < TOKENS; token += 16) {
      const float* own = sums + token / 2;
      if constexpr (PAIRED) {
#pragma unroll
        for (int i = 0; i < 4; i++) {
          char* to = shared.in_tile(lane % 4 * 2 + i % 2, 2 * warp + lane / 16, token + i / 2 * 8);
          reinterpret_cast<unsigned*>(to)[lane / 4 % 4] = rounded_pair(own[i / 2 * 4 + i % 2], own[i / 2 * 4 + i % 2 + 2]);
        }
      } else {
        store_matrices<true>(shared.in_tile(lane / 16 * 8 + lane % 8, 2 * warp + lane / 8 % 2, token),
                             rounded_pair(own[0], own[1]), rounded_pair(own[2], own[3]), rounded_pair(own[4], own[5]), rounded_pair(own[6], own[7]));
      }
    }
    shared.tile_full.arrive_as_warp();
  }
};

INLINE int finisher() { return threadIdx.x - 32 * MULTIPLIERS; }

// Stores under a condition. The compiler would make branches of these, and split the wide one.
INLINE void put(bool inside, void* to, uint2 codes) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v2.b32 [%1], {%2, %3}; }" ::"r"((int)inside), "l"(to), "r"(codes.x), "r"(codes.y) : "memory");
}

INLINE void put(bool inside, bf16* to, const unsigned (&words)[4]) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }"
               ::"r"((int)inside), "l"(to), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}

INLINE void put(bool inside, bf16* to, const float (&x)[8]) {
  unsigned words[] = {rounded_pair(x[0], x[1]), rounded_pair(x[2], x[3]), rounded_pair(x[4], x[5]), rounded_pair(x[6], x[7])};
  put(inside, to, words);
}

// An epilogue's `prepare` runs while its tile is multiplied, and `finish` after. Its warps issue an instruction in about
// four cycles beside wgmma, so they must need few. Nor do others hide their wait for memory, so they fetch their next
// part into the registers that the present one has just left.

#if EPILOGUE == STORE

#define EPILOGUE_PARAMETERS bf16* result, const bf16* bias, const bf16* addend
#define EPILOGUE_ARGUMENTS result, bias, addend

INLINE void add_to(Raw<bf16, 8>& sums, const Raw<bf16, 8>& terms) {
#pragma unroll
  for (int i = 0; i < 4; i++) asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(sums.words.at[i]) : "r"(terms.words.at[i]));
}

// A warp's part is 32 tokens, two at a time.
struct Epilogue {
  bf16* result;
  const bf16 *bias, *addend;
  Raw<bf16, 8> biases, addends[16];
  // Of a lane's first token in the tile, and how many follow from there.
  long long start;
  int tokens;

  INLINE bool begin() { return true; }
  INLINE void end() {}

  INLINE static int chunk() { return finisher() % 16; }
  INLINE static int first_token() { return finisher() / 32 * 32 + finisher() / 16 % 2; }

  INLINE void prepare(const Tiles& tiles) {
    int feature = tiles.first_feature + 8 * chunk();
    start = (long long)(tiles.first_token + first_token()) * WIDTH + feature;
    tokens = feature < WIDTH ? min(TOKENS, tiles.rows - tiles.first_token) - first_token() : 0;
    if (BIAS && tokens > 0) biases.fetch(bias + feature);
#pragma unroll
    for (int k = 0; k < 16; k++) {
      if (ADDEND && 2 * k < tokens) addends[k].fetch(addend + start + 2 * k * WIDTH);
    }
  }

  INLINE void finish(Shared& shared, const Tiles&) {
    constexpr int STRIDE = 32 * FINISHERS;
#pragma unroll 1
    for (int first = first_token(); tokens > 0; first += STRIDE, tokens -= STRIDE, start += (long long)STRIDE * WIDTH) {
#pragma unroll
      for (int k = 0; k < 16; k++) {
        Raw<bf16, 8> pack = shared.pack(first % 2 + 2 * k % 8, chunk(), first / 32 * 32 + k / 4 * 8);
        if (BIAS) add_to(pack, biases);
        if (ADDEND) add_to(pack, addends[k]);
        if (ADDEND && STRIDE + 2 * k < tokens) addends[k].fetch(addend + start + (STRIDE + 2LL * k) * WIDTH);
        put(2 * k < tokens, result + start + 2 * k * WIDTH, pack.words.at);
      }
    }
  }
};

#elif EPILOGUE == GATE

// Beside FP8 inputs, `output` is codes by rows.
#define EPILOGUE_PARAMETERS int stage, float* scale, float* guess, void* findings, bf16* gate_and_up, void* output
#define EPILOGUE_ARGUMENTS {stage, scale, guess, findings}, gate_and_up, output

struct Epilogue {
  Fp8Search<false> search;
  bf16* gate_and_up;
  void* output;
  float factor;
  unsigned maximum;

  INLINE bool begin() { return !FP8 || search.begin(factor); }
  INLINE void end() const {
    if (FP8) search.end(maximum, FINISHERS * blockIdx.x + finisher() / 32, FINISHERS * gridDim.x);
  }
  INLINE void prepare(const Tiles&) const {}

  INLINE void finish(Shared& shared, const Tiles& tiles) {
    int chunk = finisher() % 8, token = finisher() % 32 / 8, feature = tiles.first_feature + 8 * chunk;
    int tokens = feature < WIDTH ? min(TOKENS, tiles.rows - tiles.first_token) - token : 0;
    // A warp takes 8 tokens, four at a time. Those past the end are zero.
#pragma unroll 1
    for (int first = finisher() / 32 * 8; first < tokens; first += 8 * FINISHERS) {
      long long start = (long long)(tiles.first_token + first + token) * WIDTH;
#pragma unroll
      for (int k = 0; k < 8; k += 4) {
        bool inside = first + k < tokens;
        Raw<bf16, 8> x = shared.pack(token + k, chunk, first), y = shared.pack(token + k, 8 + chunk, first);
        put(inside, gate_and_up + 2 * start + feature + 2 * k * WIDTH, x.words.at);
        put(inside, gate_and_up + 2 * start + feature + 2 * k * WIDTH + WIDTH, y.words.at);
        float values[8];
        gated<GELU>(values, x, y);
        if (FP8) put(inside, static_cast<char*>(output) + start + feature + k * WIDTH, to_fp8<false>(values, factor, maximum));
        else put(inside, static_cast<bf16*>(output) + start + feature + k * WIDTH, values);
      }
    }
  }
};

#else

// In bf16, the gradient replaces `gate_and_up`. The unit's output is written again, in FP8 only by columns.
#define EPILOGUE_PARAMETERS int stage, float* scale, float* guess, void* findings, bf16* gate_and_up, unsigned char* by_rows, \
    unsigned char* by_columns, const float* output_scale, void* output
#define EPILOGUE_ARGUMENTS {stage, scale, guess, findings}, gate_and_up, by_rows, by_columns, output_scale, output

// A warp's part is 32 tokens by 64 features, in patches of 8 x 8. The rows are a multiple of 16.
struct Epilogue {
  Fp8Search<true> search;
  bf16* gate_and_up;
  unsigned char *by_rows, *by_columns;
  const float* output_scale;
  void* output;
  float factor, output_factor;
  unsigned maximum;
  Raw<bf16, 8> x[8], y[8];

  INLINE bool begin() {
    if (OUTPUT_BY_COLUMNS) output_factor = 1 / *output_scale;
    return !FP8 || search.begin(factor);
  }
  INLINE void end() const {
    if (FP8) search.end(maximum, FINISHERS * blockIdx.x + finisher() / 32, FINISHERS * gridDim.x);
  }

  // A lane's patch. One that lies outside reads the matrix's first, and writes nothing.
  struct Place {
    int token, chunk, row, column;
    bool inside;

    INLINE Place(const Tiles& tiles, int part) : token(part / 2 * 32 + finisher() % 32 / 8 * 8), chunk(part % 2 * 8 + finisher() % 8) {
      inside = tiles.first_token + token < tiles.rows && tiles.first_feature + 8 * chunk < WIDTH;
      row = inside ? tiles.first_token + token : 0;
      column = inside ? tiles.first_feature + 8 * chunk : 0;
    }
    template <class E> INLINE E* in(E* matrix, long long stride) const { return matrix + stride * row + column; }
  };

  INLINE void fetch(int k, const bf16* corner) {
    x[k].fetch(corner + 2 * k * WIDTH);
    y[k].fetch(corner + 2 * k * WIDTH + WIDTH);
  }

  INLINE void prepare(const Tiles& tiles) {
    const bf16* corner = Place(tiles, finisher() / 32).in(gate_and_up, 2 * WIDTH);
#pragma unroll
    for (int k = 0; k < 8; k++) fetch(k, corner);
  }

  INLINE void finish(Shared& shared, const Tiles& tiles) {
#pragma unroll 1
    for (int part = finisher() / 32; part < 16; part += FINISHERS) {
      Place place(tiles, part);
      const bf16* next = Place(tiles, part + FINISHERS).in(gate_and_up, 2 * WIDTH);
      uint2 of_gate[8], of_up[8], outputs[8];
      unsigned largest = 0, unused = 0;
#pragma unroll
      for (int k = 0; k < 8; k++) {
        GatedGradient<8> values = gated_gradient<GELU>(x[k], y[k], shared.pack(k, place.chunk, place.token));
        if (part + FINISHERS < 16) fetch(k, next);
        if constexpr (FP8) {
          outputs[k] = to_fp8<false>(values.output, output_factor, unused);
          of_gate[k] = to_fp8<true>(values.of_gate, factor, largest);
          of_up[k] = to_fp8<true>(values.of_up, factor, largest);
          put(place.inside, place.in(by_rows, 2 * WIDTH) + 2 * k * WIDTH, of_gate[k]);
          put(place.inside, place.in(by_rows, 2 * WIDTH) + 2 * k * WIDTH + WIDTH, of_up[k]);
        } else {
          put(place.inside, place.in(gate_and_up, 2 * WIDTH) + 2 * k * WIDTH, values.of_gate);
          put(place.inside, place.in(gate_and_up, 2 * WIDTH) + 2 * k * WIDTH + WIDTH, values.of_up);
          put(place.inside, place.in(static_cast<bf16*>(output), WIDTH) + k * WIDTH, values.output);
        }
      }
      if (!place.inside) continue;
      maximum = max(maximum, largest);
      long long rows = tiles.rows, corner = rows * place.column + place.row;
      if (OUTPUT_BY_COLUMNS) write_transposed(outputs, static_cast<unsigned char*>(output) + corner, rows);
      if (BY_COLUMNS) write_transposed(of_gate, by_columns + corner, rows);
      if (BY_COLUMNS) write_transposed(of_up, by_columns + corner + rows * WIDTH, rows);
    }
  }
};

#endif

extern __shared__ __align__(1024) char memory[];

// Without adapters, `ranks` is 0.
KERNEL void __cluster_dims__(2, 1, 1) __launch_bounds__(32 * (MULTIPLIERS + FINISHERS + 1), 1)
fused_gemm(const __grid_constant__ TensorMap weights, const __grid_constant__ TensorMap inputs,
           const __grid_constant__ TensorMap adapters, const __grid_constant__ TensorMap low_rank, const float* weight_scale,
           const float* input_scale, unsigned* counter, int rows, int depth, int ranks, int band, EPILOGUE_PARAMETERS) {
  Epilogue epilogue{EPILOGUE_ARGUMENTS};
  if (!epilogue.begin()) return;
  Shared& shared = *reinterpret_cast<Shared*>(memory);
  if (threadIdx.x == 0) {
    for (int i = 0; i < STAGES; i++) shared.full[i].init(1), shared.empty[i].init(2 * MULTIPLIERS);
    for (Barrier& drawn : shared.drawn) drawn.init(1);
    shared.tile_full.init(MULTIPLIERS);
    shared.tile_empty.init(FINISHERS);
  }
  sync_cluster();

  Tiles tiles{rows, band};
  int warp = warp_index();
  if (warp < MULTIPLIERS) {
    take_registers<176>();
    Multiplier multiplier{shared, warp, (int)threadIdx.x % 32};
    float factor = FP8 ? *weight_scale * *input_scale : 1;
    while (__all_sync(~0u, tiles.next(shared))) {
      multiplier.multiply(depth);
      if (FP8) multiplier.scale(factor);
      multiplier.add_low_rank(ranks);
      multiplier.hand_over(tiles.round);
    }
    return;
  }
  yield_registers<152>();
  if (warp < MULTIPLIERS + FINISHERS) {
    while (tiles.next(shared)) {
      epilogue.prepare(tiles);
      shared.tile_full.await(tiles.round);
      epilogue.finish(shared, tiles);
      shared.tile_empty.arrive_as_warp();
    }
    epilogue.end();
  } else if (threadIdx.x % 32 == 0) {
    Ring<STAGES> ring;
    for (tiles.draw(shared, counter); tiles.next(shared); tiles.draw(shared, counter)) {
      fetch<false>(shared, ring, weights, inputs, depth, tiles);
      fetch<true>(shared, ring, adapters, low_rank, ranks, tiles);
    }
    // The other block still arrives at these barriers.
    for (int i = 0; i < STAGES; i++, ring.advance()) shared.empty[ring.stage].await(ring.lap - 1);
  }
}
