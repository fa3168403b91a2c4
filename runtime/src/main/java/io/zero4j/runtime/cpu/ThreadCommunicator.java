package io.zero4j.runtime.cpu;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.host.OrderedSum;
import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Collectives among threads, which read each other's buffers. Sums are in fp32 and in rank order.
 */
final class ThreadCommunicator implements Communicator {

  private final ThreadWorld world;
  private final ThreadWorld.Meeting meeting;
  private final Group group;
  private final boolean root;
  private final OrderedSum sum = new OrderedSum();
  private int splits;

  private ThreadCommunicator(
      ThreadWorld world, ThreadWorld.Meeting meeting, Group group, boolean root) {
    this.world = world;
    this.meeting = meeting;
    this.group = group;
    this.root = root;
  }

  /** One communicator for each rank of a new world. */
  static List<Communicator> world(int size, Duration timeout) {
    ThreadWorld world = new ThreadWorld(timeout);
    ThreadWorld.Meeting everyone = world.new Meeting();
    return IntStream.range(0, size)
        .<Communicator>mapToObj(
            rank -> new ThreadCommunicator(world, everyone, Group.world(rank, size), true))
        .toList();
  }

  @Override
  public Group group() {
    return group;
  }

  @Override
  public Communicator split(int partSize, int partStride, int maxMultiprocessors) {
    Group part = group.part(partSize, partStride);
    return new ThreadCommunicator(world, meeting.part(splits++, part), part, false);
  }

  @Override
  public void perform(Collective collective, long nativeStream) {
    List<Collective> all = meeting.attend(group, collective);
    checkSame(all);
    try {
      for (int i = 0; i < collective.transfers().size(); i++) {
        int index = i;
        transfer(all.stream().map(each -> each.transfers().get(index)).toList());
      }
    } catch (IllegalStateException freed) {
      // A peer that failed has freed its buffers; its cause is the one to report.
      throw world.fail(
          new RunFailedException("the " + collective.name() + " lost a peer's memory", freed));
    }
    // Nobody may change a buffer that another member is still reading.
    meeting.attend(group, collective);
  }

  private void checkSame(List<Collective> all) {
    String first = all.getFirst().signature();
    for (int member = 1; member < all.size(); member++) {
      String other = all.get(member).signature();
      if (!other.equals(first)) {
        throw world.fail(
            Collective.outOfStep(
                "rank "
                    + group.worldRank(0)
                    + " has "
                    + first
                    + " where rank "
                    + group.worldRank(member)
                    + " has "
                    + other));
      }
    }
  }

  private void transfer(List<Transfer> all) {
    Transfer mine = all.get(rank());
    switch (mine.kind()) {
      case ALL_GATHER -> {
        long count = mine.send().elements();
        for (int member = 0; member < all.size(); member++) {
          copy(all.get(member).send(), mine.receive().slice(member * count, count));
        }
      }
      case ALL_TO_ALL -> {
        long count = mine.send().elements() / size();
        for (int member = 0; member < all.size(); member++) {
          copy(
              all.get(member).send().slice(rank() * count, count),
              mine.receive().slice(member * count, count));
        }
      }
      case BROADCAST -> copy(all.get(mine.root()).send(), mine.receive());
      case REDUCE_SCATTER -> sum(all, rank() * mine.receive().elements(), List.of(mine.receive()));
      case ALL_REDUCE -> {
        // Each member sums one part, which nobody else touches, and writes it to all.
        long first = mine.send().elements() * rank() / size();
        long count = mine.send().elements() * (rank() + 1) / size() - first;
        sum(all, first, all.stream().map(each -> each.receive().slice(first, count)).toList());
      }
    }
  }

  private static void copy(Buffer from, Buffer to) {
    if (!from.equals(to)) {
      to.segment().copyFrom(from.segment());
    }
  }

  private void sum(List<Transfer> all, long first, List<Buffer> results) {
    long elements = results.getFirst().elements();
    sum.add(all.stream().map(each -> each.send().slice(first, elements)).toList(), results);
  }

  @Override
  public void limitWaitsTo(Duration timeout) {
    world.limitWaitsTo(timeout);
  }

  @Override
  public void abort(Throwable cause) {
    String reason = cause.getMessage() == null ? cause.toString() : cause.getMessage();
    world.fail(
        new RunFailedException("rank " + group.worldRank(rank()) + " failed: " + reason, cause));
  }

  @Override
  public void close() {
    if (root) {
      world.end(rank());
    }
  }
}
