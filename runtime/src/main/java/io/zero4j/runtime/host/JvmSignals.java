package io.zero4j.runtime.host;

import java.util.Map;

/**
 * Keeps network libraries away from the JVM's signals. Open MPI and NCCL's InfiniBand plug-in load
 * UCX, whose handler takes the SIGSEGV that a JVM raises in normal running for a crash, and whose
 * debugging switch takes the SIGHUP on which a job saves.
 */
public final class JvmSignals {
  private static final Map<String, String> VARIABLES =
      Map.of(
          "UCX_ERROR_SIGNALS", "",
          "UCX_DEBUG_SIGNO", "0",
          "IPATH_NO_BACKTRACE", "1",
          "HFI_NO_BACKTRACE", "1");

  private JvmSignals() {}

  /** Call it before such a library is loaded. A cluster's own values would be as fatal, and go. */
  public static void protect() {
    VARIABLES.forEach(CFunction::setVariable);
  }
}
