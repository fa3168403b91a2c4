package io.zero4j.nd4j.samediff.lower;

import io.zero4j.graph.Value;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Function;

/** The ops that are lowered, by ND4J's names. */
public final class OpTable {
  private static final OpTable ALL = new OpTable();

  private final Map<String, Function<OpCall, Value>> byName = new TreeMap<>();

  private final Set<String> moves;

  private OpTable() {
    ShapeOps.addTo(this);
    moves = Set.copyOf(byName.keySet());
    ElementwiseOps.addTo(this);
    ReductionOps.addTo(this);
    ProductOps.addTo(this);
    ImageOps.addTo(this);
    LossOps.addTo(this);
  }

  void add(String name, Function<OpCall, Value> lowering) {
    byName.put(name, lowering);
  }

  static Optional<Function<OpCall, Value>> find(String name) {
    return Optional.ofNullable(ALL.byName.get(name));
  }

  /** Whether an op does no arithmetic. */
  static boolean onlyMoves(String name) {
    return ALL.moves.contains(name);
  }

  /** In alphabetical order, for the manual. */
  public static List<String> names() {
    return List.copyOf(ALL.byName.keySet());
  }
}
