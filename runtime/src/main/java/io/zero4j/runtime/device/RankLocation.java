package io.zero4j.runtime.device;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.host.CounterRng;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Copy;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;

/**
 * Where one rank runs.
 *
 * @param ranksPerNode how many consecutive ranks share a node
 * @param cores this rank's share of the host's cores
 */
public record RankLocation(Device device, Communicator world, int ranksPerNode, double cores)
    implements AutoCloseable {
  /** A rank that shares all of this process's cores with the others of its node. */
  public RankLocation(Device device, Communicator world, int ranksPerNode) {
    this(
        device,
        world,
        ranksPerNode,
        (double) Runtime.getRuntime().availableProcessors() / ranksPerNode);
  }

  /** The same rank, where nodes are taken to be of another size. */
  public RankLocation withRanksPerNode(int size) {
    return new RankLocation(device, world, size, cores);
  }

  public RankLocation withCores(double share) {
    return new RankLocation(device, world, ranksPerNode, share);
  }

  /**
   * Gives every rank's text to all, in rank order. All ranks call this together. It allocates and
   * blocks, so it is for starting, ending and explaining failures, not for steps.
   */
  public List<String> share(String text) {
    return share("comparison of the ranks' states", text);
  }

  /** The same under a name, such as "saving of a checkpoint", for ranks that are elsewhere. */
  public List<String> share(String what, String text) {
    if (world.size() == 1 || device.kind() == Device.Kind.DRY_RUN) {
      return List.of(text);
    }
    byte[] mine = text.getBytes(StandardCharsets.UTF_8);
    ByteBuffer lengths =
        ByteBuffer.wrap(
            allGather(what, ByteBuffer.allocate(Integer.BYTES).putInt(mine.length).array()));
    int[] sizes =
        IntStream.range(0, world.size())
            .map(rank -> lengths.getInt(rank * Integer.BYTES))
            .toArray();
    int longest = Arrays.stream(sizes).reduce(1, Math::max);
    byte[] all = allGather(what, Arrays.copyOf(mine, longest));
    return IntStream.range(0, world.size())
        .mapToObj(rank -> new String(all, rank * longest, sizes[rank], StandardCharsets.UTF_8))
        .toList();
  }

  /**
   * Compares every rank's lines with rank 0's. All ranks call this together.
   *
   * @return the first difference, in words
   */
  public Optional<String> firstDifference(List<String> lines) {
    String text = String.join("\n", lines);
    if (Set.copyOf(share(Long.toString(CounterRng.key(0, text)))).size() == 1) {
      return Optional.empty();
    }
    List<List<String>> all =
        share(text).stream().map(each -> (each + "\nnothing more").lines().toList()).toList();
    for (int line = 0; ; line++) {
      for (int rank = 1; rank < all.size(); rank++) {
        if (!all.get(rank).get(line).equals(all.getFirst().get(line))) {
          return Optional.of(
              "rank 0 has "
                  + all.getFirst().get(line)
                  + " where rank "
                  + rank
                  + " has "
                  + all.get(rank).get(line));
        }
      }
    }
  }

  /**
   * Compares the ranks' descriptions of their job. All ranks call this together.
   *
   * @throws BadInputException with the first difference
   */
  public void requireSameJob(List<String> lines) {
    Optional<String> difference = firstDifference(lines);
    if (difference.isPresent()) {
      throw new BadInputException(
          "the ranks were given different jobs: "
              + difference.get()
              + ". Give every rank the same config and model");
    }
  }

  private byte[] allGather(String what, byte[] mine) {
    try (MemoryArena arena = new MemoryArena();
        Stream stream = device.newStream("share", false)) {
      long total = (long) mine.length * world.size();
      Buffer onHost = arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.UINT8, total);
      Buffer onDevice = arena.reserve(Category.BUFFERS, DataType.UINT8, total);
      Buffer slice = onDevice.slice((long) mine.length * world.rank(), mine.length);
      arena.commit(device);
      onHost.segment().copyFrom(MemorySegment.ofArray(mine));
      stream.launch(new Copy(onHost.slice(0, mine.length), slice));
      stream.launch(new Collective(world, what, Transfer.allGather(slice, onDevice)));
      stream.launch(new Copy(onDevice, onHost));
      stream.synchronize();
      return onHost.segment().asSlice(0, total).toArray(ValueLayout.JAVA_BYTE);
    }
  }

  @Override
  public void close() {
    try (device) {
      world.close();
    }
  }
}
