package io.zero4j.models;

import io.zero4j.graph.testing.HostBatch;
import io.zero4j.runtime.DataType;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Runs a language model's pass on the host without an engine. */
final class PlainRun extends HostBatch {
  private final TrainingPass pass;
  private final int length;

  PlainRun(LanguageModel model, DataType type, int batch, int length, boolean recompute) {
    pass = model.pass(arena, type, batch, length, recompute);
    this.length = length;
    start(model.units(), type);
  }

  /** Runs a micro-batch whose gradients add to the earlier ones, and returns its sum of losses. */
  double run(int[] inputs, int[] targets) {
    return run(inputs, targets, 0);
  }

  /** The same for the run's samples from {@code firstSample} on. */
  double run(int[] inputs, int[] targets, long firstSample) {
    describe(inputs, targets, firstSample);
    return lossOf(pass::run);
  }

  double evaluate(int[] inputs, int[] targets) {
    describe(inputs, targets, 0);
    return lossOf(pass::evaluate);
  }

  /** The logits after a position of the latest micro-batch's first sequence. */
  float[] predict(int tokens, int position) {
    return valuesOf(pass.predict(this, tokens, position));
  }

  private void describe(int[] inputs, int[] targets, long firstSample) {
    List<TrainingPass.Sample> samples = new ArrayList<>();
    for (int at = 0; at < inputs.length; at += length) {
      samples.add(
          new TrainingPass.Sample(
              Arrays.copyOfRange(inputs, at, at + length),
              Arrays.copyOfRange(targets, at, at + length)));
    }
    pass.describe(pass.input(), samples, 1, firstSample);
  }
}
