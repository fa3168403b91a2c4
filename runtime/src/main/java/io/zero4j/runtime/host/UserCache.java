package io.zero4j.runtime.host;

import java.nio.file.Path;
import java.util.Map;

/** Where zero4j keeps what is slow to make. */
public final class UserCache {
  private UserCache() {}

  /** zero4j's folder in the user's cache. */
  public static Path root(Map<String, String> environment) {
    String cache = environment.getOrDefault("XDG_CACHE_HOME", "");
    return cache.isEmpty()
        ? UserHome.of(environment).resolve(".cache", "zero4j")
        : Path.of(cache, "zero4j");
  }
}
