package io.zero4j.benchmarks.docs;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.trainer.Main;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collection;
import java.util.stream.Stream;

/** Runs the command line in this JVM. */
final class Commands {
  static final ObjectMapper JSON = new ObjectMapper();

  private Commands() {}

  /** Returns what a command printed, which must succeed. A list stands for its words. */
  static String run(Object... parts) {
    String[] words =
        Stream.of(parts)
            .<Object>flatMap(
                part -> part instanceof Collection<?> list ? list.stream() : Stream.of(part))
            .map(Object::toString)
            .toArray(String[]::new);
    StringWriter out = new StringWriter();
    StringWriter err = new StringWriter();
    int status =
        Main.commandLine().setOut(new PrintWriter(out)).setErr(new PrintWriter(err)).execute(words);
    assertThat(status).as("%s%n%s", String.join(" ", words), err).isZero();
    return out.toString();
  }

  /** What {@code check} makes of a job that it accepts. */
  static JsonNode check(Object... parts) throws IOException {
    return JSON.readTree(
        run(Stream.concat(Stream.of("check", "--json"), Stream.of(parts)).toArray()));
  }

  /** Writes a job that trains in no time, on any number of ranks. */
  static Path tinyJob(Path folder) throws IOException {
    return Files.writeString(
        folder.resolve("job.json"),
        """
        model: {config: {model_type: "gpt2", vocab_size: 64, n_positions: 8, n_embd: 16, n_layer: 2, n_head: 2}}
        data: {format: "random", sequence_length: 8}
        train: {steps: 3}
        train_micro_batch_size_per_gpu: 1
        optimizer: {type: "AdamW"}
        zero_optimization: {stage3_param_persistence_threshold: 0}
        """);
  }
}
