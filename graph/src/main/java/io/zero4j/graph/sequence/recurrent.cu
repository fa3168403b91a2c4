// A recurrent layer's pass over time: a kernel for each step between GEMMs, or one persistent kernel for all steps.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 4
#define GATES 4
#define PEEPHOLES 1
#define WIDTH 1024
#define NONLINEARITY INLINE float value_at(float x, float) { return tanhf(x); } INLINE float slope_at(float x, float) { return 1 - tanhf(x) * tanhf(x); }
#define PARAMETER 0
#define HARD_GATES 0
#define TILES 4
#define MMA_TYPE "bf16"
#endif

#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); i++)

INLINE float logistic(float x) { return sizeof(T) == 2 ? __fdividef(1, 1 + __expf(-x)) : 1 / (1 + expf(-x)); }
INLINE float hyperbolic(float x) { return sizeof(T) == 2 ? 2 * logistic(2 * x) - 1 : tanhf(x); }
#define tanhf hyperbolic
NONLINEARITY
INLINE float activation(float x) { return value_at(x, PARAMETER); }
INLINE float activation_slope(float x) { return slope_at(x, PARAMETER); }
INLINE float gate(float x) { return !HARD_GATES ? logistic(x) : x < -2.5f ? 0 : x > 2.5f ? 1 : 0.2f * x + 0.5f; }
INLINE float gate_slope(float x) { return !HARD_GATES ? gate(x) * (1 - gate(x)) : fabsf(x) > 2.5f ? 0 : 0.2f; }

enum { CANDIDATE, FORGET, OUTPUT, INPUT };

// A thread works on PACK neighbouring units of one row.
typedef float Units[PACK];

struct Place {
  int row, unit, steps;
  INLINE long long in_state(int blocks = 1, int block = 0) const { return ((long long)row * blocks + block) * WIDTH + unit; }
  INLINE long long at(int t, int blocks = 1, int block = 0) const {
    return (((long long)row * steps + t) * blocks + block) * WIDTH + unit;
  }
  INLINE float in_mask(const T* mask, int t) const { return mask ? widen(mask[(long long)row * steps + t]) : 1; }
};

// The three rows after the recurrent weights, for the gates in their order.
struct Peepholes {
  Units rows[3];
  INLINE Peepholes(const T* weights, int unit) {
    if (PEEPHOLES) EACH(p, 3) load(rows[p], weights + (4LL * WIDTH + p) * WIDTH + unit);
  }
  INLINE float times(int which, int i, float x) const { return PEEPHOLES ? rows[which - 1][i] * x : 0; }
};

struct Forward {
  Raw<T, PACK> input[GATES];
  float keep;
  Units z[GATES], unmasked, hidden;

  INLINE void fetch(const Place& place, int t, const T* inputs, const T* mask) {
    EACH(g, GATES) input[g].fetch(inputs + place.at(t, GATES, g));
    keep = place.in_mask(mask, t);
  }

  // z holds the recurrent GEMM.
  INLINE void advance(const Peepholes& peepholes, Units& memory) {
    EACH(i, PACK) {
      EACH(g, GATES) z[g][i] += input[g][i];
#if GATES == 1
      hidden[i] = activation(z[0][i]) * keep;
#else
      z[FORGET][i] += peepholes.times(FORGET, i, memory[i]);
      z[INPUT][i] += peepholes.times(INPUT, i, memory[i]);
      unmasked[i] = gate(z[FORGET][i]) * memory[i] + gate(z[INPUT][i]) * activation(z[CANDIDATE][i]);
      z[OUTPUT][i] += peepholes.times(OUTPUT, i, unmasked[i]);
      hidden[i] = gate(z[OUTPUT][i]) * activation(unmasked[i]) * keep;
      memory[i] = unmasked[i] * keep;
#endif
    }
  }

  INLINE void save(const Place& place, int t, T* preactivations, float* memories, T* output) const {
    EACH(g, GATES) store(preactivations + place.at(t, GATES, g), z[g]);
    if (GATES > 1) store(memories + place.at(t), unmasked);
    store(output + place.at(t), hidden);
  }
};

#define BACKWARD_PARAMETERS                                                                         \
  const T *weights, const T *mask, const T *gradient_mask, const T *preactivations, const float *memories, \
      const T *incoming, T *deltas, float *peephole_sums, int rows, int steps
#define TAPE mask, gradient_mask, preactivations, memories, incoming

struct Backward {
  Raw<T, PACK> z[GATES], from_above;
  Raw<float, PACK> unmasked, earlier;
  float keep, kept_earlier, passes;
  Units delta[GATES];

