package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cublas.cublasLtGetVersion;
import static org.bytedeco.cuda.global.cudart.cudaRuntimeGetVersion;
import static org.bytedeco.cuda.global.cudnn.cudnnGetVersion;
import static org.bytedeco.cuda.global.nvrtc.nvrtcVersion;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.GpuBackend;

/** NVIDIA's libraries. Asking for a version loads the library and its preset. */
enum Library {
  CUDART("CUDA runtime"),
  NVRTC("NVRTC"),
  CUBLAS("cuBLAS and cuBLASLt"),
  CUDNN("cuDNN"),
  NCCL("NCCL");

  static final String INSTALL_COMMAND =
      "micromamba create -y -p \"${XDG_DATA_HOME:-$HOME/.local/share}/zero4j/cuda\" -c conda-forge"
          + " cuda-version=13.1 cuda-cudart cuda-nvrtc cuda-nvtx libcublas libcudnn nccl";

  private final String title;

  Library(String title) {
    this.title = title;
  }

  GpuBackend.Component inspect() {
    try {
      return new GpuBackend.Component(title, true, version());
    } catch (LinkageError | RuntimeException e) {
      // The innermost cause is the loader's, which names the missing file.
      Throwable cause = e;
      while (cause.getCause() != null) {
        cause = cause.getCause();
      }
      return new GpuBackend.Component(title, false, "cannot be loaded: " + cause.getMessage());
    }
  }

  /** Loads the library, or says how to get it. */
  void require() {
    GpuBackend.Component found = inspect();
    if (!found.usable()) {
      throw new BadInputException(
          title
              + " "
              + found.detail()
              + ". Put its CUDA 13 build on LD_LIBRARY_PATH, or install it where bin/zero4j finds it: "
              + INSTALL_COMMAND);
    }
  }

  String version() {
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

  private static String spell(long version) {
    return version / 10_000 + "." + version / 100 % 100 + "." + version % 100;
  }

  @Override
  public String toString() {
    return title;
  }
}
