package io.zero4j.trainer.output;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.time.Instant;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32C;

/**
 * TensorBoard's event file: checksummed records, each a protocol buffer. Scalars need five of its
 * fields, which is too few to bring in TensorFlow's classes.
 */
final class EventFile implements Monitor {
  // Field numbers of Event, and of the messages within it.
  private static final int WALL_TIME = 1;
  private static final int STEP = 2;
  private static final int FILE_VERSION = 3;
  private static final int SUMMARY = 5;
  private static final int SESSION_LOG = 7;
  private static final int SESSION_STATUS = 1;
  private static final int SUMMARY_VALUE = 1;
  private static final int VALUE_TAG = 1;
  private static final int VALUE_NUMBER = 2;
  private static final int STATUS_START = 1;

  private final Path file;

  /** Makes a new file. TensorBoard drops what older ones hold beyond {@code samplesBefore}. */
  EventFile(Path folder, long samplesBefore) throws IOException {
    file =
        folder.resolve(
            "events.out.tfevents.%s.zero4j.%s"
                .formatted(Instant.now().getEpochSecond(), System.nanoTime()));
    append(event(0).bytes(FILE_VERSION, "brain.Event:2".getBytes(StandardCharsets.US_ASCII)));
    append(
        event(samplesBefore == 0 ? 0 : samplesBefore + 1)
            .message(SESSION_LOG, new Message().whole(SESSION_STATUS, STATUS_START)));
  }

  @Override
  public void write(long samples, Map<String, Double> byTag) throws IOException {
    Message summary = new Message();
    byTag.forEach(
        (tag, value) ->
            summary.message(
                SUMMARY_VALUE,
                new Message()
                    .bytes(VALUE_TAG, tag.getBytes(StandardCharsets.UTF_8))
                    .fixed(
                        VALUE_NUMBER,
                        littleEndian(Float.floatToIntBits(value.floatValue()), Float.BYTES))));
    append(event(samples).message(SUMMARY, summary));
  }

  private static Message event(long step) {
    double seconds = (double) Instant.now().toEpochMilli() / 1e3;
    return new Message()
        .fixed(WALL_TIME, littleEndian(Double.doubleToLongBits(seconds), Double.BYTES))
        .whole(STEP, step);
  }

  private void append(Message event) throws IOException {
    byte[] data = event.out.toByteArray();
    ByteArrayOutputStream record = new ByteArrayOutputStream();
    for (byte[] part : List.of(littleEndian(data.length, Long.BYTES), data)) {
      record.writeBytes(part);
      record.writeBytes(littleEndian(checksum(part), Integer.BYTES));
    }
    Files.write(file, record.toByteArray(), StandardOpenOption.CREATE, StandardOpenOption.APPEND);
  }

  /** CRC-32C, masked as the format asks. */
  static int checksum(byte[] bytes) {
    CRC32C crc = new CRC32C();
    crc.update(bytes);
    return Integer.rotateRight((int) crc.getValue(), 15) + 0xa282ead8;
  }

  private static byte[] littleEndian(long bits, int bytes) {
    return Arrays.copyOf(
        ByteBuffer.allocate(Long.BYTES).order(ByteOrder.LITTLE_ENDIAN).putLong(bits).array(),
        bytes);
  }

  /** A protocol buffer. Each field starts with its number and its wire type. */
  private static final class Message {
    private final ByteArrayOutputStream out = new ByteArrayOutputStream();

    Message whole(int field, long value) {
      return varint(field << 3).varint(value);
    }

    Message fixed(int field, byte[] value) {
      varint((field << 3) | (value.length == Long.BYTES ? 1 : 5)).out.writeBytes(value);
      return this;
    }

    Message bytes(int field, byte[] value) {
      varint((field << 3) | 2).varint(value.length).out.writeBytes(value);
      return this;
    }

    Message message(int field, Message value) {
      return bytes(field, value.out.toByteArray());
    }

    private Message varint(long value) {
      long left = value;
      for (; left >= 0x80; left >>>= 7) {
        out.write((int) (left | 0x80));
      }
      out.write((int) left);
      return this;
    }
  }
}
