package io.zero4j.runtime;

import java.util.Locale;

/** The type of a buffer's elements. All are stored little-endian. */
public enum DataType {
  FP32(4, "float"),
  BF16(2, "bf16"),
  FP16(2, "fp16"),
  FP64(8, "double"),
  INT32(4, "int"),
  INT64(8, "long long"),
  UINT8(1, "unsigned char");

  private final int bytes;
  private final String kernelName;

  DataType(int bytes, String kernelName) {
    this.bytes = bytes;
    this.kernelName = kernelName;
  }

  /** The size of one element. */
  public int bytes() {
    return bytes;
  }

  /** The type's name in kernel source. */
  @Internal
  public String kernelName() {
    return kernelName;
  }

  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
