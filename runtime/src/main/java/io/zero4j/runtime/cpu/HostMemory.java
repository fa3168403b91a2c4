package io.zero4j.runtime.cpu;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;

/** The host's memory, as far as this process may use it. */
public final class HostMemory {
  private HostMemory() {}

  /** Takes zeroed memory off the heap. */
  @SuppressWarnings("MustBeClosedChecker") // The allocation's owner closes the arena.
  public static Allocator.Allocation allocate(long bytes) {
    Arena arena = Arena.ofShared();
    try {
      return new Allocator.Allocation(
          arena.allocate(bytes, Allocator.PAGE_BYTES), true, arena::close);
    } catch (OutOfMemoryError refused) {
      arena.close();
      throw new BadInputException(
          "the host refused "
              + Sizes.format(bytes)
              + " of memory: raise zero_optimization.stage or use smaller micro-batches",
          refused);
    }
  }

  /** The lesser of what the machine has available and what its containers' limits leave. */
  public static long freeBytes() {
    return freeBytes(Path.of("/"));
  }

  static long freeBytes(Path root) {
    long available =
        number(lines(root.resolve("proc/meminfo")), "MemAvailable:")
            .map(kib -> kib * 1024)
            .orElse(Long.MAX_VALUE);
    for (String line : lines(root.resolve("proc/self/cgroup"))) {
      String[] fields = line.split(":", 3);
      if (fields.length == 3 && (fields[1].isEmpty() || fields[1].equals("memory"))) {
        Path top = root.resolve("sys/fs/cgroup").resolve(fields[1]);
        // A limit on any enclosing group holds too.
        for (Path group = top.resolve(fields[2].substring(1)).normalize();
            group != null && group.startsWith(top);
            group = group.getParent()) {
          available = Math.min(available, leftIn(group));
        }
      }
    }
    return available;
  }

  /** Reads version 2 of control groups, then version 1. */
  private static long leftIn(Path group) {
    return number(lines(group.resolve("memory.max")), "")
        .or(() -> number(lines(group.resolve("memory.limit_in_bytes")), ""))
        .map(limit -> Math.max(0, limit - usedIn(group)))
        .orElse(Long.MAX_VALUE);
  }

  /** The page cache can be taken back, but not the part of it that is shared memory or a tmpfs. */
  private static long usedIn(Path group) {
    List<String> stat = lines(group.resolve("memory.stat"));
    return number(stat, "anon ").or(() -> number(stat, "total_rss ")).orElse(0L)
        + number(stat, "total_shmem ").or(() -> number(stat, "shmem ")).orElse(0L);
  }

  private static Optional<Long> number(List<String> lines, String label) {
    return lines.stream()
        .filter(line -> line.startsWith(label))
        .map(line -> line.substring(label.length()).replace("kB", "").strip())
        .filter(text -> text.matches("\\d{1,18}"))
        .map(Long::parseLong)
        .findFirst();
  }

  private static List<String> lines(Path file) {
    try {
      return Files.readAllLines(file);
    } catch (IOException absent) {
      return List.of();
    }
  }
}
