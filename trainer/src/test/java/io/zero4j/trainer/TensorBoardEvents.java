package io.zero4j.trainer;

import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import java.util.zip.CRC32C;

/** Reads a folder of event files as TensorBoard does, by the field numbers of event.proto. */
final class TensorBoardEvents {
  record Scalar(long step, float value) {}

  private TensorBoardEvents() {}

  /** What is shown under a tag. A session's start drops what came before, from its step on. */
  static List<Scalar> scalars(Path folder, String tag) throws IOException {
    List<Scalar> shown = new ArrayList<>();
    try (Stream<Path> files = Files.list(folder)) {
      for (Path file : files.sorted().toList()) {
        assertThat(file.getFileName().toString()).contains("tfevents");
        List<Message> events = events(file);
        assertThat(events.getFirst().text(3)).isEqualTo("brain.Event:2");
        for (Message event : events) {
          long step = event.whole(2);
          if (event.messages(7).stream().anyMatch(session -> session.whole(1) == 1)) {
            shown.removeIf(earlier -> earlier.step >= step);
          }
          event.messages(5).stream()
              .flatMap(summary -> summary.messages(1).stream())
              .filter(value -> value.text(1).equals(tag))
              .forEach(value -> shown.add(new Scalar(step, value.first(2).getFloat())));
        }
      }
    }
    return shown;
  }

  private static List<Message> events(Path file) throws IOException {
    ByteBuffer in = ByteBuffer.wrap(Files.readAllBytes(file)).order(LITTLE_ENDIAN);
    List<Message> events = new ArrayList<>();
    while (in.hasRemaining()) {
      events.add(Message.of(checked(in, checked(in, Long.BYTES).getLong())));
    }
    return events;
  }

  private static ByteBuffer checked(ByteBuffer in, long bytes) {
    ByteBuffer data = take(in, bytes);
    CRC32C crc = new CRC32C();
    crc.update(data.duplicate());
    assertThat(Integer.rotateLeft(in.getInt() - 0xa282ead8, 15)).isEqualTo((int) crc.getValue());
    return data;
  }

  private static ByteBuffer take(ByteBuffer in, long bytes) {
    byte[] taken = new byte[Math.toIntExact(bytes)];
    in.get(taken);
    return ByteBuffer.wrap(taken).order(LITTLE_ENDIAN);
  }

  private static long varint(ByteBuffer in) {
    byte low = in.get();
    return low >= 0 ? low : (low & 0x7f) | varint(in) << 7;
  }

  private record Message(Map<Long, List<ByteBuffer>> fields) {
    static Message of(ByteBuffer in) {
      Map<Long, List<ByteBuffer>> fields = new HashMap<>();
      while (in.hasRemaining()) {
        long key = varint(in);
        ByteBuffer value =
            switch ((int) key & 7) {
              case 0 -> ByteBuffer.allocate(Long.BYTES).putLong(0, varint(in));
              case 1 -> take(in, Long.BYTES);
              case 2 -> take(in, varint(in));
              case 5 -> take(in, Integer.BYTES);
              default -> throw new AssertionError("no wire type is in the key " + key);
            };
        fields.computeIfAbsent(key >> 3, _ -> new ArrayList<>()).add(value);
      }
      return new Message(fields);
    }

    ByteBuffer first(long field) {
      return fields.get(field).getFirst();
    }

    long whole(long field) {
      return first(field).getLong(0);
    }

    String text(long field) {
      return new String(first(field).array(), UTF_8);
    }

    List<Message> messages(long field) {
      return fields.getOrDefault(field, List.of()).stream().map(Message::of).toList();
    }
  }
}
