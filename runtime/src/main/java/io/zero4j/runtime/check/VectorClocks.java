package io.zero4j.runtime.check;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.AccessHistory;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Happens-before among streams and the host, as vector clocks. */
final class VectorClocks {
  /** One stream, or the host, with the last op of each stream that is known to precede its next. */
  static final class Clock {
    private long[] ticks = {};

    void learn(Clock other) {
      makeRoom(other.ticks.length);
      for (int stream = 0; stream < other.ticks.length; stream++) {
        ticks[stream] = Math.max(ticks[stream], other.ticks[stream]);
      }
    }

    private long tick(int stream) {
      makeRoom(stream + 1);
      return ++ticks[stream];
    }

    private void makeRoom(int streams) {
      if (ticks.length < streams) {
        ticks = Arrays.copyOf(ticks, streams);
      }
    }

    Clock copy() {
      Clock copy = new Clock();
      copy.learn(this);
      return copy;
    }

    long of(int stream) {
      return stream < ticks.length ? ticks[stream] : 0;
    }
  }

  /** A sequence of ops. */
  record Timeline(int id, Clock clock) {}

  private final List<String> names = new ArrayList<>();
  private final AccessHistory history = new AccessHistory();
  private final Clock host = new Clock();

  Timeline newTimeline(String name) {
    names.add(name);
    return new Timeline(names.size() - 1, new Clock());
  }

  Clock host() {
    return host;
  }

  /** What an event recorded now stands for. */
  Clock snapshot(Timeline timeline) {
    timeline.clock().learn(host);
    return timeline.clock().copy();
  }

  /**
   * Adds an op, and throws if it touches memory that an op not known to precede it also touches.
   */
  void run(Timeline timeline, Op op) {
    Clock clock = timeline.clock();
    clock.learn(host);
    history.conflicts(
        op,
        earlier -> {
          if (clock.of(earlier.stream()) < earlier.tick()) {
            throw new RunFailedException(
                "race: nothing orders "
                    + op.name()
                    + " on "
                    + names.get(timeline.id())
                    + " after "
                    + earlier.op()
                    + " on "
                    + names.get(earlier.stream()));
          }
        });
    history.add(op, new AccessHistory.Use(timeline.id(), clock.tick(timeline.id()), op.name()));
  }
}
