package io.zero4j.trainer.data;

import io.zero4j.engine.config.Job;
import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The files that a path stands for, in the order of their names.
 *
 * @param key the config's key that holds the path
 */
record DataFiles(String key, Path path, List<Path> files) {
  private static final Pattern WILDCARD = Pattern.compile("[*?\\[{]");

  private static final String RECORD_ENDINGS = "{jsonl,ndjson,json}{,.gz}";

  /** What describes a downloaded data set. Alone, it means that the data has another format. */
  private static final String CARD = "README.md";

  private static final Pattern NO_TEXT = Pattern.compile(".*\\.(jsonl|bin|npy|arrow)(\\.gz)?");
  private static final Pattern TABLE = Pattern.compile(".*\\.(csv|tsv|json|ndjson)(\\.gz)?");

  /**
   * Lists a file, the files of a format under a folder, or those that match a glob. Hidden ones are
   * passed over.
   *
   * @throws BadInputException if there are none
   */
  static DataFiles find(String key, Path path, Job.Format format) {
    if (Files.isRegularFile(path)) {
      return new DataFiles(key, path, List.of(path));
    }
    boolean folder = Files.isDirectory(path);
    if (!folder && (Files.exists(path) || !WILDCARD.matcher(path.toString()).find())) {
      throw new BadInputException(
          "%s: %s %s: name a file, a folder or a glob (a path is relative to the job file that gives it)"
              .formatted(
                  key, path, Files.exists(path) ? "is not a regular file" : "does not exist"));
    }
    String endings =
        switch (format) {
          case TEXT -> "{txt,text,md}{,.gz}";
          case JSONL -> RECORD_ENDINGS;
          default -> "{bin,npy}";
        };
    List<Path> files = folder ? matching(key, path, "**." + endings) : glob(key, path);
    if (files.isEmpty() || (folder && files.equals(List.of(path.resolve(CARD))))) {
      throw new BadInputException(
          folder
              ? "%s: the folder %s holds no file *.%s with data: check data.format, or name the files with a glob"
                  .formatted(key, path, endings)
              : "%s: no file matches %s: check the glob (a path is relative to the job file that gives it)"
                  .formatted(key, path));
    }
    for (Path file : format == Job.Format.TEXT ? files : List.<Path>of()) {
      if (NO_TEXT.matcher(file.toString()).matches()) {
        throw new BadInputException(
            "%s: %s does not look like plain text: set data.format, or narrow the glob"
                .formatted(key, file));
      }
    }
    return new DataFiles(key, path, files);
  }

  private static List<Path> glob(String key, Path glob) {
    Path whole = glob.toAbsolutePath();
    Path base = whole;
    while (!Files.isDirectory(base)) {
      base = Objects.requireNonNull(base.getParent());
    }
    return matching(key, base, whole.subpath(base.getNameCount(), whole.getNameCount()).toString());
  }

  private static List<Path> matching(String key, Path base, String glob) {
    int depth = glob.contains("**") ? Integer.MAX_VALUE : Path.of(glob).getNameCount();
    try (Stream<Path> all = Files.walk(base, depth, FileVisitOption.FOLLOW_LINKS)) {
      // As in shells, **/ also stands for no folder at all.
      PathMatcher matcher =
          base.getFileSystem().getPathMatcher("glob:" + glob.replace("**/", "{**/,}"));
      return all.filter(Files::isRegularFile)
          .filter(
              file ->
                  matcher.matches(base.relativize(file))
                      && !("/" + base.relativize(file)).contains("/."))
          .sorted()
          .toList();
    } catch (PatternSyntaxException e) {
      throw new BadInputException(
          "%s: %s is no glob (%s): correct it".formatted(key, glob, e.getDescription()), e);
    } catch (IOException | UncheckedIOException e) {
      throw unreadable(base, e);
    }
  }

  /** A file of records in the folder that this path names; none for a file or a glob. */
  Optional<Path> firstRecordsBeside() {
    return Files.isDirectory(path)
        ? matching(key, path, "**." + RECORD_ENDINGS).stream().findFirst()
        : Optional.empty();
  }

  /** One of these files whose name says that it has fields. */
  Optional<Path> firstTable() {
    return files.stream().filter(file -> TABLE.matcher(file.toString()).matches()).findFirst();
  }

  /** These files less {@code others}, under whatever names. That may leave none. */
  DataFiles without(DataFiles others) {
    Set<Path> taken = others.files.stream().map(DataFiles::real).collect(Collectors.toSet());
    return new DataFiles(
        key, path, files.stream().filter(file -> !taken.contains(real(file))).toList());
  }

  private static Path real(Path file) {
    try {
      return file.toRealPath();
    } catch (IOException e) {
      throw unreadable(file, e);
    }
  }

  long bytes() {
    return files.stream().mapToLong(file -> file.toFile().length()).sum();
  }

  static BadInputException unreadable(Path file, Exception cause) {
    return new BadInputException(
        "%s cannot be read (%s): check its permissions, and that it is complete"
            .formatted(file, cause),
        cause);
  }

  @Override
  public String toString() {
    return key + ": " + path;
  }
}
