package io.zero4j.trainer;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.GpuBackend.Component;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.Panel;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.mpi.Mpi;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Spec;

/** {@code zero4j doctor}. What is missing is a finding, not a failure, so it exits with 0. */
@Command(
    name = "doctor",
    description = "Shows what this machine has, and how to get what it lacks.")
final class DoctorCommand implements Callable<Integer> {
  @SuppressWarnings("NullAway.Init") // Set by picocli.
  @Spec
  private CommandSpec spec;

  @Override
  public Integer call() {
    PrintWriter out = spec.commandLine().getOut();
    report(out, GpuBackend.find());
    out.flush();
    return 0;
  }

  static void report(PrintWriter out, Optional<GpuBackend> backend) {
    List<Component> gpu = backend.map(GpuBackend::inspect).orElse(List.of());
    Component blas = openBlas();
    List<Component> all = new ArrayList<>(List.of(jdk(), vectorApi(), blas));
    all.addAll(gpu);
    all.add(mpi());
    for (Component part : all) {
      out.printf(
          "%-8s %-20s %s%n", part.usable() ? "found" : "missing", part.name(), part.detail());
    }
    out.println();
    out.printf(
        "CPU: %s, with %d cores and %s free.%n",
        blas.usable() ? "ready" : "not ready",
        Runtime.getRuntime().availableProcessors(),
        Sizes.format(HostMemory.freeBytes()));
    out.println(
        "GPU: "
            + backend
                .map(found -> verdict(found, gpu))
                .orElse("zero4j-cuda is not on the class path."));
  }

  private static String verdict(GpuBackend backend, List<Component> parts) {
    int gpus = backend.gpuCount();
    if (gpus == 0) {
      return "none found. With an NVIDIA card and its driver, this installs the libraries without root:\n  "
          + backend.installCommand();
    }
    return parts.stream().allMatch(Component::usable)
        ? "ready, with " + gpus + (gpus == 1 ? " card." : " cards.")
        : "not ready. This installs the libraries without root:\n  " + backend.installCommand();
  }

  private static Component jdk() {
    return new Component("JDK", true, Runtime.version() + " in " + System.getProperty("java.home"));
  }

  private static Component vectorApi() {
    return Simd.isVectorized()
        ? new Component("Vector API", true, "in use")
        : new Component(
            "Vector API",
            false,
            "CPU loops are slower: start Java with --add-modules jdk.incubator.vector");
  }

  private static Component openBlas() {
    try {
      Panel cell = Panel.of(new float[1], 0, 1, 1);
      Blas.multiply(1, cell, cell, Panel.of(new float[1], 0, 1, 1), false);
      return new Component("OpenBLAS", true, "loads and runs");
    } catch (RunFailedException e) {
      return new Component("OpenBLAS", false, String.valueOf(e.getMessage()));
    }
  }

  private static Component mpi() {
    try {
      return new Component("MPI", true, Mpi.version());
    } catch (BadInputException e) {
      return new Component("MPI", false, String.valueOf(e.getMessage()));
    }
  }
}
