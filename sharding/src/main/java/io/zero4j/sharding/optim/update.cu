#include "prelude.cuh"

#ifndef RULE
#define RULE Adam
#define MOMENTS 2
#define MASTER float
#endif
#ifndef GRADIENT
#define GRADIENT bf16
#define MOMENT float
#define WEIGHT bf16
#define WIDTH 4
#endif
#ifndef VALUE
#define VALUE float
#endif

// Each rule's fields are the coefficients of the Java class of that name, in order.

struct Adam {
  float coupled_decay, shrink, pull1, pull2, step_size, floor;
  INLINE void apply(float gradient, float& weight, float& first, float& second, float&) const {
    gradient += coupled_decay * weight;
    first += pull1 * (gradient - first);
    second += pull2 * (gradient * gradient - second);
    weight -= shrink * weight + step_size * first / (sqrtf(second) + floor);
  }
};

struct Sgd {
  float decay, keep, intake, gradient_step, velocity_step;
  INLINE void apply(float gradient, float& weight, float& first, float&, float&) const {
    gradient += decay * weight;
    first = keep * first + intake * gradient;
    weight -= gradient_step * gradient + velocity_step * first;
  }
};

struct Lion {
  float shrink, pull1, pull2, lr;
  INLINE void apply(float gradient, float& weight, float& first, float&, float&) const {
    float gap = gradient - first, blend = first + pull1 * gap;
    weight -= shrink * weight + lr * ((blend > 0) - (blend < 0));
    first += pull2 * gap;
  }
};

struct Adagrad {
  float decay, start, lr, floor;
  INLINE void apply(float gradient, float& weight, float& first, float&, float&) const {
    gradient += decay * weight;
    first += start + gradient * gradient;
    weight -= lr * gradient / (sqrtf(first) + floor);
  }
};

enum Nd4jKind { SGD, NESTEROVS, ADAGRAD, RMSPROP, ADADELTA, ADAM, ADAMAX, NADAM, AMSGRAD };

template <Nd4jKind KIND> struct Nd4jRule {
  float bound, l1, l2, decay, lr, beta1, beta2, epsilon;

  INLINE void apply(float gradient, float& weight, float& first, float& second, float& third) const {
    gradient = fmaxf(-bound, fminf(bound, gradient)) + (l1 * ((weight > 0) - (weight < 0)) + l2 * weight);
    weight -= updater(gradient, first, second, third) + decay * weight;
  }

  INLINE float updater(float gradient, float& first, float& second, float& third) const {
    if constexpr (KIND == SGD) {
      return lr * gradient;
    } else if constexpr (KIND == NESTEROVS) {
      float kept = beta1 * first;
      first = kept - lr * gradient;
      return beta2 * (kept - (1 + beta1) * first);
    } else if constexpr (KIND == ADAGRAD || KIND == RMSPROP) {
      first = KIND == ADAGRAD ? first + gradient * gradient : beta1 * first + (1 - beta1) * gradient * gradient;
      return lr * gradient / (sqrtf(first) + epsilon);
    } else if constexpr (KIND == ADADELTA) {
      first = beta1 * first + (1 - beta1) * gradient * gradient;
      float step = gradient * sqrtf(second + epsilon) / sqrtf(first + epsilon);
      second = beta1 * second + (1 - beta1) * step * step;
      return lr * step;
    } else if constexpr (KIND == ADAMAX) {
      first = beta1 * first + (1 - beta1) * gradient;
      second = fmaxf(beta2 * second, fabsf(gradient)) + 1e-32f;
      return lr * first / second;
    } else {
      first = beta1 * first + (1 - beta1) * gradient;
      second = beta2 * second + (1 - beta2) * gradient * gradient;
      if (KIND == AMSGRAD) third = fmaxf(third, second);
      float direction = KIND == NADAM ? beta1 * first + (1 - beta1) * gradient : first;
      return lr * direction / (sqrtf(KIND == AMSGRAD ? third : second) + epsilon);
    }
  }
};

// StochasticRounding: 32 bits for each of N elements from an index that is a multiple of N.
template <int N> struct Noise {
  unsigned bits[N];

  INLINE void count(const float* update, unsigned long long key, long long index) {
    unsigned long long of_update = counted_bits(key, (unsigned)*update);
#pragma unroll
    for (int i = 0; i < N; i += 2) {
      unsigned long long pair = counted_bits(of_update, (index >> 1) + i / 2);
      bits[i] = N == 1 && index & 1 ? pair >> 32 : pair;
      if (i + 1 < N) bits[i + 1] = pair >> 32;
    }
  }

  INLINE unsigned of(int quantity, int i) const {
    return (quantity == 0 ? bits[i] : (bits[i] >> 16) + (quantity - 1) * bits[i]) & 0xffff;
  }
};

