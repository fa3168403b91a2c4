package io.zero4j.sharding;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.sharding.store.Gaussian;
import java.util.stream.IntStream;

/** Makes {@link EncodedWeights} on the device, a piece at a time. */
final class WeightEncoder {
  private static final int WEIGHTS_PER_TASK = 1 << 15;

  private final Lanes lanes;
  private final Buffer onHost;
  private final Buffer exact;
  private final Buffer encoded;

  /** Pieces pass through {@code onHost}, which is fp32. */
  WeightEncoder(Lanes lanes, MemoryArena arena, Buffer onHost) {
    this.lanes = lanes;
    this.onHost = onHost;
    exact = arena.reserve(Placement.DEVICE, Category.BUFFERS, DataType.FP32, onHost.elements());
    encoded = arena.reserve(Placement.DEVICE, Category.BUFFERS, DataType.UINT8, onHost.elements());
  }

  /** Fills all of {@code into} from byte {@code first} on, with zeros past the end. */
  void fill(EncodedWeights codes, long first, Buffer into) {
    Buffer bytes = into.as(DataType.UINT8);
    long blocks = Math.ceilDiv(codes.elements(), codes.blockWeights());
    long end = Math.min(first + bytes.elements(), blocks * codes.blockBytes());
    lanes.issue(Lane.GATHER, new Clear(bytes));
    for (long at = first; at < end; ) {
      long block = at / codes.blockBytes();
      long count =
          Math.min(
              Math.ceilDiv(end, codes.blockBytes()) - block,
              exact.elements() / codes.blockWeights());
      long weight = block * codes.blockWeights();
      Buffer weights =
          exact.slice(0, Math.min(count * codes.blockWeights(), codes.elements() - weight));
      Buffer made = encoded.slice(0, count * codes.blockBytes());
      load(codes.source(), weight, weights);
      lanes.issue(Lane.GATHER, codes.encode(weights, made));
      long skipped = at % codes.blockBytes();
      long taken = Math.min(made.elements() - skipped, end - at);
      lanes.issue(
          Lane.GATHER, new Copy(made.slice(skipped, taken), bytes.slice(at - first, taken)));
      at += taken;
    }
  }

  private void load(Initializer source, long first, Buffer weights) {
    if (source instanceof DeviceInitializer(Gaussian gaussian)) {
      lanes.issue(Lane.GATHER, new Gaussian.Fill(gaussian, first, weights));
      return;
    }
    int count = Math.toIntExact(weights.elements());
    lanes.awaitOnHost(onHost);
    IntStream.range(0, Math.ceilDiv(count, WEIGHTS_PER_TASK))
        .parallel()
        .forEach(
            task -> {
              int at = task * WEIGHTS_PER_TASK;
              float[] values = new float[Math.min(WEIGHTS_PER_TASK, count - at)];
              source.fill(first + at, values);
              onHost.write(at, values, 0, values.length);
            });
    lanes.issue(Lane.GATHER, new Copy(onHost.slice(0, count), weights));
  }
}
