package io.zero4j.benchmarks.jmh;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.op.Op;
import io.zero4j.zeroplus.quantize.BlockQuantizer;
import io.zero4j.zeroplus.quantize.Dequantize;
import io.zero4j.zeroplus.quantize.Quantize;
import io.zero4j.zeroplus.quantize.QuantizedSlices;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/** The block quantizer of ZeRO++, from and to bf16. */
public class Quantizers extends OnDevice {
  @Param({"8", "4"})
  public int bits;

  private Op back;

  @Override
  Op op() {
    BlockQuantizer codec = new BlockQuantizer(bits, 256);
    QuantizedSlices codes =
        new QuantizedSlices(
            codec,
            1,
            ELEMENTS,
            arena.reserve(Category.BUFFERS, DataType.UINT8, codec.bytes(ELEMENTS)));
    back = new Dequantize(codes, noise(DataType.BF16));
    return new Quantize(noise(DataType.BF16), codes);
  }

  @Override
  void prepare() {
    stream.launch(op);
  }

  @Benchmark
  public void quantize() {
    runAndWait(op);
  }

  @Benchmark
  public void dequantize() {
    runAndWait(back);
  }
}
