package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.exchange.Gather;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.optim.UpdateInputs;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lookahead;
import io.zero4j.sharding.schedule.Pass;
import io.zero4j.sharding.store.Store;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;

/**
 * Has each bucket's weights updated and gathered by the time that they are leased. An update stays
 * pending until then, so that it and its gather run behind the next forward.
 */
final class WeightGatherer {
  /** A gather of less than this takes about as long as an empty one. */
  private static final long SMALL_ELEMENTS = 1 << 17;

  private static final int SMALL_ORDER = -2;
  private static final int IRREGULAR_ORDER = -1;

  private static final class State {
    final BucketMemory memory;
    boolean updatePending;
    boolean gathered;
    long version;
    int leases;

    State(BucketMemory memory) {
      this.memory = memory;
    }

    Bucket bucket() {
      return memory.bucket();
    }
  }

  private final Wiring wiring;
  private final TrafficCounter trafficCounter;
  private final Store store;
  private final Gather allGather;
  private final Lookahead lookahead;
  private final UpdateInputs inputs;
  private final List<State> states;

  /** The buckets with room of their own, in the order in which every rank gathers them. */
  private final List<State> residents;

  /** The bucket that is updated straight after a program's step, if there is one. */
  private final @Nullable State leader;

  private final Map<Integer, State> slotHolders = new HashMap<>();
  private int residentsFetched;

  WeightGatherer(
      Wiring wiring,
      TrafficCounter trafficCounter,
      List<BucketMemory> memory,
      Store store,
      Exchange exchange,
      Lookahead lookahead,
      UpdateInputs inputs) {
    this.wiring = wiring;
    this.trafficCounter = trafficCounter;
    this.store = store;
    this.allGather = exchange.gather();
    this.lookahead = lookahead;
    this.inputs = inputs;
    this.states = memory.stream().map(State::new).toList();
    this.residents =
        states.stream()
            .filter(state -> !state.bucket().isPooled())
            .sorted(Comparator.comparingInt(this::gatherOrder))
            .toList();
    // With peers, or with offloaded state, an update belongs with the gather that follows it.
    boolean updatesInPlace = wiring.location().world().size() == 1 && !store.movesGradients();
    this.leader =
        states.stream()
            .findFirst()
            .filter(first -> updatesInPlace && !first.bucket().isPooled())
            .orElse(null);
  }

  /**
   * Stage 3's small persistent buckets go first, in one group call. Irregular ones follow, since no
   * rank knows when another needs them.
   */
  private int gatherOrder(State state) {
    Bucket bucket = state.bucket();
    boolean persistent =
        wiring.settings().stage() == 3
            && wiring.layout().shards() > 1
            && bucket.residence() == Bucket.Residence.PERSISTENT;
    if (persistent && bucket.elements() <= SMALL_ELEMENTS) {
      return SMALL_ORDER;
    }
    return bucket.isIrregular() ? IRREGULAR_ORDER : bucket.index();
  }

  /** Fetches a bucket and those likely to follow it, and pins it until {@link #release}. */
  void acquire(Bucket bucket, Pass pass) {
    State state = states.get(bucket.index());
    State holder = blocker(state);
    if (holder != null) {
      throw new BadInputException(
          "cannot lease "
              + bucket.name()
              + " while "
              + holder.bucket().name()
              + " is leased, because they take turns in one slot: close that lease first, or declare one of the units irregular()");
    }
    fetch(state);
    state.leases++;
    if (!bucket.isIrregular()) {
      prefetch(lookahead.after(bucket.index(), pass));
    }
  }

  void release(Bucket bucket) {
    states.get(bucket.index()).leases--;
  }

  private void prefetch(List<Lookahead.Use> upcoming) {
    Map<Integer, State> promised = new HashMap<>();
    for (Lookahead.Use use : upcoming) {
      State next = states.get(use.bucket());
      if (blocker(next) != null
          || (next.bucket().isPooled()
              && promised.computeIfAbsent(next.memory.slot(), _ -> next) != next)) {
        return;
      }
      fetch(next);
    }
  }

  /** The other bucket that is leased in this one's slot. */
  private @Nullable State blocker(State state) {
    State holder = slotHolders.get(state.memory.slot());
    return holder != null && holder != state && holder.leases > 0 ? holder : null;
  }

  private void fetch(State state) {
    fetchResidentsThrough(gatherOrder(state));
    if (state.bucket().isPooled() && !state.gathered) {
      evict(state.memory.slot());
      slotHolders.put(state.memory.slot(), state);
      gather(state, state.memory.weights());
    }
  }

  /**
   * Forgets what the slots hold. A replayed micro-batch must not count on what the one before left
   * there.
   */
  void vacateSlots() {
    List.copyOf(slotHolders.keySet()).forEach(this::evict);
  }

