package io.zero4j.prefetch;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.op.AccessHistory;
import io.zero4j.runtime.op.Copy;
import io.zero4j.runtime.op.Op;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Puts ops on streams, with the events that make them behave as if they ran in the order of issue.
 * No wait is placed by hand: each follows from two ops that touch the same memory, and none is
 * placed that earlier ones imply.
 */
final class StreamOrdering implements AutoCloseable {
  /** The number of the compute stream. */
  static final int COMPUTE = 0;

  /** A wait for an op further back than this many events waits for a later one instead. */
  private static final int EVENTS_PER_STREAM = 32;

  /** A recorded event, and for each stream the last op that is done when it is. */
  @SuppressWarnings("ArrayRecordComponent") // Marks are compared by identity of their event.
  private record Mark(int stream, long[] done, Event event) {}

  private static final class Track {
    final Stream stream;

    /** For each stream, the last op that is known to precede this one's next. */
    final long[] done;

    final Deque<Mark> marks = new ArrayDeque<>();

    Track(Stream stream, int streams) {
      this.stream = stream;
      this.done = new long[streams];
    }
  }

  private final Device device;
  private final Consumer<Command> out;
  private final List<Track> tracks;
  private final AccessHistory history = new AccessHistory();

  /** For each stream, the last op that the host has seen done. */
  private final long[] doneOnHost;

  /** The start of a graph, from which its other streams must fork. */
  private final @Nullable Mark start;

  /** Orders ops that run at once or, if {@code forGraph}, that make up one graph. */
  StreamOrdering(Device device, List<Stream> streams, boolean forGraph, Consumer<Command> out) {
    this.device = device;
    this.out = out;
    this.tracks = streams.stream().map(stream -> new Track(stream, streams.size())).toList();
    this.doneOnHost = new long[streams.size()];
    if (forGraph) {
      start = new Mark(COMPUTE, new long[streams.size()], device.newEvent());
      out.accept(new Command.Signal(streams.get(COMPUTE), start.event()));
    } else {
      start = null;
    }
  }

  void issue(int stream, Op op) {
    issue(stream, op, () -> out.accept(new Command.Run(tracks.get(stream).stream, op)));
  }

  /** Orders {@code launch}, which queues work that touches what {@code op} declares. */
  void issue(int stream, Op op, Runnable launch) {
    Track track = tracks.get(stream);
    long[] needed = new long[tracks.size()];
    history.conflicts(op, use -> needed[use.stream()] = Math.max(needed[use.stream()], use.tick()));
    boolean waited = await(track, needed);
    if (start != null && stream != COMPUTE && track.done[stream] == 0 && !waited) {
      out.accept(new Command.Await(track.stream, start.event()));
    }
    launch.run();
    history.add(op, new AccessHistory.Use(stream, ++track.done[stream], op.name()));
    // Side streams run ahead, so by the time that someone needs this op, later ones are queued
    // behind
    // it. Compute is waited for at its tail, and has too many ops to follow each with an event.
    if (stream != COMPUTE || op instanceof Copy) {
      mark(stream);
    }
  }

  /** Makes the compute stream wait for all others, as the end of a graph must. */
  void join() {
    await(tracks.get(COMPUTE), tails());
  }

  /** Blocks the host until the ops that touch {@code buffer} are done. */
  void awaitOnHost(Buffer buffer) {
    long[] needed = new long[tracks.size()];
    history.conflicts(
        buffer, true, use -> needed[use.stream()] = Math.max(needed[use.stream()], use.tick()));
    awaitOnHost(needed);
  }

  /** Blocks the host until all ops are done. */
  void synchronize() {
    tracks.forEach(track -> track.stream.synchronize());
    learnOnHost(tails());
  }

  private void awaitOnHost(long[] needed) {
    for (Mark mark : marksFor(needed, doneOnHost)) {
      mark.event().synchronize();
      learnOnHost(mark.done());
    }
  }

  /** What the host has seen done precedes everything that it issues from now on. */
  private void learnOnHost(long[] done) {
    learn(doneOnHost, done);
    tracks.forEach(track -> learn(track.done, done));
  }

  private long[] tails() {
    return IntStream.range(0, tracks.size())
        .mapToLong(stream -> tracks.get(stream).done[stream])
        .toArray();
  }

  private boolean await(Track track, long[] needed) {
    List<Mark> marks = marksFor(needed, track.done);
    for (Mark mark : marks) {
      out.accept(new Command.Await(track.stream, mark.event()));
      learn(track.done, mark.done());
    }
    return !marks.isEmpty();
  }

  /** The fewest events that cover the needed ops which are not {@code known} to be done. */
  private List<Mark> marksFor(long[] needed, long[] known) {
    List<Mark> marks = new ArrayList<>();
    for (int stream = 0; stream < needed.length; stream++) {
      if (needed[stream] > known[stream]) {
        marks.add(earliestMark(stream, needed[stream]));
      }
    }
    for (Mark mark : List.copyOf(marks)) {
      if (marks.stream()
          .anyMatch(
              other ->
                  other.stream() != mark.stream()
                      && other.done()[mark.stream()] >= needed[mark.stream()])) {
        marks.remove(mark);
      }
    }
    return marks;
  }

  private Mark earliestMark(int stream, long tick) {
    for (Mark mark : tracks.get(stream).marks) {
      if (mark.done()[stream] >= tick) {
        return mark;
      }
    }
    return mark(stream);
  }

  private Mark mark(int stream) {
    Track track = tracks.get(stream);
    Event event =
        track.marks.size() < EVENTS_PER_STREAM
            ? device.newEvent()
            : track.marks.removeFirst().event();
    track.marks.addLast(new Mark(stream, track.done.clone(), event));
    out.accept(new Command.Signal(track.stream, event));
    return track.marks.getLast();
  }

  private static void learn(long[] known, long[] more) {
    Arrays.setAll(known, stream -> Math.max(known[stream], more[stream]));
  }

  @Override
  public void close() {
    tracks.forEach(track -> track.marks.forEach(mark -> mark.event().close()));
    if (start != null) {
      start.event().close();
    }
  }
}
