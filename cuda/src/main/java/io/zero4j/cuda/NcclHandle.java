package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.bytedeco.cuda.global.nccl.NCCL_CTA_POLICY_EFFICIENCY;
import static org.bytedeco.cuda.global.nccl.NCCL_CTA_POLICY_ZERO;
import static org.bytedeco.cuda.global.nccl.NCCL_VERSION_CODE;
import static org.bytedeco.cuda.global.nccl.ncclCommAbort;
import static org.bytedeco.cuda.global.nccl.ncclCommDestroy;
import static org.bytedeco.cuda.global.nccl.ncclCommFinalize;
import static org.bytedeco.cuda.global.nccl.ncclCommGetAsyncError;
import static org.bytedeco.cuda.global.nccl.ncclCommInitRankConfig;
import static org.bytedeco.cuda.global.nccl.ncclCommSplit;
import static org.bytedeco.cuda.global.nccl.ncclGetUniqueId;
import static org.bytedeco.cuda.global.nccl.ncclGetVersion;
import static org.bytedeco.cuda.global.nccl.ncclSuccess;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.NcclFeature;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.Set;
import java.util.function.IntSupplier;
import java.util.function.ToIntFunction;
import org.bytedeco.cuda.nccl.ncclComm;
import org.bytedeco.cuda.nccl.ncclConfig_t;
import org.bytedeco.cuda.nccl.ncclUniqueId;
import org.bytedeco.javacpp.Loader;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The life of one non-blocking {@code ncclComm_t}. NCCL finishes most calls on a thread of its own,
 * and nothing more may be done with the communicator, or with the call's stream, until it has.
 */
final class NcclHandle implements Watchdog.Peer {
  private static final Logger LOG = LoggerFactory.getLogger(NcclHandle.class);
  private static final int JOB_ID_BYTES = 128;
  private static final int CONFIG_MAGIC = 0xcafebeef;
  private static final int UNSET = Integer.MIN_VALUE;
  private static final Duration ABORT_TIME = Duration.ofSeconds(10);

  private final Watchdog watchdog;
  private final ncclComm communicator;
  private final GpuInfo card;
  private final BlockingCalls blocking;

  private NcclHandle(Watchdog watchdog, GpuInfo card, OutPointer made) {
    this.watchdog = watchdog;
    this.card = card;
    blocking = new BlockingCalls(watchdog, card::makeCurrent);
    communicator = new ncclComm(made.value());
  }

  static int version() {
    int[] version = {0};
    Status.nccl(ncclGetVersion(version), "ncclGetVersion");
    return version[0];
  }

