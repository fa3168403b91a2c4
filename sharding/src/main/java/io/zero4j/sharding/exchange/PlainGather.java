package io.zero4j.sharding.exchange;

import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.schedule.Lane;
import java.util.List;

/** The communicator's own all-gather. */
public record PlainGather(Wiring wiring) implements Gather {
  @Override
  public void gather(Bucket bucket, List<Weights> weights, long version) {
    List<Transfer> transfers =
        weights.stream().map(each -> Transfer.allGather(each.shard().get(), each.whole())).toList();
    wiring
        .lanes()
        .issue(
            Lane.GATHER,
            new Collective(wiring.gather().shard(), "gather of " + bucket.name(), transfers));
  }
}
