package io.zero4j.nd4j.samediff;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.nd4j.Averaging;
import io.zero4j.runtime.BadInputException;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.autodiff.loss.LossReduce;
import org.nd4j.autodiff.samediff.SDIndex;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Conv2DConfig;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Pooling2DConfig;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;

class LossFormTest {
  /** The features {@code x} are [rows, 4], and {@code h} is {@code x} times the weights. */
  record Graph(SameDiff sd, SDVariable x, SDVariable w, SDVariable h) {
    SDVariable labels() {
      return sd.nn().softmax(x, 1);
    }

    SDVariable indices() {
      return x.sum(1).gt(0).castTo(DataType.INT);
    }

    SDVariable untraced() {
      return h.reshape(x.shape());
    }

    SDVariable columns() {
      return sd.transpose(h);
    }

    SDVariable attended() {
      SDVariable steps = h.reshape(-1, 2, 2);
      return sd.nn()
          .dotProductAttention(steps, steps.mul(2), steps.add(1), null, true)
          .reshape(-1, 4);
    }

    SDVariable image() {
      SDVariable kernel = sd.constant(numbers(4).reshape(2, 2, 1, 1));
      SDVariable features =
          sd.cnn()
              .conv2d(h.reshape(-1, 1, 2, 2), kernel, Conv2DConfig.builder().kH(2).kW(2).build());
      return sd.cnn().maxPooling2d(features, Pooling2DConfig.builder().kH(1).kW(1).build());
    }
  }

  /** For a refusal, {@code words} is what it must name. */
  record Case(String words, Function<Graph, SDVariable> loss) {
    SameDiff graph() {
      SameDiff sd = SameDiff.create();
      SDVariable x = sd.placeHolder("x", DataType.FLOAT, -1, 4);
      SDVariable w = sd.var("w", numbers(16).reshape(4, 4));
      sd.setLossVariables(loss.apply(new Graph(sd, x, w, sd.math().tanh(x.mmul(w)))));
      return sd;
    }

    @Override
    public String toString() {
      return words;
    }
  }

  private static INDArray numbers(int count) {
    return Nd4j.math().sin(Nd4j.arange(count).castTo(DataType.FLOAT).muli(1.7));
  }

