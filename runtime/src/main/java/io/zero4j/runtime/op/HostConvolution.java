package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.MatrixBlock;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/**
 * The Java body of {@link Convolve}. A worker takes a few images, unfolds their windows into the
 * rows of a matrix that fits its cache (im2col), and has BLAS multiply that.
 */
final class HostConvolution {
  /** Small images are taken together until a GEMM has this many rows. */
  private static final int ENOUGH_ROWS = 256;

  private static final int PATCHES_FLOATS = 1 << 17;
  private static final int ENOUGH_TASKS = 16;
  private static final int MOST_PARTIAL_FLOATS = 1 << 22;

  private static final int IMAGES = 0;
  private static final int RESULTS = 1;
  private static final int PATCHES = 2;
  private static final int FILTERS = 3;

  /** Work on consecutive rows of the unfolded images, for one group of channels. */
  @FunctionalInterface
  private interface Piece {
    void run(int group, int firstRow, int rows, float[] patches);
  }

  private final Convolve op;
  private final ConvolutionShape shape;
  private final int imagesAtOnce;
  private final int outputsInGroup;

  HostConvolution(Convolve op) {
    this.op = op;
    shape = op.shape();
    imagesAtOnce =
        Math.min(Math.ceilDiv(ENOUGH_ROWS, shape.places()), Math.ceilDiv(op.batch(), ENOUGH_TASKS));
    outputsInGroup = shape.outputs() / shape.groups();
  }

  void run(Workers workers, Scratch shared) {
    if (op.direction() == Convolve.Direction.BACKWARD_FILTER) {
      backwardFilter(workers, shared);
      return;
    }
    float[] filter = read(op.filter(), 0, 1, shape.filterElements(), shared, FILTERS);
    workers.ranges(
        op.batch(),
        imagesAtOnce,
        (first, end, scratch) -> {
          if (op.direction() == Convolve.Direction.FORWARD) {
            forward(first, (int) (end - first), filter, scratch);
          } else {
            backwardData(first, (int) (end - first), filter, scratch);
          }
        });
  }

  private void forward(long first, int count, float[] filter, Scratch scratch) {
    float[] images = read(op.input(), first, count, shape.inputElements(), scratch, IMAGES);
    float[] results = scratch.floats(RESULTS, count * shape.outputElements());
    forEachPiece(
        count,
        scratch,
        (group, firstRow, rows, patches) -> {
          move(images, patches, group, firstRow, rows, false);
          Blas.multiply(
              1,
              MatrixBlock.of(patches, 0, rows, shape.patch()),
              filterOf(group, filter).transpose(),
              channels(results, firstRow, rows, group * outputsInGroup, outputsInGroup),
              false);
        });
    op.output().write(first * shape.outputElements(), results, 0, count * shape.outputElements());
  }

  private void backwardData(long first, int count, float[] filter, Scratch scratch) {
    float[] results = read(op.output(), first, count, shape.outputElements(), scratch, RESULTS);
    float[] images = scratch.floats(IMAGES, count * shape.inputElements());
    Arrays.fill(images, 0, count * shape.inputElements(), 0);
    forEachPiece(
        count,
        scratch,
        (group, firstRow, rows, patches) -> {
          Blas.multiply(
              1,
              channels(results, firstRow, rows, group * outputsInGroup, outputsInGroup),
              filterOf(group, filter),
              MatrixBlock.of(patches, 0, rows, shape.patch()),
              false);
          move(images, patches, group, firstRow, rows, true);
        });
    op.input().write(first * shape.inputElements(), images, 0, count * shape.inputElements());
  }