  INLINE void fetch(const Place& place, int t, const T* mask, const T* gradient_mask, const T* preactivations,
                    const float* memories, const T* incoming) {
    EACH(g, GATES) z[g].fetch(preactivations + place.at(t, GATES, g));
    from_above.fetch(incoming + place.at(t));
    passes = place.in_mask(gradient_mask, t);
    if (GATES > 1) {
      unmasked.fetch(memories + place.at(t));
      earlier.fetch(memories + place.at(max(t - 1, 0)));
      keep = place.in_mask(mask, t);
      kept_earlier = t > 0 ? place.in_mask(mask, t - 1) : 0;
    }
  }

  INLINE void retreat(const Peepholes& peepholes, const Units& from_later, Units& carry, Units (&sums)[3]) {
    EACH(i, PACK) {
      float d_hidden = from_above[i] + from_later[i];
#if GATES == 1
      delta[0][i] = d_hidden * activation_slope(z[0][i]) * passes;
#else
      float f = gate(z[FORGET][i]), o = gate(z[OUTPUT][i]), in = gate(z[INPUT][i]);
      float memory = unmasked[i] * keep, before = earlier[i] * kept_earlier;
      float d_output = d_hidden * activation(unmasked[i]) * gate_slope(z[OUTPUT][i]);
      float d_memory =
          carry[i] + d_hidden * o * activation_slope(memory) + peepholes.times(OUTPUT, i, d_output);
      delta[CANDIDATE][i] = d_memory * in * activation_slope(z[CANDIDATE][i]) * passes;
      delta[FORGET][i] = d_memory * before * gate_slope(z[FORGET][i]) * passes;
      delta[OUTPUT][i] = d_output * passes;
      delta[INPUT][i] = d_memory * activation(z[CANDIDATE][i]) * gate_slope(z[INPUT][i]) * passes;
      carry[i] = d_memory * f + peepholes.times(FORGET, i, delta[FORGET][i]) + peepholes.times(INPUT, i, delta[INPUT][i]);
      if (PEEPHOLES) EACH(p, 3) sums[p][i] += delta[p + 1][i] * (p + 1 == OUTPUT ? memory : before);
#endif
    }
  }
};

INLINE Place place_in_grid(int steps) {
  long long first = thread_index() * PACK;
  return {(int)(first / WIDTH), (int)(first % WIDTH), steps};
}

#define FORWARD_PARAMETERS                                                                                          \
  const T *weights, const T *mask, const T *inputs, T *preactivations, float *memories, T *output, T *state_hidden, \
      float *state_memory, int rows, int steps

KERNEL void __launch_bounds__(256) forward_step(FORWARD_PARAMETERS, const T* product, int t) {
  Place place = place_in_grid(steps);
  if (place.row >= rows) return;
  Forward step;
  Units memory;
  step.fetch(place, t, inputs, mask);
  EACH(g, GATES) load(step.z[g], product + place.in_state(GATES, g));
  if (GATES > 1) load(memory, state_memory + place.in_state());
  step.advance(Peepholes(weights, place.unit), memory);
  store(state_hidden + place.in_state(), step.hidden);
  if (GATES > 1) store(state_memory + place.in_state(), memory);
  step.save(place, t, preactivations, memories, output);
}

KERNEL void __launch_bounds__(256) backward_step(BACKWARD_PARAMETERS, const T* product, float* carried, T* latest, int t) {
  Place place = place_in_grid(steps);
  if (place.row >= rows) return;
  Backward step;
  Units from_later, carry, sums[3];
  step.fetch(place, t, TAPE);
  load(from_later, product + place.in_state());
  if (GATES > 1) load(carry, carried + place.in_state());
  if (PEEPHOLES) EACH(p, 3) load(sums[p], peephole_sums + place.in_state(3, p));
  step.retreat(Peepholes(weights, place.unit), from_later, carry, sums);
  EACH(g, GATES) {
    store(latest + place.in_state(GATES, g), step.delta[g]);
    store(deltas + place.at(t, GATES, g), step.delta[g]);
  }
  if (GATES > 1) store(carried + place.in_state(), carry);
  if (PEEPHOLES) EACH(p, 3) store(peephole_sums + place.in_state(3, p), sums[p]);
}

#if defined(TILES) && __CUDA_ARCH__ >= 800
// The persistent form, for an LSTM in 16 bits. A block owns 16 units of TILES times 16 rows, and keeps 64 columns of the
// weights in its registers. Its 8 warps share out the depth of the GEMM, in chunks of 32. The blocks that have the
// same rows are a team, which hands each step's result round through global memory.
constexpr int CHUNKS = WIDTH / 32, CHUNKS_OF_WARP = (CHUNKS + 7) / 8;

