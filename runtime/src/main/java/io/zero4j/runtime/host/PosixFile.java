package io.zero4j.runtime.host;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;

/**
 * A file through Linux's C library, for all direct I/O. The JDK cannot allot a file's blocks,
 * closes a channel when one of its users is interrupted, and asks for the alignment of a file
 * system's preferred block, which may be megabytes.
 */
public final class PosixFile implements AutoCloseable {
  /**
   * What direct I/O aligns offsets, lengths and addresses to: the system's page, which is 4 KiB on
   * x86 and 64 KiB on Grace. The property lets a test pose as such a machine.
   */
  public static final int PAGE_BYTES =
      Integer.getInteger(
          "zero4j.pageBytes",
          CFunction.of(Linker.nativeLinker().defaultLookup(), "getpagesize").call());

  private static final int O_RDWR = 2;
  private static final int O_CLOEXEC = 0x80000;
  private static final int F_SETFL = 4;
  private static final int EINTR = 4;
  private static final int LONGEST_MESSAGE_BYTES = 1024;
  private static final Map<String, Integer> O_DIRECT = Map.of("amd64", 0x4000, "aarch64", 0x10000);

  /** The calls, which are looked up only once the system is known to have them. */
  private static final class Libc {
    static final Linker.Option ERRNO = Linker.Option.captureCallState("errno");
    static final FunctionDescriptor TRANSFER =
        FunctionDescriptor.of(JAVA_LONG, JAVA_INT, ADDRESS, JAVA_LONG, JAVA_LONG);
    static final MethodHandle MKOSTEMP =
        find("mkostemp", FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_INT), ERRNO);
    static final MethodHandle OPEN =
        find(
            "open",
            FunctionDescriptor.of(JAVA_INT, ADDRESS, JAVA_INT),
            ERRNO,
            Linker.Option.firstVariadicArg(2));
    static final MethodHandle FALLOCATE =
        find("posix_fallocate", FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_LONG, JAVA_LONG));
    static final MethodHandle FCNTL =
        find(
            "fcntl",
            FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_INT, JAVA_INT),
            Linker.Option.firstVariadicArg(2));
    static final MethodHandle PREAD = find("pread", TRANSFER, ERRNO);
    static final MethodHandle PWRITE = find("pwrite", TRANSFER, ERRNO);
    static final MethodHandle CLOSE = find("close", FunctionDescriptor.of(JAVA_INT, JAVA_INT));
    static final MethodHandle STRERROR = find("strerror", FunctionDescriptor.of(ADDRESS, JAVA_INT));

    private Libc() {}

    private static MethodHandle find(
        String name, FunctionDescriptor type, Linker.Option... options) {
      Linker linker = Linker.nativeLinker();
      return linker.downcallHandle(linker.defaultLookup().findOrThrow(name), type, options);
    }
  }

  private final int descriptor;

  private PosixFile(int descriptor) {
    this.descriptor = descriptor;
  }

  /** Makes a file that only its owner may open, and removes its name. */
  public static PosixFile createNameless(Path folder, String prefix) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment state = arena.allocate(Linker.Option.captureStateLayout());
      MemorySegment name = arena.allocateFrom(folder.resolve(prefix + "XXXXXX").toString());
      int descriptor = (int) call(Libc.MKOSTEMP, state, name, O_CLOEXEC);
      if (descriptor < 0) {
        throw error(errno(state));
      }
      PosixFile file = new PosixFile(descriptor);
      try {
        Files.deleteIfExists(Path.of(name.getString(0)));
      } catch (IOException e) {
        file.close();
        throw e;
      }
      return file;
    }
  }

  /** Opens a file that exists, to read and write. */
  public static PosixFile open(Path file) throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment state = arena.allocate(Linker.Option.captureStateLayout());
      MemorySegment name = arena.allocateFrom(file.toAbsolutePath().toString());
      int descriptor = (int) call(Libc.OPEN, state, name, O_RDWR | O_CLOEXEC);
      if (descriptor < 0) {
        throw error(errno(state));
      }
      return new PosixFile(descriptor);
    }
  }

  /** Takes the blocks for this many bytes now, so that no later write finds the disk full. */
  public void allot(long bytes) throws IOException {
    int status;
    do {
      status = (int) call(Libc.FALLOCATE, descriptor, 0L, bytes);
    } while (status == EINTR);
    if (status != 0) {
      throw error(status);
    }
  }

  /**
   * Switches a new file to direct I/O, and says whether the file system has it. Some accept the
   * switch and refuse the transfers, so this zeroes the first page to see.
   */
  public boolean bypassCache() {
    Integer direct = O_DIRECT.get(System.getProperty("os.arch"));
    if (direct == null || (int) call(Libc.FCNTL, descriptor, F_SETFL, direct) != 0) {
      return false;
    }
    try (Arena arena = Arena.ofConfined()) {
      write(arena.allocate(PAGE_BYTES, PAGE_BYTES), 0);
      return true;
    } catch (IOException refused) {
      call(Libc.FCNTL, descriptor, F_SETFL, 0);
      return false;
    }
  }

  public void read(MemorySegment to, long offset) throws IOException {
    transfer(Libc.PREAD, to, offset);
  }

  public void write(MemorySegment from, long offset) throws IOException {
    transfer(Libc.PWRITE, from, offset);
  }

  private void transfer(MethodHandle function, MemorySegment memory, long offset)
      throws IOException {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment state = arena.allocate(Linker.Option.captureStateLayout());
      for (long done = 0; done < memory.byteSize(); ) {
        long moved =
            (long)
                call(
                    function,
                    state,
                    descriptor,
                    memory.asSlice(done),
                    memory.byteSize() - done,
                    offset + done);
        if (moved == 0) {
          throw new IOException("it ends before byte " + (offset + done));
        }
        if (moved < 0 && errno(state) != EINTR) {
          throw error(errno(state));
        }
        done += Math.max(0, moved);
      }
    }
  }

  private static int errno(MemorySegment state) {
    return state.get(
        JAVA_INT,
        Linker.Option.captureStateLayout()
            .byteOffset(MemoryLayout.PathElement.groupElement("errno")));
  }

  private static IOException error(int number) {
    MemorySegment text = (MemorySegment) call(Libc.STRERROR, number);
    return new IOException(text.reinterpret(LONGEST_MESSAGE_BYTES).getString(0));
  }

  private static Object call(MethodHandle function, Object... arguments) {
    try {
      return function.invokeWithArguments(arguments);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable impossible) {
      throw new IllegalStateException(impossible);
    }
  }

  @Override
  public void close() {
    call(Libc.CLOSE, descriptor);
  }
}
