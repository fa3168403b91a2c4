package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cublas.cublasLtGetVersion;
import static org.bytedeco.cuda.global.cudart.cudaRuntimeGetVersion;
import static org.bytedeco.cuda.global.cudnn.cudnnGetCudartVersion;
import static org.bytedeco.cuda.global.cudnn.cudnnGetVersion;
import static org.bytedeco.cuda.global.nvrtc.NVRTC_SUCCESS;
import static org.bytedeco.cuda.global.nvrtc.nvrtcCompileProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcCreateProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcDestroyProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetErrorString;
import static org.bytedeco.cuda.global.nvrtc.nvrtcVersion;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;
import io.zero4j.runtime.host.CFunction;
import java.io.IOException;
import java.lang.module.ModuleDescriptor.Version;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.Properties;
import java.util.stream.Stream;
import org.bytedeco.cuda.nvrtc._nvrtcProgram;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.PointerPointer;

/** NVIDIA's libraries. Asking for a version loads the library and its preset. */
enum Library {
  CUDART("CUDA runtime", "13.0", "libcudart.so.13"),
  NVRTC("NVRTC", "13.0", "libnvrtc.so.13"),
  CUBLAS("cuBLASLt", "13.0", "libcublasLt.so.13"),
  CUDNN("cuDNN", "9.6", "libcudnn_graph.so.9"),
  NCCL("NCCL", "2.28", "libnccl.so.2");

  static final String INSTALL_COMMAND =
      "micromamba create -y -p \"${XDG_DATA_HOME:-$HOME/.local/share}/zero4j/cuda\" -c conda-forge"
          + " cuda-version=13.1 cuda-cudart cuda-nvrtc cuda-nvtx libcublas libcudnn nccl";

  private static final String FOLDER_VARIABLE = "ZERO4J_CUDA_LIBS";
  private static final String SEARCH_PATH = "platform.linkpath";

  private final String title;
  private final String oldest;
  private final String file;

  /** {@code oldest} is the first version that has all we use; {@code file} fixes the major one. */
  Library(String title, String oldest, String file) {
    this.title = title;
    this.oldest = oldest;
    this.file = file;
  }

  /** Loads the library, and also what it would itself load only in the midst of a job. */
  GpuBackend.Component inspect() {
    try {
      String version = version();
      Optional<Path> folder = folder();
      String found = version + folder.map(path -> " in " + path).orElse("");
      Optional<String> fault = supports(version) ? fault(folder) : Optional.of("it is too old");
      return new GpuBackend.Component(
          toString(), fault.isEmpty(), found + fault.map(text -> ", but " + text).orElse(""));
    } catch (LinkageError | RuntimeException e) {
      return new GpuBackend.Component(toString(), false, unloadable(e));
    }
  }

  /** Loads the library, or says how to get it. */
  void require() {
    try {
      var _ = version();
    } catch (LinkageError | RuntimeException e) {
      throw new BadInputException(
          "%s %s. Name the folder of its CUDA 13 build in ZERO4J_CUDA_LIBS (from a program of your own, also in LD_LIBRARY_PATH), or install it where zero4j finds it: %s"
              .formatted(this, unloadable(e), INSTALL_COMMAND),
          e);
    }
  }

  /** Refuses a {@code feature} for which the loaded {@code version} is too old. */
  void requireSupported(String version, String feature) {
    if (!supports(version)) {
      throw new BadInputException(
          "%s %s is too old for %s: it takes %s or later. Name a newer one's folder in ZERO4J_CUDA_LIBS, or install it where zero4j finds it: %s"
              .formatted(title, version, feature, oldest, INSTALL_COMMAND));
    }
  }

  boolean supports(String version) {
    return Version.parse(version).compareTo(Version.parse(oldest)) >= 0;
  }

  /** The innermost cause is the loader's, which names the missing file after the preset's path. */
  private static String unloadable(Throwable thrown) {
    Throwable cause = thrown;
    while (cause.getCause() != null) {
      cause = cause.getCause();
    }
    return "cannot be loaded: "
        + String.valueOf(cause.getMessage())
            .replaceFirst("^.*/libjni\\w+\\.so: ", "")
            .replaceFirst("^Exception .* no jni(\\w+) in .*", "it needs lib$1");
  }

