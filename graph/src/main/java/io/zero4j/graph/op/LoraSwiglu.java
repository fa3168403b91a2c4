package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * A gated unit together with the adapters' GEMMs that touch its wide tensors: the second half of
 * the adapters before it, and the first half of the adapter after it. As GEMMs of their own, those
 * would move the tensors through memory twice as often as the unit does.
 *
 * <pre>
 * output    = swiglu(input + scale * lowRank * up')
 * projected = output * down'
 * </pre>
 *
 * @param input rows of {@code width} values x, then as many values y
 * @param lowRank rows of the rank: one for x and one for y side by side, or one for both
 * @param up a row of the rank for each column of the input
 * @param down a row of {@code width} for each of the rank
 */
public record LoraSwiglu(
    Buffer input, int width, boolean gelu, Buffer lowRank, Buffer up, float scale, Buffer down) {
  /** A thread block takes a strip of this many columns, over a slab of rows. */
  static final int STRIP = 256;

  private static final int THREADS = 256;
  private static final int MOST_RANK = 16;
  private static final int PACK = 8;
  private static final int ROWS_PER_STEP = 16;
  private static final int LEAST_HEIGHT = 64;
  private static final int STAGES = 2;

  /** Work on the part of the matrix that a thread block takes. */
  @FunctionalInterface
  interface Part {
    void run(int strip, long slab, HostTile columns, long firstRow, long endRow);
  }

  public LoraSwiglu {
    KernelLaunches.checkSize(2 * down.elements(), up);
  }

  /** Whether the kernels serve a unit of this width. They also need bf16. */
  public static boolean suits(int width, int rank) {
    return width % PACK == 0 && rank % 2 == 0 && rank <= MOST_RANK;
  }

  long rows() {
    return input.elements() / width / 2;
  }

  int rank() {
    return Math.toIntExact(down.elements() / width);
  }

  int adapters() {
    return Math.toIntExact(lowRank.elements() / rows() / rank());
  }

  int strips() {
    return Math.ceilDiv(width, STRIP);
  }

  /** Room for what each strip adds to a matrix of so many elements. */
  PartialSums overStrips(LongFunction<Buffer> floats, long elements) {
    return new PartialSums(floats.apply(strips() * elements), Math.toIntExact(elements));
  }

  /** As many slabs as give at most so many blocks, or one. */
  int slabs(int blocks) {
    return Math.clamp(rows() / LEAST_HEIGHT, 1, Math.max(1, blocks / strips()));
  }

  private long height(int slabs) {
    return Math.ceilDiv(rows(), (long) slabs * ROWS_PER_STEP) * ROWS_PER_STEP;
  }

  void declare(Accesses accesses) {
    accesses.reads(input, lowRank, up, down);
  }

  void forEachPart(Workers workers, int slabs, Part body) {
    long height = height(slabs);
    workers.ranges(
        (long) strips() * slabs,
        1,
        (block, _, scratch) -> {
          int strip = (int) (block % strips());
          long slab = block / strips();
          body.run(
              strip,
              slab,
              new HostTile(scratch, strip * STRIP, Math.min(STRIP, width - strip * STRIP)),
              slab * height,
              Math.min(rows(), (slab + 1) * height));
        });
  }

  /** One half of the input with its adapter's output added, and the factors of that. */
  record Half(HostTile.Block values, HostTile.Block lowRank, HostTile.Block up) {}

  /** Reads x for half 0, and y for half 1. */
  Half read(HostTile tile, int half, long firstRow, int rows) {
    int rank = rank();
    Half read =
        new Half(
            tile.read(input, 2L * width, firstRow, rows, half * width + tile.first, tile.columns),
            tile.read(
                lowRank, (long) adapters() * rank, firstRow, rows, half % adapters() * rank, rank),
            tile.read(up, rank, half * width + tile.first, tile.columns, 0, rank));
    Blas.multiply(
        scale, read.lowRank.matrix(), read.up.matrix().transpose(), read.values.matrix(), true);
    return read;
  }

  HostTile.Block readDown(HostTile tile) {
    return tile.read(down, width, 0, rank(), tile.first, tile.columns);
  }

  /**
   * The launches of a kernel that writes {@code result}, or the codes of {@code cast} in its place.
   */
  List<Launch> launches(
      boolean backward, int slabs, Buffer result, @Nullable Fp8Cast cast, Buffer... others) {
    if (input.type() != DataType.BF16 || !suits(width, rank())) {
      throw new IllegalArgumentException("no kernel takes " + this);
    }
    Kernel kernel =
        Kernel.of(
                LoraSwiglu.class,
                "lora_swiglu.cu",
                backward ? "lora_swiglu_backward" : "lora_swiglu_forward")
            .with("BACKWARD", backward)
            .with("WIDTH", width)
            .with("RANK", rank())
            .with("ADAPTERS", adapters())
            .with("GELU", gelu)
            .with("FP8", cast != null);
    if (cast != null && strips() * slabs >= Fp8Cast.Search.WORDS) {
      throw new IllegalArgumentException("too many blocks to find a scale with, in " + this);
    }
    List<Launch> launches = new ArrayList<>();
    for (List<@Nullable Object> search : Fp8Cast.stagesOf(cast)) {
      List<@Nullable Object> arguments = new ArrayList<>(search);
      arguments.add(cast == null ? result : cast.target().byRows());
      arguments.addAll(
          List.of(
              input,
              lowRank,
              up,
              down,
              scale,
              Math.toIntExact(rows()),
              Math.toIntExact(height(slabs))));
      arguments.addAll(List.of(others));
      launches.add(
          kernel
              .launch((long) strips() * slabs, THREADS, arguments.toArray())
              .withSharedBytes(
                  backward
                      ? sharedBytes(3, adapters() + 1, adapters())
                      : sharedBytes(2, adapters(), 1)));
    }
    return launches;
  }

  /** The size of the kernel's {@code Shared}. The least that a card with bf16 allows is 99 KiB. */
  private static int sharedBytes(int tiles, int thins, int adapters) {
    return 16
        * (THREADS * (2 * STAGES * tiles + 4 * adapters)
            + KernelLaunches.WARP * (STAGES + 2) * thins);
  }
}
