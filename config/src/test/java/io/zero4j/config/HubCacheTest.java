package io.zero4j.config;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class HubCacheTest {
  @Test
  void aNameThatIsNoPathIsItsDownloadedRevision(@TempDir Path home) throws IOException {
    Path repository = home.resolve("hub/models--owner--tiny-0.6B");
    Files.writeString(
        Files.createDirectories(repository.resolve("refs")).resolve("main"), "0a1b\n");
    HubCache cache = new HubCache(Map.of("HF_HOME", home.toString()));
    String name = "owner/tiny-0.6B";
    Path path = home.resolve(name);
    assertThat(cache.resolve(path, name, HubCache.Repository.MODEL))
        .isEqualTo(repository.resolve("snapshots/0a1b"));
    assertThat(HubCache.nameOf(repository.resolve("snapshots/0a1b"))).contains(name);
    assertThat(HubCache.nameOf(path)).isEmpty();
    assertThat(cache.resolve(path, name, HubCache.Repository.DATASET)).isEqualTo(path);
    assertThat(cache.resolve(Files.createDirectories(path), name, HubCache.Repository.MODEL))
        .isEqualTo(path);
  }
}
