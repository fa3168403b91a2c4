package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Clear;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.exchange.GradientSums;
import io.zero4j.sharding.exchange.Reduction;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;

/**
 * Carries gradients from backward leases into this rank's shards. Buckets are reduced in one fixed
 * order, the reverse of their declaration, each as soon as it and those before it are complete. So
 * ranks agree on the order of collectives even when their gradients come in different orders, or
 * not at all.
 */
final class GradientReducer {
  private static final class State {
    final Bucket bucket;
    final BucketMemory.Gradients memory;
    final int turn;
    final Set<Parameter> claimed = new HashSet<>();
    final Map<Unit, Integer> uses = new HashMap<>();
    int leases;

    State(Bucket bucket, BucketMemory.Gradients memory, int turn) {
      this.bucket = bucket;
      this.memory = memory;
      this.turn = turn;
    }

    boolean isComplete() {
      return leases == 0
          && bucket.units().stream()
              .allMatch(
                  unit ->
                      unit.parameters().stream().allMatch(Parameter::isFrozen)
                          || (!unit.isIrregular()
                              && uses.getOrDefault(unit, 0) >= unit.backwardUses()));
    }

    boolean microGradientIsTotal() {
      return memory.microGradient().equals(memory.total());
    }
  }

  private final Wiring wiring;
  private final Reduction reduction;
  private final GradientSums sums;
  private final WeightGatherer weights;
  private final StepControl control;
  private final List<State> queue = new ArrayList<>();
  private final Map<Integer, State> ofBucket = new HashMap<>();

  /** The number of buckets that have been sent on in this micro-batch. */
  private int sent;

  private boolean first = true;
  private boolean last;

  GradientReducer(
      Wiring wiring,
      List<BucketMemory> memory,
      Exchange exchange,
      WeightGatherer weights,
      StepControl control) {
    this.wiring = wiring;
    this.reduction = exchange.reduction();
    this.sums = new GradientSums(wiring);
    this.weights = weights;
    this.control = control;
    for (Bucket bucket : Reduction.order(wiring.layout())) {
      queue.add(
          new State(bucket, memory.get(bucket.index()).gradients().orElseThrow(), queue.size()));
      ofBucket.put(bucket.index(), queue.getLast());
    }
  }

  /**
   * Starts a micro-batch.
   *
   * @param isLast whether the step is expected to end after it, so that its sums can be finished at
   *     once
   */
  void begin(boolean isFirst, boolean isLast) {
    if (last && !isFirst) {
      queue.forEach(this::reopen);
    }
    first = isFirst;
    last = isLast;
    sent = 0;
    for (State state : queue) {
      state.claimed.clear();
      state.uses.clear();
    }
  }

  /**
   * Starts a backward use of a unit, and returns the buffer that its bucket's gradients go to, if
   * it has any.
   */
  Optional<Buffer> open(Bucket bucket, Unit unit) {
    State state = ofBucket.get(bucket.index());
    if (state == null || unit.parameters().stream().allMatch(Parameter::isFrozen)) {
      return Optional.empty();
    }
    int uses = state.uses.getOrDefault(unit, 0);
    if (uses >= unit.backwardUses() && !unit.isIrregular()) {
      throw new BadInputException(
          "unit "
              + unit
              + " is leased for backward more than "
              + uses
              + (uses == 1 ? " time" : " times")
              + " in one micro-batch: call endMicroBatch() between micro-batches, or declare the unit withBackwardUses(n) or irregular()");
    }
    if (state.turn < sent) {
      throw new BadInputException(
          "unit "
              + unit
              + " is leased for backward too late: units declared before it have needed its slot."
              + " Declare units in the order of forward, or declare this one irregular()");
    }
    if (state.memory.sharesMicroGradient()) {
      // The slot's last user is at most this far ahead; whatever it has not written by now is zero.
      sendThrough(state.turn - BucketMemory.GRADIENT_SLOTS, unit);
    }
    weights.clearWayForGradients(bucket);
    state.uses.put(unit, uses + 1);
    state.leases++;
    return Optional.of(state.memory.microGradient());
  }

  /** Notes that a gradient is about to be written, and says whether it must be added. */
  boolean claim(Bucket bucket, Parameter parameter) {
    State state = Objects.requireNonNull(ofBucket.get(bucket.index()));
    return !state.claimed.add(parameter) || (state.microGradientIsTotal() && !first);
  }

