#include "prelude.cuh"

#ifndef FROM
#define FROM float
#endif
#ifndef TO
#define TO float
#endif

// These mirror ExactRuns.java.
constexpr int THREADS = 256, BLOCK_ELEMENTS = 1024;
struct Run { long long first_block, in_shard, in_packed, count; };

KERNEL void copy_runs(const Run* runs, int count, const FROM* from, TO* to, int unpack) {
  Run run = row_of_block<Run, &Run::first_block>(runs, count);
  from += unpack ? run.in_packed : run.in_shard;
  to += unpack ? run.in_shard : run.in_packed;
  long long first = (blockIdx.x - run.first_block) * BLOCK_ELEMENTS + threadIdx.x;
#pragma unroll
  for (int i = 0; i < BLOCK_ELEMENTS; i += THREADS) {
    if (first + i < run.count) to[first + i] = narrow<TO>(widen(from[first + i]));
  }
}
