package io.zero4j.nd4j.shard;

import static io.zero4j.nd4j.shard.AnnouncedCall.NONE;

import io.zero4j.engine.Rank;
import io.zero4j.nd4j.sampler.SourceCheck;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.Unit;
import io.zero4j.sharding.WeightSink;
import io.zero4j.sharding.store.Quantity;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.DoubleStream;

/**
 * Keeps ranks in step when some have no data. Before anything that needs its peers, a rank says
 * what it is about to do. A rank without data says that it is idle, hears what the others do, and
 * takes the same leases without computing. A read is served by all ranks, whatever they came to do,
 * and to whichever of their wrappers. Otherwise, ranks that do different things fail, with both
 * named.
 *
 * <p>Within a training pass ranks speak only while one of them is idle, so even data costs at most
 * three small messages a batch.
 */
final class Lockstep {
  /** The wrappers of one rank, by the order in which all ranks have made them. */
  private static final class Models {
    final Map<Integer, Lockstep> open = new HashMap<>();
    int made;
  }

  private static final ThreadLocal<Models> OF_THREAD = ThreadLocal.withInitial(Models::new);

  /** A lease of the engine that tells idle ranks when it ends. */
  final class Held implements Lease {
    private final Lease lease;
    private final int unit;

    private Held(Lease lease, int unit) {
      this.lease = lease;
      this.unit = unit;
    }

    @Override
    public Buffer weights(Parameter parameter) {
      return lease.weights(parameter);
    }

    @Override
    public Gradient gradient(Parameter parameter) {
      return lease.gradient(parameter);
    }

    private boolean isEndedBy(AnnouncedCall release) {
      return release.equals(announced(RankAction.RELEASE, unit));
    }

    @Override
    public void close() {
      if (someIdle && (inPass ? mirrorsPasses : gathers)) {
        meet(RankAction.RELEASE, unit);
      }
      lease.close();
    }
  }

  private final Models models = OF_THREAD.get();
  private final int model = models.made++;
  private final Rank rank;
  private final Engine engine;
  private final List<Unit> units;
  private final HostCollectives collectives;

  /** Whether leases need peers. Where they do not, ranks may take different ones. */
  private final boolean gathers;

  /** Whether an idle rank goes through a training pass lease by lease. */
  private boolean mirrorsPasses;

  private boolean inPass;
  private boolean someIdle;
  private boolean failed;
  private long meetings;
  private boolean readAlone;

  /** Whether whole weights that last have yet to be gathered, after a program's step. */
  private boolean stale;

  Lockstep(
      Rank rank, Engine engine, List<Unit> units, HostCollectives collectives, boolean gathers) {
    this.rank = rank;
    this.engine = engine;
    this.units = units;
    this.collectives = collectives;
    this.gathers = gathers;
    mirrorsPasses = gathers;
    models.open.put(model, this);
  }

  private AnnouncedCall announced(RankAction action, int unit) {
    return new AnnouncedCall(action, model, unit, NONE, NONE);
  }

  private Lockstep subjectOf(AnnouncedCall announced) {
    Lockstep subject = models.open.get(announced.model());
    if (subject == null) {
      throw new RunFailedException(
          rank + " has closed a model that another rank still uses: close it on all ranks alike");
    }
    return subject;
  }

  Held lease(RankAction kind, int unit) {
    refresh();
    if (inPass ? mirrorsPasses && someIdle : gathers) {
      meet(kind, unit);
    }
    return take(kind, unit);
  }

  /** Hears that a program's step has left its gathers to the next. All ranks call this together. */
  void leaveStale() {
    stale = !gathers && rank.count() > 1;
  }

  /** Makes leases need no peer again, as soon as the other ranks can serve that. */
  void refresh() {
    if (stale) {
      exchange(new AnnouncedCall(RankAction.READ, model, NONE, NONE, NONE));
      gatherIfStale();
    }
  }

