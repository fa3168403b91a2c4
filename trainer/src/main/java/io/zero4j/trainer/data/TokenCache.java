package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.BasicFileAttributes;
import java.nio.file.attribute.FileAttribute;
import java.nio.file.attribute.PosixFilePermissions;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.time.Duration;
import java.time.Instant;
import java.util.Comparator;
import java.util.EnumSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import java.util.zip.CRC32C;
import java.util.zip.CheckedOutputStream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What is slow to make of data files, made once. An entry is one file that only its owner can read:
 * ids, an index, and a trailer with the size of the ids and a checksum of each.
 *
 * <p>Nodes may share the folder over NFS, where locks may not hold, and where replacing a file
 * breaks it for those who have it open. So each writer publishes under a name of its own, which
 * starts with a digest of all that decides the content. A lock only saves work.
 */
record TokenCache(Path folder) {
  private static final Logger LOG = LoggerFactory.getLogger(TokenCache.class);

  /** Changes whenever the same files would give another entry. */
  private static final int VERSION = 2;

  private static final String WHOLE = ".ids";
  private static final String PARTIAL = ".partial";
  private static final int TRAILER_BYTES = 3 * Long.BYTES;
  private static final Duration POLL = Duration.ofMillis(100);
  private static final Duration ABANDONED = Duration.ofDays(1);
  private static final Duration LEAST_PATIENCE = Duration.ofMinutes(1);
  private static final long SLOWEST_BYTES_PER_SECOND = 1 << 18;

  /** An entry that has passed its checksums. Whoever gets one closes its file. */
  record Entry(
      MappedFile file,
      MemorySegment ids,
      MemorySegment index,
      long idsChecksum,
      long indexChecksum) {}

  /** Writes an entry's content. */
  @FunctionalInterface
  interface Maker {
    void write(OutputStream ids, OutputStream index) throws IOException;
  }

  /**
   * Finds or makes the entry of some files.
   *
   * @param settings all else that decides its content
   */
  Entry of(DataFiles data, String settings, Maker maker) {
    List<String> identities = identities(data);
    String name = digest(VERSION + System.getProperty("user.name") + " " + settings + identities);
    try {
      Optional<Entry> found = find(name);
      if (found.isPresent()) {
        return found.get();
      }
      Files.createDirectories(folder, only("rwx------"));
      // File locks are held for a whole process.
      synchronized (TokenCache.class) {
        try (FileChannel lock = open(folder.resolve(name + ".lock"), StandardOpenOption.CREATE)) {
          awaitTurn(lock, data);
          List<Path> earlier = list(name, WHOLE);
          found = find(name);
          return found.isPresent() ? found.get() : make(name, earlier, data, identities, maker);
        }
      }
    } catch (IOException | UncheckedIOException e) {
      throw new BadInputException(
          "the token ids cannot be kept in %s (%s): set data.cache to a folder of yours that has room"
              .formatted(folder, e),
          e);
    }
  }

