package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.bytedeco.cuda.global.nvrtc.NVRTC_SUCCESS;
import static org.bytedeco.cuda.global.nvrtc.nvrtcCompileProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcCreateProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcDestroyProgram;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetCUBIN;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetCUBINSize;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetErrorString;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetProgramLog;
import static org.bytedeco.cuda.global.nvrtc.nvrtcGetProgramLogSize;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.Kernel;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.function.ToIntFunction;
import org.bytedeco.cuda.nvrtc._nvrtcProgram;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;
import org.bytedeco.javacpp.SizeTPointer;

/** Compiles kernel files to machine code with NVRTC, or finds them in the cache. */
final class KernelCompiler {
  private final String architecture;
  private final DiskCache cache;

  KernelCompiler(String architecture, DiskCache cache) {
    this.architecture = architecture;
    this.cache = cache;
  }

  /** The cubin of the kernel's whole file. */
  byte[] cubin(Kernel kernel) {
    KernelSource source = KernelSource.of(kernel, architecture);
    List<String> key = source.cacheKey(Library.NVRTC.version());
    return cache
        .get(key)
        .orElseGet(
            () -> {
              byte[] cubin = compile(source);
              cache.put(key, cubin);
              return cubin;
            });
  }

  private static byte[] compile(KernelSource source) {
    try (Arena arena = Arena.ofConfined()) {
      _nvrtcProgram program = new _nvrtcProgram();
      Status.nvrtc(
          nvrtcCreateProgram(
              program,
              new BytePointer(Pointers.at(arena.allocateFrom(source.text()))),
              new BytePointer(Pointers.at(arena.allocateFrom(source.file()))),
              source.headers().size(),
              strings(arena, List.copyOf(source.headers().values())),
              strings(arena, List.copyOf(source.headers().keySet()))),
          "nvrtcCreateProgram");
      try {
        int status =
            nvrtcCompileProgram(program, source.options().size(), strings(arena, source.options()));
        if (status != NVRTC_SUCCESS) {
          byte[] log =
              fetch(
                  arena,
                  "nvrtcGetProgramLog",
                  size -> nvrtcGetProgramLogSize(program, size),
                  into -> nvrtcGetProgramLog(program, into));
          throw new RunFailedException(
              "nvrtcCompileProgram failed on "
                  + source.file()
                  + " with "
                  + String.join(" ", source.options())
                  + ": "
                  + nvrtcGetErrorString(status).getString()
                  + "\n"
                  + new String(log, UTF_8).trim());
        }
        return fetch(
            arena,
            "nvrtcGetCUBIN",
            size -> nvrtcGetCUBINSize(program, size),
            into -> nvrtcGetCUBIN(program, into));
      } finally {
        nvrtcDestroyProgram(program);
      }
    }
  }

  private static byte[] fetch(
      Arena arena,
      String call,
      ToIntFunction<SizeTPointer> measure,
      ToIntFunction<BytePointer> fill) {
    MemorySegment size = arena.allocate(JAVA_LONG);
    Status.nvrtc(measure.applyAsInt(new SizeTPointer(Pointers.at(size))), call + "Size");
    MemorySegment bytes = arena.allocate(size.get(JAVA_LONG, 0));
    Status.nvrtc(fill.applyAsInt(new BytePointer(Pointers.at(bytes))), call);
    return bytes.toArray(JAVA_BYTE);
  }

  private static PointerPointer<Pointer> strings(Arena arena, List<String> strings) {
    long[] addresses =
        strings.stream().mapToLong(text -> arena.allocateFrom(text).address()).toArray();
    return new PointerPointer<>(Pointers.at(arena.allocateFrom(JAVA_LONG, addresses)));
  }
}
