package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.Averaging;
import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import org.nd4j.autodiff.functions.DifferentialFunction;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.BaseReduceOp;
import org.nd4j.linalg.api.ops.impl.loss.BaseLoss;

/**
 * Reads from a graph whether its loss is a mean or a sum of terms that each depend on one row, so
 * that the ranks' gradients can be put together. It proves that through the ops that {@link
 * RowFlow} knows. Of any other it assumes that it keeps the rows apart, and says so.
 */
final class LossForm {
  private static final Set<String> SUMS = Set.of("add", "subtract", "mergeadd");
  private static final Set<String> SHIFTS = Set.of("add_scalar", "sub_scalar", "rsub_scalar");

  /** They are linear in their first input. */
  private static final Set<String> SCALINGS =
      Set.of(
          "identity",
          "neg",
          "mul_scalar",
          "div_scalar",
          "multiply",
          "divide",
          "reduce_mean",
          "reduce_sum",
          "reshape");

  private static final Set<String> MOVES =
      Set.of("transpose", "permute", "expand_dims", "stack", "einsum");
  private static final Set<String> PRODUCTS = Set.of("matmul", "tensordot");

  /** How a variable depends on the batch. */
  private sealed interface Form {}

  private enum Whole implements Form {
    /** It does not depend on the batch. */
    FIXED,
    MEAN,
    SUM
  }

  /**
   * It still has the batch's rows.
   *
   * @param where empty once that cannot be proved
   * @param moved whether an op may have taken them from the first axis, where they are otherwise
   *     assumed to be
   */
  private record Rows(Optional<RowAxis> where, boolean moved) implements Form {}

  private final SameDiff graph;
  private final Map<String, Form> known = new HashMap<>();

  /** The first thing that could not be proved. */
  private @Nullable String doubt;

  private LossForm(SameDiff graph) {
    this.graph = graph;
  }

  /**
   * Reads a graph whose variables are still its own.
   *
   * @throws BadInputException naming the first thing that is neither a mean nor a sum
   */
  static Joining of(SameDiff graph) {
    return new LossForm(graph).read();
  }

  private Joining read() {
    Form total = sum(graph.getLossVariables().stream().map(this::form).toList()).orElse(null);
    if (total != Whole.MEAN && total != Whole.SUM) {
      throw refusal("the losses are not all means, or all sums");
    }
    boolean mean = total == Whole.MEAN;
    GradientQuirks quirks = new GradientQuirks(graph);
    if (mean && quirks.hasUnreducedLoss() && quirks.bypassesUnreducedLosses()) {
      throw refusal(
          "ND4J gives the mean of an unreduced loss the gradient of its sum, but not so the other terms");
    }
    boolean meanGradient = mean && !quirks.hasUnreducedLoss();
    return new Joining(
        mean ? Averaging.ROWS : Averaging.NONE,
        meanGradient,
        Optional.ofNullable(doubt).map(reason -> warning(reason, meanGradient)));
  }

  private String warning(String reason, boolean mean) {
    return ("The gradient of the loss %s is taken to be a %s over rows. That cannot be proved, since"
            + " %s. Training matches plain fit if each row's loss and gradient depend on that row"
            + " alone. To confirm this and end the warning, pass ShardedSameDiff.of Averaging.%s")
        .formatted(graph.getLossVariables(), mean ? "mean" : "sum", reason, mean ? "ROWS" : "NONE");
  }

  private BadInputException refusal(String reason) {
    return new BadInputException(
        "the graph does not show whether its loss %s is a mean or a sum over rows, since %s:"
                .formatted(graph.getLossVariables(), reason)
            + " pass ShardedSameDiff.of an Averaging, ROWS for a mean or NONE for a sum."
            + " An op that does mix rows then sees only those of its own rank");
  }

  private void doubt(String reason) {
    if (doubt == null) {
      doubt = reason;
    }
  }

  /** A fixed term survives averaging, but a sum over ranks would count it once for each. */
  private static Optional<Form> sum(List<Form> terms) {
    Set<Form> kinds = Set.copyOf(terms);
    if (kinds.equals(Set.of(Whole.MEAN, Whole.FIXED))) {
      return Optional.of(Whole.MEAN);
    }
    return kinds.size() == 1 ? Optional.of(terms.getFirst()) : Optional.empty();
  }

  private Form form(String variable) {
    Form form = known.get(variable);
    if (form == null) {
      // A loop leads back here, over the rows of its body.
      known.put(variable, new Rows(Optional.empty(), false));
      DifferentialFunction op = graph.getVariableOutputOp(variable);
      form =
          op == null
              ? ofLeaf(graph.getVariable(variable))
              : through(op).orElseThrow(() -> refusal(mayMixRows(op)));
      known.put(variable, form);
    }
    return form;
  }

  private static String mayMixRows(DifferentialFunction op) {
    return "the op %s that makes %s may mix rows"
        .formatted(op.opName(), op.outputVariablesNames()[0]);
  }

  private Form ofLeaf(SDVariable leaf) {
    if (!leaf.isPlaceHolder()) {
      return Whole.FIXED;
    }
    long[] shape = leaf.placeholderShape();
    if (shape == null || shape.length == 0) {
      doubt("the placeholder " + leaf.name() + " has no shape with an axis of rows");
      return new Rows(Optional.empty(), false);
    }
    return new Rows(Optional.of(RowAxis.first(shape.length)), false);
  }

