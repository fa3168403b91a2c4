package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class ConfigLayerTest {
  private static List<String> leaves(ConfigLayer layer) {
    return layer.entries().stream().map(entry -> entry.key() + "=" + entry.value()).toList();
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      bf16.enabled                     | True   | true
      bf16.enabled                     | FALSE  | false
      bf16.enabled                     | off    | false
      train.resume                     | True   | true
      train.resume                     | yes    | true
      train.resume                     | No     | false
      train.resume                     | None   | null
      train.resume                     | ./yes  | "./yes"
      train.resume                     | "True" | "True"
      scheduler                        | ~      | null
      model.config.tie_word_embeddings | False  | false
      train.steps                      | 10_000 | 10000
      gradient_clipping                | .5     | 0.5
      data.completion                  | no     | "no"
      data.path                        | 1_000  | "1_000"
      zero_optimization.offload_param.device | none | "none"
      """)
  void pythonsAndYamlsSpellingsMeanTheSameEverywhere(
      String key, String written, String json, @TempDir Path folder) throws IOException {
    String expected = key + "=" + json;
    assertThat(leaves(ConfigLayer.assign("--set", List.of(key + "=" + written))))
        .containsExactly(expected);
    assertThat(leaves(ConfigLayer.parse(key + ": " + written))).containsExactly(expected);
    // YAML itself says that this is a number.
    if (!key.equals("data.path")) {
      Path yaml = Files.writeString(folder.resolve("job.yaml"), key + ": " + written);
      assertThat(leaves(ConfigLayer.read(yaml))).containsExactly(expected);
    }
  }

  @Test
  void bracketsInAnAssignmentAreYamlUnlessTheKeyTakesOnlyText() {
    List<String> words =
        List.of(
            "data.prompt=[instruction, input]",
            "fp16={'enabled': True}",
            "train.sample_prompt=[INST]",
            "data.path={a,b}");
    assertThat(leaves(ConfigLayer.assign("--set", words)))
        .containsExactly(
            "data.prompt=[\"instruction\",\"input\"]",
            "fp16.enabled=true",
            "train.sample_prompt=\"[INST]\"",
            "data.path=\"{a,b}\"");
  }
}
