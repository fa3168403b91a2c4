package io.zero4j.nd4j.samediff.lower;

import static io.zero4j.graph.tensor.ScalarFunction.ABS;
import static io.zero4j.graph.tensor.ScalarFunction.DIFFERS;
import static io.zero4j.graph.tensor.ScalarFunction.HUBER;
import static io.zero4j.graph.tensor.ScalarFunction.LOG_LOSS;
import static io.zero4j.graph.tensor.ScalarFunction.MULTIPLY;
import static io.zero4j.graph.tensor.ScalarFunction.PER;
import static io.zero4j.graph.tensor.ScalarFunction.SHIFT;
import static io.zero4j.graph.tensor.ScalarFunction.SIGMOID_CROSS_ENTROPY;
import static io.zero4j.graph.tensor.ScalarFunction.SQUARE;
import static io.zero4j.graph.tensor.ScalarFunction.STOP_GRADIENT;
import static io.zero4j.graph.tensor.ScalarFunction.SUBTRACT;
import static io.zero4j.nd4j.samediff.lower.Reshaping.rank;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Value;
import io.zero4j.graph.tensor.LogSoftmax;
import io.zero4j.graph.tensor.Reduce;
import io.zero4j.graph.tensor.TokenLosses;
import java.util.List;
import java.util.function.Function;
import org.nd4j.autodiff.loss.LossReduce;
import org.nd4j.linalg.api.ops.impl.loss.BaseLoss;

/** ND4J's losses. The inputs of most are predictions, weights and labels. */
final class LossOps {
  private LossOps() {}

  static void addTo(OpTable table) {
    add(table, "softmax_cross_entropy_loss", LossOps::softmaxCrossEntropy);
    add(
        table,
        "sigm_cross_entropy_loss",
        call -> call.each(SIGMOID_CROSS_ENTROPY, call.input(0), smoothed(call, 2)));
    add(
        table,
        "log_loss",
        call -> call.each(LOG_LOSS, call.number(0, 0), call.input(0), labels(call)));
    add(table, "mean_sqerr_loss", call -> call.each(SQUARE, error(call)));
    add(table, "absolute_difference_loss", call -> call.each(ABS, error(call)));
    add(table, "huber_loss", call -> call.each(HUBER, call.number(0, 1), error(call)));
    add(table, "hinge_loss", LossOps::hinge);
    table.add("l2_loss", call -> asRoot(call, total(call, call.each(SQUARE, call.input(0)), 0.5)));
    table.add("sparse_softmax_cross_entropy_loss_with_logits", LossOps::sparseCrossEntropy);
  }

  private static void add(OpTable table, String name, Function<OpCall, Value> terms) {
    table.add(name, call -> asRoot(call, reduced(call, terms.apply(call))));
  }

  /** In ND4J a loss op starts a gradient of its own, whatever is done with its result. */
  private static Value asRoot(OpCall call, Value loss) {
    call.graph().minimize(loss);
    return call.each(STOP_GRADIENT, loss);
  }

  private static Value reduced(OpCall call, Value terms) {
    Value weights = call.input(1);
    OpCall.require(
        Dag.of(weights).values().stream().allMatch(each -> each.node().parameters().isEmpty()),
        "weights of a loss that depend on variables");
    if (weights.shape().elements() == terms.shape().elements()) {
      weights = Reshaping.reshape(weights, Reshaping.sizes(terms));
    }
    OpCall.require(spreadsOver(weights, terms), "weights " + weights + " for the losses " + terms);
    LossReduce reduce = ((BaseLoss) call.op().getOp()).getLossReduce();
    if (reduce == LossReduce.NONE || reduce == LossReduce.SUM) {
      Value weighted = call.each(MULTIPLY, terms, weights);
      return reduce == LossReduce.NONE ? weighted : total(call, weighted, 1);
    }
    // Weights that broadcast have the same mean afterwards.
    Value counted = reduce == LossReduce.MEAN_BY_WEIGHT ? weights : call.each(DIFFERS, 0, weights);
    return mean(call, call.each(MULTIPLY, terms, call.each(PER, weights, mean(call, counted))));
  }

  /** ND4J takes one weight, or weights with an axis for each of the terms'. */
  private static boolean spreadsOver(Value weights, Value terms) {
    List<Integer> sizes = Reshaping.sizes(weights);
    return weights.shape().elements() == 1
        || (sizes.size() == rank(terms)
            && Reshaping.range(sizes.size()).stream()
                .allMatch(
                    axis ->
                        sizes.get(axis) == 1
                            || sizes.get(axis).equals(Reshaping.sizes(terms).get(axis))));
  }

  private static Value mean(OpCall call, Value value) {
    return total(call, value, 1.0 / value.shape().elements());
  }

  private static Value total(OpCall call, Value value, double scale) {
    return Reshaping.reshape(
        call.apply(Reduce.sum(Reshaping.range(rank(value)), scale), value), List.of());
  }

  private static Value error(OpCall call) {
    return call.each(SUBTRACT, call.input(0), labels(call));
  }

  /** ND4J's losses do not broadcast them. */
  private static Value labels(OpCall call) {
    OpCall.require(
        call.input(2).shape().equals(call.input(0).shape()),
        "labels " + call.input(2) + " for " + call.input(0));
    return call.exactly(2);
  }

  private static Value smoothed(OpCall call, int classes) {
    Value labels = labels(call);
    double smoothing = call.number(0, 0);
    return smoothing == 0
        ? labels
        : call.each(SHIFT, smoothing / classes, call.input(2).times(1 - smoothing));
  }

  private static Value softmaxCrossEntropy(OpCall call) {
    Value logits = call.input(0);
    int last = Reshaping.axis(-1, rank(logits));
    Value labels = smoothed(call, Reshaping.sizes(logits).get(Math.min(1, last)));
    Value terms = call.each(MULTIPLY, call.apply(new LogSoftmax(last), logits), labels);
    Value losses = call.apply(Reduce.sum(List.of(last), -1), terms);
    // ND4J gives a matrix's losses as a column, which matters to whatever broadcasts with them.
    return last == 1 ? losses : ShapeOps.withoutAxes(losses, List.of(last));
  }

  private static Value sparseCrossEntropy(OpCall call) {
    Value logits = call.input(1);
    Value labels = call.graph().ids(call.nameOf(0), logits.shape().width());
    return asRoot(call, call.apply(new TokenLosses(), logits, labels));
  }

  private static Value hinge(OpCall call) {
    Value againstLabel = call.each(SHIFT, -0.5, labels(call)).times(-2);
    return call.each(SHIFT, 1, call.each(MULTIPLY, call.input(0), againstLabel)).relu();
  }
}
