// The start of a GEMM whose bias or addend cuBLASLt cannot add. Either may be null, and
// the addend may be the result itself.
#include "prelude.cuh"

#ifndef ELEMENT
#define ELEMENT bf16
#endif

KERNEL void addends(ELEMENT* result, const ELEMENT* bias, const ELEMENT* addend, long long elements,
                    long long columns) {
  long long at = thread_index();
  if (at >= elements) return;
  float sum = (bias ? widen(bias[at % columns]) : 0.0f) + (addend ? widen(addend[at]) : 0.0f);
  result[at] = narrow<ELEMENT>(sum);
}
