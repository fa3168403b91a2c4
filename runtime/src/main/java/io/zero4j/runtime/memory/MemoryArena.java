package io.zero4j.runtime.memory;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * All the memory of one rank. Everyone reserves what they need, {@link #commit} then makes one
 * allocation for each placement, and nothing is allocated afterwards. Buffers start out zero.
 */
public final class MemoryArena implements AutoCloseable {
  private final Map<Placement, Region> regions = new EnumMap<>(Placement.class);
  private final Footprint footprint = new Footprint();
  private final List<Runnable> frees = new ArrayList<>();
  private boolean committed;

  /** Reserves device memory. */
  public Buffer reserve(Category category, DataType type, long elements) {
    return reserve(Placement.DEVICE, category, type, elements);
  }

  /**
   * Reserves a buffer, which can be sliced and put in ops at once but has no address until the
   * commit.
   */
  public Buffer reserve(Placement placement, Category category, DataType type, long elements) {
    if (committed) {
      throw new IllegalStateException(
          "the arena is committed: reserve memory before the engine starts");
    }
    long offset = footprint.bytes(placement);
    footprint.add(
        placement,
        category,
        Sizes.roundUp(Math.multiplyExact(elements, type.bytes()), Allocator.ALIGNMENT_BYTES));
    return new Buffer(
        regions.computeIfAbsent(placement, _ -> new Region()), offset, elements, type);
  }

  /** Reserves bytes that start a whole number of pages into their placement. */
  public Buffer reservePages(Placement placement, Category category, long bytes) {
    long used = footprint.bytes(placement);
    footprint.add(placement, category, Sizes.roundUp(used, Allocator.PAGE_BYTES) - used);
    return reserve(placement, category, DataType.UINT8, bytes);
  }

  /** Enters in the ledger what someone else keeps on disk. */
  public void bookOnDisk(Category category, long bytes) {
    footprint.add(Placement.DISK, category, bytes);
  }

  /** Books part of a reservation under another category, where one buffer serves two purposes. */
  public void recount(Placement placement, Category from, Category to, long bytes) {
    footprint.add(placement, from, -bytes);
    footprint.add(placement, to, bytes);
  }

  /** Everything reserved in one placement, as bytes. */
  public Optional<Buffer> whole(Placement placement) {
    return Optional.ofNullable(regions.get(placement))
        .map(region -> new Buffer(region, 0, footprint.bytes(placement), DataType.UINT8));
  }

  public Footprint footprint() {
    return footprint;
  }

  /**
   * Puts memory behind every buffer.
   *
   * @throws BadInputException if it does not fit, with the numbers
   */
  public void commit(Allocator allocator) {
    committed = true;
    long free = allocator.freeBytes();
    if (footprint.deviceBytes() > free) {
      throw new BadInputException(
          "the job needs "
              + footprint
              + " on each rank, but only "
              + Sizes.format(free)
              + " is free: raise zero_optimization.stage, add ranks, use smaller micro-batches, or set zero_optimization.offload_optimizer.device to cpu");
    }
    regions.forEach(
        (placement, region) -> {
          Allocator.Allocation allocation =
              allocator.allocate(placement, Math.max(1, footprint.bytes(placement)));
          region.bind(allocation.memory(), allocation.onHost());
          frees.add(allocation.free());
        });
  }

  /** Frees everything. No stream may still be using it. */
  @Override
  public void close() {
    regions.values().forEach(Region::unbind);
    frees.forEach(Runnable::run);
    frees.clear();
  }
}
