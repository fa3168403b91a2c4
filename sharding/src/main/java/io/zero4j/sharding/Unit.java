package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/**
 * Parameters that are gathered together and whose gradients are reduced together: usually a layer
 * or a block. It is an immutable description, which the engine knows by identity: {@link
 * #withBackwardUses}, {@link #irregular} and {@link #asBlock} return another unit, and that is the
 * one to lease.
 */
public final class Unit {
  private final String name;
  private final List<Parameter> parameters;
  private final int backwardUses;
  private final boolean irregular;
  private final boolean block;
  private final Set<Parameter> roundedInFp8;

  private Unit(
      String name,
      List<Parameter> parameters,
      int backwardUses,
      boolean irregular,
      boolean block,
      Set<Parameter> roundedInFp8) {
    this.name = name;
    this.parameters = List.copyOf(parameters);
    this.backwardUses = backwardUses;
    this.irregular = irregular;
    this.block = block;
    this.roundedInFp8 = roundedInFp8;
  }

  /** A unit that has one backward lease in a micro-batch, in the reverse of the units' order. */
  public static Unit of(String name, List<Parameter> parameters) {
    return new Unit(name, parameters, 1, false, false, Set.of());
  }

  /**
   * A unit like this one with {@code uses} backward leases in a micro-batch; a tied embedding has
   * two.
   */
  public Unit withBackwardUses(int uses) {
    if (uses < 1) {
      throw new BadInputException("unit " + name + " needs at least 1 backward use, not " + uses);
    }
    return new Unit(name, parameters, uses, irregular, block, roundedInFp8);
  }

  /**
   * A unit like this one that each rank may use at any time and any number of times, or not at all,
   * as in a branch that depends on the data. The price is memory: its whole weights and gradients
   * stay on the device.
   */
  public Unit irregular() {
    return new Unit(name, parameters, backwardUses, true, block, roundedInFp8);
  }

  /**
   * A unit like this one that is one of the model's hidden blocks, and no embedding or head. The
   * optimizer Muon updates the matrices of such units.
   */
  public Unit asBlock() {
    return new Unit(name, parameters, backwardUses, irregular, true, roundedInFp8);
  }

  /** A unit like this one, some of whose parameters FP8 training only ever reads in E4M3. */
  @Internal
  public Unit roundingInFp8(Predicate<Parameter> which) {
    Set<Parameter> rounded =
        parameters.stream().filter(which).collect(Collectors.toUnmodifiableSet());
    return new Unit(name, parameters, backwardUses, irregular, block, rounded);
  }

  @Internal
  public Set<Parameter> roundedInFp8() {
    return roundedInFp8;
  }

  @Internal
  public boolean isBlock() {
    return block;
  }

  /**
   * A unit like this one of those parameters that are divided into so many parts, unless there are
   * only others. It is this very one where all are.
   */
  @Internal
  public Optional<Unit> inParts(int parts) {
    List<Parameter> alike =
        parameters.stream().filter(each -> each.parts().size() == parts).toList();
    if (alike.size() == parameters.size()) {
      return Optional.of(this);
    }
    return alike.isEmpty()
        ? Optional.empty()
        : Optional.of(new Unit(name, alike, backwardUses, irregular, block, roundedInFp8));
  }

  /** What messages and traces call it. It is unique in the model. */
  public String name() {
    return name;
  }

  /** Its parameters, in the order given. Each belongs to this unit alone. */
  public List<Parameter> parameters() {
    return parameters;
  }

  /** The most backward leases that it has in a micro-batch, unless it is irregular. */
  public int backwardUses() {
    return backwardUses;
  }

  /** Whether it was declared {@link #irregular}. */
  public boolean isIrregular() {
    return irregular;
  }

  @Override
  public String toString() {
    return name;
  }
}
