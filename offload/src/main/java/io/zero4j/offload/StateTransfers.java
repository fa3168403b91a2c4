package io.zero4j.offload;

import io.zero4j.offload.disk.SwapFile;
import io.zero4j.offload.disk.SwapFiles;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.HostTask;
import io.zero4j.sharding.optim.QuantizedMoment;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.util.List;

/**
 * Brings state to the device or the host, and back, in as many hops as that takes. Each hop is an
 * op on the lane of its direction, so read-ahead and write-behind come from the schedule.
 */
final class StateTransfers {
  /**
   * State within reach of a processor.
   *
   * @param back issues the ops that keep what was written to it
   */
  record Loan(StoredBuffer here, Runnable back) {
    static Loan inPlace(StoredBuffer state) {
      return new Loan(state, () -> {});
    }

    Buffer buffer() {
      return here.buffer();
    }
  }

  /** A tile is whole pages of the disk in any type, so that a step writes no part of a page. */
  static final long TILE_GRAIN = SwapFile.PAGE_BYTES / 2;

  /** A ring must hold one tile after skipping to its start in the middle of that tile. */
  private static final int FEWEST_TILES = 2;

  /** Each of a tile's five buffers may reach into two more pages. */
  private static final long TILE_SLACK_BYTES = 10L * SwapFile.PAGE_BYTES;

  private final Lanes lanes;
  private final SwapFiles files;
  private final Workers workers;
  private final long tileElements;
  private final int tilesInFlight;
  private final RingBuffer deviceRing = new RingBuffer(Placement.DEVICE);
  private final RingBuffer hostRing = new RingBuffer(Placement.PINNED);

  StateTransfers(
      Lanes lanes, SwapFiles files, Workers workers, long tileElements, int tilesInFlight) {
    this.lanes = lanes;
    this.files = files;
    this.workers = workers;
    this.tileElements = tileElements;
    this.tilesInFlight = Math.max(FEWEST_TILES, tilesInFlight);
  }

  /** Makes room for lending a tile of each of these at once to the device. */
  void expectOnDevice(List<StoredBuffer> states) {
    require(deviceRing, states.stream().filter(state -> state.tier() != Tier.DEVICE).toList());
    require(hostRing, states.stream().filter(state -> state.tier().isStaged()).toList());
  }

  /** Makes room for lending a tile of each of these at once to the host. */
  void expectOnHost(List<StoredBuffer> states) {
    require(hostRing, states.stream().filter(state -> state.tier() != Tier.PINNED).toList());
  }

  private void require(RingBuffer ring, List<StoredBuffer> states) {
    if (!states.isEmpty()) {
      long bytes = states.stream().mapToLong(this::tileBytes).sum();
      ring.require(tilesInFlight * (bytes + TILE_SLACK_BYTES));
    }
  }

  /** A tile of a quantized moment may start within a block. */
  private long tileBytes(StoredBuffer state) {
    return state.type() == DataType.UINT8
        ? QuantizedMoment.bytes(tileElements + QuantizedMoment.BLOCK)
        : tileElements * state.type().bytes();
  }

  void reserve(MemoryArena arena) {
    deviceRing.reserve(arena);
    hostRing.reserve(arena);
  }

  /** Work on {@code count} elements from {@code first} on. */
  @FunctionalInterface
  interface TileWork {
    void run(long first, long count);
  }

  /** Covers the elements from {@code first} up to {@code end} in tiles of about one size. */
  void inTiles(long first, long end, TileWork work) {
    long tiles = Math.max(1, Math.ceilDiv(end - first, tileElements));
    long size = Sizes.roundUp(Math.ceilDiv(end - first, tiles), TILE_GRAIN);
    for (long at = first; at < end; at += size) {
      work.run(at, Math.min(size, end - at));
    }
  }

  /**
   * Lends at most a tile to the device.
   *
   * @param load false if all of it will be written before any is read
   */
  Loan toDevice(StoredBuffer state, boolean load) {
    if (state.tier() == Tier.DEVICE) {
      return Loan.inPlace(state);
    }
    Buffer buffer = deviceRing.take(state.type(), state.elements());
    if (load) {
      fetch(state, buffer);
    }
    return new Loan(StoredBuffer.onDevice(buffer), () -> put(buffer, state));
  }

  /** Lends at most a tile to the host; see {@link #toDevice}. */
  Loan toHost(StoredBuffer state, boolean load) {
    return state.tier() == Tier.PAGEABLE ? Loan.inPlace(state) : toPinned(state, load);
  }

  /** Copies state of any length into a buffer that the device can reach. */
  void fetch(StoredBuffer from, Buffer to) {
    if (from.tier().isStaged()) {
      inTiles(
          0,
          from.elements(),
          (first, count) ->
              fetch(toPinned(from.slice(first, count), true).here(), to.slice(first, count)));
    } else if (!from.buffer().equals(to)) {
      lanes.issue(
          from.tier() == Tier.DEVICE ? Lane.GATHER : Lane.COPY_IN, new Copy(from.buffer(), to));
    }
  }

  /** The reverse of {@link #fetch}. */
  void put(Buffer from, StoredBuffer to) {
    if (to.tier().isStaged()) {
      inTiles(
          0,
          to.elements(),
          (first, count) -> {
            Loan staged = toPinned(to.slice(first, count), false);
            put(from.slice(first, count), staged.here());
            staged.back().run();
          });
    } else {
      lanes.issue(
          to.tier() == Tier.DEVICE ? Lane.GATHER : Lane.COPY_OUT, new Copy(from, to.buffer()));
    }
  }

  private Loan toPinned(StoredBuffer state, boolean load) {
    return switch (state.tier()) {
      case PINNED -> Loan.inPlace(state);
      case DISK -> fromDisk(state.buffer(), load);
      case DEVICE, PAGEABLE -> copied(state, load);
    };
  }

  private Loan copied(StoredBuffer state, boolean load) {
    Buffer pinned = hostRing.take(state.type(), state.elements());
    boolean device = state.tier() == Tier.DEVICE;
    if (load) {
      copy(device ? Lane.COPY_OUT : Lane.HOST, state.buffer(), pinned);
    }
    return new Loan(
        new StoredBuffer(Tier.PINNED, pinned),
        () -> copy(device ? Lane.COPY_IN : Lane.HOST, pinned, state.buffer()));
  }

  private void copy(Lane lane, Buffer from, Buffer to) {
    Copy copy = new Copy(from, to);
    lanes.issue(lane, lane == Lane.HOST ? new HostCopy(copy, workers) : copy);
  }

  /** Direct I/O moves whole pages, so one that a range shares with its neighbour is always read. */
  private Loan fromDisk(Buffer range, boolean load) {
    SwapFile file = files.holding(range);
    Buffer pages = SwapFile.pagesOf(range);
    Buffer pinned = hostRing.take(DataType.UINT8, pages.bytes());
    if (load || file.sharesPages(range)) {
      lanes.issue(Lane.DISK_READ, file.read(pages, pinned));
    }
    Buffer view =
        pinned.slice(range.offsetBytes() - pages.offsetBytes(), range.bytes()).as(range.type());
    return new Loan(
        new StoredBuffer(Tier.PINNED, view),
        () -> lanes.issue(Lane.DISK_WRITE, file.write(pinned, pages)));
  }

  private record HostCopy(Copy copy, Workers workers) implements HostTask {
    @Override
    public void declare(Accesses accesses) {
      copy.declare(accesses);
    }

    @Override
    public void run() {
      copy.run(workers);
    }
  }
}
