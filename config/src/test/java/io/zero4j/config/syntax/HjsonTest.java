package io.zero4j.config.syntax;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.charset.Charset;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class HjsonTest {
  private static final String CLEAN =
      "{\n\"a\": 1,\n\"b\": {\"c\": [0.5, true, null], \"d\": \"é x\"}\n}\n";

  @ParameterizedTest
  @ValueSource(
      strings = {
        "# one\n{ // two\n\"a\": 1, /* three\n */ \"b\": {\"c\": [0.5, true, null,], \"d\": \"é x\",},}",
        "{\n\"a\": 1 # one\n\"b\": {\"c\": [0.5\ntrue\nnull]\n\"d\": \"\\u00e9 x\"}}",
        "a: 1e0\nb:\n{\n c: [5e-1, true, null]\n d: é x\n}",
        "'a': 1.0, b: {c: [0.5, true, null], d:\n  '''\n  é x\n  '''}"
      })
  void commentsAndLooseCommasAndQuotesLoad(String text) {
    assertThat(Hjson.parse("f", text).json()).isEqualTo(Hjson.parse("f", CLEAN).json());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      quoteCharacter = '`',
      textBlock =
          """
      {~"a": {~"b": 1~}                | line 1: this { is still open where the text ends, on line 4
      {~"a": [1,~2                     | line 2: this [
      {~"a": 1,~"a": 2}                | line 3: duplicate key "a", first on line 2
      {~"a": BATCH,~"b": 1}            | line 2: BATCH, is an unfilled placeholder
      {~"a": ZERO_STAGE~}              | line 2: ZERO_STAGE is an unfilled placeholder
      {~"a": ${stage}~}                | line 2: ${stage} is an unfilled placeholder
      {~"a": {{ stage }}~}             | line 2: {{ starts an unfilled placeholder
      {~"a": True,~}                   | line 2: True, is
      {~"a": 1 "b": 2~}                | line 2: found 1 "b": 2
      {~"a": ,~}                       | line 2: a value is missing
      {~"a": "b~}                      | line 2: this string is never closed
      {~"a": "C:\\data"}               | line 2: a backslash
      {~“a”: 1}                        | line 2: found a curly quote
      {"a": 1}~}                       | line 2: text follows
      {~/* a                           | line 2: this comment
      [1]                              | line 1: a config is an object
      ~# nothing~                      | is empty
      """)
  void brokenTextFailsWithItsLine(String lines, String message) {
    assertThatThrownBy(() -> Hjson.parse("f", lines.replace('~', '\n')))
        .isInstanceOf(BadInputException.class)
        .hasMessageContaining("f " + message);
  }

  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"})
  void everyEncodingAndLineEndGivesTheSameKeysAndLines(String encoding, @TempDir Path folder)
      throws IOException {
    for (String mark : encoding.equals("UTF-8") ? List.of("", "\ufeff") : List.of("\ufeff")) {
      for (String end : List.of("\n", "\r\n", "\r")) {
        Path file =
            Files.write(
                folder.resolve("f"),
                (mark + CLEAN.replace("\n", end)).getBytes(Charset.forName(encoding)));
        assertThat(Hjson.parse("f", TextFile.read(file))).isEqualTo(Hjson.parse("f", CLEAN));
      }
    }
  }

  @ParameterizedTest
  @CsvSource({"ISO-8859-1, 20002", "UTF-16LE, 1"})
  void anUnmarkedEncodingIsRefusedWithItsLine(String encoding, int line, @TempDir Path folder)
      throws IOException {
    String text = "# a comment\n".repeat(20_001) + "a: \"é\"\nb: 1\n";
    Path file = Files.writeString(folder.resolve("f"), text, Charset.forName(encoding));
    assertThatThrownBy(() -> TextFile.read(file))
        .hasMessageContainingAll("line " + line + ":", "save the file as UTF-8");
  }

  @Test
  void sizeNestingAndKeysAreLimited(@TempDir Path folder) throws IOException {
    Path large = Files.write(folder.resolve("f"), new byte[Hjson.MAX_SIZE + 1]);
    assertThatThrownBy(() -> TextFile.read(large)).hasMessageContaining("1 MiB");
    assertThatThrownBy(() -> Hjson.parse("f", "a: " + "[".repeat(100_000)))
        .hasMessageContaining("32 levels");
    String keys =
        IntStream.rangeClosed(0, Hjson.MAX_KEYS)
            .mapToObj(i -> "k" + i + ": 1\n")
            .collect(Collectors.joining());
    assertThatThrownBy(() -> Hjson.parse("f", keys)).hasMessageContaining("10000 keys");
  }
}
