package io.zero4j.sharding.store;

/**
 * One of the values that a shard keeps for each weight.
 *
 * @param index 0 for the weights, then the optimizer's moments in order
 */
public record Quantity(int index) {
  /** The weights at their most exact: the masters, where there are any. */
  public static final Quantity WEIGHTS = new Quantity(0);

  /** The optimizer's moment of this number, from 0. */
  public static Quantity moment(int number) {
    return new Quantity(1 + number);
  }
}
