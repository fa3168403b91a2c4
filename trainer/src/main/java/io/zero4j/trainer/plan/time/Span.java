package io.zero4j.trainer.plan.time;

/** When an op ran, or is predicted to, in seconds. */
record Span(OpWork work, double start, double end) {
  double seconds() {
    return end - start;
  }
}
