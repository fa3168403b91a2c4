package io.zero4j.cuda;

import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_ALGO_CONFIG_TILE_ID;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_EPILOGUE_BIAS;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_EPILOGUE_DEFAULT;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_EPILOGUE_RELU;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_EPILOGUE_RELU_BIAS;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_DESC_A_SCALE_POINTER;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_DESC_BIAS_POINTER;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_DESC_B_SCALE_POINTER;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_DESC_EPILOGUE;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_DESC_FAST_ACCUM;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_DESC_TRANSA;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_DESC_TRANSB;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_TILE_128x256;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_MATMUL_TILE_256x128;
import static org.bytedeco.cuda.global.cublas.CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
import static org.bytedeco.cuda.global.cublas.CUBLAS_COMPUTE_32F;
import static org.bytedeco.cuda.global.cublas.CUBLAS_COMPUTE_32F_FAST_TF32;
import static org.bytedeco.cuda.global.cublas.CUBLAS_OP_N;
import static org.bytedeco.cuda.global.cublas.CUBLAS_OP_T;
import static org.bytedeco.cuda.global.cublas.CUBLAS_STATUS_SUCCESS;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmul;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmulAlgoConfigGetAttribute;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmulAlgoGetHeuristic;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmulDescCreate;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmulDescDestroy;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmulDescSetAttribute;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmulPreferenceCreate;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmulPreferenceDestroy;
import static org.bytedeco.cuda.global.cublas.cublasLtMatmulPreferenceSetAttribute;
import static org.bytedeco.cuda.global.cublas.cublasLtMatrixLayoutCreate;
import static org.bytedeco.cuda.global.cublas.cublasLtMatrixLayoutDestroy;
import static org.bytedeco.cuda.global.cudart.CUDA_R_16BF;
import static org.bytedeco.cuda.global.cudart.CUDA_R_16F;
import static org.bytedeco.cuda.global.cudart.CUDA_R_32F;
import static org.bytedeco.cuda.global.cudart.CUDA_R_8F_E4M3;
import static org.bytedeco.cuda.global.cudart.CUDA_R_8F_E5M2;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.op.Fp8Format;
import io.zero4j.runtime.op.Gemm;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Objects;
import java.util.stream.IntStream;
import org.bytedeco.cuda.cublas.cublasLtContext;
import org.bytedeco.cuda.cublas.cublasLtMatmulAlgo_t;
import org.bytedeco.cuda.cublas.cublasLtMatmulDescOpaque_t;
import org.bytedeco.cuda.cublas.cublasLtMatmulHeuristicResult_t;
import org.bytedeco.cuda.cublas.cublasLtMatmulPreferenceOpaque_t;
import org.bytedeco.cuda.cublas.cublasLtMatrixLayoutOpaque_t;
import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.Loader;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.SizeTPointer;
import org.jspecify.annotations.Nullable;

/**
 * cuBLASLt's descriptors for one shape, and the algorithms that its heuristics offer, best first.
 */
final class GemmPlan implements AutoCloseable {
  private static final int MOST_ALGORITHMS = 8;

  /** The addresses of one GEMM, named as in {@link GemmShape}. */
  record Operands(
      long a, long b, long c, long d, long bias, long scaleOfA, long scaleOfB, long workspace) {
    static Operands of(Gemm gemm, CudaStream stream) {
      return new Operands(
          gemm.right().buffer().address(),
          gemm.left().buffer().address(),
          Objects.requireNonNullElse(gemm.addend(), gemm.result()).address(),
          gemm.result().address(),
          addressOf(gemm.bias()),
          addressOf(gemm.right().scale()),
          addressOf(gemm.left().scale()),
          stream.workspace(CudaStream.WORKSPACE_BYTES));
    }

    private static long addressOf(@Nullable Buffer buffer) {
      return buffer == null ? 0 : buffer.address();
    }

    /** The same GEMM, leaving the real result alone. */
    Operands writingTo(long result) {
      return new Operands(a, b, c == d ? result : c, result, bias, scaleOfA, scaleOfB, workspace);
    }
  }

