package io.zero4j.zeroplus.quantize;

import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Dequantizes, sums in fp32 and quantizes again, in one pass.
 *
 * @param from all slices of the first term, then all of the second, and so on
 */
public record Requantize(QuantizedSlices from, QuantizedOutput to) implements KernelOp {
  public Requantize {
    QuantizedSlices messages = to.messages();
    if (from.elements() != messages.elements()
        || from.count() % messages.count() != 0
        || from.quantizer().blockElements() != messages.quantizer().blockElements()) {
      throw new IllegalArgumentException("cannot sum " + from + " into " + messages);
    }
  }

  @Override
  public void declare(Accesses accesses) {
    to.declare(accesses.reads(from.bytes()));
  }

  @Override
  public void run(Workers workers) {
    int slices = to.messages().count();
    from.forTiles(
        workers,
        slices,
        (slice, first, _, scratch) -> {
          float[] sums = QuantizedSlices.zeros(scratch, 0);
          from.addUp(slice, slices, first, sums);
          to.encode(sums, slice, first, scratch);
        });
  }

  @Override
  public List<Launch> launches() {
    return to.launch(
        from.summing(from.kernel("requantize"), from.count() / to.messages().count()),
        from.bytes());
  }
}
