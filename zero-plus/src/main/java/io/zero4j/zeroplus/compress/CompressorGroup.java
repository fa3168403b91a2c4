package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Traffic;
import io.zero4j.runtime.op.Op;
import java.util.List;
import java.util.Map;

/**
 * Buckets whose messages travel together.
 *
 * @param members by the bucket's number
 * @param exchange the collectives, with what runs between them, for when all members have
 *     compressed
 */
record CompressorGroup(Map<Integer, Compressor> members, List<Op> exchange) {
  /** What a rank sends in a step. */
  long sentBytes() {
    return exchange.stream()
        .mapToLong(
            op ->
                op instanceof Collective collective ? Traffic.of(collective, 1).perRankBytes() : 0)
        .sum();
  }
}
