package io.zero4j.runtime.cpu;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Group;
import java.time.Duration;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;
import org.jspecify.annotations.Nullable;

/** What the ranks of one JVM share: the places where groups meet, and the first failure. */
final class ThreadWorld {
  private volatile Duration timeout;
  private final ReentrantLock lock = new ReentrantLock();
  private final List<Condition> sleepers = new ArrayList<>();
  private final BitSet ended = new BitSet();
  private @Nullable RunFailedException failure;

  ThreadWorld(Duration timeout) {
    this.timeout = timeout;
  }

  void limitWaitsTo(Duration limit) {
    timeout = limit;
  }

  /** Wakes every waiting rank with the first cause, and returns that. */
  RunFailedException fail(RunFailedException cause) {
    lock.lock();
    try {
      if (failure == null) {
        failure = cause;
      }
      sleepers.forEach(Condition::signalAll);
      return new RunFailedException(String.valueOf(failure.getMessage()), failure);
    } finally {
      lock.unlock();
    }
  }

  /** Notes that a rank will join no more collectives, so that nobody waits for it. */
  void end(int rank) {
    lock.lock();
    try {
      ended.set(rank);
      sleepers.forEach(Condition::signalAll);
    } finally {
      lock.unlock();
    }
  }

  /** Where the members of one communicator wait for each other. */
  final class Meeting {
    private final Condition changed = lock.newCondition();
    private final Map<List<Integer>, Meeting> parts = new ConcurrentHashMap<>();
    private final Map<Integer, Collective> present = new TreeMap<>();
    private List<Collective> lastRound = List.of();
    private long round;

    /** The meeting of one part of the members' split number {@code split}. */
    Meeting part(int split, Group part) {
      return parts.computeIfAbsent(List.of(split, part.first()), _ -> new Meeting());
    }

    /** Waits for all members, and returns what each brought, in their order. */
    List<Collective> attend(Group group, Collective mine) {
      lock.lock();
      try {
        long joined = round;
        present.put(group.index(), mine);
        if (present.size() == group.size() && failure == null) {
          lastRound = List.copyOf(present.values());
          present.clear();
          round++;
          changed.signalAll();
        }
        sleepers.add(changed);
        for (long left = timeout.toNanos(); round == joined; left = changed.awaitNanos(left)) {
          checkWorthWaiting(group, mine, left);
        }
        return lastRound;
      } catch (InterruptedException interrupted) {
        Thread.currentThread().interrupt();
        throw new RunFailedException("interrupted in the " + mine.name(), interrupted);
      } finally {
        sleepers.remove(changed);
        lock.unlock();
      }
    }

    private void checkWorthWaiting(Group group, Collective mine, long nanosLeft) {
      if (failure != null) {
        throw fail(failure);
      }
      for (int member = 0; member < group.size(); member++) {
        int rank = group.worldRank(member);
        if (!present.containsKey(member) && (ended.get(rank) || nanosLeft <= 0)) {
          throw fail(
              new RunFailedException(
                  "rank "
                      + group.worldRank(group.index())
                      + " is in the "
                      + mine.name()
                      + ", but rank "
                      + rank
                      + (ended.get(rank)
                          ? " has ended: every rank must make the same calls"
                          : " has not come within "
                              + timeout.toSeconds()
                              + " s: every rank must make the same calls; if it is only slow, raise runtime.timeout_seconds")));
        }
      }
    }
  }
}
