package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.host.CFunction;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/**
 * What the NVIDIA driver says of this machine, asked without the presets.
 *
 * @param detail the versions, or what is wrong
 * @param cards empty if the driver is too old to use
 */
record Driver(int gpus, boolean usable, String detail, List<Gpu> cards) {
  /** A visible card, with its compute capability: 89 for 8.9. */
  record Gpu(String uuid, int capability) {}

  private static final int UUID_BYTES = 16;
  private static final int COMPUTE_CAPABILITY_MAJOR = 75;
  private static final int COMPUTE_CAPABILITY_MINOR = 76;
  private static final int LEAST_CUDA = 13_000;
  private static final int NO_DEVICE = 100;
  private static final Driver INSTALLED = ask();

  private static Driver unusable(int gpus, String why) {
    return new Driver(gpus, false, why, List.of());
  }

  static Driver get() {
    return INSTALLED;
  }

  private static Driver ask() {
    Optional<SymbolLookup> library = CFunction.library("libcuda.so.1");
    if (library.isEmpty()) {
      return unusable(0, "libcuda.so.1 was not found");
    }
    try (Arena arena = Arena.ofConfined()) {
      SymbolLookup driver = library.get();
      MemorySegment gpus = arena.allocate(JAVA_INT);
      MemorySegment version = arena.allocate(JAVA_INT);
      int status = CFunction.of(driver, "cuInit", JAVA_INT).call(0);
      if (status != 0) {
        return unusable(
            0, status == NO_DEVICE ? "it shows no GPU" : "cuInit failed with error " + status);
      }
      CFunction.of(driver, "cuDeviceGetCount", ADDRESS).call(gpus);
      CFunction.of(driver, "cuDriverGetVersion", ADDRESS).call(version);
      try {
        return of(driver, gpus.get(JAVA_INT, 0), version.get(JAVA_INT, 0));
      } catch (RunFailedException e) {
        return unusable(gpus.get(JAVA_INT, 0), String.valueOf(e.getMessage()));
      }
    }
  }

  private static Driver of(SymbolLookup driver, int gpus, int cudaVersion) {
    String versions = release() + "for CUDA " + Library.spellCuda(cudaVersion);
    if (cudaVersion < LEAST_CUDA) {
      return unusable(gpus, versions + ", but CUDA 13 is needed");
    }
    return new Driver(
        gpus,
        gpus > 0,
        versions + ", with " + gpus + (gpus == 1 ? " GPU" : " GPUs"),
        IntStream.range(0, gpus).mapToObj(ordinal -> describe(driver, ordinal)).toList());
  }

  /** None of these calls makes a context. The second version tells the instances of MIG apart. */
  private static Gpu describe(SymbolLookup driver, int ordinal) {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment number = arena.allocate(JAVA_INT);
      MemorySegment uuid = arena.allocate(UUID_BYTES);
      call(CFunction.of(driver, "cuDeviceGet", ADDRESS, JAVA_INT), number, ordinal);
      int device = number.get(JAVA_INT, 0);
      call(CFunction.of(driver, "cuDeviceGetUuid_v2", ADDRESS, JAVA_INT), uuid, device);
      CFunction attribute =
          CFunction.of(driver, "cuDeviceGetAttribute", ADDRESS, JAVA_INT, JAVA_INT);
      call(attribute, number, COMPUTE_CAPABILITY_MAJOR, device);
      int major = number.get(JAVA_INT, 0);
      call(attribute, number, COMPUTE_CAPABILITY_MINOR, device);
      ByteBuffer bytes = uuid.asByteBuffer();
      return new Gpu(
          "GPU-" + new UUID(bytes.getLong(), bytes.getLong()),
          10 * major + number.get(JAVA_INT, 0));
    }
  }

  private static void call(CFunction function, Object... arguments) {
    int status = function.call(arguments);
    if (status != 0) {
      throw new RunFailedException(function.name() + " failed with error " + status);
    }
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
