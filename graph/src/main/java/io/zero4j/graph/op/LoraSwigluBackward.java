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
 * Replaces the input of a {@link LoraSwiglu} by its gradient, and begins those of its other
 * operands. The unit's output is made again on the way, and never written.
 *
 * @param cast of the input's gradient by rows, which then takes its place
 */
public record LoraSwigluBackward(
    LoraSwiglu unit, Buffer ofOutput, Buffer ofProjected, @Nullable Fp8Cast cast, Sums sums)
    implements KernelOp {
  /** Three rounds of those that a large GPU holds at once. */
  private static final int MOST_BLOCKS = 396;

  /** The shares of the gradients: each strip's for the first, and each slab's for the weights. */
  public record Sums(PartialSums lowRank, PartialSums up, PartialSums down) {
    /** From a source of fp32 buffers. */
    public static Sums allocate(LongFunction<Buffer> floats, LoraSwiglu unit) {
      long slabs = unit.slabs(MOST_BLOCKS);
      int weights = Math.toIntExact(unit.down().elements());
      return new Sums(
          unit.overStrips(floats, unit.lowRank().elements()),
          new PartialSums(floats.apply(slabs * 2 * weights), 2 * weights),
          new PartialSums(floats.apply(slabs * weights), weights));
    }
  }

  public LoraSwigluBackward {
    KernelLaunches.checkSize(2 * ofOutput.elements(), unit.input());
    KernelLaunches.checkSize(unit.rows() * unit.rank(), ofProjected);
  }

  @Override
  public void declare(Accesses accesses) {
    unit.declare(accesses);
    accesses.reads(ofOutput, ofProjected);
    accesses.writes(sums.lowRank.buffer(), sums.up.buffer(), sums.down.buffer());
    Fp8Cast.declareResult(accesses, unit.input(), cast);
  }

  @Override
  public void run(Workers workers) {
    unit.forEachPart(workers, sums.down.slabs(), this::runPart);
    if (cast != null) {
      cast.run(workers);
    }
  }

  private void runPart(int strip, long slab, HostTile tile, long firstRow, long endRow) {
    int rank = unit.rank();
    int width = unit.width();
    HostTile.Block down = unit.readDown(tile);
    HostTile.Block ofDown = tile.zeros(rank, tile.columns);
    List<HostTile.Block> ofUp =
        List.of(tile.zeros(tile.columns, rank), tile.zeros(tile.columns, rank));
    tile.forEachRows(
        firstRow,
        endRow,
        (row, rows) -> {
          List<LoraSwiglu.Half> halves =
              List.of(unit.read(tile, 0, row, rows), unit.read(tile, 1, row, rows));
          HostTile.Block thin = tile.read(ofProjected, rank, row, rows, 0, rank);
          HostTile.Block slopes =
              tile.read(ofOutput, width, row, rows, tile.first, tile.columns)
                  .add(1, thin.matrix(), down.matrix());
          HostTile.Block outputs = tile.zeros(rows, tile.columns);
          SwigluBackward.apply(
              halves.getFirst().values().values(),
              halves.getLast().values().values(),
              outputs.values(),
              slopes.values(),
              outputs.elements(),
              unit.gelu());
          ofDown.add(1, thin.matrix().transpose(), outputs.matrix());
          passOn(halves, ofUp, tile, strip, row);
        });
    ofDown.write(sums.down.buffer(), width, slab * rank, tile.first);
    for (int half = 0; half < 2; half++) {
      ofUp.get(half).write(sums.up.buffer(), rank, (2 * slab + half) * width + tile.first, 0);
    }
  }

  /** Takes the gradients of both halves to the input and through their adapters. */
  private void passOn(
      List<LoraSwiglu.Half> halves, List<HostTile.Block> ofUp, HostTile tile, int strip, long row) {
    int rank = unit.rank();
    int rows = halves.getFirst().values().rows();
    List<HostTile.Block> ofLowRank = List.of(tile.zeros(rows, rank), tile.zeros(rows, rank));
    for (int index = 0; index < 2; index++) {
      LoraSwiglu.Half half = halves.get(index);
      HostTile.Block gradient = half.values();
      gradient.write(unit.input(), 2L * unit.width(), row, index * unit.width() + tile.first);
      ofUp.get(index).add(unit.scale(), gradient.matrix().transpose(), half.lowRank().matrix());
      int adapter = index % unit.adapters();
      ofLowRank
          .get(adapter)
          .add(unit.scale(), gradient.matrix(), half.up().matrix())
          .write(
              sums.lowRank.buffer(),
              (long) unit.adapters() * rank,
              strip * unit.rows() + row,
              (long) adapter * rank);
    }
  }

  @Override
  public List<Launch> launches() {
    return unit.launches(
        true,
        sums.down.slabs(),
        unit.input(),
        cast,
        ofOutput,
        ofProjected,
        sums.lowRank.buffer(),
        sums.up.buffer(),
        sums.down.buffer());
  }
}
