// Moves whole steps of each sequence, as its mask says.
#include "prelude.cuh"

#ifndef T
#define T bf16
#define PACK 8
#endif

enum { REVERSED, LAST, TO_LAST };

// A thread for each sequence notes where each step of the result comes from, or -1.
KERNEL void __launch_bounds__(256) find_steps(const T* mask, int* sources, int sequences, int steps, int move) {
  long long sequence = thread_index();
  if (sequence >= sequences) return;
  auto counts = [&](int t) { return !mask || widen(mask[sequence * steps + t]) != 0; };
  int last = steps - 1;
  while (last > 0 && !counts(last)) last--;
  if (move == LAST) sources[sequence] = last;
  for (int t = 0; t < steps && move != LAST; t++) {
    int& source = sources[sequence * steps + t];
    if (move == TO_LAST || !counts(t)) {
      source = move == TO_LAST && t == last ? 0 : -1;
    } else {
      source = last--;
      while (last > 0 && !counts(last)) last--;
    }
  }
}

KERNEL void __launch_bounds__(256) copy_steps(const T* from, const int* sources, T* to, long long elements, int width,
                                              int from_steps, int to_steps) {
  long long at = thread_index() * PACK;
  if (at >= elements) return;
  long long row = at / width;
  float values[PACK] = {};
  if (sources[row] >= 0) load(values, from + (row / to_steps * from_steps + sources[row]) * width + at % width);
  store(to + at, values);
}
