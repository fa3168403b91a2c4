package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;

class ConfigReferenceTest {
  private static final Path PAGE = Path.of("..", "docs", "config.md");

  @Test
  void theReferenceIsCurrent() throws IOException {
    String page = Files.readString(PAGE);
    String current =
        page.substring(0, page.indexOf(ConfigReference.MARK)) + ConfigReference.markdown();
    if ("1".equals(System.getenv("ZERO4J_WRITE_DOCS"))) {
      Files.writeString(PAGE, current);
    }
    assertThat(Files.readString(PAGE).equals(current))
        .as("docs/config.md is current; run this test with ZERO4J_WRITE_DOCS=1 to rewrite it")
        .isTrue();
  }

  @Test
  void theSchemaIsCurrent() throws IOException {
    Path file = PAGE.resolveSibling("config.schema.json");
    if ("1".equals(System.getenv("ZERO4J_WRITE_DOCS"))) {
      Files.writeString(file, Schema.json());
    }
    assertThat(Files.readString(file).equals(Schema.json()))
        .as(
            "docs/config.schema.json is current; run this test with ZERO4J_WRITE_DOCS=1 to rewrite it")
        .isTrue();
  }

  @Test
  void everyDefaultIsAValueOfItsKey() {
    List<Key> keys = Keys.CHAPTERS.stream().flatMap(chapter -> chapter.keys().stream()).toList();
    assertThat(keys).extracting(Key::name).doesNotHaveDuplicates();
    assertThat(keys)
        .filteredOn(
            key -> !key.fallback().isMissingNode() && !key.fallback().asText().equals("auto"))
        .isNotEmpty()
        .allMatch(key -> key.kind().accepts().test(key.fallback()));
  }
}
