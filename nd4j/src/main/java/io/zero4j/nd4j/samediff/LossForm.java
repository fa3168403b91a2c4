package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.Averaging;
import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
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
 * RowFlow} knows. The user may vouch for the others, but not for one that is seen to mix rows.
 */
final class LossForm {
  private static final Set<String> SUMS = Set.of("add", "subtract", "mergeadd");
  private static final Set<String> SHIFTS = Set.of("add_scalar", "sub_scalar", "rsub_scalar");
  private static final Set<String> SIZES = Set.of("shape_of", "size", "size_at", "rank");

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

  /** It has no rows, or no more. */
  private enum Whole implements Form {
    /** It does not depend on the batch. */
    FIXED,
    /** It depends on the batch's shape alone. */
    SIZE,
    MEAN,
    SUM,
    /** Any other function of all rows, such as a mean under a mask. */
    OTHER
  }

  private record Rows(RowAxis where) implements Form {}

  /** It comes from an op that the rows could not be followed through. */
  private record Untraced() implements Form {}

  private final SameDiff graph;
  private final GradientQuirks quirks;
  private final Map<String, Form> known = new HashMap<>();

  /** The first thing that could not be proved. */
  private @Nullable String doubt;

  private LossForm(SameDiff graph) {
    this.graph = graph;
    quirks = new GradientQuirks(graph);
  }

  /**
   * Reads a graph whose variables are still its own.
   *
   * @param stated what the user says of it
   * @throws BadInputException naming the first op that mixes rows, or that nobody vouches for
   */
  static LossReduction of(SameDiff graph, @Nullable Averaging stated) {
    return new LossForm(graph).read(stated);
  }

  private LossReduction read(@Nullable Averaging stated) {
    Form total = sum(graph.getLossVariables(), "the sum of the losses");
    if (total != Whole.MEAN && total != Whole.SUM) {
      doubt("it is neither a mean nor a sum over rows");
    }
    if (stated == null && doubt != null) {
      throw new BadInputException(
          ("the graph does not show that parts of a batch add up to its loss %s, since %s. If each"
                  + " row's loss depends on that row alone, pass ShardedSameDiff.of an Averaging:"
                  + " ROWS for a mean over rows, NONE for a sum, or the count that it is divided by."
                  + " Otherwise train on one rank without gradient accumulation")
              .formatted(graph.getLossVariables(), doubt));
    }
    Averaging averaging =
        stated != null ? stated : total == Whole.MEAN ? Averaging.ROWS : Averaging.NONE;
    boolean sums = averaging.equals(Averaging.NONE);
    boolean unreduced = quirks.hasUnreducedLoss();
    if (unreduced && (!sums || total == Whole.MEAN) && quirks.bypassesUnreducedLosses()) {
      throw unsplittable(
          "ND4J gives the mean of an unreduced loss the gradient of its sum, but not so the other terms");
    }
    if (sums ? total == Whole.MEAN && !unreduced : total == Whole.SUM && doubt == null) {
      throw new BadInputException(
          "the loss %s is a %s over rows, which the Averaging contradicts: pass Averaging.%s"
              .formatted(graph.getLossVariables(), sums ? "mean" : "sum", sums ? "ROWS" : "NONE"));
    }
    return new LossReduction(averaging, !sums && !unreduced);
  }

  private BadInputException unsplittable(String reason) {
    return new BadInputException(
        ("parts of a batch do not add up to the loss %s, since %s. Change the graph, or train on"
                + " one rank without gradient accumulation")
            .formatted(graph.getLossVariables(), reason));
  }

  private BadInputException mixesRows(DifferentialFunction op) {
    return unsplittable(describe(op) + " mixes rows");
  }

  private static String describe(DifferentialFunction op) {
    return "the op %s that makes %s".formatted(op.opName(), op.outputVariablesNames()[0]);
  }

  private void doubt(String reason) {
    if (doubt == null) {
      doubt = reason;
    }
  }

  private Form unproved(DifferentialFunction op, Form form) {
    doubt(describe(op) + " may mix rows");
    return form;
  }

  private Form form(String variable) {
    Form form = known.get(variable);
    if (form == null) {
      // A loop leads back here.
      known.put(variable, new Untraced());
      DifferentialFunction op = graph.getVariableOutputOp(variable);
      form = op == null ? ofLeaf(graph.getVariable(variable)) : through(op, variable);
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
      doubt("the placeholder " + leaf.name() + " has no shape with an axis of rows");
      return new Untraced();
    }
    return new Rows(RowAxis.first(shape.length));
  }

  private Form through(DifferentialFunction op, String result) {
    List<String> names = Arrays.stream(op.args()).map(SDVariable::name).toList();
    List<Form> inputs = names.stream().map(this::form).toList();
    List<Form> varying = inputs.stream().filter(input -> input != Whole.FIXED).toList();
    if (varying.isEmpty()) {
      return Whole.FIXED;
    }
    if (SIZES.contains(op.opName()) || varying.stream().allMatch(Whole.SIZE::equals)) {
      return unproved(op, Whole.SIZE);
    }
    if (varying.stream().allMatch(Whole.class::isInstance)) {
      return ofWholes(op, names, inputs);
    }
    if (varying.stream().allMatch(Rows.class::isInstance)) {
      return ofRows(op, result, inputs);
    }
    if (varying.stream().anyMatch(Rows.class::isInstance)
        && names.stream().anyMatch(name -> isStatistic(op, name))) {
      throw mixesRows(op);
    }
    return unproved(op, ofUntraced(op, inputs));
  }

