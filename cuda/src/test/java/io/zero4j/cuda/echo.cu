// Writes its arguments out, by way of shared memory beyond the first 48 KB.
#include "prelude.cuh"

KERNEL void echo(double* seen, int a, long long b, float c, double d, const float* absent) {
  extern __shared__ double shared[];
  volatile double* far = shared + 7000;
  far[0] = a;
  far[1] = b;
  far[2] = c;
  far[3] = d;
  far[4] = absent == nullptr;
  for (int i = 0; i < 5; i++) seen[i] = far[i];
}
