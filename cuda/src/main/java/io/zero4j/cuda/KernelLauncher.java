package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.bytedeco.cuda.global.cudart.CUDA_ERROR_INVALID_VALUE;
import static org.bytedeco.cuda.global.cudart.CUDA_SUCCESS;
import static org.bytedeco.cuda.global.cudart.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
import static org.bytedeco.cuda.global.cudart.cuFuncGetParamInfo;
import static org.bytedeco.cuda.global.cudart.cuFuncSetAttribute;
import static org.bytedeco.cuda.global.cudart.cuLaunchCooperativeKernel;
import static org.bytedeco.cuda.global.cudart.cuLaunchKernel;
import static org.bytedeco.cuda.global.cudart.cuModuleGetFunction;
import static org.bytedeco.cuda.global.cudart.cuModuleLoadData;
import static org.bytedeco.cuda.global.cudart.cuModuleUnload;

import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.bytedeco.cuda.cudart.CUfunc_st;
import org.bytedeco.cuda.cudart.CUmod_st;
import org.bytedeco.javacpp.PointerPointer;
import org.bytedeco.javacpp.SizeTPointer;
import org.jspecify.annotations.Nullable;

/** Loads our own kernels, once each, and launches them. */
final class KernelLauncher implements AutoCloseable {
  private record File(
      Class<?> owner, String name, Map<String, String> macros, @Nullable String text) {}

  /** A loaded kernel. */
  private static final class Entry {
    final CUfunc_st function = new CUfunc_st();
    final List<Integer> parameterBytes = new ArrayList<>();
    int allowedSharedBytes;
  }

  private final KernelCompiler compiler;
  private final Map<File, CUmod_st> modules = new HashMap<>();
  private final Map<Kernel, Entry> entries = new HashMap<>();
  private final KernelArguments arguments = new KernelArguments();

  KernelLauncher(KernelCompiler compiler) {
    this.compiler = compiler;
  }

  Runnable prepare(List<Launch> launches, CudaStream stream) {
    List<Runnable> calls = new ArrayList<>(launches.size());
    for (Launch launch : launches) {
      if (launch.blocksX() != 0 && launch.blocksY() != 0) {
        CUfunc_st function = functionFor(launch);
        long counters = countersFor(launch, stream);
        calls.add(() -> launch(launch, function, counters, stream));
      }
    }
    return () -> calls.forEach(Runnable::run);
  }

  /** A launch whose blocks all start together. */
  Runnable prepareCooperative(Launch launch, CudaStream stream) {
    CUfunc_st function = functionFor(launch);
    long counters = countersFor(launch, stream);
    return () ->
        check(
            cuLaunchCooperativeKernel(
                function,
                launch.blocksX(),
                launch.blocksY(),
                1,
                launch.threads(),
                1,
                1,
                launch.sharedBytes(),
                stream.handle(),
                arguments.of(launch.arguments(), counters)),
            "cuLaunchCooperativeKernel",
            launch);
  }

  private static long countersFor(Launch launch, CudaStream stream) {
    return launch.arguments().contains(Launch.Counters.OF_STREAM) ? stream.counters() : 0;
  }

  private CUfunc_st functionFor(Launch launch) {
    Entry entry = entries.computeIfAbsent(launch.kernel(), this::load);
    checkArguments(launch, entry.parameterBytes);
    allowSharedMemory(launch, entry);
    return entry.function;
  }

  private Entry load(Kernel kernel) {
    CUmod_st module =
        modules.computeIfAbsent(
            new File(kernel.owner(), kernel.file(), kernel.macros(), kernel.text()),
            _ -> loadModule(kernel));
    Entry entry = new Entry();
    Status.driver(
        cuModuleGetFunction(entry.function, module, kernel.entry()),
        "cuModuleGetFunction of " + describe(kernel));
    try (Arena arena = Arena.ofConfined()) {
      SizeTPointer offset = new SizeTPointer(Pointers.at(arena.allocate(JAVA_LONG)));
      MemorySegment size = arena.allocate(JAVA_LONG);
      for (int i = 0; i < KernelArguments.MOST; i++) {
        int status =
            cuFuncGetParamInfo(entry.function, i, offset, new SizeTPointer(Pointers.at(size)));
        if (status == CUDA_ERROR_INVALID_VALUE) {
          break; // The driver has no other way to tell how many there are.
        }
        Status.driver(status, "cuFuncGetParamInfo of " + describe(kernel));
        entry.parameterBytes.add((int) size.get(JAVA_LONG, 0));
      }
    }
    return entry;
  }

  private CUmod_st loadModule(Kernel kernel) {
    byte[] cubin = compiler.cubin(kernel);
    CUmod_st module = new CUmod_st();
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment image = arena.allocate(cubin.length, 16).copyFrom(MemorySegment.ofArray(cubin));
      Status.driver(
          cuModuleLoadData(module, Pointers.at(image)), "cuModuleLoadData of " + kernel.file());
    }
    return module;
  }

  /** The driver would read a wrong argument without complaint. */
  private static void checkArguments(Launch launch, List<Integer> parameterBytes) {
    List<Integer> given = launch.arguments().stream().map(KernelArguments::bytesOf).toList();
    if (!given.equals(parameterBytes)) {
      throw new IllegalArgumentException(
          describe(launch.kernel())
              + " takes arguments of "
              + parameterBytes
              + " bytes, but was given "
              + given);
    }
  }

  /** A kernel must ask to pass 48 KB, a limit that counts its static shared memory too. */
  private static void allowSharedMemory(Launch launch, Entry entry) {
    if (launch.sharedBytes() > entry.allowedSharedBytes) {
      Status.driver(
          cuFuncSetAttribute(
              entry.function,
              CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              launch.sharedBytes()),
          "cuFuncSetAttribute for "
              + launch.sharedBytes()
              + " bytes of shared memory in "
              + describe(launch.kernel()));
      entry.allowedSharedBytes = launch.sharedBytes();
    }
  }

  private void launch(Launch launch, CUfunc_st function, long counters, CudaStream stream) {
    int status =
        cuLaunchKernel(
            function,
            launch.blocksX(),
            launch.blocksY(),
            1,
            launch.threads(),
            1,
            1,
            launch.sharedBytes(),
            stream.handle(),
            arguments.of(launch.arguments(), counters),
            (PointerPointer<?>) null);
    check(status, "cuLaunchKernel", launch);
  }

  private static void check(int status, String call, Launch launch) {
    if (status != CUDA_SUCCESS) {
      Status.driver(
          status,
          "%s of %s with %d x %d blocks of %d threads"
              .formatted(
                  call,
                  describe(launch.kernel()),
                  launch.blocksX(),
                  launch.blocksY(),
                  launch.threads()));
    }
  }

  private static String describe(Kernel kernel) {
    return kernel.entry() + " in " + kernel.file() + " " + kernel.macros();
  }

  @Override
  public void close() {
    modules.values().forEach(module -> Status.freed(cuModuleUnload(module), "cuModuleUnload"));
    modules.clear();
    entries.clear();
  }
}
