#include "prelude.cuh"

// BlockQuantizer.java describes the format. Every operation on values is rounded by itself, never fused, so
// that these kernels and their Java bodies give the same bits.
#ifndef BLOCK
#define BLOCK 256
#endif
#ifndef PLAIN
#define PLAIN bf16
#define ALIGNED 1
#endif
#ifndef FROM_BITS
#define FROM_BITS 8
#define TERMS 1
#endif
#ifndef ADD
#define ADD 0
#endif
#ifndef COLUMNS
#define COLUMNS 1
#endif
#ifndef TO_BITS
#define TO_BITS 4
#endif
#ifndef FEEDBACK
#define FEEDBACK 0
#endif

// A warp holds a tile of 1024 elements in four rounds. In each round a lane has 8 neighbours, so
// the warp's accesses are contiguous, and all four loads are in flight together.
constexpr int WIDTH = 8, ROUNDS = 4, ROUND = 32 * WIDTH;
typedef float Tile[ROUNDS][WIDTH];

// Adding this rounds a small number to a whole one, and leaves it in the low bits.
constexpr float MAGIC = 12582912.0f;
constexpr unsigned MAGIC_BITS = 0x4b400000u, INFINITY_BITS = 0x7f800000u, NAN_BITS = 0x7fc00000u;
constexpr unsigned SMALLEST_BITS = 0x03800000u;

INLINE long long tile_start() { return thread_index() / 32 * (ROUNDS * ROUND); }
INLINE long long position(int round) { return tile_start() + round * ROUND + threadIdx.x % 32 * WIDTH; }
INLINE long long pad(long long bytes) { return (bytes + 15) & ~15LL; }
template <int BITS> INLINE long long code_bytes(long long elements) { return pad((elements * BITS + 7) >> 3); }
template <int BITS> INLINE long long message_bytes(long long elements) {
  return code_bytes<BITS>(elements) + pad((elements + BLOCK - 1) / BLOCK * 4);
}

// The codes of a lane's 8 elements.
template <int BITS> using Codes = Pack<unsigned, BITS / 4>;

INLINE void load_plain(Tile& values, const PLAIN* from, long long elements) {
#if ALIGNED
  Raw<PLAIN, WIDTH> raw[ROUNDS] = {};
#pragma unroll
  for (int r = 0; r < ROUNDS; r++)
    if (position(r) < elements) raw[r].fetch(from + position(r));
#endif
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
#if ALIGNED
      values[r][i] = raw[r][i];
#else
      values[r][i] = position(r) + i < elements ? widen(from[position(r) + i]) : 0.0f;
#endif
    }
  }
}

// Spelt out, because the compiler breaks some stores of a Pack into one for each element.
INLINE void store_words(void* to, const unsigned (&words)[4]) {
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};"
               :: "l"(__cvta_generic_to_global(to)), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3])
               : "memory");
}

// Stores a lane's 16-bit elements, which start at `at`.
template <class E> INLINE void store_round(E* to, long long at, const float (&values)[WIDTH], long long elements) {
  unsigned words[4];
#pragma unroll
  for (int i = 0; i < 4; i++) words[i] = narrow<E>(values[2 * i]).bits | (unsigned)narrow<E>(values[2 * i + 1]).bits << 16;
  if (at < elements) store_words(to + at, words);
}

// In fp32 they take two stores. Neighbouring lanes swap halves, so that each store fills whole
// sectors of 32 bytes: first the even lane's elements, then the odd one's. Whole warps call this.
INLINE void store_round(float* to, long long at, const float (&values)[WIDTH], long long elements) {
  int odd = threadIdx.x % 2;
  unsigned of_even[4], of_odd[4];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    float swapped = __shfl_xor_sync(~0u, odd ? values[i] : values[i + 4], 1);
    of_even[i] = __float_as_uint(odd ? swapped : values[i]);
    of_odd[i] = __float_as_uint(odd ? values[i + 4] : swapped);
  }
  long long pair = at - odd * WIDTH;
  if (pair < elements) store_words(to + pair + 4 * odd, of_even);
  if (pair + WIDTH < elements) store_words(to + pair + WIDTH + 4 * odd, of_odd);
}

INLINE void store_plain(PLAIN* to, const Tile& values, long long elements) {
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
#if ALIGNED
    store_round(to, position(r), values[r], elements);
#else
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
      if (position(r) + i < elements) to[position(r) + i] = narrow<PLAIN>(values[r][i]);
#endif
  }
}

// Adds the values of a message.
template <int BITS> INLINE void decode(Tile& sums, const unsigned char* message, long long elements) {
  constexpr int PER_WORD = 32 / BITS;
  constexpr unsigned SIGNS = BITS == 8 ? 0x80808080u : 0x88888888u;
  const float* all_scales = reinterpret_cast<const float*>(message + code_bytes<BITS>(elements));
  Codes<BITS> codes[ROUNDS] = {};
  float scales[ROUNDS] = {};
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    unsigned long long at = position(r);
    if (position(r) < elements) {
      codes[r] = reinterpret_cast<const Codes<BITS>*>(message)[at / WIDTH];
      scales[r] = all_scales[at / BLOCK];
    }
  }
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
      unsigned raised = codes[r].at[i / PER_WORD] ^ SIGNS;
      unsigned bits = BITS == 8 ? __byte_perm(raised, MAGIC_BITS, 0x7650 + i % 4) : MAGIC_BITS | (raised >> (4 * i) & 15);
      float code = __fadd_rn(__uint_as_float(bits), -(MAGIC + (1 << (BITS - 1))));
      sums[r][i] = __fadd_rn(sums[r][i], __fmul_rn(code, scales[r]));
    }
  }
}

