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
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.List;
import java.util.function.Consumer;

/** The memory that all passes of a model take turns in, and the way in for their batches. */
final class PassMemory implements AutoCloseable {
  private static final long RESULT_BYTES = 1 << 20;

  /** What the host fills, and where that goes while the pass before still runs. */
  private record Slot(Buffer pinned, Buffer onDevice) {}

  final Buffer input;
  final Buffer working;
  final Buffer factor;
  final Buffer tally;
  private final Buffer results;
  private final MemoryArena arena = new MemoryArena();
  private final List<Slot> slots;
  private final Lanes lanes;
  private long loads;

  /** Reserves it; {@link #commit} allocates. */
  PassMemory(long inputWords, long workingBytes, Lanes lanes) {
    this.lanes = lanes;
    input = arena.reserve(Category.ACTIVATIONS, DataType.INT32, inputWords);
    working = arena.reserve(Category.ACTIVATIONS, DataType.UINT8, workingBytes);
    factor = arena.reserve(Category.ACTIVATIONS, DataType.FP32, 1);
    tally = arena.reserve(Category.ACTIVATIONS, DataType.FP64, 2);
    results =
        arena.reserve(
            Placement.STAGING,
            Category.BUFFERS,
            DataType.UINT8,
            Math.clamp(workingBytes, tally.bytes(), RESULT_BYTES));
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

  /** Waits for a result, and widens it to fp32. */
  void fetch(Buffer result, MemorySegment to) {
    Buffer chunk = results.as(result.type());
    float[] values = new float[(int) Math.min(chunk.elements(), result.elements())];
    for (long at = 0; at < result.elements(); at += values.length) {
      int count = (int) Math.min(values.length, result.elements() - at);
      onHost(result.slice(at, count)).read(0, values, 0, count);
      MemorySegment.copy(values, 0, to, ValueLayout.JAVA_FLOAT, at * Float.BYTES, count);
    }
  }

  /** Copies fp32 to the device. */
  void put(MemorySegment from, Buffer to) {
    Buffer chunk = results.as(DataType.FP32);
    for (long at = 0; at < to.elements(); at += chunk.elements()) {
      Buffer part = chunk.slice(0, Math.min(chunk.elements(), to.elements() - at));
      lanes.awaitOnHost(chunk);
      part.segment().copyFrom(from.asSlice(at * Float.BYTES, part.bytes()));
      lanes.issue(Lane.COMPUTE, new Copy(part, to.slice(at, part.elements())));
    }
  }

  /** Waits for the tally. */
  double meanLoss() {
    double[] sums = onHost(tally).segment().toArray(ValueLayout.JAVA_DOUBLE);
    return sums[0] / sums[1];
  }

  private Buffer onHost(Buffer buffer) {
    Buffer copy = results.as(buffer.type()).slice(0, buffer.elements());
    lanes.issue(Lane.COMPUTE, new Copy(buffer, copy));
    lanes.awaitOnHost(copy);
    return copy;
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
