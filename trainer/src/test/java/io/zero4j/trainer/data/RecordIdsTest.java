package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.models.TrainingPass.Sample;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.OptionalInt;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Records get the ids that Transformers and TRL give them. */
class RecordIdsTest extends CorpusFixture {
  private static final String ALPACA = "prompt: [\"q\", \"more\"], completion: \"a\", ";

  /** The first row's text, with a bar before its first counted token. */
  private String shown(String record, String settings) throws IOException {
    try (Corpus corpus = open(write("a.jsonl", record), 60, settings)) {
      Row row = corpus.samples().rows().row(0);
      TextCodec codec = corpus.samples().codec().orElseThrow();
      int[] ids = row.ids();
      return codec.decode(Arrays.copyOf(ids, row.firstCounted()))
          + "|"
          + codec.decode(Arrays.copyOfRange(ids, row.firstCounted(), ids.length));
    }
  }

  @Test
  void aCompletionIsTokenizedWithItsPromptAndGainsNoSpace() throws IOException {
    Path file = Tokenizers.sentencePiece(folder);
    try (Corpus corpus =
            open(
                write("a.jsonl", "{\"q\": \"the\", \"a\": \" a the\"}"), 6, through(file) + PAIRS);
        Tokenizer tokenizer = tokenizer(file)) {
      int the = tokenizer.encode("the")[0];
      int a = tokenizer.encode("a")[0];
      Sample row = corpus.samples().read(0);
      assertThat(row.inputs()).containsExactly(Tokenizers.BOS, the, a, the, Tokenizers.EOS, 0);
      assertThat(row.targets()).containsExactly(-1, a, the, Tokenizers.EOS, -1, -1);
      assertThat(corpus.samples().tokens(0, 3)).isEqualTo(15);
      assertThat(corpus.notes()).contains("Padding: 17% of 1 rows of 6 tokens");
      assertThat(tokenizer.startOf("<s>the")).isEmpty();
    }
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = ';',
      textBlock =
          """
      {"q": "x t", "a": "he"}; x| the</s>
      {"q": "\ud83d\ude00\ud83d\ude00\u00e9", "a": "xy"}; \ud83d\ude00\ud83d\ude00\u00e9|xy</s>
      {"q": "x", "a": "y</s>"}; x|y</s>
      {"q": "x</s>", "a": ""}; x</s>|</s>
      {"q": 1e3, "a": 3.10}; 1e3|3.10</s>
      {"q": "x", "a": "NaN"}; x|NaN</s>
      """)
  void aTokenCountsIfAnyOfItLiesInTheCompletion(String record, String row) throws IOException {
    assertThat(shown(record, through(Tokenizers.byteLevel(folder)) + PAIRS)).isEqualTo(row);
  }

  @Test
  void theBosIsAddedOnlyOnRequestAndNeverTwice() throws IOException {
    String settings = through(Tokenizers.byteLevel(folder));
    String record = "{\"q\": \"x\", \"a\": \"y\"}";
    write("tokenizer_config.json", "{\"bos_token\": \"<s>\"}");
    assertThat(shown(record, settings + PAIRS)).isEqualTo("x|y</s>");
    write("tokenizer_config.json", "{\"bos_token\": \"<s>\", \"add_bos_token\": true}");
    assertThat(shown(record, settings + PAIRS)).isEqualTo("<s>x|y</s>");
    assertThat(shown(record.replace("x", "<s>x"), settings + PAIRS)).isEqualTo("<s>x|y</s>");
    int[] once = {0, 2 + 'x', 1, 0, 2 + 'y', 1};
    assertThat(ids(write("b.jsonl", "{\"text\": \"<s>x</s>\"}{\"text\": \"y\"}"), settings))
        .isEqualTo(once);
    write("set/a.txt", "<s>x</s>");
    write("set/b.txt", "y</s>");
    assertThat(ids("set", settings)).isEqualTo(once);
  }

  @Test
  void aRecordOfManyPiecesCountsFromItsCompletion() throws IOException {
    Path file = Tokenizers.byteLevel(folder);
    String prompt = "the \ud83d\ude00 ".repeat(6000) + "x";
    String completion = " an".repeat(12_000);
    Path records = write("a.jsonl", "{\"q\": \"%s\", \"a\": \"%s\"}".formatted(prompt, completion));
    try (Corpus corpus = open(records, 1 << 17, through(file) + PAIRS);
        Tokenizer tokenizer = tokenizer(file)) {
      Row row = corpus.samples().rows().row(0);
      assertThat(Arrays.mismatch(row.ids(), tokenizer.encode(prompt + completion + "</s>")))
          .isEqualTo(-1);
      assertThat(row.firstCounted()).isEqualTo(tokenizer.encode(prompt).length);
      assertThat(IntStream.range(row.firstCounted(), row.ids().length).allMatch(row::counts))
          .isTrue();
    }
  }

  @Test
  void nanIsAnAbsentField() throws IOException {
    assertThat(shown("{\"q\": \"x\", \"more\": NaN, \"a\": \"y\"}", ALPACA)).isEqualTo("x\n\n|y\0");
    assertRefused(write("b.jsonl", "{\"q\": \"x\", \"a\": NaN}"), PAIRS, "line 1", "holds no text");
  }

  @Test
  void aPromptFieldThatNoRecordHasIsRefused() throws IOException {
    Path misspelt = write("a.jsonl", "{\"q\": \"x\", \"mroe\": \"z\", \"a\": \"y\"}");
    Path lacking = write("set/b.jsonl", "{\"q\": \"x\", \"a\": \"y\"}");
    Path whole = write("set/c.jsonl", "{\"q\": \"x\", \"more\": null, \"a\": \"y\"}");
    assertRefused(misspelt, ALPACA, "\"more\" (data.prompt)", "[q, mroe, a]");
    assertRefused(whole, ALPACA + "eval_path: \"" + misspelt + "\"", "data.eval_path", "mroe");
    assertThat(rows(whole, 4, ALPACA + "eval_path: \"" + lacking + "\"")).hasSize(8);
    assertRefused(lacking, ALPACA, "\"more\" (data.prompt)");
    assertThat(rows("set", 4, ALPACA)).hasSize(16);
  }

  @Test
  void theTokenizersSettingsNameItsMarksAndMayAddThem() throws IOException {
    Path file = Tokenizers.byteLevel(folder);
    write("tokenizer_config.json", "{\"eos_token\": {\"content\": \"<s>\"}}");
    try (Tokenizer tokenizer = tokenizer(file)) {
      assertThat(tokenizer.marks())
          .isEqualTo(new TextCodec.Marks(List.of(), List.of(), OptionalInt.of(0)));
      assertThat(tokenizer.decode(tokenizer.encode("\ud83d\ude00 \ud83d\0")))
          .isEqualTo("\ud83d\ude00 \ufffd\0");
    }
    write(
        "tokenizer_config.json",
        "{\"eos_token\": \"<end>\", \"added_tokens_decoder\": {\"265\": {\"content\": \"<go>\"}}}");
    try (Tokenizer tokenizer = tokenizer(file)) {
      assertThat(tokenizer.encode("<go><end>")).containsExactly(265, 266);
      assertThat(tokenizer.marks().end()).hasValue(266);
    }
  }
}
