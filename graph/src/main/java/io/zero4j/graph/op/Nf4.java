package io.zero4j.graph.op;

import io.zero4j.sharding.EncodedWeights;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.stream.IntStream;

/**
 * A matrix in QLoRA's 4-bit NormalFloat. Each block of 64 weights takes 36 bytes: a code for each,
 * the first in the low half of a byte, and then the block's largest magnitude in fp32.
 *
 * @param source the exact weights, of which each rank reads only the blocks that it holds
 */
public record Nf4(Initializer source, long elements) implements EncodedWeights {
  public static final int BLOCK = 64;
  static final int BLOCK_BYTES = BLOCK / 2 + Float.BYTES;

  /** Quantiles of a normal distribution, as Dettmers et al. give them in the QLoRA paper. */
  static final List<Float> LEVELS =
      List.of(
          -1f,
          -0.6961928f,
          -0.52507305f,
          -0.3949175f,
          -0.28444138f,
          -0.18477343f,
          -0.091050036f,
          0f,
          0.0795803f,
          0.1609302f,
          0.2461123f,
          0.33791524f,
          0.44070983f,
          0.562617f,
          0.72295684f,
          1f);

  private static final float[] MIDPOINTS = new float[LEVELS.size()];
  private static final int BLOCKS_PER_TASK = 512;

  static {
    for (int code = 1; code < MIDPOINTS.length; code++) {
      MIDPOINTS[code] = (LEVELS.get(code - 1) + LEVELS.get(code)) / 2;
    }
  }

  /**
   * The frozen parameter that stands for {@code exact}. It has room for the blocks in 16 bits too.
   */
  public static Parameter encode(Parameter exact) {
    Nf4 codes = new Nf4(exact.initializer(), exact.elements());
    return exact.encodedAs(
        codes, Math.ceilDiv(exact.elements(), BLOCK) * BLOCK_BYTES / Short.BYTES);
  }

  @Override
  public void fillBytes(long first, MemorySegment into) {
    long start = first / BLOCK_BYTES;
    long end =
        Math.min(Math.ceilDiv(first + into.byteSize(), BLOCK_BYTES), Math.ceilDiv(elements, BLOCK));
    byte[] blocks = new byte[Math.toIntExact(Math.max(0, end - start) * BLOCK_BYTES)];
    IntStream.range(0, Math.ceilDiv(blocks.length, BLOCKS_PER_TASK * BLOCK_BYTES))
        .parallel()
        .forEach(
            task -> {
              long from = start + (long) task * BLOCKS_PER_TASK;
              float[] values =
                  new float
                      [(int)
                          (Math.min(elements, Math.min(end, from + BLOCKS_PER_TASK) * BLOCK)
                              - from * BLOCK)];
              source.fill(from * BLOCK, values);
              for (int at = 0; at < values.length; at += BLOCK) {
                quantize(values, at, blocks, (task * BLOCKS_PER_TASK + at / BLOCK) * BLOCK_BYTES);
              }
            });
    int skipped = (int) (first % BLOCK_BYTES);
    into.fill((byte) 0);
    if (blocks.length > 0) {
      MemorySegment.copy(
          blocks,
          skipped,
          into,
          ValueLayout.JAVA_BYTE,
          0,
          (int) Math.min(into.byteSize(), blocks.length - skipped));
    }
  }

  private static void quantize(float[] values, int at, byte[] into, int to) {
    int count = Math.min(BLOCK, values.length - at);
    float largest = 0;
    for (int i = 0; i < count; i++) {
      largest = Math.max(largest, Math.abs(values[at + i]));
    }
    float inverse = largest == 0 ? 0 : 1 / largest;
    for (int i = 0; i < count; i++) {
      float value = values[at + i] * inverse;
      int code = 0;
      for (int step = MIDPOINTS.length / 2; step > 0; step /= 2) {
        code += value > MIDPOINTS[code + step] ? step : 0;
      }
      into[to + i / 2] |= (byte) (code << (i % 2 * 4));
    }
    MemorySegment.ofArray(into).set(ValueLayout.JAVA_FLOAT_UNALIGNED, to + BLOCK / 2, largest);
  }
}
