package io.zero4j.graph.testing;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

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
import io.zero4j.sharding.EncodedWeights;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.program.MicroBatch;
import java.lang.foreign.Arena;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.DoubleSupplier;
import java.util.function.ToLongFunction;
import java.util.stream.Collectors;

/** Runs passes on the host without an engine, and holds them to the rules of leases. */
public class HostBatch implements MicroBatch, AutoCloseable {
  protected final MemoryArena arena = new MemoryArena();

  private final Workers workers = new Workers(2);
  private final Map<Parameter, Buffer> weights = new HashMap<>();
  private final Map<Parameter, Buffer> gradients = new HashMap<>();
  private final Set<Parameter> claimed = new HashSet<>();
  private final Buffer factor = arena.reserve(Category.BUFFERS, DataType.FP32, 1);
  private final Buffer tally = arena.reserve(Category.BUFFERS, DataType.FP64, 2);
  private boolean leased;

  /** Takes the memory, once the passes have reserved theirs, and makes the first weights. */
  protected void start(List<Unit> units, DataType type) {
    for (Unit unit : units) {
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
    for (Parameter parameter : weights.keySet()) {
      if (parameter.initializer() instanceof EncodedWeights codes) {
        encode(codes, weights.get(parameter));
      } else {
        setWeights(parameter, firstValues(parameter));
      }
    }
  }

  /** Writes all of a parameter's codes. */
  public static void encode(EncodedWeights codes, Buffer into) {
    float[] values = new float[Math.toIntExact(codes.elements())];
    codes.source().fill(0, values);
    Buffer exact =
        Buffer.wrap(Arena.ofAuto().allocateFrom(ValueLayout.JAVA_FLOAT, values), DataType.FP32);
    try (Workers workers = new Workers(1)) {
      ((HostOp) codes.encode(exact, into.as(DataType.UINT8))).run(workers);
    }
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

  public static float[] firstValues(Parameter parameter) {
    float[] values = new float[(int) parameter.elements()];
    parameter.initializer().fill(0, values);
    return values;
  }

  public static float[] valuesOf(Buffer buffer) {
    float[] values = new float[(int) buffer.elements()];
    buffer.read(0, values, 0, values.length);
    return values;
  }

  public void setWeights(Parameter parameter, float[] values) {
    int padded = (int) parameter.paddedElements();
    weights.get(parameter).write(0, Arrays.copyOf(values, padded), 0, padded);
  }

  /** Runs a pass, whose gradients add to the earlier ones, and returns its sum of losses. */
  public double lossOf(Consumer<MicroBatch> pass) {
    double before = tally.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, 0);
    pass.accept(this);
    assertThat(leased).as("a lease is left open").isFalse();
    return tally.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, 0) - before;
  }

  public double countedLosses() {
    return tally.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, 1);
  }

  /** With its padding. */
  public float[] gradientOf(Parameter parameter) {
    return valuesOf(gradients.get(parameter));
  }

  /**
   * Checks each gradient of this batch against the slope of {@code loss}, which {@code probe}
   * computes.
   */
  public void assertGradientsAreSlopes(
      List<Parameter> parameters, HostBatch probe, DoubleSupplier loss, double rounding) {
    Random random = new Random(1);
    for (Parameter parameter : parameters) {
      float[] first = firstValues(parameter);
      float[] gradient = gradientOf(parameter);
      float[] above = first.clone();
      float[] below = first.clone();
      double predicted = 0;
      for (int i = 0; i < first.length; i++) {
        float nudge = random.nextFloat(-5e-4f, 5e-4f);
        above[i] += nudge;
        below[i] -= nudge;
        predicted += (above[i] - below[i]) * gradient[i];
      }
      probe.setWeights(parameter, above);
      double rise = loss.getAsDouble();
      probe.setWeights(parameter, below);
      rise -= loss.getAsDouble();
      probe.setWeights(parameter, first);
      assertThat(predicted)
          .as(parameter.name())
          .isCloseTo(rise, within(rounding + 2e-3 * Math.abs(rise)));
      assertThat(Arrays.copyOfRange(gradient, first.length, gradient.length))
          .containsExactly(new float[gradient.length - first.length], within(0f));
    }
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
    op.declare(
        (buffer, _) -> {
          if (weights.containsValue(buffer) || gradients.containsValue(buffer)) {
            assertThat(leased).as("a lease is open").isTrue();
          }
        });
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
