package io.zero4j.trainer;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.GpuBackend.Component;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.MatrixBlock;
import io.zero4j.runtime.host.PosixFile;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.mpi.Mpi;
import io.zero4j.trainer.data.TokenizerProbe;
import java.io.IOException;
import java.nio.file.Path;
import java.util.function.Supplier;

/** What {@code doctor} tries on the host. Each check runs the component, and none throws. */
final class HostChecks {
  private HostChecks() {}

  static Component jdk() {
    return new Component("JDK", true, Runtime.version() + " in " + System.getProperty("java.home"));
  }

  static Component vectorApi() {
    if (!Simd.isVectorized()) {
      return new Component(
          "Vector API",
          false,
          "CPU loops are slower: start Java with --add-modules=jdk.incubator.vector");
    }
    return attempt("Vector API", "in use", () -> Simd.sum(new float[64], 0, 64));
  }

  static Component openBlas() {
    MatrixBlock cell = MatrixBlock.of(new float[1], 0, 1, 1);
    return attempt(
        "OpenBLAS",
        "multiplies matrices",
        () -> Blas.multiply(1, cell, cell, MatrixBlock.of(new float[1], 0, 1, 1), false));
  }

  static Component tokenizers() {
    return attempt("tokenizers", "encodes text", TokenizerProbe::run);
  }

  static Component mpi() {
    return attempt("MPI", Mpi::version);
  }

  /** Writes one page past the page cache, to a file that is then removed. */
  static Component directIo(Path folder) {
    try (PosixFile file = PosixFile.createNameless(folder, ".zero4j-doctor-")) {
      return file.bypassCache()
          ? new Component("direct I/O", true, "works in " + folder)
          : new Component(
              "direct I/O",
              false,
              "fails in %s, so swap files and checkpoints there go through the page cache: put them on ext4 or XFS"
                  .formatted(folder));
    } catch (IOException e) {
      return new Component(
          "direct I/O",
          false,
          "not checked, since no file can be made in %s: name another folder with --disk"
              .formatted(folder));
    }
  }

  private static Component attempt(String name, String success, Runnable use) {
    return attempt(
        name,
        () -> {
          use.run();
          return success;
        });
  }

  private static Component attempt(String name, Supplier<String> use) {
    try {
      return new Component(name, true, use.get());
    } catch (BadInputException | RunFailedException withCure) {
      return new Component(name, false, String.valueOf(withCure.getMessage()));
    } catch (LinkageError e) {
      return new Component(name, false, "cannot be loaded (" + e + "): install zero4j again");
    }
  }
}