  static byte[] newJobId() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment id = arena.allocate(JOB_ID_BYTES, Long.BYTES);
      Status.nccl(ncclGetUniqueId(new ncclUniqueId(Pointers.at(id))), "ncclGetUniqueId");
      return id.toArray(JAVA_BYTE);
    }
  }

  /** Starts to join a job. The caller goes on with {@link #settle}. */
  static NcclHandle join(
      Watchdog watchdog, GpuInfo card, byte[] jobId, int rank, int size, ncclConfig_t config) {
    if (jobId.length != JOB_ID_BYTES) {
      throw new IllegalArgumentException(
          "a job id has " + JOB_ID_BYTES + " bytes, not " + jobId.length);
    }
    ncclUniqueId id = new ncclUniqueId(Pointers.at(Arena.global().allocateFrom(JAVA_BYTE, jobId)));
    OutPointer made = new OutPointer(Arena.global());
    Status.nccl(
        ncclCommInitRankConfig(made.pointer(), size, id, rank, config), "ncclCommInitRankConfig");
    return supervised(watchdog, card, made);
  }

  /**
   * Makes a communicator of the members that give the same {@code color}, ordered by {@code key}.
   */
  NcclHandle split(int color, int key, ncclConfig_t config) {
    // NCCL's thread writes the slot after the call returns, and perhaps after we have given up.
    OutPointer made = new OutPointer(Arena.global());
    run("ncclCommSplit", parent -> ncclCommSplit(parent, color, key, made.pointer(), config));
    watchdog.await("ncclCommSplit", () -> made.address() != 0);
    return supervised(watchdog, card, made);
  }

  private static NcclHandle supervised(Watchdog watchdog, GpuInfo card, OutPointer made) {
    NcclHandle handle = new NcclHandle(watchdog, card, made);
    watchdog.add(handle);
    return handle;
  }

  /** What {@code NCCL_CONFIG_INITIALIZER} gives, which the presets lack. Its pointers stay null. */
  static ncclConfig_t config(int budget, Set<NcclFeature> features) {
    int policy =
        features.contains(NcclFeature.CTA_ZERO)
            ? NCCL_CTA_POLICY_ZERO
            : features.contains(NcclFeature.CTA_EFFICIENCY) ? NCCL_CTA_POLICY_EFFICIENCY : UNSET;
    int bytes = Loader.sizeof(ncclConfig_t.class);
    return new ncclConfig_t(Pointers.at(Arena.global().allocate(bytes, Long.BYTES)))
        .size(bytes)
        .magic(CONFIG_MAGIC)
        .version(Math.min(version(), NCCL_VERSION_CODE))
        .blocking(0)
        .cgaClusterSize(UNSET)
        .minCTAs(UNSET)
        .maxCTAs(budget == Communicator.NO_BUDGET ? UNSET : budget)
        .splitShare(UNSET)
        .trafficClass(UNSET)
        .collnetEnable(features.contains(NcclFeature.COLLNET) ? 1 : UNSET)
        .CTAPolicy(policy)
        .shrinkShare(UNSET)
        .nvlsCTAs(UNSET)
        .nChannelsPerNetPeer(UNSET)
        .nvlinkCentricSched(UNSET)
        .graphUsageMode(UNSET)
        .numRmaCtx(UNSET);
  }

  /** Makes a call and waits until NCCL has finished it. If it fails, so does the device. */
  void run(String name, ToIntFunction<ncclComm> call) {
    try {
      Status.nccl(status(call), name);
    } catch (RunFailedException e) {
      throw watchdog.fail(e);
    }
    settle(name);
  }

  /** Makes a call that is done when it returns, unless the communicator has been aborted. */
  int status(ToIntFunction<ncclComm> call) {
    synchronized (watchdog) {
      blocking.requireOpen();
      return call.applyAsInt(communicator);
    }
  }

  /** Makes a call that may block inside NCCL, under the deadline. */
  void runBlocking(String name, ToIntFunction<ncclComm> call) {
    int status = blocking.call(name, () -> call.applyAsInt(communicator));
    run(name, _ -> status);
  }

  /** Waits for the last call. Some report success while they are still in progress. */
  void settle(String name) {
    watchdog.await(name, () -> status(_ -> state()) == ncclSuccess);
  }

  private int state() {
    int[] state = {0};
    Status.nccl(ncclCommGetAsyncError(communicator, state), "ncclCommGetAsyncError");
    Status.nccl(state[0], "NCCL's communication with another rank");
    return state[0];
  }

  @Override
  public void poll() {
    state();
  }

  /**
   * An abort waits for the communicator's kernels, which may be queued behind another's, and for
   * its graphs to be closed. So each abort has a thread.
   */
  @Override
  public void startAbort() {
    tearDown("ncclCommAbort", () -> ncclCommAbort(communicator));
  }

  private void tearDown(String name, IntSupplier call) {
    blocking.tearDown(name, () -> Status.freed(call.getAsInt(), name));
  }

  /** Ends the communicator in good order if it can, and returns in any case. */
  void close() {
    watchdog.quietly(() -> run("ncclCommFinalize", handle -> ncclCommFinalize(handle)));
    synchronized (watchdog) {
      watchdog.remove(this);
      // This waits for the node's other ranks, and takes no deadline.
      tearDown("ncclCommDestroy", () -> ncclCommDestroy(communicator));
    }
    try {
      if (!blocking.awaitTeardown(watchdog.failed() ? ABORT_TIME : watchdog.timeout())) {
        LOG.warn("NCCL has not freed a communicator in time, and it is left behind");
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }
}