  static Stream<Case> provable() {
    return Stream.of(
        new Case("mean of sums", g -> g.h.sum(1).mean()),
        new Case("sum over rows first", g -> g.h.sum(0).mean()),
        new Case("negative axis", g -> g.h.sum(-2).mean()),
        new Case("columns, mean", g -> g.w.mmul(g.columns()).sum(0).mean()),
        new Case("columns, sum", g -> g.columns().sum(1).mean()),
        new Case("transposing product", g -> g.sd.mmul(g.w, g.h, false, true, false).sum(1).mean()),
        new Case("tied", g -> g.h.mmul(g.sd.transpose(g.w)).add(g.w.sum(0)).mean()),
        new Case("penalty", g -> g.h.mean().mul(2).add(1).add(g.w.mul(g.w).sum())),
        new Case("kept axis", g -> g.h.mul(g.h.sum(true, 1)).mean()),
        new Case("softmax", g -> g.sd.nn().logSoftmax(g.h).mul(g.labels()).sum().neg()),
        new Case("cross entropy", g -> g.sd.loss().softmaxCrossEntropy(g.labels(), g.h, null)),
        new Case(
            "sparse cross entropy",
            g -> g.sd.loss().sparseSoftmaxCrossEntropy(g.h, g.indices()).sum()),
        new Case("squared error", g -> g.sd.loss().meanSquaredError(g.x, g.h, null)),
        new Case("summed error", g -> g.sd.loss().meanSquaredError(g.x, g.h, null, LossReduce.SUM)),
        new Case("huber", g -> g.sd.loss().huberLoss(g.x, g.h, null, 0.5)),
        new Case("sigmoid", g -> g.sd.loss().sigmoidCrossEntropy(g.labels(), g.h, null)),
        new Case(
            "mean of sparse", g -> g.sd.loss().sparseSoftmaxCrossEntropy(g.h, g.indices()).mean()),
        new Case(
            "mean of squares",
            g -> g.sd.loss().meanSquaredError(g.x, g.h, null, LossReduce.NONE).mean()),
        new Case(
            "mean of entropies",
            g -> g.sd.loss().softmaxCrossEntropy(g.labels(), g.h, null, LossReduce.NONE, 0).mean()),
        new Case(
            "mean of sigmoids",
            g -> g.sd.loss().sigmoidCrossEntropy(g.labels(), g.h, null, LossReduce.NONE, 0).mean()),
        new Case(
            "mean of hubers",
            g -> g.sd.loss().huberLoss(g.x, g.h, null, LossReduce.NONE, 0.5).mean()),
        new Case("arg max", g -> g.sd.loss().sparseSoftmaxCrossEntropy(g.h, g.x.argmax(1)).sum()),
        new Case("columns by index", g -> g.sd.gather(g.h, new int[] {3, 0, 3}, 1).mean()),
        new Case("standardize", g -> g.sd.math().standardize(g.h, 1).mul(g.x).mean()),
        new Case("reverse", g -> g.sd.reverse(g.h, 1).mul(g.x).mean()),
        new Case("linear", g -> g.sd.nn().linear(g.h, g.w, g.w.sum(0)).mul(g.x).mean()),
        new Case("unstack", g -> g.sd.unstack(g.h, 1, 4)[2].mean()),
        new Case("cosine", g -> g.sd.loss().cosineDistance(g.x, g.h, null, 1)),
        new Case("deviation of each row", g -> g.h.std(true, 1).mean()),
        new Case("largest of each row", g -> g.h.max(1).mean()),
        new Case("attention", g -> g.attended().mul(g.x).mean()),
        new Case("l2", g -> g.sd.loss().l2Loss(g.h)),
        new Case("norm of each row", g -> g.h.norm2(1).mean()),
        new Case("squared norm", g -> g.sd.squaredNorm(g.h)),
        new Case("convolution", g -> g.image().mean()),
        new Case("concat", g -> g.sd.nn().relu(g.sd.concat(1, g.h, g.x), 0).mean()),
        new Case("stack", g -> g.sd.stack(0, g.h, g.x).sum(1).mean()),
        new Case("permute", g -> g.h.reshape(-1, 2, 2).permute(1, 2, 0).sum(2).mean()),
        new Case("slice", g -> g.h.get(SDIndex.all(), SDIndex.point(1)).mean()),
        new Case("layer norm", g -> g.sd.nn().layerNorm(g.h, g.w.sum(0), true, 1).mul(g.x).mean()),
        new Case(
            "constant embedding",
            g ->
                g.sd
                    .gather(g.sd.constant(numbers(8).reshape(2, 4)), g.indices(), 0)
                    .mul(g.h)
                    .mean()));
  }

  private static INDArray gradient(SameDiff sd, INDArray rows) {
    return sd.calculateGradients(Map.of("x", rows.dup()), "w").get("w").dup();
  }

  private static INDArray loss(SameDiff sd, INDArray rows) {
    return sd.outputSingle(Map.of("x", rows.dup()), sd.getLossVariables().getFirst()).dup();
  }

  private static void assertAddsUp(Function<INDArray, INDArray> ofBatch, boolean mean) {
    INDArray rows = numbers(20).addi(0.1).reshape(5, 4);
    INDArray whole = ofBatch.apply(rows);
    INDArray joined =
        ofBatch
            .apply(rows.get(NDArrayIndex.interval(0, 3)))
            .muli(mean ? 0.6 : 1)
            .addi(ofBatch.apply(rows.get(NDArrayIndex.interval(3, 5))).muli(mean ? 0.4 : 1));
    assertThat(joined.sub(whole).norm2Number().doubleValue())
        .isLessThan(1e-4 * whole.norm2Number().doubleValue() + 1e-6);
  }

  /** What the ranks do with the answer must give the loss and the gradient of one batch. */
  private static void assertJoinsRightly(Case each, @Nullable Averaging stated) {
    SameDiffRepairs.apply();
    LossReduction reduction = LossForm.of(each.graph(), stated);
    SameDiff sd = each.graph();
    assertAddsUp(rows -> loss(sd, rows), reduction.averagesLosses());
    assertAddsUp(rows -> gradient(sd, rows), reduction.averagesGradients());
  }

