package io.zero4j.nd4j.samediff.lower;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.VariableType;
import org.nd4j.autodiff.samediff.internal.SameDiffOp;
import org.nd4j.linalg.api.ops.RandomOp;

/** Which of a graph's ops lie under some results, and how they feed each other. */
public final class Dataflow {
  /** They read a shape, and none of the numbers. */
  static final Set<String> OF_SHAPES = Set.of("shape_of", "size", "size_at", "rank");

  /** ND4J's random ops of the newer kind, which no interface marks. */
  private static final String RANDOM_PACKAGE = ".ops.random.";

  private final SameDiff graph;
  private final Set<String> results;
  private final Set<String> under = new HashSet<>();
  private final Map<String, List<SameDiffOp>> readers = new HashMap<>();
  private final Map<String, Boolean> fixed = new HashMap<>();
  private final List<SameDiffOp> ops = new ArrayList<>();

  public Dataflow(SameDiff graph, Collection<String> results) {
    this.graph = graph;
    this.results = Set.copyOf(results);
    Deque<String> open = new ArrayDeque<>(results);
    while (!open.isEmpty()) {
      String variable = open.pop();
      if (under.add(variable)) {
        makerOf(variable).ifPresent(op -> open.addAll(inputsOf(op)));
      }
    }
    for (SameDiffOp op : graph.getOps().values()) {
      if (op.getOutputsOfOp().stream().anyMatch(under::contains)
          && !isFixed(op.getOutputsOfOp().getFirst())) {
        ops.add(op);
        inputsOf(op)
            .forEach(input -> readers.computeIfAbsent(input, _ -> new ArrayList<>()).add(op));
      }
    }
  }

  /** Those that run for each batch, in the order in which they were added. */
  List<SameDiffOp> ops() {
    return ops;
  }

  boolean isResult(String variable) {
    return results.contains(variable);
  }

  boolean isNeeded(String variable) {
    return under.contains(variable);
  }

  SDVariable variable(String name) {
    return graph.getVariable(name);
  }

  Optional<SameDiffOp> makerOf(String variable) {
    return Optional.ofNullable(
            Objects.requireNonNull(graph.getVariables().get(variable)).getOutputOfOp())
        .map(graph.getOps()::get);
  }

  static List<String> inputsOf(SameDiffOp op) {
    return Objects.requireNonNullElse(op.getInputsToOp(), List.of());
  }

  /** An op for each use of a variable's numbers. */
  List<SameDiffOp> readersOf(String variable) {
    return readers.getOrDefault(variable, List.of());
  }

  /** Whether a variable follows from constants and shapes alone. */
  boolean isFixed(String variable) {
    if (fixed.putIfAbsent(variable, false) == null) { // A loop leads back here.
      fixed.put(
          variable,
          makerOf(variable).map(this::isFixed).orElseGet(() -> variable(variable).isConstant()));
    }
    return Boolean.TRUE.equals(fixed.get(variable));
  }

  private boolean isFixed(SameDiffOp op) {
    return OF_SHAPES.contains(op.getOp().opName())
        || (!(op.getOp() instanceof RandomOp)
            && !op.getOp().getClass().getName().contains(RANDOM_PACKAGE)
            && inputsOf(op).stream().allMatch(this::isFixed));
  }

  /** A line for each op that has no lowering. */
  public List<String> obstacles() {
    return ops.stream()
        .filter(op -> OpTable.find(op.getOp().opName()).isEmpty())
        .map(OpCall::describe)
        .toList();
  }

  /** Variables in the order that suits forward: a bias comes before the GEMM that adds it. */
  public Set<String> inOrderOfUse() {
    Set<String> names = new LinkedHashSet<>();
    for (SameDiffOp op : ops) {
      List<SameDiffOp> fused = new ArrayList<>(List.of(op));
      if (op.getOp().opName().equals("matmul")) {
        fused.addAll(readersOf(op.getOutputsOfOp().getFirst()));
      }
      fused.stream()
          .flatMap(each -> inputsOf(each).stream())
          .filter(this::isTrainedVector)
          .forEach(names::add);
      names.addAll(inputsOf(op));
    }
    return names;
  }

  private boolean isTrainedVector(String name) {
    SDVariable variable = variable(name);
    return variable.getVariableType() == VariableType.VARIABLE
        && variable.getArr().isVectorOrScalar();
  }
}
