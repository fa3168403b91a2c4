package io.zero4j.config;

import io.zero4j.config.syntax.TextFile;
import io.zero4j.runtime.host.UserHome;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;
import java.util.regex.Pattern;

/** The local cache of the Hugging Face Hub. It is only read: nothing is ever fetched. */
public final class HubCache {
  private static final Pattern NAME = Pattern.compile("(\\w[\\w.-]*/)?\\w[\\w.-]*");

  private static final Pattern MODEL_SNAPSHOT =
      Pattern.compile("/models--([^/]+)/snapshots/\\p{XDigit}+$");

  /** What a name stands for. */
  public enum Repository {
    MODEL,
    DATASET
  }

  private final Path root;

  /** The cache that {@code huggingface_hub} takes in that environment. */
  public HubCache(Map<String, String> environment) {
    Function<String, Optional<Path>> folder =
        name ->
            Optional.ofNullable(environment.get(name))
                .filter(path -> !path.isEmpty())
                .map(path -> Path.of("").resolve(UserHome.expand(path)));
    root =
        folder
            .apply("HF_HUB_CACHE")
            .or(() -> folder.apply("HUGGINGFACE_HUB_CACHE"))
            .or(() -> folder.apply("HF_HOME").map(home -> home.resolve("hub")))
            .orElseGet(
                () ->
                    folder
                        .apply("XDG_CACHE_HOME")
                        .orElseGet(() -> Path.of("").resolve(UserHome.expand("~/.cache")))
                        .resolve("huggingface/hub"));
  }

  /** The name on the Hub of a model's folder in a cache, which holds on other machines too. */
  public static Optional<String> nameOf(Path model) {
    return MODEL_SNAPSHOT
        .matcher(model.toString())
        .results()
        .findFirst()
        .map(found -> found.group(1).replace("--", "/"));
  }

  /** What a key that takes a path or a name stands for. */
  static Path find(Values values, String key, Repository kind) {
    return new HubCache(System.getenv()).resolve(values.path(key), values.get(key).asText(), kind);
  }

  /**
   * The path if it exists, or else the downloaded main revision of that name, or else the path.
   *
   * @param written the path as the user wrote it, such as {@code Qwen/Qwen3-0.6B}
   */
  public Path resolve(Path path, String written, Repository kind) {
    if (Files.exists(path, LinkOption.NOFOLLOW_LINKS) || !NAME.matcher(written).matches()) {
      return path;
    }
    Path repository =
        root.resolve(kind.name().toLowerCase(Locale.ROOT) + "s--" + written.replace("/", "--"));
    Path main = repository.resolve("refs/main");
    if (!Files.isRegularFile(main)) {
      return path;
    }
    String revision = TextFile.read(main).strip();
    return revision.matches("\\p{XDigit}+")
        ? repository.resolve("snapshots").resolve(revision)
        : path;
  }
}