  @ParameterizedTest
  @MethodSource("provable")
  void sharesOfABatchAddUpAsItSays(Case each) {
    assertJoinsRightly(each, null);
  }

  static Stream<Case> harmless() {
    return Stream.of(
        new Case("shape_of", g -> g.untraced().sum(1).mean()),
        new Case("size_at", g -> g.h.div(g.sd.sizeAt(g.x, 0).castTo(DataType.FLOAT)).sum()),
        new Case("shape_of", g -> g.sd.transpose(g.untraced()).mean()),
        new Case(
            "shape_of",
            g -> g.sd.loss().sparseSoftmaxCrossEntropy(g.untraced(), g.indices()).mean()));
  }

  @ParameterizedTest
  @MethodSource("harmless")
  void anUnknownOpNeedsTheUsersWord(Case each) {
    assertRefused(each, null, "Averaging");
    assertJoinsRightly(each, Averaging.ROWS);
  }

  private static void assertRefused(Case each, @Nullable Averaging stated, String cure) {
    assertThatThrownBy(() -> LossForm.of(each.graph(), stated))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(" " + each.words + " ", cure);
  }

  static Stream<Case> doubtful() {
    return Stream.of(
        new Case("strided_slice", g -> g.h.get(SDIndex.point(0), SDIndex.all()).mean()),
        new Case("reshape", g -> g.h.reshape(4, -1).sum(0).mean()),
        new Case("mean_sqerr_loss", g -> g.sd.loss().meanSquaredError(g.x, g.h, g.x)),
        new Case("divide", g -> g.h.mul(g.x).sum().div(g.x.sum())),
        new Case("placeholder t", g -> g.h.mul(g.sd.placeHolder("t", DataType.FLOAT)).mean()));
  }

  @ParameterizedTest
  @MethodSource("doubtful")
  void whatMayMixRowsIsRefusedUnlessTheUserVouchesForIt(Case each) {
    assertRefused(each, null, "Averaging");
    assertThat(LossForm.of(each.graph(), _ -> 3).averagesGradients()).isTrue();
  }

  @Test
  void anAveragingThatTheGraphContradictsIsRefused() {
    assertRefused(new Case("mean", g -> g.untraced().mean()), Averaging.NONE, "Averaging.ROWS");
    assertRefused(new Case("sum", g -> g.h.sum()), Averaging.ROWS, "Averaging.NONE");
  }

  static Stream<Case> mixing() {
    return Stream.of(
        new Case("softmax", g -> g.sd.nn().softmax(g.h, 0).mul(g.x).mean()),
        new Case("matmul", g -> g.columns().mmul(g.h).mean()),
        new Case("matmul", g -> g.h.mmul(g.columns()).mean()),
        new Case("matmul", g -> g.sd.mmul(g.h, g.h, true, false, false).mean()),
        new Case("subtract", g -> g.h.sum(1).sub(g.x.sum(true, 1)).mean()),
        new Case("subtract", g -> g.x.sub(g.x.mean(0)).mul(g.h).mean()),
        new Case("cumsum", g -> g.sd.cumsum(g.h, false, false, 1).mean()),
        new Case("reduce_max", g -> g.h.max(-2).mean()),
        new Case("subtract", g -> g.h.sub(g.h.mean(0)).mean()),
        new Case("reduce_max", g -> g.h.max(0).mean()),
        new Case("sqrt", g -> g.sd.math().sqrt(g.h.mean())),
        new Case("divide", g -> g.w.sum().div(g.h.mean())),
        new Case("add", g -> g.h.sum().add(g.w.sum())),
        new Case("add", g -> g.h.sum().add(g.h.mean())),
        new Case(
            "unreduced loss",
            g -> g.sd.loss().sparseSoftmaxCrossEntropy(g.h, g.indices()).mean().add(g.h.mean())));
  }

  @ParameterizedTest
  @MethodSource("mixing")
  void whatMixesRowsIsRefusedByNameWhateverTheUserSays(Case each) {
    assertRefused(each, null, "one rank");
    assertRefused(each, Averaging.ROWS, "do not add up");
  }
}
