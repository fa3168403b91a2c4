package io.zero4j.nd4j.samediff;

import io.zero4j.engine.Rank;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.VariableType;
import org.nd4j.linalg.api.ops.impl.shape.Gather;
import org.nd4j.linalg.factory.Nd4j;

/** The gradient function of a graph is what SameDiff's {@code fit} runs for each batch. */
final class GradientFunctions {
  static final String NAME = "grad";

  /** What a hollow one computes last. */
  static final String END = "zero4j/losses";

  private GradientFunctions() {}

  /** Checks the graph, and returns its gradient function. */
  static SameDiff prepare(SameDiff graph, Rank rank) {
    if (graph.getTrainingConfig() == null
        || graph.getTrainingConfig() instanceof ShardedTrainingConfig) {
      throw new BadInputException(
          graph.getTrainingConfig() == null
              ? "the graph has no training config: call setTrainingConfig before wrapping it"
              : "the graph is wrapped already: wrap the result of consolidate()");
    }
    String identity = ProcessHandle.current().pid() + " " + System.identityHashCode(graph);
    if (Set.copyOf(rank.location().share(identity)).size() < rank.count()) {
      throw new BadInputException(
          "two ranks were given the same SameDiff: build one inside each rank");
    }
    List<String> lines = new ArrayList<>();
    graph
        .getOps()
        .values()
        .forEach(op -> lines.add("the op " + op.getOp().opName() + " of " + op.getInputsToOp()));
    lines.add(graph.isInitializedTraining() ? "updater state" : "no updater state");
    Supported.requireSame("graphs", lines, rank);
    graph.getSessions().clear();
    if (graph.getFunction(NAME) != null
        && graph.getOps().values().stream().anyMatch(op -> op.getOp() instanceof Gather)) {
      drop(graph); // It may be from before the repairs.
    }
    if (graph.getFunction(NAME) == null) {
      graph.createGradFunction();
    }
    return graph.getFunction(NAME);
  }

  /**
   * Replaces it by one with no gradients, and an op for each loss that computes nothing. So {@code
   * fit} keeps its loop, its listeners and its history while others do the work.
   */
  static SameDiff hollowOut(SameDiff graph) {
    SameDiff hollow = SameDiff.create();
    for (SDVariable variable : graph.variables()) {
      if (variable.isPlaceHolder()) {
        hollow.placeHolder(variable.name(), variable.dataType(), variable.placeholderShape());
      } else if (variable.getVariableType() == VariableType.VARIABLE) {
        hollow.var(variable.name(), Nd4j.scalar(0f));
      }
    }
    SDVariable zero = hollow.constant(END + "/zero", Nd4j.scalar(0.0));
    // A result that no op reads is freed before fit has read it.
    hollow.stack(
        END,
        0,
        graph.getLossVariables().stream()
            .map(loss -> zero.add(loss, 0))
            .toArray(SDVariable[]::new));
    drop(graph);
    graph.putSubFunction(NAME, hollow);
    return hollow;
  }

  private static void drop(SameDiff graph) {
    graph.setLossVariables(graph.getLossVariables().toArray(String[]::new));
  }
}
