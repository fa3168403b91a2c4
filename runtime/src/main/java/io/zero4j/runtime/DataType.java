package io.zero4j.runtime;

import java.util.Locale;

/** The type of a buffer's elements. All are stored little-endian. */
public enum DataType {
  /** IEEE 754 single precision. */
  FP32(4, "float"),
  /** bfloat16: fp32's range, with 8 bits of precision. */
  BF16(2, "bf16"),
  /** IEEE 754 half precision, whose narrow range needs loss scaling. */
  FP16(2, "fp16"),
  /** IEEE 754 double precision. */
  FP64(8, "double"),
  /** A signed integer of 32 bits. */
  INT32(4, "int"),
  /** A signed integer of 64 bits. */
  INT64(8, "long long"),
  /** An unsigned byte. */
  UINT8(1, "unsigned char");

  private final int bytes;
  private final String kernelName;

  DataType(int bytes, String kernelName) {
    this.bytes = bytes;
    this.kernelName = kernelName;
  }

  /** The size of one element, in bytes. */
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
