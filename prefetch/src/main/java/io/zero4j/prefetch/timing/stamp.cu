#include "prelude.cuh"

KERNEL void stamp(volatile long long* ring, long long capacity, long long* cursor) {
  long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  ring[(*cursor)++ % capacity] = now | 1;  // 0 means not made yet
}