// Quantity 0 is the masters, and the moments follow. Values for bf16 are left as they were rounded.

template <int N, class E> INLINE void load_state(float (&to)[N], const E* from, long long at, int) { load(to, from + at); }

template <int N> INLINE void store_state(float* to, long long at, float (&from)[N], int, const Noise<N>&) {
  store(to + at, from);
}

template <int N> INLINE void store_state(bf16* to, long long at, float (&from)[N], int quantity, const Noise<N>& noise) {
  Pack<bf16, N> pack;
#pragma unroll
  for (int i = 0; i < N; i++) {
    unsigned bits = __float_as_uint(from[i]) + (from[i] == from[i] ? noise.of(quantity, i) : 0);
    from[i] = __uint_as_float(bits & 0xffff0000u);
    pack.at[i].bits = bits >> 16;
  }
  *reinterpret_cast<Pack<bf16, N>*>(to + at) = pack;
}

// QuantizedMoment: a block is 17 words, and half a warp has one.

template <int N> INLINE void load_state(float (&to)[N], const unsigned char* blocks, long long at, int quantity) {
  static_assert(N == 4, "a thread has one word of a block");
  const unsigned* block = reinterpret_cast<const unsigned*>(blocks) + (at >> 6) * 17;
  int levels = quantity == 1 ? 127 : 255, base = max(0, (int)(block[0] >> 20) - levels);
  unsigned codes = block[1 + (at & 63) / 4];
#pragma unroll
  for (int i = 0; i < 4; i++) {
    unsigned code = codes >> 8 * i, level = code & levels, sign = quantity == 1 ? (code & 128) << 24 : 0;
    to[i] = __uint_as_float(level ? (base + level) << 20 | sign : 0);
  }
}

INLINE void store_state(unsigned char* blocks, long long at, float (&from)[4], int quantity, const Noise<4>& noise) {
  unsigned* block = reinterpret_cast<unsigned*>(blocks) + (at >> 6) * 17;
  int rounded[4], largest = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    rounded[i] = (__float_as_uint(fminf(fabsf(from[i]), 1.7014118346e38f)) + (noise.of(quantity, i) << 4)) >> 20;
    largest = max(largest, rounded[i]);
  }
#pragma unroll
  for (int distance = 8; distance > 0; distance /= 2) {
    largest = max(largest, __shfl_xor_sync(0xffffu << (threadIdx.x & 16), largest, distance));
  }
  int base = max(0, largest - (quantity == 1 ? 127 : 255));
  unsigned codes = 0;
#pragma unroll
  for (int i = 0; i < 4; i++) {
    unsigned level = max(rounded[i] - base, quantity != 1 && from[i] > 0 ? 1 : 0);
    codes |= (quantity == 1 && from[i] < 0 && level ? level | 128 : level) << 8 * i;
  }
  block[1 + (at & 63) / 4] = codes;
  if ((at & 63) == 0) block[0] = largest << 20;
}

// SplitMasters: a master is its weight plus this.
struct Remainder { short bits; };

template <class E> constexpr bool IS_ROUNDED = sizeof(E) < 4;
template <> constexpr bool IS_ROUNDED<Remainder> = false;

template <int N, class E, class W> INLINE void load_masters(float (&to)[N], const E* masters, const W*, long long at) {
  load(to, masters + at);
}

template <int N> INLINE void load_masters(float (&to)[N], const Remainder* remainders, const bf16* weights, long long at) {
  Pack<Remainder, N> low = *reinterpret_cast<const Pack<Remainder, N>*>(remainders + at);
  load(to, weights + at);
#pragma unroll
  for (int i = 0; i < N; i++) to[i] = __int_as_float(__float_as_int(to[i]) + low.at[i].bits);
}

template <int N, class E, class W> INLINE void store_masters(E* masters, W* weights, long long at, float (&from)[N], const Noise<N>& noise) {
  store_state(masters, at, from, 0, noise);
  if (weights) store(weights + at, from);
}

template <int N> INLINE void store_masters(Remainder* remainders, bf16* weights, long long at, float (&from)[N], const Noise<N>&) {
  Pack<bf16, N> high;
  Pack<Remainder, N> low;
#pragma unroll
  for (int i = 0; i < N; i++) {
    unsigned bits = from[i] == from[i] ? __float_as_uint(from[i]) : 0x7fc00000;
    high.at[i].bits = (bits + 0x8000) >> 16;
    low.at[i].bits = bits;
  }
  *reinterpret_cast<Pack<bf16, N>*>(weights + at) = high;
  *reinterpret_cast<Pack<Remainder, N>*>(remainders + at) = low;
}

