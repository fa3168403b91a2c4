package io.zero4j.nd4j.lower;

import java.util.List;
import java.util.Optional;
import org.deeplearning4j.nn.conf.dropout.Dropout;
import org.deeplearning4j.nn.conf.dropout.IDropout;
import org.deeplearning4j.nn.conf.layers.BaseOutputLayer;
import org.deeplearning4j.nn.conf.layers.BaseRecurrentLayer;
import org.deeplearning4j.nn.conf.layers.BaseUpsamplingLayer;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.DropoutLayer;
import org.deeplearning4j.nn.conf.layers.Layer;

/** DL4J's dropout, which acts on a layer's input. */
final class Dropouts {
  /** The others take the setting, and pass over it. */
  private static final List<Class<?>> DROPPING =
      List.of(
          DenseLayer.class,
          BaseOutputLayer.class,
          DropoutLayer.class,
          ConvolutionLayer.class,
          BaseUpsamplingLayer.class,
          BaseRecurrentLayer.class);

  private Dropouts() {}

  static Optional<IDropout> of(Layer conf) {
    return Optional.ofNullable(conf.getIDropout())
        .filter(_ -> DROPPING.stream().anyMatch(type -> type.isInstance(conf)));
  }

  static List<String> obstacles(Layer conf) {
    return of(conf)
        .filter(
            dropout ->
                dropout.getClass() != Dropout.class || ((Dropout) dropout).getPSchedule() != null)
        .map(
            dropout ->
                dropout.getClass() == Dropout.class
                    ? "the schedule of its dropout"
                    : "its " + dropout.getClass().getSimpleName())
        .stream()
        .toList();
  }

  static Activations apply(Layer conf, Activations in, Scope at) {
    return of(conf)
        .filter(_ -> at.training())
        .map(dropout -> in.with(at.layers().dropout(in.value(), 1 - ((Dropout) dropout).getP())))
        .orElse(in);
  }
}
