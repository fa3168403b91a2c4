package io.zero4j.models.file;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.sharding.Initializer;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;

/**
 * A tensor in a mapped file. Only the pages of the ranges that are asked for are read.
 *
 * @param dtype as safetensors spells it
 */
record StoredTensor(Path file, String name, String dtype, List<Long> shape, MemorySegment data) {
  private static final Map<String, DataType> TYPES =
      Map.of("F32", DataType.FP32, "BF16", DataType.BF16, "F16", DataType.FP16);

  /**
   * The tensor as a parameter's first values.
   *
   * @param config the file that asks for it
   * @throws BadInputException unless it has the shape {@code expected} and a type that we read
   */
  Initializer initializer(List<Long> expected, String config, String cure) {
    if (!shape.equals(expected)) {
      throw refuse(
          "has the shape %s, but %s asks for %s: %s".formatted(shape, config, expected, cure));
    }
    DataType type = TYPES.get(dtype);
    if (type == null) {
      throw refuse(
          "has the type " + dtype + ", which is not supported: save the model as F32, BF16 or F16");
    }
    Buffer values = Buffer.wrap(data, type);
    long bytes = shape.stream().reduce((long) type.bytes(), Math::multiplyExact);
    if (data.byteSize() != bytes) {
      throw refuse(
          "takes "
              + data.byteSize()
              + " bytes, but its shape needs "
              + bytes
              + ": the file is damaged, so download or save it again");
    }
    return (first, into) -> values.read(first, into, 0, into.length);
  }

  boolean hasSameValues(StoredTensor other) {
    return dtype.equals(other.dtype) && shape.equals(other.shape) && data.mismatch(other.data) < 0;
  }

  BadInputException refuse(String fault) {
    return new BadInputException(file + ": the tensor " + name + " " + fault);
  }
}
