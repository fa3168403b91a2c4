package io.zero4j.models.file;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.checkpoint.SafetensorsHeader;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;

/** The safetensors format: the length of a JSON header, that header, and the tensors' bytes. */
public final class Safetensors {
  /** The name of a folder's weights when they are in one file. */
  public static final String NAME = "model.safetensors";

  /** The name of the file that says which shard holds each tensor. */
  public static final String INDEX = NAME + ".index.json";

  /** The name of a PEFT folder's weights. */
  public static final String OF_ADAPTER = "adapter_model.safetensors";

  private static final String METADATA = "__metadata__";
  private static final String CURE = ": download or save it again";
  private static final ValueLayout.OfLong LENGTH =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(ByteOrder.LITTLE_ENDIAN);

  /** Enough of a file's start to tell its kind. */
  private static final int SNIFFED_BYTES = 64;

  private Safetensors() {}

  /** All that comes before the values in a file that holds {@code parameters} in order. */
  public static ByteBuffer header(List<Parameter> parameters, DataType type) {
    return header(parameters, UnaryOperator.identity(), type);
  }

  /** The same, with each name as {@code spelling} gives it. */
  public static ByteBuffer header(
      List<Parameter> parameters, UnaryOperator<String> spelling, DataType type) {
    SafetensorsHeader header = new SafetensorsHeader();
    parameters.forEach(
        parameter -> header.add(spelling.apply(parameter.name()), type, parameter.shape()));
    return header.bytes(Long.BYTES);
  }

  /** The text of an {@link #INDEX}, from each file's parameters. */
  public static String index(Map<String, List<Parameter>> shards, long totalBytes) {
    ObjectNode index = Json.MAPPER.createObjectNode();
    index.putObject("metadata").put("total_size", totalBytes);
    ObjectNode files = index.putObject("weight_map");
    shards.forEach((file, parameters) -> parameters.forEach(each -> files.put(each.name(), file)));
    return index.toPrettyString() + "\n";
  }

  /** Maps a file for as long as any of its tensors is reachable. */
  static List<StoredTensor> read(Path file) {
    MemorySegment whole;
    try (FileChannel channel = FileChannel.open(file)) {
      whole = channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), Arena.ofAuto());
    } catch (IOException e) {
      throw ForeignFiles.unreadable(file, e);
    }
    long length = headerLength(file, whole);
    ObjectNode header =
        Json.parse(
            whole.asSlice(Long.BYTES, length).toArray(ValueLayout.JAVA_BYTE),
            "the header of " + file);
    header.remove(METADATA);
    MemorySegment data = whole.asSlice(Long.BYTES + length);
    List<StoredTensor> tensors =
        header
            .propertyStream()
            .map(entry -> tensor(file, entry.getKey(), entry.getValue(), data))
            .toList();
    checkApart(tensors);
    return tensors;
  }

  private static long headerLength(Path file, MemorySegment whole) {
    long size = whole.byteSize();
    if (size <= Long.BYTES) {
      throw new BadInputException(file + " is truncated, at " + size + " bytes" + CURE);
    }
    long length = whole.get(LENGTH, 0);
    boolean opensWithJson = whole.get(ValueLayout.JAVA_BYTE, Long.BYTES) == '{';
    if (!opensWithJson) {
      ForeignFiles.refuseKnownKinds(
          file, whole.asSlice(0, Math.min(size, SNIFFED_BYTES)).toArray(ValueLayout.JAVA_BYTE));
    }
    if (length < 0 || length > Json.MOST_BYTES) {
      throw new BadInputException(
          file
              + " claims a header of "
              + Long.toUnsignedString(length)
              + " bytes, but the limit is "
              + Sizes.format(Json.MOST_BYTES)
              + ", so it is damaged or not safetensors"
              + CURE);
    }
    if (length > size - Long.BYTES) {
      throw new BadInputException(file + " is truncated within its header" + CURE);
    }
    return length;
  }

  private static StoredTensor tensor(Path file, String name, JsonNode entry, MemorySegment data) {
    JsonNode shape = entry.path("shape");
    JsonNode offsets = entry.path("data_offsets");
    long start = offsets.path(0).longValue();
    long end = offsets.path(1).longValue();
    if (!entry.path("dtype").isTextual()
        || !areCounts(shape)
        || !areCounts(offsets)
        || offsets.size() != 2
        || start > end) {
      throw new BadInputException(
          file
              + " is damaged: its header has no valid dtype, shape and data_offsets for "
              + name
              + CURE);
    }
    if (end > data.byteSize()) {
      throw new BadInputException(
          file
              + " is truncated: the tensor "
              + name
              + " ends "
              + (end - data.byteSize())
              + " bytes beyond it"
              + CURE);
    }
    return new StoredTensor(
        file,
        name,
        entry.path("dtype").asText(),
        shape.valueStream().map(JsonNode::longValue).toList(),
        data.asSlice(start, end - start));
  }

  private static boolean areCounts(JsonNode list) {
    return list.isArray()
        && list.valueStream()
            .allMatch(
                value ->
                    value.isIntegralNumber() && value.canConvertToLong() && value.longValue() >= 0);
  }

  private static void checkApart(List<StoredTensor> tensors) {
    List<StoredTensor> ordered =
        tensors.stream()
            .filter(tensor -> tensor.data().byteSize() > 0)
            .sorted(Comparator.comparingLong(tensor -> tensor.data().address()))
            .toList();
    for (int i = 1; i < ordered.size(); i++) {
      StoredTensor before = ordered.get(i - 1);
      if (before.data().asOverlappingSlice(ordered.get(i).data()).isPresent()) {
        throw before.refuse(
            "overlaps " + ordered.get(i).name() + ", so the file is damaged" + CURE);
      }
    }
  }
}
