package io.zero4j.trainer.output;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class JsonTextTest {
  @TempDir Path folder;

  @Test
  void ourOwnFileIsReplacedUntilTheUserEditsIt() throws IOException {
    Path file = Files.createFile(folder.resolve("fit.json"));
    for (String text : new String[] {"{}", "[]"}) {
      JsonText.requireSavable(file, "name another");
      JsonText.save(file, text);
      assertThat(file).hasContent(text);
    }
    assertThat(folder.resolve("aside")).doesNotExist();
    Files.writeString(file, "[1]");
    assertThatThrownBy(() -> JsonText.requireSavable(file, "name another"))
        .hasMessageContainingAll("fit.json", "changed since", "name another");
  }

  @Test
  void aUsersFileIsKept() throws IOException {
    Path file = Files.writeString(folder.resolve("job.json"), "mine");
    JsonText.save(file, "{}");
    assertThat(file).hasContent("{}");
    assertThat(folder.resolve("aside/job.json")).hasContent("mine");
  }
}