  /**
   * Each slab of images has a sum of its own, so the result does not depend on the threads. A
   * filter too large for many such sums is cut into bands of outputs instead.
   */
  private void backwardFilter(Workers workers, Scratch shared) {
    int size = shape.filterElements();
    int slabs = Math.clamp(MOST_PARTIAL_FLOATS / size, 1, Math.min(ENOUGH_TASKS, op.batch()));
    int bands = Math.clamp(outputsInGroup / 64, 1, ENOUGH_TASKS / slabs);
    float[] sums = shared.floats(FILTERS, slabs * size);
    Arrays.fill(sums, 0, slabs * size, 0);
    workers.ranges(
        (long) slabs * bands,
        1,
        (task, _, scratch) -> {
          int slab = (int) task / bands;
          int band = (int) task % bands;
          long end = (slab + 1L) * op.batch() / slabs;
          for (long first = (long) slab * op.batch() / slabs; first < end; first += imagesAtOnce) {
            int count = (int) Math.min(imagesAtOnce, end - first);
            int from = band * outputsInGroup / bands;
            int width = (band + 1) * outputsInGroup / bands - from;
            float[] images = read(op.input(), first, count, shape.inputElements(), scratch, IMAGES);
            float[] results =
                read(op.output(), first, count, shape.outputElements(), scratch, RESULTS);
            forEachPiece(
                count,
                scratch,
                (group, firstRow, rows, patches) -> {
                  int output = group * outputsInGroup + from;
                  move(images, patches, group, firstRow, rows, false);
                  Blas.multiply(
                      1,
                      channels(results, firstRow, rows, output, width).transpose(),
                      MatrixBlock.of(patches, 0, rows, shape.patch()),
                      MatrixBlock.of(sums, slab * shape.outputs() + output, width, shape.patch()),
                      true);
                });
          }
        });
    workers.tiles(
        size,
        (first, count, _) -> {
          for (int slab = 1; slab < slabs; slab++) {
            Simd.add(sums, slab * size + (int) first, sums, (int) first, count);
          }
          op.filter().write(first, sums, (int) first, count);
        });
  }

  private void forEachPiece(int images, Scratch scratch, Piece piece) {
    int rows = images * shape.places();
    int pieces = Math.ceilDiv(rows, Math.max(ENOUGH_ROWS, PATCHES_FLOATS / shape.patch()));
    int height = Math.ceilDiv(rows, pieces);
    float[] patches = scratch.floats(PATCHES, height * shape.patch());
    for (int first = 0; first < rows; first += height) {
      for (int group = 0; group < shape.groups(); group++) {
        piece.run(group, first, Math.min(height, rows - first), patches);
      }
    }
  }

  /** Copies the windows of the images into rows of patches or, going back, adds those to them. */
  private void move(float[] images, float[] patches, int group, int first, int rows, boolean back) {
    WindowAxis down = shape.rows();
    WindowAxis across = shape.columns();
    int channels = shape.inputs() / shape.groups();
    boolean adjacent = shape.groups() == 1 && across.dilation() == 1;
    int lineInImage = down.dilation() * across.input() * shape.inputs();
    int lineInPatch = across.kernel() * channels;
    if (!back && (isPadded(down) || isPadded(across))) {
      Arrays.fill(patches, 0, rows * shape.patch(), 0);
    }
    for (int row = 0; row < rows; ) {
      int image = (first + row) / shape.places();
      int y = (first + row) % shape.places() / across.output();
      int top = down.firstTap(y);
      int lines = down.endTap(y) - top;
      int line = (image * down.input() + down.at(y, top)) * across.input();
      for (int x = (first + row) % across.output(); x < across.output() && row < rows; x++, row++) {
        int right = across.endTap(x);
        int left = across.firstTap(x);
        int taps = adjacent ? right - left : 1;
        for (int tap = left; tap < right; tap += taps) {
          int inImage = (line + across.at(x, tap)) * shape.inputs() + group * channels;
          int inPatch = row * shape.patch() + top * lineInPatch + tap * channels;
          for (int i = 0; i < lines; i++, inImage += lineInImage, inPatch += lineInPatch) {
            if (back) {
              Simd.add(patches, inPatch, images, inImage, taps * channels);
            } else {
              System.arraycopy(images, inImage, patches, inPatch, taps * channels);
            }
          }
        }
      }
    }
  }

  private static boolean isPadded(WindowAxis axis) {
    return axis.padding() > 0 || axis.paddingAfter() > 0;
  }

  private MatrixBlock filterOf(int group, float[] filter) {
    return MatrixBlock.of(filter, group * outputsInGroup, outputsInGroup, shape.patch());
  }

  private MatrixBlock channels(
      float[] results, int firstRow, int rows, int firstChannel, int count) {
    long corner = (long) firstRow * shape.outputs() + firstChannel;
    MemorySegment memory = MemorySegment.ofArray(results).asSlice(corner * Float.BYTES);
    return new MatrixBlock(memory, rows, count, shape.outputs(), false);
  }

  private static float[] read(
      Buffer from, long first, int count, int each, Scratch scratch, int slot) {
    float[] values = scratch.floats(slot, count * each);
    from.read(first * each, values, 0, count * each);
    return values;
  }
}
