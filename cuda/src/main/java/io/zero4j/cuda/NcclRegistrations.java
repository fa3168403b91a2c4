package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudart.cudaMemoryTypeDevice;
import static org.bytedeco.cuda.global.cudart.cudaPointerGetAttributes;
import static org.bytedeco.cuda.global.nccl.NCCL_WIN_COLL_SYMMETRIC;
import static org.bytedeco.cuda.global.nccl.ncclCommDeregister;
import static org.bytedeco.cuda.global.nccl.ncclCommRegister;
import static org.bytedeco.cuda.global.nccl.ncclCommWindowDeregister;
import static org.bytedeco.cuda.global.nccl.ncclCommWindowRegister;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import java.lang.foreign.Arena;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import org.bytedeco.cuda.cudart.cudaPointerAttributes;
import org.bytedeco.cuda.nccl.ncclWindow_vidmem;
import org.bytedeco.javacpp.Pointer;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The memory that is registered with one communicator. */
final class NcclRegistrations {
  private static final Logger LOG = LoggerFactory.getLogger(NcclRegistrations.class);

  private final Watchdog watchdog;
  private final NcclHandle handle;

  /** What undoes the registration of each address. */
  private final NavigableMap<Long, Runnable> releases = new TreeMap<>();

  NcclRegistrations(Watchdog watchdog, NcclHandle handle) {
    this.watchdog = watchdog;
    this.handle = handle;
  }

  boolean holds(Buffer memory) {
    return releases.containsKey(memory.address());
  }

  /** Registers memory for this rank alone, where NCCL takes it. */
  void addLocal(Buffer memory) {
    OutPointer made = new OutPointer();
    Pointer start = Pointers.at(memory.address());
    int status = handle.status(own -> ncclCommRegister(own, start, memory.bytes(), made.pointer()));
    try {
      Status.nccl(status, "ncclCommRegister");
    } catch (RunFailedException e) {
      LOG.warn("Collectives use unregistered memory: {}", e.getMessage());
      return;
    }
    handle.settle("ncclCommRegister");
    // It stays null if registration is switched off in NCCL's environment.
    if (made.address() != 0) {
      releases.put(
          memory.address(),
          () ->
              handle.runBlocking(
                  "ncclCommDeregister", own -> ncclCommDeregister(own, made.value())));
    }
  }

  /**
   * Registers a window, with all members and at one size.
   *
   * @return whether it is symmetric. Where NCCL cannot map the peers' memory, it reports success
   *     and hands back null or a local registration, which lies in the host's memory
   */
  boolean addWindow(Buffer memory) {
    // NCCL's thread writes the slot after the call returns, and perhaps after we have given up.
    OutPointer made = new OutPointer(Arena.global());
    Pointer start = Pointers.at(memory.address());
    handle.run(
        "ncclCommWindowRegister",
        own ->
            ncclCommWindowRegister(
                own, start, memory.bytes(), made.pointer(), NCCL_WIN_COLL_SYMMETRIC));
    if (made.address() == 0) {
      return false;
    }
    ncclWindow_vidmem window = new ncclWindow_vidmem(made.value());
    releases.put(
        memory.address(),
        () ->
            handle.runBlocking(
                "ncclCommWindowDeregister", own -> ncclCommWindowDeregister(own, window)));
    try (cudaPointerAttributes attributes = new cudaPointerAttributes()) {
      Status.cuda(cudaPointerGetAttributes(attributes, window), "cudaPointerGetAttributes");
      return attributes.type() == cudaMemoryTypeDevice;
    }
  }

  /** Forgets what is registered in a range of memory, which may then be freed. */
  void remove(long address, long bytes) {
    Map<Long, Runnable> within = releases.subMap(address, address + bytes);
    within.values().forEach(watchdog::quietly);
    within.clear();
  }
}
