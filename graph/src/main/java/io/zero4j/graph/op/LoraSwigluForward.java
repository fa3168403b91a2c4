package io.zero4j.graph.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;
import java.util.function.LongFunction;
import org.jspecify.annotations.Nullable;

/**
 * The forward pass of a {@link LoraSwiglu}.
 *
 * @param cast of the output by rows, which then takes its place
 * @param projected each strip's share
 */
public record LoraSwigluForward(
    LoraSwiglu unit, Buffer output, @Nullable Fp8Cast cast, PartialSums projected)
    implements KernelOp {
  /** Two rounds of those that a large GPU holds at once. */
  private static final int MOST_BLOCKS = 528;

  public LoraSwigluForward {
    KernelLaunches.checkSize(2 * output.elements(), unit.input());
  }

  /** Room for {@link #projected}, from a source of fp32 buffers. */
  public static PartialSums allocate(LongFunction<Buffer> floats, LoraSwiglu unit) {
    return unit.overStrips(floats, unit.rows() * unit.rank());
  }

  @Override
  public void declare(Accesses accesses) {
    unit.declare(accesses);
    accesses.writes(projected.buffer());
    Fp8Cast.declareResult(accesses, output, cast);
  }

  @Override
  public void run(Workers workers) {
    unit.forEachPart(
        workers,
        unit.slabs(MOST_BLOCKS),
        (strip, _, tile, firstRow, endRow) -> {
          HostTile.Block down = unit.readDown(tile);
          tile.forEachRows(firstRow, endRow, (row, rows) -> runRows(strip, tile, down, row, rows));
        });
    if (cast != null) {
      cast.run(workers);
    }
  }

  private void runRows(int strip, HostTile tile, HostTile.Block down, long row, int rows) {
    HostTile.Block x = unit.read(tile, 0, row, rows).values();
    HostTile.Block y = unit.read(tile, 1, row, rows).values();
    float[] gates = tile.zeros(rows, tile.columns).values();
    SwigluForward.apply(x.values(), y.values(), gates, x.elements(), unit.gelu());
    x.write(output, unit.width(), row, tile.first);
    tile.zeros(rows, unit.rank())
        .add(1, x.matrix(), down.matrix().transpose())
        .write(projected.buffer(), unit.rank(), strip * unit.rows() + row, 0);
  }

  @Override
  public List<Launch> launches() {
    return unit.launches(false, unit.slabs(MOST_BLOCKS), output, cast, projected.buffer());
  }
}
