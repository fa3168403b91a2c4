package io.zero4j.nd4j.update;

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
public record Recipe(
    IUpdater updater,
    List<Regularization> regularization,
    GradientNormalization normalization,
    double threshold,
    boolean ascends) {
  /** An updater with nothing around it. */
  public static Recipe of(IUpdater updater) {
    return new Recipe(updater, List.of(), GradientNormalization.None, 0, false);
  }

  /** Whether it leaves the whole update to the config's optimizer. */
  public boolean isBlank() {
    return updater instanceof NoOp
        && regularization.isEmpty()
        && normalization == GradientNormalization.None
        && !ascends;
  }

  boolean needsNorm() {
    return normalization != GradientNormalization.None
        && normalization != GradientNormalization.ClipElementWiseAbsoluteValue;
  }

  boolean normsWholeLayer() {
    return normalization == GradientNormalization.ClipL2PerLayer
        || normalization == GradientNormalization.RenormalizeL2PerLayer;
  }

  /** What normalization multiplies a gradient of this norm by. */
  double scaleAt(double norm) {
    return switch (normalization) {
      case RenormalizeL2PerLayer, RenormalizeL2PerParamType -> 1 / (norm == 0 ? 1e-5 : norm);
      case ClipL2PerLayer, ClipL2PerParamType -> norm > threshold ? threshold / norm : 1;
      case None, ClipElementWiseAbsoluteValue -> 1;
    };
  }

  /** The largest absolute value that normalization leaves. */
  float bound() {
    return normalization == GradientNormalization.ClipElementWiseAbsoluteValue
        ? (float) threshold
        : Float.POSITIVE_INFINITY;
  }
}
