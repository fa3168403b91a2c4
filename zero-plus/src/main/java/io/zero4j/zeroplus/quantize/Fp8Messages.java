package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.layout.Segment;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;

/**
 * How the bf16 shards of a segment travel when some of its parameters may be rounded to E4M3. A
 * message has a byte for each element, then the exponent of a scale for each {@link #BLOCK}, and
 * then a second byte for each element that travels exactly.
 *
 * <p>Scaling by a power of two leaves the mantissa alone. So a weight arrives as the GEMM's cast
 * would round it with its whole tensor's scale, or finer, and no rank needs another's maximum.
 *
 * @param exact the runs of the segment that are not rounded, in whole blocks
 * @param bytes the size of every shard's message
 */
public record Fp8Messages(long shardElements, List<Run> exact, long bytes) {
  static final int BLOCK = Segment.ALIGNMENT_ELEMENTS;
  private static final int ACCESS_BYTES = 16;

  /** The elements from {@code first} up to {@code end}. */
  public record Run(long first, long end) {}

  public static Fp8Messages of(Segment segment, Set<Parameter> rounded) {
    List<Run> exact = new ArrayList<>();
    for (Segment.Entry entry : segment.entries()) {
      if (!rounded.contains(entry.parameter())) {
        long first = entry.offset() / BLOCK * BLOCK;
        if (!exact.isEmpty() && exact.getLast().end >= first) {
          first = exact.removeLast().first;
        }
        exact.add(new Run(first, Sizes.roundUp(entry.end(), BLOCK)));
      }
    }
    long elements = segment.shardElements();
    Fp8Messages unsized = new Fp8Messages(elements, List.copyOf(exact), 0);
    long mostExact = 0;
    for (int shard = 0; shard < segment.shards(); shard++) {
      mostExact =
          Math.max(mostExact, unsized.exactBetween(shard * elements, (shard + 1) * elements));
    }
    return new Fp8Messages(elements, unsized.exact, unsized.lowBytesStart() + mostExact);
  }

  /** Whether a message is shorter than the shard itself. */
  public boolean isShorter() {
    return bytes < shardElements * Short.BYTES;
  }

  long lowBytesStart() {
    return shardElements + Sizes.roundUp(shardElements / BLOCK, ACCESS_BYTES);
  }

  long exactBetween(long first, long end) {
    long count = 0;
    for (Run run : exact) {
      count += Math.clamp(end, run.first, run.end) - Math.clamp(first, run.first, run.end);
    }
    return count;
  }
}
