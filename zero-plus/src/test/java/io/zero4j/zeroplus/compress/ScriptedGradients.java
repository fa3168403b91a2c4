package io.zero4j.zeroplus.compress;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.host.CounterRng;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.testing.PlainComponents;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import io.zero4j.zeroplus.ZeroPlusExchange;
import io.zero4j.zeroplus.ZeroPlusSettings;
import java.nio.FloatBuffer;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Optional;
import java.util.SplittableRandom;
import java.util.function.BiFunction;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/**
 * Trains by SGD at rate 1 on gradients that depend on nothing but step, rank and micro-batch, so
 * that the weights show what the all-reduce delivered.
 */
final class ScriptedGradients {
  /** What a rank's micro-batch gives a parameter, before the loss scale. */
  interface Script {
    double[] gradient(Parameter parameter, int step, int rank, int microBatch);
  }

  static final Script NOISE =
      (parameter, step, rank, microBatch) -> {
        SplittableRandom random =
            new SplittableRandom(
                CounterRng.key(100L * step + 10L * microBatch + rank, parameter.name()));
        return IntStream.range(0, (int) parameter.elements())
            .mapToDouble(_ -> random.nextGaussian())
            .toArray();
      };

  final List<Parameter> parameters;
  final Trial trial;
  private final List<Unit> units;
  private Script script = NOISE;
  private int microBatches = 1;

  ScriptedGradients(
      GradientCompression compression,
      int stage,
      int ranks,
      int shardGroup,
      Parameter... parameters) {
    this.parameters = List.of(parameters);
    // Parameters whose names start alike up to a dot share a unit, as do those with no dot.
    units =
        this.parameters.stream()
            .collect(
                Collectors.groupingBy(
                    each -> "unit " + each.name().replaceAll("[^.]*$", ""),
                    LinkedHashMap::new,
                    Collectors.toList()))
            .entrySet()
            .stream()
            .map(each -> Unit.of(each.getKey(), each.getValue()))
            .toList();
    ZeroPlusSettings settings =
        new ZeroPlusSettings(
            shardGroup,
            256,
            ZeroPlusSettings.Weights.PLAIN,
            Optional.empty(),
            Optional.of(compression));
    ComponentFactory componentFactory =
        new PlainComponents() {
          @Override
          public Layout.Cut cut(int world) {
            return settings.cut(false);
          }

          @Override
          public Exchange exchange(Wiring wiring) {
            return ZeroPlusExchange.of(wiring, settings);
          }
        };
    trial =
        new Trial(new Toy(units), stage, ranks)
            .componentFactory(_ -> componentFactory)
            .optimizer(new Sgd(0, 0, false), new LearningRateSchedule.Constant(1), 0);
  }

  static Parameter tensor(String name, long... shape) {
    return Parameter.of(name, Initializer.constant(0), shape);
  }

  static GradientCompression lowRank(int rank, int startStep) {
    return new GradientCompression(new GradientCompression.LowRank(rank), startStep);
  }

  static GradientCompression sparse(double density, int startStep) {
    return new GradientCompression(new GradientCompression.Sparse(density), startStep);
  }

  ScriptedGradients script(Script value) {
    script = value;
    return this;
  }

  /** How many the loop runs, whatever the engine expects. */
  ScriptedGradients microBatches(int value) {
    microBatches = value;
    return this;
  }

  /** The weights after each step, end to end. They must be the same bits on every rank. */
  List<float[]> run(int steps) {
    return run(
        (engine, rank) ->
            IntStream.range(0, steps).mapToObj(step -> step(engine, step, rank)).toList());
  }

  List<float[]> run(BiFunction<Engine, Integer, List<float[]>> body) {
    List<List<float[]>> all = trial.onEngines(body);
    for (List<float[]> other : all) {
      assertThat(other.toArray()).isEqualTo(all.getFirst().toArray());
    }
    return all.getFirst();
  }

  /**
   * The weights after it. Its divisor is 1, since one micro-batch of one rank has all the weight.
   */
  float[] step(Engine engine, int step, int rank) {
    for (int index = 0; index < microBatches; index++) {
      for (Unit unit : units.reversed()) {
        backward(engine, unit, step, rank, index);
      }
      engine.endMicroBatch(rank + index == 0 ? 1 : 0, 0);
    }
    engine.step();
    FloatBuffer weights =
        FloatBuffer.allocate((int) parameters.stream().mapToLong(Parameter::elements).sum());
    parameters.forEach(
        parameter -> engine.readWeights(parameter, (_, values) -> weights.put(values)));
    return weights.array();
  }

  private void backward(Engine engine, Unit unit, int step, int rank, int microBatch) {
    double scale = engine.lossScale();
    try (Lease lease = engine.backward(unit)) {
      for (Parameter parameter : unit.parameters()) {
        Lease.Gradient into = lease.gradient(parameter);
        float[] values = Toy.values(into.buffer());
        double[] gradient = script.gradient(parameter, step, rank, microBatch);
        for (int i = 0; i < values.length; i++) {
          values[i] = (into.add() ? values[i] : 0) + (float) (scale * gradient[i]);
        }
        into.buffer().write(0, values, 0, values.length);
      }
    }
  }

  /** The gradients that a step, counted from 0, was given. */
  static double[] delivered(List<float[]> weights, int step) {
    return IntStream.range(0, weights.get(step).length)
        .mapToDouble(i -> (step == 0 ? 0.0 : weights.get(step - 1)[i]) - weights.get(step)[i])
        .toArray();
  }

  /**
   * The exact sum over {@code count} ranks from {@code first} on, with the parameters end to end.
   */
  double[] sum(int step, int first, int count) {
    double[] sum = new double[(int) parameters.stream().mapToLong(Parameter::elements).sum()];
    for (int rank = first; rank < first + count; rank++) {
      for (int index = 0; index < microBatches; index++) {
        int at = 0;
        for (Parameter parameter : parameters) {
          for (double value : script.gradient(parameter, step, rank, index)) {
            sum[at++] += value;
          }
        }
      }
    }
    return sum;
  }
}
