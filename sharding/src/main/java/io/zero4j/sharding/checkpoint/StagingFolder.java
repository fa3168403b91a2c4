package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import org.slf4j.LoggerFactory;

/**
 * A hidden folder beside a checkpoint's place, which one rename turns into the checkpoint. Each
 * rank leaves a receipt there when its file is on the disk, so the ranks finish a save without
 * collectives, while their threads go on training.
 */
public record StagingFolder(Path path, Path target) {
  private static final String MARK = ".partial-";

  /** With the shape of a UUID, so that no other program's partial file matches. */
  private static final String HIDDEN = ".*" + MARK + "????????-????-????-????-????????????";

  private static final String RECEIPT = ".receipt";
  private static final String FAILURE = ".failure";
  private static final Duration LONGEST_PAUSE = Duration.ofMillis(200);

  /** Makes one under a new name, so that no process of an earlier job can write into it. */
  static StagingFolder create(Path target) {
    Path parent = Objects.requireNonNullElse(target.getParent(), target);
    try {
      if (Files.exists(target, LinkOption.NOFOLLOW_LINKS)
          && !(Files.isDirectory(target, LinkOption.NOFOLLOW_LINKS)
              && list(target, "*").isEmpty())) {
        throw new BadInputException(
            target + " exists, and a checkpoint never replaces anything: name a new folder");
      }
      Files.createDirectories(parent);
      for (Path stale : list(parent, HIDDEN)) {
        if (stale.getFileName().toString().startsWith("." + target.getFileName() + MARK)) {
          delete(stale);
        }
      }
      return new StagingFolder(Files.createDirectory(hidden(target)), target);
    } catch (IOException e) {
      throw failure(target, e);
    }
  }

  private static Path hidden(Path target) {
    return target.resolveSibling("." + target.getFileName() + MARK + UUID.randomUUID());
  }

  /** Removes what interrupted saves and removals left in {@code parent}, which no job is using. */
  public static void sweep(Path parent) throws IOException {
    list(parent, HIDDEN).forEach(StagingFolder::deleteOrWarn);
  }

  /** Removes a folder of our files alone. A checkpoint is whole for as long as it has its name. */
  public static void remove(Path checkpoint) throws IOException {
    deleteOrWarn(Files.move(checkpoint, hidden(checkpoint), StandardCopyOption.ATOMIC_MOVE));
  }

  /** A user's folder within it, or a file that is open over NFS, is no reason to end a run. */
  private static void deleteOrWarn(Path folder) {
    try {
      delete(folder);
    } catch (IOException e) {
      LoggerFactory.getLogger(StagingFolder.class)
          .warn("{} is no longer needed, but cannot be removed ({})", folder, e.toString());
    }
  }

  private static void delete(Path folder) throws IOException {
    if (!Files.isSymbolicLink(folder)) {
      for (Path file : list(folder, "*")) {
        if (!Files.isDirectory(file, LinkOption.NOFOLLOW_LINKS)) {
          Files.deleteIfExists(file);
        }
      }
    }
    Files.deleteIfExists(folder);
  }

  /** The entries of a folder that match a glob; none if it is not there. */
  public static List<Path> list(Path folder, String glob) throws IOException {
    List<Path> found = new ArrayList<>();
    if (Files.isDirectory(folder)) {
      try (DirectoryStream<Path> entries = Files.newDirectoryStream(folder, glob)) {
        entries.forEach(found::add);
      }
    }
    return found;
  }

  /** Writes small files, and returns the entries that stand for them in the manifest's state. */
  Map<String, String> attach(Map<String, byte[]> files) throws IOException {
    Map<String, String> entries = new HashMap<>();
    for (Map.Entry<String, byte[]> file : files.entrySet()) {
      sync(Files.write(path.resolve(file.getKey()), file.getValue()));
      entries.put(Manifest.ATTACHED + file.getKey(), Manifest.sha256(file.getValue()));
    }
    return entries;
  }

  void leaveReceipt(int rank, Manifest.Part part) throws IOException {
    Path unfinished =
        Files.write(path.resolve(rank + ".unfinished"), Manifest.JSON.writeValueAsBytes(part));
    Files.move(unfinished, path.resolve(rank + RECEIPT), StandardCopyOption.ATOMIC_MOVE);
  }

  /** Frees the rank's space, and spares rank 0 its wait. An empty file fits on a full disk. */
  void giveUp(int rank, String fileName) {
    try {
      Files.deleteIfExists(path.resolve(fileName));
      Files.createFile(path.resolve(rank + FAILURE));
    } catch (IOException e) {
      // Rank 0 has removed the folder, or will meet its deadline.
    }
  }

  /**
   * Waits for all ranks' receipts.
   *
   * @return empty if a rank has given up, which that rank reports, or {@code cancelled} holds
   */
  Optional<List<Manifest.Part>> collect(int ranks, Duration timeout, BooleanSupplier cancelled)
      throws IOException {
    long start = System.nanoTime();
    // Listing, because NFS remembers for a while that a name was absent.
    Set<Path> there = Set.copyOf(list(path, "*" + RECEIPT));
    while (there.size() < ranks) {
      if (cancelled.getAsBoolean() || !list(path, "*" + FAILURE).isEmpty()) {
        return Optional.empty();
      }
      long waited = System.nanoTime() - start;
      if (waited > timeout.toNanos()) {
        int late = 0;
        while (there.contains(path.resolve(late + RECEIPT))) {
          late++;
        }
        throw new IOException(
            "rank " + late + " did not write its file within runtime.timeout_seconds of rank 0");
      }
      LockSupport.parkNanos(Math.clamp(waited / 8, 500_000, LONGEST_PAUSE.toNanos()));
      there = Set.copyOf(list(path, "*" + RECEIPT));
    }
    List<Manifest.Part> parts = new ArrayList<>();
    for (int rank = 0; rank < ranks; rank++) {
      parts.add(
          Manifest.JSON.readValue(path.resolve(rank + RECEIPT).toFile(), Manifest.Part.class));
      Files.delete(path.resolve(rank + RECEIPT));
    }
    return Optional.of(parts);
  }

  /** Makes the checkpoint appear, and returns when it would outlast a power cut. */
  void publish(Manifest manifest) throws IOException {
    byte[] json = Manifest.JSON.writeValueAsBytes(manifest);
    if (json.length > Manifest.MOST_BYTES) {
      throw new IOException(
          "its manifest would be too large to read, at " + json.length + " bytes");
    }
    sync(Files.write(path.resolve(Manifest.NAME), json));
    sync(Files.writeString(path.resolve(Manifest.CHECKSUM_NAME), Manifest.checksumLine(json)));
    sync(path);
    Files.move(path, target, StandardCopyOption.ATOMIC_MOVE);
    sync(Objects.requireNonNull(target.getParent()));
  }

  private static void sync(Path fileOrFolder) throws IOException {
    try (FileChannel channel = FileChannel.open(fileOrFolder, StandardOpenOption.READ)) {
      channel.force(true);
    }
  }

  /** Removes it, if it has not been published. */
  void discard() {
    try {
      delete(path);
    } catch (IOException e) {
      // Another rank is still writing there. The next sweep takes it.
    }
  }

  static RunFailedException failure(Path target, IOException cause) {
    return new RunFailedException(
        "the checkpoint %s cannot be written (%s): check the free space and the permissions there. Earlier checkpoints are intact"
            .formatted(target, cause),
        cause);
  }
}
