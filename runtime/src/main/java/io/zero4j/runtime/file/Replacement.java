package io.zero4j.runtime.file;

import java.io.Closeable;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.UUID;
import java.util.zip.CRC32C;
import org.slf4j.LoggerFactory;

/**
 * New files for a folder, which take the place of {@link OwnedFiles} once all are on the disk. They
 * are written into a hidden folder on the same file system, so that the change is a few renames.
 */
public final class Replacement implements Closeable {
  private static final String MARK = ".zero4j-partial";

  private final Path folder;
  private final OwnedFiles owned;
  private final Inventory before;
  private final Path scratch;
  private final Path fresh;
  private final Map<String, Inventory.Stamp> written = new LinkedHashMap<>();
  private final long startMillis = System.currentTimeMillis();
  private boolean halfDone;

  Replacement(Path folder, OwnedFiles owned, Inventory before) throws IOException {
    this.folder = folder;
    this.owned = owned;
    this.before = before;
    sweep(folder);
    // Within the folder if it is there, since it may be a link or a mount point.
    scratch = Path.of(scratchPrefix(folder, Files.exists(folder)) + "-" + UUID.randomUUID());
    fresh = Files.createDirectories(scratch.resolve("new"));
  }

  private static Path scratchPrefix(Path folder, boolean within) {
    return within ? folder.resolve(MARK) : folder.resolveSibling("." + folder.getFileName() + MARK);
  }

  /** Frees the space that killed writers of {@code folder} have left taken. */
  public static void sweep(Path folder) throws IOException {
    Path prefix = scratchPrefix(folder, Files.exists(folder)).toAbsolutePath();
    for (Path entry : OwnedFiles.entries(Objects.requireNonNull(prefix.getParent()))) {
      if (entry.toString().startsWith(prefix.toString())) {
        OwnedFiles.deleteScratch(entry);
      }
    }
  }

  /** One new file, which counts once it is closed. */
  public final class Output implements Closeable {
    private final String name;
    private final FileChannel channel;
    private final CRC32C sum = new CRC32C();

    private Output(String name) throws IOException {
      this.name = name;
      channel =
          FileChannel.open(
              withParents(fresh.resolve(name)),
              StandardOpenOption.CREATE_NEW,
              StandardOpenOption.WRITE);
    }

    public void write(ByteBuffer bytes) throws IOException {
      sum.update(bytes.duplicate());
      while (bytes.hasRemaining()) {
        channel.write(bytes);
      }
    }

    @Override
    public void close() throws IOException {
      try (channel) {
        // Where a file system refuses this, the inventory goes by the checksum.
        var _ = fresh.resolve(name).toFile().setLastModified(startMillis);
        channel.force(true);
        written.put(name, new Inventory.Stamp(sum.getValue(), channel.size()));
      }
    }
  }

  /** Starts a file. Its name may lead into a folder. */
  public Output create(String name) throws IOException {
    return new Output(name);
  }

  public void write(String name, byte[] content) throws IOException {
    try (Output out = create(name)) {
      out.write(ByteBuffer.wrap(content));
    }
  }

  /**
   * Puts the new files in place, in the order of their writing. What was there is deleted if it is
   * ours, and otherwise set aside, unless it has the new content already.
   *
   * @param outdated files that must not stay beside the new ones
   */
  public void commit(Collection<Path> outdated) throws IOException {
    Set<Path> leaving = new LinkedHashSet<>();
    List.copyOf(written.keySet()).reversed().forEach(name -> leaving.add(folder.resolve(name)));
    leaving.addAll(outdated);
    leaving.removeIf(file -> !OwnedFiles.exists(file));
    List<Path> ours = new ArrayList<>(leaving.stream().filter(owned::contains).toList());
    List<Path> others = new ArrayList<>();
    for (Path file : leaving.stream().filter(file -> !ours.contains(file)).toList()) {
      String name = folder.relativize(file).toString();
      if (written.containsKey(name)
          && Files.isRegularFile(file)
          && Files.mismatch(file, fresh.resolve(name)) < 0) {
        // An outdated file gives way to its copy, which the inventory then lists.
        if (outdated.contains(file)) {
          ours.add(file);
        } else {
          written.remove(name);
        }
      } else {
        others.add(file);
      }
    }
    List<String> names = List.copyOf(written.keySet());
    write(Inventory.NAME, inventoryWithout(leaving).text().getBytes(StandardCharsets.UTF_8));
    if (OwnedFiles.exists(folder)) {
      owned.setAside(others);
      swap(ours, names);
    } else {
      Files.move(fresh, folder, StandardCopyOption.ATOMIC_MOVE);
    }
    try (FileChannel entries = FileChannel.open(folder)) {
      entries.force(true);
    }
  }

  private Inventory inventoryWithout(Set<Path> leaving) {
    Map<Path, Inventory.Stamp> stamps = new TreeMap<>(before.stamps());
    stamps.keySet().removeIf(file -> leaving.contains(file) || !OwnedFiles.exists(file));
    written.forEach((name, stamp) -> stamps.put(folder.resolve(name), stamp));
    return new Inventory(folder, stamps);
  }

  /** The old files all leave first, so that no reader finds some of each. */
  private void swap(List<Path> old, List<String> names) throws IOException {
    halfDone = true;
    for (Path file : old) {
      Files.move(file, withParents(scratch.resolve("old").resolve(folder.relativize(file))));
      owned.removeEmptyParents(file);
    }
    Files.move(
        fresh.resolve(Inventory.NAME),
        folder.resolve(Inventory.NAME),
        StandardCopyOption.ATOMIC_MOVE);
    for (String name : names) {
      Files.move(fresh.resolve(name), withParents(folder.resolve(name)));
    }
    halfDone = false;
  }

  static Path withParents(Path file) throws IOException {
    Files.createDirectories(Objects.requireNonNull(file.toAbsolutePath().getParent()));
    return file;
  }

  /** Removes the hidden folder, unless a failed commit has left files of value in it. */
  @Override
  public void close() throws IOException {
    if (halfDone) {
      LoggerFactory.getLogger(Replacement.class)
          .error("The rest of the old and the new files of {} is in {}", folder, scratch);
    } else {
      OwnedFiles.deleteScratch(scratch);
    }
  }
}
