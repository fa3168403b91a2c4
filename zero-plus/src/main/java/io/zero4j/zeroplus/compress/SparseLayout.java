package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Kernel;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.LongStream;

/**
 * The tiles of a shard's matrices, and the format of Top-K's message. That holds an int32 for each
 * tile, the end of its entries among its matrix's; then all values; then for each a 16-bit index
 * within its tile. Tiles go band by band, and entries within one row by row.
 *
 * @param wire the type of the values
 * @param end the sums over all matrices
 */
record SparseLayout(DataType wire, List<Tiled> matrices, Starts end) {
  static final int THREADS = 256;

  /** The rows and the columns of a tile. */
  static final int BAND = 64;

  static final int STRIP = 128;

  /** Entries, a scale for each row and column, the tiles' sums along those lines, and blocks. */
  record Starts(long kept, long scales, long partials, long tiles, long lineBlocks) {}

  /**
   * A matrix, and where its parts start.
   *
   * @param kept how many of its entries are sent
   */
  record Tiled(int number, MatrixRows matrix, int kept, Starts at) {
    int strips() {
      return Math.ceilDiv(matrix.width(), STRIP);
    }

    int bands() {
      return Math.ceilDiv(matrix.height(), BAND);
    }

    /** The struct of topk.cu. */
    LongStream fields() {
      return LongStream.of(
          number,
          matrix.offset(),
          matrix.rows(),
          matrix.columns(),
          kept,
          at.kept,
          at.scales,
          at.partials,
          at.tiles,
          at.lineBlocks);
    }
  }

  static SparseLayout of(ShardSplit split, double density, DataType wire) {
    List<Tiled> matrices = new ArrayList<>();
    Starts at = new Starts(0, 0, 0, 0, 0);
    for (MatrixRows matrix : split.matrices()) {
      int kept = (int) Math.max(1, Math.round(density * matrix.elements()));
      Tiled tiled = new Tiled(matrices.size(), matrix, kept, at);
      matrices.add(tiled);
      long lines = matrix.rows() + matrix.columns();
      at =
          new Starts(
              at.kept + kept,
              at.scales + lines,
              at.partials + tiled.strips() * matrix.rows() + tiled.bands() * matrix.columns(),
              at.tiles + (long) tiled.strips() * tiled.bands(),
              at.lineBlocks + Math.ceilDiv(lines, THREADS));
    }
    return new SparseLayout(wire, List.copyOf(matrices), at);
  }

  int count() {
    return matrices.size();
  }

  long valuesAt() {
    return end.tiles * Integer.BYTES;
  }

  long indicesAt() {
    return valuesAt() + end.kept * wire.bytes();
  }

  long messageBytes() {
    return Sizes.roundUp(indicesAt() + end.kept * Short.BYTES, 16);
  }

  Buffer ends(Buffer message) {
    return message.slice(0, valuesAt());
  }

  Buffer values(Buffer message) {
    return message.slice(valuesAt(), indicesAt() - valuesAt()).as(wire);
  }

  Buffer indices(Buffer message) {
    return message.slice(indicesAt(), end.kept * Short.BYTES);
  }

  Kernel kernel(String entry, DataType gradients) {
    return Kernel.of(SparseLayout.class, "topk.cu", entry)
        .with("T", gradients)
        .with("WIRE", wire)
        .with("WIDE", MatrixRows.areWide(matrices.stream().map(Tiled::matrix)));
  }
}
