package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CleanTextTest {
  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE", "UTF-32BE"})
  void noCharacterOrLineEndIsSplitBetweenBlocks(String encoding, @TempDir Path folder)
      throws IOException {
    String saved = "a😀\r\n".repeat(80_000) + "\r";
    Path file = Files.writeString(folder.resolve("f"), "\ufeff" + saved, Charset.forName(encoding));
    try (InputStream in = CleanText.open(file, _ -> {})) {
      assertThat(in.readAllBytes())
          .isEqualTo(saved.replace("\r\n", "\n").getBytes(StandardCharsets.UTF_8));
    }
  }
}
