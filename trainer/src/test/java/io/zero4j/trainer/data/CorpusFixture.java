package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.config.Job;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.junit.jupiter.api.io.TempDir;

/** Opens data in a folder of its own, for a fresh model of 300 tokens. */
abstract class CorpusFixture {
  static final String MODEL =
      "{\"model_type\": \"gpt2\", \"vocab_size\": 300, \"n_positions\": 131072, \"n_layer\": 1, \"n_head\": 1, \"n_embd\": 8}";
  static final String PAIRS = "prompt: \"q\", completion: \"a\"";
  static final String RECORDS =
      "{\"q\": \"the\", \"a\": \"\u00e9\ud83d\ude00\"}\n{\"q\": \"\", \"a\": \"an\"}\n";

  @TempDir Path folder;

  Corpus open(Object path, int length, String settings) {
    Job job =
        ZeroConfig.parse(
                "model: {preset: \"none\"}\ntrain: {steps: 1}\ndata: {path: \"%s\", cache: \"%s\", sequence_length: %s, shuffle: false, %s}"
                    .formatted(
                        folder.resolve(path.toString()),
                        folder.resolve(".cache"),
                        length,
                        settings))
            .job();
    return Corpus.open(job, Models.fromConfig(MODEL, "the test's model", ModelOptions.of(1)));
  }

  /** Every row's inputs and then its targets. */
  List<Integer> rows(Object path, int length, String settings) {
    try (Corpus corpus = open(path, length, settings)) {
      corpus.check();
      return LongStream.range(0, corpus.samples().perEpoch())
          .mapToObj(corpus.samples()::read)
          .flatMapToInt(
              row -> IntStream.concat(Arrays.stream(row.inputs()), Arrays.stream(row.targets())))
          .boxed()
          .toList();
    }
  }

  int[] ids(Object path, String settings) {
    List<Integer> rows = rows(path, 1, settings);
    return IntStream.range(0, rows.size())
        .filter(i -> i == 0 || i % 2 == 1)
        .map(rows::get)
        .toArray();
  }

  Path write(String name, String text) throws IOException {
    Files.createDirectories(folder.resolve(name).getParent());
    return Files.writeString(folder.resolve(name), text);
  }

  static String through(Path tokenizer) {
    return "tokenizer: \"" + tokenizer + "\", ";
  }

  void assertRefused(Object path, String settings, String... words) {
    assertThatThrownBy(() -> rows(path, 4, settings))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll(words);
  }

  String notes(Object path, String settings) {
    try (Corpus corpus = open(path, 4, settings)) {
      return String.join("\n", corpus.notes());
    }
  }

  Tokenizer tokenizer(Path file) {
    return new Tokenizer(file, folder, MODEL);
  }
}
