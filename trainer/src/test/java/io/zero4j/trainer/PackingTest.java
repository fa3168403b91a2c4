package io.zero4j.trainer;

import static io.zero4j.trainer.Invocation.set;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.withinPercentage;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class PackingTest {
  private static final Path JOB = Path.of("../examples/fine-tune.yaml");
  private static final String LONG = "--device cpu --set data.sequence_length=128 ";
  private static final String PACKED = LONG + "--set data.pack=true ";

  @TempDir Path folder;

  private JsonNode eval(String options) throws IOException {
    return Invocation.JSON.readTree(
        Invocation.of("eval --json", JOB, options, set("data.cache", folder.resolve("cache")))
            .succeeded()
            .out());
  }

  private Invocation train(String options) {
    return Invocation.of(
        "train",
        JOB,
        "--output",
        folder.resolve("run"),
        options,
        "--set scheduler=null --set train.save_every=1 --set train.sample_tokens=0",
        set("data.cache", folder.resolve("cache")));
  }

  @Test
  void aRecordHasTheLossThatItHasAlone() throws IOException {
    JsonNode alone = eval(LONG);
    JsonNode packed = eval(PACKED);

    assertThat(packed.get("tokens")).isEqualTo(alone.get("tokens"));
    assertThat(packed.get("loss").asDouble())
        .isCloseTo(alone.get("loss").asDouble(), withinPercentage(1e-4));
  }

  @Test
  void isSuggestedAndCountsAsOtherDataAtAResume() {
    assertThat(train(LONG + "--set train.steps=1").succeeded().err()).contains("data.pack would");
    train(PACKED + "--set train.steps=2 --set train.resume=true").refused("data.pack");
  }

  @Test
  void isRefusedWhereRowsAreFull() throws IOException {
    Path text = Files.writeString(folder.resolve("text.txt"), "abc".repeat(200));
    Invocation.of(
            "eval",
            JOB,
            PACKED,
            set("data.path", text),
            "--set data.prompt=null --set data.completion=null")
        .refused("fills its rows already");
  }
}
