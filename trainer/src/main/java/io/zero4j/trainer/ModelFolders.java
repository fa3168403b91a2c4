package io.zero4j.trainer;

import io.zero4j.config.HubCache;
import io.zero4j.models.file.TokenizerAssets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.stream.Stream;

/** A saved model and perhaps its adapter, as {@code generate} and {@code merge} are given them. */
record ModelFolders(Path model, Optional<Path> adapter) {
  /** Each is a path, or a name in the Hugging Face cache. */
  static ModelFolders find(HubCache cache, Path model, Optional<Path> adapter) {
    return new ModelFolders(find(cache, model), adapter.map(folder -> find(cache, folder)));
  }

  private static Path find(HubCache cache, Path folder) {
    return cache.resolve(folder, folder.toString(), HubCache.Repository.MODEL);
  }

  /** The adapter's own files, where it has them, and else the model's. */
  TokenizerAssets tokenizerAssets() {
    Path last = adapter.orElse(model);
    boolean whole =
        Stream.of(TokenizerAssets.TOKENIZER, "tokenizer.model")
            .map(last::resolve)
            .anyMatch(Files::isRegularFile);
    return (whole ? TokenizerAssets.NONE : TokenizerAssets.NONE.withTokenizerIn(model))
        .withTokenizerIn(last)
        .withGenerationIn(model)
        .withGenerationIn(last);
  }
}