  private void gatherIfStale() {
    if (stale) {
      stale = false;
      units.forEach(unit -> engine.forward(unit).close());
    }
  }

  private Held take(RankAction kind, int unit) {
    Lease lease =
        switch (kind) {
          case BACKWARD -> engine.backward(units.get(unit));
          case GRADIENTS -> engine.hostLoop().gradients(units.get(unit));
          default -> engine.forward(units.get(unit));
        };
    return new Held(lease, unit);
  }

  /** Lets passes use {@link #sum}, which an idle rank must meet between the same reductions. */
  void allowSums() {
    mirrorsPasses = true;
  }

  /** Sums over all ranks, within a training pass. An idle rank adds zeros. */
  double[] sum(int unit, double[] mine) {
    if (someIdle) {
      exchange(new AnnouncedCall(RankAction.STATISTICS, model, unit, mine.length, NONE));
    }
    return sumStatistics(mine);
  }

  private double[] sumStatistics(double[] mine) {
    return collectives.sum("statistics of the batch", mine);
  }

  /** Reads a tensor's exact weights, or a moment, as soon as the other ranks can serve that. */
  void read(int unit, int tensor, int moment, WeightSink sink) {
    AnnouncedCall announced = new AnnouncedCall(RankAction.READ, model, unit, tensor, moment);
    exchange(announced);
    read(announced, sink);
  }

  private void read(AnnouncedCall announced, WeightSink sink) {
    if (announced.unit() == NONE) {
      gatherIfStale();
      return;
    }
    engine
        .state()
        .read(
            units.get(announced.unit()).parameters().get(announced.item()),
            announced.moment() == NONE ? Quantity.WEIGHTS : Quantity.moment(announced.moment()),
            sink);
  }

  /** Whether some rank only served the last read, and so has no copy of what was read. */
  boolean readAlone() {
    return readAlone;
  }

  /** How often all ranks have come to the same call. */
  long meetings() {
    return meetings;
  }

  /** Makes sure that all ranks are about to do this. */
  void meet(RankAction action, int unit) {
    exchange(announced(action, unit));
  }

  void beginPass() {
    meet(RankAction.TRAIN, NONE);
    inPass = true;
  }

  void endPass() {
    inPass = false;
    if (mirrorsPasses && someIdle) {
      meet(RankAction.END_OF_PASS, NONE);
    }
  }

  /**
   * Goes along with the other ranks until they have ended a training pass, or are as idle as this
   * one.
   *
   * @return what ended the wait: {@code idle}, unless this rank must take part in a micro-batch
   * @throws BadInputException if another rank {@linkplain #refuse refuses} its batch
   */
  RankAction follow(RankAction idle) {
    RankAction last = goAlong(idle);
    if (last == RankAction.REFUSED) {
      throw new BadInputException(firstReason(""));
    }
    return last;
  }

  /** Makes every rank give up the coming batch. */
  void refuse(String reason) {
    goAlong(RankAction.REFUSED);
    firstReason(reason);
  }

  private String firstReason(String mine) {
    return rank.location().share(mine).stream()
        .filter(reason -> !reason.isEmpty())
        .findFirst()
        .orElseThrow();
  }

  /**
   * Serves the other ranks' reads and evaluations until they close this model too.
   *
   * @throws RunFailedException at once if they go on training, or this rank has left them halfway
   */
  void awaitClosing() {
    if (failed || (inPass && rank.count() > 1)) {
      throw new RunFailedException(rank + " has left the other ranks in the middle of a call");
    }
    goAlong(RankAction.CLOSE);
  }

  /** Serves no more. */
  void close() {
    models.open.remove(model);
  }

