package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Touch;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A unit that is on loan. */
final class UnitLease implements Lease {
  private final Unit unit;
  private final Directory directory;
  private final boolean hasWeights;
  private final @Nullable Buffer draft;
  private final GradientFlow gradients;
  private final Deque<Runnable> onClose = new ArrayDeque<>();
  private boolean closed;

  /** A lease whose gradients, if it has any, go to {@code draft}. */
  UnitLease(
      Unit unit,
      Directory directory,
      boolean hasWeights,
      @Nullable Buffer draft,
      GradientFlow gradients) {
    this.unit = unit;
    this.directory = directory;
    this.hasWeights = hasWeights;
    this.draft = draft;
    this.gradients = gradients;
  }

  /** Adds something to do on closing, before all that was added earlier. */
  void onClose(Runnable action) {
    onClose.push(action);
  }

  /** Stands for whatever the borrower does with the lease outside our streams. */
  Touch asOp() {
    List<Buffer> weights =
        hasWeights ? unit.parameters().stream().map(this::weights).toList() : List.of();
    Buffer written = draft;
    List<Buffer> writes =
        written == null
            ? List.of()
            : unit.parameters().stream()
                .filter(each -> !each.isFrozen())
                .map(each -> locate(each).entry().in(written))
                .toList();
    return new Touch("lease of " + unit, weights, writes);
  }

  @Override
  public Buffer weights(Parameter parameter) {
    Directory.Location location = locate(parameter);
    if (!hasWeights) {
      throw new BadInputException(
          "this lease of " + unit + " has gradients alone: take a backward lease to read weights");
    }
    return location.entry().in(location.weights().whole());
  }

  @Override
  public Gradient gradient(Parameter parameter) {
    Directory.Location location = locate(parameter);
    if (parameter.isFrozen()) {
      throw new BadInputException(
          parameter.name() + " is frozen and has no gradient: ask isFrozen() first");
    }
    if (draft == null) {
      throw new BadInputException(
          "a forward lease of " + unit + " has no gradients: take a backward lease");
    }
    return new Gradient(location.entry().in(draft), gradients.claim(location.bucket(), parameter));
  }

  private Directory.Location locate(Parameter parameter) {
    if (closed) {
      throw new BadInputException(
          "the lease of " + unit + " is closed and its weights are released: take a new lease");
    }
    Directory.Location location = directory.of(parameter);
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
