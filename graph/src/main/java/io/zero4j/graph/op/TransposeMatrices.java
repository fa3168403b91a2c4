package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/** Transposes each of the matrices of {@code rows} by {@code columns} that a buffer holds. */
public record TransposeMatrices(Buffer input, int rows, int columns, Buffer output)
    implements KernelOp {
  private static final int TILE = 32;
  private static final int THREADS = 256;
  private static final int HOST_TILE = 64;

  public TransposeMatrices {
    KernelLaunches.checkSize(output.elements(), input);
  }

  private long matrices() {
    return input.elements() / rows / columns;
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(input).writes(output);
  }

  @Override
  public void run(Workers workers) {
    long across = Math.ceilDiv(columns, HOST_TILE);
    long tiles = across * Math.ceilDiv(rows, HOST_TILE);
    workers.ranges(
        matrices() * tiles,
        4,
        (first, end, scratch) -> {
          for (long tile = first; tile < end; tile++) {
            move(
                tile / tiles * rows * columns,
                (int) (tile % tiles / across) * HOST_TILE,
                (int) (tile % across) * HOST_TILE,
                scratch);
          }
        });
  }

  private void move(long start, int top, int left, Scratch scratch) {
    int height = Math.min(HOST_TILE, rows - top);
    int width = Math.min(HOST_TILE, columns - left);
    float[] tile = scratch.floats(0, height * width);
    float[] line = scratch.floats(1, height);
    for (int row = 0; row < height; row++) {
      input.read(start + ((long) top + row) * columns + left, tile, row * width, width);
    }
    for (int column = 0; column < width; column++) {
      for (int row = 0; row < height; row++) {
        line[row] = tile[row * width + column];
      }
      output.write(start + ((long) left + column) * rows + top, line, 0, height);
    }
  }

  @Override
  public List<Launch> launches() {
    Kernel kernel =
        Kernel.of(
                TransposeMatrices.class,
                "transpose.cu",
                Math.min(rows, columns) < 8 ? "transpose_thin" : "transpose_tiles")
            .with("T", input.type());
    long blocks =
        Math.min(rows, columns) < 8
            ? Math.ceilDiv(matrices() * Math.max(rows, columns), THREADS)
            : matrices() * Math.ceilDiv(rows, TILE) * Math.ceilDiv(columns, TILE);
    return List.of(kernel.launch(blocks, THREADS, input, output, rows, columns, matrices()));
  }
}
