package io.zero4j.zeroplus;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Gather;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.zeroplus.quantize.Fp8Messages;
import io.zero4j.zeroplus.quantize.Fp8Transcode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Gathers in FP8 the weights that GEMMs would round to it anyway, and the others beside them as
 * they are.
 */
final class Fp8Gather implements Gather {
  private final Wiring wiring;
  private final Map<Segment, Fp8Messages> formats = new HashMap<>();

  /** For one bucket's messages, since gathers take turns. */
  private final Buffer room;

  Fp8Gather(Wiring wiring) {
    this.wiring = wiring;
    long mostBytes = 0;
    for (Bucket bucket : wiring.layout().buckets()) {
      Set<Parameter> rounded = new HashSet<>();
      bucket.units().forEach(unit -> rounded.addAll(unit.roundedInFp8()));
      long bytes = 0;
      for (Segment segment : bucket.segments()) {
        Fp8Messages format = Fp8Messages.of(segment, rounded);
        // Frozen weights that stay gathered travel only when they are written.
        if (format.isShorter() && (bucket.isPooled() || !segment.isFrozen())) {
          formats.put(segment, format);
          bytes += format.bytes() * segment.shards();
        }
      }
      mostBytes = Math.max(mostBytes, bytes);
    }
    room = wiring.reserveOnWire(Category.BUFFERS, DataType.UINT8, mostBytes);
  }

  @Override
  public boolean gathersExactly(Bucket bucket, Segment segment) {
    return !formats.containsKey(segment);
  }

  @Override
  public void gather(Bucket bucket, List<Weights> weights, long version) {
    List<Transfer> transfers = new ArrayList<>();
    List<Fp8Transcode> decodes = new ArrayList<>();
    int own = wiring.shardIndex();
    long used = 0;
    for (Weights each : weights) {
      Buffer shard = each.shard().get();
      Fp8Messages format = formats.get(each.segment());
      if (format == null) {
        transfers.add(Transfer.allGather(shard, each.whole()));
      } else {
        Buffer all = room.slice(used, format.bytes() * each.segment().shards());
        Buffer message = all.slice(own * format.bytes(), format.bytes());
        used += all.bytes();
        wiring.lanes().issue(Lane.GATHER, new Fp8Transcode(format, own, shard, message, true));
        transfers.add(Transfer.allGather(message, all));
        decodes.add(new Fp8Transcode(format, 0, each.whole(), all, false));
      }
    }
    wiring
        .lanes()
        .issue(
            Lane.GATHER,
            new Collective(wiring.gather().shard(), "gather of " + bucket.name(), transfers));
    decodes.forEach(decode -> wiring.lanes().issue(Lane.GATHER, decode));
  }

  @Override
  public List<String> notes() {
    return formats.isEmpty() ? List.of() : List.of("The blocks' matrices are gathered in FP8");
  }
}
