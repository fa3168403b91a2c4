package io.zero4j.sharding.testing;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.ExternalAccess;
import io.zero4j.runtime.op.HostOp;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.stream.IntStream;

/**
 * A chain of layers over one number. Each adds a projection of all its weights and squashes, so a
 * stale, shifted or missing weight anywhere, in either pass, changes every gradient. Gradient
 * contributions are declared ops, which a caller's loop runs on the spot.
 */
public final class Toy {
  /**
   * A micro-batch of {@code weight} equal rows, which passes through the units numbered in {@code
   * path}.
   */
  public record Sample(double x, double weight, List<Integer> path) {
    public Sample weighing(double other) {
      return new Sample(x, other, path);
    }

    public Sample through(Integer... other) {
      return new Sample(x, weight, List.of(other));
    }
  }

  /** An op whose body is a lambda. */
  public record Work(String name, List<Buffer> reads, List<Buffer> writes, Runnable body)
      implements HostOp {
    @Override
    public void declare(Accesses accesses) {
      new ExternalAccess(name, reads, writes).declare(accesses);
    }

    @Override
    public void run(Workers workers) {
      body.run();
    }
  }

  private static final int X = 0;
  private static final int WEIGHT = 1;
  private static final int DELTA = 2;
  private static final int HIDDEN = 3;
  private static final int STATE = 64;

  private final List<Unit> units;
  private final List<Integer> path;

  public Toy(List<Unit> units) {
    this(units, IntStream.range(0, units.size()).boxed().toList());
  }

  public Toy(List<Unit> units, List<Integer> path) {
    this.units = units;
    this.path = path;
  }

  /** A unit for each size, with a weight of that size and a small bias. */
  public static Toy chain(long... sizes) {
    return new Toy(
        IntStream.range(0, sizes.length)
            .mapToObj(i -> unit("u" + i, parameter("w" + i, sizes[i]), parameter("b" + i, 3)))
            .toList());
  }

  /** Eight units, of which the first is used again at the end, and one is partly frozen. */
  public static Toy tied() {
    List<Unit> units = new ArrayList<>(chain(300, 200, 257, 100, 400, 64, 129, 310).units);
    units.set(0, units.getFirst().withBackwardUses(2));
    units.set(3, unit("u3", parameter("w3", 100), parameter("f3", 70).frozen()));
    return new Toy(units, List.of(0, 1, 2, 3, 4, 5, 6, 7, 0));
  }

  public static Parameter parameter(String name, long size) {
    return Parameter.of(name, Initializer.normal(0.3f, 1, name), size);
  }

  public static Unit unit(String name, Parameter... parameters) {
    return Unit.of(name, List.of(parameters));
  }

  public List<Unit> units() {
    return units;
  }

  public List<Parameter> parameters() {
    return units.stream().flatMap(unit -> unit.parameters().stream()).toList();
  }

  /** Sample number {@code index} of a fixed sequence. */
  public Sample sample(int index) {
    return new Sample(Math.sin(index * 1.7 + 0.3), 1 + index % 3, path);
  }

  /** What element {@code i} of a parameter is multiplied by. */
  static double feature(Parameter parameter, int i, double x) {
    return Math.cos(0.37 * i + 2 * x + parameter.name().hashCode() % 7)
        / Math.sqrt(4.0 * parameter.elements());
  }

  static double target(double x) {
    return 0.5 - x * x;
  }

  /** Runs a sample in a caller's own loop, and ends the micro-batch. */
  public void run(Engine engine, Sample sample) {
    Buffer state = Buffer.wrap(MemorySegment.ofArray(new double[STATE]), DataType.FP64);
    Buffer tally = Buffer.wrap(MemorySegment.ofArray(new double[2]), DataType.FP64);
    Buffer factor =
        Buffer.wrap(MemorySegment.ofArray(new float[] {(float) engine.lossScale()}), DataType.FP32);
    set(state, X, sample.x());
    set(state, WEIGHT, sample.weight());
    pass(
        sample.path(),
        state,
        factor,
        tally,
        engine::forward,
        engine::backward,
        work -> work.body().run());
    engine.endMicroBatch(sample.weight(), get(tally, 0));
  }

