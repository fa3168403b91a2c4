package io.zero4j.nd4j.program;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.util.List;
import java.util.function.Consumer;

/** The memory that all passes of a model take turns in, and the way in for their batches. */
final class PassMemory implements AutoCloseable {
  /** What the host fills, and where that goes while the pass before still runs. */
  private record Slot(Buffer pinned, Buffer onDevice) {}

  final Buffer input;
  final Buffer working;
  private final MemoryArena arena = new MemoryArena();
  private final List<Slot> slots;
  private final Lanes lanes;
  private long loads;

  /** Reserves it; {@link #commit} allocates. */
  PassMemory(long inputWords, long workingBytes, Lanes lanes) {
    this.lanes = lanes;
    input = arena.reserve(Category.ACTIVATIONS, DataType.INT32, inputWords);
    working = arena.reserve(Category.ACTIVATIONS, DataType.UINT8, workingBytes);
    slots = List.of(reserveSlot(), reserveSlot());
  }

  private Slot reserveSlot() {
    return new Slot(
        arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.INT32, input.elements()),
        arena.reserve(Category.BUFFERS, DataType.INT32, input.elements()));
  }

  long deviceBytes() {
    return arena.footprint().deviceBytes();
  }

  void commit(Device device) {
    arena.commit(device);
  }

  /** Has {@code fill} write the first {@code words} of the next pass's input. */
  void load(long words, Consumer<Buffer> fill) {
    Slot slot = slots.get((int) (loads++ % slots.size()));
    Buffer pinned = slot.pinned.slice(0, words);
    Buffer onDevice = slot.onDevice.slice(0, words);
    lanes.awaitOnHost(pinned);
    fill.accept(pinned);
    lanes.issue(Lane.COPY_IN, new Copy(pinned, onDevice));
    lanes.issue(Lane.COMPUTE, new Copy(onDevice, input.slice(0, words)));
  }

  /** Waits for all that uses it. */
  void drain() {
    for (Placement placement : Placement.values()) {
      arena.whole(placement).ifPresent(lanes::awaitOnHost);
    }
  }

  /** Nothing may still be using it. */
  @Override
  public void close() {
    arena.close();
  }
}
