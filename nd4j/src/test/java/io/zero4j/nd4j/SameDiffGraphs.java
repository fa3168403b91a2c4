package io.zero4j.nd4j;

import static io.zero4j.nd4j.Nets.CLASSES;
import static io.zero4j.nd4j.Nets.IN;

import java.util.List;
import java.util.Random;
import java.util.function.BiFunction;
import java.util.stream.Stream;
import org.nd4j.autodiff.samediff.SDIndex;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Conv2DConfig;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.PaddingMode;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Pooling2DConfig;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Sgd;

/** Small SameDiff models, whose placeholders are "in" and "labels", and whose result is "out". */
final class SameDiffGraphs {
  private static final int VOCABULARY = 11;
  private static final int LENGTH = 4;
  private static final int WIDTH = 8;

  private final SameDiff sd = SameDiff.create();
  private final Random random = new Random(3);

  private SDVariable weights(long... shape) {
    return sd.var("w" + sd.variables().size(), Nets.normal(random, shape).muli(0.4));
  }

  private SDVariable in(long... shape) {
    return sd.placeHolder("in", DataType.FLOAT, shape);
  }

  private SDVariable labels() {
    return sd.placeHolder("labels", DataType.FLOAT, -1, CLASSES);
  }

  private SameDiff trained(SDVariable... losses) {
    sd.setLossVariables(losses);
    sd.setTrainingConfig(
        TrainingConfig.builder()
            .updater(new Sgd(0.05))
            .l2(1e-2)
            .dataSetFeatureMapping("in")
            .dataSetLabelMapping("labels")
            .build());
    return sd;
  }

  private SameDiff classifying(SDVariable rows, int width) {
    SDVariable logits = sd.nn().linear("out", rows, weights(width, CLASSES), weights(CLASSES));
    return trained(sd.loss().softmaxCrossEntropy(labels(), logits, null));
  }

  /** A loss of [rows, 3] predictions and labels. */
  static SameDiff withLoss(BiFunction<SDVariable, SDVariable, SDVariable> loss) {
    SameDiffGraphs it = new SameDiffGraphs();
    SDVariable hidden =
        it.sd.math().tanh(it.in(-1, IN).mmul(it.weights(IN, 4)).add(it.weights(1, 4)));
    return it.trained(loss.apply(hidden.mmul("out", it.weights(4, CLASSES)), it.labels()));
  }

  /** Any function of two trained values of [rows, 2, 3], whose elements each count otherwise. */
  static SameDiff withOp(BiFunction<SDVariable, SDVariable, SDVariable> op) {
    SameDiffGraphs it = new SameDiffGraphs();
    SDVariable in = it.in(-1, IN);
    SDVariable result =
        op.apply(
            in.mmul(it.weights(IN, 6)).reshape(-1, 2, 3),
            in.mmul(it.weights(IN, 6)).reshape(-1, 2, 3));
    SDVariable out = it.sd.math().tanh("out", result.add(0.3));
    return it.trained(out.mean().add(it.labels().mean()));
  }

  static SameDiff cnn() {
    SameDiffGraphs it = new SameDiffGraphs();
    SameDiff sd = it.sd;
    Conv2DConfig same = Conv2DConfig.builder().kH(3).kW(2).paddingMode(PaddingMode.SAME).build();
    SDVariable x =
        sd.nn()
            .relu(
                sd.cnn().conv2d(it.in(-1, 2, 6, 6), it.weights(3, 2, 2, 4), it.weights(4), same),
                0);
    x = sd.cnn().maxPooling2d(x, Pooling2DConfig.builder().kH(2).kW(2).sH(1).sW(1).build());
    x = x.add(sd.cnn().conv2d(x, it.weights(3, 2, 4, 4), same));
    x =
        sd.cnn()
            .avgPooling2d(x, Pooling2DConfig.builder().kH(2).kW(3).sH(2).sW(2).pH(1).pW(1).build());
    return it.classifying(sd.math().tanh(x).reshape(-1, 36), 36);
  }

  /** Tied embeddings, causal attention by hand, ND4J's own under a mask, and an MLP. */
  static SameDiff transformer() {
    SameDiffGraphs it = new SameDiffGraphs();
    SameDiff sd = it.sd;
    SDVariable ids = it.in(-1, LENGTH);
    SDVariable table = it.weights(VOCABULARY, WIDTH);
    SDVariable x = sd.gather(table, ids.castTo(DataType.INT32), 0).add(it.weights(LENGTH, WIDTH));
    SDVariable rows = it.norm(x.reshape(-1, WIDTH));
    List<SDVariable> heads =
        Stream.generate(
                () ->
                    rows.mmul(it.weights(WIDTH, WIDTH))
                        .reshape(-1, LENGTH, 2, WIDTH / 2)
                        .permute(0, 2, 1, 3))
            .limit(3)
            .toList();
    SDVariable positions = sd.constant(Nd4j.arange(LENGTH).castTo(DataType.FLOAT));
    SDVariable future =
        positions.reshape(1, LENGTH).sub(positions.reshape(LENGTH, 1)).gt(0).castTo(DataType.FLOAT);
    SDVariable scores =
        sd.mmul(heads.get(0), heads.get(1), false, true, false).div(2).sub(future.mul(1e4));
    x =
        x.add(
            sd.mmul(sd.nn().softmax(scores, 3), heads.get(2))
                .permute(0, 2, 1, 3)
                .reshape(-1, LENGTH, WIDTH));
    SDVariable series = x.permute(0, 2, 1);
    SDVariable attended =
        sd.nn()
            .multiHeadDotProductAttention(
                series,
                series,
                series,
                it.weights(2, 3, WIDTH),
                it.weights(2, 3, WIDTH),
                it.weights(2, 3, WIDTH),
                it.weights(6, WIDTH),
                ids.castTo(DataType.INT32).neq(0).castTo(DataType.FLOAT),
                true);
    SDVariable last =
        it.norm(
            x.add(attended.permute(0, 2, 1))
                .get(SDIndex.all(), SDIndex.point(LENGTH - 1), SDIndex.all()));
    SDVariable logits =
        sd.mmul(
            "out",
            sd.nn().gelu(last.mmul(it.weights(WIDTH, WIDTH)).add(it.weights(WIDTH))),
            table,
            false,
            true,
            false);
    SDVariable next =
        sd.placeHolder("labels", DataType.FLOAT, -1, 1).castTo(DataType.INT32).reshape(-1);
    return it.trained(sd.loss().sparseSoftmaxCrossEntropy(logits, next).mean());
  }

  private SDVariable norm(SDVariable rows) {
    return sd.nn().layerNorm(rows, weights(WIDTH), weights(WIDTH), false, 1);
  }

  /** The first id of a row is never 0, which is padding. */
  static List<DataSet> texts() {
    Random random = new Random(1);
    return Stream.of(5, 2, 4)
        .map(
            rows -> {
              DataSet batch = new DataSet(Nd4j.zeros(rows, LENGTH), Nd4j.zeros(rows, 1));
              for (int i = 0; i < rows * LENGTH; i++) {
                batch
                    .getFeatures()
                    .putScalar(i, i % LENGTH > 0 && i % 3 == 0 ? 0 : random.nextInt(1, VOCABULARY));
                batch.getLabels().putScalar(i / LENGTH, random.nextInt(VOCABULARY));
              }
              return batch;
            })
        .toList();
  }
}
