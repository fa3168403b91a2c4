package io.zero4j.benchmarks.peers;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;

/** Records of 20 to 160 tokens, a quarter of each a prompt, whose bytes are the ids. */
final class ShortRecords {
  private static final String FILE = "records.jsonl";
  private static final int COUNT = 4000;
  private static final int SHORTEST = 20;
  private static final int LONGEST = 160;

  private ShortRecords() {}

  /** The {@code data} section of a job that lies beside the records. */
  static Map<String, ?> section(int length) {
    return Map.of(
        "path", FILE, "prompt", "prompt", "completion", "completion", "sequence_length", length);
  }

  /** The share of padding in rows that each hold one. */
  static double padding(int length) {
    return 1 - (SHORTEST + LONGEST) / 2.0 / length;
  }

  static void write(Path folder) throws IOException {
    ObjectMapper json = new ObjectMapper();
    Random random = new Random(1);
    List<String> lines = new ArrayList<>();
    for (int record = 0; record < COUNT; record++) {
      // One more token ends the record.
      String text =
          random
              .ints(random.nextInt(SHORTEST - 1, LONGEST), 'a', 'z' + 1)
              .collect(StringBuilder::new, StringBuilder::appendCodePoint, StringBuilder::append)
              .toString();
      int prompt = text.length() / 4;
      lines.add(
          json.writeValueAsString(
              Map.of("prompt", text.substring(0, prompt), "completion", text.substring(prompt))));
    }
    Files.write(folder.resolve(FILE), lines);
  }
}