  /** Ends a use for which {@link #open} returned a buffer. */
  void close(Bucket bucket) {
    Objects.requireNonNull(ofBucket.get(bucket.index())).leases--;
    while (sent < queue.size() && queue.get(sent).isComplete()) {
      send(queue.get(sent++));
    }
  }

  /** Ends the micro-batch, with zeros for every gradient that was not written. */
  void end() {
    while (sent < queue.size()) {
      send(queue.get(sent++));
    }
  }

  /** Finishes the step's sums, if it ends sooner than expected. */
  void finish() {
    if (!last) {
      queue.forEach(this::finish);
      last = true;
    }
  }

  private void sendThrough(int turn, Unit needy) {
    for (; sent <= turn; sent++) {
      State state = queue.get(sent);
      if (state.leases > 0) {
        throw new BadInputException(
            "cannot lease "
                + needy
                + " for backward while "
                + state.bucket.name()
                + " is leased, because they take turns in one slot: close that lease first, or declare one of the units irregular()");
      }
      send(state);
    }
  }

  private void send(State state) {
    weights.clearWayForGradients(state.bucket);
    BucketMemory.Gradients memory = state.memory;
    if (first || !state.microGradientIsTotal()) {
      clearUnwritten(state);
    }
    Buffer total = memory.total();
    if (total == null) {
      memory.shard().withGradients(!first, shard -> addMicroGradient(state, shard));
      collectLateSums();
      return;
    }
    if (!state.microGradientIsTotal()) {
      sums.take(memory.microGradient(), total, !first);
    }
    if (last) {
      finish(state);
    }
  }

  private void addMicroGradient(State state, Buffer shard) {
    if (wiring.layout().shards() > 1) {
      reduction.reduceScatter(state.bucket, state.memory.microGradient(), shard, !first);
    } else {
      sums.take(state.memory.microGradient(), shard, !first);
    }
    if (last) {
      finish(state, shard);
    }
  }

  private void finish(State state) {
    state.memory.shard().withGradients(true, shard -> finish(state, shard));
    collectLateSums();
  }

  private void finish(State state, Buffer shard) {
    Buffer total = state.memory.total();
    if (total != null && wiring.layout().shards() > 1) {
      reduction.reduceScatter(state.bucket, total, shard, false);
    }
    if (wiring.reduce().replica().size() == 1
        || reduction.allReduce(state.bucket, shard, control.lossFactor())) {
      control.measure(wiring, state.bucket, shard);
    }
  }

  /** A store may lend one shard's gradients at a time, so this runs when none is lent. */
  private void collectLateSums() {
    for (Reduction.LateSum sum : reduction.takeLateSums()) {
      Objects.requireNonNull(ofBucket.get(sum.bucket().index()))
          .memory
          .shard()
          .withGradients(
              true,
              shard -> {
                sum.write().accept(shard);
                control.measure(wiring, sum.bucket(), shard);
              });
    }
  }

  /**
   * Lets a finished sum take more micro-batches, by leaving each element's total on exactly one
   * rank.
   */
  private void reopen(State state) {
    long shardElements = state.memory.segment().shardElements();
    Buffer total = state.memory.total();
    if (total != null) {
      long start = wiring.shardIndex() * shardElements;
      clear(total, 0, start);
      clear(total, start + shardElements, total.elements());
    }
    if (wiring.reduce().replica().size() > 1) {
      state.memory.shard().withGradients(true, shard -> reduction.reopen(state.bucket, shard));
    }
  }

  /**
   * Clears each stretch between written gradients, unless it is padding that nothing else ever
   * writes.
   */
  private void clearUnwritten(State state) {
    Buffer microGradient = state.memory.microGradient();
    long start = 0;
    boolean dirty = state.memory.sharesMicroGradient();
    for (Segment.Entry entry : state.memory.segment().entries()) {
      if (!state.claimed.contains(entry.parameter())) {
        dirty = true;
        continue;
      }
      if (dirty) {
        clear(microGradient, start, entry.offset());
      }
      start = entry.end();
      dirty = state.memory.sharesMicroGradient();
    }
    if (dirty) {
      clear(microGradient, start, microGradient.elements());
    }
  }

  private void clear(Buffer buffer, long start, long end) {
    if (end > start) {
      wiring
          .lanes()
          .issue(reduction.firstReduceLane(), new Clear(buffer.slice(start, end - start)));
    }
  }
}
