#include "prelude.cuh"

// This mirrors CarryError.java.
struct Carry { double factor, loss_factor, steps; };

KERNEL void carry(const float* gradient_factor, const float* loss_factor, int reset_steps, Carry* state) {
  Carry last = *state;
  bool keeps = *gradient_factor != 0 && last.steps + 1 < reset_steps;
  double growth = last.loss_factor == 0 ? 1 : *loss_factor / last.loss_factor;
  *state = {keeps ? growth : 0, *loss_factor, keeps ? last.steps + 1 : 0};
}
