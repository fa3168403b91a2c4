package io.zero4j.trainer;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.cpu.HostMemory;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.device.GpuBackend.Component;
import io.zero4j.runtime.memory.Sizes;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

/** {@code zero4j doctor}. What is missing is a finding, not a failure, so it exits with 0. */
@Command(
    name = "doctor",
    description = "Shows what this machine has, and how to get what it lacks.",
    footer = {
      "  zero4j doctor",
      "  zero4j doctor --disk /mnt/nvme",
      "  ZERO4J_CUDA_LIBS=/opt/cuda-13/lib zero4j doctor"
    })
final class DoctorCommand extends ConsoleCommand {
  @Option(
      names = "--disk",
      paramLabel = "DIR",
      description = "The folder in which to try direct I/O; by default the working folder.")
  private Path disk = Path.of("");

  @Override
  public Integer call() {
    if (!Files.isDirectory(disk)) {
      throw new BadInputException("--disk: " + disk + " is not a folder: name one that exists");
    }
    PrintWriter out = out();
    Optional<GpuBackend> backend = GpuBackend.find();
    Component blas = HostChecks.openBlas();
    List<Component> gpu = backend.map(GpuBackend::inspect).orElse(List.of());
    print(out, "On the CPU", List.of(HostChecks.jdk(), HostChecks.vectorApi(), blas));
    print(out, "On a GPU", gpu);
    print(
        out,
        "For some jobs",
        List.of(
            HostChecks.tokenizers(), HostChecks.directIo(disk.toAbsolutePath()), HostChecks.mpi()));
    out.printf(
        "CPU: %s, with %d cores and %s free.%n",
        blas.usable() ? "ready" : "not ready",
        Runtime.getRuntime().availableProcessors(),
        Sizes.format(HostMemory.freeBytes()));
    out.println(
        "GPU: "
            + backend
                .map(found -> verdict(found.gpuCount(), gpu, found.installCommand()))
                .orElse("zero4j-cuda is not on the class path."));
    out.flush();
    return 0;
  }

  private static void print(PrintWriter out, String heading, List<Component> parts) {
    out.println(heading);
    for (Component part : parts) {
      out.printf(
          "  %-8s %-20s %s%n", part.usable() ? "found" : "missing", part.name(), part.detail());
    }
    out.println();
  }

  /**
   * What the GPUs can do, and the next step if that is nothing.
   *
   * @param parts the driver, and then the libraries
   */
  static String verdict(int gpus, List<Component> parts, String installCommand) {
    if (parts.stream().allMatch(Component::usable)) {
      return "ready, with " + gpus + (gpus == 1 ? " card." : " cards.");
    }
    String libraries =
        "This installs the libraries without root, where zero4j finds them:\n  "
            + installCommand
            + "\nOr name a folder that holds them in ZERO4J_CUDA_LIBS.";
    if (parts.getFirst().usable()) {
      return "not ready. " + libraries;
    }
    return (gpus == 0 ? "none found" : "not ready")
        + ". It takes an NVIDIA card (Turing or later) and driver 580 or later, from NVIDIA or"
        + " your distribution.\n"
        + libraries;
  }
}
