package io.zero4j.runtime.device;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.NcclFeature;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalInt;
import java.util.ServiceLoader;

/** The GPU back end, found through {@link ServiceLoader}. Creating one loads no native code. */
public interface GpuBackend {
  /** The least compute capability that has FP8 GEMMs, which is Ada's. */
  double FP8_CAPABILITY = 8.9;

  /** The environment variable that, set to 1, lets ranks share one GPU for testing. */
  String SHARE_GPU = "ZERO4J_SHARE_GPU";

  /**
   * One thing that the back end needs.
   *
   * @param detail its version, or what is wrong with it
   */
  record Component(String name, boolean usable, String detail) {}

  /**
   * How to open a GPU.
   *
   * @param card its number among those that the process sees
   * @param allowTf32 whether fp32 matrix products may round their inputs to TF32
   * @param timeout the longest wait for a peer
   * @param ncclEnvironment {@code NCCL_} variables to set before NCCL's first call; the user's own
   *     win
   * @param ncclFeatures those that the config switches on or off
   * @param ranksPerNode how many consecutive ranks share a node; empty if all do
   */
  record Options(
      int card,
      boolean allowTf32,
      Duration timeout,
      Map<String, String> ncclEnvironment,
      Map<NcclFeature, Boolean> ncclFeatures,
      OptionalInt ranksPerNode) {
    /** For a job on one node, with NCCL's usual features. */
    public Options(
        int card, boolean allowTf32, Duration timeout, Map<String, String> ncclEnvironment) {
      this(card, allowTf32, timeout, ncclEnvironment, Map.of(), OptionalInt.empty());
    }
  }

  static Optional<GpuBackend> find() {
    return ServiceLoader.load(GpuBackend.class).findFirst();
  }

  /** The number of visible GPUs, from the driver alone: 0 where there is no driver. */
  int gpuCount();

  /** The UUID of each visible GPU, which is the same whatever number a process knows it by. */
  List<String> cardIds();

  /** False if a visible GPU is older than Ampere, and so has no bf16 arithmetic. */
  boolean hasBf16();

  /** False if a visible GPU is below {@link #FP8_CAPABILITY}. */
  boolean hasFp8();

  /** The driver and each library, found or not. Never throws. */
  List<Component> inspect();

  /** One shell command that installs the libraries, without root, where the launcher finds them. */
  String installCommand();

  /**
   * Opens a GPU for the calling thread.
   *
   * @throws BadInputException if there is none for this rank, or a library is missing, with the
   *     cure
   */
  Device open(Options options);

  /** Lets {@code controlChannel} set the device's deadlines and carry its failures, from now on. */
  void tie(Device device, ControlChannel controlChannel);

  /** Makes the secret that one rank hands to the others so that they can {@link #connect}. */
  byte[] newJobId(Device device);

  /**
   * Joins the {@code size} processes, at least 2, that hold {@code jobId}. The result is connected.
   */
  Communicator connect(Device device, byte[] jobId, int rank, int size);
}
