package io.zero4j.graph.testing;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Dataset;
import io.zero4j.graph.Example;
import io.zero4j.graph.Layers;
import io.zero4j.graph.Lora;
import io.zero4j.graph.Model;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.rewrite.Rewrites;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import java.util.ArrayList;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;

/**
 * Seeded models of every kind of layer, with values that fan out, frozen layers and shared weights.
 */
public final class RandomGraphs {
  private static final int LENGTH = 5;
  private static final int WIDTH = 16;
  private static final int CLASSES = 11;

  private final SplittableRandom random;
  private final Layers net;
  private final Parameter shared;
  private final List<Value> values = new ArrayList<>();
  private final Set<Value> unused = new LinkedHashSet<>();
  private int names;

  private RandomGraphs(long seed) {
    random = new SplittableRandom(seed);
    net = Layers.of(seed, RandomGraphs::withoutZeros);
    shared = net.matrix("shared", WIDTH, WIDTH);
  }

  public static Model model(long seed) {
    return model(seed, Rewrites::standard);
  }

  public static Model model(long seed, UnaryOperator<Dag> rewrites) {
    return new RandomGraphs(seed).describe(rewrites);
  }

  /** An adapter's B starts at zero, which would hide the gradient of its A. */
  public static Parameter withoutZeros(Parameter fresh) {
    return fresh.name().contains("lora_B")
        ? fresh.startingFrom(Initializer.normal(0.3f, 1, fresh.name()))
        : fresh;
  }

  /** Endless examples for all of a layout's inputs. */
  public static Dataset examples(Map<String, Shape> inputs) {
    return Dataset.of(
        Integer.MAX_VALUE,
        index -> {
          SplittableRandom random = new SplittableRandom(index);
          Example example = null;
          for (Map.Entry<String, Shape> input : inputs.entrySet()) {
            Shape shape = input.getValue();
            String name = input.getKey();
            if (shape.kind() == Shape.Kind.NUMBERS) {
              float[] numbers = new float[(int) shape.elements()];
              IntStream.range(0, numbers.length)
                  .forEach(i -> numbers[i] = (float) random.nextGaussian());
              example = example == null ? Example.of(name, numbers) : example.with(name, numbers);
            } else {
              int[] ids =
                  random
                      .ints(
                          shape.elements(),
                          shape.kind() == Shape.Kind.IDS ? 0 : -1,
                          shape.classes())
                      .toArray();
              example = example == null ? Example.of(name, ids) : example.with(name, ids);
            }
          }
          return example;
        });
  }

  private Model describe(UnaryOperator<Dag> rewrites) {
    Parameter table = maybeFrozen(net).table("table", CLASSES, WIDTH);
    add(net.embedding(net.ids("ids", CLASSES, LENGTH), table));
    add(net.linear("first", net.input("numbers", LENGTH, WIDTH), shared));
    for (int block = random.nextInt(1, 5); block > 0; block--) {
      Layers scope = random.nextInt(5) == 0 ? net : net.block("block" + block);
      for (int layer = random.nextInt(1, 6); layer > 0; layer--) {
        add(layer(maybeFrozen(scope.in("layer" + names++))));
      }
    }
    Value all =
        net.rmsNorm("last", List.copyOf(unused).stream().reduce(Value::plus).orElseThrow(), 1e-5);
    Value logits =
        random.nextBoolean()
            ? net.linear("head", all, table)
            : net.linear("head", all, CLASSES, random.nextBoolean());
    Value loss =
        random.nextInt(3) == 0
            ? logits.times(logits)
            : net.crossEntropy(logits, net.labels("labels", CLASSES, LENGTH));
    return Model.of(logits, loss, rewrites);
  }

  private Layers maybeFrozen(Layers layers) {
    return switch (random.nextInt(10)) {
      case 0, 1 -> layers.frozen();
      case 2, 3 -> layers.withLora(Lora.of(random.nextInt(2, 4), 3));
      case 4 -> layers.withLora(Lora.of(2, 3).overNf4());
      default -> layers;
    };
  }

  private void add(Value value) {
    values.add(value);
    unused.add(value);
  }

  /** Mostly the newest value, as in a chain. */
  private Value pick() {
    Value value =
        random.nextBoolean() ? values.getLast() : values.get(random.nextInt(values.size()));
    unused.remove(value);
    return value;
  }

  private Value layer(Layers in) {
    Value x = pick();
    boolean bias = random.nextBoolean();
    return switch (random.nextInt(12)) {
      case 0 ->
          pick()
              .plus(
                  in.linear(
                      "out",
                      in.linear("in", in.layerNorm("norm", x, 1e-5), 24, bias).gelu(),
                      WIDTH));
      case 1 -> x.plus(in.dropout(in.transposedLinear("out", x, WIDTH), 0.25));
      case 2 ->
          in.linear(
              "down",
              in.linear("gate", x, 20, bias).swiglu(maybeFrozen(in).linear("up", x, 20, bias)),
              WIDTH);
      case 3 -> x.plus(attention(in, in.rmsNorm("norm", x, 1e-5), bias));
      case 4 ->
          in.causalAttention(
              x.reshape(LENGTH, 2, -1), pick().reshape(LENGTH, 2, -1), x.reshape(LENGTH, 2, -1), 0);
      case 5 -> x.plus(in.rmsNorm("norm", x, 1e-5));
      case 6 -> in.linear("tied", x, shared).plus(pick());
      case 7 -> x.tanh().times(pick().sigmoid()).minus(x);
      case 8 -> x.slice(-1, 5, WIDTH - 5).concat(-1, pick().slice(-1, 2, 5));
      case 9 -> x.slice(0, 1, LENGTH - 1).concat(0, x.meanPool().reshape(1, WIDTH));
      case 10 -> x.gelu().swiglu(x);
      default -> in.layerNorm("norm", x.plus(x), 1e-5).gelu();
    };
  }

  private Value attention(Layers in, Value x, boolean bias) {
    boolean normed = random.nextBoolean();
    boolean rotated = random.nextBoolean();
    List<Value> parts = new ArrayList<>();
    for (String name : List.of("q", "k", "v")) {
      Value heads =
          maybeFrozen(in)
              .linear(name, x, name.equals("q") ? WIDTH : WIDTH / 2, bias)
              .reshape(LENGTH, -1, 4);
      heads = normed && !name.equals("v") ? in.rmsNorm(name + "_norm", heads, 1e-5) : heads;
      parts.add(rotated && !name.equals("v") ? in.rotary(heads, 100) : heads);
    }
    return in.linear(
        "o", in.attention(parts.get(0), parts.get(1), parts.get(2), bias ? 0.1 : 0), WIDTH, bias);
  }
}
