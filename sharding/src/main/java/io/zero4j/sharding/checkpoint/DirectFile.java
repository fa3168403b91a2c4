package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.OpenOption;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.slf4j.LoggerFactory;

/**
 * A new file that is written at the disk's speed: several large writes at a time, and past the page
 * cache where the file system allows, so that a save does not push the training data out of it.
 */
public final class DirectFile implements AutoCloseable {
  private static final int BLOCK_BYTES = 16 << 20;
  private static final int WRITERS = 4;

  private final FileChannel channel;
  private final long bytes;
  private final Runnable progress;
  private final ExecutorService writers =
      Executors.newFixedThreadPool(
          WRITERS, Thread.ofPlatform().name("zero4j-write-", 0).daemon().factory());

  /** Makes a file that will have {@code bytes}. */
  public DirectFile(Path file, long bytes) throws IOException {
    this(file, bytes, () -> {});
  }

  /** The same, running {@code progress} on any thread each time that some bytes are written. */
  DirectFile(Path file, long bytes, Runnable progress) throws IOException {
    this.bytes = bytes;
    this.progress = progress;
    // Writes that lengthen a file would run one at a time.
    try (RandomAccessFile sized = new RandomAccessFile(Files.createFile(file).toFile(), "rw")) {
      sized.setLength(Sizes.roundUp(bytes, Allocator.PAGE_BYTES));
    }
    channel = open(file);
  }

  private static FileChannel open(Path file) throws IOException {
    try {
      if (Allocator.PAGE_BYTES % Files.getFileStore(file).getBlockSize() == 0) {
        // By name, since it lies in a module that a runtime may lack.
        OpenOption direct =
            (OpenOption)
                Class.forName("com.sun.nio.file.ExtendedOpenOption").getField("DIRECT").get(null);
        return FileChannel.open(file, StandardOpenOption.WRITE, direct);
      }
    } catch (ReflectiveOperationException | UnsupportedOperationException | IOException e) {
      LoggerFactory.getLogger(DirectFile.class)
          .debug("{} is written through the page cache", file, e);
    }
    return FileChannel.open(file, StandardOpenOption.WRITE);
  }

  /**
   * Writes a few whole pages from the heap, for which the JDK would make a copy and never free it.
   */
  void write(ByteBuffer pages, long offset) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment aligned = arena.allocate(pages.remaining(), Allocator.PAGE_BYTES);
      writeAligned(aligned.copyFrom(MemorySegment.ofBuffer(pages)).asByteBuffer(), offset);
    }
  }

  private void writeAligned(ByteBuffer pages, long offset) throws IOException {
    for (long at = offset; pages.hasRemaining(); ) {
      at += channel.write(pages, at);
      progress.run();
    }
  }

  /** Writes whole pages of aligned memory, and runs {@code meanwhile} on this thread. */
  public void write(MemorySegment pages, long offset, Runnable meanwhile) throws IOException {
    List<CompletableFuture<Void>> blocks = new ArrayList<>();
    for (long at = 0; at < pages.byteSize(); at += BLOCK_BYTES) {
      ByteBuffer block =
          pages.asSlice(at, Math.min(BLOCK_BYTES, pages.byteSize() - at)).asByteBuffer();
      long position = offset + at;
      blocks.add(CompletableFuture.runAsync(() -> writeUnchecked(block, position), writers));
    }
    meanwhile.run();
    try {
      CompletableFuture.allOf(blocks.toArray(CompletableFuture<?>[]::new)).join();
    } catch (CompletionException e) {
      throw e.getCause() instanceof UncheckedIOException io ? io.getCause() : new IOException(e);
    }
  }

  private void writeUnchecked(ByteBuffer block, long offset) {
    try {
      writeAligned(block, offset);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Cuts off the last page's padding, and returns when all is on the disk. */
  public void finish() throws IOException {
    channel.truncate(bytes);
    channel.force(true);
  }

  @Override
  public void close() throws IOException {
    writers.close();
    channel.close();
  }
}