  private Optional<Form> through(DifferentialFunction op) {
    List<Form> inputs = Arrays.stream(op.args()).map(input -> form(input.name())).toList();
    List<Form> varying = inputs.stream().filter(input -> input != Whole.FIXED).toList();
    String name = op.opName();
    if (varying.isEmpty()) {
      return Optional.of(Whole.FIXED);
    }
    if (varying.stream().allMatch(Rows.class::isInstance)) {
      return ofRows(op, inputs);
    }
    if (SUMS.contains(name)) {
      return sum(inputs);
    }
    if (SHIFTS.contains(name)) {
      return sum(List.of(inputs.getFirst(), Whole.FIXED));
    }
    boolean linear =
        name.equals("multiply")
            || (inputs.getFirst() != Whole.FIXED
                && (SCALINGS.contains(name)
                    || (name.equals("cast") && op.outputVariable().dataType().isFPType())));
    return Optional.of(varying.getFirst()).filter(_ -> linear && varying.size() == 1);
  }

  private Optional<Form> ofRows(DifferentialFunction op, List<Form> inputs) {
    List<Rows> rows = inputs.stream().filter(Rows.class::isInstance).map(Rows.class::cast).toList();
    // A product's first axis is that of its left factor.
    boolean moved =
        rows.stream().anyMatch(Rows::moved)
            || MOVES.contains(op.opName())
            || (PRODUCTS.contains(op.opName()) && inputs.getFirst() == Whole.FIXED);
    if (rows.stream().allMatch(each -> each.where.isPresent())) {
      Optional<Form> proved = proved(op, inputs, moved);
      if (proved.isPresent()) {
        return proved;
      }
    }
    doubt(mayMixRows(op));
    return assumed(op, inputs, new Rows(Optional.empty(), moved));
  }

  private Optional<Form> proved(DifferentialFunction op, List<Form> inputs, boolean moved) {
    List<Optional<RowAxis>> axes =
        inputs.stream()
            .map(input -> input instanceof Rows rows ? rows.where : Optional.<RowAxis>empty())
            .toList();
    RowFlow flow = new RowFlow(op, axes, this::value);
    Function<RowAxis, Form> along = axis -> new Rows(Optional.of(axis), moved);
    return switch (op) {
      case BaseLoss loss ->
          flow.elementwise()
              .flatMap(rows -> termsOf(loss, rows))
              .flatMap(terms -> ofLoss(loss, along.apply(terms), inputs.get(1)));
      // A second input holds axes that are not known here.
      case BaseReduceOp reduce when inputs.size() > 1 && reducesAll(reduce) -> Optional.empty();
      case BaseReduceOp reduce ->
          flow.elementwise()
              .flatMap(
                  rows ->
                      reducesAll(reduce) || rows.isAmong(axesOf(reduce))
                          ? overRows(reduce)
                          : leftBy(reduce, rows).map(along));
      default -> op.opName().equals("l2_loss") ? Optional.of(Whole.SUM) : flow.result().map(along);
    };
  }

  private static Optional<Form> assumed(DifferentialFunction op, List<Form> inputs, Rows rows) {
    return switch (op) {
      case BaseLoss loss -> ofLoss(loss, rows, inputs.get(1));
      case BaseReduceOp reduce when reducesAll(reduce) -> overRows(reduce);
      case BaseReduceOp _ when rows.moved -> Optional.empty();
      case BaseReduceOp reduce when Arrays.stream(axesOf(reduce)).anyMatch(axis -> axis == 0) ->
          overRows(reduce);
      default -> Optional.of(op.opName().equals("l2_loss") ? Whole.SUM : rows);
    };
  }

  /** Where the rows lie before a loss reduces its terms. */
  private static Optional<RowAxis> termsOf(BaseLoss loss, RowAxis rows) {
    return switch (loss.opName()) {
      case "softmax_cross_entropy_loss" -> rows.without(-1);
      case "cosine_distance_loss" -> rows.along(loss.getIArgument(1));
      case "mean_pairwssqerr_loss" -> Optional.empty();
      default -> Optional.of(rows);
    };
  }

  private static Optional<Form> ofLoss(BaseLoss loss, Form terms, Form weights) {
    return switch (loss.getLossReduce()) {
      case NONE -> Optional.of(terms);
      case SUM -> Optional.of(Whole.SUM);
      // Weights that come with the batch change what the mean is over.
      case MEAN_BY_WEIGHT, MEAN_BY_NONZERO_WEIGHT_COUNT ->
          Optional.<Form>of(Whole.MEAN).filter(_ -> weights == Whole.FIXED);
    };
  }

  private static long[] axesOf(BaseReduceOp op) {
    int[] given = op.getDimensions();
    return given == null ? new long[0] : Arrays.stream(given).asLongStream().toArray();
  }

  private static boolean reducesAll(BaseReduceOp op) {
    long[] axes = axesOf(op);
    return axes.length == 0 || axes[0] == Integer.MAX_VALUE;
  }

  /** Where the rows lie after a reduction along other axes. */
  private static Optional<RowAxis> leftBy(BaseReduceOp op, RowAxis rows) {
    return op.isComplexAccumulation()
        ? Optional.empty()
        : op.isKeepDims() ? rows.along(axesOf(op)) : rows.without(axesOf(op));
  }

  private static Optional<Form> overRows(BaseReduceOp op) {
    return switch (op.opName()) {
      case "reduce_mean", "amean" -> Optional.of(Whole.MEAN);
      case "reduce_sum", "asum", "reduce_norm1", "reduce_sqnorm" -> Optional.of(Whole.SUM);
      default -> Optional.empty();
    };
  }

  private INDArray value(SDVariable fixed) {
    return graph.getVariableOutputOp(fixed.name()) == null
        ? fixed.getArr()
        : graph.outputSingle(Map.of(), fixed.name());
  }
}
