package io.zero4j.graph.compile;

/** Whether the blocks' linear layers run in FP8, and when their weights are cast. */
public enum Fp8Mode {
  OFF,
  /** For each GEMM, which takes no lasting memory. */
  CAST_AT_USE,
  /** Once a step, into a lasting copy. */
  CACHED_WEIGHTS
}
