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
  private final ControlSocket link;
  private final Closer resources;
  private final BlockingQueue<Message> inbox = new LinkedBlockingQueue<>();
  private final Queue<Waiting> waits = new ConcurrentLinkedQueue<>();
  private final CompletableFuture<Message> verdict = new CompletableFuture<>();
  private final StopPoint stopPoint = new StopPoint(this);
  private volatile Duration timeout;
  private volatile @Nullable Leaver leaver;

  private ControlClient(
      int rank, int size, ControlSocket link, Duration timeout, Closer resources) {
    this.rank = rank;
    this.size = size;
    this.link = link;
    this.timeout = timeout;
    this.resources = resources;
  }

  /** Connects to rank 0, which first starts the hub. Others may still be missing. */
  static ControlClient connect(MasterAddress masterAddress, int rank, int size, Duration timeout) {
    Closer resources = new Closer();
    try {
      if (rank == 0) {
        ControlServer controlServer = new ControlServer(size);
        resources.add(controlServer::close);
        resources.add(Rendezvous.open(masterAddress, size, controlServer, timeout)::close);
      }
      ControlSocket link = Rendezvous.join(masterAddress, rank, size, timeout);
      resources.add(link::close);
      ControlClient line = new ControlClient(rank, size, link, timeout, resources);
      Thread.ofPlatform().name("zero4j-lifeline").daemon().start(line::listen);
      return line;
    } catch (RuntimeException e) {
      resources.close();
      throw e;
    }
  }

  private void listen() {
    try {
      while (true) {
        Message message = link.receive();
        switch (message.kind()) {
          case SHARE -> inbox.add(message);
          case END -> {
            inbox.add(message);
            return;
          }
          case FAILED, REFUSED, TIMED_OUT -> verdict.complete(message);
          case ROLL_CALL ->
              link.send(
                  Kind.ROLL_CALL, waits.stream().findFirst().map(wait -> wait.what).orElse(""));
          case STOP, PLEDGE -> link.send(Kind.PLEDGE, "" + stopPoint.pledge());
          case LAST_STEP -> stopPoint.settle(Long.parseLong(message.text()));
          case LEAVING -> leaver = new Leaver(message.text(), System.nanoTime());
        }
      }
    } catch (IOException e) {
      verdict.complete(new Message(Kind.FAILED, ControlServer.death(0)));
    }
  }

  /** Gives every rank's short text to all, in rank order. All ranks call this together. */
  List<String> share(String what, String text) {
    if (text.getBytes(StandardCharsets.UTF_8).length > ControlSocket.LONGEST_TEXT_BYTES) {
      throw new IllegalArgumentException("the text for " + what + " is too long to share");
    }
    check();
    link.send(Kind.SHARE, text);
    try (Wait wait = begin(what)) {
      return IntStream.range(0, size).mapToObj(_ -> next(wait).text()).toList();
    }
  }

  /** Waits until all ranks are done. From then on, a process that ends has not died. */
  void leave() {
    link.send(Kind.LEAVING, "");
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
    link.send(Kind.STOP, "");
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
    return verdict.isDone();
  }

  /** Whether the job has failed for bad input. */
  boolean wasRefused() {
    return hasFailed() && verdict.join().kind() == Kind.REFUSED;
  }

  @Override
  public void check() {
    if (hasFailed()) {
      throw new RunFailedException(verdict.join().text());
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

  /** Returns the hub's verdict, or this rank's own if the hub gives none. */
  private String complain(Kind kind, String text) {
    if (!hasFailed()) {
      link.send(kind, text);
    }
    Message own =
        kind == Kind.TIMED_OUT
            ? new Message(Kind.FAILED, "rank 0 stalled (stopped, frozen or cut off), and " + text)
            : new Message(kind, text);
    return verdict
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
