package io.zero4j.graph.compile;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.program.MicroBatch;
import io.zero4j.sharding.program.Program;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.util.List;
import java.util.function.Consumer;

/**
 * A rank's training program: its share of the run's samples, and a pass over them. A micro-batch
 * goes through pinned memory into one of two slots on the device while the one before is computed,
 * so all that stands before its own pass is a small copy within the device.
 */
public final class InputPipeline implements Program {
  /** Reads samples. */
  @FunctionalInterface
  public interface Reader {
    /** Writes a pass's input for the run's samples from {@code firstSample} on into host memory. */
    void fill(Buffer pinned, long firstSample);
  }

  /** Which of the samples are this rank's: {@code rows} in each micro-batch. */
  public record Share(int rank, int ranks, int rows) {}

  private record Slot(Buffer pinned, Buffer onDevice) {}

  private final Buffer input;
  private final Consumer<MicroBatch> pass;
  private final Reader reader;
  private final Share share;
  private final List<Slot> slots;

  /** The samples that a checkpoint had behind it. */
  private long origin;

  /** Micro-batches since the origin. */
  private long staged;

  private long loaded;

  /** A pipeline into {@code input}, which {@code pass} reads. */
  public InputPipeline(
      Buffer input, Consumer<MicroBatch> pass, Reader reader, Share share, MemoryArena arena) {
    this.input = input;
    this.pass = pass;
    this.reader = reader;
    this.share = share;
    this.slots = List.of(reserveSlot(arena), reserveSlot(arena));
  }

  private Slot reserveSlot(MemoryArena arena) {
    return new Slot(
        arena.reserve(Placement.STAGING, Category.BUFFERS, input.type(), input.elements()),
        arena.reserve(Category.BUFFERS, input.type(), input.elements()));
  }

  /** Goes on after {@code position} samples, and forgets what was read ahead. */
  public void startAt(long position) {
    origin = position;
    staged = 0;
    loaded = 0;
  }

  /** The samples that all ranks have taken. */
  public long position() {
    return origin + loaded * share.ranks * share.rows;
  }

  /** Reads the next micro-batch and starts its copy to the device, unless that is done. */
  public void readAhead(Lanes lanes) {
    if (staged == loaded) {
      Slot slot = slotOf(staged);
      lanes.awaitOnHost(slot.pinned());
      reader.fill(slot.pinned(), origin + (staged * share.ranks + share.rank) * share.rows);
      lanes.issue(Lane.COPY_IN, new Copy(slot.pinned(), slot.onDevice()));
      staged++;
    }
  }

  @Override
  public void load(int index, Lanes lanes) {
    readAhead(lanes);
    lanes.issue(Lane.COMPUTE, new Copy(slotOf(loaded++).onDevice(), input));
  }

  @Override
  public void run(MicroBatch batch) {
    pass.accept(batch);
  }

  private Slot slotOf(long microBatch) {
    return slots.get((int) (microBatch % slots.size()));
  }
}
