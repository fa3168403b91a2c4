package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.bytedeco.cuda.global.cudart.CU_TENSOR_MAP_DATA_TYPE_UINT16;
import static org.bytedeco.cuda.global.cudart.CU_TENSOR_MAP_DATA_TYPE_UINT8;
import static org.bytedeco.cuda.global.cudart.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE;
import static org.bytedeco.cuda.global.cudart.CU_TENSOR_MAP_INTERLEAVE_NONE;
import static org.bytedeco.cuda.global.cudart.CU_TENSOR_MAP_L2_PROMOTION_L2_256B;
import static org.bytedeco.cuda.global.cudart.CU_TENSOR_MAP_SWIZZLE_128B;
import static org.bytedeco.cuda.global.cudart.cuTensorMapEncodeTiled;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Launch;
import io.zero4j.runtime.op.TensorMap;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.bytedeco.cuda.cudart.CUtensorMap;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;
import org.jspecify.annotations.Nullable;

/** A launch's arguments as the driver takes them. It copies them, so all launches share these. */
final class KernelArguments {
  static final int MOST = 256;

  private static final int TENSOR_MAP_BYTES = 128;
  private static final int BOX_ROW_BYTES = 128;

  /** Room for the largest kind of argument in each place, then a pointer to each. */
  private final MemorySegment block =
      Arena.ofAuto().allocate(MOST * (TENSOR_MAP_BYTES + JAVA_LONG.byteSize()), TENSOR_MAP_BYTES);

  private final PointerPointer<Pointer> pointers;

  KernelArguments() {
    MemorySegment addresses = block.asSlice((long) MOST * TENSOR_MAP_BYTES);
    for (int i = 0; i < MOST; i++) {
      addresses.setAtIndex(JAVA_LONG, i, block.address() + (long) i * TENSOR_MAP_BYTES);
    }
    pointers = new PointerPointer<>(Pointers.at(addresses));
  }

  static int bytesOf(@Nullable Object argument) {
    return switch (argument) {
      case Integer _, Float _ -> Integer.BYTES;
      case TensorMap _ -> TENSOR_MAP_BYTES;
      case null, default -> Long.BYTES;
    };
  }

  /** Valid until the next call. */
  PointerPointer<Pointer> of(List<@Nullable Object> arguments, long counters) {
    long at = 0;
    for (Object argument : arguments) {
      switch (argument) {
        case null -> block.set(JAVA_LONG, at, 0);
        case Buffer buffer -> block.set(JAVA_LONG, at, buffer.address());
        case Launch.Counters _ -> block.set(JAVA_LONG, at, counters);
        case Integer value -> block.set(JAVA_INT, at, value);
        case Long value -> block.set(JAVA_LONG, at, value);
        case Float value -> block.set(JAVA_FLOAT, at, value);
        case Double value -> block.set(JAVA_DOUBLE, at, value);
        case TensorMap map -> encode(map, block.address() + at);
        default ->
            throw new IllegalArgumentException(
                "no kernel takes a " + argument.getClass().getName());
      }
      at += TENSOR_MAP_BYTES;
    }
    return pointers;
  }

  private static void encode(TensorMap map, long into) {
    Buffer buffer = map.buffer();
    int elementBytes = buffer.type().bytes();
    Status.driver(
        cuTensorMapEncodeTiled(
            new CUtensorMap(Pointers.at(into)),
            elementBytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16,
            2,
            Pointers.at(buffer.address()),
            new long[] {map.rowElements(), buffer.elements() / map.rowElements()},
            new long[] {map.rowBytes()},
            new int[] {BOX_ROW_BYTES / elementBytes, map.boxRows()},
            new int[] {1, 1},
            CU_TENSOR_MAP_INTERLEAVE_NONE,
            CU_TENSOR_MAP_SWIZZLE_128B,
            CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "cuTensorMapEncodeTiled");
  }
}
