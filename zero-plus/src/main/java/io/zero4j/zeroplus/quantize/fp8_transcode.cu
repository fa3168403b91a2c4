// Eight threads take a block of 64 weights, and blockIdx.y is the shard. Fp8Messages describes the bytes.
#include "prelude.cuh"

#ifndef EXACT
#define EXACT {0, 0}, {128, 256}
#define ENCODES 1
#endif

struct Run { long long first, end; };

INLINE long long exact_between(long long first, long long end) {
  constexpr Run runs[] = {EXACT};
  long long count = 0;
#pragma unroll
  for (int i = 0; i < sizeof(runs) / sizeof(Run); i++) {
    count += max(0LL, min(end, runs[i].end) - max(first, runs[i].first));
  }
  return count;
}

KERNEL void __launch_bounds__(256) fp8_transcode(bf16* weights, unsigned char* messages, int first_shard,
                                                 long long elements, long long low_start, long long bytes) {
  long long at = thread_index() * 8, block = at / 64 * 64;
  if (at >= elements) return;
  long long start = (first_shard + blockIdx.y) * elements;
  unsigned char* message = messages + blockIdx.y * bytes;
  bf16* pack = weights + blockIdx.y * elements + at;
  if (exact_between(start + block, start + block + 1)) {
    // The block's first 64 bytes take the place of its codes.
    int byte = (at - block) * 2;
    long long to = byte < 64 ? block + byte : low_start + exact_between(start, start + block) + byte - 64;
    uint4 *exact = reinterpret_cast<uint4*>(pack), *sent = reinterpret_cast<uint4*>(message + to);
    if (ENCODES) *sent = *exact;
    else *exact = *sent;
    return;
  }
  uint2* codes = reinterpret_cast<uint2*>(message + at);
  unsigned char* exponent = message + elements + at / 64;
  float x[8];
  if (ENCODES) {
    load(x, pack);
    unsigned maximum = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) maximum = max(maximum, magnitude_bits(x[i]));
    float scale = fp8_scale<false>(__reduce_max_sync(0xffu << (threadIdx.x % 32 / 8 * 8), maximum)), f = 1 / scale;
    if (at == block) *exponent = __float_as_uint(scale) >> 23;
    *codes = {to_fp8<false>(x[0] * f, x[1] * f, x[2] * f, x[3] * f), to_fp8<false>(x[4] * f, x[5] * f, x[6] * f, x[7] * f)};
  } else {
    from_e4m3(x, *codes, __uint_as_float((unsigned)*exponent << 23));
    store(pack, x);
  }
}
