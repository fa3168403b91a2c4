package io.zero4j.graph;

import io.zero4j.graph.rewrite.Fp8Rewrite;
import io.zero4j.runtime.Internal;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.layout.Segment;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;

/**
 * A graph's parameters in the engine's units: one for each block, and the root for those that are
 * used outside blocks or in several.
 */
@Internal
public final class Units {
  static final String ROOT = "root";

  /** A parameter's unit, and the elements that the unit lists before it. */
  private record Home(Unit unit, long offset) {}

  private final List<Unit> all = new ArrayList<>();
  private final Map<Parameter, Home> homes = new HashMap<>();

  private Units() {}

  /** Units that exist already. A graph must visit each once, and in this order. */
  public static Units of(List<Unit> given) {
    Units units = new Units();
    given.forEach(units::add);
    return units;
  }

  public static Units of(Dag graph) {
    List<Value> users =
        graph.values().stream().filter(value -> !value.node().parameters().isEmpty()).toList();
    Map<Parameter, String> owners = owners(users);
    Map<String, Set<Parameter>> members = new LinkedHashMap<>();
    Map<String, Integer> visits = new HashMap<>();
    List<String> place = List.of();
    for (Value user : users) {
      List<Parameter> parameters = user.node().parameters();
      String owner = Objects.requireNonNull(owners.get(parameters.getFirst()));
      members.computeIfAbsent(owner, _ -> new LinkedHashSet<>()).addAll(parameters);
      // Recomputation may come between two blocks, so a change of block counts as a visit too.
      if (!place.equals(List.of(owner, user.block()))) {
        place = List.of(owner, user.block());
        visits.merge(owner, 1, Integer::sum);
      }
    }
    Set<Parameter> rounded = Fp8Rewrite.roundedWeights(graph);
    Units units = new Units();
    members.forEach(
        (name, parameters) -> {
          Unit unit =
              Unit.of(name, List.copyOf(parameters)).withBackwardUses(visits.getOrDefault(name, 1));
          units.add(name.equals(ROOT) ? unit : unit.asBlock().roundingInFp8(rounded::contains));
        });
    return units;
  }

  /**
   * A node holds one lease, so the parameters that it uses beside a shared one go to the root too.
   */
  private static Map<Parameter, String> owners(List<Value> users) {
    Map<Parameter, String> owners = new HashMap<>();
    for (boolean moved = true; moved; ) {
      moved = false;
      for (Value user : users) {
        List<Parameter> parameters = user.node().parameters();
        boolean own =
            !user.block().isEmpty()
                && parameters.stream()
                    .allMatch(each -> owners.getOrDefault(each, user.block()).equals(user.block()));
        for (Parameter parameter : parameters) {
          String owner = own ? user.block() : ROOT;
          String before = owners.put(parameter, owner);
          moved |= before != null && !before.equals(owner);
        }
      }
    }
    return owners;
  }

  private void add(Unit unit) {
    all.add(unit);
    long offset = 0;
    for (Parameter parameter : unit.parameters()) {
      homes.put(parameter, new Home(unit, offset));
      offset += parameter.paddedElements();
    }
  }

  /** In the order of their first use. */
  public List<Unit> all() {
    return Collections.unmodifiableList(all);
  }

  boolean holds(Parameter parameter) {
    return homes.containsKey(parameter);
  }

  public boolean areInOneUnit(List<Parameter> parameters) {
    return parameters.stream().map(this::unitOf).distinct().count() <= 1;
  }

  public Unit unitOf(Parameter parameter) {
    return home(parameter).unit;
  }

  /** The elements of the parameters that its unit lists before it. */
  public long offsetOf(Parameter parameter) {
    return home(parameter).offset;
  }

  /** Whether the engine lays these out end to end, as it does aligned neighbours of one group. */
  public boolean areContiguous(List<Parameter> stack) {
    for (int i = 1; i < stack.size(); i++) {
      Parameter before = stack.get(i - 1);
      Parameter next = stack.get(i);
      if (!before.group().equals(next.group())
          || before.parts().size() != next.parts().size()
          || before.paddedElements() % Segment.ALIGNMENT_ELEMENTS != 0
          || !home(next)
              .equals(new Home(unitOf(before), offsetOf(before) + before.paddedElements()))) {
        return false;
      }
    }
    return true;
  }

  private Home home(Parameter parameter) {
    return Objects.requireNonNull(homes.get(parameter), parameter.name());
  }
}
