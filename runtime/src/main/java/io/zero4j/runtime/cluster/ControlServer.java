package io.zero4j.runtime.cluster;

import io.zero4j.runtime.cluster.ControlSocket.Kind;
import io.zero4j.runtime.cluster.ControlSocket.Message;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.TimeUnit;
import java.util.function.IntPredicate;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * The other end of every rank's {@link ControlClient}, in rank 0's process. It passes texts round,
 * and is the one place that decides what the job's first failure was: the first rank to complain is
 * often only a victim, so it calls the roll before it says.
 */
final class ControlServer implements AutoCloseable {
  /** How long a living process may take to answer. */
  static final Duration ROLL_CALL = Duration.ofSeconds(3);

  private final int size;
  private final NavigableMap<Integer, ControlSocket> connections = new TreeMap<>();
  private final Map<Integer, String> shared = new TreeMap<>();
  private final Map<Integer, String> answers = new TreeMap<>();
  private final Map<Integer, Long> pledges = new HashMap<>();
  private final Set<Integer> leaving = new HashSet<>();
  private final List<Integer> dead = new ArrayList<>();
  private boolean stopping;
  private boolean inquiring;
  private boolean ended;
  private @Nullable Message diagnosis;

  ControlServer(int size) {
    this.size = size;
  }

  synchronized void add(int rank, ControlSocket connection) {
    connections.put(rank, connection);
    if (diagnosis != null) {
      connection.send(diagnosis.kind(), diagnosis.text());
    }
    Thread.ofVirtual().name("zero4j-hub-" + rank).start(() -> listen(rank, connection));
  }

  private void listen(int rank, ControlSocket connection) {
    try {
      while (true) {
        hear(rank, connection.receive());
      }
    } catch (IOException | NumberFormatException e) {
      lost(rank);
    }
  }

  private synchronized void hear(int rank, Message message) {
    switch (message.kind()) {
      case SHARE -> {
        shared.put(rank, message.text());
        if (shared.size() == size) {
          tellAll(Kind.SHARE, List.copyOf(shared.values()));
          shared.clear();
        }
      }
      case FAILED, REFUSED, TIMED_OUT -> inquire(message);
      case ROLL_CALL -> {
        answers.put(rank, message.text());
        notifyAll();
      }
      case STOP -> {
        if (!stopping) {
          stopping = true;
          tellAll(Kind.PLEDGE, List.of(""));
        }
      }
      case PLEDGE, LAST_STEP -> {
        pledges.putIfAbsent(rank, Long.valueOf(message.text()));
        if (pledges.size() == size) {
          tellAll(Kind.LAST_STEP, List.of("" + Collections.max(pledges.values())));
        }
      }
      case LEAVING, END -> {
        leaving.add(rank);
        if (leaving.size() == size && !inquiring) {
          ended = true;
          tellAll(Kind.END, List.of(""));
        } else if (leaving.size() == 1) {
          tellAll(Kind.LEAVING, List.of("" + rank));
        }
      }
    }
  }

  private synchronized void lost(int rank) {
    dead.add(rank);
    notifyAll();
    inquire(new Message(Kind.FAILED, ""));
  }

  private void inquire(Message complaint) {
    if (!inquiring && !ended) {
      inquiring = true;
      tellAll(Kind.ROLL_CALL, List.of(""));
      Thread.ofVirtual().start(() -> conclude(complaint));
    }
  }

  private synchronized void conclude(Message complaint) {
    long deadline = System.nanoTime() + ROLL_CALL.toNanos();
    try {
      while (dead.isEmpty()
          && answers.size() < connections.size()
          && deadline - System.nanoTime() > 0) {
        TimeUnit.NANOSECONDS.timedWait(this, deadline - System.nanoTime());
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    if (!dead.isEmpty()) {
      diagnosis = new Message(Kind.FAILED, death(dead.getFirst()));
    } else if (complaint.kind() == Kind.TIMED_OUT) {
      diagnosis = new Message(Kind.FAILED, culprits() + ", and " + complaint.text());
    } else {
      diagnosis = complaint;
    }
    tellAll(diagnosis.kind(), List.of(diagnosis.text()));
  }

  static String death(int rank) {
    return "rank "
        + rank
        + " died: its process was killed, crashed or ended without closing its rank, or its node was lost";
  }

  /** Who keeps the others waiting. */
  private String culprits() {
    List<Integer> absent = ranks(rank -> !connections.containsKey(rank));
    if (!absent.isEmpty()) {
      return named(absent) + " never joined";
    }
    List<Integer> silent = ranks(rank -> !answers.containsKey(rank));
    if (!silent.isEmpty()) {
      return named(silent) + " stalled (stopped, frozen or cut off)";
    }
    List<Integer> busy = ranks(rank -> "".equals(answers.get(rank)));
    if (!busy.isEmpty()) {
      return named(busy) + " stalled (alive, but in no collective)";
    }
    return ranks(rank -> !Objects.equals(answers.get(rank), answers.get(0))).stream()
        .findFirst()
        .map(
            rank ->
                "the ranks are out of step: rank 0 waits for %s where rank %d waits for %s"
                    .formatted(answers.get(0), rank, answers.get(rank)))
        .orElse("all ranks are waiting, so their calls differ or their network is down");
  }

  private List<Integer> ranks(IntPredicate which) {
    return IntStream.range(0, size).filter(which).boxed().toList();
  }

  private static String named(List<Integer> ranks) {
    String first = ranks.stream().limit(8).map(String::valueOf).collect(Collectors.joining(", "));
    return (ranks.size() == 1 ? "rank " : "ranks ")
        + first
        + (ranks.size() > 8 ? " and " + (ranks.size() - 8) + " more" : "");
  }

  /** Rank 0 hears last, since its process may end as soon as it has. */
  private void tellAll(Kind kind, List<String> texts) {
    connections.descendingMap().values().forEach(connection -> connection.send(kind, texts));
  }

  @Override
  public synchronized void close() {
    ended = true;
    connections.values().forEach(ControlSocket::close);
  }
}
