package io.zero4j.runtime.memory;

import java.util.Arrays;
import java.util.stream.Collectors;

/** The ledger of one rank's memory: the bytes of its arena by place and purpose. */
public final class Footprint {
  private final long[][] bytes = new long[Placement.values().length][Category.values().length];

  Footprint() {}

  void add(Placement placement, Category category, long more) {
    bytes[placement.ordinal()][category.ordinal()] += more;
  }

  public long bytes(Placement placement, Category category) {
    return bytes[placement.ordinal()][category.ordinal()];
  }

  public long bytes(Placement placement) {
    return Arrays.stream(bytes[placement.ordinal()]).sum();
  }

  public long deviceBytes(Category category) {
    return bytes(Placement.DEVICE, category) + bytes(Placement.COLLECTIVE, category);
  }

  public long deviceBytes() {
    return bytes(Placement.DEVICE) + bytes(Placement.COLLECTIVE);
  }

  /** The device's total and its parts, for people. */
  @Override
  public String toString() {
    return Arrays.stream(Category.values())
        .filter(category -> deviceBytes(category) > 0)
        .map(category -> category + " " + Sizes.format(deviceBytes(category)))
        .collect(Collectors.joining(", ", Sizes.format(deviceBytes()) + " (", ")"));
  }
}
