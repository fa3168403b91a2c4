package io.zero4j.models;

import io.zero4j.models.file.ConfigFile;
import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.file.OwnedFiles;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** The folder that a model or an adapter is saved to, and what an earlier export has left there. */
public record ExportFolder(Path path) {
  /** Left in place, any of these could be loaded instead of the new weights. */
  private static final Pattern MODEL_FILES =
      Pattern.compile(
          "config\\.json|model(-\\d+-of-\\d+)?\\.safetensors|model\\.safetensors\\.index\\.json");

  /** Transformers would put an adapter on top of the weights that lie beside it. */
  private static final Pattern ADAPTER_FILES =
      Pattern.compile("adapter_config\\.json|adapter_model\\.(safetensors|bin)");

  /** As we lay out a config. Python puts no space before a colon. */
  private static final Pattern OUR_CONFIG =
      Pattern.compile("(?m)^  \"dtype\" : \"(float32|bfloat16|float16)\",?$");

  /** The config and the weights that are here, whoever wrote them. */
  public List<Path> modelFiles() {
    return OwnedFiles.entries(path).stream()
        .filter(
            file ->
                isModelFile(file) || ADAPTER_FILES.matcher(file.getFileName().toString()).matches())
        .toList();
  }

  private static boolean isModelFile(Path file) {
    return MODEL_FILES.matcher(file.getFileName().toString()).matches();
  }

  /** What an export wrote here. */
  public OwnedFiles owned() {
    boolean unlisted = isUnlistedExport();
    return new OwnedFiles(path, file -> unlisted && isModelFile(file));
  }

  /** The first release kept no inventory, so its exports are known by their config. */
  private boolean isUnlistedExport() {
    try {
      return !OwnedFiles.hasInventory(path)
          && OUR_CONFIG
              .matcher(Files.readString(path.resolve(ConfigFile.NAME), StandardCharsets.ISO_8859_1))
              .find();
    } catch (IOException none) {
      return false;
    }
  }

  /** Nothing tells whether the first release copied these or the user did. */
  private List<Path> unlistedAssets() {
    return isUnlistedExport()
        ? OwnedFiles.entries(path).stream()
            .filter(file -> TokenizerAssets.includes(file.getFileName().toString()))
            .toList()
        : List.of();
  }

  /** The files that cannot stay beside new weights. */
  public List<Path> outdated() {
    return Stream.of(modelFiles(), owned().list(), unlistedAssets())
        .flatMap(List::stream)
        .distinct()
        .toList();
  }

  /**
   * Returns if {@code export} can be written here without touching a file of the user's.
   *
   * @throws BadInputException with the first obstacle, and {@code cure}
   */
  public void requireReplaceable(ExportSettings export, String cure) {
    OwnedFiles.requireWritable(path, cure);
    List<Path> places = new ArrayList<>(modelFiles());
    export.tokenizerAssets().files().entrySet().stream()
        .filter(file -> !holds(file.getKey(), file.getValue()))
        .forEach(file -> places.add(path.resolve(file.getKey())));
    places.removeAll(unlistedAssets());
    owned().requireReplaceable(places, cure);
  }

  /** Whether the file of that name has this content. */
  private boolean holds(String name, byte[] content) {
    try {
      return Files.size(path.resolve(name)) == content.length
          && Arrays.equals(Files.readAllBytes(path.resolve(name)), content);
    } catch (IOException none) {
      return false;
    }
  }

  /** Removes an earlier export. The user's files stay. */
  public void clear() throws IOException {
    OwnedFiles owned = owned();
    List<Path> earlier = owned.list();
    List<Path> unsure = unlistedAssets();
    if (!earlier.isEmpty()) {
      owned.delete(earlier);
      owned.setAside(unsure);
      OwnedFiles.removeIfEmpty(path);
    }
  }
}
