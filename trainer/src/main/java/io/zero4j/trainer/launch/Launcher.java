package io.zero4j.trainer.launch;

import io.zero4j.engine.config.Resolved;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.cpu.CpuRanks;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.Site;
import io.zero4j.trainer.job.Fit;
import io.zero4j.trainer.job.TrainingJob;
import java.util.Optional;
import java.util.function.Consumer;

/** Puts the ranks of a job that this JVM runs on their devices, once the job is known to fit. */
public final class Launcher {
  /** Kept free on the host, for the JVM itself and OpenBLAS. */
  private static final long JVM_BYTES = 256L << 20;

  private Launcher() {}

  /** Runs all ranks, as threads. */
  public static void onCpu(TrainingJob job, Consumer<Site> body) {
    Fit.require(job, Math.max(0, HostMemory.freeBytes() - JVM_BYTES), job.ranks());
    CpuRanks.run(
        job.ranks(),
        job.resolved().timeout(),
        site -> {
          body.accept(site);
          return site.world().rank();
        });
  }

  /**
   * Runs this process's one rank.
   *
   * @param child empty only for a job of one rank
   */
  public static void onGpu(
      TrainingJob job,
      GpuBackend backend,
      Optional<RankProcesses.Child> child,
      Consumer<Site> body) {
    int rank = child.map(RankProcesses.Child::rank).orElse(0);
    Resolved config = job.resolved();
    GpuBackend.Options options =
        new GpuBackend.Options(
            rank, config.allowTf32(), config.timeout(), config.ncclEnvironment());
    try (Device device = backend.open(options);
        Communicator world =
            child.isPresent()
                ? connect(job, backend, device, child.get())
                : new SilentCommunicator(Group.world(0, 1))) {
      try {
        // Only now, since NCCL takes memory when it connects.
        Fit.require(job, device.freeBytes(), Math.ceilDiv(job.ranks(), backend.gpuCount()));
        body.accept(new Site(device, world, job.ranks()));
      } catch (RuntimeException | Error cause) {
        // Before the abort, which makes the peers fail for a lesser reason.
        child.ifPresent(self -> self.folder().publishFailure(Failure.of(cause)));
        world.abort(cause);
        throw cause;
      }
    }
  }

  private static Communicator connect(
      TrainingJob job, GpuBackend backend, Device device, RankProcesses.Child child) {
    if (child.rank() == 0) {
      child.folder().publishId(backend.newJobId(device));
    }
    byte[] id = child.folder().awaitId(job.resolved().timeout());
    return backend.connect(device, id, child.rank(), job.ranks());
  }
}
