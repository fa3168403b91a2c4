package io.zero4j.trainer.launch;

import io.zero4j.runtime.BadInputException;
import java.util.List;
import java.util.Map;

/** Recognises launchers whose processes would each train alone, into the same folder. */
public final class ForeignLaunchers {
  /** A launcher, and the variable in which it gives the number of processes. */
  private record Launcher(String name, String sizeVariable) {}

  // Not SLURM_NTASKS, which is also set in a batch script that runs only once.
  private static final List<Launcher> KNOWN =
      List.of(
          new Launcher("mpirun", "OMPI_COMM_WORLD_SIZE"),
          new Launcher("torchrun", "WORLD_SIZE"),
          new Launcher("srun", "SLURM_STEP_NUM_TASKS"),
          new Launcher("mpirun", "PMI_SIZE"));

  private ForeignLaunchers() {}

  /**
   * Returns if this process is its launcher's only one.
   *
   * @throws BadInputException if it is one of several
   */
  public static void refuse(Map<String, String> environment) {
    for (Launcher launcher : KNOWN) {
      String size = environment.getOrDefault(launcher.sizeVariable(), "").strip();
      if (!size.isEmpty() && !size.equals("1")) {
        throw new BadInputException(
            "running under %s is not supported (%s is %s): start zero4j once, with --ranks %s"
                .formatted(launcher.name(), launcher.sizeVariable(), size, size));
      }
    }
  }
}
