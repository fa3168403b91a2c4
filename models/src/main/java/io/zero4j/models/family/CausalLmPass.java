package io.zero4j.models.family;

import io.zero4j.graph.compile.CompiledModel;
import io.zero4j.graph.compile.ExpertLoad;
import io.zero4j.graph.compile.InputLayout;
import io.zero4j.graph.compile.OpListing;
import io.zero4j.models.TrainingPass;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.program.MicroBatch;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/** A language model's compiled graph, fed with sequences of ids. */
record CausalLmPass(CompiledModel compiled, boolean packed, Optional<ExpertLoad> expertLoad)
    implements TrainingPass {
  @Override
  public Buffer input() {
    return compiled.input();
  }

  @Override
  public void describe(Buffer onHost, List<Sample> samples, long seed, long firstSample) {
    InputLayout layout = compiled.layout();
    write(samples, Sample::inputs, layout.values(CausalLm.IDS, onHost));
    write(samples, Sample::targets, layout.values(CausalLm.LABELS, onHost));
    if (packed) {
      write(samples, Sample::positions, layout.values(CausalLm.POSITIONS, onHost));
    }
    layout.writeKeys(onHost, samples.size(), seed, firstSample);
  }

  private void write(List<Sample> samples, Function<Sample, int[]> part, Buffer to) {
    int batch = compiled.layout().batch();
    int length = Math.toIntExact(to.elements() / batch);
    MemorySegment memory = to.segment();
    for (int row = 0; row < batch; row++) {
      MemorySegment.copy(
          part.apply(samples.get(row)),
          0,
          memory,
          ValueLayout.JAVA_INT,
          (long) row * length * Integer.BYTES,
          length);
    }
  }

  @Override
  public void skipUncounted(int most) {
    compiled.skipUncounted(most);
  }

  @Override
  public void run(MicroBatch batch) {
    compiled.train(batch);
  }

  @Override
  public void evaluate(MicroBatch batch) {
    compiled.evaluate(batch);
  }

  @Override
  public Buffer memory() {
    return compiled.memory();
  }

  @Override
  public List<OpListing.Row> ops() {
    return compiled.ops();
  }
}
