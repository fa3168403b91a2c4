package io.zero4j.nd4j;

import static java.util.Map.entry;

import java.util.Map;
import java.util.function.BiFunction;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.nd4j.autodiff.loss.LossReduce;
import org.nd4j.autodiff.samediff.SDIndex;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.controlflow.compat.StopGradient;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.Conv2DConfig;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Small graphs that between them, and with {@link SameDiffGraphs}, have every op that is lowered.
 */
final class SameDiffOps {
  private interface Ops {
    SDVariable of(SameDiff sd, SDVariable x, SDVariable y);
  }

  /** Each takes two values of [rows, 2, 3]. */
  private static final Map<String, Ops> OPS =
      Map.ofEntries(
          entry(
              "arithmetic",
              (sd, x, y) ->
                  sd.math()
                      .mergeAdd(
                          x.mul(y).rsub(y),
                          x.div(y.mul(y).add(1)),
                          sd.math().abs(x).add(1).rdiv(y),
                          x.squaredDifference(y).neg(),
                          sd.max(x, y).sub(sd.min(x, y).mul(0.5)))),
          entry(
              "broadcasts",
              (_, x, y) -> x.mul(y.mean(true, 1)).sub(y.sum(true, 0, 2)).div(x.norm2(true, 2))),
          entry(
              "scalars",
              (sd, x, y) ->
                  sd.math()
                      .pow(sd.math().exp(x.div(3)), 1.5)
                      .rdiv(2)
                      .add(
                          y.sub(1)
                              .rsub(0.5)
                              .mul(
                                  x.gt(0.1)
                                      .castTo(DataType.FLOAT)
                                      .sub(
                                          x.lt(-0.2)
                                              .castTo(DataType.FLOAT)
                                              .add(
                                                  x.castTo(DataType.INT32)
                                                      .eq(0)
                                                      .castTo(DataType.FLOAT)))))),
          entry(
              "functions",
              (sd, x, y) ->
                  sd.math()
                      .log(sd.math().sqrt(sd.math().square(x).add(1)))
                      .mul(sd.math().rsqrt(sd.math().abs(y).add(1)))
                      .add(sd.math().erf(sd.identity(y)))
                      .add(sd.math().cube(x).mul(0.1))),
          entry(
              "activations",
              (sd, x, y) ->
                  sd.math()
                      .mergeAdd(
                          sd.nn().sigmoid(x),
                          sd.nn().swish(y),
                          sd.nn().selu(x),
                          sd.nn().softplus(y),
                          sd.nn().softsign(x),
                          sd.nn().hardTanh(y),
                          sd.nn().hardSigmoid(x),
                          sd.nn().elu(y),
                          sd.nn().leakyRelu(x, 0.2),
                          sd.nn().relu6(y.mul(5), 0))
                      .mul(0.1)),
          entry(
              "reductions",
              (sd, x, y) ->
                  sd.math()
                      .mergeAdd(
                          x.max(2),
                          x.norm1(2),
                          sd.variance(x, false, 2),
                          y.min(2),
                          y.std(true, 2),
                          sd.squaredNorm(y, 2))
                      .mul(0.2)),
          entry("uncorrected std", (_, x, y) -> x.std(false, 2).mul(y.mean(2))),
          entry(
              "integers",
              (sd, x, y) -> {
                SDVariable ids = sd.getVariable("in").castTo(DataType.INT32);
                SDVariable flags =
                    sd.math()
                        .mergeAdd(
                            ids.mul(2.5).add(0.5).castTo(DataType.FLOAT),
                            ids.gt(-0.5).castTo(DataType.FLOAT),
                            ids.castTo(DataType.BOOL)
                                .castTo(DataType.INT32)
                                .eq(1)
                                .castTo(DataType.FLOAT),
                            sd.oneHot(ids, 2).sum(2));
                return x.sum(1, 2).add(y.sum(1, 2)).mul(flags.mean(1)).mul(0.1);
              }),
          entry(
              "softmaxes",
              (sd, x, y) ->
                  sd.nn()
                      .softmax(x, 1)
                      .mul(sd.nn().logSoftmax(y).add(new StopGradient(sd, x).outputVariable()))),
          entry(
              "norms",
              (sd, x, y) ->
                  sd.nn().layerNorm(x, y.mean(0, 2), true, 1, 2).add(sd.math().standardize(y, 2))),
          entry(
              "norms of flat rows",
              (sd, x, y) -> {
                SDVariable flat = x.sub(new StopGradient(sd, x).outputVariable()).reshape(-1, 3);
                return sd.nn()
                    .layerNorm(flat, y.mean(0, 1), y.max(0, 1), false, 1)
                    .add(sd.math().standardize(flat, 1));
              }),
          entry(
              "bias",
              (sd, x, y) ->
                  sd.nn()
                      .reluLayer(
                          sd.nn().biasAdd(x, y.mean(0, 1), false).reshape(-1, 3),
                          sd.transpose(y.mean(0)),
                          y.sum(0, 2))),
          entry(
              "shapes",
              (sd, x, y) ->
                  sd.concat(
                          1,
                          sd.stack(
                              1,
                              sd.unstack(x, 2, 3)[2],
                              sd.squeeze(sd.slice(y, new int[] {0, 0, 1}, -1, 2, 1), 2)),
                          sd.tile(sd.expandDims(x.sum(2), 1), 1, 2, 1))
                      .mul(y.get(SDIndex.all(), SDIndex.interval(1, 2), SDIndex.interval(0, 2)))),
          entry(
              "computed shapes",
              (sd, x, y) -> sd.reshape(sd.gather(x, new int[] {1, 2, 0}, 2), sd.shape(y)).mul(y)),
          entry(
              "attention",
              (sd, x, y) ->
                  sd.nn()
                      .dotProductAttention(x, y, x.mul(y), null, true)
                      .add(
                          sd.nn()
                              .dotProductAttention(
                                  y, x, y, x.sum(1).gt(-1).castTo(DataType.FLOAT), false))),
          entry(
              "depthwise",
              (sd, x, y) ->
                  sd.cnn()
                      .depthWiseConv2d(
                          x.reshape(-1, 1, 3, 2),
                          y.mean(0).reshape(1, 1, 2, 3),
                          Conv2DConfig.builder().kH(1).kW(1).dataFormat("NHWC").build())));

