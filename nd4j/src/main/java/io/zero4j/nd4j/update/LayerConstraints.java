package io.zero4j.nd4j.update;

import io.zero4j.sharding.optim.WeightConstraint;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.stream.IntStream;
import org.deeplearning4j.nn.api.layers.LayerConstraint;
import org.deeplearning4j.nn.conf.constraint.BaseConstraint;
import org.deeplearning4j.nn.conf.constraint.MaxNormConstraint;
import org.deeplearning4j.nn.conf.constraint.MinMaxNormConstraint;
import org.deeplearning4j.nn.conf.constraint.NonNegativeConstraint;
import org.deeplearning4j.nn.conf.constraint.UnitNormConstraint;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.recurrent.Bidirectional;
import org.deeplearning4j.nn.conf.layers.wrapper.BaseWrapperLayer;
import org.nd4j.linalg.api.ndarray.INDArray;

/** A layer's constraints, as the engine applies them. */
public final class LayerConstraints {
  private LayerConstraints() {}

  /**
   * Those of each parameter, by its key.
   *
   * @return empty if the engine lacks any of them, so that DL4J must apply them all
   */
  public static Optional<Map<String, List<WeightConstraint>>> of(
      Layer layer, Map<String, INDArray> parameters) {
    Map<String, List<WeightConstraint>> all = new HashMap<>();
    for (Map.Entry<String, INDArray> parameter : parameters.entrySet()) {
      List<WeightConstraint> own = new ArrayList<>();
      for (LayerConstraint constraint : concerning(layer, parameter.getKey())) {
        Optional<WeightConstraint> known = translate(constraint, parameter.getValue());
        if (known.isEmpty()) {
          return Optional.empty();
        }
        own.add(known.get());
      }
      all.put(parameter.getKey(), List.copyOf(own));
    }
    return Optional.of(all);
  }

  private static boolean isStock(LayerConstraint constraint) {
    return constraint.getClass().getPackage().equals(BaseConstraint.class.getPackage());
  }

  /** A class of the user's may change any parameter. */
  private static List<LayerConstraint> concerning(Layer layer, String key) {
    return switch (layer) {
      case Bidirectional both ->
          concerning(key.startsWith("f") ? both.getFwd() : both.getBwd(), key.substring(1));
      case BaseWrapperLayer wrapper -> concerning(wrapper.getUnderlying(), key);
      default ->
          Objects.requireNonNullElse(layer.getConstraints(), List.<LayerConstraint>of()).stream()
              .filter(
                  each ->
                      !isStock(each)
                          || (each.getParams() != null && each.getParams().contains(key)))
              .toList();
    };
  }

  private static Optional<WeightConstraint> translate(LayerConstraint constraint, INDArray like) {
    return switch (constraint) {
      case LayerConstraint own when !isStock(own) -> Optional.empty();
      case NonNegativeConstraint _ -> Optional.of(new WeightConstraint.NonNegative());
      case MaxNormConstraint it -> norm(it, like, 0, it.getMaxNorm(), 1, it.getEpsilon());
      case MinMaxNormConstraint it ->
          norm(it, like, it.getMin(), it.getMax(), it.getRate(), it.getEpsilon());
      case UnitNormConstraint it -> norm(it, like, 1, 1, 1, 0);
      default -> Optional.empty();
    };
  }

  private static Optional<WeightConstraint> norm(
      BaseConstraint constraint,
      INDArray like,
      double min,
      double max,
      double rate,
      double epsilon) {
    int[] axes = Objects.requireNonNullElse(constraint.getDimensions(), new int[0]);
    if (Arrays.stream(axes).anyMatch(axis -> axis < 0 || axis >= like.rank())) {
      return Optional.empty();
    }
    List<Boolean> summed =
        IntStream.range(0, like.rank())
            .mapToObj(axis -> axes.length == 0 || Arrays.stream(axes).anyMatch(own -> own == axis))
            .toList();
    // The engine sees a column-major tensor as its transpose.
    return Optional.of(
        new WeightConstraint.Norm(
            like.ordering() == 'f' ? summed.reversed() : summed,
            (float) min,
            (float) max,
            (float) rate,
            (float) epsilon));
  }
}