  /** Returns the act that ended the wait. */
  private RankAction goAlong(RankAction idle) {
    List<Held> held = new ArrayList<>();
    RankAction endOfPass = mirrorsPasses ? RankAction.END_OF_PASS : RankAction.TRAIN;
    while (true) {
      AnnouncedCall lead = exchange(announced(idle, NONE));
      switch (lead.action()) {
        case FORWARD, BACKWARD, GRADIENTS ->
            held.addFirst(subjectOf(lead).take(lead.action(), lead.unit()));
        case STATISTICS -> sumStatistics(new double[lead.item()]);
        case RELEASE ->
            held.stream()
                .filter(each -> each.isEndedBy(lead))
                .findFirst()
                .ifPresent(
                    each -> {
                      held.remove(each);
                      each.lease.close();
                    });
        default -> {
          if (lead.action() == idle
              || lead.action() == endOfPass
              || lead.action() == RankAction.PROGRAM
              || lead.action() == RankAction.REFUSED) {
            return lead.action();
          }
        }
      }
    }
  }

  private AnnouncedCall exchange(AnnouncedCall mine) {
    try {
      return agree(mine);
    } catch (RunFailedException failure) {
      failed = true;
      throw failure;
    }
  }

  /** Returns what the busiest rank does, once all reads before that are served. */
  private AnnouncedCall agree(AnnouncedCall mine) {
    while (true) {
      List<double[]> said = share(mine);
      List<AnnouncedCall> all = said.stream().map(AnnouncedCall::of).toList();
      AnnouncedCall lead = Collections.min(all, Comparator.comparing(AnnouncedCall::action));
      someIdle = all.stream().anyMatch(announced -> announced.action().isIdle());
      if (lead.action() == RankAction.READ
          || (lead.action() == RankAction.SAVE && lead.equals(all.getFirst()))) {
        if (lead.equals(mine)) {
          readAlone = !all.stream().allMatch(mine::equals);
          return lead;
        }
        if (lead.action() == RankAction.READ) {
          subjectOf(lead).read(lead, (_, _) -> {});
        }
      } else if (all.stream().allMatch(announced -> announced.suits(lead))) {
        meetings++;
        if (lead.action() == RankAction.TRAIN) {
          subjectOf(lead).gatherIfStale();
        }
        if (lead.action() == RankAction.TRAIN
            || lead.action() == RankAction.PROGRAM
            || (lead.action().isIdle() && lead.action() != RankAction.REFUSED)) {
          SourceCheck.of(rank)
              .compare(
                  said.stream()
                      .map(n -> Arrays.copyOfRange(n, AnnouncedCall.NUMBERS, n.length))
                      .toList());
        }
        return lead;
      } else if (mine.action() == RankAction.CLOSE
          || all.stream().noneMatch(i -> i.action() == RankAction.CLOSE)) {
        throw outOfStep(all, lead);
      }
      // A rank that closes early has usually failed. The next message then fails with its cause.
    }
  }

  private RunFailedException outOfStep(List<AnnouncedCall> all, AnnouncedCall lead) {
    AnnouncedCall other =
        all.stream().filter(announced -> !announced.suits(lead)).findFirst().orElseThrow();
    return new RunFailedException(
        "the ranks are out of step: rank %d %s while rank %d %s%s."
                .formatted(
                    all.indexOf(lead),
                    describe(lead),
                    all.indexOf(other),
                    describe(other),
                    other.model() == lead.model() ? "" : " (in another model)")
            + " Every rank must make the same calls; give one that has no data an empty batch");
  }

  private List<double[]> share(AnnouncedCall mine) {
    double[] numbers =
        DoubleStream.concat(
                Arrays.stream(mine.numbers()), Arrays.stream(SourceCheck.of(rank).numbers()))
            .toArray();
    try {
      return List.of(collectives.announce(numbers));
    } catch (RunFailedException alone) {
      throw new RunFailedException(
          "rank %d %s, which needs all ranks (%s)"
              .formatted(rank.index(), describe(mine), alone.getMessage()),
          alone);
    }
  }

  private String describe(AnnouncedCall announced) {
    return announced.action().words()
        + (announced.unit() == NONE ? "" : subjectOf(announced).units.get(announced.unit()).name());
  }
}
