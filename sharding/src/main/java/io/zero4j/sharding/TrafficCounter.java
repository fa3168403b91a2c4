package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Passes ops on, and keeps the ledger of the collectives among them. */
final class TrafficCounter implements Lanes {
  /** Past this many, as in a long evaluation, the earlier collectives are folded into a hash. */
  private static final int MOST_REMEMBERED = 1 << 16;

  private final Lanes lanes;
  private final int ranksPerNode;
  private final List<String> order = new ArrayList<>();
  private @Nullable GroupCall group;
  private Traffic traffic = Traffic.NONE;
  private Traffic trafficOfStep = Traffic.NONE;

  TrafficCounter(Lanes lanes, int ranksPerNode) {
    this.lanes = lanes;
    this.ranksPerNode = ranksPerNode;
  }

  @Override
  public void issue(Lane lane, Op op) {
    if (group == null) {
      count(lane, op);
    } else {
      group.issue(lane, op);
    }
  }

  /** Sends the collectives that {@code body} issues in as few group calls as their order allows. */
  void inGroupCalls(Runnable body) {
    GroupCall call = new GroupCall(this::count);
    group = call;
    try {
      body.run();
      call.send();
    } finally {
      group = null;
    }
  }

  private void count(Lane lane, Op op) {
    if (op instanceof Collective collective) {
      traffic = traffic.plus(Traffic.of(collective, ranksPerNode));
      if (order.size() == MOST_REMEMBERED) {
        String digest =
            "earlier collectives with the hash "
                + CounterRng.key(0, String.join("\n", takeOrder()));
        order.add(digest);
      }
      order.add(collective.signature());
    }
    lanes.issue(lane, op);
  }

  @Override
  public void awaitOnHost(Buffer buffer) {
    if (group != null) {
      group.send();
    }
    lanes.awaitOnHost(buffer);
  }

  /** What was sent since the last call. */
  Traffic takeTraffic() {
    Traffic taken = traffic;
    traffic = Traffic.NONE;
    return taken;
  }

  /** Hears what a whole step sent, replayed parts included. */
  void endStep(Traffic sent) {
    trafficOfStep = sent;
  }

  /** What the latest step sent. */
  Traffic trafficOfStep() {
    return trafficOfStep;
  }

  /** The collectives since the last call. */
  List<String> takeOrder() {
    List<String> taken = List.copyOf(order);
    order.clear();
    return taken;
  }
}
