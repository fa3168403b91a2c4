package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.zero4j.runtime.host.CFunction;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What the NVIDIA driver says of this machine, asked without the presets.
 *
 * @param detail the versions, or what is wrong
 */
record Driver(int gpus, boolean usable, String detail) {
  private static final int LEAST_CUDA = 13_000;
  private static final int NO_DEVICE = 100;
  private static final Driver INSTALLED = ask();

  static Driver get() {
    return INSTALLED;
  }

  private static Driver ask() {
    Optional<SymbolLookup> library = CFunction.library("libcuda.so.1");
    if (library.isEmpty()) {
      return new Driver(0, false, "libcuda.so.1 was not found");
    }
    try (Arena arena = Arena.ofConfined()) {
      SymbolLookup driver = library.get();
      MemorySegment gpus = arena.allocate(JAVA_INT);
      MemorySegment version = arena.allocate(JAVA_INT);
      int status = CFunction.of(driver, "cuInit", JAVA_INT).call(0);
      if (status != 0) {
        return new Driver(
            0,
            false,
            status == NO_DEVICE ? "it shows no GPU" : "cuInit failed with error " + status);
      }
      CFunction.of(driver, "cuDeviceGetCount", ADDRESS).call(gpus);
      CFunction.of(driver, "cuDriverGetVersion", ADDRESS).call(version);
      return of(gpus.get(JAVA_INT, 0), version.get(JAVA_INT, 0));
    }
  }

  private static Driver of(int gpus, int cudaVersion) {
    String versions = release() + "for CUDA " + Library.spellCuda(cudaVersion);
    if (cudaVersion < LEAST_CUDA) {
      return new Driver(gpus, false, versions + ", but CUDA 13 is needed");
    }
    return new Driver(gpus, gpus > 0, versions + ", with " + gpus + (gpus == 1 ? " GPU" : " GPUs"));
  }

  private static String release() {
    try {
      String text = Files.readString(Path.of("/proc/driver/nvidia/version"));
      Matcher number = Pattern.compile("\\d{3,}(\\.\\d+)+").matcher(text);
      return number.find() ? number.group() + " " : "";
    } catch (IOException hidden) {
      return ""; // Containers often lack this file.
    }
  }
}
