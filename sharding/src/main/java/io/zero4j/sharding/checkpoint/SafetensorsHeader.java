package io.zero4j.sharding.checkpoint;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Sizes;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** All that comes before the values in a safetensors file whose tensors follow each other. */
public final class SafetensorsHeader {
  private static final Map<DataType, String> TYPES =
      Map.of(
          DataType.FP32, "F32", DataType.BF16, "BF16", DataType.FP16, "F16", DataType.UINT8, "U8");

  private final ObjectNode entries = JsonNodeFactory.instance.objectNode();
  private long end;

  public SafetensorsHeader() {
    entries.putObject("__metadata__").put("format", "pt");
  }

  /** Lists the next tensor. */
  public void add(String name, DataType type, List<Long> shape) {
    long start = end;
    end += shape.stream().reduce((long) type.bytes(), Math::multiplyExact);
    ObjectNode entry = entries.putObject(name);
    entry.putArray("data_offsets").add(start).add(end);
    entry.put("dtype", Objects.requireNonNull(TYPES.get(type)));
    shape.forEach(entry.putArray("shape")::add);
  }

  /** The header's length and its JSON, with spaces up to a multiple of {@code alignmentBytes}. */
  public ByteBuffer bytes(int alignmentBytes) {
    byte[] json = entries.toString().getBytes(StandardCharsets.UTF_8);
    int total = Math.toIntExact(Sizes.roundUp((long) Long.BYTES + json.length, alignmentBytes));
    ByteBuffer header = ByteBuffer.allocate(total).order(ByteOrder.LITTLE_ENDIAN);
    header.putLong(total - Long.BYTES).put(json);
    while (header.hasRemaining()) {
      header.put((byte) ' ');
    }
    return header.flip();
  }
}
