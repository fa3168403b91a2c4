package io.zero4j.benchmarks.jmh;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Op;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;

/** Conversions between fp32 and the 16-bit types. */
public class Casts extends OnDevice {
  @Param({"BF16", "FP16"})
  public DataType type;

  private Op back;

  @Override
  Op op() {
    Buffer wide = noise(DataType.FP32);
    Buffer narrow = noise(type);
    back = new Convert(narrow, wide, false);
    return new Convert(wide, narrow, false);
  }

  @Benchmark
  public void narrow() {
    runAndWait(op);
  }

  @Benchmark
  public void widen() {
    runAndWait(back);
  }
}
