package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.Averaging;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import org.nd4j.autodiff.functions.DifferentialFunction;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ops.BaseReduceOp;
import org.nd4j.linalg.api.ops.impl.loss.BaseLoss;

/** Reads from a graph how its loss depends on the rows of a batch. */
final class LossForm {
  private static final Set<String> SUMS = Set.of("add", "subtract", "mergeadd");
  private static final Set<String> SCALINGS =
      Set.of(
          "identity",
          "neg",
          "mul_scalar",
          "div_scalar",
          "reduce_mean",
          "reduce_sum",
          "cast",
          "reshape");

  private static final Set<String> MOVES =
      Set.of("transpose", "permute", "expand_dims", "stack", "einsum");
  private static final Set<String> PRODUCTS = Set.of("matmul", "tensordot");

  private enum Form {
    /** It does not depend on the batch. */
    FIXED,
    /** It still has the batch's rows, along its first axis. */
    ROWS,
    /** It still has them, along any axis. */
    MOVED,
    MEAN,
    SUM,
    UNKNOWN
  }

  private final SameDiff graph;
  private final Map<String, Form> known = new HashMap<>();

  private LossForm(SameDiff graph) {
    this.graph = graph;
  }

  /** Empty unless all losses are plainly means over rows, or all sums. */
  static Optional<Averaging> of(SameDiff graph) {
    LossForm forms = new LossForm(graph);
    return switch (sum(graph.getLossVariables().stream().map(forms::form).toList())) {
      case MEAN -> Optional.of(Averaging.ROWS);
      case SUM -> Optional.of(Averaging.NONE);
      default -> Optional.empty();
    };
  }

  /** A fixed term survives averaging, but a sum over ranks would count it once for each. */
  private static Form sum(List<Form> terms) {
    Set<Form> kinds = Set.copyOf(terms);
    if (kinds.equals(Set.of(Form.MEAN, Form.FIXED))) {
      return Form.MEAN;
    }
    return kinds.size() == 1 ? terms.getFirst() : Form.UNKNOWN;
  }

  private Form form(String variable) {
    Form form = known.get(variable);
    if (form == null) {
      // A loop leads back here, over the rows of its body.
      known.put(variable, Form.ROWS);
      DifferentialFunction op = graph.getVariableOutputOp(variable);
      form =
          op != null
              ? form(op)
              : graph.getVariable(variable).isPlaceHolder() ? Form.ROWS : Form.FIXED;
      known.put(variable, form);
    }
    return form;
  }

  private Form form(DifferentialFunction op) {
    List<Form> inputs = Arrays.stream(op.args()).map(input -> form(input.name())).toList();
    List<Form> varying = inputs.stream().filter(input -> input != Form.FIXED).toList();
    if (varying.isEmpty()) {
      return Form.FIXED;
    }
    if (varying.stream().allMatch(input -> input == Form.ROWS || input == Form.MOVED)) {
      return ofRows(op, inputs);
    }
    if (SUMS.contains(op.opName())) {
      return sum(inputs);
    }
    boolean scales = SCALINGS.contains(op.opName()) || op.opName().equals("multiply");
    return scales && varying.size() == 1 ? varying.getFirst() : Form.UNKNOWN;
  }

  private static Form ofRows(DifferentialFunction op, List<Form> inputs) {
    Form rows = inputs.contains(Form.MOVED) || movesRows(op, inputs) ? Form.MOVED : Form.ROWS;
    if (op instanceof BaseLoss loss) {
      return switch (loss.getLossReduce()) {
        case NONE -> rows;
        case SUM -> Form.SUM;
        // Weights that come with the batch change what the mean is over.
        case MEAN_BY_WEIGHT, MEAN_BY_NONZERO_WEIGHT_COUNT ->
            inputs.get(1) == Form.FIXED ? Form.MEAN : Form.UNKNOWN;
      };
    }
    if (!(op instanceof BaseReduceOp)) {
      return rows;
    }
    int[] axes = op.getDimensions();
    if (axes != null && axes.length > 0 && axes[0] != Integer.MAX_VALUE) {
      if (rows == Form.MOVED) {
        return Form.UNKNOWN;
      }
      if (Arrays.stream(axes).noneMatch(axis -> axis == 0)) {
        return rows;
      }
    }
    return switch (op.opName()) {
      case "reduce_mean" -> Form.MEAN;
      case "reduce_sum" -> Form.SUM;
      default -> Form.UNKNOWN;
    };
  }

  /** A product's first axis is that of its left factor. */
  private static boolean movesRows(DifferentialFunction op, List<Form> inputs) {
    return MOVES.contains(op.opName())
        || (PRODUCTS.contains(op.opName()) && inputs.getFirst() == Form.FIXED);
  }
}
