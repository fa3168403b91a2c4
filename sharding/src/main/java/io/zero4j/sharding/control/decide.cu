#include "prelude.cuh"

// These mirror the Java records of the same names.
struct Figures { double squares, loss, weight, order; };
struct Outcome { double status, loss, norm, used_scale, scale, patience, calm; };
enum Status { APPLIED, OVERFLOWED, OVERFLOWED_AT_LOWEST_SCALE, NOTHING_COUNTED, OUT_OF_STEP };

KERNEL void summarize(const Figures* from_host, double order, const double* partials, long long count,
                      double* tally, Figures* figures) {
  double squares = 0;
#pragma unroll 8
  for (long long i = threadIdx.x; i < count; i += blockDim.x) squares += partials[i];
  squares = block_reduce(squares, Sum(), 0.0);
  if (threadIdx.x > 0) return;
  *figures = {from_host->squares + squares, from_host->loss + tally[0], from_host->weight + tally[1],
              from_host->order + order};
  tally[0] = tally[1] = 0;
}

KERNEL void decide(const Figures* figures, int ranks, int replicas, double clip_norm, double expected_weight,
                   int window, int hysteresis, int consecutive, double minimum, Outcome* outcome,
                   float* gradient_factor, float* loss_factor) {
  double squares = 0, loss = 0, weight = 0, strays = 0;
  for (int rank = threadIdx.x; rank < ranks; rank += blockDim.x) {
    squares += figures[rank].squares;
    loss += figures[rank].loss;
    weight += figures[rank].weight;
    strays += figures[rank].order != figures[0].order;
  }
  squares = block_reduce(squares, Sum(), 0.0);
  loss = block_reduce(loss, Sum(), 0.0);
  weight = block_reduce(weight, Sum(), 0.0);
  strays = block_reduce(strays, Sum(), 0.0);
  if (threadIdx.x > 0) return;

  double divisor = *loss_factor * weight, norm = sqrt(squares / replicas) / divisor;
  double clip = clip_norm > 0 ? fmax(1.0, (norm + 1e-6) / clip_norm) : 1;
  Outcome next = *outcome;
  bool in_step = strays == 0 && next.status != OUT_OF_STEP;
  Status status = !in_step ? OUT_OF_STEP : weight == 0 ? NOTHING_COUNTED : isfinite(norm) ? APPLIED : OVERFLOWED;
  next.used_scale = next.scale;
  if (window > 0 && status == OVERFLOWED) {
    next.calm = 0;
    if (next.patience > 1) next.patience--;
    else if (next.scale <= minimum) status = OVERFLOWED_AT_LOWEST_SCALE;
    else next.scale = fmax(next.scale / 2, minimum);
  } else if (window > 0 && status == APPLIED) {
    bool grows = next.calm > 0 && (long long)next.calm % window == 0;
    if (grows) next.scale *= 2;
    if (grows || consecutive) next.patience = hysteresis;
    next.calm++;
  }
  next.status = status;
  next.loss = loss / weight;
  next.norm = norm;
  *outcome = next;
  *gradient_factor = status == APPLIED ? 1 / (divisor * clip) : 0;
  *loss_factor = next.scale / expected_weight;
}

KERNEL void choose_coefficients(const Outcome* outcome, const float* candidates, float* chosen, long long count) {
  const float* from = outcome->status == APPLIED ? candidates : candidates + count;
  for (long long i = threadIdx.x; i < count; i += blockDim.x) chosen[i] = from[i];
}

KERNEL void publish_outcome(const Outcome* outcome, Outcome* on_host, long long* nanos) {
  long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  *on_host = *outcome;
  *nanos = now;
}
