package io.zero4j.trainer;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.runtime.cpu.CpuRanks;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** One call of the command line, made in this JVM. */
record Invocation(int status, String out, String err) {
  static final ObjectMapper JSON = new ObjectMapper();

  /** Runs a command. A string is split at its spaces; anything else is one word. */
  static Invocation of(Object... parts) {
    System.setProperty(CpuRanks.CHECK_PROPERTY, "true");
    List<String> words = new ArrayList<>();
    for (Object part : parts) {
      words.addAll(
          part instanceof String text ? List.of(text.split(" +")) : List.of(part.toString()));
    }
    words.removeIf(String::isEmpty);
    StringWriter out = new StringWriter();
    StringWriter err = new StringWriter();
    int status =
        Main.run(
            Main.commandLine().setOut(new PrintWriter(out)).setErr(new PrintWriter(err)),
            words.toArray(String[]::new));
    return new Invocation(status, out.toString(), err.toString());
  }

  /** The one word that sets a key to a path, which may hold spaces. */
  static Object set(String key, Path value) {
    return new StringBuilder("--set=").append(key).append('=').append(value);
  }

  /** The folder of a reference case, which {@code make_case.py} beside it made with PyTorch. */
  static Path reference(String name) {
    try {
      return Path.of(Invocation.class.getResource("/reference/" + name).toURI());
    } catch (URISyntaxException e) {
      throw new IllegalStateException(e);
    }
  }

  static List<JsonNode> metrics(Path output) throws IOException {
    List<JsonNode> rows = new ArrayList<>();
    for (String line : Files.readAllLines(output.resolve("metrics.jsonl"))) {
      rows.add(JSON.readTree(line));
    }
    return rows;
  }

  static JsonNode summary(Path output) throws IOException {
    return JSON.readTree(output.resolve("summary.json").toFile());
  }

  Invocation succeeded() {
    assertThat(status).as(err).isZero();
    return this;
  }

  void refused(String... words) {
    assertThat(status).as(err).isEqualTo(2);
    assertThat(err).contains(words).doesNotContain("\tat ", "Exception");
  }
}
