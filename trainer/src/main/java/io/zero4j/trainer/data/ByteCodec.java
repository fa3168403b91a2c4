package io.zero4j.trainer.data;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalInt;

/** Each byte of UTF-8 is a token, and a zero byte ends a record. */
final class ByteCodec implements Codec {
  @Override
  public int[] encode(String text) {
    return ids(text.getBytes(StandardCharsets.UTF_8));
  }

  static int[] ids(byte[] bytes) {
    int[] ids = new int[bytes.length];
    Arrays.setAll(ids, i -> Byte.toUnsignedInt(bytes[i]));
    return ids;
  }

  /**
   * A model with a larger vocabulary may give ids that are no bytes; they become question marks.
   */
  @Override
  public String decode(int[] ids) {
    byte[] bytes = new byte[ids.length];
    for (int i = 0; i < ids.length; i++) {
      bytes[i] = (byte) (ids[i] >> Byte.SIZE == 0 ? ids[i] : '?');
    }
    return new String(bytes, StandardCharsets.UTF_8);
  }

  @Override
  public Marks marks() {
    return new Marks(List.of(), List.of(), List.of(), OptionalInt.of(0));
  }

  @Override
  public String fingerprint() {
    return "bytes";
  }

  @Override
  public String toString() {
    return "bytes";
  }
}
