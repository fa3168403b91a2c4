package io.zero4j.models;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.HostOp;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.program.MicroBatch;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;
import java.util.stream.Collectors;

/** Runs a model's pass on the host without an engine, and holds it to the rules of leases. */
final class PlainRun implements MicroBatch, AutoCloseable {
  private final Workers workers = new Workers(2);
  private final MemoryArena arena = new MemoryArena();
  private final Map<Parameter, Buffer> weights = new HashMap<>();
  private final Map<Parameter, Buffer> gradients = new HashMap<>();
  private final Set<Parameter> claimed = new HashSet<>();
  private final Buffer factor = arena.reserve(Category.BUFFERS, DataType.FP32, 1);
  private final Buffer tally = arena.reserve(Category.BUFFERS, DataType.FP64, 2);
  private final TrainingPass pass;
  private final int length;
  private boolean leased;

  PlainRun(LanguageModel model, DataType type, int batch, int length, boolean recompute) {
    pass = model.pass(arena, type, batch, length, recompute);
    this.length = length;
    for (Unit unit : model.units()) {
      layOut(unit, type, weights);
      layOut(unit, type, gradients);
    }
    try (CpuDevice device = new CpuDevice(1)) {
      arena.commit(device);
    }
    // Whatever is read before it is written now shows as NaN.
    arena.whole(Placement.DEVICE).orElseThrow().segment().fill((byte) -1);
    tally.segment().fill((byte) 0);
    factor.write(0, new float[] {1}, 0, 1);
    model.parameters().forEach(parameter -> setWeights(parameter, firstValues(parameter)));
  }

  /** As the engine does: each group's parameters in turn, each aligned. */
  private void layOut(Unit unit, DataType type, Map<Parameter, Buffer> places) {
    ToLongFunction<Parameter> room =
        each -> Sizes.roundUp(each.paddedElements(), Segment.ALIGNMENT_ELEMENTS);
    for (List<Parameter> group :
        unit.parameters().stream().collect(Collectors.groupingBy(Parameter::group)).values()) {
      Buffer whole = arena.reserve(Category.PARAMETERS, type, group.stream().mapToLong(room).sum());
      long at = 0;
      for (Parameter parameter : group) {
        places.put(parameter, whole.slice(at, parameter.paddedElements()));
        at += room.applyAsLong(parameter);
      }
    }
  }

  static float[] firstValues(Parameter parameter) {
    float[] values = new float[(int) parameter.elements()];
    parameter.initializer().fill(0, values);
    return values;
  }

  void setWeights(Parameter parameter, float[] values) {
    int padded = (int) parameter.paddedElements();
    weights.get(parameter).write(0, Arrays.copyOf(values, padded), 0, padded);
  }

  /** Runs a micro-batch whose gradients add to the earlier ones, and returns its sum of losses. */
  double run(int[] inputs, int[] targets) {
    return run(inputs, targets, 0);
  }

  /** The same for the run's samples from {@code firstSample} on. */
  double run(int[] inputs, int[] targets, long firstSample) {
    return lossOf(inputs, targets, firstSample, pass::run);
  }

  double evaluate(int[] inputs, int[] targets) {
    return lossOf(inputs, targets, 0, pass::evaluate);
  }

  /** The logits after a position of the latest micro-batch's first sequence. */
  float[] predict(int tokens, int position) {
    Buffer logits = pass.predict(this, tokens, position);
    float[] values = new float[(int) logits.elements()];
    logits.read(0, values, 0, values.length);
    return values;
  }

  private double lossOf(int[] inputs, int[] targets, long firstSample, Consumer<MicroBatch> body) {
    List<TrainingPass.Sample> samples = new ArrayList<>();
    for (int at = 0; at < inputs.length; at += length) {
      samples.add(
          new TrainingPass.Sample(
              Arrays.copyOfRange(inputs, at, at + length),
              Arrays.copyOfRange(targets, at, at + length)));
    }
    pass.describe(pass.input(), samples, 1, firstSample);
    double before = tally.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, 0);
    body.accept(this);
    return tally.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, 0) - before;
  }

  double countedTokens() {
    return tally.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, 1);
  }

  /** With its padding. */
  float[] gradientOf(Parameter parameter) {
    float[] values = new float[(int) parameter.paddedElements()];
    gradients.get(parameter).read(0, values, 0, values.length);
    return values;
  }

  @Override
  public Lease forward(Unit unit) {
    return lease(unit, true, false);
  }

  @Override
  public Lease backward(Unit unit) {
    return lease(unit, true, true);
  }

  @Override
  public Lease gradients(Unit unit) {
    return lease(unit, false, true);
  }

  private Lease lease(Unit unit, boolean hasWeights, boolean hasGradients) {
    assertThat(leased).as("another lease is open").isFalse();
    leased = true;
    return new Lease() {
      @Override
      public Buffer weights(Parameter parameter) {
        assertThat(hasWeights && unit.parameters().contains(parameter)).isTrue();
        return weights.get(parameter);
      }

      @Override
      public Gradient gradient(Parameter parameter) {
        assertThat(hasGradients && !parameter.isFrozen() && unit.parameters().contains(parameter))
            .isTrue();
        return new Gradient(gradients.get(parameter), !claimed.add(parameter));
      }

      @Override
      public void close() {
        leased = false;
      }
    };
  }

  @Override
  public void launch(Op op) {
    assertThat(leased).as("a lease is open").isTrue();
    ((HostOp) op).run(workers);
  }

  @Override
  public Buffer lossFactor() {
    return factor;
  }

  @Override
  public Buffer tally() {
    return tally;
  }

  @Override
  public void close() {
    arena.close();
    workers.close();
  }
}
