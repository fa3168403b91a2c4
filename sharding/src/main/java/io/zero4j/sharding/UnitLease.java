package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.ExternalAccess;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** A unit that is leased. */
final class UnitLease implements Lease {
  private final Unit unit;
  private final BucketIndex bucketIndex;
  private final boolean hasWeights;
  private final Map<Submesh, Buffer> microGradients;
  private final Deque<Runnable> onClose = new ArrayDeque<>();
  private boolean closed;

  /** A lease whose gradients, if it has any, go to {@code microGradients}. */
  UnitLease(
      Unit unit, BucketIndex bucketIndex, boolean hasWeights, Map<Submesh, Buffer> microGradients) {
    this.unit = unit;
    this.bucketIndex = bucketIndex;
    this.hasWeights = hasWeights;
    this.microGradients = microGradients;
  }

  /** Adds something to do on closing, before all that was added earlier. */
  void onClose(Runnable action) {
    onClose.push(action);
  }

  /** Stands for whatever the borrower does with the lease outside our streams. */
  ExternalAccess asOp() {
    List<Buffer> weights =
        hasWeights ? unit.parameters().stream().map(this::weights).toList() : List.of();
    List<Buffer> writes =
        microGradients.isEmpty()
            ? List.of()
            : unit.parameters().stream()
                .filter(each -> !each.isFrozen())
                .map(each -> microGradientOf(locate(each)))
                .toList();
    return new ExternalAccess("lease of " + unit, weights, writes);
  }

  @Override
  public Buffer weights(Parameter parameter) {
    BucketIndex.Location location = locate(parameter);
    if (!hasWeights) {
      throw new BadInputException(
          "this lease of " + unit + " has gradients alone: take a backward lease to read weights");
    }
    return location.entry().in(location.weights().whole());
  }

  @Override
  public Gradient gradient(Parameter parameter) {
    BucketIndex.Location location = locate(parameter);
    if (parameter.isFrozen()) {
      throw new BadInputException(
          parameter.name() + " is frozen and has no gradient: ask isFrozen() first");
    }
    if (microGradients.isEmpty()) {
      throw new BadInputException(
          "a forward lease of " + unit + " has no gradients: take a backward lease");
    }
    BucketIndex.UnitShare share = location.share();
    return new Gradient(
        microGradientOf(location), share.submesh().gradients.claim(share.bucket(), parameter));
  }

  private Buffer microGradientOf(BucketIndex.Location location) {
    return location
        .entry()
        .in(Objects.requireNonNull(microGradients.get(location.share().submesh())));
  }

  private BucketIndex.Location locate(Parameter parameter) {
    if (closed) {
      throw new BadInputException(
          "the lease of " + unit + " is closed and its weights are released: take a new lease");
    }
    BucketIndex.Location location = bucketIndex.of(parameter);
    if (location.unit() != unit) {
      throw new BadInputException(
          parameter.name() + " is not in unit " + unit + ": lease unit " + location.unit());
    }
    return location;
  }

  /** Closes it without a word to the engine, which is closing too. */
  void revoke() {
    onClose.clear();
    closed = true;
  }

  @Override
  public void close() {
    closed = true;
    while (!onClose.isEmpty()) {
      onClose.pop().run();
    }
  }

  @Override
  public String toString() {
    return unit.name();
  }
}
