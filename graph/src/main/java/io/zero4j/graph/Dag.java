package io.zero4j.graph;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.Internal;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** A result and all the values that it depends on, in the order in which they were described. */
@Internal
public final class Dag {
  private static final Pattern ADDRESS = Pattern.compile("(/0x\\p{XDigit}+)?@\\p{XDigit}+");

  private final List<Value> values;
  private final Map<Value, Integer> uses;
  private final List<List<Value>> recomputed;
  private final Map<Value, Buffer> offloaded;

  private Dag(
      List<Value> values,
      Map<Value, Integer> uses,
      List<List<Value>> recomputed,
      Map<Value, Buffer> offloaded) {
    this.values = List.copyOf(values);
    this.uses = uses;
    this.recomputed = List.copyOf(recomputed);
    this.offloaded = Map.copyOf(offloaded);
  }

  public static Dag of(Value result) {
    Map<Value, Integer> uses = new HashMap<>();
    List<Value> found = new ArrayList<>(List.of(result));
    for (int i = 0; i < found.size(); i++) {
      for (Value input : found.get(i).inputs()) {
        if (uses.merge(input, 1, Integer::sum) == 1) {
          found.add(input);
        }
      }
    }
    found.sort(Comparator.comparingLong(Value::order));
    return new Dag(found, uses, List.of(), Map.of());
  }

  /**
   * The same graph, in which backward runs each of these runs of values again as it reaches it. One
   * that lies within another is listed after that.
   */
  public Dag recomputing(List<List<Value>> segments) {
    return new Dag(values, uses, segments, offloaded);
  }

  /** The same graph, in which these values wait for backward in buffers on the host. */
  public Dag offloading(Map<Value, Buffer> places) {
    return new Dag(values, uses, recomputed, places);
  }

  public Map<Value, Buffer> offloaded() {
    return offloaded;
  }

  /** The same graph, with another node over the inputs of its result. */
  public Dag endingIn(Node last) {
    List<Value> all = new ArrayList<>(values);
    all.set(all.size() - 1, result().with(last, result().inputs()));
    return new Dag(all, uses, recomputed, offloaded);
  }

  public List<List<Value>> recomputed() {
    return recomputed;
  }

  public List<Value> values() {
    return values;
  }

  public Value result() {
    return values.getLast();
  }

  /** How many inputs of other values this one is. */
  public int uses(Value value) {
    return uses.getOrDefault(value, 0);
  }

  /** The work of forward's GEMMs for one sample. */
  public long flops() {
    return values.stream().mapToLong(value -> value.node().flops(value.inputShapes())).sum();
  }

  /** The mathematics, a line for each value: equal for graphs that compute the same. */
  @Override
  public String toString() {
    return values.stream()
        .map(
            value ->
                value
                    + " = "
                    + withoutAddresses(value.node())
                    + value.inputs().stream().map(Value::name).toList())
        .collect(Collectors.joining("\n"));
  }

  /** A user's class, lambda or array prints an address, which differs from rank to rank. */
  private static String withoutAddresses(Node node) {
    return ADDRESS.matcher(node.toString()).replaceAll("");
  }
}
