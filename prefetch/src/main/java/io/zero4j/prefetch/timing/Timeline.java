package io.zero4j.prefetch.timing;

import io.zero4j.prefetch.PrefetchSettings;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Op;
import io.zero4j.sharding.schedule.Schedule;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Slips stamps between a schedule's commands, and reads them back as they come, without waiting.
 * With one rank and nothing asked for, it adds none.
 */
public final class Timeline {
  private static final Logger LOG = LoggerFactory.getLogger(Timeline.class);
  private static final int STAMPS_PER_BUCKET = 48;
  private static final int TRACED_STAMPS_PER_BUCKET = 512;

  /** A step that has filled all rings this many times is no step, and its timings are dropped. */
  private static final int MOST_FILLINGS = 16;

  private record Expected(TimestampKind kind, long step) {}

  /** The stamps of one stream, which come in the order of issue. */
  private static final class Ring {
    final Stream stream;
    final Timestamp stamp;
    final Deque<Expected> expected = new ArrayDeque<>();
    long taken;

    Ring(Stream stream, Timestamp stamp) {
      this.stream = stream;
      this.stamp = stamp;
    }
  }

  /** A graph's commands, with the stamps that each replay makes. */
  public static final class Stamped {
    private final List<Command> commands = new ArrayList<>();
    private final Map<Ring, List<TimestampKind>> kinds = new HashMap<>();

    private Stamped() {}

    public List<Command> commands() {
      return commands;
    }
  }

  private final List<Stream> streams;
  private final boolean traces;
  private final boolean enabled;
  private final long capacity;
  private final Map<Stream, Ring> eagerRings = new HashMap<>();

  /** A graph's branches are not ordered against the streams that they were captured from. */
  private final Map<Stream, Ring> graphRings = new HashMap<>();

  private final List<Ring> rings = new ArrayList<>();
  private final NavigableMap<Long, List<TimestampKind.Timed>> unfinishedSteps = new TreeMap<>();
  private final Timings timings;
  private final Stamper eager;
  private long step = 1;

