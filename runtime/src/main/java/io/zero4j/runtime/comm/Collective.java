package io.zero4j.runtime.comm;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Op;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Function;

/**
 * Transfers that go out in one group call. Every member issues the same collectives in the same
 * order.
 *
 * @param name says what is moved, such as "gather of h.3", and is the same on every member
 */
public record Collective(Communicator communicator, String name, List<Transfer> transfers)
    implements Op {
  public Collective(Communicator communicator, String name, Transfer transfer) {
    this(communicator, name, List.of(transfer));
  }

  /** The error for ranks whose collectives differ, given the first difference in words. */
  public static RunFailedException outOfStep(String difference) {
    return new RunFailedException(
        "the ranks are out of step: "
            + difference
            + ". Every rank must make the same calls in the same order; mark a unit that only some ranks use as irregular(), and call synchronize() on all ranks before one evaluates alone");
  }

  @Override
  public void declare(Accesses accesses) {
    joined(Transfer::send).forEach(accesses::reads);
    joined(Transfer::receive).forEach(accesses::writes);
  }

  /** A gather in two hops has a transfer for each node, and their buffers lie end to end. */
  private List<Buffer> joined(Function<Transfer, Buffer> side) {
    List<Buffer> runs = new ArrayList<>();
    for (Transfer transfer : transfers) {
      Buffer next = side.apply(transfer);
      Buffer last = runs.isEmpty() ? null : runs.getLast();
      if (last != null
          && last.region().equals(next.region())
          && last.type() == next.type()
          && last.offsetBytes() + last.bytes() == next.offsetBytes()) {
        runs.removeLast();
        next =
            new Buffer(
                last.region(), last.offsetBytes(), last.elements() + next.elements(), last.type());
      }
      runs.add(next);
    }
    return runs;
  }

  /** The kind of its first transfer, which stands for all in timings. */
  public Transfer.Kind kind() {
    return transfers.getFirst().kind();
  }

  /** The sizes of the whole arrays, added up. */
  public long bytes() {
    return transfers.stream().mapToLong(Transfer::bytes).sum();
  }

  /** What every member must agree on: the name, and each transfer's kind, type and size. */
  public String signature() {
    StringBuilder text = new StringBuilder(name);
    for (Transfer transfer : transfers) {
      text.append(" (")
          .append(transfer.kind())
          .append(" of ")
          .append(transfer.bytes() / transfer.send().type().bytes());
      text.append(' ').append(transfer.send().type()).append(')');
    }
    return text.toString();
  }
}
