package io.zero4j.nd4j.standin;

import static org.deeplearning4j.nn.params.BatchNormalizationParamInitializer.BETA;
import static org.deeplearning4j.nn.params.BatchNormalizationParamInitializer.GAMMA;
import static org.deeplearning4j.nn.params.BatchNormalizationParamInitializer.GLOBAL_LOG_STD;
import static org.deeplearning4j.nn.params.BatchNormalizationParamInitializer.GLOBAL_MEAN;
import static org.deeplearning4j.nn.params.BatchNormalizationParamInitializer.GLOBAL_VAR;

import io.zero4j.nd4j.array.FlatArrays;
import java.util.Arrays;
import java.util.Objects;
import java.util.function.IntToDoubleFunction;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.gradient.DefaultGradient;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.layers.normalization.BatchNormalization;
import org.deeplearning4j.nn.workspace.ArrayType;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/**
 * DL4J's batch norm, whose training passes take their statistics over all ranks' rows. Forward and
 * backward each cost one small sum across the ranks. Outside {@code fit} it is the stock layer.
 */
final class SyncBatchNorm extends BatchNormalization {
  private static final long serialVersionUID = 1;

  private final transient PassState pass;
  private final transient UnaryOperator<double[]> sumOverRanks;

  /** What the latest forward normalized each channel by. */
  private double[] mean = {};

  private double[] variance = {};

  /** Takes the place of a layer that is not amid a pass. */
  SyncBatchNorm(BatchNormalization stock, PassState pass, UnaryOperator<double[]> sumOverRanks) {
    super(stock.conf(), DataType.FLOAT);
    this.pass = pass;
    this.sumOverRanks = sumOverRanks;
    setIndex(stock.getIndex());
    setListeners(stock.getListeners());
    setParamsViewArray(stock.params());
    setParamTable(stock.paramTable());
  }

  /** Visits elements that lie side by side, and are all of one channel. */
  @FunctionalInterface
  private interface Run {
    void visit(int channel, int from, int to);
  }

  private int channels() {
    return (int) layerConf().getNOut();
  }

  /** Goes through the elements of an array like this one, in row-major order. */
  private void eachRun(INDArray like, Run run) {
    boolean planar = like.rank() == 4 && layerConf().getCnn2DFormat() == CNN2DFormat.NCHW;
    int length = planar ? (int) (like.size(2) * like.size(3)) : 1;
    int channels = channels();
    long elements = like.length();
    for (int from = 0; from < elements; ) {
      for (int channel = 0; channel < channels; channel++, from += length) {
        run.visit(channel, from, from + length);
      }
    }
  }

  private double[] byChannel(IntToDoubleFunction value) {
    return IntStream.range(0, channels()).mapToDouble(value).toArray();
  }

  private double[] parameter(String key) {
    float[] values = FlatArrays.floats(getParam(key));
    return byChannel(channel -> values[channel]);
  }

  private double[] runningVariance() {
    return layerConf().isUseLogStd()
        ? Arrays.stream(parameter(GLOBAL_LOG_STD)).map(log -> Math.pow(10, 2 * log)).toArray()
        : parameter(GLOBAL_VAR);
  }

  private double[] inverseStd() {
    return byChannel(channel -> 1 / Math.sqrt(variance[channel] + layerConf().getEps()));
  }

  @Override
  public INDArray preOutput(INDArray input, TrainingMode mode, LayerWorkspaceMgr workspaces) {
    // DL4J has no backward for other ranks of input, and says so itself.
    if (!pass.isRunning() || (input.rank() != 2 && input.rank() != 4)) {
      return super.preOutput(input, mode, workspaces);
    }
    float[] x = FlatArrays.floats(input);
    if (mode == TrainingMode.TRAIN) {
      measure(input, x);
    } else {
      mean = parameter(GLOBAL_MEAN);
      variance = runningVariance();
    }
    boolean locked = layerConf().isLockGammaBeta();
    // DL4J applies a locked gamma and beta only if both differ from their defaults.
    boolean affine = layerConf().getGamma() != 1 && layerConf().getBeta() != 0;
    double[] gamma =
        locked ? byChannel(_ -> affine ? layerConf().getGamma() : 1) : parameter(GAMMA);
    double[] beta = locked ? byChannel(_ -> affine ? layerConf().getBeta() : 0) : parameter(BETA);
    double[] inverseStd = inverseStd();
    eachRun(
        input,
        (c, from, to) -> {
          for (int i = from; i < to; i++) {
            x[i] = (float) ((x[i] - mean[c]) * inverseStd[c] * gamma[c] + beta[c]);
          }
        });
    return arrayOf(x, input.shape(), ArrayType.ACTIVATIONS, workspaces);
  }

