package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.AttentionShape;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.List;

/**
 * Adds the keys and values of one sequence's next tokens to a cache, and has their queries attend
 * to it, causally.
 *
 * @param window how many keys up to its own position a query sees at most
 * @param positions INT32: each token's row of the cache
 * @param cache for each position its key heads, then its value heads
 */
public record CachedAttention(
    AttentionShape shape, int window, Buffer packed, Buffer positions, Buffer cache, Buffer output)
    implements KernelOp {
  private static final int THREADS = 256;

  public CachedAttention {
    KernelLaunches.checkSize(shape.length(), positions);
    KernelLaunches.checkSize((long) shape.length() * shape.packedWidth(), packed);
    KernelLaunches.checkSize((long) shape.length() * shape.outputWidth(), output);
  }

  private int cacheWidth() {
    return shape.packedWidth() - shape.outputWidth();
  }

  private int positionOf(long token) {
    return positions.segment().getAtIndex(ValueLayout.JAVA_INT, token);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(packed, positions).writes(cache, output);
  }

  @Override
  public void run(Workers workers) {
    for (long token = 0; token < shape.length(); token++) {
      Buffer fresh = packed.slice(token * shape.packedWidth() + shape.outputWidth(), cacheWidth());
      cache
          .slice((long) positionOf(token) * cacheWidth(), cacheWidth())
          .segment()
          .copyFrom(fresh.segment());
    }
    workers.ranges(
        shape.queries(),
        1,
        (query, _, scratch) ->
            attend(query / shape.heads(), (int) (query % shape.heads()), scratch));
  }

  private void attend(long token, int head, Scratch scratch) {
    int size = shape.headSize();
    int count = Math.min(window, positionOf(token) + 1);
    long firstKey =
        (positionOf(token) + 1L - count) * cacheWidth()
            + (long) (head / (shape.heads() / shape.keyHeads())) * size;
    float[] vector = scratch.floats(0, size);
    float[] cached = scratch.floats(1, size);
    float[] weights = scratch.floats(2, Math.toIntExact(cache.elements() / cacheWidth()));
    packed.read(token * shape.packedWidth() + (long) head * size, vector, 0, size);
    for (int i = 0; i < count; i++) {
      cache.read(firstKey + (long) i * cacheWidth(), cached, 0, size);
      weights[i] = shape.scale() * Simd.dot(vector, 0, cached, 0, size);
    }
    Simd.exp(weights, 0, count, Simd.max(weights, 0, count));
    Simd.scale(weights, 0, count, 1 / Simd.sum(weights, 0, count));
    Arrays.fill(vector, 0, size, 0);
    for (int i = 0; i < count; i++) {
      cache.read(firstKey + (long) i * cacheWidth() + cacheWidth() / 2, cached, 0, size);
      Simd.scale(cached, 0, size, weights[i]);
      Simd.add(cached, 0, vector, 0, size);
    }
    output.write(token * shape.outputWidth() + (long) head * size, vector, 0, size);
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        kernel("append_to_cache").launch(shape.length(), THREADS, packed, positions, cache),
        kernel("attend_to_cache")
            .launch(
                shape.queries(), THREADS, packed, positions, cache, output, window, shape.scale()));
  }

  private Kernel kernel(String entry) {
    return Kernel.of(CachedAttention.class, "cached_attention.cu", entry)
        .with("T", packed.type())
        .with("HEAD_SIZE", shape.headSize())
        .with("HEADS", shape.heads())
        .with("KEY_HEADS", shape.keyHeads());
  }
}
