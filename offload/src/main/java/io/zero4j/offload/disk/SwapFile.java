package io.zero4j.offload.disk;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.host.PosixFile;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.HostTask;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.Objects;
import java.util.Set;
import java.util.function.Predicate;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A file whose ranges are buffers without memory. Ops declare them like any others, so reads and
 * writes of the file are ordered and checked for races as those of memory are.
 *
 * <p>The file loses its name as soon as it is made. No other job can find it, and the system frees
 * it however this one ends.
 */
public final class SwapFile implements AutoCloseable {
  /** Direct I/O takes offsets, lengths and addresses that are multiples of this. */
  public static final int PAGE_BYTES = Allocator.PAGE_BYTES;

  private static final Logger LOG = LoggerFactory.getLogger(SwapFile.class);
  private static final String PREFIX = "zero4j-swap-";
  private static final Set<String> IN_MEMORY = Set.of("tmpfs", "ramfs", "devtmpfs");

  private final Path folder;
  private final DiskSettings settings;
  private final Region region = new Region();

  /** Where reservations end. The rest of such a page is padding. */
  private final Set<Long> ends = new HashSet<>();

  private final IoQueue reads;
  private final IoQueue writes;
  private long bytes;
  private volatile @Nullable PosixFile file;

  public SwapFile(Path folder, DiskSettings settings) {
    this.folder = folder;
    this.settings = settings;
    reads = new IoQueue("read", settings);
    writes = new IoQueue("write", settings);
  }

  /** Reserves a range that starts on a page, before {@link #open}. */
  public Buffer reserve(DataType type, long elements) {
    Buffer range = new Buffer(region, bytes, elements, type);
    ends.add(bytes + range.bytes());
    bytes += Sizes.roundUp(range.bytes(), PAGE_BYTES);
    return range;
  }

  boolean holds(Buffer range) {
    return range.region() == region;
  }

  /** The whole pages that a range lies in, as bytes. */
  public static Buffer pagesOf(Buffer range) {
    long start = range.offsetBytes() / PAGE_BYTES * PAGE_BYTES;
    long end = Sizes.roundUp(range.offsetBytes() + range.bytes(), PAGE_BYTES);
    return new Buffer(range.region(), start, end - start, DataType.UINT8);
  }

  /** Whether a range's pages hold other values too. */
  public boolean sharesPages(Buffer range) {
    long end = range.offsetBytes() + range.bytes();
    return range.offsetBytes() % PAGE_BYTES != 0 || (end % PAGE_BYTES != 0 && !ends.contains(end));
  }

  /** The bytes that it takes of the host's memory: all on a tmpfs, and none on a disk. */
  long bytesInMemory() {
    try {
      return IN_MEMORY.contains(Files.getFileStore(folder).type()) ? bytes : 0;
    } catch (IOException unknown) {
      return 0;
    }
  }

  /** A ramfs has no size of its own, so a folder in memory is left to the check of that. */
  void requireRoom(int ranks) {
    if (!Files.isDirectory(folder)) {
      throw new BadInputException(
          "nvme_path "
              + folder
              + " is not a folder: create it, on a fast local disk"
              + (bytes == 0 ? "" : " with " + Sizes.exact(bytes * ranks) + " free"));
    }
    long free = folder.toFile().getUsableSpace();
    if (bytes * ranks > free && bytesInMemory() == 0) {
      throw new BadInputException(
          "offloading needs %s in nvme_path %s for this node's %d rank(s), but only %s is free: make room, name a larger disk, or lower zero_optimization.offload_optimizer.ratio"
              .formatted(Sizes.exact(bytes * ranks), folder, ranks, Sizes.exact(free)));
    }
  }

  /**
   * Makes the file, with all its blocks allotted and reading as zero.
   *
   * @throws BadInputException if the folder cannot take it
   */
  public void open() {
    open(PosixFile::bypassCache);
  }

  /** The same, where {@code bypassCache} switches to direct I/O and says whether it could. */
  void open(Predicate<PosixFile> bypassCache) {
    removeLeftovers();
    try {
      PosixFile opened = PosixFile.createNameless(folder, PREFIX);
      file = opened;
      if (bytes == 0) {
        return;
      }
      opened.allot(bytes);
      if (!bypassCache.test(opened)) {
        LOG.warn(
            "The file system of {} has no direct I/O, so swap files use ordinary I/O and the page cache",
            folder);
      }
    } catch (IOException e) {
      throw new BadInputException(
          "cannot make a swap file of %s in nvme_path %s, which has %s free: %s. Name a writable folder with enough room"
              .formatted(
                  Sizes.exact(bytes),
                  folder,
                  Sizes.exact(folder.toFile().getUsableSpace()),
                  e.getMessage()),
          e);
    }
  }

  /**
   * Those of a job that was killed while they had names. A live job does not need the name. A file
   * with contents is the user's, since ours lose their names before they get any.
   */
  private void removeLeftovers() {
    try (DirectoryStream<Path> leftovers = Files.newDirectoryStream(folder, PREFIX + "??????")) {
      for (Path leftover : leftovers) {
        if (Files.isRegularFile(leftover) && Files.size(leftover) == 0) {
          Files.deleteIfExists(leftover);
        }
      }
    } catch (IOException e) {
      LOG.debug("Cannot remove old swap files from {}", folder, e);
    }
  }

  /** The op that reads whole pages into host memory that starts on a page. */
  public HostTask read(Buffer pages, Buffer to) {
    return new DiskOp(this, pages, to, false);
  }

  /** The reverse of {@link #read}. */
  public HostTask write(Buffer from, Buffer pages) {
    return new DiskOp(this, pages, from, true);
  }

  private void transfer(DiskOp op) {
    PosixFile opened = Objects.requireNonNull(file, "the swap file is not open");
    MemorySegment memory = op.memory().segment();
    long offset = op.pages().offsetBytes();
    long blockBytes = Sizes.roundUp(Math.min(settings.blockBytes(), memory.byteSize()), PAGE_BYTES);
    try {
      (op.writes() ? writes : reads)
          .run(
              Math.ceilDiv(memory.byteSize(), blockBytes),
              block -> {
                long at = block * blockBytes;
                MemorySegment part =
                    memory.asSlice(at, Math.min(blockBytes, memory.byteSize() - at));
                if (op.writes()) {
                  opened.write(part, offset + at);
                } else {
                  opened.read(part, offset + at);
                }
              });
    } catch (IOException e) {
      throw new RunFailedException(
          "cannot %s the swap file in %s: %s"
              .formatted(op.writes() ? "write" : "read", folder, e.getMessage()),
          e);
    }
  }

  @Override
  public void close() {
    reads.close();
    writes.close();
    PosixFile opened = file;
    file = null;
    if (opened != null) {
      opened.close();
    }
  }

  private record DiskOp(SwapFile file, Buffer pages, Buffer memory, boolean writes)
      implements HostTask {
    @Override
    public String name() {
      return writes ? "DiskWrite" : "DiskRead";
    }

    @Override
    public void declare(Accesses accesses) {
      accesses.reads(writes ? memory : pages).writes(writes ? pages : memory);
    }

    @Override
    public void run() {
      file.transfer(this);
    }
  }
}
