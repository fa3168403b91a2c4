package io.zero4j.prefetch;

import io.zero4j.prefetch.timing.Timeline;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lookahead;
import io.zero4j.sharding.schedule.Schedule;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Runs gathers, reductions and copies on streams of their own, behind compute, and replays whole
 * steps as graphs. The two lanes that communicate are urgent, so that a collective starts as soon
 * as an SM is free, and each has its own communicator, since NCCL runs one communicator's
 * collectives in turn.
 *
 * <p>A lone rank that offloads nothing has no transfer to hurry. There compute is the urgent lane,
 * and updates, norms and the ops launched aside fill the SMs that it leaves idle.
 */
public final class StreamSchedule implements Schedule {
  private static final String USERS_BUDGET = "NCCL_MAX_CTAS";

  private final RankLocation location;
  private final MemoryArena arena;
  private final Closer resources = new Closer();
  private final List<Stream> streams = new ArrayList<>();
  private final Map<Lane, Integer> streamOfLane = new EnumMap<>(Lane.class);
  private final Map<Lane, LaneCommunicator> communicators = new EnumMap<>(Lane.class);
  private final ShardingSettings sharding;
  private final PrefetchSettings settings;
  private final int depth;
  private final List<String> notes;
  private final Timeline timeline;
  private final GraphReplay graphReplay;
  private final @Nullable BudgetTrials trials;

  private SmBudget.Fixed budget;
  private @Nullable Phase phase;
  private boolean registered;

  /**
   * Makes the streams and communicators. All ranks call this together.
   *
   * @param storeLanes further lanes, each of which gets a stream
   * @throws BadInputException if the budget is more than the card has
   */
  public StreamSchedule(
      RankLocation location,
      Layout layout,
      MemoryArena arena,
      ShardingSettings sharding,
      PrefetchSettings settings,
      Set<Lane> storeLanes) {
    this.location = location;
    this.arena = arena;
    budget =
        settings.smBudget() instanceof SmBudget.Fixed fixed
            ? checked(fixed, location.device())
            : SmBudget.UNLIMITED;
    this.sharding = sharding;
    this.settings = settings;
    depth = NextUsePredictor.depth(settings, sharding, layout);
    notes = NextUsePredictor.notes(depth, sharding, layout);
    boolean hasPeers = location.world().size() > 1;
    FeatureChecks.requireAskedAreRight(location);
    boolean fillsGaps = settings.overlap() && !hasPeers && storeLanes.isEmpty();
    openStream(Lane.COMPUTE, fillsGaps);
    if (fillsGaps) {
      openStream(Lane.ASIDE, false);
    }
    if (depth > 0 || settings.overlap()) {
      openStream(Lane.GATHER, !fillsGaps);
    }
    if (settings.overlap()) {
      openStream(Lane.REDUCE, !fillsGaps);
      if (layout.shardsInNode(location) > 1 && layout.shardsInNode(location) < layout.shards()) {
        openStream(Lane.REDUCE_IN_NODE, true);
      }
    }
    if (hasPeers) {
      // Never the world's own, which another engine of this rank may be using at the same time.
      LaneCommunicator gather = LaneCommunicator.of(location.world(), budget.gather());
      boolean oneIsEnough = streams.size() == 1 && budget.gather() == budget.reduce();
      communicators.put(Lane.GATHER, gather);
      communicators.put(
          Lane.REDUCE,
          oneIsEnough ? gather : LaneCommunicator.of(location.world(), budget.reduce()));
    }
    openStream(Lane.COPY_IN, false);
    storeLanes.forEach(lane -> openStream(lane, false));
    timeline =
        new Timeline(
            location,
            streams,
            arena,
            settings,
            (long) layout.buckets().size() * sharding.accumulation());
    graphReplay = new GraphReplay(location, streams, timeline, settings.graphs());
    boolean tries =
        hasPeers
            && settings.smBudget() instanceof SmBudget.Auto
            && System.getenv(USERS_BUDGET) == null;
    trials = tries ? new BudgetTrials(location, graphReplay::synchronize, this::changeTo) : null;
    // Closed in reverse: streams end, then their graphs go, and only then may the communicators.
    communicators.values().forEach(communicator -> resources.add(communicator::close));
    resources.add(graphReplay::close);
    resources.add(timeline::logTotals);
    streams.forEach(stream -> resources.add(stream::close));
  }

