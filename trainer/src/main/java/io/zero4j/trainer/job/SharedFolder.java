package io.zero4j.trainer.job;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.trainer.output.OutputFolder;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.UUID;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Any run may have to save, if only for SIGTERM, and then every rank writes to one folder. */
public final class SharedFolder {
  private SharedFolder() {}

  /** Returns if every rank could write a checkpoint. All ranks call this together. */
  static void require(OutputFolder output, RankLocation location) {
    if (location.world().size() == 1) {
      return;
    }
    Function<String, List<String>> share =
        text -> location.share("check of the output folder", text);
    Path saved = output.checkpoints().path();
    boolean hasSaved =
        Boolean.parseBoolean(share.apply(String.valueOf(Files.isDirectory(saved))).getFirst());
    Path folder = hasSaved ? saved : output.path();
    SortedMap<Integer, String> faults = probe(folder, location.world().rank(), share);
    if (faults.containsKey(0)) {
      throw new BadInputException(
          "cannot write to %s (%s): name another folder with --output"
              .formatted(folder, faults.get(0)));
    }
    if (!faults.isEmpty()) {
      throw new BadInputException(
          "rank %d cannot see or write rank 0's %s, so no checkpoint could be saved: give --output a folder on a file system that all nodes share"
              .formatted(faults.firstKey(), output.path()));
    }
  }

  /**
   * Has every rank make a file in {@code folder}, and rank 0 look for it. All ranks call this
   * together. The files are empty, to fit on a full disk, and have new names, of which no NFS
   * client remembers anything.
   *
   * @param share gives every rank's text to all, in rank order
   * @return what went wrong, by rank
   */
  public static SortedMap<Integer, String> probe(
      Path folder, int rank, Function<String, List<String>> share) {
    String prefix = ".zero4j-probe-" + share.apply(UUID.randomUUID().toString()).getFirst() + "-";
    Path own = folder.resolve(prefix + rank);
    try {
      List<String> errors = share.apply(create(own));
      String found =
          IntStream.range(0, rank == 0 ? errors.size() : 0)
              .mapToObj(each -> String.valueOf(Files.exists(folder.resolve(prefix + each))))
              .collect(Collectors.joining(" "));
      List<String> seen = List.of(share.apply(found).getFirst().split(" ", -1));
      SortedMap<Integer, String> faults = new TreeMap<>();
      for (int each = 0; each < errors.size(); each++) {
        if (!errors.get(each).isEmpty()) {
          faults.put(each, errors.get(each));
        } else if (!Boolean.parseBoolean(seen.get(each))) {
          faults.put(each, "rank 0 does not see its file");
        }
      }
      return faults;
    } finally {
      var _ = own.toFile().delete();
    }
  }

  /** Returns the error, or "" if there is none. */
  private static String create(Path file) {
    try {
      Files.createFile(file);
      return "";
    } catch (IOException e) {
      return e.toString();
    }
  }
}
