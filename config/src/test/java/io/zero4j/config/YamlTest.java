package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.config.syntax.Hjson;
import io.zero4j.config.syntax.Yaml;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Random;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class YamlTest {
  @Test
  void yamlMeansWhatTheSameJsonMeans() {
    String yaml =
        """
        \ufeff# a comment\r
        base: &base {device: cpu, pin_memory: True}
        zero_optimization:
          reduce_bucket_size: 5e8
          sub_group_size: 1_000
          offload_param:
            <<: *base
            device: "none"
        betas: [.9, 1e-3, '3', ~, auto]
        """;
    String json =
        """
        {"base": {"device": "cpu", "pin_memory": true},
         "zero_optimization": {"reduce_bucket_size": 500000000, "sub_group_size": 1000,
                               "offload_param": {"device": "none", "pin_memory": true}},
         "betas": [0.9, 0.001, "3", null, "auto"]}
        """;
    assertThat(Yaml.parse("a.yaml", yaml).json()).isEqualTo(Hjson.parse("a.json", json).json());
  }

  @Test
  void aRefusedKeyHasItsLine(@TempDir Path folder) throws IOException {
    Path file =
        Files.writeString(
            folder.resolve("ds.yml"), "zero_optimization:\n  stage: 3\n  overlap_com: true\n");
    assertThatThrownBy(() -> new MergedConfig(List.of(ConfigLayer.read(file))).requireWellFormed())
        .hasMessageContainingAll("ds.yml line 3", "overlap_comm");
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
      a: 2 | duplicate key a
      b: {{ steps }} | placeholder
      b: !!java.io.File x | tags
      b: *norm | in quotes
      b: c: d | correct the YAML
      --- | second document
      """)
  void aFaultIsRefusedWithItsLine(String second, String cure) {
    assertThatThrownBy(() -> Yaml.parse("a.yaml", "a: 1\n" + second + "\n"))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("a.yaml line 2", cure);
  }

  @Test
  void nestingAndAliasesStayWithinTheLimits() {
    assertThatThrownBy(() -> Yaml.parse("a.yaml", "a: " + "[".repeat(100_000)))
        .hasMessageContaining("nest deeper");
    String doubling =
        IntStream.range(1, 60)
            .mapToObj(i -> "k%s: &k%s [*k%s, *k%s]\n".formatted(i, i, i - 1, i - 1))
            .collect(Collectors.joining());
    assertThatThrownBy(() -> Yaml.parse("a.yaml", "k0: &k0 1\n" + doubling))
        .hasMessageContaining("values at most");
  }

  @Test
  void damagedYamlIsReadOrClearlyRefused() {
    Random random = new Random(1);
    String pieces = "{}[]:,-?&*!|>'\"#%@\\ \n\t\0<.e1\ud83d";
    int refused = 0;
    for (int trial = 0; trial < 3000; trial++) {
      StringBuilder text =
          new StringBuilder(
              "a: &x {b: 1e5, c: [\"d\\u00e9\", -.5]}\ne:\n  <<: *x\n  f: |\n    g\n");
      for (int edit = 0; edit <= trial % 3; edit++) {
        int at = random.nextInt(text.length());
        text.replace(
            at, at + random.nextInt(2), "" + pieces.charAt(random.nextInt(pieces.length())));
      }
      try {
        assertThat(Yaml.parse("a.yaml", text.toString()).json().isObject()).isTrue();
      } catch (BadInputException e) {
        assertThat(e).hasMessageStartingWith("a.yaml line ");
        refused++;
      }
    }
    assertThat(refused).isBetween(1000, 2900);
  }
}
