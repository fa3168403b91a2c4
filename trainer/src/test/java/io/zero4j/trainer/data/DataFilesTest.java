package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class DataFilesTest extends CorpusFixture {
  private String heldOut(String name) {
    return "eval_path: \"" + folder.resolve(name) + "\", ";
  }

  @Test
  void foldersAndGlobsAreReadInTheOrderOfTheirNames() throws IOException {
    write("set/b.JSONL", "{\"text\": \"b\"}");
    write("set/a.jsonl", "{\"text\": \"a\"}");
    write("set/deep/c.jsonl", "{\"text\": \"c\"}");
    write("set/.hidden.jsonl", "broken");
    write("set/README.md", "broken");
    write("set/dataset_info.json", "{}");
    assertThat(ids("set", "format: \"jsonl\"")).containsExactly('a', 0, 'b', 0, 'c', 0);
    assertThat(ids("set", "text: \"text\"")).hasSize(6);
    assertThat(ids("set/**/*.jsonl", "")).containsExactly('a', 0, 'c', 0);
    assertThat(ids("set/**/*.jsonl", heldOut("set/a.jsonl"))).containsExactly('c', 0);
    assertRefused("set/*.csv", "", "no file matches");
    assertRefused("set/*", "", "README.md", "data.format");
  }

  @Test
  void whatDescribesADataSetIsNotItsData() throws IOException {
    write("set/LICENSE.txt", "Free to use.");
    write("set/Readme.MD", "Questions and answers.");
    write("set/Apache/LICENSE-2.0.txt", "Free to use.");
    write("set/Apache/README_zh-CN.md", "Questions and answers.");
    assertRefused("set", "", "holds no file", "data.format");
    write("set/part1.txt", "abc");
    write("set/PART2.TXT", "de");
    assertThat(ids("set", "")).containsExactly('d', 'e', 'a', 'b', 'c');
    write("set/train.jsonl", RECORDS);
    assertRefused("set", "", "train.jsonl", "set data.format");
    assertThat(notes("set", "format: \"text\"")).contains("LICENSE.txt, Readme.MD, train.jsonl");
  }

  @ParameterizedTest
  @ValueSource(strings = {"b.txt.bz2", "deep/b.CSV", "b.parquet", "b.pdf", "chapter2"})
  void aFolderLosesNoFileThatItCannotRead(String name) throws IOException {
    write("set/a.txt", "abcdefgh");
    write("set/" + name, "ijkl");
    assertRefused("set", "format: \"text\"", name, "glob");
  }

  @Test
  void aLinkToNothingIsNotPassedOver() throws IOException {
    Files.createSymbolicLink(
        write("set/a.txt", "abcdefgh").resolveSibling("b.txt"), Path.of("gone"));
    assertRefused("set", "", "b.txt", "link to nothing");
    assertRefused("set/*.txt", "", "b.txt", "link to nothing");
  }

  @ParameterizedTest
  @ValueSource(strings = {"a.csv", "A.TSV", "a.csv.gz"})
  void aTableIsProseOnlyOnRequest(String name) throws IOException {
    write(name, "q,a\nthe,an\n");
    assertRefused(name, "", name, "only [q, a]", "data.prompt");
    assertRefused(write("b.txt", "abcdefgh"), heldOut(name), "data.eval_path", name);
    assertThat(ids(name, "format: \"text\"")).startsWith('q', ',');
  }

  @Test
  void recordsUnderAnotherNameAreNotProse() throws IOException {
    assertRefused(write("a.jsonl.txt", RECORDS), "", "set data.format to jsonl");
    write("set/a.txt", "abcdefgh");
    write("set/b.txt", RECORDS);
    assertRefused("set", "", "b.txt", "set data.format to jsonl");
  }

  @Test
  void aRunWithinTheFolderIsNotItsData() throws IOException {
    write("set/a.txt", "abcde");
    for (String name :
        List.of(".zero4j-files", "metrics.jsonl", "sample.txt", "model/merges.txt")) {
      write("set/runs/one/" + name, "xyz");
    }
    assertThat(ids("set", "")).containsExactly('a', 'b', 'c', 'd', 'e');
  }

  @Test
  void heldOutFilesAreNeverTrainedOn() throws IOException {
    Path file = write("set/train.txt", "abcdefghijk");
    Files.createSymbolicLink(folder.resolve("soft.txt"), file);
    Files.createLink(folder.resolve("hard.txt"), file);
    for (String name : List.of("set", "soft.txt", "hard.txt")) {
      assertRefused("set", heldOut(name), "data.eval_path", "covers every file");
    }
    write("set/test-00000.txt", "lmnopq");
    assertThat(ids("set", "")).hasSize(11);
    assertThat(ids("set", heldOut("set/test-*"))).hasSize(11);
  }
}
