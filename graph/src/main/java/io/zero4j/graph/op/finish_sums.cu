#include "prelude.cuh"

#ifndef T
#define T bf16
#endif

constexpr int WARPS = 16;

struct Job {
  const float* from;
  T* to;
  int slabs, width, add;
};

#define JOB(n) const float* from##n, T* to##n, int slabs##n, int width##n, int add##n
#define CONSIDER(n)                                        \
  if (blockIdx.x >= start) {                               \
    job = Job{from##n, to##n, slabs##n, width##n, add##n}; \
    column = (blockIdx.x - start) * 32 + lane;             \
  }                                                        \
  start += (width##n + 31) / 32;

// Each job in turn has a block for every 32 of its columns. The block's warps share out the slabs.
KERNEL void __launch_bounds__(32 * WARPS)
finish_sums(JOB(0), JOB(1), JOB(2), JOB(3), JOB(4), JOB(5), JOB(6), JOB(7)) {
  __shared__ float of_warp[WARPS][32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, column = 0;
  unsigned start = 0;
  Job job = {};
  CONSIDER(0) CONSIDER(1) CONSIDER(2) CONSIDER(3) CONSIDER(4) CONSIDER(5) CONSIDER(6) CONSIDER(7)

  float sum = 0;
  if (column < job.width) {
#pragma unroll 8
    for (int slab = warp; slab < job.slabs; slab += WARPS) sum += job.from[(long long)slab * job.width + column];
  }
  of_warp[warp][lane] = sum;
  __syncthreads();
  if (warp > 0 || column >= job.width) return;
#pragma unroll
  for (int other = 1; other < WARPS; other++) sum += of_warp[other][lane];
  job.to[column] = narrow<T>(job.add ? sum + widen(job.to[column]) : sum);
}
