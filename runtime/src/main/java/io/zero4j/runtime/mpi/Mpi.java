package io.zero4j.runtime.mpi;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.ControlChannel;
import io.zero4j.runtime.host.CFunction;
import io.zero4j.runtime.host.JvmSignals;
import java.lang.foreign.Arena;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.util.Arrays;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Objects;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The calls that we make on Open MPI. No wait blocks inside the library: collectives are started
 * and then polled, and the few calls that have no such form run on a thread that can be left
 * behind.
 */
public final class Mpi {
  /** The variable that names the library, where the loader does not find it. */
  private static final String LIBRARY_VARIABLE = "ZERO4J_MPI_LIBRARY";

  private static final String LIBRARY = "libmpi.so.40";
  private static final int THREAD_SERIALIZED = 2;
  private static final int LONGEST_TEXT_BYTES = 8192;
  private static final long SPIN_NANOS = 200_000;
  private static final long LONGEST_PAUSE_NANOS = 500_000;

  private static final AtomicBoolean STARTED = new AtomicBoolean();

  private final SymbolLookup library;
  private final ControlChannel controlChannel;
  private final MemorySegment bytes;
  private final Map<String, CFunction> functions = new ConcurrentHashMap<>();
  private final ReentrantLock lock = new ReentrantLock();
  private final ExecutorService mainThread =
      Executors.newSingleThreadExecutor(Thread.ofPlatform().name("zero4j-mpi").daemon().factory());

  private Mpi(SymbolLookup library, ControlChannel controlChannel) {
    this.library = library;
    this.controlChannel = controlChannel;
    this.bytes = library.findOrThrow("ompi_mpi_byte");
  }

