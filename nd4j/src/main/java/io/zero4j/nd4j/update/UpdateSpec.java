package io.zero4j.nd4j.update;

import io.zero4j.sharding.optim.GradientScaling;
import java.util.List;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.regularization.Regularization;

/**
 * How DL4J or SameDiff would update one tensor.
 *
 * @param ascends whether the update is added, as when a score is maximized
 */
public record UpdateSpec(
    IUpdater updater,
    List<Regularization> regularization,
    GradientNormalization normalization,
    double threshold,
    boolean ascends) {
  /** An updater with nothing around it. */
  public static UpdateSpec of(IUpdater updater) {
    return new UpdateSpec(updater, List.of(), GradientNormalization.None, 0, false);
  }

  /** Whether it leaves the whole update to the config's optimizer. */
  public boolean isBlank() {
    return updater instanceof NoOp
        && regularization.isEmpty()
        && normalization == GradientNormalization.None
        && !ascends;
  }

  GradientScaling.Mode scaling() {
    return switch (normalization) {
      case RenormalizeL2PerLayer, RenormalizeL2PerParamType -> GradientScaling.Mode.RENORMALIZE;
      case ClipL2PerLayer, ClipL2PerParamType -> GradientScaling.Mode.CLIP;
      case None, ClipElementWiseAbsoluteValue -> GradientScaling.Mode.PLAIN;
    };
  }

  boolean normsEachTensor() {
    return normalization == GradientNormalization.ClipL2PerParamType
        || normalization == GradientNormalization.RenormalizeL2PerParamType;
  }

  /** The largest absolute value that normalization leaves. */
  float bound() {
    return normalization == GradientNormalization.ClipElementWiseAbsoluteValue
        ? (float) threshold
        : Float.POSITIVE_INFINITY;
  }
}
