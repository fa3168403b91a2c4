package io.zero4j.trainer.data;

import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.trainer.output.OutputFolder;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.FileVisitOption;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Objects;
import java.util.Set;
import java.util.regex.Pattern;
import java.util.regex.PatternSyntaxException;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The files that a path stands for, in the order of their names.
 *
 * @param key the config's key that holds the path
 * @param passedOver the other files of a folder
 */
record DataFiles(String key, Path path, List<Path> files, List<Path> passedOver) {
  static final String TRAINING = "data.path";
  static final String HELD_OUT = "data.eval_path";

  private static final Pattern WILDCARD = Pattern.compile("[*?\\[{]");
  private static final Pattern RECORD_START =
      Pattern.compile("\\s*(\\[\\s*)?\\{\\s*\"[^\"]*\"\\s*:");
  private static final int RECORD_START_BYTES = 256;

  /** The section with the format that the names of its files agree on, unless it states one. */
  static Job.Data withFormatOfFiles(Job.Data data) {
    if (data.formatStated() || data.path().isEmpty()) {
      return data;
    }
    Path path = data.path().get();
    List<FileKind> kinds =
        (Files.isDirectory(path) ? matching(TRAINING, path, "**") : named(TRAINING, path))
            .stream().map(FileKind::of).distinct().toList();
    if (data.format() == Job.Format.TEXT && kinds.contains(FileKind.TEXT)) {
      return data;
    }
    return Stream.of(Job.Format.PARQUET, Job.Format.JSONL, Job.Format.CSV)
        .filter(format -> kinds.contains(FileKind.of(format)))
        .findFirst()
        .map(data::withFormat)
        .orElse(data);
  }

  /**
   * Lists a file, the data in a folder, or the files that match a glob. Hidden ones, and the output
   * of runs, are passed over.
   *
   * @throws BadInputException if there are none, or one would be misread or lost
   */
  static DataFiles find(String key, Path path, Job.Data data) {
    DataFiles found;
    if (Files.isDirectory(path)) {
      found = inFolder(key, path, data);
    } else {
      found = new DataFiles(key, path, named(key, path), List.of());
      found.requireOfFormat(data);
    }
    for (Path file : found.files) {
      if (!Files.exists(file)) {
        throw new BadInputException(
            "%s: %s is a link to nothing: download it again, or remove it".formatted(key, file));
      }
    }
    if (data.format() == Job.Format.TEXT && !data.formatStated()) {
      found.files.forEach(found::requireNoRecords);
    }
    return found;
  }

  private static List<Path> named(String key, Path path) {
    if (Files.isRegularFile(path)) {
      return List.of(path);
    }
    if (Files.exists(path) || !WILDCARD.matcher(path.toString()).find()) {
      throw new BadInputException(
          "%s: %s %s: name a file, a folder or a glob (a path is relative to the job file that gives it)"
              .formatted(
                  key, path, Files.exists(path) ? "is not a regular file" : "does not exist"));
    }
    List<Path> files = glob(key, path);
    if (files.isEmpty()) {
      throw new BadInputException(
          "%s: no file matches %s: check the glob (a path is relative to the job file that gives it)"
              .formatted(key, path));
    }
    return files;
  }

  /** A file is left out only if it is known to be no data, or data.format says that it is not. */
  private static DataFiles inFolder(String key, Path folder, Job.Data data) {
    FileKind wanted = FileKind.of(data.format());
    List<Path> files = new ArrayList<>();
    List<Path> others = new ArrayList<>();
    for (Path file : matching(key, folder, "**")) {
      FileKind kind = FileKind.of(file);
      if (kind != wanted && !kind.isRuledOutBy(data)) {
        throw new BadInputException(
            "%s: %s %s. To leave it out, name the other files with a glob"
                .formatted(key, file, kind.advice()));
      }
      (kind == wanted ? files : others).add(file);
    }
    if (files.isEmpty()) {
      throw new BadInputException(
          "%s: the folder %s holds no file with data of the format %s: check data.format, or name the files with a glob"
              .formatted(key, folder, data.format().name().toLowerCase(Locale.ROOT)));
    }
    return new DataFiles(key, folder, files, others);
  }

  /** A stated format is believed against the files' names, unless it bears some of them out. */
  private void requireOfFormat(Job.Data data) {
    FileKind wanted = FileKind.of(data.format());
    boolean mixed = files.stream().map(FileKind::of).anyMatch(wanted::equals);
    for (Path file : files) {
      FileKind kind = FileKind.of(file);
      boolean doubted = mixed || (!data.formatStated() && kind != FileKind.TEXT);
      if (doubted && kind != wanted && kind != FileKind.INCIDENTAL && kind != FileKind.UNKNOWN) {
        throw new BadInputException(
            "%s: %s %s%s"
                .formatted(
                    key,
                    file,
                    kind.advice(),
                    files.size() > 1 ? ". To leave it out, narrow the glob" : ""));
      }
    }
  }

  /** Text is only the default, and records go by any name. */
  private void requireNoRecords(Path file) {
    try (InputStream in = CleanText.open(file, _ -> {})) {
      String start = new String(in.readNBytes(RECORD_START_BYTES), StandardCharsets.UTF_8);
      if (RECORD_START.matcher(start).lookingAt()) {
        throw new BadInputException(
            "%s: %s %s, or to text to train on the JSON itself"
                .formatted(key, file, FileKind.JSON.advice()));
      }
    } catch (IOException e) {
      throw unreadable(file, e);
    }
  }

  boolean isHeldOut() {
    return key.equals(HELD_OUT);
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
      return all.filter(file -> Files.isRegularFile(file) || !Files.exists(file))
          .filter(
              file ->
                  matcher.matches(base.relativize(file))
                      && !("/" + base.relativize(file)).contains("/."))
          .filter(file -> !isOfARun(base, file))
          .sorted()
          .toList();
    } catch (PatternSyntaxException e) {
      throw new BadInputException(
          "%s: %s is no glob (%s): correct it".formatted(key, glob, e.getDescription()), e);
    } catch (IOException | UncheckedIOException e) {
      throw unreadable(base, e);
    }
  }

  /** Whether it lies in the output folder of a run, below {@code base}. */
  private static boolean isOfARun(Path base, Path file) {
    return Stream.iterate(
            file.getParent(), folder -> folder != null && !folder.equals(base), Path::getParent)
        .anyMatch(folder -> new OutputFolder(folder).holdsARun());
  }

  /**
   * These files less {@code heldOut}, under whatever names.
   *
   * @throws BadInputException if that leaves none
   */
  DataFiles without(DataFiles heldOut) {
    Set<Object> taken = heldOut.files.stream().map(DataFiles::inode).collect(Collectors.toSet());
    List<Path> left = files.stream().filter(file -> !taken.contains(inode(file))).toList();
    if (left.isEmpty()) {
      throw new BadInputException(
          "%s covers every file of %s, which leaves none to train on: name other files, or use data.holdout in its place"
              .formatted(heldOut, this));
    }
    return new DataFiles(key, path, left, passedOver);
  }

  private static Object inode(Path file) {
    try {
      Object key = Files.readAttributes(file, BasicFileAttributes.class).fileKey();
      return key == null ? file.toRealPath() : key;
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
