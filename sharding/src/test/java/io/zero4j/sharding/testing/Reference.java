package io.zero4j.sharding.testing;

import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.optim.Adagrad;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.HostRule;
import io.zero4j.sharding.optim.Lion;
import io.zero4j.sharding.optim.Muon;
import io.zero4j.sharding.optim.Nd4jRule;
import io.zero4j.sharding.optim.Sgd;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;

/**
 * Trains a {@link Toy} unsharded, in fp64, by the optimizers' textbook formulas. It shares no code
 * with the engine.
 */
public final class Reference {
  private final Toy toy;
  private final ShardingSettings settings;
  private final Map<Parameter, double[]> weights = new LinkedHashMap<>();
  private final Map<Parameter, double[][]> moments = new HashMap<>();
  private final List<Double> losses = new ArrayList<>();
  private final List<Double> norms = new ArrayList<>();
  private final List<Double> firstWeights;

  public Reference(Toy toy, ShardingSettings settings) {
    this.toy = toy;
    this.settings = settings;
    for (Parameter parameter : toy.parameters()) {
      float[] values = new float[(int) parameter.elements()];
      parameter.initializer().fill(0, values);
      weights.put(
          parameter, IntStream.range(0, values.length).mapToDouble(i -> values[i]).toArray());
      moments.put(parameter, new double[2][values.length]);
    }
    firstWeights = history().weights();
  }

  public History history() {
    return new History(
        losses, norms, weights.values().stream().flatMapToDouble(Arrays::stream).boxed().toList());
  }

  List<Double> firstWeights() {
    return firstWeights;
  }

  /** One step on the samples of all ranks. */
  public void step(List<Toy.Sample> samples) {
    double total = samples.stream().mapToDouble(Toy.Sample::weight).sum();
    Map<Parameter, double[]> gradients = new HashMap<>();
    toy.parameters().stream()
        .filter(each -> !each.isFrozen())
        .forEach(each -> gradients.put(each, new double[(int) each.elements()]));
    losses.add(
        samples.stream()
            .mapToDouble(sample -> backward(sample, sample.weight() / total, gradients))
            .sum());
    double norm =
        Math.sqrt(
            gradients.values().stream()
                .flatMapToDouble(Arrays::stream)
                .map(each -> each * each)
                .sum());
    norms.add(norm);
    double clip = settings.clipNorm() > 0 ? Math.min(1, settings.clipNorm() / (norm + 1e-6)) : 1;
    gradients.forEach(
        (parameter, gradient) -> {
          ParameterGroup group = parameter.group().orElseThrow();
          double learningRate =
              settings.optimizer().learningRate().at(losses.size()) * group.rateFactor();
          double decay = group.weightDecay().orElse(settings.optimizer().weightDecay());
          double[] values = weights.get(parameter);
          if (settings.optimizer().muon().isPresent() && isBlockMatrix(parameter)) {
            Muon muon = settings.optimizer().muon().get();
            double[] update = muonUpdate(muon, parameter, gradient, clip);
            Arrays.setAll(
                values,
                i ->
                    values[i] - learningRate * muon.rateFactor() * (update[i] + decay * values[i]));
            return;
          }
          Arrays.setAll(
              values,
              i ->
                  values[i]
                      - learningRate
                          * direction(
                              clip * gradient[i], decay * values[i], moments.get(parameter), i));
        });
  }

  private boolean isBlockMatrix(Parameter parameter) {
    return parameter.shape().size() == 2
        && toy.units().stream()
            .anyMatch(unit -> unit.isBlock() && unit.parameters().contains(parameter));
  }

  private double[] muonUpdate(Muon muon, Parameter matrix, double[] gradient, double clip) {
    double beta = muon.momentum();
    double[] momentum = moments.get(matrix)[0];
    double[] x = new double[gradient.length];
    Arrays.setAll(momentum, i -> beta * momentum[i] + (1 - beta) * clip * gradient[i]);
    Arrays.setAll(x, i -> beta * momentum[i] + (1 - beta) * clip * gradient[i]);
    double norm = Math.sqrt(Arrays.stream(x).map(each -> each * each).sum());
    Arrays.setAll(x, i -> x[i] / norm);
    int columns = matrix.shape().getLast().intValue();
    for (int step = 0; step < 5; step++) {
      double[] cubic = gramTimes(x, x, columns);
      double[] quintic = gramTimes(x, cubic, columns);
      Arrays.setAll(x, i -> 3.4445 * x[i] - 4.7750 * cubic[i] + 2.0315 * quintic[i]);
    }
    double scale = Math.sqrt(Math.max(1, (double) matrix.shape().getFirst() / columns));
    return Arrays.stream(x).map(each -> scale * each).toArray();
  }

