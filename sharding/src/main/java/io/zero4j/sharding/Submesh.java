package io.zero4j.sharding;

import io.zero4j.runtime.device.Closer;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.constraint.ConstrainingStore;
import io.zero4j.sharding.control.StepControl;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.muon.Orthogonalizer;
import io.zero4j.sharding.schedule.Lookahead;
import io.zero4j.sharding.store.Quantity;
import io.zero4j.sharding.store.Store;
import java.util.List;
import java.util.Optional;

/**
 * ZeRO for the parameters that are divided into one number of parts, among the ranks that hold the
 * same part. Without a tensor or an expert split there is one, of all parameters and all ranks.
 *
 * <p>So every gradient is summed over exactly the ranks that share its parameter, and every element
 * has one owner in each replica. Several differ in nothing else, and share the lanes and the step.
 */
final class Submesh {
  final Wiring wiring;
  final Exchange exchange;
  final Store store;
  final List<BucketMemory> memory;
  final WeightIo io;
  final WeightGatherer weights;
  final GradientReducer gradients;
  final Lookahead lookahead;
  final Optional<Orthogonalizer> muon;

  /** Reserves its memory. Its store goes to {@code used}, which closes after the schedule. */
  Submesh(
      Wiring wiring,
      ComponentFactory componentFactory,
      Lookahead lookahead,
      TrafficCounter trafficCounter,
      StepControl control,
      Closer used) {
    this.wiring = wiring;
    this.lookahead = lookahead;
    exchange = componentFactory.exchange(wiring);
    store = ConstrainingStore.around(componentFactory.store(wiring), wiring);
    used.add(store::close);
    memory = BucketMemory.reserve(wiring, store, exchange, lookahead.depth());
    io = new WeightIo(wiring);
    weights =
        new WeightGatherer(
            wiring, trafficCounter, memory, store, exchange, lookahead, control.updateInputs());
    gradients = new GradientReducer(wiring, memory, exchange, weights, control);
    muon =
        Orthogonalizer.of(
            wiring,
            control.updateInputs(),
            memory.stream()
                .flatMap(bucket -> bucket.gradients().stream())
                .map(each -> new Orthogonalizer.Holding(each.segment(), each.shard()))
                .toList());
  }

  /** Makes the first weights, once the arena has its memory. */
  void initialize() {
    int rank = wiring.location().world().rank();
    for (BucketMemory bucket : memory) {
      for (BucketMemory.Weights segment : bucket.weights()) {
        for (Segment.Entry entry : segment.segment().entries()) {
          Parameter whole = entry.parameter().partOf(rank).whole();
          io.write(segment, entry, Quantity.WEIGHTS, whole.initializer());
        }
      }
      weights.rewritten(bucket.bucket());
    }
  }
}
