package io.zero4j.nd4j.program;

import io.zero4j.graph.Units;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.memory.Sizes;
import java.util.LinkedHashMap;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** A model's planned passes, and their memory, which only ever grows. */
public final class Passes implements AutoCloseable {
  private static final int MOST_PLANS = 256;

  private final Lowerable model;
  private final Shards shards;
  private final Units units;
  private final PassResources resources;
  private final LinkedHashMap<Lowerable.Request, PlannedPass> plans =
      new LinkedHashMap<>(16, 0.75f, true);
  private @Nullable PassMemory memory;
  private int allocations;

  /**
   * All ranks call this together. The shards close it.
   *
   * @param communicates whether a training pass has collectives of its own
   */
  public Passes(Lowerable model, Shards shards, boolean communicates) {
    this.model = model;
    this.shards = shards;
    units = Units.of(shards.units());
    resources = new PassResources(shards.rank().location(), communicates);
    shards.closeAfterEngine(this::close);
  }

  /**
   * A pass for which there is memory.
   *
   * @throws BadInputException if the batch does not fit the model or the device
   */
  PlannedPass plan(BatchShape shape, int rows, Purpose purpose) {
    PlannedPass pass =
        plans.computeIfAbsent(
            new Lowerable.Request(shape, rows, purpose, resources),
            request -> new PlannedPass(model, request, units, shards.precision()));
    if (plans.size() > MOST_PLANS) {
      plans.pollFirstEntry();
    }
    makeRoom(pass);
    return pass;
  }

  private void makeRoom(PlannedPass pass) {
    long words = memory == null ? 0 : memory.input.elements();
    long bytes = memory == null ? 0 : memory.working.bytes();
    if (memory != null && pass.inputWords() <= words && pass.workingBytes() <= bytes) {
      return;
    }
    Device device = shards.rank().location().device();
    long room = device.freeBytes() + (memory == null ? 0 : memory.deviceBytes());
    // A quarter more than before, so that sequences which grow by a step do not each allocate.
    PassMemory next =
        reserve(
            grown(words, pass.inputWords(), words / 4),
            grown(bytes, pass.workingBytes(), bytes / 4));
    if (next.deviceBytes() > room) {
      next = reserve(grown(words, pass.inputWords(), 0), grown(bytes, pass.workingBytes(), 0));
    }
    if (next.deviceBytes() > room) {
      throw new BadInputException(
          "a pass over %d rows needs %s, but only %s is free beside the model's state: use smaller batches with gradient_accumulation_steps, bf16, a higher stage or offload"
              .formatted(
                  pass.request.rows(), Sizes.format(next.deviceBytes()), Sizes.format(room)));
    }
    if (memory != null) {
      memory.drain();
      memory.close();
      memory = null;
    }
    allocations++;
    next.commit(device);
    memory = next;
  }

  private static long grown(long present, long needed, long spare) {
    return needed <= present ? present : Math.max(needed, present + spare);
  }

  private PassMemory reserve(long words, long bytes) {
    return new PassMemory(words, bytes, shards.engine().lanes());
  }

  /** That of the latest {@link #plan}, which has room for the earlier ones too. */
  PassMemory memory() {
    return Objects.requireNonNull(memory);
  }

  /** How often memory was allocated. A captured step holds only while this stays. */
  int allocations() {
    return allocations;
  }

  /** Has recurrent layers start from zeros. */
  public void clearStates() {
    resources.clearStates(shards.engine().lanes());
  }

  @Override
  public void close() {
    try (resources) {
      if (memory != null) {
        memory.close();
        memory = null;
      }
    }
  }
}
