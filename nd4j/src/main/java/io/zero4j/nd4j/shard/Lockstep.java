package io.zero4j.nd4j.shard;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Unit;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;

/**
 * Keeps ranks in step when some have no data. Before anything that needs its peers, a rank says
 * what it is about to do. A rank without data says that it is idle, hears what the others do, and
 * takes the same leases without computing. Ranks that do different things fail, with both named.
 *
 * <p>Within a training pass ranks speak only while one of them is idle, so even data costs one
 * small message a batch.
 */
final class Lockstep {
  /** What a rank can say. The last three are idle. */
  enum Act {
    TRAIN("starts a training batch"),
    END_OF_PASS("ends a training batch"),
    FORWARD("runs "),
    BACKWARD("runs backward through "),
    GRADIENTS("hands over the gradients of "),
    RELEASE("releases "),
    READ("reads (as params, save and consolidate do) "),
    WRITE("writes "),
    CHECKPOINT("saves or loads a checkpoint"),
    END_OF_BATCH("has no more of this batch"),
    END_OF_DATA("has no more training data"),
    END_OF_EVALUATION("has ended its evaluation");

    private final String words;

    Act(String words) {
      this.words = words;
    }

    boolean isIdle() {
      return compareTo(END_OF_BATCH) >= 0;
    }

    /** Whether a rank that is idle in this way can go along with {@code lead}. */
    boolean follows(Act lead) {
      if (lead.isIdle()) {
        return (this == END_OF_EVALUATION) == (lead == END_OF_EVALUATION);
      }
      return lead != READ
          && lead != WRITE
          && lead != CHECKPOINT
          && (lead != TRAIN || this != END_OF_EVALUATION);
    }
  }

  private static final int NO_UNIT = -1;

  private record Message(Act act, int unit) {}

  /** A lease of the engine that tells idle ranks when it ends. */
  final class Held implements AutoCloseable {
    private final Lease lease;
    private final int unit;

    private Held(Lease lease, int unit) {
      this.lease = lease;
      this.unit = unit;
    }

    Lease lease() {
      return lease;
    }

    @Override
    public void close() {
      if (gathers && someIdle) {
        exchange(new Message(Act.RELEASE, unit));
      }
      lease.close();
    }
  }

  private final Engine engine;
  private final List<Unit> units;
  private final Link link;

  /** Whether leases need peers. Where they do not, ranks may take different ones. */
  private final boolean gathers;

  private boolean inPass;
  private boolean someIdle;

  Lockstep(Engine engine, List<Unit> units, Link link, boolean gathers) {
    this.engine = engine;
    this.units = units;
    this.link = link;
    this.gathers = gathers;
  }

  Held lease(Act kind, int unit) {
    Message message = new Message(kind, unit);
    if (gathers && (someIdle || !inPass)) {
      exchange(message);
    }
    return new Held(take(message), unit);
  }

  private Lease take(Message message) {
    Unit unit = units.get(message.unit);
    return switch (message.act) {
      case BACKWARD -> engine.backward(unit);
      case GRADIENTS -> engine.hostLoop().gradients(unit);
      default -> engine.forward(unit);
    };
  }

  /** Makes sure that all ranks are about to read, or to write, this unit. */
  void meet(Act act, int unit) {
    exchange(new Message(act, unit));
  }

  void meetForCheckpoint() {
    meet(Act.CHECKPOINT, NO_UNIT);
  }

  void beginPass() {
    exchange(new Message(Act.TRAIN, NO_UNIT));
    inPass = true;
  }

  void endPass() {
    inPass = false;
    if (gathers && someIdle) {
      exchange(new Message(Act.END_OF_PASS, NO_UNIT));
    }
  }

  /**
   * Goes along with the other ranks until they have ended a training pass, or are as idle as this
   * one.
   *
   * @return whether a pass ended, so that this rank must end a micro-batch too
   */
  boolean follow(Act idle) {
    Deque<Held> held = new ArrayDeque<>();
    while (true) {
      Message lead = exchange(new Message(idle, NO_UNIT));
      switch (lead.act) {
        case FORWARD, BACKWARD, GRADIENTS -> held.push(new Held(take(lead), lead.unit));
        case RELEASE ->
            held.stream()
                .filter(each -> each.unit == lead.unit)
                .findFirst()
                .ifPresent(
                    each -> {
                      held.remove(each);
                      each.lease.close();
                    });
        default -> {
          if (lead.act == idle || lead.act == (gathers ? Act.END_OF_PASS : Act.TRAIN)) {
            return lead.act != idle;
          }
        }
      }
    }
  }

  /** Returns what the busiest rank does. */
  private Message exchange(Message mine) {
    List<Message> all =
        Arrays.stream(share(mine))
            .map(said -> new Message(Act.values()[(int) said[0]], (int) said[1]))
            .toList();
    Message lead = Collections.min(all, Comparator.comparing(Message::act));
    for (int rank = 0; rank < all.size(); rank++) {
      Message other = all.get(rank);
      if (other.act.isIdle() ? !other.act.follows(lead.act) : !other.equals(lead)) {
        throw new RunFailedException(
            "the ranks are out of step: rank "
                + all.indexOf(lead)
                + " "
                + describe(lead)
                + " while rank "
                + rank
                + " "
                + describe(other)
                + ". Every rank must make the same calls; give one that has no data an empty batch");
      }
    }
    someIdle = all.stream().anyMatch(message -> message.act.isIdle());
    return lead;
  }

  private double[][] share(Message mine) {
    try {
      return link.share("agreement on the next call", mine.act.ordinal(), mine.unit);
    } catch (RunFailedException alone) {
      throw new RunFailedException(
          "this rank " + describe(mine) + ", which needs all ranks, but " + alone.getMessage(),
          alone);
    }
  }

  private String describe(Message message) {
    return message.act.words + (message.unit == NO_UNIT ? "" : units.get(message.unit).name());
  }
}
