package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.assertClose;

import io.zero4j.engine.Zero;
import java.util.List;
import java.util.Random;
import java.util.function.BinaryOperator;
import java.util.function.Supplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;

/** Graphs that stock ND4J trains wrongly. */
class SameDiffRepairsTest {
  private static final String ARRAY_CACHE = "org.nd4j.autodiff.samediff";

  /** The result of {@code model} on the weights and the features is to approach the labels. */
  private static SameDiff regression(
      INDArray weights, DataSet like, BinaryOperator<SDVariable> model) {
    SameDiff sd = SameDiff.create();
    SDVariable result =
        model.apply(
            sd.var("w", weights.dup(weights.ordering())),
            placeholder(sd, "in", like.getFeatures()));
    sd.setLossVariables(
        result.squaredDifference(placeholder(sd, "labels", like.getLabels())).mean());
    sd.setTrainingConfig(
        TrainingConfig.builder()
            .updater(new Sgd(0.3))
            .dataSetFeatureMapping("in")
            .dataSetLabelMapping("labels")
            .build());
    return sd;
  }

  private static SDVariable placeholder(SameDiff sd, String name, INDArray like) {
    long[] shape = like.shape().clone();
    shape[0] = -1;
    return sd.placeHolder(name, like.dataType(), shape);
  }

  private static void assertTrainsLike(
      SameDiff fitted, Supplier<SameDiff> graph, DataSet batch, int stage, int ranks) {
    Zero.spawn(
        ranks,
        rank -> {
          SameDiff sd = graph.get();
          try (ShardedSameDiff sharded = ShardedSameDiff.of(sd, Nets.stage(stage), rank)) {
            sd.fit(Batches.split(Nets.iterator(List.of(batch)), rank), 3);
            assertClose(sharded.consolidate().getArrForVarName("w"), fitted.getArrForVarName("w"));
          }
        });
  }

  private static SameDiff fitted(SameDiff plain, DataSet batch) {
    System.setProperty(ARRAY_CACHE, "false");
    plain.fit(Nets.iterator(List.of(batch)), 3);
    System.clearProperty(ARRAY_CACHE);
    return plain;
  }

  /** With three rows on two ranks, one rank has a single row. */
  @ParameterizedTest
  @CsvSource({"1, 1, 1, c", "2, 2, 1, f", "3, 2, 2, c"})
  void anEmbeddingByGatherTrainsAsOneByOneHot(int stage, int ranks, int tokens, char order) {
    INDArray table = Nets.normal(new Random(1), 9, 4).dup(order);
    INDArray indices =
        tokens == 1
            ? Nd4j.createFromArray(7, 7, 3).reshape(3, 1)
            : Nd4j.createFromArray(7, 0, 7, 7, 3, 8).reshape(3, 2);
    DataSet batch = new DataSet(indices, Nets.normal(new Random(2), 3, tokens, 4));
    BinaryOperator<SDVariable> oneHot =
        (w, in) -> in.getSameDiff().oneHot(in.reshape(-1), 9).mmul(w).reshape(-1, tokens, 4);
    assertTrainsLike(
        fitted(regression(table, batch, oneHot), batch),
        () -> regression(table, batch, (w, in) -> in.getSameDiff().gather(w, in, 0)),
        batch,
        stage,
        ranks);
  }

  @ParameterizedTest
  @CsvSource({"1", "-1"})
  void aGatherAlongAnotherAxisPassesItsGradientOn(int axis) {
    INDArray weights = Nets.normal(new Random(1), 5, 4);
    DataSet batch = new DataSet(Nets.normal(new Random(2), 6, 5), Nets.normal(new Random(3), 6, 3));
    INDArray picking = Nd4j.eye(4).castTo(DataType.FLOAT).getColumns(3, 0, 3);
    BinaryOperator<SDVariable> product =
        (w, in) -> in.mmul(w).mmul(in.getSameDiff().constant(picking));
    BinaryOperator<SDVariable> gather =
        (w, in) -> in.getSameDiff().gather(in.mmul(w), new int[] {3, 0, 3}, axis);
    assertTrainsLike(
        fitted(regression(weights, batch, product), batch),
        () -> regression(weights, batch, gather),
        batch,
        3,
        2);
  }

  /** Square arrays of both orders take each other's place in the cache. */
  @Test
  void theCacheOfArraysChangesNoResult() {
    INDArray weights = Nets.normal(new Random(1), 4, 4).dup('f');
    DataSet batch = new DataSet(Nets.normal(new Random(2), 4, 4), Nets.normal(new Random(3), 4, 4));
    BinaryOperator<SDVariable> model =
        (w, in) ->
            in.getSameDiff().math().tanh(in.mmul(w.mul(0.5))).mmul(in.getSameDiff().transpose(w));
    assertTrainsLike(
        fitted(regression(weights, batch, model), batch),
        () -> regression(weights, batch, model),
        batch,
        2,
        1);
  }
}
