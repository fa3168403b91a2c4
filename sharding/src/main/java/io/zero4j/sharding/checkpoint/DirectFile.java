package io.zero4j.sharding.checkpoint;

import io.zero4j.runtime.host.PosixFile;
import io.zero4j.runtime.memory.Allocator;
import io.zero4j.runtime.memory.Sizes;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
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

  private final RandomAccessFile sized;
  private final PosixFile pages;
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
    sized = new RandomAccessFile(Files.createFile(file).toFile(), "rw");
    try {
      // Writes that lengthen a file would run one at a time.
      sized.setLength(Sizes.roundUp(bytes, Allocator.PAGE_BYTES));
      pages = PosixFile.open(file);
    } catch (IOException e) {
      sized.close();
      throw e;
    }
    if (!pages.bypassCache()) {
      LoggerFactory.getLogger(DirectFile.class).debug("{} is written through the page cache", file);
    }
  }

  /** Writes a few whole pages from the heap. */
  void write(ByteBuffer block, long offset) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment aligned = arena.allocate(block.remaining(), Allocator.PAGE_BYTES);
      writeAligned(aligned.copyFrom(MemorySegment.ofBuffer(block)), offset);
    }
  }

  private void writeAligned(MemorySegment block, long offset) throws IOException {
    pages.write(block, offset);
    progress.run();
  }

  /** Writes whole pages of aligned memory, and runs {@code meanwhile} on this thread. */
  public void write(MemorySegment memory, long offset, Runnable meanwhile) throws IOException {
    List<CompletableFuture<Void>> blocks = new ArrayList<>();
    for (long at = 0; at < memory.byteSize(); at += BLOCK_BYTES) {
      MemorySegment block = memory.asSlice(at, Math.min(BLOCK_BYTES, memory.byteSize() - at));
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

  private void writeUnchecked(MemorySegment block, long offset) {
    try {
      writeAligned(block, offset);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Cuts off the last page's padding, and returns when all is on the disk. */
  public void finish() throws IOException {
    sized.setLength(bytes);
    sized.getFD().sync();
  }

  @Override
  public void close() throws IOException {
    writers.close();
    // A second close of the descriptor could meet another file's.
    if (sized.getFD().valid()) {
      pages.close();
      sized.close();
    }
  }
}
