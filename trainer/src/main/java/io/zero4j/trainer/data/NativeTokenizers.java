package io.zero4j.trainer.data;

import ai.djl.huggingface.tokenizers.jni.TokenizersLibrary;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Locale;

/**
 * Hugging Face's tokenizers, as DJL builds them. Only DJL's bare JNI class is used, and the library
 * is loaded here: DJL's own loader may download a GPU build, and its other classes report usage.
 */
final class NativeTokenizers {
  private static boolean loaded;

  private NativeTokenizers() {}

  static synchronized TokenizersLibrary get() {
    if (!loaded) {
      load();
      loaded = true;
    }
    return TokenizersLibrary.LIB;
  }

  @SuppressWarnings("restricted")
  private static void load() {
    String system =
        System.getProperty("os.name").toLowerCase(Locale.ROOT).replace("mac os x", "osx");
    String platform = system + "-" + System.getProperty("os.arch").replace("amd64", "x86_64");
    String name = System.mapLibraryName("tokenizers");
    try (InputStream in =
        TokenizersLibrary.class.getResourceAsStream("/native/lib/" + platform + "/cpu/" + name)) {
      if (in == null) {
        throw new BadInputException(
            "data.tokenizer is not supported on "
                + platform
                + ": tokenize elsewhere, and train on a file of ids");
      }
      Path copy = Files.createTempDirectory("zero4j-").resolve(name);
      try {
        Files.copy(in, copy, StandardCopyOption.REPLACE_EXISTING);
        System.load(copy.toString());
      } finally {
        Files.deleteIfExists(copy);
        Files.delete(copy.getParent());
      }
    } catch (IOException | UnsatisfiedLinkError e) {
      throw new RunFailedException(
          "the tokenizer's library cannot be loaded ("
              + e
              + "): set java.io.tmpdir to a folder from which programs may run",
          e);
    }
  }
}
