package io.zero4j.nd4j.dl4j;

import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.List;
import java.util.StringJoiner;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.MultiDataSet;

/** A rank's arrays for one batch, as the user gave them. It is never compared. */
@SuppressWarnings("ArrayRecordComponent")
public record RankBatch(
    INDArray @Nullable [] features,
    INDArray @Nullable [] labels,
    INDArray @Nullable [] featuresMasks,
    INDArray @Nullable [] labelsMasks) {
  /** That of a rank without rows. */
  static final RankBatch EMPTY = new RankBatch(null, null, null, null);

  /** A network's batch, which has at most one array of each kind. */
  public static RankBatch of(
      @Nullable INDArray features,
      @Nullable INDArray labels,
      @Nullable INDArray featuresMask,
      @Nullable INDArray labelsMask) {
    return new RankBatch(one(features), one(labels), one(featuresMask), one(labelsMask));
  }

  public static RankBatch of(DataSet batch) {
    return of(
        batch.getFeatures(),
        batch.getLabels(),
        batch.getFeaturesMaskArray(),
        batch.getLabelsMaskArray());
  }

  /** The same from a batch that could have several. */
  public static RankBatch ofNetwork(org.nd4j.linalg.dataset.api.MultiDataSet batch) {
    if (batch.getFeatures() == null) {
      return EMPTY;
    }
    if (batch.numFeatureArrays() != 1 || batch.numLabelsArrays() > 1) {
      throw new BadInputException(
          "a network takes one array of features and one of labels: use a ShardedGraph");
    }
    return of(
        batch.getFeatures(0),
        batch.numLabelsArrays() == 0 ? null : batch.getLabels(0),
        batch.getFeaturesMaskArray(0),
        batch.getLabelsMaskArray(0));
  }

  private static INDArray @Nullable [] one(@Nullable INDArray array) {
    return array == null ? null : new INDArray[] {array};
  }

  /** The reverse of {@link #of}. */
  public DataSet asSingle() {
    return new DataSet(first(features), first(labels), first(featuresMasks), first(labelsMasks));
  }

  private static @Nullable INDArray first(INDArray @Nullable [] arrays) {
    return arrays == null ? null : arrays[0];
  }

  /** One batch with the rows of all these, in which shorter sequences are padded and masked. */
  static RankBatch merge(List<RankBatch> batches) {
    MultiDataSet all = MultiDataSet.merge(batches.stream().map(RankBatch::asDataSet).toList());
    return new RankBatch(
        all.getFeatures(), all.getLabels(), all.getFeaturesMaskArrays(), all.getLabelsMaskArrays());
  }

  long rows() {
    return features == null || features.length == 0 || features[0] == null || features[0].isEmpty()
        ? 0
        : features[0].size(0);
  }

  boolean hasLabels() {
    return labels != null && !Arrays.asList(labels).contains(null);
  }

  MultiDataSet asDataSet() {
    return new MultiDataSet(features, labels, featuresMasks, labelsMasks);
  }

  /** The batch of what this makes of each array. */
  RankBatch map(UnaryOperator<INDArray> change) {
    return new RankBatch(
        map(features, change),
        map(labels, change),
        map(featuresMasks, change),
        map(labelsMasks, change));
  }

  private static INDArray @Nullable [] map(
      INDArray @Nullable [] arrays, UnaryOperator<INDArray> change) {
    if (arrays == null) {
      return null;
    }
    INDArray[] changed = arrays.clone();
    for (int i = 0; i < arrays.length; i++) {
      if (arrays[i] != null) {
        changed[i] = change.apply(arrays[i]);
      }
    }
    return changed;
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
