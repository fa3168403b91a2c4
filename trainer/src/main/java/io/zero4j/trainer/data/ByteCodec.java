package io.zero4j.trainer.data;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.OptionalInt;
import java.util.stream.IntStream;

/** Each byte of UTF-8 is a token, and a zero byte ends a record. */
final class ByteCodec implements TextCodec {
  @Override
  public int[] encode(String text) {
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    int[] ids = new int[bytes.length];
    Arrays.setAll(ids, i -> Byte.toUnsignedInt(bytes[i]));
    return ids;
  }

  @Override
  public int[] encode(String text, BitSet uncounted) {
    IntStream.Builder ids = IntStream.builder();
    int from = 0;
    while (from < text.length()) {
      boolean counts = !uncounted.get(from);
      int change = counts ? uncounted.nextSetBit(from) : uncounted.nextClearBit(from);
      int to = change < 0 ? text.length() : Math.min(change, text.length());
      for (int id : encode(text.substring(from, to))) {
        ids.add(counts ? id : Row.uncounted(id));
      }
      from = to;
    }
    return ids.build().toArray();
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
    return new Marks(List.of(), List.of(), OptionalInt.of(0));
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
