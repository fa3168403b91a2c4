package io.zero4j.runtime.host;

import io.zero4j.runtime.Buffer;
import java.util.List;

/** Adds buffers in fp32 and in the order given, so that every communicator gets the same bits. */
public final class OrderedSum {
  private static final int TILE = 2048;

  private final float[] sum = new float[TILE];
  private final float[] term = new float[TILE];

  /** Writes the sum of {@code terms} to each of {@code results}, which may be among them. */
  public void add(List<Buffer> terms, List<Buffer> results) {
    long elements = results.getFirst().elements();
    for (long at = 0; at < elements; at += TILE) {
      int count = (int) Math.min(TILE, elements - at);
      terms.getFirst().read(at, sum, 0, count);
      for (Buffer next : terms.subList(1, terms.size())) {
        next.read(at, term, 0, count);
        for (int i = 0; i < count; i++) {
          sum[i] += term[i];
        }
      }
      for (Buffer result : results) {
        result.write(at, sum, 0, count);
      }
    }
  }
}
