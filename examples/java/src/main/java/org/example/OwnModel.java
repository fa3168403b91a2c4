package org.example;

import io.zero4j.engine.Zero;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.Unit;
import java.util.List;
import java.util.Random;

/** Trains a model that is written in plain Java, through the engine's own API: y = a * x, twice. */
public final class OwnModel {
  private static final int WIDTH = 256;

  private OwnModel() {}

  public static void main(String[] arguments) {
    System.out.printf("last loss: %.4f%n", train());
  }

  /** Trains, and returns the last loss. */
  public static double train() {
    List<Unit> layers = List.of(layer("first"), layer("second"));
    ZeroConfig config = ZeroConfig.builder().stage(3).optimizer("AdamW", 0.05).build();
    double[] loss = new double[1];
    Zero.spawn(
        2,
        rank -> {
          Random data = new Random(rank.index());
          try (Engine engine = Zero.engine(layers, config, rank)) {
            for (int step = 0; step < 100; step++) {
              engine.endMicroBatch(WIDTH, pass(engine, layers, data));
              StepResult result = engine.step();
              if (rank.index() == 0) {
                loss[0] = result.loss();
              }
            }
          }
        });
    return loss[0];
  }

  private static Unit layer(String name) {
    return Unit.of(name, List.of(Parameter.of(name + ".a", Initializer.constant(1), WIDTH)));
  }

  /** Learns to triple its input, and returns the summed squared error. */
  private static double pass(Engine engine, List<Unit> layers, Random data) {
    float[][] x = new float[layers.size() + 1][WIDTH];
    for (int i = 0; i < WIDTH; i++) {
      x[0][i] = (float) data.nextGaussian();
    }
    for (int depth = 0; depth < layers.size(); depth++) {
      try (Lease lease = engine.forward(layers.get(depth))) {
        x[depth + 1] =
            times(x[depth], read(lease.weights(layers.get(depth).parameters().getFirst())));
      }
    }
    double loss = 0;
    float[] delta = new float[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
      float error = x[layers.size()][i] - 3 * x[0][i];
      loss += error * error;
      delta[i] = (float) (2 * error * engine.lossScale());
    }
    for (int depth = layers.size() - 1; depth >= 0; depth--) {
      Parameter a = layers.get(depth).parameters().getFirst();
      try (Lease lease = engine.backward(layers.get(depth))) {
        write(lease.gradient(a), times(delta, x[depth]));
        delta = times(delta, read(lease.weights(a)));
      }
    }
    return loss;
  }

  private static float[] read(Buffer buffer) {
    float[] values = new float[WIDTH];
    buffer.read(0, values, 0, WIDTH);
    return values;
  }

  private static void write(Lease.Gradient gradient, float[] values) {
    if (gradient.add()) {
      float[] earlier = read(gradient.buffer());
      for (int i = 0; i < WIDTH; i++) {
        values[i] += earlier[i];
      }
    }
    gradient.buffer().write(0, values, 0, WIDTH);
  }

  private static float[] times(float[] left, float[] right) {
    float[] product = new float[WIDTH];
    for (int i = 0; i < WIDTH; i++) {
      product[i] = left[i] * right[i];
    }
    return product;
  }
}