// The bits of the largest magnitude in each round's block. As bits, NaN is larger than infinity.
INLINE void find_peaks(unsigned (&peaks)[ROUNDS], const Tile& values) {
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    unsigned peak = 0;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) peak = max(peak, __float_as_uint(values[r][i]) << 1);
#if __CUDA_ARCH__ >= 800 && BLOCK >= 256
    peak = __reduce_max_sync(~0u, peak);
#else
    constexpr int LANES = BLOCK < ROUND ? BLOCK / WIDTH : 32;
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) peak = max(peak, __shfl_xor_sync(~0u, peak, distance));
#endif
    peaks[r] = peak >> 1;
  }
#pragma unroll
  for (int distance = 1; distance * ROUND < BLOCK; distance *= 2) {
#pragma unroll
    for (int r = 0; r < ROUNDS; r++) peaks[r] = max(peaks[r], peaks[r ^ distance]);
  }
}

// Writes a message, and leaves in `values` what it lost. Whole warps call this.
template <int BITS> INLINE void encode(unsigned char* message, Tile& values, long long elements) {
  constexpr int PER_WORD = 32 / BITS;
  constexpr unsigned MASK = (1u << BITS) - 1;
  constexpr float LARGEST = (1 << (BITS - 1)) - 1;
  float* all_scales = reinterpret_cast<float*>(message + code_bytes<BITS>(elements));
  unsigned peaks[ROUNDS];
  find_peaks(peaks, values);
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
    bool usable = peaks[r] >= SMALLEST_BITS && peaks[r] < INFINITY_BITS;
    float peak = usable ? __uint_as_float(peaks[r]) : 1.0f;
    float inverse = __fdiv_rn(LARGEST, peak);
    float scale = usable ? __fmul_rn(peak, 1 / LARGEST) : __uint_as_float(peaks[r] < SMALLEST_BITS ? 0 : NAN_BITS);
    Codes<BITS> codes = {};
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
      float rounded = __fadd_rn(__fmul_rn(values[r][i], inverse), MAGIC);
      codes.at[i / PER_WORD] |= (__float_as_uint(rounded) & MASK) << (i % PER_WORD * BITS);
      values[r][i] = __fadd_rn(values[r][i], -__fmul_rn(__fadd_rn(rounded, -MAGIC), scale));
    }
    if (!usable) codes = Codes<BITS>{};
    unsigned long long at = position(r);
    if (position(r) < elements) {
      reinterpret_cast<Codes<BITS>*>(message)[at / WIDTH] = codes;
      if (at % BLOCK == 0) all_scales[at / BLOCK] = scale;
    }
  }
}

// Writes message number `index`, with error feedback as in ErrorFeedback.java.
INLINE void send(Tile& values, long long elements, unsigned char* messages, long long index,
                 unsigned char* all_errors, const double* carry, float beta) {
#if FEEDBACK
  unsigned char* errors = all_errors + index * message_bytes<8>(elements);
  float factor = carry ? (float)*carry : 1.0f;
  Tile earlier = {};
  if (factor != 0) decode<8>(earlier, errors, elements);
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
      earlier[r][i] = __fmul_rn(earlier[r][i], factor);
      values[r][i] = __fadd_rn(values[r][i], earlier[r][i]);
    }
  }
#endif
  encode<TO_BITS>(messages + index * message_bytes<TO_BITS>(elements), values, elements);
#if FEEDBACK
#pragma unroll
  for (int r = 0; r < ROUNDS; r++) {
#pragma unroll
    for (int i = 0; i < WIDTH; i++)
      earlier[r][i] = __fadd_rn(__fmul_rn(beta, earlier[r][i]), __fmul_rn(1 - beta, values[r][i]));
  }
  __syncwarp();  // every lane has read the scale that one of them now replaces
  encode<8>(errors, earlier, elements);
#endif
}

// Adds the terms of slice blockIdx.y, which lie gridDim.y messages apart.
INLINE void receive(Tile& sums, const unsigned char* messages, long long elements) {
#pragma unroll 2
  for (int term = 0; term < TERMS; term++) {
    long long index = (long long)term * gridDim.y + blockIdx.y;
    decode<FROM_BITS>(sums, messages + index * message_bytes<FROM_BITS>(elements), elements);
  }
}

KERNEL void quantize(const PLAIN* from, long long elements, unsigned char* to,
                     unsigned char* errors, const double* carry, float beta) {
  if (tile_start() >= elements) return;
  Tile values;
  load_plain(values, from + blockIdx.y * elements, elements);
  int index = blockIdx.y % COLUMNS * (gridDim.y / COLUMNS) + blockIdx.y / COLUMNS;
  send(values, elements, to, index, errors, carry, beta);
}

KERNEL void requantize(const unsigned char* from, long long elements, unsigned char* to,
                       unsigned char* errors, const double* carry, float beta) {
  if (tile_start() >= elements) return;
  Tile sums = {};
  receive(sums, from, elements);
  send(sums, elements, to, blockIdx.y, errors, carry, beta);
}

KERNEL void dequantize(const unsigned char* from, long long elements, PLAIN* to) {
  if (tile_start() >= elements) return;
  to += blockIdx.y * elements;
  Tile sums = {};
  if (ADD) load_plain(sums, to, elements);
  receive(sums, from, elements);
  store_plain(to, sums, elements);
}