KERNEL void move_masters(bf16* weights, Remainder* remainders, VALUE* values, long long elements, int splits) {
  long long at = thread_index();
  if (at >= elements) return;
  float master[1];
  if (splits) {
    load(master, values + at);
    store_masters(remainders, weights, at, master, {});
  } else {
    load_masters(master, remainders, weights, at);
    store(values + at, master);
  }
}

KERNEL void update(const float* __restrict__ gradient_factor, const RULE* __restrict__ coefficients,
                   const GRADIENT* __restrict__ gradients, MASTER* __restrict__ masters,
                   MOMENT* __restrict__ firsts, MOMENT* __restrict__ seconds, MOMENT* __restrict__ thirds,
                   WEIGHT* __restrict__ weights, long long elements, const float* __restrict__ number,
                   unsigned long long key, long long first_index) {
  long long at = thread_index() * WIDTH;
  float factor = *gradient_factor;
  if (at >= elements || factor == 0) return;
  float gradient[WIDTH], weight[WIDTH], first[WIDTH] = {}, second[WIDTH] = {}, third[WIDTH] = {};
  load(gradient, gradients + at);
  load_masters(weight, masters, weights, at);
  if (MOMENTS > 0) load_state(first, firsts, at, 1);
  if (MOMENTS > 1) load_state(second, seconds, at, 2);
  if (MOMENTS > 2) load_state(third, thirds, at, 3);
  Noise<WIDTH> noise;
  if (IS_ROUNDED<MASTER> || IS_ROUNDED<MOMENT>) noise.count(number, key, first_index + at);
  RULE rule = *coefficients;
#pragma unroll
  for (int i = 0; i < WIDTH; i++) rule.apply(factor * gradient[i], weight[i], first[i], second[i], third[i]);
  store_masters(masters, weights, at, weight, noise);
  if (MOMENTS > 0) store_state(firsts, at, first, 1, noise);
  if (MOMENTS > 1) store_state(seconds, at, second, 2, noise);
  if (MOMENTS > 2) store_state(thirds, at, third, 3, noise);
}

KERNEL void muon_momentum(const float* __restrict__ gradient_factor, float decay, const GRADIENT* __restrict__ gradients,
                          MOMENT* __restrict__ momenta, WEIGHT* __restrict__ directions, long long elements,
                          const float* __restrict__ number, unsigned long long key, long long first_index) {
  long long at = thread_index() * WIDTH;
  float factor = *gradient_factor;
  if (at >= elements || factor == 0) return;
  float value[WIDTH], momentum[WIDTH];
  load(value, gradients + at);
  load_state(momentum, momenta, at, 1);
  Noise<WIDTH> noise;
  if (sizeof(MOMENT) < 4) noise.count(number, key, first_index + at);
#pragma unroll
  for (int i = 0; i < WIDTH; i++) {
    float gradient = factor * value[i];
    momentum[i] += (1 - decay) * (gradient - momentum[i]);
    value[i] = gradient + decay * (momentum[i] - gradient);
  }
  store_state(momenta, at, momentum, 1, noise);
  if (directions) store(directions + at, value);
}

KERNEL void recode(unsigned char* blocks, long long elements, int is_signed, float* values, int skipped, long long count,
                   int encodes) {
  long long at = thread_index() * 4;
  if (at >= elements) return;
  float pack[4];
  load_state(pack, (const unsigned char*)blocks, at, is_signed ? 1 : 2);
  for (int i = 0; i < 4; i++) {
    long long index = at + i - skipped;
    if (index < 0 || index >= count) continue;
    if (encodes) pack[i] = values[index];
    else values[index] = pack[i];
  }
  const unsigned half = 0x80000000u;  // as the noise of any moment
  if (encodes) store_state(blocks, at, pack, is_signed ? 1 : 2, Noise<4>{{half, half, half, half}});
}

KERNEL void count_addition(long long* additions) { ++*additions; }

KERNEL void add_gradients(const GRADIENT* __restrict__ from, bf16* __restrict__ sums, long long elements,
                          const unsigned long long* __restrict__ additions) {
  long long at = thread_index() * WIDTH;
  if (at >= elements) return;
  float term[WIDTH], sum[WIDTH];
  load(term, from + at);
  load(sum, sums + at);
  Noise<WIDTH> noise;
#pragma unroll
  for (int i = 0; i < WIDTH; i++) {
    noise.bits[i] = counted_bits(*additions << 32 | __float_as_uint(term[i]), at + i) >> 48;
    sum[i] += term[i];
  }
  store_state(sums, at, sum, 0, noise);
}
