package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.lang.foreign.ValueLayout;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.attribute.FileTime;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class TokenCacheTest extends CorpusFixture {
  private List<Path> entries() throws IOException {
    try (Stream<Path> files = Files.list(folder.resolve(".cache"))) {
      return files.filter(file -> !file.toString().endsWith(".lock")).toList();
    }
  }

  @Test
  void idsAreMadeOnceAndOnlyTheirOwnerReadsThem() throws IOException {
    Path file = write("a.jsonl", "{\"text\": \"one\"}");
    int[] first = ids(file, "");
    Path entry = entries().getFirst();
    assertThat(ids(file, "")).isEqualTo(first);
    assertThat(entries()).containsExactly(entry);
    assertThat(PosixFilePermissions.toString(Files.getPosixFilePermissions(entry)))
        .isEqualTo("rw-------");
    assertThat(
            PosixFilePermissions.toString(Files.getPosixFilePermissions(folder.resolve(".cache"))))
        .isEqualTo("rwx------");
    assertThat(ids(write("a.jsonl", "{\"text\": \"two\"}"), "")).containsExactly('t', 'w', 'o', 0);
  }

  @Test
  void anEntryThatIsDamagedAnywhereIsMadeAgain() throws IOException {
    Path file = write("a.jsonl", RECORDS);
    List<Integer> clean = rows(file, 12, PAIRS);
    byte[] whole = Files.readAllBytes(entries().getFirst());
    for (int at = 0; at < whole.length; at += 7) {
      byte[] damaged = Arrays.copyOf(whole, at % 3 == 0 ? at : whole.length);
      if (at < damaged.length) {
        damaged[at] ^= 1;
      }
      Path broken = Files.write(entries().getFirst(), damaged);
      assertThat(rows(file, 12, PAIRS)).isEqualTo(clean);
      Files.delete(broken);
      assertThat(entries())
          .singleElement()
          .satisfies(entry -> assertThat(entry).hasBinaryContent(whole));
    }
  }

  /** The lock's file is gone, so it keeps nobody out, as on NFS without locks. */
  @Test
  void twoWritersAtOnceLeaveEachOthersEntryAlone() throws IOException {
    Path file = write("a.txt", "abc");
    DataFiles data = new DataFiles("data.path", file, List.of(file), List.of());
    TokenCache cache = new TokenCache(folder.resolve(".cache"));
    List<TokenCache.Entry> others = new ArrayList<>();
    TokenCache.Entry ours =
        cache.of(
            data,
            "",
            (ids, _) -> {
              ids.write(1);
              try (Stream<Path> files = Files.list(cache.folder())) {
                Files.delete(
                    files
                        .filter(each -> each.toString().endsWith(".lock"))
                        .findAny()
                        .orElseThrow());
              }
              others.add(cache.of(data, "", (same, _) -> same.write(new byte[] {1, 2})));
              ids.write(2);
            });
    try (MappedFile first = others.getFirst().file();
        MappedFile second = ours.file()) {
      assertThat(entries()).containsExactly(first.path()).containsExactly(second.path());
      assertThat(ours.ids().toArray(ValueLayout.JAVA_BYTE)).containsExactly(1, 2);
    }
  }

  @Test
  void aFileThatGrowsWhileItIsTokenizedIsRefused() throws IOException {
    Path file = write("a.txt", "abc");
    TokenCache.Maker overtaken =
        (ids, _) -> {
          ids.write(1);
          write("a.txt", "abcd");
        };
    DataFiles data = new DataFiles("data.path", file, List.of(file), List.of());
    assertThatThrownBy(() -> new TokenCache(folder.resolve(".cache")).of(data, "", overtaken))
        .hasMessageContaining("changed while it was read");
    assertThat(entries()).isEmpty();
  }

  @ParameterizedTest
  @CsvSource({"a.txt, 0", "a.txt, 9", "a.txt, 20000", "a.jsonl, 0", "a.jsonl, 20000"})
  void dataThatIsWrittenDuringARunFailsIt(String name, int bytes) throws IOException {
    boolean cached = name.endsWith("jsonl");
    Path file = write(name, cached ? RECORDS : "x".repeat(20_000));
    Files.setLastModifiedTime(file, FileTime.fromMillis(0));
    try (Corpus corpus = open(file, 4, cached ? PAIRS : "")) {
      Path mapped = cached ? entries().getFirst() : file;
      Files.writeString(mapped, "y".repeat(bytes));
      assertThatThrownBy(() -> corpus.samples().read(corpus.samples().perEpoch() - 1))
          .isInstanceOf(RunFailedException.class)
          .hasMessageContainingAll(mapped.toString(), "during the run");
    }
  }

  @Test
  void aFileThatIsReplacedWholeIsStillReadAsItWas() throws IOException {
    Path file = write("a.txt", "abcdefgh");
    try (Corpus corpus = open(file, 4, "")) {
      Files.move(write("b.txt", "other"), file, StandardCopyOption.REPLACE_EXISTING);
      assertThat(corpus.samples().read(0).inputs()).containsExactly('a', 'b', 'c', 'd');
    }
  }

  /** Checkpoints hold these values. */
  @Test
  void theFingerprintIsOfTheIdsAlone() throws IOException {
    try (Corpus mapped = open(write("a.txt", "abc\ndefg"), 4, "");
        Corpus cached = open(write("b.txt", "\ufeffabc\r\ndefg"), 2, "");
        Corpus records = open(write("c.jsonl", RECORDS), 12, PAIRS)) {
      assertThat(mapped.samples().fingerprint())
          .isEqualTo(cached.samples().fingerprint())
          .isEqualTo("e79eecc99d5aff1e82cf8acff04c7d65");
      assertThat(records.samples().fingerprint()).isEqualTo("f262165354f1b5aea7a33fa2221ff811");
    }
  }
}