  /**
   * With a reuse distance of 0 no pooled bucket serves a second micro-batch, even if its slot is
   * untouched.
   */
  void endMicroBatch() {
    if (wiring.settings().buckets().reuseDistance() == 0) {
      vacateSlots();
    }
  }

  private void evict(int slot) {
    State evicted = slotHolders.remove(slot);
    if (evicted != null) {
      evicted.gathered = false;
    }
  }

  /**
   * Fetches residents in their fixed order, so that ranks which use them in different orders still
   * agree.
   */
  private void fetchResidentsThrough(int gatherOrder) {
    if (residentsFetched == 0) {
      trafficCounter.inGroupCalls(() -> gatherResidentsThrough(SMALL_ORDER));
    }
    gatherResidentsThrough(gatherOrder);
  }

  private void gatherResidentsThrough(int gatherOrder) {
    for (;
        residentsFetched < residents.size()
            && gatherOrder(residents.get(residentsFetched)) <= gatherOrder;
        residentsFetched++) {
      State state = residents.get(residentsFetched);
      if (!state.gathered) {
        // Frozen weights were gathered when they were written.
        gather(
            state, state.memory.weights().subList(0, state.memory.gradients().isPresent() ? 1 : 0));
      }
    }
  }

  /** Issues all that must precede a write to a bucket's gradients, or their reduction. */
  void clearWayForGradients(Bucket bucket) {
    fetchResidentsThrough(Integer.MAX_VALUE);
    update(states.get(bucket.index()));
  }

  private void update(State state) {
    if (state.updatePending) {
      state.updatePending = false;
      state.memory.gradients().ifPresent(gradients -> gradients.shard().update(inputs));
    }
  }

  /** Fills the whole weights of some segments, after the update if that is pending. */
  private void gather(State state, List<BucketMemory.Weights> segments) {
    List<Gather.Weights> weights = segments.stream().map(each -> toGather(state, each)).toList();
    if (wiring.layout().shards() == 1) {
      weights.forEach(this::fillAlone);
    } else if (!weights.isEmpty()) {
      allGather.gather(state.bucket(), weights, state.version);
    }
    state.updatePending = false;
    state.gathered = true;
  }

  private void fillAlone(Gather.Weights weights) {
    Buffer shard = weights.shard().get();
    if (!shard.equals(weights.whole())) {
      wiring.lanes().issue(Lane.GATHER, new Copy(shard, weights.whole()));
    }
  }

  private Gather.Weights toGather(State state, BucketMemory.Weights weights) {
    Buffer room = weights.segment().shard(weights.whole(), wiring.shardIndex());
    if (state.updatePending && weights.shard() instanceof Store.TrainedShard trained) {
      Buffer updated = trained.updatedWeights(inputs, room);
      return new Gather.Weights(weights.segment(), () -> updated, weights.whole());
    }
    return new Gather.Weights(
        weights.segment(), () -> weights.shard().weights(room), weights.whole());
  }

  /** Issues every pending update, and the gathers of all buckets that have room of their own. */
  void catchUp() {
    fetchResidentsThrough(Integer.MAX_VALUE);
    settle();
  }

  /** Issues every pending update. */
  void settle() {
    states.forEach(this::update);
  }

  /** Issues what the store must do once a step is decided, before any update. */
  void passDecisionToStore() {
    store.decided(inputs);
  }

  /** Hears that a step has ended: every bucket now waits for its update. It issues nothing. */
  void expire() {
    expireWith(_ -> true);
  }

  private void expireWith(Predicate<State> needsUpdate) {
    for (State state : states) {
      state.updatePending = needsUpdate.test(state);
      state.gathered = false;
      state.version++;
    }
    slotHolders.clear();
    residentsFetched = 0;
  }

  /** Issues the leader's update, if that is pending. */
  void updateLeader() {
    if (leader != null) {
      update(leader);
    }
  }

  /** Whether no update but the leader's has been issued since the last step. */
  boolean allArePending() {
    return states.stream().allMatch(state -> state == leader || state.updatePending);
  }

  /** Takes the state in which a program's step begins: only the leader has been updated. */
  void rewind() {
    passDecisionToStore();
    expireWith(state -> state != leader);
  }

  /** Hears that a bucket's shards were written. All ranks call this together. */
  void rewritten(Bucket bucket) {
    State state = states.get(bucket.index());
    state.version++;
    state.gathered = false;
    if (!bucket.isPooled() && bucket.frozen().isPresent()) {
      gather(state, state.memory.weights());
    } else if (bucket.frozen().isPresent()) {
      // A shard that lives elsewhere passes through the slot.
      evict(state.memory.slot());
      allGather.frozenWritten(bucket, toGather(state, state.memory.weights().getLast()));
    }
    residentsFetched = 0;
  }
}