  /** Each takes predictions and one-hot labels. */
  private static final Map<String, Ops> LOSSES =
      Map.ofEntries(
          entry(
              "smoothed",
              (sd, out, labels) ->
                  sd.loss()
                      .softmaxCrossEntropy(
                          labels,
                          out,
                          labels.get(SDIndex.all(), SDIndex.point(0)).mul(3),
                          LossReduce.MEAN_BY_NONZERO_WEIGHT_COUNT,
                          0.1)
                      .add(
                          sd.loss()
                              .sigmoidCrossEntropy(
                                  labels, out, labels.add(1), LossReduce.MEAN_BY_WEIGHT, 0.2))),
          entry(
              "regression",
              (sd, out, labels) ->
                  sd.loss()
                      .meanSquaredError(labels, out, null, LossReduce.SUM)
                      .mul(0.1)
                      .add(sd.loss().huberLoss(labels, out, null, 0.7))
                      .add(
                          sd.loss().absoluteDifference(labels, out, null, LossReduce.NONE).mean())),
          entry(
              "others",
              (sd, out, labels) ->
                  sd.loss()
                      .hingeLoss(labels, out, null)
                      .add(sd.loss().logLoss(labels, sd.nn().sigmoid(out)))
                      .add(sd.loss().l2Loss(out).mul(0.01))),
          entry(
              "one-hot",
              (sd, out, labels) ->
                  sd.oneHot(sd.constant(Nd4j.createFromArray(1)), 3).mul(out).add(labels).norm2()));

  static Supplier<SameDiff> graph(String name) {
    Ops ops = OPS.getOrDefault(name, LOSSES.get(name));
    BiFunction<SDVariable, SDVariable, SDVariable> function =
        (x, y) -> ops.of(x.getSameDiff(), x, y);
    return () ->
        OPS.containsKey(name) ? SameDiffGraphs.withOp(function) : SameDiffGraphs.withLoss(function);
  }

  static Stream<String> cases() {
    return Stream.concat(OPS.keySet().stream(), LOSSES.keySet().stream());
  }

  private SameDiffOps() {}
}
