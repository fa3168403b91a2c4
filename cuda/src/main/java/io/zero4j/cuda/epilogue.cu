// The parts of a GEMM beside the product, for a shape in which cuBLASLt cannot apply them.
#include "prelude.cuh"

#ifndef ELEMENT
#define ELEMENT bf16
#endif

// The bias and the addend may be null, and the addend may be the result itself.
KERNEL void addends(ELEMENT* result, long long elements, const ELEMENT* bias, const ELEMENT* addend, long long columns) {
  long long at = thread_index();
  if (at >= elements) return;
  float sum = (bias ? widen(bias[at % columns]) : 0.0f) + (addend ? widen(addend[at]) : 0.0f);
  result[at] = narrow<ELEMENT>(sum);
}

KERNEL void rectify(ELEMENT* result, long long elements) {
  long long at = thread_index();
  if (at < elements && widen(result[at]) < 0) result[at] = narrow<ELEMENT>(0);
}
