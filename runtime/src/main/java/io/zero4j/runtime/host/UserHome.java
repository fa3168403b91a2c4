package io.zero4j.runtime.host;

import java.nio.file.Path;
import java.util.Map;

/** The home folder as a shell sees it. The JVM's own, {@code user.home}, ignores {@code HOME}. */
public final class UserHome {
  private UserHome() {}

  public static Path of(Map<String, String> environment) {
    String home = environment.getOrDefault("HOME", "");
    return Path.of(home.isEmpty() ? System.getProperty("user.home") : home).toAbsolutePath();
  }

  /** A path as a user wrote it, in which a first {@code ~} is the home folder. */
  public static Path expand(String written) {
    return written.equals("~") || written.startsWith("~/")
        ? Path.of(of(System.getenv()) + written.substring(1))
        : Path.of(written);
  }
}
