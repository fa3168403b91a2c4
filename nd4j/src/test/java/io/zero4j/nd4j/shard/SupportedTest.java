package io.zero4j.nd4j.shard;

import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class SupportedTest {
  @Test
  void theCudaBackEndIsRefusedWithTheReason(@TempDir Path jar) throws IOException {
    Files.createFile(
        Files.createDirectories(jar.resolve("org/nd4j/linalg/jcublas"))
            .resolve("JCublasBackend.class"));
    try (URLClassLoader classPath = new URLClassLoader(new URL[] {jar.toUri().toURL()})) {
      assertThatThrownBy(() -> Supported.requireCpuBackend(classPath))
          .isInstanceOf(BadInputException.class)
          .hasMessageContainingAll("CUDA 11.6", "nd4j-native");
    }
  }
}
