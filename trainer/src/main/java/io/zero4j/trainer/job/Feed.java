package io.zero4j.trainer.job;

import io.zero4j.models.TrainingPass;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import io.zero4j.trainer.data.Samples;
import java.util.List;
import java.util.stream.LongStream;

/**
 * One rank's program: its share of the samples, and the model's pass over them. A micro-batch goes
 * through pinned memory into one of two slots on the device while the one before is computed, so
 * all that stands before its own pass is a small copy within the device.
 */
final class Feed implements Program {
  private record Slot(Buffer pinned, Buffer onDevice) {}

  private final TrainingPass pass;
  private final Samples samples;
  private final int rank;
  private final int ranks;
  private final int rows;
  private final long seed;
  private final List<Slot> slots;

  /** The samples that a checkpoint had behind it. */
  private long origin;

  /** Micro-batches since the origin. */
  private long staged;

  private long loaded;

  Feed(TrainingJob job, int rank, Samples samples, MemoryArena arena) {
    this.samples = samples;
    this.rank = rank;
    this.seed = job.config().job().train().seed();
    this.ranks = job.ranks();
    this.rows = job.batch().micro();
    boolean recompute = job.config().job().model().recompute();
    this.pass = job.model().pass(arena, job.type(), rows, job.sequenceLength(), recompute);
    long ids = pass.input().elements();
    this.slots = List.of(reserveSlot(arena, ids), reserveSlot(arena, ids));
  }

  private static Slot reserveSlot(MemoryArena arena, long ids) {
    return new Slot(
        arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.INT32, ids),
        arena.reserve(Category.BUFFERS, DataType.INT32, ids));
  }

  /** Skips the samples before {@code position}. No micro-batch has been read so far. */
  void startAt(long position) {
    origin = position;
  }

  /** The samples that all ranks have taken. */
  long position() {
    return origin + loaded * ranks * rows;
  }

  /** Reads the next micro-batch and starts its copy to the device, unless that is done. */
  void readAhead(Lanes lanes) {
    if (staged == loaded) {
      Slot slot = slotOf(staged);
      lanes.awaitOnHost(slot.pinned());
      fill(slot.pinned(), origin + (staged * ranks + rank) * rows);
      lanes.issue(Lane.COPY_IN, new Copy(slot.pinned(), slot.onDevice()));
      staged++;
    }
  }

  @Override
  public void load(int index, Lanes lanes) {
    readAhead(lanes);
    lanes.issue(Lane.COMPUTE, new Copy(slotOf(loaded++).onDevice(), pass.input()));
  }

  @Override
  public void run(MicroBatch batch) {
    pass.run(batch);
  }

  TrainingPass pass() {
    return pass;
  }

  private Slot slotOf(long microBatch) {
    return slots.get((int) (microBatch % slots.size()));
  }

  private void fill(Buffer pinned, long firstSample) {
    pass.describe(
        pinned,
        LongStream.range(firstSample, firstSample + rows).mapToObj(samples::read).toList(),
        seed,
        firstSample);
  }
}
