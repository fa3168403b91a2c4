package io.zero4j.nd4j.program;

import java.util.Locale;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** One of the arrays of a batch. */
public record BatchArray(Kind kind, int index) {
  /** The four lists of a {@link MultiDataSet}. */
  public enum Kind {
    FEATURES,
    LABELS,
    FEATURES_MASK,
    LABELS_MASK;

    INDArray @Nullable [] of(MultiDataSet batch) {
      return switch (this) {
        case FEATURES -> batch.getFeatures();
        case LABELS -> batch.getLabels();
        case FEATURES_MASK -> batch.getFeaturesMaskArrays();
        case LABELS_MASK -> batch.getLabelsMaskArrays();
      };
    }
  }

  INDArray of(MultiDataSet batch) {
    return Objects.requireNonNull(kind.of(batch))[index];
  }

  boolean isMask() {
    return kind == Kind.FEATURES_MASK || kind == Kind.LABELS_MASK;
  }

  @Override
  public String toString() {
    return kind.name().toLowerCase(Locale.ROOT).replace('_', ' ') + " " + index;
  }
}
