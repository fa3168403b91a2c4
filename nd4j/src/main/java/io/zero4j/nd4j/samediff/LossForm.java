package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.Averaging;
import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.nd4j.autodiff.functions.DifferentialFunction;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.BaseReduceOp;
import org.nd4j.linalg.api.ops.impl.loss.BaseLoss;

/**
 * Proves from a graph that its loss is a mean or a sum of terms that each depend on one row, so
 * that the ranks' gradients can be put together. What it cannot prove, it refuses.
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
   * @param ofLoss whether it comes from one of ND4J's losses, whose gradient is that of their sum
   *     whatever is done with them afterwards
   */
  private record Rows(RowAxis where, boolean ofLoss) implements Form {}

  private final SameDiff graph;
  private final Map<String, Form> known = new HashMap<>();

  private LossForm(SameDiff graph) {
    this.graph = graph;
  }

  /**
   * Reads a graph whose variables are still its own.
   *
   * @throws BadInputException naming the first thing that it cannot follow
   */
  static Averaging of(SameDiff graph) {
    LossForm forms = new LossForm(graph);
    Form total = sum(graph.getLossVariables().stream().map(forms::form).toList()).orElse(null);
    if (total != Whole.MEAN && total != Whole.SUM) {
      throw forms.refusal("the losses are not all means, or all sums");
    }
    return total == Whole.MEAN ? Averaging.ROWS : Averaging.NONE;
  }

  private BadInputException refusal(String reason) {
    return new BadInputException(
        "the graph does not show whether its loss %s is a mean or a sum over rows, since %s:"
                .formatted(graph.getLossVariables(), reason)
            + " pass ShardedSameDiff.of an Averaging, ROWS for a mean or NONE for a sum."
            + " An op that does mix rows then sees only those of its own rank");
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
      DifferentialFunction op = graph.getVariableOutputOp(variable);
      form = op == null ? ofLeaf(graph.getVariable(variable)) : ofResult(op, variable);
      known.put(variable, form);
    }
    return form;
  }

  private Form ofLeaf(SDVariable leaf) {
    if (!leaf.isPlaceHolder()) {
      return Whole.FIXED;
    }
    long[] shape = leaf.placeholderShape();
    if (shape == null || shape.length == 0) {
      throw refusal("the placeholder " + leaf.name() + " has no shape with an axis of rows");
    }
    return new Rows(RowAxis.first(shape.length), false);
  }

  private Form ofResult(DifferentialFunction op, String variable) {
    // A loop would lead back here, and always does so through a merge.
    Optional<Form> form = op.opName().equals("merge") ? Optional.empty() : through(op);
    return form.orElseThrow(
        () -> refusal("the op " + op.opName() + " that makes " + variable + " may mix rows"));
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
    List<Optional<RowAxis>> axes =
        inputs.stream()
            .map(input -> Optional.ofNullable(input instanceof Rows rows ? rows.where : null))
            .toList();
    RowFlow flow = new RowFlow(op, axes, this::value);
    boolean ofLoss =
        op.opName().endsWith("_with_logits")
            || inputs.stream().anyMatch(input -> input instanceof Rows rows && rows.ofLoss);
    if (op.opName().equals("gather")
        && inputs.getFirst() == Whole.FIXED
        && !op.arg(0).isConstant()) {
      throw refusal("ND4J's gradient of gather does not add up the uses of a repeated index");
    }
    Optional<Form> form =
        switch (op) {
          case BaseLoss loss ->
              flow.elementwise().flatMap(rows -> ofLoss(loss, rows, inputs.get(1)));
          case BaseReduceOp reduce ->
              flow.elementwise().flatMap(rows -> ofReduction(reduce, rows, ofLoss));
          default ->
              op.opName().equals("l2_loss")
                  ? Optional.of(Whole.SUM)
                  : flow.result().map(rows -> new Rows(rows, ofLoss));
        };
    if (ofLoss && form.equals(Optional.of(Whole.MEAN))) {
      throw refusal(
          "ND4J gives the mean of an unreduced loss the gradient of its sum (Averaging.NONE)");
    }
    return form;
  }

  private static Optional<Form> ofLoss(BaseLoss loss, RowAxis rows, Form weights) {
    Optional<RowAxis> terms =
        switch (loss.opName()) {
          case "softmax_cross_entropy_loss" -> rows.without(-1);
          case "cosine_distance_loss" -> rows.along(loss.getIArgument(1));
          case "mean_pairwssqerr_loss" -> Optional.empty();
          default -> Optional.of(rows);
        };
    return terms.flatMap(
        each ->
            switch (loss.getLossReduce()) {
              case NONE -> Optional.of(new Rows(each, true));
              case SUM -> Optional.of(Whole.SUM);
              // Weights that come with the batch change what the mean is over.
              case MEAN_BY_WEIGHT, MEAN_BY_NONZERO_WEIGHT_COUNT ->
                  Optional.<Form>of(Whole.MEAN).filter(_ -> weights == Whole.FIXED);
            });
  }

  private static Optional<Form> ofReduction(BaseReduceOp op, RowAxis rows, boolean ofLoss) {
    int[] given = op.getDimensions();
    long[] axes = given == null ? new long[0] : Arrays.stream(given).asLongStream().toArray();
    boolean all = axes.length == 0 || axes[0] == Integer.MAX_VALUE;
    if (!all && !rows.isAmong(axes)) {
      return op.isComplexAccumulation()
          ? Optional.empty()
          : (op.isKeepDims() ? rows.along(axes) : rows.without(axes))
              .map(left -> new Rows(left, ofLoss));
    }
    // A second input holds axes that are not known here.
    return switch (op.args().length == 1 ? op.opName() : "") {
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
