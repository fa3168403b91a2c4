package io.zero4j.runtime.file;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.FileTime;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class OwnedFilesTest {
  @TempDir Path root;
  private Path folder;

  private OwnedFiles owned() {
    return new OwnedFiles(folder, _ -> false);
  }

  private void replaceAll(String content, String... names) throws IOException {
    try (Replacement files = owned().replace()) {
      for (String name : names) {
        files.write(name, content.getBytes(UTF_8));
      }
      files.commit(owned().list());
    }
  }

  @BeforeEach
  void writeSome() throws IOException {
    folder = root.resolve("out");
    replaceAll("old", "a", "b", "sub/c");
  }

  @Test
  void oursAreReplacedOrRemovedAndTheUsersStay() throws IOException {
    Files.writeString(folder.resolve("notes"), "mine");
    replaceAll("new", "a");
    assertThat(folder.toFile().list()).containsExactlyInAnyOrder(".zero4j-files", "a", "notes");
    assertThat(folder.resolve("a")).hasContent("new");
    owned().delete(List.of(folder.resolve("a"), folder.resolve("notes")));
    assertThat(folder.toFile().list()).containsExactly("notes");
  }

  @Test
  void nothingChangesWithoutACommit() throws IOException {
    try (Replacement files = owned().replace()) {
      files.write("a", new byte[1]);
    }
    assertThat(folder.resolve("a")).hasContent("old");
    assertThat(folder.toFile().list()).hasSize(4);
    assertThat(root.toFile().list()).containsExactly("out");
  }

  @Test
  void anEditOrALinkMakesAFileTheUsersButANewTimeDoesNot() throws IOException {
    Files.writeString(folder.resolve("a"), "odd");
    Files.createSymbolicLink(
        folder.resolve("b"), Files.move(folder.resolve("b"), root.resolve("b")));
    Files.setLastModifiedTime(folder.resolve("sub/c"), FileTime.fromMillis(0));
    assertThat(owned().list()).containsExactly(folder.resolve("sub/c"));
    assertThatThrownBy(() -> owned().requireReplaceable(List.of(folder.resolve("a")), "go"))
        .hasMessageContaining("was changed since");
  }

  @Test
  void whatTurnsUpInTheWayIsSetAsideUnlessItIsTheSame() throws IOException {
    Files.writeString(folder.resolve("d"), "mine");
    Files.writeString(folder.resolve("e"), "new");
    replaceAll("new", "d", "e");
    assertThat(folder.resolve("aside/d")).hasContent("mine");
    assertThat(folder.resolve("e")).hasContent("new");
    assertThat(owned().list()).containsExactly(folder.resolve("d"));
  }

  @Test
  void aPlaceThatCannotBeWrittenIsNamed() throws IOException {
    Path link = Files.createSymbolicLink(root.resolve("link"), root.resolve("unmounted"));
    assertThatThrownBy(() -> OwnedFiles.requireWritable(link.resolve("model"), "go"))
        .hasMessageContaining(link + " is a link to nothing");
  }
}
