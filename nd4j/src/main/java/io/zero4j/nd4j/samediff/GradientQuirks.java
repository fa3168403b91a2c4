package io.zero4j.nd4j.samediff;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.nd4j.autodiff.functions.DifferentialFunction;
import org.nd4j.autodiff.loss.LossReduce;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.VariableType;
import org.nd4j.linalg.api.ops.impl.loss.BaseLoss;

/** Finds the ops under a graph's losses whose gradient in ND4J is not that of their result. */
final class GradientQuirks {
  private final SameDiff graph;

  GradientQuirks(SameDiff graph) {
    this.graph = graph;
  }

  /**
   * Such a loss has the gradient of the sum of its terms, whatever is done with them afterwards.
   */
  boolean hasUnreducedLoss() {
    return ops().anyMatch(GradientQuirks::isUnreducedLoss);
  }

  /** Whether some trainable variable reaches a loss by another way than an unreduced loss. */
  boolean bypassesUnreducedLosses() {
    return reachesTrainable(graph.getLossVariables(), GradientQuirks::isUnreducedLoss);
  }

  /** Whether a variable is, or is made from, a trainable one. */
  boolean isTrained(String variable) {
    return reachesTrainable(List.of(variable), _ -> false);
  }

  private static boolean isUnreducedLoss(DifferentialFunction op) {
    return op instanceof BaseLoss loss
        ? loss.getLossReduce() == LossReduce.NONE
        : op.opName().endsWith("_loss_with_logits");
  }

  private boolean reachesTrainable(List<String> results, Predicate<DifferentialFunction> stop) {
    return under(results, stop).stream()
        .anyMatch(name -> graph.getVariable(name).getVariableType() == VariableType.VARIABLE);
  }

  private Stream<DifferentialFunction> ops() {
    return under(graph.getLossVariables(), _ -> false).stream()
        .map(graph::getVariableOutputOp)
        .filter(Objects::nonNull);
  }

  /** These variables and all that they are made from, but not the inputs of an op to stop at. */
  private Set<String> under(List<String> results, Predicate<DifferentialFunction> stop) {
    Set<String> found = new LinkedHashSet<>();
    Deque<String> open = new ArrayDeque<>(results);
    while (!open.isEmpty()) {
      String variable = open.pop();
      DifferentialFunction op = graph.getVariableOutputOp(variable);
      if (found.add(variable) && op != null && !stop.test(op)) {
        Stream.of(op.args()).forEach(input -> open.push(input.name()));
      }
    }
    return found;
  }
}
