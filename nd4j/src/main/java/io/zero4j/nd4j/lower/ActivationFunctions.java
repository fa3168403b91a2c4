package io.zero4j.nd4j.lower;

import io.zero4j.graph.Node;
import io.zero4j.graph.node.Activation;
import io.zero4j.graph.node.Nonlinear;
import io.zero4j.graph.node.Softmax;
import io.zero4j.graph.op.Nonlinearity;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.activations.IActivation;
import org.nd4j.linalg.activations.impl.ActivationCube;
import org.nd4j.linalg.activations.impl.ActivationELU;
import org.nd4j.linalg.activations.impl.ActivationGELU;
import org.nd4j.linalg.activations.impl.ActivationHardSigmoid;
import org.nd4j.linalg.activations.impl.ActivationHardTanH;
import org.nd4j.linalg.activations.impl.ActivationIdentity;
import org.nd4j.linalg.activations.impl.ActivationLReLU;
import org.nd4j.linalg.activations.impl.ActivationMish;
import org.nd4j.linalg.activations.impl.ActivationRationalTanh;
import org.nd4j.linalg.activations.impl.ActivationReLU;
import org.nd4j.linalg.activations.impl.ActivationReLU6;
import org.nd4j.linalg.activations.impl.ActivationRectifiedTanh;
import org.nd4j.linalg.activations.impl.ActivationSELU;
import org.nd4j.linalg.activations.impl.ActivationSigmoid;
import org.nd4j.linalg.activations.impl.ActivationSoftPlus;
import org.nd4j.linalg.activations.impl.ActivationSoftSign;
import org.nd4j.linalg.activations.impl.ActivationSoftmax;
import org.nd4j.linalg.activations.impl.ActivationSwish;
import org.nd4j.linalg.activations.impl.ActivationTanH;
import org.nd4j.linalg.activations.impl.ActivationThresholdedReLU;

/** DL4J's activations as zero4j's. */
final class ActivationFunctions {
  private static final Map<Class<?>, Function<IActivation, @Nullable Nonlinearity>> TABLE =
      new HashMap<>();

  static {
    plain(ActivationIdentity.class, Nonlinearity.Kind.IDENTITY);
    plain(ActivationSELU.class, Nonlinearity.Kind.SELU);
    plain(ActivationMish.class, Nonlinearity.Kind.MISH);
    plain(ActivationSigmoid.class, Nonlinearity.Kind.SIGMOID);
    plain(ActivationHardSigmoid.class, Nonlinearity.Kind.HARD_SIGMOID);
    plain(ActivationTanH.class, Nonlinearity.Kind.TANH);
    plain(ActivationHardTanH.class, Nonlinearity.Kind.HARD_TANH);
    plain(ActivationRectifiedTanh.class, Nonlinearity.Kind.RECTIFIED_TANH);
    plain(ActivationRationalTanh.class, Nonlinearity.Kind.RATIONAL_TANH);
    plain(ActivationSoftPlus.class, Nonlinearity.Kind.SOFTPLUS);
    plain(ActivationSoftSign.class, Nonlinearity.Kind.SOFTSIGN);
    plain(ActivationCube.class, Nonlinearity.Kind.CUBE);
    add(ActivationReLU.class, ActivationFunctions::relu);
    add(ActivationReLU6.class, _ -> of(Nonlinearity.Kind.CAPPED_RELU, 6));
    add(ActivationLReLU.class, leaky -> of(Nonlinearity.Kind.LEAKY_RELU, leaky.getAlpha()));
    add(
        ActivationThresholdedReLU.class,
        relu -> of(Nonlinearity.Kind.THRESHOLDED_RELU, relu.getTheta()));
    add(ActivationELU.class, elu -> of(Nonlinearity.Kind.ELU, elu.getAlpha()));
    add(ActivationSwish.class, _ -> of(Nonlinearity.Kind.SWISH, 1));
    add(ActivationGELU.class, gelu -> gelu.isPrecise() ? null : of(Nonlinearity.Kind.SWISH, 1.702));
    add(ActivationSoftmax.class, _ -> null);
  }

  private ActivationFunctions() {}

  private static void plain(Class<? extends IActivation> type, Nonlinearity.Kind kind) {
    add(type, _ -> Nonlinearity.of(kind));
  }

  private static <A extends IActivation> void add(
      Class<A> type, Function<A, @Nullable Nonlinearity> lowering) {
    TABLE.put(type, function -> lowering.apply(type.cast(function)));
  }

  private static Nonlinearity of(Nonlinearity.Kind kind, double parameter) {
    return new Nonlinearity(kind, (float) parameter);
  }

  private static @Nullable Nonlinearity relu(ActivationReLU relu) {
    if (relu.getThreshold() != null
        || (relu.getMax() != null && (relu.getNegativeSlope() != null || relu.getMax() <= 0))) {
      return null;
    }
    if (relu.getMax() != null) {
      return of(Nonlinearity.Kind.CAPPED_RELU, relu.getMax());
    }
    return relu.getNegativeSlope() == null
        ? Nonlinearity.of(Nonlinearity.Kind.RELU)
        : of(Nonlinearity.Kind.LEAKY_RELU, relu.getNegativeSlope());
  }

  static Set<Class<?>> classes() {
    return TABLE.keySet();
  }

  /** Empty for a softmax, and for one that is not lowered. */
  static Optional<Nonlinearity> elementwise(IActivation function) {
    return Optional.ofNullable(TABLE.get(function.getClass()))
        .map(lowering -> lowering.apply(function));
  }

  static boolean isSoftmax(IActivation function) {
    return function.getClass() == ActivationSoftmax.class;
  }

  static boolean isLowered(IActivation function) {
    return isSoftmax(function) || elementwise(function).isPresent();
  }

  /** Empty for the identity. A softmax is over the last axis. */
  static Optional<Node> node(IActivation function) {
    if (isSoftmax(function)) {
      return Optional.of(new Softmax());
    }
    Nonlinearity elementwise =
        elementwise(function).orElseThrow(() -> new NotLowered("the activation " + function));
    return switch (elementwise.kind()) {
      case IDENTITY -> Optional.empty();
      case RELU -> Optional.of(Activation.RELU);
      case TANH -> Optional.of(Activation.TANH);
      case SIGMOID -> Optional.of(Activation.SIGMOID);
      default -> Optional.of(new Nonlinear(elementwise));
    };
  }
}
