package io.zero4j.models;

import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.graph.testing.HostBatch;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Runs a language model's pass on the host without an engine. */
final class PlainRun extends HostBatch {
  private final TrainingPass pass;
  private final int length;
  final Decoding decoding;

  PlainRun(LanguageModel model, DataType type, int batch, int length, boolean recompute) {
    this(model, new CompiledModel.Options(type, batch, recompute), length, false);
  }

  PlainRun(LanguageModel model, CompiledModel.Options options, int length, boolean packed) {
    DataType type = options.type();
    pass = model.pass(arena, options, length, packed);
    Decoding.Plan plan = model.decoding(type, length);
    decoding =
        plan.in(arena.reserve(Category.ACTIVATIONS, DataType.UINT8, plan.bytes()), pass.input());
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

  double run(TrainingPass.Sample row) {
    pass.describe(pass.input(), List.of(row), 1, 0);
    return lossOf(pass::run);
  }

  double evaluate(int[] inputs, int[] targets) {
    describe(inputs, targets, 0);
    return lossOf(pass::evaluate);
  }

  /** The logits after {@code ids}, which are run in pieces of that length. */
  float[] logitsAfter(int[] ids, int piece) {
    float[] logits = {};
    for (int at = 0; at < ids.length; at += piece) {
      logits =
          logitsOf(
              decoding.piece(Arrays.copyOfRange(ids, at, Math.min(ids.length, at + piece)), at));
    }
    return logits;
  }

  float[] logitsOf(Decoding.Piece piece) {
    piece.describe(pass.input());
    return valuesOf(piece.run(this));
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
