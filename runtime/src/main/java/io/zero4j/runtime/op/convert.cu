#include "prelude.cuh"

#ifndef FROM
#define FROM bf16
#define TO float
#define WIDTH 8
#endif

KERNEL void convert(const FROM* from, TO* to, long long elements, int add) {
  long long at = thread_index() * WIDTH;
  if (at >= elements) return;
  float values[WIDTH];
  load(values, from + at);
  if (add) {
    float earlier[WIDTH];
    load(earlier, to + at);
    for (int i = 0; i < WIDTH; i++) values[i] += earlier[i];
  }
  store(to + at, values);
}
