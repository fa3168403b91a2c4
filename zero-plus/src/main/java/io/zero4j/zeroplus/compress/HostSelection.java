package io.zero4j.zeroplus.compress;

import static io.zero4j.zeroplus.compress.SparseLayout.BAND;
import static io.zero4j.zeroplus.compress.SparseLayout.STRIP;
import static io.zero4j.zeroplus.compress.Sparsify.BINS;
import static io.zero4j.zeroplus.compress.Sparsify.DIGIT_BITS;

import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;

/** The Java body of {@link Sparsify}, for one matrix: a radix select of two digits. */
final class HostSelection {
  private final Sparsify op;
  private final SparseLayout.Tiled tiled;
  private final MatrixRows matrix;
  private final float[] rowScales;
  private final float[] columnScales;
  private final float[] row;
  private final float[] gradient;
  private final float[] chosen;

  /** The digits found so far, and how many entries are needed among those whose key starts so. */
  private int threshold;

  private int wanted;

  HostSelection(Sparsify op, SparseLayout.Tiled tiled, Scratch scratch) {
    this.op = op;
    this.tiled = tiled;
    matrix = tiled.matrix();
    rowScales = scratch.floats(0, matrix.height());
    columnScales = scratch.floats(1, matrix.width());
    row = scratch.floats(2, matrix.width());
    gradient = scratch.floats(3, matrix.width());
    chosen = scratch.floats(4, BAND * STRIP);
    wanted = tiled.kept();
  }

  void run() {
    accumulate();
    findDigit(DIGIT_BITS);
    findDigit(0);
    MemorySegment ends = op.layout().ends(op.message()).segment();
    int end = 0;
    for (int tile = 0; tile < tiled.bands() * tiled.strips(); tile++) {
      end +=
          emit(
              tile / tiled.strips() * BAND, tile % tiled.strips() * STRIP, tiled.at().kept() + end);
      ends.setAtIndex(ValueLayout.JAVA_INT, tiled.at().tiles() + tile, end);
    }
  }

  private void accumulate() {
    int width = matrix.width();
    float unscale = 1 / op.feedback().scale();
    float share = op.feedback().reopened() ? 1 : Sparsify.DECAY;
    boolean keeps = op.feedback().keepsResidual();
    Arrays.fill(columnScales, 0, width, 0);
    double total = 0;
    for (int i = 0; i < matrix.height(); i++) {
      if (keeps) {
        op.residual().read(matrix.rowAt(i), row, 0, width);
      } else {
        Arrays.fill(row, 0, width, 0);
      }
      op.gradients().read(matrix.rowAt(i), gradient, 0, width);
      for (int j = 0; j < width; j++) {
        row[j] = gradient[j] * unscale + share * row[j];
        gradient[j] = Math.abs(row[j]);
      }
      op.residual().write(matrix.rowAt(i), row, 0, width);
      Simd.add(gradient, 0, columnScales, 0, width);
      rowScales[i] = Simd.sum(gradient, 0, width);
      total += rowScales[i];
    }
    float mean = (float) (total / matrix.elements());
    for (int i = 0; i < matrix.height(); i++) {
      rowScales[i] = 1 / (rowScales[i] / width + Sparsify.FLOOR * mean);
    }
    for (int j = 0; j < width; j++) {
      columnScales[j] = mean / (columnScales[j] / matrix.height() + Sparsify.FLOOR * mean);
    }
  }

  /** A score cut to two digits. What is not finite comes first, so that an overflow is seen. */
  private int key(float value, int i, int j) {
    float score = Math.abs(value) * rowScales[i] * columnScales[j];
    if (Float.isFinite(score)) {
      return Float.floatToRawIntBits(score) >>> 9;
    }
    return Float.isFinite(value) ? 0 : BINS * BINS - 1;
  }

  private void findDigit(int shift) {
    int[] bins = new int[BINS];
    int width = matrix.width();
    for (int i = 0; i < matrix.height(); i++) {
      op.residual().read(matrix.rowAt(i), row, 0, width);
      for (int j = 0; j < width; j++) {
        int digits = key(row[j], i, j) >>> shift;
        if (digits >>> DIGIT_BITS == threshold) {
          bins[digits & (BINS - 1)]++;
        }
      }
    }
    int digit = BINS - 1;
    for (; bins[digit] < wanted; digit--) {
      wanted -= bins[digit];
    }
    threshold = threshold << DIGIT_BITS | digit;
  }

  /** Moves a tile's chosen entries into the message from entry {@code at} on, and counts them. */
  private int emit(int top, int left, long at) {
    MemorySegment indices = op.layout().indices(op.message()).segment();
    float scale = op.feedback().scale();
    int width = Math.min(STRIP, matrix.width() - left);
    int count = 0;
    for (int i = top; i < Math.min(top + BAND, matrix.height()); i++) {
      op.residual().read(matrix.rowAt(i) + left, row, 0, width);
      for (int j = 0; j < width; j++) {
        int key = key(row[j], i, left + j);
        if (key > threshold || (key == threshold && wanted > 0)) {
          wanted -= key == threshold ? 1 : 0;
          indices.setAtIndex(ValueLayout.JAVA_SHORT, at + count, (short) ((i - top) * STRIP + j));
          chosen[count++] = row[j] * scale;
          row[j] = 0;
        }
      }
      op.residual().write(matrix.rowAt(i) + left, row, 0, width);
    }
    op.layout().values(op.message()).write(at, chosen, 0, count);
    return count;
  }
}
