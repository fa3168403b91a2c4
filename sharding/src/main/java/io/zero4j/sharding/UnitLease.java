package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.ExternalAccess;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** A unit that is on loan. */
final class UnitLease implements Lease {
  private final Unit unit;
  private final BucketIndex directory;
  private final boolean hasWeights;
  private final Map<Submesh, Buffer> drafts;
  private final Deque<Runnable> onClose = new ArrayDeque<>();
  private boolean closed;

  /** A lease whose gradients, if it has any, go to {@code drafts}. */
  UnitLease(Unit unit, BucketIndex directory, boolean hasWeights, Map<Submesh, Buffer> drafts) {
    this.unit = unit;
    this.directory = directory;
    this.hasWeights = hasWeights;
    this.drafts = drafts;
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
        drafts.isEmpty()
            ? List.of()
            : unit.parameters().stream()
                .filter(each -> !each.isFrozen())
                .map(each -> draftOf(locate(each)))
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
    if (drafts.isEmpty()) {
      throw new BadInputException(
          "a forward lease of " + unit + " has no gradients: take a backward lease");
    }
    BucketIndex.UnitShare share = location.share();
    return new Gradient(
        draftOf(location), share.submesh().gradients.claim(share.bucket(), parameter));
  }

  private Buffer draftOf(BucketIndex.Location location) {
    return location.entry().in(Objects.requireNonNull(drafts.get(location.share().submesh())));
  }

  private BucketIndex.Location locate(Parameter parameter) {
    if (closed) {
      throw new BadInputException(
          "the lease of " + unit + " is closed and its weights are released: take a new lease");
    }
    BucketIndex.Location location = directory.of(parameter);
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
