package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import java.util.List;

/**
 * Parameters that are gathered together and whose gradients are reduced together: usually a layer
 * or a block. It is an immutable description, which the engine knows by identity.
 */
public final class Unit {
  private final String name;
  private final List<Parameter> parameters;
  private final int backwardUses;
  private final boolean irregular;

  private Unit(String name, List<Parameter> parameters, int backwardUses, boolean irregular) {
    this.name = name;
    this.parameters = List.copyOf(parameters);
    this.backwardUses = backwardUses;
    this.irregular = irregular;
  }

  /** A unit that has one backward lease in a micro-batch, in the reverse of the units' order. */
  public static Unit of(String name, List<Parameter> parameters) {
    return new Unit(name, parameters, 1, false);
  }

  /**
   * A unit like this one with {@code uses} backward leases in a micro-batch; a tied embedding has
   * two.
   */
  public Unit withBackwardUses(int uses) {
    if (uses < 1) {
      throw new BadInputException("unit " + name + " needs at least 1 backward use, not " + uses);
    }
    return new Unit(name, parameters, uses, irregular);
  }

  /**
   * A unit like this one that each rank may use at any time and any number of times, or not at all,
   * as in a branch that depends on the data. The price is memory: its whole weights and gradients
   * stay on the device.
   */
  public Unit irregular() {
    return new Unit(name, parameters, backwardUses, true);
  }

  public String name() {
    return name;
  }

  public List<Parameter> parameters() {
    return parameters;
  }

  public int backwardUses() {
    return backwardUses;
  }

  public boolean isIrregular() {
    return irregular;
  }

  @Override
  public String toString() {
    return name;
  }
}
