package io.zero4j.benchmarks.peers;

import java.io.IOException;
import java.nio.file.Path;
import java.util.OptionalDouble;

/** zero4j's side of a row. */
interface OurRuns {
  /**
   * What a step does.
   *
   * @param description such as "124,439,808 parameters, 8 x 1024 tokens on each of 1 rank(s)"
   * @param unit what {@code perStep} counts
   * @param flops of a step, where they are known
   */
  record Workload(String description, String unit, double perStep, OptionalDouble flops) {}

  Workload workload();

  /** What tells the peer's script the model. */
  String modelConfig();

  Timing ours() throws IOException, InterruptedException;

  Timing baseline(Path launcher) throws IOException, InterruptedException;
}
