package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Quantized slices of one length, back to back.
 *
 * @param elements in each slice
 * @param bytes starts on a multiple of 16 bytes
 */
public record QuantizedSlices(BlockQuantizer quantizer, int count, long elements, Buffer bytes) {
  private static final int THREADS = 128;
  private static final int TILES_PER_BLOCK = THREADS / 32;
  private static final int TILES_PER_TASK = 32;

  /** Work on the elements of one slice from {@code first} on, at most a tile of them. */
  @FunctionalInterface
  interface TileWork {
    void run(int slice, long first, int count, Scratch scratch);
  }

  public QuantizedSlices {
    if (bytes.type() != DataType.UINT8
        || bytes.bytes() != count * quantizer.bytes(elements)
        || bytes.offsetBytes() % 16 != 0) {
      throw new IllegalArgumentException(
          bytes + " cannot hold " + count + " messages of " + elements + " by " + quantizer);
    }
  }

  /** Messages at the start of {@code room}, which may be larger. */
  public static QuantizedSlices in(
      Buffer room, BlockQuantizer quantizer, int count, long elements) {
    return new QuantizedSlices(
        quantizer, count, elements, room.slice(0, count * quantizer.bytes(elements)));
  }

  /** One of the messages. */
  public QuantizedSlices get(int index) {
    long each = quantizer.bytes(elements);
    return new QuantizedSlices(quantizer, 1, elements, bytes.slice(index * each, each));
  }

  /** The scales of message number {@code index}, one fp32 for each block. */
  public Buffer scales(int index) {
    long blocks = Math.ceilDiv(elements, quantizer.blockElements());
    return get(index)
        .bytes
        .slice(quantizer.codeBytes(elements), blocks * Float.BYTES)
        .as(DataType.FP32);
  }

  void encode(float[] tile, int index, long first) {
    quantizer.encode(tile, message(index), elements, first);
  }

  /** Adds a tile of each message from number {@code index} on, {@code stride} apart, in order. */
  void addUp(int index, int stride, long first, float[] sums) {
    for (int term = index; term < count; term += stride) {
      quantizer.decode(message(term), elements, first, sums);
    }
  }

  private MemorySegment message(int index) {
    long each = quantizer.bytes(elements);
    return bytes.segment().asSlice(index * each, each);
  }

  /** One of a worker's tiles, set to zero. */
  static float[] zeros(Scratch scratch, int slot) {
    float[] tile = scratch.floats(slot, BlockQuantizer.TILE);
    Arrays.fill(tile, 0, BlockQuantizer.TILE, 0);
    return tile;
  }

  /** Covers that many slices of this length on the host. */
  void forTiles(Workers workers, int slices, TileWork work) {
    long tiles = Math.ceilDiv(elements, BlockQuantizer.TILE);
    workers.ranges(
        slices * tiles,
        TILES_PER_TASK,
        (start, end, scratch) -> {
          for (long tile = start; tile < end; tile++) {
            long first = tile % tiles * BlockQuantizer.TILE;
            work.run(
                (int) (tile / tiles),
                first,
                (int) Math.min(BlockQuantizer.TILE, elements - first),
                scratch);
          }
        });
  }

  /** Covers that many slices of this length on a GPU. */
  List<Launch> launch(Kernel kernel, int slices, @Nullable Object... arguments) {
    return List.of(
        kernel
            .launch(
                Math.ceilDiv(elements, BlockQuantizer.TILE * TILES_PER_BLOCK), THREADS, arguments)
            .withBlocksY(slices));
  }

  Kernel kernel(String entry) {
    return Kernel.of(QuantizedSlices.class, "codes.cu", entry)
        .with("BLOCK", quantizer.blockElements());
  }

  /** Sets a kernel to read these messages as that many terms of a sum. */
  Kernel summing(Kernel kernel, int terms) {
    return kernel.with("FROM_BITS", quantizer.bits()).with("TERMS", terms);
  }

  /** A kernel that also reads or writes slices of this length in {@code plain}. */
  Kernel kernel(String entry, Buffer plain) {
    boolean aligned =
        elements % BlockQuantizer.PACK == 0
            && Launch.packWidth(BlockQuantizer.PACK, plain) == BlockQuantizer.PACK;
    return kernel(entry).with("PLAIN", plain.type()).with("ALIGNED", aligned);
  }
}
