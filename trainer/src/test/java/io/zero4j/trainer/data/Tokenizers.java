package io.zero4j.trainer.data;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Writes small tokenizers of the two kinds that published models have. */
public final class Tokenizers {
  public static final int BOS = 0;
  public static final int EOS = 1;
  public static final int VOCABULARY = 300;

  private static final String COMMON =
      """
      {"version": "1.0", "truncation": {"max_length": 5, "strategy": "LongestFirst", "stride": 0},
       "added_tokens": [%s, %s], %s,
       "model": {"type": "BPE", "byte_fallback": true}}
      """;
  private static final String SPECIAL =
      """
      {"id": %s, "content": "%s", "special": true, "single_word": false, "lstrip": false, "rstrip": false, "normalized": false}
      """;

  private Tokenizers() {}

  /** Like GPT-2's: it splits words, works on bytes, and adds no mark. */
  public static Path byteLevel(Path folder) throws IOException {
    List<String> alphabet = new ArrayList<>();
    int spare = 256;
    for (int value = 0; value < 256; value++) {
      boolean visible = (value > 32 && value < 127) || (value > 160 && value != 173);
      alphabet.add(Character.toString(visible ? value : spare++));
    }
    String level = "{\"type\": \"ByteLevel\", \"add_prefix_space\": false, \"trim_offsets\": true}";
    return write(
        folder,
        "\"pre_tokenizer\": %s, \"decoder\": %s".formatted(level, level),
        alphabet,
        "\u0120");
  }

  /** Like Llama 2's: it sees a text whole, with a space and a BOS before it. */
  public static Path sentencePiece(Path folder) throws IOException {
    List<String> alphabet = new ArrayList<>(List.of("\u2581", "t", "h", "e", "a", "n"));
    IntStream.range(0, 256).forEach(value -> alphabet.add("<0x%02X>".formatted(value)));
    String settings =
        """
        "normalizer": {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "\u2581"},
          {"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}]},
        "post_processor": {"type": "TemplateProcessing",
          "single": [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
          "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 0}}],
          "special_tokens": {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}}
        """;
    return write(folder, settings, alphabet, "\u2581");
  }

  private static Path write(Path folder, String settings, List<String> alphabet, String space)
      throws IOException {
    ObjectNode root =
        (ObjectNode)
            new ObjectMapper()
                .readTree(
                    COMMON.formatted(
                        SPECIAL.formatted(BOS, "<s>"), SPECIAL.formatted(EOS, "</s>"), settings));
    ObjectNode vocabulary =
        root.withObjectProperty("model").putObject("vocab").put("<s>", BOS).put("</s>", EOS);
    alphabet.forEach(token -> vocabulary.put(token, vocabulary.size()));
    ArrayNode merges = root.withObjectProperty("model").putArray("merges");
    // The first two reach across the end of a word.
    for (String merge : List.of("n _", "_ _", "t h", "th e", "_ the", "a a", "_ a")) {
      merges.add(merge.replace("_", space));
      vocabulary.put(merge.replace(" ", "").replace("_", space), vocabulary.size());
    }
    return Files.writeString(
        Files.createDirectories(folder).resolve(Tokenizer.NAME), root.toString());
  }
}
