package io.zero4j.nd4j.samediff;

import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.IntStream;
import org.nd4j.autodiff.functions.DifferentialFunction;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.BaseTransformOp;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.api.ops.ScalarOp;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.LSTMLayer;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDataFormat;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDirectionMode;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMLayerConfig;
import org.nd4j.linalg.api.ops.impl.reduce.custom.BaseDynamicCustomReduction;

/** Follows the rows of a batch through one op, if it is among those that it knows. */
final class RowFlow {
  private static final Set<String> ELEMENTWISE =
      names(
          """
          add subtract multiply divide realdiv reversesubtract reversedivide squaredsubtract Pow
          mergeadd mergeavg mergemax mergesum maximum minimum floordiv floormod mod tf_atan2
          equals not_equals greater greater_equal less less_equal select
          boolean_and boolean_or boolean_xor boolean_not
          cast identity stop_gradient zeroslike zeros_like ones_as ClipByValue
          elu prelu thresholdedrelu dropout dropout_inverted alpha_dropout
          weighted_cross_entropy_with_logits""");

  /** Their first input has the batch along its first axis, as has their result of equal rank. */
  private static final Set<String> LAYERS =
      names(
          """
          conv1d conv2d conv3dnew deconv2d deconv3d depthwise_conv2d sconv2d
          maxpool2d avgpool2d maxpool3dnew avgpool3dnew upsampling2d upsampling3d lrn batchnorm
          biasadd xw_plus_b relu_layer space_to_depth depth_to_space""");

  /**
   * If the rows cannot be followed through one of these, it works along their axis. ND4J's gradient
   * of a running sum does, whichever axis is asked for.
   */
  private static final Set<String> ALONG_AXES =
      names("softmax log_softmax layer_norm standardize cumsum fused_batch_norm");

  private final DifferentialFunction op;
  private final int output;
  private final long[] settings;
  private final List<Optional<RowAxis>> inputs;
  private final Function<SDVariable, INDArray> values;

  /**
   * Looks at an op, at least one of whose inputs has rows.
   *
   * @param output which of its results is asked about
   * @param inputs empty for one that does not depend on the batch
   * @param values computes such an input
   */
  RowFlow(
      DifferentialFunction op,
      int output,
      List<Optional<RowAxis>> inputs,
      Function<SDVariable, INDArray> values) {
    this.op = op;
    this.output = output;
    this.settings = op instanceof DynamicCustomOp custom ? custom.iArgs() : new long[0];
    this.inputs = inputs;
    this.values = values;
  }

  private static Set<String> names(String words) {
    return Set.of(words.split("\\s+", -1));
  }

  private boolean isElementwise() {
    return op instanceof ScalarOp
        || op instanceof BaseTransformOp
        || ELEMENTWISE.contains(op.opName());
  }

  private boolean reducesKnownAxes() {
    return op instanceof BaseDynamicCustomReduction && inputs.size() == 1;
  }

  /** Whether an empty {@link #result} means that the op mixes rows, and not just that it may. */
  boolean isConclusive() {
    return switch (op.opName()) {
      case "matmul" -> inputs.size() == 2 && rank(0) > 1 && rank(1) > 1;
      case "moments" -> ofFirstAlone().filter(rows -> rows.isAmong(settings)).isPresent();
      default -> isElementwise() || reducesKnownAxes() || ALONG_AXES.contains(op.opName());
    };
  }

  /** Where the op's result has the rows; empty unless it is known to keep them apart. */
  Optional<RowAxis> result() {
    String name = op.opName();
    if (isElementwise()) {
      return elementwise();
    }
    if (reducesKnownAxes()) {
      boolean keeps = ((BaseDynamicCustomReduction) op).isKeepDims();
      return ofFirstAlone()
          .filter(_ -> settings.length > 0 && settings[0] != Integer.MAX_VALUE)
          .flatMap(rows -> keeps ? rows.along(settings) : rows.without(settings));
    }
    return switch (name) {
      case "matmul" -> product();
      case "gather" -> gathered();
      case "concat" -> ofAll().flatMap(rows -> rows.along(settings));
      case "stack" -> ofAll().filter(_ -> settings.length == 1).map(rows -> rows.with(settings[0]));
      case "dot_product_attention", "multi_head_dot_product_attention" ->
          inputs.stream().flatMap(Optional::stream).allMatch(rows -> rows.axis() == 0)
              ? inputs.getFirst().filter(_ -> op.outputVariables().length == 1)
              : Optional.empty();
      case "softmax_cross_entropy_loss_with_logits" ->
          ofAll().flatMap(rows -> rows.without(settings.length == 0 ? -1 : settings[0]));
      case "sparse_softmax_cross_entropy_loss_with_logits" ->
          inputs.stream().allMatch(input -> input.filter(rows -> rows.axis() == 0).isPresent())
              ? Optional.of(RowAxis.first(Math.min(rank(0), rank(1))))
              : Optional.empty();
      default -> ofFirstAlone().flatMap(this::reshaped);
    };
  }

