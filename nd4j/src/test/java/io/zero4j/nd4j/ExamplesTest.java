package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;

import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ExamplesTest {
  private static final Path SOURCES = Path.of("../examples/java/src/main/java");

  @Test
  void theExamplesCompileAndLearn(@TempDir Path classes) throws Exception {
    List<String> arguments =
        new ArrayList<>(
            List.of(
                "-proc:none",
                "-cp",
                System.getProperty("java.class.path"),
                "-d",
                classes.toString()));
    try (Stream<Path> files = Files.list(SOURCES)) {
      files.forEach(file -> arguments.add(file.toString()));
    }
    assertThat(
            ToolProvider.getSystemJavaCompiler()
                .run(null, null, null, arguments.toArray(String[]::new)))
        .isZero();
    try (URLClassLoader loader =
        new URLClassLoader(new URL[] {classes.toUri().toURL()}, getClass().getClassLoader())) {
      for (String example : List.of("TwoLines", "HandWrittenLoop", "SameDiffGraph", "OwnModel")) {
        double loss = (double) loader.loadClass(example).getMethod("train").invoke(null);
        assertThat(loss).as("the last loss of " + example).isBetween(0.0, 0.2);
      }
    }
  }
}