  /**
   * The model as a fixed program, over whatever samples {@code feed} then gives for a micro-batch's
   * number.
   */
  public Program program(MemoryArena arena, IntFunction<Sample> feed) {
    Buffer pinned = arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.FP64, 2);
    Buffer ahead = arena.reserve(Category.BUFFERS, DataType.FP64, 2);
    Buffer state = arena.reserve(Category.ACTIVATIONS, DataType.FP64, STATE);
    return new Program() {
      @Override
      public void load(int index, Lanes lanes) {
        Sample sample = feed.apply(index);
        lanes.awaitOnHost(pinned);
        set(pinned, X, sample.x());
        set(pinned, WEIGHT, sample.weight());
        lanes.issue(Lane.COPY_IN, new Copy(pinned, ahead));
        lanes.issue(Lane.COMPUTE, new Copy(ahead, state.slice(0, 2)));
      }

      @Override
      public void run(MicroBatch batch) {
        pass(
            path,
            state,
            batch.lossFactor(),
            batch.tally(),
            batch::forward,
            batch::backward,
            batch::launch);
      }
    };
  }

  private void pass(
      List<Integer> route,
      Buffer state,
      Buffer factor,
      Buffer tally,
      Function<Unit, Lease> forward,
      Function<Unit, Lease> backward,
      Consumer<Work> launch) {
    for (int depth = 0; depth < route.size(); depth++) {
      Unit unit = units.get(route.get(depth));
      int at = HIDDEN + depth;
      try (Lease lease = forward.apply(unit)) {
        List<Buffer> weights = unit.parameters().stream().map(lease::weights).toList();
        launch.accept(
            new Work(
                "forward",
                weights,
                List.of(state),
                () -> set(state, at + 1, output(unit, weights, state, at))));
      }
    }
    launch.accept(
        new Work(
            "loss",
            List.of(factor),
            List.of(state, tally),
            () -> {
              double error = get(state, HIDDEN + route.size()) - target(get(state, X));
              set(tally, 0, get(tally, 0) + get(state, WEIGHT) * error * error / 2);
              set(tally, 1, get(tally, 1) + get(state, WEIGHT));
              set(state, DELTA, get(state, WEIGHT) * error * values(factor)[0]);
            }));
    for (int depth = route.size() - 1; depth >= 0; depth--) {
      Unit unit = units.get(route.get(depth));
      int at = HIDDEN + depth;
      try (Lease lease = backward.apply(unit)) {
        List<Buffer> weights = unit.parameters().stream().map(lease::weights).toList();
        launch.accept(
            new Work(
                "backward",
                weights,
                List.of(state),
                () ->
                    set(
                        state,
                        DELTA,
                        get(state, DELTA) * (1 - Math.pow(output(unit, weights, state, at), 2)))));
        unit.parameters().stream()
            .filter(each -> !each.isFrozen())
            .forEach(each -> launch.accept(gradient(each, lease.gradient(each), state)));
      }
    }
  }

  private static double output(Unit unit, List<Buffer> weights, Buffer state, int at) {
    double x = get(state, X);
    double sum = get(state, at);
    for (int index = 0; index < weights.size(); index++) {
      float[] values = values(weights.get(index));
      for (int i = 0; i < values.length; i++) {
        sum += values[i] * feature(unit.parameters().get(index), i, x);
      }
    }
    return Math.tanh(sum);
  }

  private static Work gradient(Parameter parameter, Lease.Gradient into, Buffer state) {
    return new Work(
        "gradient",
        List.of(state),
        List.of(into.buffer()),
        () -> {
          float[] values = values(into.buffer());
          double x = get(state, X);
          double delta = get(state, DELTA);
          for (int i = 0; i < values.length; i++) {
            values[i] = (into.add() ? values[i] : 0) + (float) (delta * feature(parameter, i, x));
          }
          into.buffer().write(0, values, 0, values.length);
        });
  }

  public static float[] values(Buffer buffer) {
    float[] values = new float[(int) buffer.elements()];
    buffer.read(0, values, 0, values.length);
    return values;
  }

  private static double get(Buffer buffer, int index) {
    return buffer.segment().getAtIndex(ValueLayout.JAVA_DOUBLE, index);
  }

  private static void set(Buffer buffer, int index, double value) {
    buffer.segment().setAtIndex(ValueLayout.JAVA_DOUBLE, index, value);
  }
}
