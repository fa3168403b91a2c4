package io.zero4j.nd4j.program;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.op.Clear;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.util.HashMap;
import java.util.Map;

/** What the passes of one model share, beside their working memory. */
public final class PassResources implements AutoCloseable {
  private final RankLocation location;
  private final Closer owned = new Closer();
  private final Map<String, Buffer> states = new HashMap<>();
  private final Communicator communicator;

  /** All ranks call this together. */
  PassResources(RankLocation location, boolean communicates) {
    this.location = location;
    if (communicates && location.world().size() > 1) {
      communicator = location.world().split(location.world().size(), 1, Communicator.NO_BUDGET);
      owned.add(communicator::close);
    } else {
      communicator = location.world();
    }
  }

  public int ranks() {
    return location.world().size();
  }

  /** All ranks, for the compute lane of a model that takes statistics over the batch. */
  public Communicator communicator() {
    return communicator;
  }

  /** Fp32 that starts as zeros, and is the same memory for the same arguments. */
  public Buffer state(Purpose purpose, String layer, long elements) {
    return states.computeIfAbsent(
        purpose + " " + layer + " " + elements,
        _ -> {
          MemoryArena arena = new MemoryArena();
          Buffer state = arena.reserve(Category.ACTIVATIONS, DataType.FP32, elements);
          owned.add(arena::close);
          arena.commit(location.device());
          return state;
        });
  }

  void clearStates(Lanes lanes) {
    states.values().forEach(state -> lanes.issue(Lane.COMPUTE, new Clear(state)));
  }

  @Override
  public void close() {
    owned.close();
  }
}
