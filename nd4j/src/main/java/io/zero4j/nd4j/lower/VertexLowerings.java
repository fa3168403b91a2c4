package io.zero4j.nd4j.lower;

import io.zero4j.graph.Value;
import io.zero4j.graph.node.Concat;
import io.zero4j.graph.node.L2Normalize;
import io.zero4j.graph.node.Maximum;
import io.zero4j.graph.node.Nonlinear;
import io.zero4j.graph.op.Nonlinearity;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.function.BinaryOperator;
import java.util.stream.IntStream;
import org.deeplearning4j.nn.conf.graph.ElementWiseVertex;
import org.deeplearning4j.nn.conf.graph.L2NormalizeVertex;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.graph.PreprocessorVertex;
import org.deeplearning4j.nn.conf.graph.ReshapeVertex;
import org.deeplearning4j.nn.conf.graph.ScaleVertex;
import org.deeplearning4j.nn.conf.graph.ShiftVertex;
import org.deeplearning4j.nn.conf.graph.SubsetVertex;
import org.jspecify.annotations.Nullable;

/** The vertices without parameters. */
final class VertexLowerings {
  private VertexLowerings() {}

  static void addTo(Lowerings table) {
    table.vertex(MergeVertex.class, VertexLowerings::merge);
    table.vertex(ElementWiseVertex.class, VertexLowerings::combine);
    table.vertex(SubsetVertex.class, VertexLowerings::subset);
    table.vertex(ReshapeVertex.class, VertexLowerings::reshape);
    table.vertex(L2NormalizeVertex.class, VertexLowerings::normalize);
    table.vertex(
        ScaleVertex.class,
        (conf, in, _) -> in.getFirst().with(in.getFirst().value().times(conf.getScaleFactor())));
    table.vertex(
        ShiftVertex.class,
        (conf, in, at) ->
            in.getFirst()
                .with(
                    apply(
                        Nonlinearity.Kind.SHIFT,
                        conf.getShiftFactor(),
                        in.getFirst().value(),
                        at)));
    table.vertex(
        PreprocessorVertex.class,
        new VertexLowering<>() {
          @Override
          public Activations lower(PreprocessorVertex conf, List<Activations> in, Scope at) {
            return at.preprocess(conf.getPreProcessor(), in.getFirst());
          }

          @Override
          public List<String> obstacles(PreprocessorVertex conf) {
            return UnsupportedLayers.of(conf.getPreProcessor());
          }
        });
  }

  private static Value apply(Nonlinearity.Kind kind, double parameter, Value value, Scope at) {
    return at.apply("shift", new Nonlinear(new Nonlinearity(kind, (float) parameter)), value);
  }

  /** All inputs in one order: with their channels moved, if any has them so. */
  private static List<Activations> aligned(List<Activations> inputs) {
    if (inputs.stream().map(each -> each.order() == ChannelOrder.TIME_IN_ROWS).distinct().count()
        > 1) {
      throw new NotLowered("inputs of which only some have a row for each time step");
    }
    return inputs.stream().anyMatch(each -> each.order() == ChannelOrder.CHANNELS_MOVED)
        ? inputs.stream().map(each -> each.withChannelsLast(each.channelsLast(true), true)).toList()
        : inputs;
  }

  /** Where DL4J's axis, counted with the rows, is in a value. */
  private static int axis(Activations in, int ofDl4j) {
    if (ofDl4j < 1 || ofDl4j > (in.order() == ChannelOrder.TIME_IN_ROWS ? 1 : in.rank())) {
      throw new NotLowered("axis " + ofDl4j + " of " + in.value());
    }
    return in.order() == ChannelOrder.SAME ? ofDl4j - 1 : ofDl4j == 1 ? in.rank() - 1 : ofDl4j - 2;
  }

  /** A step is there if it is in any input. */
  private static @Nullable FeatureMask union(List<Activations> inputs) {
    if (inputs.stream().anyMatch(each -> each.mask() == null)) {
      return null;
    }
    List<FeatureMask> masks =
        inputs.stream().map(each -> Objects.requireNonNull(each.mask())).toList();
    return new FeatureMask(
        masks.stream()
            .map(FeatureMask::value)
            .distinct()
            .reduce((a, b) -> a.plus(b).minus(a.times(b)))
            .orElseThrow(),
        masks.stream().anyMatch(FeatureMask::active));
  }

  private static Activations merge(MergeVertex conf, List<Activations> given, Scope at) {
    List<Activations> in = aligned(given);
    if (in.size() == 1) {
      return in.getFirst();
    }
    Value[] parts = in.stream().map(Activations::value).toArray(Value[]::new);
    return in.getFirst()
        .with(at.apply("merge", new Concat(axis(in.getFirst(), conf.getMergeAxis())), parts))
        .withMask(union(in));
  }

  private static Activations combine(ElementWiseVertex conf, List<Activations> given, Scope at) {
    List<Activations> in = aligned(given);
    if (conf.getOp() == ElementWiseVertex.Op.Subtract && in.size() > 2) {
      throw new NotLowered("a difference of more than two inputs");
    }
    BinaryOperator<Value> pair =
        switch (conf.getOp()) {
          case Add, Average -> Value::plus;
          case Subtract -> Value::minus;
          case Product -> Value::times;
          case Max -> (first, second) -> at.apply("max", new Maximum(), first, second);
        };
    Value all = in.stream().map(Activations::value).reduce(pair).orElseThrow();
    return in.getFirst()
        .with(conf.getOp() == ElementWiseVertex.Op.Average ? all.times(1.0 / in.size()) : all)
        .withMask(union(in));
  }

  private static Activations subset(SubsetVertex conf, List<Activations> inputs, Scope at) {
    Activations in = inputs.getFirst();
    return in.with(
        in.value().slice(axis(in, 1), conf.getFrom(), conf.getTo() - conf.getFrom() + 1));
  }

  private static Activations reshape(ReshapeVertex conf, List<Activations> inputs, Scope at) {
    Activations in = inputs.getFirst();
    int[] sizes = conf.getNewShape();
    if (conf.getReshapeOrder() != 'c'
        || sizes[0] != -1
        || in.mask() != null
        || in.order() == ChannelOrder.TIME_IN_ROWS) {
      throw new NotLowered(
          "any reshaping but that of each sample, in c order and without a mask: start its shape with -1");
    }
    return in.withChannelsLast(
        in.asInDl4j().reshape(Arrays.copyOfRange(sizes, 1, sizes.length)), false);
  }

  private static Activations normalize(L2NormalizeVertex conf, List<Activations> inputs, Scope at) {
    Activations in = inputs.getFirst();
    int[] axes = conf.getDimension();
    if (in.order() == ChannelOrder.TIME_IN_ROWS
        || (axes != null
            && axes.length > 0
            && !Arrays.equals(axes, IntStream.rangeClosed(1, in.rank()).toArray()))) {
      throw new NotLowered("a length over anything but a whole sample");
    }
    return in.with(at.apply("normalize", new L2Normalize((float) conf.getEps()), in.value()));
  }
}
