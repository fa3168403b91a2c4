package io.zero4j.trainer.output;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.BasicFileAttributes;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import org.slf4j.LoggerFactory;

/** Keeps other jobs out of an output folder. The system frees it however its process ends. */
public final class FolderLock implements AutoCloseable {
  /** Closing any channel of a file would free the lock that this process holds on it. */
  private static final Set<Path> HELD = ConcurrentHashMap.newKeySet();

  private final Path file;
  private final FileChannel channel;

  private FolderLock(Path file, FileChannel channel) {
    this.file = file;
    this.channel = channel;
  }

  /**
   * Takes the lock.
   *
   * @throws BadInputException if another job has it
   */
  static FolderLock take(Path folder) throws IOException {
    Path file = folder.toRealPath().resolve(".lock");
    if (HELD.add(file)) {
      FileChannel channel = null;
      try {
        channel = tryLock(file);
      } finally {
        if (channel == null) {
          HELD.remove(file);
        }
      }
      if (channel != null) {
        return new FolderLock(file, channel);
      }
    }
    throw new BadInputException(
        "another job is writing to "
            + folder
            + ": wait for its end, or name another folder with --output");
  }

  private static @Nullable FileChannel tryLock(Path file) throws IOException {
    boolean made = true;
    try {
      Files.createFile(file);
    } catch (FileAlreadyExistsException e) {
      made = false; // A running job's, or that of one that was killed.
    }
    Object before = identity(file);
    FileChannel channel =
        FileChannel.open(file, StandardOpenOption.CREATE, StandardOpenOption.WRITE);
    try {
      // A job that is just ending removes its file, and a lock on that would keep nobody out.
      if (channel.tryLock() == null || before == null || !before.equals(identity(file))) {
        channel.close();
        return null;
      }
    } catch (IOException noLocks) {
      // Then the file itself is the lock.
      if (!made) {
        channel.close();
        throw new BadInputException(
            "%s may belong to a running job, and its file system has no locks to tell (%s): remove that file if no job is writing there"
                .formatted(file, noLocks.getMessage()),
            noLocks);
      }
    }
    return channel;
  }

  private static @Nullable Object identity(Path file) throws IOException {
    try {
      return Files.readAttributes(file, BasicFileAttributes.class).fileKey();
    } catch (NoSuchFileException e) {
      return null;
    }
  }

  @Override
  public void close() {
    try (channel) {
      if (Files.size(file) == 0) { // Otherwise it is a user's file of that name.
        Files.delete(file);
      }
    } catch (IOException e) {
      LoggerFactory.getLogger(FolderLock.class).debug("Cannot remove {}", file, e);
    } finally {
      HELD.remove(file);
    }
  }
}
