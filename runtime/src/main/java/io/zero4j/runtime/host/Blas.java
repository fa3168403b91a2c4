package io.zero4j.runtime.host;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import io.zero4j.runtime.RunFailedException;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.SymbolLookup;
import java.lang.invoke.MethodHandle;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.openblas.global.openblas_nolapack;
import org.jspecify.annotations.Nullable;

/**
 * OpenBLAS, loaded on first use. It is set to one thread: callers cut their GEMMs into pieces for
 * {@link Workers}, so that results do not depend on the number of threads.
 */
public final class Blas {
  private static final int ROW_MAJOR = 101;
  private static final int AS_STORED = 111;
  private static final int TRANSPOSED = 112;

  private static volatile @Nullable MethodHandle sgemm;

  private Blas() {}

  /**
   * Writes or adds {@code factor * left * right} into {@code result}. The garbage collector waits
   * for this call, so keep it to milliseconds.
   */
  public static void multiply(
      float factor, MatrixBlock left, MatrixBlock right, MatrixBlock result, boolean add) {
    if (left.columns() != right.rows()
        || result.rows() != left.rows()
        || result.columns() != right.columns()
        || result.transposed()) {
      throw new IllegalArgumentException(left + " times " + right + " is not " + result);
    }
    if (result.memory().isReadOnly()) {
      // Native code would write it all the same.
      throw new IllegalArgumentException("a GEMM cannot write its result to a read-only segment");
    }
    MethodHandle loaded = sgemm;
    MethodHandle function = loaded != null ? loaded : load();
    try {
      function.invokeExact(
          ROW_MAJOR,
          order(left),
          order(right),
          result.rows(),
          result.columns(),
          left.columns(),
          factor,
          left.memory(),
          left.stride(),
          right.memory(),
          right.stride(),
          (float) (add ? 1 : 0),
          result.memory(),
          result.stride());
    } catch (Throwable e) {
      throw new RunFailedException("a matrix product failed: " + e, e);
    }
  }

  private static int order(MatrixBlock panel) {
    return panel.transposed() ? TRANSPOSED : AS_STORED;
  }

  private static synchronized MethodHandle load() {
    MethodHandle function = sgemm;
    if (function == null) {
      FunctionDescriptor signature =
          FunctionDescriptor.ofVoid(
              JAVA_INT,
              JAVA_INT,
              JAVA_INT,
              JAVA_INT,
              JAVA_INT,
              JAVA_INT,
              JAVA_FLOAT,
              ADDRESS,
              JAVA_INT,
              ADDRESS,
              JAVA_INT,
              JAVA_FLOAT,
              ADDRESS,
              JAVA_INT);
      // A critical call may be given arrays on the heap, which JNI would copy.
      function =
          Linker.nativeLinker()
              .downcallHandle(find("cblas_sgemm"), signature, Linker.Option.critical(true));
      sgemm = function;
    }
    return function;
  }

  private static MemorySegment find(String symbol) {
    try {
      String wrapper = Loader.load(openblas_nolapack.class);
      openblas_nolapack.blas_set_num_threads(1);
      // A lookup in the wrapper also searches the library that the wrapper is linked to.
      return SymbolLookup.libraryLookup(wrapper, Arena.global()).findOrThrow(symbol);
    } catch (LinkageError e) {
      throw new RunFailedException(
          "OpenBLAS cannot be loaded ("
              + e
              + "): put org.bytedeco:openblas and org.bytedeco:javacpp, with the classifier "
              + Loader.Detector.getPlatform()
              + ", on the class path",
          e);
    }
  }
}
