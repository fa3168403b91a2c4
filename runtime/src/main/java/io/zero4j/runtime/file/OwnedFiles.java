package io.zero4j.runtime.file;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;

/**
 * The files that zero4j wrote in a folder which may also hold a user's. It keeps one rule: <b>we
 * delete or replace only what we wrote ourselves, and only once its replacement is whole.</b>
 *
 * <p>A file is ours while it matches the folder's {@link Inventory}. One that was edited since is
 * the user's, and so is every link. What is in the way and not ours is refused at the start, and
 * set aside if it turns up later.
 */
public final class OwnedFiles {
  private final Path folder;
  private final Inventory inventory;
  private final Predicate<Path> recognized;

  /**
   * Looks at a folder, which need not exist.
   *
   * @param recognized tells by its content whether a file that no inventory lists is ours, such as
   *     a log that grows
   */
  public OwnedFiles(Path folder, Predicate<Path> recognized) {
    this.folder = folder;
    this.inventory = Inventory.read(folder);
    this.recognized = recognized;
  }

  /** Whether a folder has an inventory. Those of the first release have none. */
  public static boolean hasInventory(Path folder) {
    return Files.exists(folder.resolve(Inventory.NAME));
  }

  /** Whether we wrote {@code file} as it now is. */
  public boolean contains(Path file) {
    return Files.isRegularFile(file, LinkOption.NOFOLLOW_LINKS)
        && (inventory.lists(file) ? inventory.matches(file) : recognized.test(file));
  }

  /** All of them. */
  public List<Path> list() {
    return Stream.concat(inventory.files().stream(), entries(folder).stream())
        .distinct()
        .filter(this::contains)
        .toList();
  }

  /**
   * Returns if each of {@code places} is free or ours.
   *
   * @param cure another way out than moving the file
   * @throws BadInputException at the first that is the user's
   */
  public void requireReplaceable(Collection<Path> places, String cure) {
    for (Path file : places) {
      if (exists(file) && !contains(file)) {
        throw new BadInputException(
            "%s is in the way, and zero4j replaces only its own files, but %s: move it, or %s"
                .formatted(
                    file,
                    inventory.lists(file) ? "this one was changed since" : "did not write this one",
                    cure));
      }
    }
  }

  /** Starts to write files here. Nothing changes before {@link Replacement#commit}. */
  public Replacement replace() throws IOException {
    return new Replacement(folder, this, inventory);
  }

  /** Deletes those of {@code files} that are ours, in order, and the folders that this empties. */
  public void delete(Collection<Path> files) throws IOException {
    for (Path file : files.stream().filter(this::contains).toList()) {
      Files.delete(file);
      removeEmptyParents(file);
    }
    if (inventory.files().stream().noneMatch(OwnedFiles::exists)) {
      Files.deleteIfExists(folder.resolve(Inventory.NAME));
    }
  }

  /** Moves files that may be the user's into a new folder {@code aside} here, and says so. */
  public void setAside(List<Path> files) throws IOException {
    Path aside = freeName(folder.resolve("aside"));
    for (Path file : files) {
      Path kept = Files.move(file, Replacement.withParents(aside.resolve(folder.relativize(file))));
      LoggerFactory.getLogger(OwnedFiles.class)
          .warn("{} is in the way and may be yours, so it is kept as {}", file, kept);
    }
  }

  void removeEmptyParents(Path file) {
    Path parent = file.getParent();
    while (parent != null && !parent.equals(folder) && removeIfEmpty(parent)) {
      parent = parent.getParent();
    }
  }

  /** Removes a folder that holds nothing, but no link to one. Returns whether it did. */
  public static boolean removeIfEmpty(Path folder) {
    return Files.isDirectory(folder, LinkOption.NOFOLLOW_LINKS) && folder.toFile().delete();
  }

  /** Renames a file or folder to {@code prefix} and its name, with a number if that is taken. */
  public static Path rename(Path entry, String prefix) throws IOException {
    return Files.move(entry, freeName(entry.resolveSibling(prefix + entry.getFileName())));
  }

  /** {@code wanted}, or else the first of {@code wanted-2}, {@code wanted-3}... that is free. */
  public static Path freeName(Path wanted) {
    Path name = wanted;
    for (int attempt = 2; exists(name); attempt++) {
      name = wanted.resolveSibling(wanted.getFileName() + "-" + attempt);
    }
    return name;
  }

  /**
   * Returns if files can be made in {@code folder}, or it can be made itself.
   *
   * @return the nearest folder that exists, and so tells the file system
   */
  public static Path requireWritable(Path folder, String cure) {
    Path nearest = folder.toAbsolutePath();
    while (!exists(nearest)) {
      nearest = Objects.requireNonNull(nearest.getParent());
    }
    if (!Files.isDirectory(nearest) || !Files.isWritable(nearest)) {
      String why =
          Files.isDirectory(nearest)
              ? "is read-only"
              : Files.exists(nearest) ? "is not a folder" : "is a link to nothing";
      throw new BadInputException(
          "cannot write to %s, since %s %s: mend that, or %s"
              .formatted(
                  folder, nearest.equals(folder.toAbsolutePath()) ? "it" : nearest, why, cure));
    }
    return nearest;
  }

  /** Whether a name is taken, if only by a link to nothing. */
  public static boolean exists(Path entry) {
    return Files.exists(entry, LinkOption.NOFOLLOW_LINKS);
  }

  /** What a folder holds, by name; nothing if it is not there. */
  public static List<Path> entries(Path folder) {
    if (!Files.isDirectory(folder)) {
      return List.of();
    }
    try (Stream<Path> entries = Files.list(folder)) {
      return entries.sorted().toList();
    } catch (IOException e) {
      throw new BadInputException(
          "cannot list " + folder + " (" + e + "): check its permissions", e);
    }
  }

  /** Deletes a hidden folder that zero4j made for itself, and follows no link. */
  public static void deleteScratch(Path scratch) throws IOException {
    if (Files.isDirectory(scratch, LinkOption.NOFOLLOW_LINKS)) {
      for (Path entry : entries(scratch)) {
        deleteScratch(entry);
      }
    }
    Files.deleteIfExists(scratch);
  }
}
