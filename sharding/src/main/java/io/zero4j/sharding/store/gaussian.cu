#include "prelude.cuh"

#ifndef T
#define T float
#endif

KERNEL void gaussian(T* to, long long elements, long long first, long long key, float mean, float deviation) {
  long long at = thread_index();
  if (at >= elements) return;
  const float unit = 1.0f / (1 << 24);
  unsigned long long bits = counted_bits(key, (first + at) / 2);
  float radius = deviation * sqrtf(-2 * logf(((bits >> 40) + 1) * unit));
  float half_turns = 2 * ((bits & 0xffffff) * unit);
  to[at] = narrow<T>(mean + radius * ((first + at) % 2 ? sinpif(half_turns) : cospif(half_turns)));
}
