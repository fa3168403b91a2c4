package io.zero4j.nd4j;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.nd4j.shard.UserWarnings;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.slf4j.LoggerFactory;

/** An application's SLF4J binding must get the API that it brings, and not one of ours. */
class LoggingTest {
  /** Only a binding of 1.7 has this class, and SLF4J 2 ignores it. */
  @Test
  void theBindingOfADl4jApplicationHearsOurWarnings() throws ClassNotFoundException {
    assertThat(Class.forName("org.slf4j.impl.StaticLoggerBinder").getPackage())
        .isEqualTo(LoggerFactory.getILoggerFactory().getClass().getPackage());
    assertThat(Warnings.of(() -> UserWarnings.warn("heard"))).hasSize(1);
  }

  /** Maven takes the nearest version, and the first of equally near ones. */
  @Test
  void onlyTheDeepestModuleDeclaresTheApi() throws IOException {
    Path root = Path.of("..");
    List<Path> folders;
    try (Stream<Path> modules = Files.list(root)) {
      folders = Stream.concat(Stream.of(root), modules).toList();
    }
    for (Path folder : folders) {
      Path pom = folder.resolve("pom.xml");
      String text = Files.exists(pom) ? Files.readString(pom) : "";
      assertThat(text.replaceFirst("(?s).*</dependencyManagement>", "").contains("slf4j-api"))
          .as("%s", pom)
          .isEqualTo(folder.endsWith("runtime"));
    }
  }
}