  /** Whether an input is of all rows, and more than a count that an Averaging can stand for. */
  private boolean isStatistic(DifferentialFunction op, String input) {
    Form form = form(input);
    return form == Whole.SUM
        ? !op.opName().equals("divide") || quirks.isTrained(input)
        : form == Whole.MEAN || form == Whole.OTHER;
  }

  /** A fixed term survives averaging, but a sum over ranks would count it once for each. */
  private Form sum(List<String> terms, String what) {
    Set<Form> kinds = Set.copyOf(terms.stream().map(this::form).toList());
    if (kinds.size() == 1 || kinds.equals(Set.of(Whole.MEAN, Whole.FIXED))) {
      return kinds.size() == 1 ? kinds.iterator().next() : Whole.MEAN;
    }
    List<Form> trained = terms.stream().filter(quirks::isTrained).map(this::form).toList();
    if (trained.contains(Whole.SUM)
        && (trained.contains(Whole.MEAN) || trained.contains(Whole.FIXED))) {
      throw unsplittable(what + " joins a sum over rows to a term that is none");
    }
    doubt(what + " joins terms that are not all means, or all sums");
    return kinds.stream().allMatch(Whole.class::isInstance) ? Whole.OTHER : new Untraced();
  }

  /** What has a gradient must stay linear from the reduction over rows to the loss. */
  private Form ofWholes(DifferentialFunction op, List<String> names, List<Form> inputs) {
    String name = op.opName();
    if (SUMS.contains(name)) {
      return sum(names, describe(op));
    }
    if (SHIFTS.contains(name)) {
      return inputs.getFirst() == Whole.MEAN ? Whole.MEAN : unproved(op, Whole.OTHER);
    }
    List<Integer> varying =
        IntStream.range(0, inputs.size())
            .filter(i -> inputs.get(i) != Whole.FIXED)
            .boxed()
            .toList();
    if (isLinearIn(op, varying)) {
      return inputs.get(varying.getFirst());
    }
    List<Integer> trained =
        varying.stream()
            .filter(i -> inputs.get(i) != Whole.SIZE && quirks.isTrained(names.get(i)))
            .toList();
    if (!trained.isEmpty() && !isLinearIn(op, trained)) {
      throw mixesRows(op);
    }
    return unproved(op, Whole.OTHER);
  }

  private static boolean isLinearIn(DifferentialFunction op, List<Integer> inputs) {
    boolean scales =
        SCALINGS.contains(op.opName())
            || (op.opName().equals("cast") && op.outputVariable().dataType().isFPType());
    return inputs.size() == 1
        && (op.opName().equals("multiply") || (inputs.getFirst() == 0 && scales));
  }

  private Form ofRows(DifferentialFunction op, String result, List<Form> inputs) {
    List<Optional<RowAxis>> axes =
        inputs.stream()
            .map(
                in -> in instanceof Rows rows ? Optional.of(rows.where) : Optional.<RowAxis>empty())
            .toList();
    RowFlow flow =
        new RowFlow(op, List.of(op.outputVariablesNames()).indexOf(result), axes, this::value);
    Optional<Form> proved =
        switch (op) {
          case BaseLoss loss ->
              flow.elementwise()
                  .flatMap(rows -> termsOf(loss, rows))
                  .map(terms -> ofLoss(loss, new Rows(terms), inputs.get(1)));
          // A second input holds axes that are not known here.
          case BaseReduceOp reduce when inputs.size() > 1 && reducesAll(reduce) -> Optional.empty();
          case BaseReduceOp reduce ->
              flow.elementwise()
                  .flatMap(
                      rows ->
                          reducesAll(reduce) || rows.isAmong(axesOf(reduce))
                              ? Optional.of(overRows(reduce))
                              : leftBy(reduce, rows).map(Rows::new));
          default ->
              op.opName().equals("l2_loss") ? Optional.of(Whole.SUM) : flow.result().map(Rows::new);
        };
    if (proved.isEmpty() && flow.isConclusive()) {
      throw mixesRows(op);
    }
    return proved.orElseGet(() -> unproved(op, ofUntraced(op, inputs)));
  }

  /** Only a reduction of all axes is known to take the rows away. */
  private Form ofUntraced(DifferentialFunction op, List<Form> inputs) {
    return switch (op) {
      case BaseLoss loss -> ofLoss(loss, new Untraced(), inputs.get(1));
      case BaseReduceOp reduce when inputs.size() == 1 && reducesAll(reduce) -> overRows(reduce);
      default -> new Untraced();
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

  private Form ofLoss(BaseLoss loss, Form terms, Form weights) {
    return switch (loss.getLossReduce()) {
      case NONE -> terms;
      case SUM -> Whole.SUM;
      case MEAN_BY_WEIGHT, MEAN_BY_NONZERO_WEIGHT_COUNT -> {
        if (weights != Whole.FIXED) {
          doubt(describe(loss) + " takes a mean under weights that come with the batch");
        }
        yield weights == Whole.FIXED ? Whole.MEAN : Whole.OTHER;
      }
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

  private Form overRows(BaseReduceOp op) {
    return switch (op.opName()) {
      case "reduce_mean", "amean" -> Whole.MEAN;
      case "reduce_sum", "asum", "reduce_norm1", "reduce_sqnorm", "countNonZero" -> Whole.SUM;
      default -> throw mixesRows(op);
    };
  }

  private INDArray value(SDVariable fixed) {
    return graph.getVariableOutputOp(fixed.name()) == null
        ? fixed.getArr()
        : graph.outputSingle(Map.of(), fixed.name());
  }
}