  /**
   * Reserves room for the stamps.
   *
   * @param streams the compute stream first
   * @param bucketsPerStep the buckets times the micro-batches
   */
  public Timeline(
      RankLocation location,
      List<Stream> streams,
      MemoryArena arena,
      PrefetchSettings settings,
      long bucketsPerStep) {
    this.streams = streams;
    traces = settings.trace();
    boolean wanted = traces || settings.breakdown() || location.world().size() > 1;
    enabled = wanted && location.device().kind() != Device.Kind.DRY_RUN;
    capacity =
        Math.clamp(
            bucketsPerStep * (traces ? TRACED_STAMPS_PER_BUCKET : STAMPS_PER_BUCKET),
            1 << 10,
            1 << 20);
    for (Stream stream : wanted ? streams : List.<Stream>of()) {
      for (Map<Stream, Ring> kind : List.of(eagerRings, graphRings)) {
        rings.add(
            new Ring(
                stream,
                new Timestamp(
                    arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.INT64, capacity),
                    arena.reserve(Category.BUFFERS, DataType.INT64, 1))));
        kind.put(stream, rings.getLast());
      }
    }
    timings = new Timings(location.world().rank(), settings);
    eager =
        new Stamper(
            Command::issue,
            (stream, kind) -> {
              Ring ring = Objects.requireNonNull(eagerRings.get(stream));
              expect(ring, List.of(kind));
              stream.launch(ring.stamp);
            });
  }

  /** The command that tells the timeline of a phase, if it is listening. */
  public Optional<Command> marker(Schedule.Phase phase) {
    return enabled
        ? Optional.of(new Command.Run(streams.getFirst(), new TimestampKind.Entered(phase)))
        : Optional.empty();
  }

  /** Issues a command now, between its stamps. */
  public void issue(Command command) {
    eager.pass(command);
  }

  /** Adds stamps to the commands of a graph. */
  public Stamped stamp(List<Command> commands) {
    Stamped stamped = new Stamped();
    Stamper stamper =
        new Stamper(
            stamped.commands::add,
            (stream, kind) -> {
              Ring ring = Objects.requireNonNull(graphRings.get(stream));
              stamped.kinds.computeIfAbsent(ring, _ -> new ArrayList<>()).add(kind);
              stamped.commands.add(new Command.Run(stream, ring.stamp));
            });
    commands.forEach(stamper::pass);
    stamper.setBusy(false);
    if (stamped.kinds.values().stream().anyMatch(kinds -> kinds.size() > capacity)) {
      LOG.warn(
          "A micro-batch has too many ops to time, so replayed steps are missing from the timings");
      stamped.commands.removeIf(
          command -> command instanceof Command.Run run && run.op() instanceof Timestamp);
      stamped.kinds.clear();
    }
    return stamped;
  }

  /** Hears that a graph is about to be launched. */
  public void expect(Stamped stamped) {
    eager.busy = false;
    stamped.kinds.forEach(this::expect);
  }

  private void expect(Ring ring, List<TimestampKind> kinds) {
    if (ring.expected.size() + kinds.size() > capacity) {
      streams.forEach(Stream::synchronize);
      collect();
    }
    kinds.forEach(kind -> ring.expected.addLast(new Expected(kind, step)));
  }

  public void stepIssued() {
    step++;
    collect();
  }

  /** Takes the stamps that have come, and hands on each step that has all of its own. */
  private void collect() {
    long firstUnfinished = step;
    for (Ring ring : rings) {
      while (!ring.expected.isEmpty()) {
        long nanos = ring.stamp.take(ring.taken);
        if (nanos == 0) {
          firstUnfinished = Math.min(firstUnfinished, ring.expected.getFirst().step());
          break;
        }
        ring.taken++;
        Expected come = ring.expected.removeFirst();
        unfinishedSteps
            .computeIfAbsent(come.step(), _ -> new ArrayList<>())
            .add(new TimestampKind.Timed(ring.stream.name(), come.kind(), nanos));
      }
    }
    // Forward leases alone, as in a long evaluation, end no step that would take their moments.
    unfinishedSteps
        .values()
        .removeIf(stamps -> stamps.size() > MOST_FILLINGS * capacity * rings.size());
    Map<Long, List<TimestampKind.Timed>> finished = unfinishedSteps.headMap(firstUnfinished);
    finished.forEach((number, stamps) -> StepTimes.of(number, stamps).ifPresent(timings::add));
    finished.clear();
  }

  /** The figures of the steps that have ended: JSON values by name. */
  public Map<String, Object> report() {
    collect();
    return timings.report();
  }

  /** The latest steps, as events in Chrome's trace format. */
  public List<String> traceEvents() {
    collect();
    return timings.traceEvents();
  }

  /** Logs what {@code comms_logger} and {@code wall_clock_breakdown} ask for. */
  public void logTotals() {
    collect();
    timings.log();
  }

  /** Decides where stamps go in one sequence of commands. */
  private final class Stamper {
    private final Consumer<Command> out;
    private final BiConsumer<Stream, TimestampKind> stamp;
    private boolean busy;

    Stamper(Consumer<Command> out, BiConsumer<Stream, TimestampKind> stamp) {
      this.out = out;
      this.stamp = stamp;
    }

    void pass(Command command) {
      Stream stream = command.stream();
      Op op = command instanceof Command.Run run ? run.op() : null;
      if (!enabled || command instanceof Command.Signal) {
        out.accept(command);
      } else if (op instanceof TimestampKind.Entered entered) {
        stamp.accept(stream, entered);
        setBusy(busy && entered.phase() != Schedule.Phase.STEP);
      } else {
        if (stream.equals(streams.getFirst())) {
          setBusy(op != null && !(op instanceof Collective));
        }
        if (op != null && (traces || op instanceof Collective)) {
          stamp.accept(stream, new TimestampKind.Begin(op));
          out.accept(command);
          stamp.accept(stream, new TimestampKind.End());
        } else {
          out.accept(command);
        }
      }
    }

    void setBusy(boolean working) {
      if (busy != working) {
        busy = working;
        stamp.accept(streams.getFirst(), new TimestampKind.Busy(working));
      }
    }
  }
}
