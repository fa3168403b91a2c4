package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * The splits of a downloaded data set, which go by the names of its files and subfolders.
 *
 * @param heldOut its validation split, or else its test split
 */
record DataSplits(DataFiles training, Optional<DataFiles> heldOut) {
  private static final Pattern TRAINING = split("train|training");
  private static final Pattern VALIDATION = split("val|valid|validation|dev|eval");
  private static final Pattern TEST = split("test");

  /** A file, shard or subfolder whose whole name is that of a split that is held out. */
  private static final Pattern PLAINLY_HELD_OUT =
      Pattern.compile("(?i)(^|/)(val|valid|validation|dev|eval|test)([./]|[-_]\\d)");

  private static Pattern split(String names) {
    return Pattern.compile("(?i)(?<![a-z])(" + names + ")(?![a-z])");
  }

  /**
   * Divides a folder that has a training split and another. Any other files are all for training.
   *
   * @throws BadInputException if a file of such a folder is of no one split, or if another folder
   *     has records that are plainly held out
   */
  static DataSplits of(DataFiles all) {
    List<Path> training = named(all, TRAINING);
    List<Path> validation = named(all, VALIDATION);
    List<Path> test = named(all, TEST);
    if (training.isEmpty()) {
      refuseHeldOutAmongOthers(all, validation.size() + test.size());
    }
    if (training.isEmpty() || (validation.isEmpty() && test.isEmpty())) {
      return new DataSplits(all, Optional.empty());
    }
    Set<Path> others =
        Stream.concat(validation.stream(), test.stream())
            .collect(Collectors.toCollection(TreeSet::new));
    Set<Path> trained = Set.copyOf(training);
    for (Path file : all.files()) {
      if (trained.contains(file) == others.contains(file)) {
        throw new BadInputException(
            "%s has a training split and another, but the name of %s does not say which it is in: name the files to train on, with a glob if they are several, and hold others out with data.eval_path"
                .formatted(all, all.path().relativize(file)));
      }
    }
    return new DataSplits(
        new DataFiles(
            all.key(),
            all.path(),
            training,
            Stream.concat(others.stream(), all.passedOver().stream()).toList()),
        Optional.of(
            new DataFiles(
                DataFiles.HELD_OUT,
                all.path(),
                validation.isEmpty() ? test : validation,
                List.of())));
  }

  /** What is held out when these are named for it: a data set's own split, or else all. */
  static DataFiles heldOutOf(DataFiles named) {
    return named(named, TRAINING).isEmpty() ? named : of(named).heldOut.orElse(named);
  }

  /** Such as {@code test.jsonl} beside {@code data.jsonl}. Prose may have any name. */
  private static void refuseHeldOutAmongOthers(DataFiles all, int inSplits) {
    for (Path file : named(all, PLAINLY_HELD_OUT)) {
      if (inSplits < all.files().size() && FileKind.of(file) != FileKind.TEXT) {
        throw new BadInputException(
            "%s holds %s, which by its name is not for training, but no train split: hold it out with data.eval_path, or name the files to train on, with a glob if they are several"
                .formatted(all, all.path().relativize(file)));
      }
    }
  }

  private static List<Path> named(DataFiles all, Pattern split) {
    return Files.isDirectory(all.path())
        ? all.files().stream()
            .filter(file -> split.matcher(all.path().relativize(file).toString()).find())
            .toList()
        : List.of();
  }
}
