package io.zero4j.sharding.layout;

import io.zero4j.sharding.Unit;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/**
 * Neighbouring units that share one gather and one reduction.
 *
 * @param index its place in the order of declaration
 */
public record Bucket(
    int index,
    List<Unit> units,
    Optional<Segment> trainable,
    Optional<Segment> frozen,
    Residence residence) {
  /** Where a bucket's whole weights are. */
  public enum Residence {
    /**
     * In a slot that other buckets also use: gathered whenever one of them has been there since.
     */
    POOLED,
    /** In a slot of its own, because it is soon used again: gathered once a step. */
    KEPT,
    /** Part of the lasting state, as below stage 3: gathered once a step. */
    PERSISTENT
  }

  public String name() {
    return units.size() == 1
        ? units.getFirst().name()
        : units.getFirst().name() + " to " + units.getLast().name();
  }

  /** The trainable segment, then the frozen one. */
  public List<Segment> segments() {
    return Stream.concat(trainable.stream(), frozen.stream()).toList();
  }

  /** Its size when gathered, with padding. */
  public long elements() {
    return segments().stream().mapToLong(Segment::elements).sum();
  }

  public boolean isPooled() {
    return residence == Residence.POOLED;
  }

  public boolean isIrregular() {
    return units.stream().anyMatch(Unit::isIrregular);
  }

  /** Whether its gradients are written all through backward, and not at one point of it. */
  public boolean spansBackward() {
    return units.stream().anyMatch(Bucket::spansBackward);
  }

  static boolean spansBackward(Unit unit) {
    return unit.isIrregular() || unit.backwardUses() > 1;
  }

  Bucket in(Residence other) {
    return new Bucket(index, units, trainable, frozen, other);
  }
}
