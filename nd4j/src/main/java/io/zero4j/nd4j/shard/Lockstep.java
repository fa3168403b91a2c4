package io.zero4j.nd4j.shard;

import io.zero4j.nd4j.deal.Order;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.Site;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.WeightSink;
import io.zero4j.sharding.store.Quantity;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Optional;

/**
 * Keeps ranks in step when some have no data. Before anything that needs its peers, a rank says
 * what it is about to do. A rank without data says that it is idle, hears what the others do, and
 * takes the same leases without computing. A read is served by all ranks, whatever they came to do.
 * Otherwise, ranks that do different things fail, with both named.
 *
 * <p>Within a training pass ranks speak only while one of them is idle, so even data costs at most
 * three small messages a batch.
 */
final class Lockstep {
  /** In place of a unit, a tensor or a moment. */
  static final int NONE = -1;

  /** Only a read names a tensor of its unit, and a moment unless it is of the weights. */
  private record Message(Act act, int unit, int tensor, int moment) {
    Message(Act act, int unit) {
      this(act, unit, NONE, NONE);
    }
  }

  private record Said(Message message, Order order) {
    static Said of(double[] numbers) {
      int[] n = Arrays.stream(numbers).mapToInt(number -> (int) number).toArray();
      return new Said(
          new Message(Act.values()[n[0]], n[1], n[2], n[3]), new Order(n[4], n[5], n[6]));
    }

    double[] numbers() {
      return new double[] {
        message.act.ordinal(),
        message.unit,
        message.tensor,
        message.moment,
        order.turn(),
        order.features(),
        order.labels()
      };
    }
  }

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

  private final Site site;
  private final Engine engine;
  private final List<Unit> units;
  private final Link link;

  /** Whether leases need peers. Where they do not, ranks may take different ones. */
  private final boolean gathers;

  private boolean inPass;
  private boolean someIdle;
  private boolean warnedOfSources;
  private long meetings;
  private boolean readAlone;

  Lockstep(Site site, Engine engine, List<Unit> units, Link link, boolean gathers) {
    this.site = site;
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

  /** Reads a tensor's exact weights, or a moment, as soon as the other ranks can serve that. */
  void read(int unit, int tensor, int moment, WeightSink sink) {
    Message message = new Message(Act.READ, unit, tensor, moment);
    exchange(message);
    read(message, sink);
  }

  private void read(Message message, WeightSink sink) {
    engine
        .state()
        .read(
            units.get(message.unit).parameters().get(message.tensor),
            message.moment == NONE ? Quantity.WEIGHTS : Quantity.moment(message.moment),
            sink);
  }

  /** Whether some rank only served the last read, and so has no copy of what was read. */
  boolean readAlone() {
    return gathers && readAlone;
  }

  /** How often all ranks have come to the same call. */
  long meetings() {
    return meetings;
  }

  /** Makes sure that all ranks are about to do this. */
  void meet(Act act, int unit) {
    exchange(new Message(act, unit));
  }

  void beginPass() {
    meet(Act.TRAIN, NONE);
    inPass = true;
  }

  void endPass() {
    inPass = false;
    if (gathers && someIdle) {
      meet(Act.END_OF_PASS, NONE);
    }
  }

  /**
   * Goes along with the other ranks until they have ended a training pass, or are as idle as this
   * one.
   *
   * @return whether a pass ended, so that this rank must end a micro-batch too
   * @throws BadInputException if another rank {@linkplain #refuse refuses} its batch
   */
  boolean follow(Act idle) {
    Act last = goAlong(idle);
    if (last == Act.REFUSED) {
      throw new BadInputException(firstReason(""));
    }
    return last != idle;
  }

  /** Makes every rank give up the coming batch. */
  void refuse(String reason) {
    goAlong(Act.REFUSED);
    firstReason(reason);
  }

  private String firstReason(String mine) {
    return site.share(mine).stream().filter(reason -> !reason.isEmpty()).findFirst().orElseThrow();
  }

  /** Returns the act that ended the wait. */
  private Act goAlong(Act idle) {
    Deque<Held> held = new ArrayDeque<>();
    Act endOfPass = gathers ? Act.END_OF_PASS : Act.TRAIN;
    while (true) {
      Message lead = exchange(new Message(idle, NONE));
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
          if (lead.act == idle || lead.act == endOfPass || lead.act == Act.REFUSED) {
            return lead.act;
          }
        }
      }
    }
  }

  /** Returns what the busiest rank does, once all reads before that are served. */
  private Message exchange(Message mine) {
    while (true) {
      List<Said> said = share(mine);
      List<Message> all = said.stream().map(Said::message).toList();
      Message lead = Collections.min(all, Comparator.comparing(Message::act));
      someIdle = all.stream().anyMatch(message -> message.act.isIdle());
      if (lead.act == Act.READ || (lead.act == Act.SAVE && lead.equals(all.getFirst()))) {
        if (lead.equals(mine)) {
          readAlone = !all.stream().allMatch(mine::equals);
          return lead;
        }
        if (lead.act == Act.READ) {
          read(lead, (_, _) -> {});
        }
      } else {
        requireInStep(all, lead);
        meetings++;
        if (lead.act == Act.TRAIN || lead.act.isIdle()) {
          compareSources(said);
        }
        return lead;
      }
    }
  }

  private void compareSources(List<Said> said) {
    if (!warnedOfSources && site.world().rank() == 0) {
      Optional<String> difference = Order.difference(said.stream().map(Said::order).toList());
      difference.ifPresent(Notices::warn);
      warnedOfSources = difference.isPresent();
    }
  }

  private void requireInStep(List<Message> all, Message lead) {
    for (int rank = 0; rank < all.size(); rank++) {
      Message other = all.get(rank);
      if (other.act.isIdle() ? !other.act.follows(lead.act) : !other.equals(lead)) {
        throw new RunFailedException(
            "the ranks are out of step: rank %d %s while rank %d %s."
                    .formatted(all.indexOf(lead), describe(lead), rank, describe(other))
                + " Every rank must make the same calls; give one that has no data an empty batch");
      }
    }
  }

  private List<Said> share(Message mine) {
    try {
      double[] numbers = new Said(mine, Order.latest()).numbers();
      return Arrays.stream(link.share("agreement on the next call", numbers))
          .map(Said::of)
          .toList();
    } catch (RunFailedException alone) {
      throw new RunFailedException(
          "rank %d %s, which needs all ranks (%s)"
              .formatted(site.world().rank(), describe(mine), alone.getMessage()),
          alone);
    }
  }

  private String describe(Message message) {
    return message.act.words() + (message.unit == NONE ? "" : units.get(message.unit).name());
  }
}
