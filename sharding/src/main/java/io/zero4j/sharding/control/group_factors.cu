#include "prelude.cuh"

// These mirror the Java types of the same names. Each kernel has a block for each group.
struct FactorRow { float mode, threshold, divisor, norm_of, first_partial, partials, unused[2]; };
struct Outcome { double status, loss, norm, used_scale; };
enum Mode { PLAIN, RENORMALIZE, CLIP, AS_WRITTEN };

KERNEL void group_squares(const FactorRow* rows, const double* partials, float* squares) {
  FactorRow row = rows[blockIdx.x];
  double sum = 0;
  for (int i = threadIdx.x; i < (int)row.partials; i += blockDim.x) sum += partials[(int)row.first_partial + i];
  sum = block_reduce(sum, Sum(), 0.0);
  if (threadIdx.x == 0) squares[blockIdx.x] = sum;
}

KERNEL void find_factors(const FactorRow* rows, const float* squares, const Outcome* outcome, double expected_weight,
                         float* gradient_factor) {
  float step = gradient_factor[0];
  double loss_factor = outcome->used_scale / expected_weight;
  auto mean = [&](int group) { return rows[group].divisor == 0 ? step : 1 / (rows[group].divisor * loss_factor); };
  FactorRow row = rows[blockIdx.x];
  double factor = row.mode == AS_WRITTEN ? 1 : mean(blockIdx.x);
  if (row.mode == RENORMALIZE || row.mode == CLIP) {
    double sum = 0;
    for (int other = threadIdx.x; other < gridDim.x; other += 32) {
      if (rows[other].norm_of == row.norm_of) sum += squares[other] * mean(other) * mean(other);
    }
    double norm = sqrt(warp_reduce(sum, Sum()));
    if (row.mode == RENORMALIZE) factor /= norm == 0 ? 1e-5 : norm;
    else if (norm > row.threshold) factor *= row.threshold / norm;
  }
  if (threadIdx.x == 0) gradient_factor[1 + blockIdx.x] = step == 0 ? 0 : fminf(fmaxf(factor, 1.17549435e-38f), 3.4028234e38f);
}