  /** Where the loader took it from, which matters on a machine with several copies. */
  private Optional<Path> folder() {
    return folderOfLoaded(file);
  }

  /** The folder of a library that this process has loaded, by the start of its name. */
  static Optional<Path> folderOfLoaded(String file) {
    try (Stream<String> mappings = Files.lines(Path.of("/proc/self/maps"))) {
      return mappings
          .filter(line -> line.contains("/" + file))
          .findFirst()
          .map(line -> Path.of(line.substring(line.indexOf('/'), line.lastIndexOf('/'))));
    } catch (IOException hidden) {
      return Optional.empty();
    }
  }

  private Optional<String> fault(Optional<Path> folder) {
    return switch (this) {
      case NVRTC -> compilerFault();
      case CUDNN -> folder.flatMap(Library::cudnnFault);
      case CUDART, CUBLAS, NCCL -> Optional.empty();
    };
  }

  private static Optional<String> compilerFault() {
    _nvrtcProgram program = new _nvrtcProgram();
    PointerPointer<?> none = new PointerPointer<>();
    try (BytePointer source = new BytePointer("__global__ void empty() {}");
        BytePointer name = new BytePointer("empty.cu")) {
      Status.nvrtc(nvrtcCreateProgram(program, source, name, 0, none, none), "nvrtcCreateProgram");
    }
    int status;
    try (PointerPointer<?> options = new PointerPointer<>("--no-cache")) {
      status = nvrtcCompileProgram(program, 1, options);
    } finally {
      nvrtcDestroyProgram(program);
    }
    return status == NVRTC_SUCCESS
        ? Optional.empty()
        : Optional.of(
            "it cannot compile (%s): it needs libnvrtc-builtins beside it"
                .formatted(nvrtcGetErrorString(status).getString()));
  }

  private static Optional<String> cudnnFault(Path folder) {
    // Its builds for CUDA 12 and 13 have the same file names.
    int cuda = (int) cudnnGetCudartVersion();
    if (cuda / 1000 != 13) {
      return Optional.of("it is built for CUDA " + spellCuda(cuda) + ", not 13");
    }
    return Stream.of("heuristic", "engines_runtime_compiled", "engines_precompiled")
        .map(part -> "libcudnn_" + part + ".so.9")
        .filter(name -> CFunction.library(folder.resolve(name).toString()).isEmpty())
        .findFirst()
        .map(name -> name + " cannot be loaded");
  }

  /**
   * JavaCPP looks in /usr/local/cuda and the like before it asks the loader, so {@code
   * LD_LIBRARY_PATH} alone would lose to a system's copy. The folder is put first only while the
   * preset loads: OpenBLAS would otherwise find other files of a conda environment in it.
   */
  String version() {
    String folder = System.getenv().getOrDefault(FOLDER_VARIABLE, "");
    if (folder.isEmpty()) {
      return askVersion();
    }
    synchronized (Library.class) {
      Properties platform = Loader.loadProperties();
      String usual = platform.getProperty(SEARCH_PATH, "");
      platform.setProperty(SEARCH_PATH, usual.isEmpty() ? folder : folder + ":" + usual);
      try {
        return askVersion();
      } finally {
        platform.setProperty(SEARCH_PATH, usual);
      }
    }
  }

  private String askVersion() {
    int[] first = {0};
    int[] second = {0};
    return switch (this) {
      case CUDART -> {
        Status.cuda(cudaRuntimeGetVersion(first), "cudaRuntimeGetVersion");
        yield spellCuda(first[0]);
      }
      case NVRTC -> {
        Status.nvrtc(nvrtcVersion(first, second), "nvrtcVersion");
        yield first[0] + "." + second[0];
      }
      case CUBLAS -> spell(cublasLtGetVersion());
      case CUDNN -> spell(cudnnGetVersion());
      case NCCL -> spell(NcclHandle.version());
    };
  }

  static String spellCuda(int version) {
    return version / 1000 + "." + version % 1000 / 10;
  }

  static String spell(long version) {
    return version / 10_000 + "." + version / 100 % 100 + "." + version % 100;
  }

  @Override
  public String toString() {
    return title + " " + oldest + "+";
  }
}
