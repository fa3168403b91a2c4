package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.mesh.ParameterPart;
import io.zero4j.sharding.store.Store;
import java.util.List;
import java.util.Map;

/** An engine, as saving and loading see it. */
public interface LiveState {
  /** This rank's shard of a segment. */
  record Holding(Wiring wiring, Segment segment, Store.Shard shard) {
    /** What this rank has of a whole parameter at an entry. */
    ParameterPart part(Segment.Entry entry) {
      return entry.parameter().partOf(wiring.location().world().rank());
    }
  }

  Wiring wiring();

  List<Holding> holdings();

  /** See {@link Exchange#state}. */
  Map<String, Buffer> carried();

  /**
   * Applies pending updates, and waits for all work.
   *
   * @param what completes "cannot"
   * @throws BadInputException in the middle of a step
   */
  StepCounts settle(String what);

  /** Hears that the weights in all shards have been replaced. All ranks call this together. */
  void weightsReplaced();

  /** Makes the next step follow on from {@code progress}. */
  void resume(StepCounts progress);
}