  /**
   * The library's name and version. It does not start MPI.
   *
   * @throws BadInputException if it is missing, with the cure
   */
  public static String version() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment text = arena.allocate(LONGEST_TEXT_BYTES);
      CFunction.of(load(), "MPI_Get_library_version", ADDRESS, ADDRESS)
          .call(text, arena.allocate(JAVA_INT));
      return text.getString(0).split(",", -1)[0];
    }
  }

  private static SymbolLookup load() {
    JvmSignals.protect();
    String name = System.getenv().getOrDefault(LIBRARY_VARIABLE, LIBRARY);
    try {
      SymbolLookup library = SymbolLookup.libraryLookup(name, Arena.global());
      library.findOrThrow("ompi_mpi_comm_world");
      return library;
    } catch (IllegalArgumentException | NoSuchElementException e) {
      throw new BadInputException(
          "CPU ranks in separate processes need Open MPI 4 or 5, and %s is missing or is another MPI: install it (apt install openmpi-bin), or give its path in %s"
              .formatted(name, LIBRARY_VARIABLE),
          e);
    }
  }

  /** Starts MPI, which a process can do once. */
  static Mpi start(ControlChannel controlChannel) {
    Mpi mpi = new Mpi(load(), controlChannel);
    if (STARTED.getAndSet(true)) {
      throw new BadInputException(
          "MPI starts only once in a process: join once, and make every engine on that rank");
    }
    MemorySegment provided = Arena.global().allocate(JAVA_INT);
    mpi.block(
        "MPI_Init_thread", MemorySegment.NULL, MemorySegment.NULL, THREAD_SERIALIZED, provided);
    if (provided.get(JAVA_INT, 0) < THREAD_SERIALIZED) {
      throw new BadInputException(
          "this Open MPI cannot be called from several threads: install one that can");
    }
    // Communicators that are split from it do the same.
    mpi.block(
        "MPI_Comm_set_errhandler", mpi.world(), mpi.library.findOrThrow("ompi_mpi_errors_return"));
    return mpi;
  }

  MemorySegment world() {
    return library.findOrThrow("ompi_mpi_comm_world");
  }

  /** Asks for one number about the world, such as {@code MPI_Comm_size}. */
  int ask(String function) {
    MemorySegment answer = Arena.ofAuto().allocate(JAVA_INT);
    block(function, world(), answer);
    return answer.get(JAVA_INT, 0);
  }

  MemorySegment split(MemorySegment parent, int color, int key) {
    MemorySegment made = Arena.ofAuto().allocate(ADDRESS);
    block("MPI_Comm_split", parent, color, key, made);
    return made.get(ADDRESS, 0);
  }

  void free(MemorySegment communicator) {
    block("MPI_Comm_free", Arena.ofAuto().allocateFrom(ADDRESS, communicator));
  }

  void finish() {
    block("MPI_Finalize");
    mainThread.shutdown();
  }

  /**
   * Runs {@code MPI_Iallgather} or {@code MPI_Ialltoall}, with {@code count} bytes for each member.
   */
  void exchange(String function, MpiChannel channel, int count, ControlChannel.Wait wait) {
    call(
        wait,
        function,
        channel.out(),
        count,
        bytes,
        channel.in(),
        count,
        bytes,
        channel.handle(),
        channel.request());
    complete(channel, wait);
  }

  /**
   * Gives all members the first {@code count} bytes that {@code root} has in {@link MpiChannel#in}.
   */
  void broadcast(MpiChannel channel, int count, int root, ControlChannel.Wait wait) {
    call(wait, "MPI_Ibcast", channel.in(), count, bytes, root, channel.handle(), channel.request());
    complete(channel, wait);
  }

  private void complete(MpiChannel channel, ControlChannel.Wait wait) {
    for (long start = System.nanoTime(); ; ) {
      call(wait, "MPI_Test", channel.request(), channel.done(), MemorySegment.NULL);
      if (channel.done().get(JAVA_INT, 0) != 0) {
        return;
      }
      pause(start, wait);
    }
  }

  @SuppressWarnings(
      "ThreadPriorityCheck") // Ranks may outnumber cores, and a spin would starve them.
  private void pause(long start, ControlChannel.Wait wait) {
    wait.check();
    if (Thread.currentThread().isInterrupted()) {
      throw controlChannel.fail(new RunFailedException("it was interrupted"));
    }
    long waited = System.nanoTime() - start;
    if (waited < SPIN_NANOS) {
      Thread.yield();
    } else {
      LockSupport.parkNanos(Math.min(waited / 64, LONGEST_PAUSE_NANOS));
    }
  }

  private void block(String function, Object... arguments) {
    try (ControlChannel.Wait wait = controlChannel.begin(function)) {
      wait.check();
      CompletableFuture<?> call =
          CompletableFuture.runAsync(() -> call(wait, function, arguments), mainThread);
      for (long start = System.nanoTime(); !call.isDone(); ) {
        pause(start, wait);
      }
      call.join();
    } catch (CompletionException e) {
      throw controlChannel.fail(Objects.requireNonNullElse(e.getCause(), e));
    }
  }

  /** Makes one call. Each argument is an int or an address. */
  private void call(ControlChannel.Wait wait, String name, Object... arguments) {
    CFunction function =
        functions.computeIfAbsent(name, _ -> CFunction.of(library, name, layouts(arguments)));
    for (long start = System.nanoTime(); !lock.tryLock(); ) {
      pause(start, wait);
    }
    int status;
    try {
      status = function.call(arguments);
    } finally {
      lock.unlock();
    }
    if (status != 0) {
      throw controlChannel.fail(new RunFailedException(name + " failed: " + describe(status)));
    }
  }

  private static MemoryLayout[] layouts(Object[] arguments) {
    return Arrays.stream(arguments)
        .map(each -> each instanceof Integer ? JAVA_INT : ADDRESS)
        .toArray(MemoryLayout[]::new);
  }

  private String describe(int status) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment text = arena.allocate(LONGEST_TEXT_BYTES);
      CFunction.of(library, "MPI_Error_string", JAVA_INT, ADDRESS, ADDRESS)
          .call(status, text, arena.allocate(JAVA_INT));
      return text.getString(0);
    }
  }
}
