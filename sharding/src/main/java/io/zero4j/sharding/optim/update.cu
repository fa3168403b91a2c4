#include "prelude.cuh"

#ifndef RULE
#define RULE Adam
#define MOMENTS 2
#define GRADIENT bf16
#define WEIGHT bf16
#define WIDTH 4
#endif

// Each rule's fields are the coefficients of the Java class of that name, in order.

struct Adam {
  float coupled_decay, shrink, pull1, pull2, step_size, floor;
  INLINE void apply(float gradient, float& weight, float& first, float& second) const {
    gradient += coupled_decay * weight;
    first += pull1 * (gradient - first);
    second += pull2 * (gradient * gradient - second);
    weight -= shrink * weight + step_size * first / (sqrtf(second) + floor);
  }
};

struct Sgd {
  float decay, keep, intake, gradient_step, velocity_step;
  INLINE void apply(float gradient, float& weight, float& first, float&) const {
    gradient += decay * weight;
    first = keep * first + intake * gradient;
    weight -= gradient_step * gradient + velocity_step * first;
  }
};

struct Lion {
  float shrink, pull1, pull2, rate;
  INLINE void apply(float gradient, float& weight, float& first, float&) const {
    float gap = gradient - first, blend = first + pull1 * gap;
    weight -= shrink * weight + rate * ((blend > 0) - (blend < 0));
    first += pull2 * gap;
  }
};

struct Adagrad {
  float decay, start, rate, floor;
  INLINE void apply(float gradient, float& weight, float& first, float&) const {
    gradient += decay * weight;
    first += start + gradient * gradient;
    weight -= rate * gradient / (sqrtf(first) + floor);
  }
};

KERNEL void update(const float* __restrict__ verdict, const RULE* __restrict__ coefficients,
                   const GRADIENT* __restrict__ gradients, float* __restrict__ masters,
                   float* __restrict__ firsts, float* __restrict__ seconds,
                   WEIGHT* __restrict__ weights, long long elements) {
  long long at = thread_index() * WIDTH;
  float factor = *verdict;
  if (at >= elements || factor == 0) return;
  float gradient[WIDTH], weight[WIDTH], first[WIDTH] = {}, second[WIDTH] = {};
  load(gradient, gradients + at);
  load(weight, masters + at);
  if (MOMENTS > 0) load(first, firsts + at);
  if (MOMENTS > 1) load(second, seconds + at);
  RULE rule = *coefficients;
#pragma unroll
  for (int i = 0; i < WIDTH; i++) rule.apply(factor * gradient[i], weight[i], first[i], second[i]);
  store(masters + at, weight);
  if (MOMENTS > 0) store(firsts + at, first);
  if (MOMENTS > 1) store(seconds + at, second);
  if (weights) store(weights + at, weight);
}