  /** {@code X X^T Y}. */
  private static double[] gramTimes(double[] x, double[] y, int columns) {
    double[] result = new double[x.length];
    for (int row = 0; row < x.length; row += columns) {
      for (int other = 0; other < x.length; other += columns) {
        double dot = 0;
        for (int i = 0; i < columns; i++) {
          dot += x[row + i] * x[other + i];
        }
        for (int i = 0; i < columns; i++) {
          result[row + i] += dot * y[other + i];
        }
      }
    }
    return result;
  }

  private double backward(Toy.Sample sample, double share, Map<Parameter, double[]> gradients) {
    double[] hidden = new double[sample.path().size() + 1];
    for (int depth = 0; depth < sample.path().size(); depth++) {
      double sum = hidden[depth];
      for (Parameter parameter : toy.units().get(sample.path().get(depth)).parameters()) {
        double[] values = weights.get(parameter);
        sum +=
            IntStream.range(0, values.length)
                .mapToDouble(i -> values[i] * Toy.feature(parameter, i, sample.x()))
                .sum();
      }
      hidden[depth + 1] = Math.tanh(sum);
    }
    double error = hidden[hidden.length - 1] - Toy.target(sample.x());
    double delta = share * error;
    for (int depth = sample.path().size() - 1; depth >= 0; depth--) {
      delta *= 1 - hidden[depth + 1] * hidden[depth + 1];
      for (Parameter parameter : toy.units().get(sample.path().get(depth)).parameters()) {
        double[] gradient = gradients.getOrDefault(parameter, new double[0]);
        for (int i = 0; i < gradient.length; i++) {
          gradient[i] += delta * Toy.feature(parameter, i, sample.x());
        }
      }
    }
    return share * error * error / 2;
  }

  private double direction(double gradient, double decay, double[][] state, int i) {
    int t = losses.size();
    double decayed = gradient + decay;
    return switch (settings.optimizer().rule()) {
      case HostRule _, Nd4jRule _ -> throw new IllegalArgumentException("DL4J is their reference");
      case Adam adam -> {
        double g = adam.decoupled() ? gradient : decayed;
        state[0][i] = adam.momentum().at(t) * state[0][i] + (1 - adam.momentum().at(t)) * g;
        state[1][i] = adam.beta2() * state[1][i] + (1 - adam.beta2()) * g * g;
        double m =
            state[0][i] / (adam.biasCorrection() ? 1 - Math.pow(adam.momentum().at(t), t) : 1);
        double v = state[1][i] / (adam.biasCorrection() ? 1 - Math.pow(adam.beta2(), t) : 1);
        yield m / (Math.sqrt(v) + adam.epsilon()) + (adam.decoupled() ? decay : 0);
      }
      case Sgd sgd -> {
        state[0][i] =
            t == 1 || sgd.momentum() == 0
                ? decayed
                : sgd.momentum() * state[0][i] + (1 - sgd.dampening()) * decayed;
        yield sgd.nesterov() ? decayed + sgd.momentum() * state[0][i] : state[0][i];
      }
      case Lion lion -> {
        double sign = Math.signum(lion.beta1() * state[0][i] + (1 - lion.beta1()) * gradient);
        state[0][i] = lion.beta2() * state[0][i] + (1 - lion.beta2()) * gradient;
        yield sign + decay;
      }
      case Adagrad adagrad -> {
        state[0][i] += decayed * decayed;
        yield decayed
            / (Math.sqrt(adagrad.initialSum() + state[0][i]) + adagrad.epsilon())
            / (1 + (t - 1) * adagrad.rateDecay());
      }
    };
  }
}
