package io.zero4j.cuda;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.host.UserCache;
import io.zero4j.runtime.op.Convert;
import io.zero4j.runtime.op.Kernel;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class DiskCacheTest {
  private static final List<String> KEY = List.of("ab", "c");
  private static final byte[] VALUE = {1, 2, 3};

  @TempDir Path folder;

  @Test
  void anEntryIsFoundOnlyByItsOwnKey() {
    new DiskCache(folder.resolve("new")).put(KEY, VALUE);
    DiskCache later = new DiskCache(folder.resolve("new"));
    assertThat(later.get(KEY)).contains(VALUE);
    assertThat(later.get(List.of("a", "bc"))).isEmpty();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 20, 34, 36})
  void aDamagedEntryIsMissedAndReplaced(int length) throws IOException {
    DiskCache cache = new DiskCache(folder);
    cache.put(KEY, VALUE);
    Path entry = folder.toFile().listFiles()[0].toPath();
    Files.write(entry, Arrays.copyOf(Files.readAllBytes(entry), length));
    assertThat(cache.get(KEY)).isEmpty();
    cache.put(KEY, VALUE);
    assertThat(cache.get(KEY)).contains(VALUE);
  }

  @Test
  void anUnwritableFolderIsSurvived() throws IOException {
    DiskCache cache = new DiskCache(Files.createFile(folder.resolve("file")).resolve("kernels"));
    cache.put(KEY, VALUE);
    assertThat(cache.get(KEY)).isEmpty();
  }

  @Test
  void racingWritersNeverShowHalfAnEntry() {
    byte[] large = new byte[1 << 16];
    IntStream.range(0, 100)
        .parallel()
        .forEach(
            _ -> {
              DiskCache cache = new DiskCache(folder);
              cache.put(KEY, large);
              assertThat(cache.get(KEY)).isPresent();
            });
    assertThat(folder.toFile().list()).hasSize(1);
  }

  @Test
  void theFolderFollowsTheUsersSetting() {
    assertThat(UserCache.root(Map.of("HOME", "/h", "XDG_CACHE_HOME", "")))
        .isEqualTo(Path.of("/h/.cache/zero4j"));
    assertThat(UserCache.root(Map.of("HOME", "/h", "XDG_CACHE_HOME", "/c")))
        .isEqualTo(Path.of("/c/zero4j"));
  }

  @Test
  void aKernelsKeyHoldsAllThatChangesItsCode() {
    Kernel kernel = Kernel.of(Convert.class, "convert.cu", "convert").with("WIDTH", 4);
    KernelSource source = KernelSource.of(kernel, "sm_90");
    assertThat(source.text()).contains("#define WIDTH 4\n", "void convert(");
    assertThat(source.headers().get("prelude.cuh")).contains("struct bf16");
    assertThat(source.cacheKey("13.1"))
        .contains(
            "13.1",
            source.text(),
            source.headers().get("prelude.cuh"),
            "--gpu-architecture=sm_90a");
  }
}
