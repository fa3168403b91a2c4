package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Quantizes equal slices of fp32, bf16 or fp16 values, each into a message.
 *
 * @param columns the slices are read as rows of this many, and written column by column: with 4,
 *     eight slices go out in the order 0 4 1 5 2 6 3 7
 */
public record Quantize(Buffer from, int columns, QuantizedOutput to) implements KernelOp {
  public Quantize {
    QuantizedSlices messages = to.messages();
    if (from.elements() != messages.count() * messages.elements()
        || messages.count() % columns != 0) {
      throw new IllegalArgumentException(
          "cannot quantize " + from + " in " + columns + " columns into " + messages);
    }
  }

  /** In order, and without feedback. */
  public Quantize(Buffer from, QuantizedSlices to) {
    this(from, 1, new QuantizedOutput(to, null));
  }

  @Override
  public void declare(Accesses accesses) {
    to.declare(accesses.reads(from));
  }

  @Override
  public void run(Workers workers) {
    QuantizedSlices messages = to.messages();
    int rows = messages.count() / columns;
    messages.forTiles(
        workers,
        messages.count(),
        (slice, first, count, scratch) -> {
          float[] values = QuantizedSlices.zeros(scratch, 0);
          from.read(slice * messages.elements() + first, values, 0, count);
          to.encode(values, slice % columns * rows + slice / columns, first, scratch);
        });
  }

  @Override
  public List<Launch> launches() {
    return to.launch(to.messages().kernel("quantize", from).with("COLUMNS", columns), from);
  }
}