// A thread has 8 slots for each tile: first for its part of the rows, then for its warp's part of the sums.
extern __shared__ uint4 slots[];

struct Team {
  unsigned* arrivals;
  unsigned expected;

  INLINE void arrive() {
    __syncthreads();
    if (threadIdx.x == 0) asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(arrivals) : "memory");
    expected += gridDim.x;
  }

  INLINE void wait() const {
    if (threadIdx.x == 0) {
      unsigned seen;
      do {
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(seen) : "l"(arrivals) : "memory");
      } while ((int)(seen - expected) < 0);
    }
    __syncthreads();
  }
};

INLINE Team my_team(unsigned* counters) { return {counters + blockIdx.y * 32, 0}; }
INLINE bool owns_units() { return threadIdx.x < TILES * 64; }

INLINE Place place_in_team(int steps) {
  return {(int)(blockIdx.y * TILES * 16 + threadIdx.x / 4), (int)(blockIdx.x * 16 + threadIdx.x % 4 * 4), steps};
}

// Matrices are handed round in pieces of 8 rows by 32 columns, each of which a warp loads at once.
INLINE long long handed(int matrix, int row, int column) {
  long long piece = ((long long)matrix * gridDim.y * TILES * 2 + row / 8) * CHUNKS + column / 32;
  return piece * 256 + row % 8 * 32 + column % 32;
}

INLINE void mma(float (&sums)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3, unsigned b0, unsigned b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32." MMA_TYPE "." MMA_TYPE
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}

INLINE void await_copies(int groups_left) {
  if (groups_left == 3) asm volatile("cp.async.wait_group 3;" ::: "memory");
  if (groups_left == 2) asm volatile("cp.async.wait_group 2;" ::: "memory");
  if (groups_left == 1) asm volatile("cp.async.wait_group 1;" ::: "memory");
  if (groups_left == 0) asm volatile("cp.async.wait_group 0;" ::: "memory");
}

// Four groups of 16 columns. A lane takes 8 neighbouring depths of both operands, which only reorders the sum; and
// columns are distributed so that it gets the sums of 4 neighbours.
struct Columns {
  uint4 words[CHUNKS_OF_WARP][8];

  INLINE static int chunk(int c) { return c * 8 + threadIdx.x / 32; }
  INLINE static bool has(int c) { return CHUNKS % 8 == 0 || chunk(c) < CHUNKS; }

  // By way of shared memory, since all the loads at once would not fit the registers.
  INLINE Columns(const T* first, long long group_stride, long long column_stride, long long depth_stride) {
    int lane = threadIdx.x % 32;
    EACH(c, CHUNKS_OF_WARP) if (has(c)) {
#pragma unroll 2
      for (int n = 0; n < 8; n++) {
        const T* from = first + n / 2 * group_stride + (lane / 8 * 4 + n % 2 * 2 + lane / 4 % 2) * column_stride +
                        (chunk(c) * 32 + lane % 4 * 8) * depth_stride;
        auto pair = [&](int k) { return from[k * depth_stride].bits | (unsigned)from[(k + 1) * depth_stride].bits << 16; };
        slots[n * 256 + threadIdx.x] = {pair(0), pair(2), pair(4), pair(6)};
      }
      EACH(n, 8) words[c][n] = slots[n * 256 + threadIdx.x];
    }
  }

