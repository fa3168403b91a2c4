package io.zero4j.graph;

import io.zero4j.graph.compile.Collator;
import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.graph.compile.InputLayout;
import io.zero4j.graph.testing.HostBatch;
import io.zero4j.graph.testing.RandomGraphs;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import java.util.List;
import java.util.TreeMap;
import java.util.stream.LongStream;

/** A model on one micro-batch of random examples, without an engine. */
final class GraphRun extends HostBatch {
  private static final int BATCH = 3;

  final CompiledModel compiled;

  GraphRun(Model model, boolean recompute) {
    this(model, model.loss(), recompute);
  }

  /** With a rewritten loss. */
  GraphRun(Model model, Dag loss, boolean recompute) {
    CompiledModel.Options options = new CompiledModel.Options(DataType.FP32, BATCH, recompute);
    compiled = new CompiledModel(loss, List.of(), model.units(), options, arena);
    start(model.units().all(), DataType.FP32);
    InputLayout layout = compiled.layout();
    Collator collator = new Collator(layout, model.loss(), DataType.FP32);
    collator.write(
        collator.read(
            RandomGraphs.examples(new TreeMap<>(layout.shapes())), LongStream.range(0, BATCH)),
        compiled.input());
    layout.writeKeys(compiled.input(), BATCH, 1, 0);
  }

  long activationBytes() {
    return arena.footprint().deviceBytes(Category.ACTIVATIONS);
  }

  double train() {
    return lossOf(compiled::train);
  }
}