  private static SmBudget.Fixed checked(SmBudget.Fixed budget, Device device) {
    int asked = Math.max(budget.gather(), budget.reduce());
    int available = device.multiprocessors().orElse(asked);
    if (asked > available) {
      throw new BadInputException(
          "runtime.sm_budget is "
              + asked
              + ", but "
              + device.description()
              + " has "
              + available
              + " SMs: choose from 1 to "
              + available
              + ", or \"auto\"");
    }
    return budget;
  }

  private void openStream(Lane lane, boolean urgent) {
    streamOfLane.put(lane, streams.size());
    streams.add(location.device().newStream(lane.toString(), urgent));
  }

  private void changeTo(NcclSetting setting) {
    graphReplay.forget();
    budget = new SmBudget.Fixed(setting.budget(), setting.budget());
    communicators.values().stream()
        .distinct()
        .forEach(communicator -> communicator.changeTo(setting));
  }

  @Override
  public Communicator communicator(Lane lane) {
    Communicator own = communicators.get(lane);
    return own == null ? location.world() : own;
  }

  @Override
  public Lookahead lookahead(Layout layout) {
    return new NextUsePredictor(NextUsePredictor.depth(settings, sharding, layout));
  }

  @Override
  public void start() {
    arena
        .whole(Placement.COLLECTIVE)
        .ifPresent(
            memory ->
                communicators
                    .values()
                    .forEach(communicator -> registered = communicator.register(memory)));
  }

  @Override
  public void issue(Lane lane, Op op) {
    graphReplay.issue(streamOfLane.getOrDefault(lane, StreamOrdering.COMPUTE), op);
  }

  @Override
  public void awaitOnHost(Buffer buffer) {
    graphReplay.awaitOnHost(buffer);
  }

  @Override
  public void run(Object program, Part part, Runnable body) {
    phase = null;
    location.device().annotate("micro-batch");
    graphReplay.run(program, part, body);
  }

  @Override
  public void enter(Phase next) {
    if (next != phase) {
      phase = next;
      location.device().annotate(next.name().toLowerCase(Locale.ROOT));
      graphReplay.enter(next);
    }
  }

  @Override
  public void stepIssued() {
    location.device().annotate(null);
    timeline.stepIssued();
    if (trials != null) {
      trials.stepIssued();
    }
  }

  @Override
  public Stream computeStream() {
    return streams.get(StreamOrdering.COMPUTE);
  }

  @Override
  public void synchronize() {
    graphReplay.synchronize();
  }

  @Override
  public List<String> notes() {
    return notes;
  }

  @Override
  public Map<String, Object> report() {
    Map<String, Object> report = new LinkedHashMap<>();
    report.put("replayed", graphReplay.replayed());
    report.put("prefetch_depth", depth);
    report.putAll(timeline.report());
    Map<String, String> library = communicator(Lane.GATHER).settings();
    if (!library.isEmpty()) {
      report.put("nccl", library);
      report.put("registered_buffers", registered);
    }
    if (location.world().size() > 1) {
      report.put(
          "sm_budget",
          new TreeMap<>(
              Map.of("gather", inForce(budget.gather()), "reduce", inForce(budget.reduce()))));
    }
    if (trials != null) {
      report.put("sm_budget_trials", trials.report());
    }
    return report;
  }

  /** NCCL lets its variable replace the budget of every communicator. */
  private static Object inForce(int asked) {
    String users = System.getenv(USERS_BUDGET);
    return users == null || users.equals(Integer.toString(asked))
        ? BudgetTrials.name(asked)
        : users + ", from " + USERS_BUDGET;
  }

  @Override
  public List<String> traceEvents() {
    return timeline.traceEvents();
  }

  @Override
  public Optional<String> describeGraph() {
    return graphReplay.describe();
  }

  @Override
  public void close() {
    resources.close();
  }
}