  // Gives each thread that owns units the sums of its row, in each group.
  INLINE void multiply(Units (&sums)[4], const T* exchange, int matrix) const {
    const T* first = exchange + handed(matrix, blockIdx.y * TILES * 16, 0) + threadIdx.x * 8;
    unsigned first_slot = (unsigned)__cvta_generic_to_shared(slots + threadIdx.x);
    EACH(tile, TILES) {
      EACH(c, CHUNKS_OF_WARP) EACH(half, 2) if (has(c)) {
        unsigned to = first_slot + (tile * 8 + c * 2 + half) * 256 * sizeof(uint4);
        const T* from = first + ((tile * 2 + half) * CHUNKS + c * 8) * 256;
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(from) : "memory");
      }
      asm volatile("cp.async.commit_group;" ::: "memory");
    }
    EACH(tile, TILES) {
      await_copies(TILES - 1 - tile);
      uint4* mine = slots + tile * 8 * 256 + threadIdx.x;
      float part[8][4] = {};
      EACH(c, CHUNKS_OF_WARP) if (has(c)) {
        uint4 upper = mine[c * 2 * 256], lower = mine[(c * 2 + 1) * 256];
        EACH(n, 8) mma(part[n], upper.x, lower.x, upper.y, lower.y, words[c][n].x, words[c][n].y);
        EACH(n, 8) mma(part[n], upper.z, lower.z, upper.w, lower.w, words[c][n].z, words[c][n].w);
      }
      EACH(group, 4) EACH(half, 2) {
        const float *left = part[group * 2] + half * 2, *right = part[group * 2 + 1] + half * 2;
        mine[(group * 2 + half) * 256] = {__float_as_uint(left[0]), __float_as_uint(left[1]), __float_as_uint(right[0]),
                                          __float_as_uint(right[1])};
      }
    }
    __syncthreads();
    if (!owns_units()) return;
    const uint4* parts = slots + (threadIdx.x / 64 * 8 + threadIdx.x / 32 % 2) * 256 + threadIdx.x % 32;
    EACH(group, 4) {
      EACH(i, 4) sums[group][i] = 0;
      EACH(warp, 8) {
        uint4 part = parts[group * 2 * 256 + warp * 32];
        sums[group][0] += __uint_as_float(part.x);
        sums[group][1] += __uint_as_float(part.y);
        sums[group][2] += __uint_as_float(part.z);
        sums[group][3] += __uint_as_float(part.w);
      }
    }
  }
};

// Rows past the batch are never written, and whatever they hold stays in their own sums.
KERNEL void __launch_bounds__(256, 1) forward_persistent(FORWARD_PARAMETERS, unsigned* counters, T* exchange) {
  Place place = place_in_team(steps);
  bool active = owns_units() && place.row < rows;
  Team team = my_team(counters);
  Columns columns(weights + blockIdx.x * 16LL * WIDTH, (long long)WIDTH * WIDTH, WIDTH, 1);
  Peepholes peepholes(weights, place.unit);
  Forward step;
  Units memory;
  if (active) {
    load(memory, state_memory + place.in_state());
    load(step.hidden, state_hidden + place.in_state());
    store(exchange + handed(0, place.row, place.unit), step.hidden);
  }
  team.arrive();
  for (int t = 0; t < steps; t++) {
    if (active) step.fetch(place, t, inputs, mask);
    team.wait();
    columns.multiply(step.z, exchange, t % 2);
    if (active) {
      step.advance(peepholes, memory);
      store(exchange + handed(1 - t % 2, place.row, place.unit), step.hidden);
    }
    team.arrive();
    if (active) step.save(place, t, preactivations, memories, output);
  }
  if (active) {
    store(state_memory + place.in_state(), memory);
    store(state_hidden + place.in_state(), step.hidden);
  }
}

// Four neighbouring blocks each multiply one gate's deltas for all their 64 units, and then swap the shares.
KERNEL void __launch_bounds__(256, 1) backward_persistent(BACKWARD_PARAMETERS, unsigned* counters, T* exchange, float* shares) {
  Place place = place_in_team(steps);
  bool active = owns_units() && place.row < rows;
  Team team = my_team(counters);
  int my_gate = blockIdx.x % 4;
  Columns columns(weights + (long long)my_gate * WIDTH * WIDTH + blockIdx.x / 4 * 64, 16, 1, WIDTH);
  Peepholes peepholes(weights, place.unit);
  Backward step;
  Units from_later = {}, carry = {}, sums[3] = {};
  if (active) step.fetch(place, steps - 1, TAPE);
  for (int t = steps - 1;; t--) {
    if (active) {
      step.retreat(peepholes, from_later, carry, sums);
      EACH(g, 4) store(exchange + handed(g, place.row, place.unit), step.delta[g]);
    }
    team.arrive();
    if (active) EACH(g, 4) store(deltas + place.at(t, 4, g), step.delta[g]);
    if (t == 0) break;
    if (active) step.fetch(place, t - 1, TAPE);
    team.wait();
    Units share[4];
    columns.multiply(share, exchange, my_gate);
    if (active) EACH(group, 4) store(shares + place.in_state(4, my_gate) + (group - my_gate) * 16, share[group]);
    team.arrive();
    team.wait();
    if (active) {
      EACH(g, 4) load(share[g], shares + place.in_state(4, g));
      EACH(i, PACK) from_later[i] = share[0][i] + share[1][i] + share[2][i] + share[3][i];
    }
  }
  if (PEEPHOLES && active) EACH(p, 3) store(peephole_sums + place.in_state(3, p), sums[p]);
}
#endif
