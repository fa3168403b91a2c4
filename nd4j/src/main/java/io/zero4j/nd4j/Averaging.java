package io.zero4j.nd4j;

import org.nd4j.linalg.dataset.api.MultiDataSet;

/**
 * What a SameDiff loss is the mean over. With it, the ranks' gradients add up to that of one batch
 * holding all their rows.
 */
@FunctionalInterface
public interface Averaging {
  /** The loss is a mean over the batch's rows. */
  Averaging ROWS = batch -> (double) batch.getFeatures(0).size(0);

  /** The loss is a sum over the batch, and is divided by nothing. */
  Averaging NONE = _ -> 1;

  /** What this batch's loss was divided by, such as its number of unmasked labels. */
  double count(MultiDataSet batch);
}
