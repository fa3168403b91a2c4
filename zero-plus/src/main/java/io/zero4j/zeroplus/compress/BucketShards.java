package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.DataType;
import java.util.List;
import java.util.function.ToLongFunction;

/**
 * A bucket's gradients, as a compressor is built for them.
 *
 * @param splits of every shard
 * @param own the number of this rank's shard
 * @param type of the gradients
 */
record BucketShards(
    int index, String name, List<ShardSplit> splits, int own, long shardElements, DataType type) {
  ShardSplit mine() {
    return splits.get(own);
  }

  /** The size for the shard that needs most. */
  long most(ToLongFunction<ShardSplit> size) {
    return CompressorMemory.most(splits, size);
  }
}
