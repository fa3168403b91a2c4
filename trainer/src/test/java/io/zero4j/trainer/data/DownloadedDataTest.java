package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.github.luben.zstd.ZstdOutputStream;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import org.tukaani.xz.LZMA2Options;
import org.tukaani.xz.XZOutputStream;

class DownloadedDataTest extends CorpusFixture {
  private static final String CLEAN =
      "{\"q\": \"x,;\\n\\\"\", \"a\": 3.10}\n{\"q\": \"\", \"a\": \"an\"}\n";

  private List<Integer> clean() throws IOException {
    return rows(write("clean.jsonl", CLEAN), 12, PAIRS);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "q,a\n\"x,;\n\"\"\",3.10\n,an",
        "q, a\n\"x,;\n\"\"\", 3.10\n, \"an\"",
        "\ufeffsep=;\r\nq;a;\r\n\"x,;\r\n\"\"\";3.10;\r\n;an;\r\n;;\r\n",
        "Pairs, as of May\n\n\tq\t a \n0\t\"x,;\n\"\"\"\t3.10\n\tq\ta\n1\t\tan\n"
      })
  void aTableGivesTheRowsOfItsRecords(String table) throws IOException {
    assertThat(rows(write("set/A.CSV", table).getParent(), 12, PAIRS)).isEqualTo(clean());
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {"x,y,z | under no column", "x | holds no text", "x,\"y | not valid CSV"})
  void aBrokenRowNamesItsLine(String row, String fault) throws IOException {
    assertRefused(
        write("a.csv", "q,a\n\"two\nlines\",y\n" + row + "\n"), PAIRS, "a.csv, line 4", fault);
  }

  @ParameterizedTest
  @ValueSource(strings = {"a.jsonl.xz", "a.jsonl.zst"})
  void aPackedFileIsReadWholeOrRefused(String name) throws IOException {
    ByteArrayOutputStream packed = new ByteArrayOutputStream();
    try (OutputStream out =
        name.endsWith("xz")
            ? new XZOutputStream(packed, new LZMA2Options(0))
            : new ZstdOutputStream(packed)) {
      out.write(CLEAN.getBytes(StandardCharsets.UTF_8));
    }
    assertThat(rows(Files.write(folder.resolve(name), packed.toByteArray()), 12, PAIRS))
        .isEqualTo(clean());
    assertRefused(
        Files.write(folder.resolve(name), Arrays.copyOf(packed.toByteArray(), packed.size() - 9)),
        PAIRS,
        name,
        "complete");
  }

  /** PyArrow wrote the file, with 30 pairs in several row groups. */
  @Test
  void parquetGivesTheRowsOfItsRecords() throws IOException {
    String fields = "prompt: \"prompt\", completion: \"completion\"";
    Path first = write("first.jsonl", "{\"prompt\": \"gull:\", \"completion\": \" gull\"}");
    Path last =
        write("last.jsonl", "{\"prompt\": \"rope salt wind:\", \"completion\": \" keel gull\"}");

    assertThat(
            rows(Path.of("src/test/resources/pairs-snappy.parquet").toAbsolutePath(), 64, fields))
        .startsWith(rows(first, 64, fields).toArray(Integer[]::new))
        .endsWith(rows(last, 64, fields).toArray(Integer[]::new));
  }

  @Test
  void whatIsNoParquetIsRefusedWithTheCure() throws IOException {
    assertRefused(write("a.parquet", "PAR1 and no more"), PAIRS, "a.parquet", "download it again");
    assertRefused(write("a.parquet", "version https://git-lfs"), PAIRS, "git lfs pull");
  }

  @Test
  void aDataSetsOtherSplitsAreNeverTrainedOn() throws IOException {
    write("set/data/train-00000.jsonl", "{\"text\": \"a\"}");
    write("set/data/test-00000.jsonl", "{\"text\": \"t\"}");
    write("set/validation/0.jsonl", "{\"text\": \"v\"}");
    assertThat(ids("set", "")).containsExactly('a', 0);
    try (Corpus corpus = open("set", 1, "")) {
      assertThat(corpus.samples().heldOut().orElseThrow().row(0).ids()).containsExactly('v', 0);
    }
    write("other.jsonl", "{\"text\": \"o\"}");
    try (Corpus corpus = open("other.jsonl", 1, "eval_path: \"" + folder.resolve("set") + "\"")) {
      assertThat(corpus.samples().heldOut().orElseThrow().row(0).ids()).containsExactly('v', 0);
      assertThat(corpus.samples().heldOut().orElseThrow().count()).isOne();
    }
    write("set/extra.jsonl", "{\"text\": \"e\"}");
    assertRefused("set", "", "extra.jsonl", "data.eval_path");
  }

  @Test
  void aTestSplitBesideOtherRecordsIsNotTrainedOnUnasked() throws IOException {
    write("set/data.jsonl", "{\"text\": \"a\"}");
    write("set/unit-test.jsonl", "{\"text\": \"u\"}");
    assertThat(ids("set", "")).containsExactly('a', 0, 'u', 0);
    Path test = write("set/test.jsonl", "{\"text\": \"t\"}");
    assertRefused("set", "", "holds test.jsonl", "data.eval_path");
    assertThat(ids("set", "eval_path: \"" + test + "\"")).containsExactly('a', 0, 'u', 0);
    assertThat(ids("set/*.jsonl", "")).contains('t');
  }

  private Corpus mixed(String more) throws IOException {
    String job =
        "model: {preset: \"none\"}\ntrain: {steps: 1}\ndata: {cache: \"%s\", sequence_length: 1, holdout: 1, mix: [{path: \"%s\", weight: 3}, {path: \"%s\", prompt: \"q\", completion: \"a\", %s}]}"
            .formatted(
                folder.resolve(".cache"),
                write("a.txt", "abcd"),
                write("b.csv", "q,a\nX,1\nY,2\nZ,3"),
                more);
    return Corpus.open(
        ZeroConfig.parse(job).job(),
        Models.fromConfig(MODEL, "the test's model", ModelOptions.of(1)));
  }

  private static String firstCharacters(Rows rows) {
    return LongStream.range(0, rows.count())
        .mapToObj(row -> Character.toString(rows.row(row).ids()[0]))
        .collect(Collectors.joining());
  }

  @Test
  void aMixKeepsItsSharesAndRepeatsNothingThatIsHeldOut() throws IOException {
    try (Corpus corpus = mixed("weight: 1")) {
      assertThat(firstCharacters(corpus.samples().rows())).isEqualTo("abaXbabY");
      assertThat(firstCharacters(corpus.samples().heldOut().orElseThrow())).isEqualTo("cZ");
    }
    assertThatThrownBy(() -> mixed("wieght: 1")).hasMessageContainingAll("source 2", "wieght");
    assertThatThrownBy(() -> mixed("weight: 1e-12")).hasMessageContaining("limit");
  }
}