  private final cublasLtContext library;
  private final GemmShape shape;
  private final Arena memory = Arena.ofAuto();
  private final MemorySegment attribute = memory.allocate(JAVA_LONG);
  private final Pointer one = Pointers.at(memory.allocateFrom(JAVA_FLOAT, 1f));
  private final Pointer zero = Pointers.at(memory.allocateFrom(JAVA_FLOAT, 0f));
  private final cublasLtMatmulDescOpaque_t operation;
  private final cublasLtMatrixLayoutOpaque_t a;
  private final cublasLtMatrixLayoutOpaque_t b;
  private final cublasLtMatrixLayoutOpaque_t d;

  GemmPlan(cublasLtContext library, GemmShape shape) {
    this.library = library;
    this.shape = shape;
    int type = code(shape.type());
    a = layout(shape.fp8().isEmpty() ? type : code(shape.fp8().getFirst()), shape.a());
    b = layout(shape.fp8().isEmpty() ? type : code(shape.fp8().getLast()), shape.b());
    d = layout(type, shape.d());
    OutPointer made = new OutPointer();
    Status.cublas(
        cublasLtMatmulDescCreate(
            made.pointer(),
            shape.tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
            CUDA_R_32F),
        "cublasLtMatmulDescCreate");
    operation = new cublasLtMatmulDescOpaque_t(made.value());
    set(
        CUBLASLT_MATMUL_DESC_TRANSA,
        shape.a().transposed() ? CUBLAS_OP_T : CUBLAS_OP_N,
        Integer.BYTES);
    set(
        CUBLASLT_MATMUL_DESC_TRANSB,
        shape.b().transposed() ? CUBLAS_OP_T : CUBLAS_OP_N,
        Integer.BYTES);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue(shape), Integer.BYTES);
    if (shape.fastAccumulation()) {
      set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, 1, Byte.BYTES);
    }
  }

  GemmShape shape() {
    return shape;
  }

  private static int epilogue(GemmShape shape) {
    if (shape.relu()) {
      return shape.bias() ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    }
    return shape.bias() ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }

  private static int code(Fp8Format format) {
    return format == Fp8Format.E4M3 ? CUDA_R_8F_E4M3 : CUDA_R_8F_E5M2;
  }

  private static int code(DataType type) {
    return switch (type) {
      case FP32 -> CUDA_R_32F;
      case BF16 -> CUDA_R_16BF;
      case FP16 -> CUDA_R_16F;
      default -> throw new IllegalArgumentException("cannot multiply matrices of " + type);
    };
  }

  private static cublasLtMatrixLayoutOpaque_t layout(int code, GemmShape.Operand operand) {
    OutPointer made = new OutPointer();
    Status.cublas(
        cublasLtMatrixLayoutCreate(
            made.pointer(), code, operand.rows(), operand.columns(), operand.rows()),
        "cublasLtMatrixLayoutCreate");
    return new cublasLtMatrixLayoutOpaque_t(made.value());
  }

  /** The algorithms live as long as this plan. */
  List<cublasLtMatmulAlgo_t> algorithms(Operands operands) {
    setPointers(operands); // The heuristics look at their alignment.
    long stride = Loader.sizeof(cublasLtMatmulHeuristicResult_t.class);
    MemorySegment results = memory.allocate(stride * MOST_ALGORITHMS, 16);
    int[] count = {0};
    OutPointer made = new OutPointer();
    Status.cublas(cublasLtMatmulPreferenceCreate(made.pointer()), "cublasLtMatmulPreferenceCreate");
    cublasLtMatmulPreferenceOpaque_t preference =
        new cublasLtMatmulPreferenceOpaque_t(made.value());
    try {
      restrict(preference);
      Status.cublas(
          cublasLtMatmulAlgoGetHeuristic(
              library,
              operation,
              a,
              b,
              d,
              d,
              preference,
              MOST_ALGORITHMS,
              new cublasLtMatmulHeuristicResult_t(Pointers.at(results)),
              count),
          "cublasLtMatmulAlgoGetHeuristic");
    } finally {
      cublasLtMatmulPreferenceDestroy(preference);
    }
    return IntStream.range(0, count[0])
        .mapToObj(
            i -> new cublasLtMatmulHeuristicResult_t(Pointers.at(results.asSlice(i * stride))))
        .filter(result -> result.state() == CUBLAS_STATUS_SUCCESS)
        .map(result -> result.algo())
        .toList();
  }

  private void restrict(cublasLtMatmulPreferenceOpaque_t preference) {
    prefer(
        preference,
        CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
        CudaStream.WORKSPACE_BYTES,
        Long.BYTES);
    // The other ways to split the sum round its parts to the result's type.
    prefer(
        preference,
        CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
        Integer.BYTES);
    prefer(
        preference,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
        shape.a().alignmentBytes(),
        Integer.BYTES);
    prefer(
        preference,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        shape.b().alignmentBytes(),
        Integer.BYTES);
    prefer(
        preference,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
        shape.c().alignmentBytes(),
        Integer.BYTES);
    prefer(
        preference,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
        shape.d().alignmentBytes(),
        Integer.BYTES);
  }

  /** Whether an algorithm's blocks make tiles of 128 x 256, either way up. */
  static boolean hasWidestTile(cublasLtMatmulAlgo_t algorithm) {
    try (IntPointer tile = new IntPointer(1L);
        SizeTPointer written = new SizeTPointer(1L)) {
      Status.cublas(
          cublasLtMatmulAlgoConfigGetAttribute(
              algorithm, CUBLASLT_ALGO_CONFIG_TILE_ID, tile, Integer.BYTES, written),
          "cublasLtMatmulAlgoConfigGetAttribute");
      return tile.get() == CUBLASLT_MATMUL_TILE_128x256
          || tile.get() == CUBLASLT_MATMUL_TILE_256x128;
    }
  }

  void multiply(cublasLtMatmulAlgo_t algorithm, Operands operands, CudaStream stream) {
    setPointers(operands);
    Status.cublas(
        cublasLtMatmul(
            library,
            operation,
            one,
            Pointers.at(operands.a()),
            a,
            Pointers.at(operands.b()),
            b,
            shape.addend() == GemmShape.Addend.NONE ? zero : one,
            Pointers.at(operands.c()),
            d,
            Pointers.at(operands.d()),
            d,
            algorithm,
            Pointers.at(operands.workspace()),
            CudaStream.WORKSPACE_BYTES,
            stream.handle()),
        "cublasLtMatmul");
  }

  private void setPointers(Operands operands) {
    if (shape.bias()) {
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias(), Long.BYTES);
    }
    if (!shape.fp8().isEmpty()) {
      set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, operands.scaleOfA(), Long.BYTES);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, operands.scaleOfB(), Long.BYTES);
    }
  }

  private void set(int name, long value, int bytes) {
    Status.cublas(
        cublasLtMatmulDescSetAttribute(operation, name, holding(value), bytes),
        "cublasLtMatmulDescSetAttribute");
  }

  private void prefer(
      cublasLtMatmulPreferenceOpaque_t preference, int name, long value, int bytes) {
    Status.cublas(
        cublasLtMatmulPreferenceSetAttribute(preference, name, holding(value), bytes),
        "cublasLtMatmulPreferenceSetAttribute");
  }

  /** Memory is little-endian, so this serves for narrower values too. */
  private Pointer holding(long value) {
    attribute.set(JAVA_LONG, 0, value);
    return Pointers.at(attribute);
  }

  @Override
  public void close() {
    cublasLtMatmulDescDestroy(operation);
    cublasLtMatrixLayoutDestroy(a);
    cublasLtMatrixLayoutDestroy(b);
    cublasLtMatrixLayoutDestroy(d);
  }
}