  private Optional<RowAxis> reshaped(RowAxis rows) {
    return switch (op.opName()) {
      case "softmax", "log_softmax" -> rows.along(settings.length == 0 ? -1 : settings[0]);
      case "layer_norm", "standardize", "reverse" -> rows.along(settings);

      case "lstmLayer" -> recurrent(rows);
      case "transpose", "permute" -> Optional.of(rows.permuted(settingsOrInput()));
      case "squeeze" -> rows.without(settings);
      case "unstack" -> settings.length == 0 ? Optional.empty() : rows.without(settings[0]);
      case "split" -> settings.length < 2 ? Optional.empty() : rows.along(settings[1]);
      case "expand_dims", "onehot" ->
          settings.length == 0 ? Optional.empty() : Optional.of(rows.with(settings[0]));
      case "reshape" -> regrouped(rows);
      case "strided_slice" -> sliced(rows);
      default -> Optional.of(rows).filter(_ -> LAYERS.contains(op.opName()) && rows.axis() == 0);
    };
  }

  /** Inputs are broadcast against each other, and their rows must meet on one axis. */
  Optional<RowAxis> elementwise() {
    int rank = IntStream.range(0, inputs.size()).map(this::rank).max().orElseThrow();
    return only(
        inputs.stream().flatMap(Optional::stream).map(rows -> rows.broadcastTo(rank)).toList());
  }

  /** The first input's rows, if no other input has any. */
  Optional<RowAxis> ofFirstAlone() {
    return inputs.getFirst().filter(_ -> inputs.stream().skip(1).allMatch(Optional::isEmpty));
  }

  private Optional<RowAxis> ofAll() {
    return only(inputs).flatMap(Function.identity());
  }

  private static <T> Optional<T> only(List<T> all) {
    return Optional.of(all.getFirst()).filter(first -> all.stream().allMatch(first::equals));
  }

  /** The rows must not lie along the axis that is summed over, nor along two of the result. */
  private Optional<RowAxis> product() {
    if (inputs.size() != 2 || rank(0) < 2 || rank(1) < 2) {
      return Optional.empty();
    }
    int rank = Math.max(rank(0), rank(1));
    List<Optional<RowAxis>> factors =
        IntStream.range(0, 2)
            .filter(side -> inputs.get(side).isPresent())
            .mapToObj(
                side ->
                    transposedIf(side, inputs.get(side).orElseThrow())
                        .broadcastTo(rank)
                        .along(side == 0 ? -1 : -2))
            .toList();
    return only(factors).flatMap(Function.identity()).map(rows -> transposedIf(2, rows));
  }

  private RowAxis transposedIf(int setting, RowAxis rows) {
    return setting < settings.length && settings[setting] != 0 ? rows.transposed() : rows;
  }

  /** The batch picks along the first axis of a table, or fixed indices pick within each row. */
  private Optional<RowAxis> gathered() {
    if (inputs.size() != 2 || settings.length == 0) {
      return Optional.empty();
    }
    int rank = rank(0) + rank(1) - 1;
    int axis = Math.floorMod(settings[0], rank(0));
    return inputs.getFirst().isEmpty()
        ? inputs.get(1).filter(_ -> axis == 0).map(rows -> new RowAxis(rows.axis(), rank))
        : ofFirstAlone()
            .filter(rows -> rows.axis() < axis)
            .map(rows -> new RowAxis(rows.axis(), rank));
  }

  /** Its results are the whole sequence, if asked for, and then the last states. */
  private Optional<RowAxis> recurrent(RowAxis rows) {
    LSTMLayerConfig config = ((LSTMLayer) op).getConfiguration();
    LSTMDataFormat format = config.getLstmdataformat();
    if (format == LSTMDataFormat.T2NS || rows.axis() != (format == LSTMDataFormat.TNS ? 1 : 0)) {
      return Optional.empty();
    }
    if (output == 0 && config.isRetFullSequence()) {
      return Optional.of(rows);
    }
    LSTMDirectionMode direction = config.getDirectionMode();
    boolean oneWay = direction == LSTMDirectionMode.FWD || direction == LSTMDirectionMode.BWD;
    return Optional.of(oneWay ? RowAxis.first(2) : new RowAxis(1, 3));
  }

  /** In row-major order, a free first axis takes the rows' elements one row after another. */
  private Optional<RowAxis> regrouped(RowAxis rows) {
    long[] shape = Arrays.stream(settingsOrInput()).filter(size -> size != -'c').toArray();
    boolean rowMajor = Arrays.stream(settings).noneMatch(setting -> setting == -'f');
    return rows.axis() == 0 && rowMajor && shape.length > 0 && shape[0] == -1
        ? Optional.of(RowAxis.first(shape.length))
        : Optional.empty();
  }

  /** Its settings are five masks (begin, ellipsis, end, new, shrink), then begins, ends, steps. */
  private Optional<RowAxis> sliced(RowAxis rows) {
    int axes = (settings.length - 5) / 3;
    if (axes < 1 || settings[1] != 0 || settings[3] != 0) {
      return Optional.empty();
    }
    boolean whole =
        rows.axis() >= axes
            || ((settings[0] & settings[2] & (1L << rows.axis())) != 0
                && settings[5 + 2 * axes + rows.axis()] == 1);
    long[] shrunk =
        IntStream.range(0, axes)
            .filter(axis -> (settings[4] >> axis) % 2 == 1)
            .asLongStream()
            .toArray();
    return !whole
        ? Optional.empty()
        : shrunk.length == 0 ? Optional.of(rows) : rows.without(shrunk);
  }

  private long[] settingsOrInput() {
    return inputs.size() > 1 ? values.apply(op.arg(1)).toLongVector() : settings;
  }

  private int rank(int input) {
    return inputs.get(input).map(RowAxis::rank).orElseGet(() -> values.apply(op.arg(input)).rank());
  }
}
