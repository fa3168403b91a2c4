// What the kernels that multiply bf16 or FP8 share.
#pragma once
#include "prelude.cuh"

// KernelLaunches.format
#define BF16 0
#define E4M3 1
#define E5M2 2

// Four 8 x 8 matrices of 16-bit elements, from shared memory. Lane i names row i % 8 of matrix i / 8.
template <bool transposed> INLINE void load_matrices(unsigned (&words)[4], const void* row) {
  unsigned address = __cvta_generic_to_shared(row);
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address) : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address) : "memory");
  }
}
