package io.zero4j.nd4j.sampler;

import io.zero4j.engine.Rank;
import io.zero4j.runtime.BadInputException;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.ThreadLocalRandom;

/**
 * Finds ranks that would lose rows, because they share an iterator or deal from sources that
 * differ. An iterator cannot talk to other ranks, since one rank may use it alone. So it leaves its
 * position here, and a wrapper has that compared when the ranks next meet.
 */
public final class SourceCheck {
  private static final Map<Rank, SourceCheck> OF_RANK =
      Collections.synchronizedMap(new WeakHashMap<>());

  /** Tells this JVM's objects from those of another, within the 53 bits of a double. */
  private static final long THIS_JVM = ThreadLocalRandom.current().nextLong(1, 1L << 52);

  private static final long NO_OBJECT = 0;

  /**
   * What a rank has used since the last comparison.
   *
   * @param fitted the iterator that was passed to {@code fit}
   * @param source the iterator that was dealt from
   * @param ended the end of a source, which the next source's positions must not hide
   */
  private record Usage(long fitted, long source, SourcePosition latest, SourcePosition ended) {
    static final Usage NONE =
        new Usage(NO_OBJECT, NO_OBJECT, SourcePosition.START, SourcePosition.START);

    static Usage of(double[] n) {
      return new Usage(
          (long) n[0],
          (long) n[1],
          new SourcePosition((int) n[2], (int) n[3]),
          new SourcePosition((int) n[4], (int) n[5]));
    }

    boolean sharesWith(Usage other) {
      return (fitted != NO_OBJECT && fitted == other.fitted)
          || (source != NO_OBJECT && source == other.source);
    }

    boolean hasEnded() {
      return ended.turn() > 0;
    }
  }

  private Usage usage = Usage.NONE;
  private boolean dealt;

  private SourceCheck() {}

  /** That of one rank, for all its iterators and wrappers. */
  public static SourceCheck of(Rank rank) {
    return OF_RANK.computeIfAbsent(rank, _ -> new SourceCheck());
  }

  private static long identity(Object iterator) {
    return THIS_JVM + System.identityHashCode(iterator);
  }

  /** Hears of an iterator that is about to be fitted. */
  public synchronized void fits(Object iterator) {
    usage = new Usage(identity(iterator), usage.source, usage.latest, usage.ended);
  }

  synchronized void reached(Object source, SourcePosition position) {
    dealt = true;
    usage = new Usage(usage.fitted, identity(source), position, usage.ended);
  }

  synchronized void ended(Object source, SourcePosition end) {
    usage = new Usage(usage.fitted, identity(source), end, end);
  }

  /**
   * Whether another rank is in this JVM, and so could share an iterator. All ranks ask together.
   */
  public static boolean sharesJvm(Rank rank) {
    String mine = Long.toString(THIS_JVM);
    return Collections.frequency(rank.shareOnHost("the ranks' JVMs", mine), mine) > 1;
  }

  /** Refuses the batches of a loop that hides its iterator, unless they have come past this. */
  public synchronized void requireDealt() {
    if (!dealt) {
      throw new BadInputException(
          "SameDiff hides its iterator, so ranks in one JVM could take batches from each other"
              + " unnoticed: make the iterator inside each rank, and pass fit Batches.split or"
              + " Batches.deal of it, or Batches.own where the rank has data of its own");
    }
  }

  /** Hears that such a loop has ended. */
  public synchronized void loopEnded() {
    dealt = false;
  }

  /** What to tell the other ranks. */
  public synchronized double[] numbers() {
    return new double[] {
      (double) usage.fitted,
      (double) usage.source,
      usage.latest.turn(),
      usage.latest.checksum(),
      usage.ended.turn(),
      usage.ended.checksum()
    };
  }

  /**
   * Compares all ranks' {@link #numbers}, and starts anew.
   *
   * @throws BadInputException on all ranks alike
   */
  public synchronized void compare(List<double[]> numbers) {
    List<Usage> ranks = numbers.stream().map(Usage::of).toList();
    SourcePosition pending =
        ranks.stream().allMatch(Usage::hasEnded) ? SourcePosition.START : usage.ended;
    usage = Usage.NONE;
    for (int second = 1; second < ranks.size(); second++) {
      for (int first = 0; first < second; first++) {
        compare(first, ranks.get(first), second, ranks.get(second));
      }
    }
    usage = new Usage(NO_OBJECT, NO_OBJECT, SourcePosition.START, pending);
  }

  private static void compare(int first, Usage one, int second, Usage other) {
    if (one.sharesWith(other)) {
      throw new BadInputException(
          ("ranks %d and %d were given the same iterator, and would take batches from each other:"
                  + " make the iterator inside each rank")
              .formatted(first, second));
    }
    if (one.latest.turn() == other.latest.turn() && !one.latest.equals(other.latest)) {
      throw differ(first, second, "by turn " + one.latest.turn() + ", which no rank has fitted");
    }
    if (one.hasEnded() && other.hasEnded() && !one.ended.equals(other.ended)) {
      throw differ(first, second, "in the last pass over it, such as an evaluation");
    }
  }

  private static BadInputException differ(int first, int second, String when) {
    return new BadInputException(
        ("ranks %d and %d have read different batches from the source of Batches %s. Some rows"
                + " would be used twice and others never: give every rank's shuffle the same seed."
                + " Where ranks have data of their own, pass their iterators without Batches; where"
                + " they only augment the same rows in their own ways, use Batches.augmented")
            .formatted(first, second, when));
  }
}
