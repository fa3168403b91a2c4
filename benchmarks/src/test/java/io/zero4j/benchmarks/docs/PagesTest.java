package io.zero4j.benchmarks.docs;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.config.Context;
import io.zero4j.config.Report;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.trainer.plan.cluster.Cluster;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.OptionalLong;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** The links, configs, Java and quoted messages of the manual are those of today's product. */
class PagesTest {
  /** The {@code nd4j} module compiles their Java, since it alone has DL4J. */
  private static final Set<String> COMPILED_ELSEWHERE =
      Set.of("README.md", "guide-dl4j.md", "wrappers.md", "engine-api.md");

  private static final String SNIPPETS =
      """
      import io.zero4j.engine.*;
      import io.zero4j.graph.*;
      import io.zero4j.runtime.*;
      import io.zero4j.runtime.host.*;
      import io.zero4j.runtime.op.*;
      import io.zero4j.sharding.*;
      import io.zero4j.trainer.*;
      import java.nio.file.Path;
      import java.util.*;

      class Snippets {
        List<Unit> units;
        ZeroConfig config;
        Engine engine;
        Dataset data, heldOut;
        Model model;

        void all() throws Exception {%s}
      }
      """;

  @TempDir Path folder;

  static List<Page> pages() {
    return Page.all();
  }

  static Stream<Page> pagesForContributors() {
    return Page.files("", "(CHANGELOG|CONTRIBUTING)\\.md").stream().map(Page::read);
  }

  @ParameterizedTest
  @MethodSource({"pages", "pagesForContributors"})
  void linksAndAnchorsResolve(Page page) {
    for (String link : page.links()) {
      String[] parts = link.split("#", 2);
      Path target = parts[0].isEmpty() ? page.file() : page.file().resolveSibling(parts[0]);
      assertThat(target).as("%s: %s", page, link).exists();
      if (parts.length == 2) {
        assertThat(Page.read(target).anchors()).as("%s: %s", page, link).contains(parts[1]);
      }
    }
  }

  @Test
  void theReadmeLeadsToEveryPage() {
    assertThat(pages().getFirst().links())
        .containsAll(pages().stream().skip(1).map(page -> "docs/" + page).toList());
  }

  @ParameterizedTest
  @MethodSource("pages")
  void everyKeyOfAConfigTakesEffect(Page page) throws IOException {
    for (String language : List.of("json", "yaml")) {
      for (String block : page.blocks(language)) {
        Path file = Files.writeString(folder.resolve("block." + language), block);
        if (block.contains("devices_per_node")) {
          assertThat(Cluster.named(file.toString())).isNotEqualTo(Cluster.standard(true));
          continue;
        }
        Context context = new Context(8, true, OptionalLong.empty(), Context.Use.PART_OF_JOB);
        Report report = ZeroConfig.load(file).review(context);
        assertThat(report.refused()).as(block).isEmpty();
        assertThat(report.warnings()).as(block).isEmpty();
      }
    }
  }

  @Test
  void javaSnippetsCompile() throws IOException {
    String snippets =
        pages().stream()
            .filter(page -> !COMPILED_ELSEWHERE.contains(page.toString()))
            .flatMap(page -> page.blocks("java").stream())
            .filter(block -> !block.startsWith("import "))
            .collect(Collectors.joining("}\n{", "{", "}"));
    assertThat(snippets).contains("implements KernelOp");
    compile("Snippets.java", SNIPPETS.formatted(snippets));
  }

  @Test
  void theGuidesModelCompiles() throws IOException {
    Page guide = Page.read(Page.ROOT.resolve("docs/guide-own-model.md"));
    compile("TrainEncoder.java", guide.blocks("java").getFirst());
  }

  private void compile(String name, String source) throws IOException {
    Path file = Files.writeString(folder.resolve(name), source);
    ByteArrayOutputStream errors = new ByteArrayOutputStream();
    String classPath = System.getProperty("java.class.path");
    int status =
        ToolProvider.getSystemJavaCompiler()
            .run(null, errors, errors, "-proc:none", "-cp", classPath, file.toString());
    assertThat(status).as(errors.toString(StandardCharsets.UTF_8)).isZero();
  }

  @Test
  void troubleshootingQuotesRealMessages() throws IOException {
    StringBuilder sources = new StringBuilder();
    for (Path folder : Page.files("", "[a-z].*")) {
      Path code = folder.endsWith("bin") ? folder : folder.resolve("src/main/java");
      try (Stream<Path> files = Files.exists(code) ? Files.walk(code) : Stream.empty()) {
        files.filter(Files::isRegularFile).forEach(file -> sources.append(Page.read(file).text()));
      }
    }
    List<String> quotes =
        Pattern.compile("(?m)^\\| `([^`]+)` \\|")
            .matcher(Page.read(Page.ROOT.resolve("docs/troubleshooting.md")).text())
            .results()
            .map(row -> row.group(1))
            .toList();
    assertThat(quotes).isNotEmpty().filteredOn(quote -> sources.indexOf(quote) < 0).isEmpty();
  }
}
