package io.zero4j.nd4j.dl4j;

import io.zero4j.engine.Rank;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.util.Arrays;
import java.util.HashSet;
import java.util.Set;
import java.util.StringJoiner;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;

/**
 * Finds out whether a batch fits its model, while it can still be turned down. DL4J looks at labels
 * only in backward, when gradients are under way, and only a model's own layers know what they
 * take. So the first batch of every shape is scored before it is fitted.
 */
final class Trial {
  /** A rank's arrays for one batch, as the user gave them. It is never compared. */
  @SuppressWarnings("ArrayRecordComponent")
  record Batch(
      INDArray[] features,
      INDArray @Nullable [] labels,
      INDArray @Nullable [] featuresMasks,
      INDArray @Nullable [] labelsMasks) {
    long rows() {
      return features[0].size(0);
    }

    /** In words that are the same for any number of rows. */
    String shapes() {
      StringJoiner words = new StringJoiner(", ");
      describe("features", features, words);
      describe("labels", labels, words);
      describe("features mask", featuresMasks, words);
      describe("labels mask", labelsMasks, words);
      return words.toString();
    }

    private void describe(String kind, INDArray @Nullable [] arrays, StringJoiner words) {
      for (int i = 0; arrays != null && i < arrays.length; i++) {
        if (arrays[i] != null) {
          String shape = Arrays.toString(arrays[i].shape());
          words.add(kind + " " + shape.replaceFirst("^\\[" + rows() + "\\b", "[rows"));
        }
      }
    }
  }

  private final Host<?> host;
  private final Rank rank;
  private final Set<String> passed = new HashSet<>();

  Trial(Host<?> host, Rank rank) {
    this.host = host;
    this.rank = rank;
  }

  /** Throws {@link BadInputException} if DL4J would fail on the batch's shapes. */
  void run(Batch batch) {
    if (batch.labels == null || Arrays.asList(batch.labels).contains(null)) {
      if (host.needsLabels()) {
        throw new BadInputException(refusal(batch) + "it has no labels, which fit needs");
      }
    } else if (!passed.contains(batch.shapes())) {
      try {
        host.tryOut(
            new MultiDataSet(batch.features, batch.labels, batch.featuresMasks, batch.labelsMasks));
      } catch (RunFailedException ofTheRanks) {
        throw ofTheRanks;
      } catch (RuntimeException failure) {
        throw new BadInputException(refusal(batch) + failure.getMessage(), failure);
      }
      passed.add(batch.shapes());
    }
  }

  private String refusal(Batch batch) {
    return "no rank has fitted this batch, because that of rank %d (%d rows: %s) does not suit the model: "
        .formatted(rank.index(), batch.rows(), batch.shapes());
  }
}
