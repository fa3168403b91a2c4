package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Writes or adds the values of messages to fp32, bf16 or fp16 slices, summing in fp32.
 *
 * @param from all slices of the first term, then all of the second, and so on
 */
public record Dequantize(QuantizedSlices from, int terms, Buffer to, boolean add)
    implements KernelOp {
  public Dequantize {
    if (from.count() % terms != 0 || to.elements() != from.count() / terms * from.elements()) {
      throw new IllegalArgumentException(
          "cannot sum " + terms + " terms of " + from + " into " + to);
    }
  }

  /** Writes each message to a slice of its own. */
  public Dequantize(QuantizedSlices from, Buffer to) {
    this(from, 1, to, false);
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(from.bytes()).writes(to);
  }

  @Override
  public void run(Workers workers) {
    int slices = from.count() / terms;
    from.forTiles(
        workers,
        slices,
        (slice, first, count, scratch) -> {
          float[] sums = QuantizedSlices.zeros(scratch, 0);
          long at = slice * from.elements() + first;
          if (add) {
            to.read(at, sums, 0, count);
          }
          from.addUp(slice, slices, first, sums);
          to.write(at, sums, 0, count);
        });
  }

  @Override
  public List<Launch> launches() {
    Kernel kernel = from.summing(from.kernel("dequantize", to), terms).with("ADD", add);
    return from.launch(kernel, from.count() / terms, from.bytes(), from.elements(), to);
  }
}
