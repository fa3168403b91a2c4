// A thread takes one pair of one position.
#include "prelude.cuh"

#ifndef SPEEDS
#define SPEEDS 1.0f, 0.01f
#endif

__device__ const float speeds[] = {SPEEDS};
constexpr int PAIRS = sizeof(speeds) / sizeof(float);

KERNEL void rotary_angles(float* table, long long angles, float magnitude) {
  if (thread_index() >= angles) return;
  long long position = thread_index() / PAIRS;
  int pair = thread_index() % PAIRS;
  double angle = speeds[pair] * (float)position;
  table[2 * position * PAIRS + pair] = (float)cos(angle) * magnitude;
  table[(2 * position + 1) * PAIRS + pair] = (float)sin(angle) * magnitude;
}
