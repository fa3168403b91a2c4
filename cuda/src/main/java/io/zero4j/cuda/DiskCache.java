package io.zero4j.cuda;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.zero4j.runtime.host.UserCache;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Bytes that are slow to make, kept between runs. Ranks race for entries, so each is written
 * atomically and carries a checksum. A damaged entry or an unwritable folder costs only time.
 */
final class DiskCache {
  private static final Logger LOG = LoggerFactory.getLogger(DiskCache.class);
  private static final int CHECKSUM_BYTES = 32;

  private final Path folder;
  private boolean warned;

  DiskCache(Path folder) {
    this.folder = folder;
  }

  /** A folder of zero4j's in the user's cache. */
  static DiskCache ofUser(String name) {
    return new DiskCache(UserCache.root(System.getenv()).resolve(name));
  }

  /** Finds the entry whose key lists all that its value depends on. */
  Optional<byte[]> get(List<String> key) {
    byte[] entry;
    try {
      entry = Files.readAllBytes(file(key));
    } catch (IOException absent) {
      return Optional.empty();
    }
    if (entry.length < CHECKSUM_BYTES) {
      return Optional.empty();
    }
    byte[] value = Arrays.copyOfRange(entry, CHECKSUM_BYTES, entry.length);
    boolean intact = Arrays.equals(sha256().digest(value), Arrays.copyOf(entry, CHECKSUM_BYTES));
    return intact ? Optional.of(value) : Optional.empty();
  }

  void put(List<String> key, byte[] value) {
    byte[] entry =
        ByteBuffer.allocate(CHECKSUM_BYTES + value.length)
            .put(sha256().digest(value))
            .put(value)
            .array();
    try {
      Path temporary = Files.createTempFile(Files.createDirectories(folder), "draft", null);
      try {
        Files.move(Files.write(temporary, entry), file(key), StandardCopyOption.ATOMIC_MOVE);
      } finally {
        Files.deleteIfExists(temporary);
      }
    } catch (IOException e) {
      if (!warned) {
        warned = true;
        LOG.warn(
            "Cannot write to {} ({}), so every run starts slowly: set XDG_CACHE_HOME to a writable folder",
            folder,
            e.toString());
      }
    }
  }

  private Path file(List<String> key) {
    MessageDigest digest = sha256();
    for (String part : key) {
      digest.update((part.length() + ":" + part).getBytes(UTF_8));
    }
    return folder.resolve(HexFormat.of().formatHex(digest.digest()));
  }

  private static MessageDigest sha256() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException e) {
      throw new IllegalStateException("every JDK has SHA-256", e);
    }
  }
}
