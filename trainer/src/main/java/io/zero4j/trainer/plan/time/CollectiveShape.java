package io.zero4j.trainer.plan.time;

import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.Transfer;

/**
 * The shape of a collective, which is all that its cost depends on.
 *
 * @param bytes of the whole array
 */
public record CollectiveShape(Transfer.Kind kind, long bytes, Group group) {
  static CollectiveShape of(Collective collective) {
    return new CollectiveShape(
        collective.kind(), collective.bytes(), collective.communicator().group());
  }

  /** What each member sends. */
  public double busBytes() {
    return bytes * kind.busFactor(group.size());
  }
}
