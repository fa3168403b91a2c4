#include "prelude.cuh"

KERNEL void add_to_tally(const float* amount, double* tally) { *tally += *amount; }
