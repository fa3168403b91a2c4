package io.zero4j.engine;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.CustomOp;
import io.zero4j.graph.Dataset;
import io.zero4j.graph.Example;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Layers;
import io.zero4j.graph.Model;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.Parameter;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** A user's node, with a parameter, saved state and no kernel for a GPU. */
class CustomNodeTest {
  private static final Dataset DATA =
      Dataset.of(20, index -> Example.of("x", index % 3 - 1f, index / 20f));
  private static final ZeroConfig CONFIG =
      ZeroConfig.parse(
          """
          {"train_batch_size": 8, "train_micro_batch_size_per_gpu": 2, "model": {"recompute": true},
           "optimizer": {"type": "SGD", "params": {"lr": 0.1}}, "zero_optimization": {"stage": 3}}
          """);

  enum Mistake {
    NONE,
    NO_INPUT_GRADIENT,
    NO_PARAMETER_GRADIENT,
    WRITES_INPUT,
    WRITES_WEIGHTS,
    WRITES_OUTPUT_GRADIENT
  }

  /** A linear layer of 1 x 1. It is no record, so it prints its address. */
  private static final class Scaled implements Node {
    private final Parameter weight;
    private final Mistake mistake;

    Scaled(Parameter weight, Mistake mistake) {
      this.weight = weight;
      this.mistake = mistake;
    }

    @Override
    public Shape shape(List<Shape> inputs) {
      return inputs.getFirst();
    }

    @Override
    public List<Parameter> parameters() {
      return List.of(weight);
    }

    @Override
    public void forward(ForwardContext context) {
      Buffer input = context.input(0);
      Buffer kept = context.saved("input", context.type(), input.elements());
      context.launch(
          CustomOp.named("Keep").reads(input).writes(kept).onCpu(() -> write(kept, read(input))));
      CustomOp scale = scale(input, context.weights(weight), context.output());
      context.launch(
          switch (mistake) {
            case WRITES_INPUT -> scale.writes(input);
            case WRITES_WEIGHTS -> scale.writes(context.weights(weight));
            default -> scale;
          });
    }

    @Override
    public void backward(BackwardContext context) {
      Buffer incoming = context.outputGradient();
      if (mistake != Mistake.NO_INPUT_GRADIENT) {
        CustomOp scale = scale(incoming, context.weights(weight), context.inputGradient(0));
        context.launch(mistake == Mistake.WRITES_OUTPUT_GRADIENT ? scale.writes(incoming) : scale);
      }
      if (mistake != Mistake.NO_PARAMETER_GRADIENT) {
        context.launch(
            dot(
                incoming,
                context.saved("input", context.type(), incoming.elements()),
                context.parameterGradient(weight)));
      }
    }

    private static CustomOp scale(Buffer from, Buffer factor, Buffer to) {
      return CustomOp.named("Scale")
          .reads(from, factor)
          .writes(to)
          .onCpu(
              () -> {
                float[] values = read(from);
                for (int i = 0; i < values.length; i++) {
                  values[i] *= read(factor)[0];
                }
                write(to, values);
              });
    }

    private static CustomOp dot(Buffer left, Buffer right, Buffer to) {
      return CustomOp.named("Dot")
          .reads(left, right)
          .writes(to)
          .onCpu(
              () -> {
                float sum = 0;
                for (int i = 0; i < left.elements(); i++) {
                  sum += read(left)[i] * read(right)[i];
                }
                write(to, sum);
              });
    }

    private static float[] read(Buffer buffer) {
      float[] values = new float[(int) buffer.elements()];
      buffer.read(0, values, 0, values.length);
      return values;
    }

    private static void write(Buffer buffer, float... values) {
      buffer.write(0, values, 0, values.length);
    }
  }

  private interface Layer {
    Value of(Layers block, Value input, Parameter weight);
  }

  private static Layer own(Mistake mistake) {
    return (block, input, weight) -> block.apply("mine", new Scaled(weight, mistake), input);
  }

  /** Uses the layer twice, with one weight. */
  private static Model model(Layer layer, UnaryOperator<Layers> treatment) {
    Layers net = Layers.seeded(1);
    Layers block = net.block("a");
    Parameter weight = treatment.apply(block).table("scale", 1, 1);
    Value x = block.linear("dense", net.input("x", 2), 3).reshape(3, 1);
    x = layer.of(block, layer.of(block, x, weight).tanh(), weight);
    Value y = net.block("b").linear("out", x, 2);
    return Model.of(y, y.times(y));
  }

  private static double[] losses(Model model, Rank rank) {
    try (ModelTrainer trainer = Zero.trainer(model, DATA, CONFIG, rank)) {
      return IntStream.range(0, 5).mapToDouble(_ -> trainer.step().loss()).toArray();
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void itTrainsAsTheBuiltInLayerDoesWhereEachRankDescribesIt(boolean frozen) {
    UnaryOperator<Layers> treatment = layers -> frozen ? layers.frozen() : layers;
    Model builtIn = model((block, input, weight) -> block.linear("ours", input, weight), treatment);
    Zero.spawn(
        2,
        rank ->
            assertThat(losses(model(own(Mistake.NONE), treatment), rank))
                .containsExactly(losses(builtIn, rank), within(1e-6)));
  }

  @ParameterizedTest
  @CsvSource({
    "NO_INPUT_GRADIENT, writes inputGradient(0)",
    "NO_PARAMETER_GRADIENT, no gradient for a.scale.weight",
    "WRITES_INPUT, may still read",
    "WRITES_WEIGHTS, may still read",
    "WRITES_OUTPUT_GRADIENT, may still read"
  })
  void aRuleThatWouldBeSilentlyWrongIsRefused(Mistake mistake, String words) {
    assertThatThrownBy(() -> Zero.plan(model(own(mistake), layers -> layers), CONFIG, 1))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("a.mine", words);
  }
}
