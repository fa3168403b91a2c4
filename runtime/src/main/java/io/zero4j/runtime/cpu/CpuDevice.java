package io.zero4j.runtime.cpu;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.check.AccessChecker;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.ListedGraph;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.HostOp;
import io.zero4j.runtime.op.Op;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Runs each op's Java body. Each stream is a thread, and all of them share a pool of workers. */
public final class CpuDevice implements Device {
  private static final long FAILURE_POLL_MILLIS = 20;

  private final Workers workers;
  private final Consumer<Collective> order;
  private final AtomicReference<@Nullable RunFailedException> failure = new AtomicReference<>();

  /** A device whose ops each use up to {@code threads} threads. */
  public CpuDevice(int threads) {
    this(threads, _ -> {});
  }

  /** The same, showing each collective to {@code order} as it is issued. */
  CpuDevice(int threads, Consumer<Collective> order) {
    this.order = order;
    workers = new Workers(threads);
  }

  @Override
  public Kind kind() {
    return Kind.CPU;
  }

  @Override
  public String description() {
    return "the CPU";
  }

  @Override
  public Allocation allocate(Placement placement, long bytes) {
    return HostMemory.allocate(bytes);
  }

  @Override
  public long freeBytes() {
    return HostMemory.freeBytes();
  }

  @Override
  public Stream newStream(String name, boolean urgent) {
    return new CpuStream(name);
  }

  @Override
  public Event newEvent() {
    return new CpuEvent();
  }

  @Override
  public Graph instantiate(Stream origin, List<Command> commands) {
    return new ListedGraph(List.copyOf(commands));
  }

  @Override
  public void close() {
    workers.close();
  }

  private void run(Op op) {
    if (failure.get() != null) {
      return;
    }
    try {
      switch (op) {
        case HostOp body -> AccessChecker.run(body, workers);
        case Collective collective -> collective.communicator().perform(collective, 0);
        default -> throw new IllegalArgumentException("it has no Java body");
      }
    } catch (RunFailedException cause) {
      failure.compareAndSet(null, cause);
    } catch (RuntimeException | Error cause) {
      failure.compareAndSet(null, new RunFailedException(op.name() + " failed: " + cause, cause));
    }
  }

  /**
   * Returns when the point is reached or any op has failed. Only collectives wait for peers, and
   * they keep the deadline.
   */
  private void reach(CountDownLatch point) {
    try {
      boolean reached = false;
      while (!reached && failure.get() == null) {
        reached = point.await(FAILURE_POLL_MILLIS, TimeUnit.MILLISECONDS);
      }
    } catch (InterruptedException interrupted) {
      Thread.currentThread().interrupt();
      failure.compareAndSet(null, new RunFailedException("the rank was interrupted", interrupted));
    }
  }

  private final class CpuEvent implements Event {
    private CountDownLatch point = new CountDownLatch(0);

    @Override
    public void synchronize() {
      reach(point);
      RunFailedException first = failure.get();
      if (first != null) {
        throw new RunFailedException(String.valueOf(first.getMessage()), first);
      }
    }

    @Override
    public void close() {}
  }

  private final class CpuStream implements Stream {
    private final String name;
    private final ExecutorService thread;

    CpuStream(String name) {
      this.name = name;
      this.thread =
          Executors.newSingleThreadExecutor(
              Thread.ofPlatform().name("zero4j-" + name).daemon().factory());
    }

    @Override
    public String name() {
      return name;
    }

    @Override
    public void launch(Op op) {
      if (op instanceof Collective collective) {
        order.accept(collective);
      }
      thread.execute(() -> run(op));
    }

    @Override
    public void record(Event event) {
      CountDownLatch point = new CountDownLatch(1);
      ((CpuEvent) event).point = point;
      thread.execute(point::countDown);
    }

    @Override
    public void await(Event event) {
      CountDownLatch point = ((CpuEvent) event).point;
      thread.execute(() -> reach(point));
    }

    @Override
    public void synchronize() {
      CpuEvent end = new CpuEvent();
      record(end);
      end.synchronize();
    }

    @Override
    public void close() {
      if (failure.get() != null) {
        // A collective may be waiting for a peer that waits for the stream that failed.
        thread.shutdownNow();
      }
      thread.close();
    }
  }
}