  /** A lock ends with its process, however that ends. One that hangs is not waited for for ever. */
  private static void awaitTurn(FileChannel lock, DataFiles data) {
    Instant deadline =
        Instant.now().plus(LEAST_PATIENCE).plusSeconds(data.bytes() / SLOWEST_BYTES_PER_SECOND);
    try {
      for (boolean first = true;
          lock.tryLock() == null && Instant.now().isBefore(deadline);
          first = false) {
        if (first) {
          LOG.info("Waiting for another process, which is reading {}", data.path());
        }
        Thread.sleep(POLL);
      }
    } catch (IOException e) {
      LOG.debug("This file system has no locks, so each process does the work itself", e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new RunFailedException("interrupted while waiting for the ids of " + data, e);
    }
  }

  /** The newest whole entry of that name. A damaged one stays, since others may have it open. */
  private Optional<Entry> find(String name) throws IOException {
    for (Path file : list(name, WHOLE)) {
      try {
        Optional<Entry> entry = verified(file);
        if (entry.isPresent()) {
          return entry;
        }
        LOG.debug("{} fails its checksum", file);
      } catch (NoSuchFileException e) {
        LOG.debug("{} has just been removed", file, e);
      }
    }
    return Optional.empty();
  }

  private static Optional<Entry> verified(Path path) throws IOException {
    MappedFile file = new MappedFile(path);
    MemorySegment bytes = file.bytes();
    long body = bytes.byteSize() - TRAILER_BYTES;
    if (body >= 0) {
      ByteBuffer trailer = ByteBuffer.wrap(bytes.asSlice(body).toArray(ValueLayout.JAVA_BYTE));
      long split = Math.clamp(trailer.getLong(), 0, body);
      MemorySegment ids = bytes.asSlice(0, split);
      MemorySegment index = bytes.asSlice(split, body - split);
      Entry entry = new Entry(file, ids, index, trailer.getLong(), trailer.getLong());
      if (split > 0
          && file.checksum(ids) == entry.idsChecksum
          && file.checksum(index) == entry.indexChecksum) {
        return Optional.of(entry);
      }
    }
    file.close();
    return Optional.empty();
  }

  private Entry make(
      String name, List<Path> damaged, DataFiles data, List<String> identities, Maker maker)
      throws IOException {
    removeAbandoned();
    damaged.forEach(file -> LOG.info("{} fails its checksum, so it is made again", file));
    String own = name + "-" + UUID.randomUUID();
    Path temporary = folder.resolve(own + PARTIAL);
    Path index = folder.resolve(own + "-index" + PARTIAL);
    try {
      if (write(temporary, index, maker) == 0) {
        throw new BadInputException(data + " is empty: name a file that holds data");
      }
      if (!identities.equals(identities(data))) {
        throw new BadInputException(
            data + " changed while it was read: wait until it is complete, and start again");
      }
      if (damaged.containsAll(list(name, WHOLE))) {
        Files.move(temporary, folder.resolve(own + WHOLE), StandardCopyOption.ATOMIC_MOVE);
      }
    } finally {
      Files.deleteIfExists(temporary);
      Files.deleteIfExists(index);
    }
    return find(name).orElseThrow(() -> new IOException("what is written there is not read back"));
  }

  /** Returns the bytes of the ids. */
  private long write(Path temporary, Path indexFile, Maker maker) throws IOException {
    try (FileChannel whole = open(temporary, StandardOpenOption.CREATE_NEW);
        FileChannel apart = open(indexFile, StandardOpenOption.CREATE_NEW)) {
      CheckedOutputStream ids = checked(whole);
      CheckedOutputStream index = checked(apart);
      maker.write(ids, index);
      ids.flush();
      index.flush();
      long idsBytes = whole.position();
      DataOutputStream rest = new DataOutputStream(Channels.newOutputStream(whole));
      Channels.newInputStream(apart.position(0)).transferTo(rest);
      rest.writeLong(idsBytes);
      rest.writeLong(ids.getChecksum().getValue());
      rest.writeLong(index.getChecksum().getValue());
      whole.force(true);
      return idsBytes;
    }
  }

  private static CheckedOutputStream checked(FileChannel file) {
    return new CheckedOutputStream(
        new BufferedOutputStream(Channels.newOutputStream(file)), new CRC32C());
  }

  /** What killed processes left of their work. */
  private void removeAbandoned() throws IOException {
    long old = Instant.now().minus(ABANDONED).toEpochMilli();
    for (Path file : list("\\p{XDigit}{32}", PARTIAL)) {
      if (Files.isWritable(file) && file.toFile().lastModified() < old) {
        Files.deleteIfExists(file);
      }
    }
  }

  private List<Path> list(String namePattern, String ending) throws IOException {
    if (!Files.isDirectory(folder)) {
      return List.of();
    }
    Pattern names = Pattern.compile(namePattern + "-.*" + Pattern.quote(ending));
    try (Stream<Path> files = Files.list(folder)) {
      return files
          .filter(file -> names.matcher(file.getFileName().toString()).matches())
          .sorted(Comparator.comparingLong(file -> -file.toFile().lastModified()))
          .toList();
    }
  }

  private FileChannel open(Path file, StandardOpenOption creation) throws IOException {
    return FileChannel.open(
        file,
        EnumSet.of(creation, StandardOpenOption.READ, StandardOpenOption.WRITE),
        only("rw-------"));
  }

  private FileAttribute<?>[] only(String permissions) {
    return folder.getFileSystem().supportedFileAttributeViews().contains("posix")
        ? new FileAttribute<?>[] {
          PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString(permissions))
        }
        : new FileAttribute<?>[0];
  }

  private static List<String> identities(DataFiles data) {
    return data.files().stream().map(TokenCache::identity).toList();
  }

  private static String identity(Path file) {
    try {
      BasicFileAttributes attributes = Files.readAttributes(file, BasicFileAttributes.class);
      // The time of the last change, unlike that of the last write, cannot be set back by a copy.
      Object changed =
          file.getFileSystem().supportedFileAttributeViews().contains("unix")
              ? Files.getAttribute(file, "unix:ctime")
              : "";
      return file.toRealPath()
          + " "
          + attributes.size()
          + " "
          + attributes.lastModifiedTime()
          + " "
          + changed;
    } catch (IOException e) {
      throw DataFiles.unreadable(file, e);
    }
  }

  static String digest(String text) {
    try {
      return HexFormat.of()
          .formatHex(
              MessageDigest.getInstance("SHA-256").digest(text.getBytes(StandardCharsets.UTF_8)),
              0,
              16);
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }
}
