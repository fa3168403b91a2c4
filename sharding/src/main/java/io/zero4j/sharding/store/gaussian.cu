#include "prelude.cuh"

#ifndef T
#define T float
#endif

INLINE unsigned long long splitmix(unsigned long long key, unsigned long long index) {
  unsigned long long z = key + (index + 1) * 0x9e3779b97f4a7c15ULL;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
  return z ^ (z >> 31);
}

KERNEL void gaussian(T* to, long long elements, long long first, long long key, float mean, float deviation) {
  long long at = thread_index();
  if (at >= elements) return;
  const float unit = 1.0f / (1 << 24);
  unsigned long long bits = splitmix(key, (first + at) / 2);
  float radius = deviation * sqrtf(-2 * logf(((bits >> 40) + 1) * unit));
  float half_turns = 2 * ((bits & 0xffffff) * unit);
  to[at] = narrow<T>(mean + radius * ((first + at) % 2 ? sinpif(half_turns) : cospif(half_turns)));
}
