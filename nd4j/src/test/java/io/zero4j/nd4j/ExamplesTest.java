package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The programs in {@code examples/java}, and the Java in the manual. */
class ExamplesTest {
  private static final Path SOURCES = Path.of("../examples/java/src/main/java/org/example");
  private static final Pattern JAVA_BLOCK = Pattern.compile("(?ms)^```java\n(.*?)^```");
  private static final List<String> PAGES =
      List.of(
          "README.md",
          "docs/wrappers.md",
          "docs/engine-api.md",
          "docs/checkpoints.md",
          "docs/clusters.md");

  /** What the manual's snippets take as given. Each becomes a method of this class. */
  private static final String GIVEN =
      """
      import io.zero4j.engine.*;
      import io.zero4j.nd4j.*;
      import io.zero4j.sharding.*;
      import java.nio.file.Path;
      import java.util.*;
      import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
      import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
      import org.nd4j.autodiff.samediff.SameDiff;
      import org.nd4j.linalg.api.ndarray.INDArray;
      import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
      import org.nd4j.linalg.learning.config.Adam;

      abstract class Snippets {
        ZeroConfig config;
        Rank rank;
        MultiLayerConfiguration conf;
        SameDiff sd;
        Map<String, INDArray> weights;
        INDArray x, w, b, dw, db, out;
        Engine engine;
        List<Unit> units;
        Unit unit;
        Parameter parameter;
        org.bytedeco.javacpp.Pointer stream;
        int epochs, rows;
        long seed;
        double lossSum;
        abstract DataSetIterator batches();
      """;

  @TempDir Path folder;

  private void compile(List<Path> sources) {
    List<String> arguments =
        new ArrayList<>(List.of("-proc:none", "-cp", System.getProperty("java.class.path")));
    arguments.addAll(List.of("-d", folder.toString()));
    sources.forEach(file -> arguments.add(file.toString()));
    ByteArrayOutputStream messages = new ByteArrayOutputStream();
    int status =
        ToolProvider.getSystemJavaCompiler()
            .run(null, messages, messages, arguments.toArray(String[]::new));
    assertThat(status).as(messages::toString).isZero();
  }

  @Test
  void theExamplesCompileAndLearn() throws Exception {
    try (Stream<Path> files = Files.list(SOURCES)) {
      compile(files.toList());
    }
    try (URLClassLoader loader =
        new URLClassLoader(new URL[] {folder.toUri().toURL()}, getClass().getClassLoader())) {
      for (String example :
          List.of("TwoLines", "HandWrittenLoop", "SameDiffGraph", "OwnModel", "ImageClassifier")) {
        Object loss = loader.loadClass("org.example." + example).getMethod("train").invoke(null);
        assertThat((double) loss).as("the last loss of " + example).isBetween(0.0, 0.2);
      }
    }
  }

  private static List<String> javaOf(String page) throws IOException {
    return JAVA_BLOCK
        .matcher(Files.readString(Path.of("..", page)))
        .results()
        .map(block -> block.group(1))
        .toList();
  }

  @Test
  void theGuidesProgramCompilesWithItsLaterEdits() throws IOException {
    List<String> blocks = javaOf("docs/guide-dl4j.md");
    String program =
        blocks
            .getFirst()
            .replace("net.save(", blocks.get(1) + "net.save(")
            .replace("Zero.spawn(", blocks.get(2) + "Zero.spawn(");
    assertThat(program).contains("loadCheckpoint", "Zero.join()");
    compile(List.of(Files.writeString(folder.resolve("TrainNetwork.java"), program)));
  }

  @Test
  void theManualsJavaCompiles() throws IOException {
    StringBuilder source = new StringBuilder(GIVEN);
    for (String page : PAGES) {
      List<String> snippets = javaOf(page);
      assertThat(snippets).as(page).isNotEmpty();
      snippets.forEach(
          code -> source.append("void at%d() {%n%s}%n".formatted(source.length(), code)));
    }
    compile(List.of(Files.writeString(folder.resolve("Snippets.java"), source + "}")));
  }
}
