package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Recognises what llm.c and NumPy write before their ids. nanoGPT writes nothing. */
final class TokenHeader {
  private static final int LLM_C_BYTES = 1024;
  private static final Map<Integer, Integer> LLM_C_ID_BYTES =
      Map.of(20240520, Short.BYTES, 20240801, Integer.BYTES);
  private static final String NUMPY = "\u0093NUMPY\u0001\u0000";
  private static final Pattern NUMPY_ARRAY =
      Pattern.compile(
          "\\{'descr': '<[ui]([24])', 'fortran_order': False, 'shape': \\((\\d{1,15}),\\)");

  private TokenHeader() {}

  /**
   * The bytes before the first id.
   *
   * @throws BadInputException if a header disagrees with {@code idBytes} or with the file's size
   */
  static int bytes(Path file, MemorySegment whole, int idBytes) {
    ByteBuffer start =
        ByteBuffer.wrap(
                Arrays.copyOf(
                    whole
                        .asSlice(0, Math.min(LLM_C_BYTES, whole.byteSize()))
                        .toArray(ValueLayout.JAVA_BYTE),
                    LLM_C_BYTES))
            .order(ByteOrder.LITTLE_ENDIAN);
    String text = new String(start.array(), StandardCharsets.ISO_8859_1);
    CleanText.refuseForeign(file, text);
    if (file.toString().endsWith(".gz")) {
      throw new BadInputException(
          file + " is compressed, but files of ids are read in place: unpack it");
    }
    Integer ofLlmC = LLM_C_ID_BYTES.get(start.getInt(0));
    if (ofLlmC != null) {
      return checked(
          file,
          whole,
          LLM_C_BYTES,
          Integer.toUnsignedLong(start.getInt(2 * Integer.BYTES)),
          ofLlmC,
          idBytes);
    }
    if (!text.startsWith(NUMPY)) {
      return 0;
    }
    Matcher array = NUMPY_ARRAY.matcher(text);
    if (!array.find()) {
      throw new BadInputException(
          file + " is no flat array of 16- or 32-bit ids: save array.ravel().astype(numpy.uint32)");
    }
    int header = NUMPY.length() + Short.BYTES + Short.toUnsignedInt(start.getShort(NUMPY.length()));
    return checked(
        file,
        whole,
        header,
        Long.parseLong(array.group(2)),
        Integer.parseInt(array.group(1)),
        idBytes);
  }

  private static int checked(
      Path file, MemorySegment whole, int header, long count, int ownIdBytes, int idBytes) {
    if (ownIdBytes != idBytes) {
      throw new BadInputException(
          "%s holds %d-byte ids by its header: set data.format to uint%d"
              .formatted(file, ownIdBytes, Byte.SIZE * ownIdBytes));
    }
    if (whole.byteSize() != header + count * idBytes) {
      throw new BadInputException(
          "%s has %d bytes, but its header promises %d ids, which take %d: make or download it again"
              .formatted(file, whole.byteSize(), count, header + count * idBytes));
    }
    return header;
  }
}
