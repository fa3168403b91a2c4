package io.zero4j.graph.sequence;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.op.CompoundOp;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.Matrix;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * A cell over all steps of a batch: what its forward and its backward op share.
 *
 * @param mask [rows, steps]; where it is 0, so are the output and the memory
 * @param preactivations [rows, steps, blocks, width], which forward writes
 * @param memories FP32 [rows, steps, width] before masking, which forward writes; empty for a cell
 *     without memory
 */
record UnrolledCell(
    RecurrentCell cell,
    int rows,
    int steps,
    Buffer weights,
    @Nullable Buffer mask,
    Buffer preactivations,
    Buffer memories) {
  /** The elements of a row that one worker takes, so that small steps wake no other. */
  private static final int ELEMENTS_PER_TASK = 4096;

  private static final int THREADS = 256;
  private static final int PACK = 4;

  /** The sizes that {@code recurrent.cu} gives a block of its persistent kernels. */
  private static final int TILE = 16;

  private static final int MOST_TILES = 4;
  private static final int WIDEST = 1024;
  private static final int SHARED_BYTES_PER_TILE = 32 << 10;
  private static final int WORDS_PER_COUNTER = 32;

  DataType type() {
    return weights.type();
  }

  /** The recurrent weights, as blocks' units by units. */
  Matrix matrix() {
    return Matrix.of(weights.slice(0, cell.matrixElements()), cell.width());
  }

  long stateElements() {
    return (long) rows * cell.width();
  }

  long flops() {
    return 2 * cell.matrixElements() * rows * steps;
  }

  long rowsPerTask() {
    return Math.ceilDiv(ELEMENTS_PER_TASK, cell.blocksWidth());
  }

  /** A row's place in what has an entry for each step. */
  long at(long row, int step) {
    return row * steps + step;
  }

  /** The peepholes of the forget, output and input gates; zeros for a cell that has none. */
  float[] peepholes(Scratch scratch, int slot) {
    float[] peepholes = scratch.floats(slot, 3 * cell.width());
    if (cell.hasPeepholes()) {
      weights.read(cell.matrixElements(), peepholes, 0, cell.peepholeElements());
    } else {
      Arrays.fill(peepholes, 0, 3 * cell.width(), 0);
    }
    return peepholes;
  }

  /** Reads a row of a matrix into a scratch array. */
  static float[] row(Buffer matrix, long row, int width, Scratch scratch, int slot) {
    float[] values = scratch.floats(slot, width);
    matrix.read(row * width, values, 0, width);
    return values;
  }

  static float entry(@Nullable Buffer mask, long index, Scratch scratch, int slot) {
    return mask == null ? 1 : row(mask, index, 1, scratch, slot)[0];
  }

  /** One step of the cell, for all rows. */
  Launch stepLaunch(String entry, List<@Nullable Object> arguments) {
    int pack = pack(arguments);
    return kernel(entry, pack)
        .launch(Math.ceilDiv(stateElements(), pack * THREADS), THREADS, arguments.toArray());
  }

  /** The most blocks first, since each then has the least to do in a step. */
  List<CompoundOp.Persistent> persistentForms(
      String entry, Buffer counters, List<@Nullable Object> arguments) {
    if (!canPersist() || pack(arguments) < PACK) {
      return List.of();
    }
    return IntStream.of(1, 2, MOST_TILES)
        .mapToObj(
            tiles ->
                kernel(entry, PACK)
                    .with("TILES", tiles)
                    .with("MMA_TYPE", type() == DataType.BF16 ? "\"bf16\"" : "\"f16\"")
                    .launch(cell.width() / TILE, THREADS, arguments.toArray())
                    .withBlocksY(Math.ceilDiv(rows, tiles * TILE))
                    .withSharedBytes(tiles * SHARED_BYTES_PER_TILE))
        .map(launch -> new CompoundOp.Persistent(launch, counters))
        .toList();
  }

  private boolean canPersist() {
    return cell.hasMemory()
        && type().bytes() == 2
        && cell.width() % (4 * TILE) == 0
        && cell.width() <= WIDEST;
  }

  /** The INT32 words that the blocks of a persistent kernel meet at. */
  long counterWords() {
    return (long) Math.ceilDiv(rows, TILE) * WORDS_PER_COUNTER;
  }

  /** As {@link #stateElements}, with the rows that fill up a persistent kernel's last blocks. */
  long paddedStateElements() {
    return (long) Math.ceilDiv(rows, MOST_TILES * TILE) * MOST_TILES * TILE * cell.width();
  }

  private int pack(List<@Nullable Object> arguments) {
    long bits = PACK | cell.width();
    for (Object argument : arguments) {
      if (argument instanceof Buffer buffer) {
        bits |= buffer.offsetBytes() / buffer.type().bytes();
      }
    }
    return (int) Long.lowestOneBit(bits);
  }

  private Kernel kernel(String entry, int pack) {
    return cell.activation()
        .in(Kernel.of(UnrolledCell.class, "recurrent.cu", entry))
        .with("T", type())
        .with("PACK", pack)
        .with("WIDTH", cell.width())
        .with("GATES", cell.blocks())
        .with("PEEPHOLES", cell.hasPeepholes())
        .with("PARAMETER", cell.activation().parameter() + "f")
        .with("HARD_GATES", cell.hardGates());
  }
}
