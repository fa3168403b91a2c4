package io.zero4j.runtime.cluster;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cluster.ControlSocket.Kind;
import io.zero4j.runtime.cluster.ControlSocket.Message;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.device.ControlChannel;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** A rank's connection to the {@link ControlServer}. It is silent while all goes well. */
final class ControlClient implements ControlChannel, AutoCloseable {
  /**
   * How long a wait may go on after another rank has finished: what that rank sent is on its way.
   */
  private static final Duration AFTER_LEAVING = Duration.ofSeconds(10);

  private static final long POLL_MILLIS = 20;

  private record Leaver(String rank, long nanos) {}

  private final int rank;
  private final int size;
  private final ControlSocket connection;
  private final Closer resources;
  private final BlockingQueue<Message> inbox = new LinkedBlockingQueue<>();
  private final Queue<Waiting> waits = new ConcurrentLinkedQueue<>();
  private final CompletableFuture<Message> diagnosis = new CompletableFuture<>();
  private final StopPoint stopPoint = new StopPoint(this);
  private volatile Duration timeout;
  private volatile @Nullable Leaver leaver;

  private ControlClient(
      int rank, int size, ControlSocket connection, Duration timeout, Closer resources) {
    this.rank = rank;
    this.size = size;
    this.connection = connection;
    this.timeout = timeout;
    this.resources = resources;
  }

  /** Connects to rank 0, which first starts the server. Others may still be missing. */
  static ControlClient connect(MasterAddress masterAddress, int rank, int size, Duration timeout) {
    Closer resources = new Closer();
    try {
      if (rank == 0) {
        ControlServer controlServer = new ControlServer(size);
        resources.add(controlServer::close);
        resources.add(Rendezvous.open(masterAddress, size, controlServer, timeout)::close);
      }
      ControlSocket connection = Rendezvous.join(masterAddress, rank, size, timeout);
      resources.add(connection::close);
      ControlClient client = new ControlClient(rank, size, connection, timeout, resources);
      Thread.ofPlatform().name("zero4j-lifeline").daemon().start(client::listen);
      return client;
    } catch (RuntimeException e) {
      resources.close();
      throw e;
    }
  }

  private void listen() {
    try {
      while (true) {
        Message message = connection.receive();
        switch (message.kind()) {
          case SHARE -> inbox.add(message);
          case END -> {
            inbox.add(message);
            return;
          }
          case FAILED, REFUSED, TIMED_OUT -> diagnosis.complete(message);
          case ROLL_CALL ->
              connection.send(
                  Kind.ROLL_CALL, waits.stream().findFirst().map(wait -> wait.what).orElse(""));
          case STOP, PLEDGE -> connection.send(Kind.PLEDGE, "" + stopPoint.pledge());
          case LAST_STEP -> stopPoint.settle(Long.parseLong(message.text()));
          case LEAVING -> leaver = new Leaver(message.text(), System.nanoTime());
        }
      }
    } catch (IOException e) {
      diagnosis.complete(new Message(Kind.FAILED, ControlServer.death(0)));
    }
  }

  /** Gives every rank's short text to all, in rank order. All ranks call this together. */
  List<String> share(String what, String text) {
    if (text.getBytes(StandardCharsets.UTF_8).length > ControlSocket.LONGEST_TEXT_BYTES) {
      throw new IllegalArgumentException("the text for " + what + " is too long to share");
    }
    check();
    connection.send(Kind.SHARE, text);
    try (Wait wait = begin(what)) {
      return IntStream.range(0, size).mapToObj(_ -> next(wait).text()).toList();
    }
  }

  /** Waits until all ranks are done. From then on, a process that ends has not died. */
  void leave() {
    connection.send(Kind.LEAVING, "");
    try (Wait wait = new Waiting("the other ranks to finish", false)) {
      next(wait);
    }
  }

  private Message next(Wait wait) {
    try {
      while (true) {
        Message message = inbox.poll(POLL_MILLIS, TimeUnit.MILLISECONDS);
        if (message != null) {
          return message;
        }
        wait.check();
      }
    } catch (InterruptedException e) {
      RunFailedException first = fail(new RunFailedException("it was interrupted", e));
      Thread.currentThread().interrupt();
      throw first;
    }
  }

  StopPoint stopPoint() {
    return stopPoint;
  }

  void requestStop() {
    connection.send(Kind.STOP, "");
  }

  void limitWaitsTo(Duration limit) {
    timeout = limit;
  }

  @Override
  public Duration timeout() {
    return timeout;
  }

  @Override
  public Wait begin(String what) {
    return new Waiting(what, true);
  }

  boolean hasFailed() {
    return diagnosis.isDone();
  }

  /** Whether the job has failed for bad input. */
  boolean wasRefused() {
    return hasFailed() && diagnosis.join().kind() == Kind.REFUSED;
  }

  @Override
  public void check() {
    if (hasFailed()) {
      throw new RunFailedException(diagnosis.join().text());
    }
  }

  @Override
  public RunFailedException fail(Throwable cause) {
    boolean worded = cause instanceof BadInputException || cause instanceof RunFailedException;
    String text = blame(worded ? String.valueOf(cause.getMessage()) : cause.toString());
    return new RunFailedException(
        complain(cause instanceof BadInputException ? Kind.REFUSED : Kind.FAILED, text), cause);
  }

  /** How this rank's failure reads on all ranks. */
  String blame(String cause) {
    return "rank " + rank + " failed: " + cause;
  }

  /** Returns the server's diagnosis, or this rank's own if the server gives none. */
  private String complain(Kind kind, String text) {
    if (!hasFailed()) {
      connection.send(kind, text);
    }
    Message own =
        kind == Kind.TIMED_OUT
            ? new Message(Kind.FAILED, "rank 0 stalled (stopped, frozen or cut off), and " + text)
            : new Message(kind, text);
    return diagnosis
        .completeOnTimeout(own, 2 * ControlServer.ROLL_CALL.toMillis(), TimeUnit.MILLISECONDS)
        .join()
        .text();
  }

  static String seconds(Duration time) {
    return BigDecimal.valueOf(time.toMillis(), 3).stripTrailingZeros().toPlainString() + " s";
  }

  @Override
  public void close() {
    resources.close();
  }

  private final class Waiting implements Wait {
    private final String what;
    private final boolean needsAll;
    private final long start = System.nanoTime();

    Waiting(String what, boolean needsAll) {
      this.what = what;
      this.needsAll = needsAll;
      waits.add(this);
    }

    @Override
    public void check() {
      ControlClient.this.check();
      long now = System.nanoTime();
      Leaver gone = leaver;
      if (needsAll
          && gone != null
          && Math.min(now - start, now - gone.nanos()) > AFTER_LEAVING.toNanos()) {
        throw new RunFailedException(
            complain(
                Kind.FAILED,
                "rank %s has ended while rank %d waits for %s: it threw, or made fewer calls; see its own output"
                    .formatted(gone.rank(), rank, what)));
      }
      if (now - start > timeout.toNanos()) {
        throw new RunFailedException(
            complain(
                Kind.TIMED_OUT,
                "rank %d gave up waiting for %s after %s. Every rank must make the same calls; if one is only slow, raise runtime.timeout_seconds"
                    .formatted(rank, what, seconds(timeout))));
      }
    }

    @Override
    public void close() {
      waits.remove(this);
    }
  }
}
