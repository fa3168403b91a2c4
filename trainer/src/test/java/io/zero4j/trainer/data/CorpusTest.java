package io.zero4j.trainer.data;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class CorpusTest extends CorpusFixture {
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aLongTextGetsTheIdsOfOnePiece(boolean byteLevel) throws IOException {
    Path file = byteLevel ? Tokenizers.byteLevel(folder) : Tokenizers.sentencePiece(folder);
    List<String> words = List.of("the", "an", " ", " ", "  ", "\n", "aaa", "\ud83d\ude00", "n");
    StringBuilder text = new StringBuilder();
    new Random(1).ints(50_000, 0, words.size()).forEach(word -> text.append(words.get(word)));
    text.repeat("\ud83d\ude00x", 14_000);
    try (Tokenizer tokenizer = tokenizer(file)) {
      int[] whole =
          IntStream.concat(
                  byteLevel ? IntStream.empty() : IntStream.of(Tokenizers.BOS),
                  Arrays.stream(tokenizer.encode(text.toString())))
              .toArray();
      assertThat(Arrays.mismatch(ids(write("long.txt", text.toString()), through(file)), whole))
          .isEqualTo(-1);
      assertThat(whole.length).isGreaterThan(100_000);
    }
  }

  @Test
  void aSplitThatLeavesOneSideNoLossIsNamed() throws IOException {
    String fits = "{\"q\": \"a\", \"a\": \"b\"}\n";
    String tooLong = "{\"q\": \"abcdefgh\", \"a\": \"b\"}\n";
    String settings = PAIRS + ", holdout: 1";
    assertRefused(write("a.jsonl", fits + tooLong), settings, "records held out");
    assertRefused(write("b.jsonl", tooLong + fits), settings, "left to train on");
    assertThat(rows(write("c.jsonl", tooLong + fits + fits), 4, settings)).hasSize(16);
  }

  @Test
  void cutRowsAreCountedAndAlpacaListsWork() throws IOException {
    Path list =
        write(
            "alpaca.json",
            "[\n{\"instruction\": \"a\", \"input\": \"\", \"output\": \"b\"},\n{\"instruction\": \"a\", \"input\": \"c\", \"output\": \"b\"},\n{\"instruction\": \"a\", \"output\": \"bcd\"}]");
    String fields = "prompt: [\"instruction\", \"input\"], completion: \"output\"";
    try (Corpus corpus = open(list, 4, fields)) {
      assertThat(corpus.samples().read(0).inputs()).containsExactly('a', '\n', '\n', 'b');
      assertThat(corpus.samples().read(0).targets()).containsExactly(-1, -1, 'b', 0);
      assertThat(corpus.samples().read(1).targets()).containsOnly(-1);
      assertThat(corpus.notes().getLast())
          .contains("2 of 3 records", "1 of them lose", "7 fits all");
    }
    assertRefused(
        write("a.jsonl", RECORDS.replace("the", "abcdefgh") + "{\"q\": \"abcde\", \"a\": \"b\"}"),
        PAIRS,
        "in 2 of 3 records");
    assertThatThrownBy(() -> open(list, 2, fields))
        .hasMessageContaining("raise data.sequence_length");
  }

  @ParameterizedTest
  @CsvSource({"UTF-8, true", "UTF-8, false", "UTF-16LE, true", "UTF-16BE, true", "UTF-32LE, true"})
  void aFileAsPeopleSaveItGivesTheCleanOnesRows(String charset, boolean mark) throws IOException {
    String start = mark ? "\ufeff" : "";
    String tokenizer = through(Tokenizers.byteLevel(folder));
    byte[] records =
        (start + RECORDS.replace("\n", "\r\n\r\n").strip()).getBytes(Charset.forName(charset));
    List<Integer> clean = rows(write("clean.jsonl", RECORDS), 12, tokenizer + PAIRS);
    assertThat(rows(Files.write(folder.resolve("saved.jsonl"), records), 12, tokenizer + PAIRS))
        .isEqualTo(clean);
    assertThat(
            rows(
                Files.write(folder.resolve("saved.jsonl.gz"), gzip(records)),
                12,
                tokenizer + PAIRS))
        .isEqualTo(clean);
    Path text =
        Files.writeString(
            folder.resolve("saved.txt"),
            start + RECORDS.replace("\n", "\r\n"),
            Charset.forName(charset));
    for (String settings : List.of("format: \"text\"", tokenizer + "format: \"text\"")) {
      assertThat(ids(text, settings)).isEqualTo(ids(write("clean.txt", RECORDS), settings));
    }
  }

  @Test
  void heldOutRowsAreTheLastAndAreNotTrainedOn() throws IOException {
    try (Corpus corpus = open(write("a.txt", "abcdefghijk"), 1, "holdout: 0.2")) {
      assertThat(corpus.samples().perEpoch()).isEqualTo(8);
      assertThat(corpus.samples().heldOut().orElseThrow().read(0).inputs()).containsExactly('i');
    }
    assertRefused("a.txt", "holdout: 2", "data.holdout", "none to train on");
  }

  @Test
  void filesOfLlmCAndNumPyLoadWithoutTheirHeaders() throws IOException {
    ByteBuffer llmC =
        ByteBuffer.allocate(1030)
            .order(ByteOrder.LITTLE_ENDIAN)
            .putInt(20240520)
            .putInt(1)
            .putInt(3);
    llmC.position(1024).putShort((short) 7).putShort((short) 8).putShort((short) 299);
    Files.createDirectory(folder.resolve("ids"));
    Files.write(folder.resolve("ids/a.bin"), llmC.array());
    String array =
        "%-117s\n".formatted("{'descr': '<u2', 'fortran_order': False, 'shape': (2,), }");
    Files.writeString(
        folder.resolve("ids/b.npy"),
        "\u0093NUMPY\1\0v\0" + array + "\5\0\6\0",
        StandardCharsets.ISO_8859_1);
    assertThat(ids("ids", "format: \"uint16\"")).containsExactly(7, 8, 299, 5, 6);
    assertRefused("ids/a.bin", "format: \"uint32\"", "a.bin", "uint16");
    assertRefused(
        Files.write(folder.resolve("cut.bin"), Arrays.copyOf(llmC.array(), 1028)),
        "format: \"uint16\"",
        "promises 3 ids");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      {"q": "x", "a": "y" | not valid JSON
      {"q": "x", "a": "y | not valid JSON
      ["x"] | no record
      {"question": "x", "a": "y"} | [question, a]
      {"q": "x", "a": null} | holds no text
      {"messages": [{"role": "user", "content": "x"}]} | data.messages
      {"q": [{"role": "user", "content": "x"}], "a": "y"} | data.messages
      """)
  void aBrokenRecordNamesItsFileAndLine(String record, String fault) throws IOException {
    assertRefused(
        write("a.jsonl", RECORDS + "\n" + record + "\n" + RECORDS),
        PAIRS,
        "a.jsonl, line 4",
        fault);
  }

  @Test
  void whatIsNoTextOrNoTokenizerIsRefusedWithTheCure() throws IOException {
    String tokenizer = through(Tokenizers.byteLevel(folder));
    Path latin =
        Files.writeString(
            folder.resolve("latin.txt"),
            "one\ntwo\ncaf\u00e9 au lait",
            StandardCharsets.ISO_8859_1);
    assertRefused(latin, tokenizer, "latin.txt, line 3", "UTF-8");
    assertRefused(write("a.data", "PAR1\u0015 and so on"), "", "Parquet", "data.format");
    assertRefused(write("b.jsonl", "version https://git-lfs"), "", "git lfs pull");
    assertRefused(write("c.jsonl", "\n\n"), "", "is empty");
    assertRefused(
        Files.write(
            folder.resolve("d.txt.gz"),
            Arrays.copyOf(gzip(RECORDS.getBytes(StandardCharsets.UTF_8)), 30)),
        "",
        "d.txt.gz",
        "complete");
    assertRefused(
        write("e.txt", "some text"),
        through(write("vocab.json", "{\"a\": 1}")),
        "vocab.json",
        "save_pretrained");
  }

  @Test
  void damagedFilesAreReadOrClearlyRefused() throws IOException {
    Random random = new Random(1);
    byte[] records = RECORDS.getBytes(StandardCharsets.UTF_8);
    byte[] numpy =
        ("\u0093NUMPY\1\0<\0"
                + "%-59s\n".formatted("{'descr': '<u2', 'fortran_order': False, 'shape': (5,), }")
                + "\1\0".repeat(5))
            .getBytes(StandardCharsets.ISO_8859_1);
    List<byte[]> seeds =
        List.of(records, gzip(records), RECORDS.getBytes(StandardCharsets.UTF_16), numpy);
    int refused = 0;
    for (int trial = 0; trial < 240; trial++) {
      byte[] seed = seeds.get(trial % seeds.size());
      byte[] bytes =
          Arrays.copyOf(
              seed, random.nextInt(4) == 0 ? 1 + random.nextInt(seed.length) : seed.length);
      bytes[random.nextInt(bytes.length)] = (byte) random.nextInt();
      Path file = Files.write(folder.resolve(trial + ".data"), bytes);
      try {
        assertThat(rows(file, 4, Arrays.equals(seed, numpy) ? "format: \"uint16\"" : PAIRS))
            .isNotEmpty();
      } catch (BadInputException e) {
        assertThat(e).hasMessageContaining(file.toString());
        refused++;
      }
    }
    assertThat(refused).isBetween(100, 239);
  }

  private static byte[] gzip(byte[] bytes) throws IOException {
    ByteArrayOutputStream packed = new ByteArrayOutputStream();
    try (OutputStream out = new GZIPOutputStream(packed)) {
      out.write(bytes);
    }
    return packed.toByteArray();
  }
}
