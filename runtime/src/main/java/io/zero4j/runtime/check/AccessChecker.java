package io.zero4j.runtime.check;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.Region;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.CompoundOp;
import io.zero4j.runtime.op.HostOp;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.TensorMap;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/**
 * Fails an op that touches memory which it did not declare. Every event is derived from {@link
 * HostOp#declare}, so such an op would race, and the race checker could not see it.
 *
 * <p>While an op's Java body runs, on its own thread and on its workers, each {@link Buffer} asks
 * here before it is read or written, and what was declared only as read is handed out as a
 * read-only segment. The buffers that the op would pass to its kernels must be declared too.
 */
public final class AccessChecker {
  /** The system property that, set to {@code true}, turns on this and the {@link RaceChecker}. */
  public static final String PROPERTY = "zero4j.check";

  /** A constant, so that the compiler drops the checks where they are off. */
  public static final boolean ENABLED = Boolean.getBoolean(PROPERTY);

  private static final int SOME_MULTIPROCESSORS = 132;
  private static final ScopedValue<AccessChecker> RUNNING = ScopedValue.newInstance();

  private record Declared(Region region, long start, long end, boolean writable) {}

  private final HostOp op;
  private final List<Declared> declared = new ArrayList<>();

  private AccessChecker(HostOp op) {
    this.op = op;
    op.declare(
        (buffer, mode) ->
            declared.add(
                new Declared(
                    buffer.region(),
                    buffer.offsetBytes(),
                    buffer.offsetBytes() + buffer.bytes(),
                    mode != Accesses.Mode.READ)));
  }

  /** Runs an op's Java body, under the checker if that is on. */
  public static void run(HostOp op, Workers workers) {
    if (!ENABLED) {
      op.run(workers);
      return;
    }
    AccessChecker checker = new AccessChecker(op);
    if (op instanceof KernelOp kernels && kernels.hasKernel()) {
      kernels.launches().forEach(checker::requireArguments);
    } else if (op instanceof CompoundOp compound) {
      compound.launchesOnHopper(SOME_MULTIPROCESSORS).forEach(checker::requireArguments);
    }
    ScopedValue.where(RUNNING, checker).run(() -> op.run(workers));
  }

  /** Makes work that the running op hands to other threads count as that op's. */
  public static Workers.Range inherited(Workers.Range body) {
    if (!ENABLED || !RUNNING.isBound()) {
      return body;
    }
    ScopedValue.Carrier scope = ScopedValue.where(RUNNING, RUNNING.get());
    return (first, end, scratch) -> scope.run(() -> body.run(first, end, scratch));
  }

  /** Throws if the running op may not read, or write, these elements of a buffer. */
  public static void access(Buffer buffer, long first, long count, boolean write) {
    if (ENABLED && RUNNING.isBound()) {
      RUNNING.get().require(buffer.slice(first, count), write, write ? "writes" : "reads");
    }
  }

  /** A buffer's memory as the running op may use it: read-only, unless it declared a write. */
  public static MemorySegment restrict(Buffer buffer, MemorySegment memory) {
    if (!ENABLED || !RUNNING.isBound() || RUNNING.get().covers(buffer, true)) {
      return memory;
    }
    RUNNING.get().require(buffer, false, "takes the memory of");
    return memory.asReadOnly();
  }

  private void requireArguments(Launch launch) {
    for (Object argument : launch.arguments()) {
      if ((argument instanceof TensorMap map ? map.buffer() : argument) instanceof Buffer buffer) {
        require(buffer, false, "gives its kernel " + launch.kernel().entry());
      }
    }
  }

  private void require(Buffer buffer, boolean write, String deed) {
    if (!covers(buffer, write)) {
      throw new RunFailedException(
          "undeclared access: %s %s %s, which is not among the %s of its declare()"
              .formatted(op.name(), deed, buffer, write ? "writes" : "buffers"));
    }
  }

  /** Declared buffers that lie end to end cover a view across them. */
  private boolean covers(Buffer buffer, boolean write) {
    long end = buffer.offsetBytes() + buffer.bytes();
    long at = buffer.offsetBytes();
    for (long before = -1; at < end && at != before; ) {
      before = at;
      for (Declared each : declared) {
        if (each.region == buffer.region() && each.start <= at && (each.writable || !write)) {
          at = Math.max(at, each.end);
        }
      }
    }
    return at >= end;
  }
}
