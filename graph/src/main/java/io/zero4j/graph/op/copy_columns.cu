#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#endif

KERNEL void __launch_bounds__(256)
copy_columns(const T* from, int from_width, int from_first, T* to, int to_width, int to_first, int count,
             long long elements) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  long long row = at / count, column = at - row * count;
  *reinterpret_cast<Pack<T, PACK>*>(to + row * to_width + to_first + column) =
      *reinterpret_cast<const Pack<T, PACK>*>(from + row * from_width + from_first + column);
}
