package io.zero4j.runtime.file;

import io.zero4j.runtime.BadInputException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.zip.CRC32C;
import java.util.zip.CheckedInputStream;

/** A folder's hidden list of the files that zero4j wrote there, with a line for each. */
record Inventory(Path folder, Map<Path, Inventory.Stamp> stamps) {
  static final String NAME = ".zero4j-files";

  private static final Pattern LINE = Pattern.compile("(?m)^(\\d{1,18}) (\\d{1,18}) (\\P{Cc}+)$");
  private static final long ALWAYS_READ_BYTES = 64 << 20;

  /** A file as it was written. */
  record Stamp(long crc32c, long bytes) {}

  /** A line that is damaged, or names a file elsewhere, lists nothing. */
  static Inventory read(Path folder) {
    Map<Path, Stamp> stamps = new TreeMap<>();
    Path file = folder.resolve(NAME);
    try {
      byte[] text = Files.isRegularFile(file) ? Files.readAllBytes(file) : new byte[0];
      for (Matcher line = LINE.matcher(new String(text, StandardCharsets.UTF_8)); line.find(); ) {
        Path name = Path.of(line.group(3)).normalize();
        if (!name.isAbsolute() && !name.startsWith("..")) {
          stamps.put(
              folder.resolve(name),
              new Stamp(Long.parseLong(line.group(1)), Long.parseLong(line.group(2))));
        }
      }
    } catch (IOException e) {
      throw new BadInputException("cannot read " + file + " (" + e + "): check its permissions", e);
    }
    return new Inventory(folder, stamps);
  }

  String text() {
    return stamps.entrySet().stream()
        .map(
            entry ->
                "%s %s %s\n"
                    .formatted(
                        entry.getValue().crc32c,
                        entry.getValue().bytes,
                        folder.relativize(entry.getKey())))
        .collect(Collectors.joining());
  }

  Set<Path> files() {
    return stamps.keySet();
  }

  boolean lists(Path file) {
    return stamps.containsKey(file);
  }

  /**
   * A large file is not read while it has the very time of the inventory, which {@link Replacement}
   * gave it. An edit changes that, and so may a copy.
   */
  boolean matches(Path file) {
    Stamp written = stamps.get(file);
    try {
      return written != null
          && written.bytes == Files.size(file)
          && (isLargeAndUntouched(file) || written.crc32c == checksum(file));
    } catch (IOException unreadable) {
      return false;
    }
  }

  private boolean isLargeAndUntouched(Path file) throws IOException {
    return Files.size(file) > ALWAYS_READ_BYTES
        && Files.getLastModifiedTime(file).equals(Files.getLastModifiedTime(folder.resolve(NAME)));
  }

  private static long checksum(Path file) throws IOException {
    CRC32C sum = new CRC32C();
    try (InputStream in = new CheckedInputStream(Files.newInputStream(file), sum)) {
      in.transferTo(OutputStream.nullOutputStream());
    }
    return sum.getValue();
  }
}