  /** Sums of squares in fp64 leave the variance of fp32 values exact enough. */
  private void measure(INDArray input, float[] x) {
    int channels = channels();
    double[] mine = new double[2 * channels + 1];
    eachRun(
        input,
        (c, from, to) -> {
          for (int i = from; i < to; i++) {
            mine[c] += x[i];
            mine[channels + c] += (double) x[i] * x[i];
          }
        });
    mine[2 * channels] = (double) x.length / channels;
    double[] all = sumOverRanks.apply(mine);
    double count = all[2 * channels];
    mean = byChannel(c -> all[c] / count);
    variance = byChannel(c -> Math.max(0, all[channels + c] / count - mean[c] * mean[c]));
  }

  @Override
  public Pair<Gradient, INDArray> backpropGradient(INDArray epsilon, LayerWorkspaceMgr workspaces) {
    if (epsilon.rank() != 2 && epsilon.rank() != 4) {
      return super.backpropGradient(epsilon, workspaces);
    }
    assertInputSet(true);
    float[] x = FlatArrays.floats(input);
    float[] dy = FlatArrays.floats(epsilon);
    int channels = channels();
    double[] mine = new double[3 * channels + 1];
    eachRun(
        epsilon,
        (c, from, to) -> {
          for (int i = from; i < to; i++) {
            mine[c] += dy[i];
            mine[channels + c] += dy[i] * (x[i] - mean[c]);
            // Zero over the batch, unless a frozen layer has used its running mean.
            mine[2 * channels + c] += x[i] - mean[c];
          }
        });
    mine[3 * channels] = (double) x.length / channels;
    double[] all = sumOverRanks.apply(mine);
    double count = all[3 * channels];
    double[] inverseStd = inverseStd();
    double[] gamma =
        layerConf().isLockGammaBeta() ? byChannel(_ -> layerConf().getGamma()) : parameter(GAMMA);
    double[] slope = byChannel(c -> all[channels + c] / count * inverseStd[c] * inverseStd[c]);
    double[] offset = byChannel(c -> (all[c] - slope[c] * all[2 * channels + c]) / count);
    eachRun(
        epsilon,
        (c, from, to) -> {
          for (int i = from; i < to; i++) {
            double centred = dy[i] - offset[c] - slope[c] * (x[i] - mean[c]);
            dy[i] = (float) (gamma[c] * inverseStd[c] * centred);
          }
        });
    Gradient gradient = changeOfRunningStatistics();
    if (!layerConf().isLockGammaBeta()) {
      // This rank's share: the engine sums gradients.
      put(gradient, GAMMA, c -> mine[channels + c] * inverseStd[c]);
      put(gradient, BETA, c -> mine[c]);
    }
    return new Pair<>(
        gradient, arrayOf(dy, epsilon.shape(), ArrayType.ACTIVATION_GRAD, workspaces));
  }

  /** DL4J moves them by subtracting these "gradients", which are the same on all ranks. */
  private Gradient changeOfRunningStatistics() {
    Gradient gradient = new DefaultGradient();
    double momentum = 1 - layerConf().getDecay();
    double[] oldMean = parameter(GLOBAL_MEAN);
    double[] old = runningVariance();
    double[] next = byChannel(c -> old[c] + momentum * (variance[c] - old[c]));
    put(gradient, GLOBAL_MEAN, c -> momentum * (oldMean[c] - mean[c]));
    if (layerConf().isUseLogStd()) {
      put(gradient, GLOBAL_LOG_STD, c -> Math.log10(old[c] / next[c]) / 2);
    } else {
      put(gradient, GLOBAL_VAR, c -> old[c] - next[c]);
    }
    return gradient;
  }

  private void put(Gradient gradient, String key, IntToDoubleFunction values) {
    INDArray view = Objects.requireNonNull(gradientViews.get(key));
    view.assign(Nd4j.createFromArray(byChannel(values)).castTo(DataType.FLOAT));
    gradient.setGradientFor(key, view);
  }

  private static INDArray arrayOf(
      float[] values, long[] shape, ArrayType type, LayerWorkspaceMgr workspaces) {
    INDArray array = workspaces.createUninitialized(type, DataType.FLOAT, shape, 'c');
    FlatArrays.copy(values, array);
    return array;
  }
}
