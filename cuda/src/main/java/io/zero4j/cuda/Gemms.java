package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cublas.cublasLtCreate;
import static org.bytedeco.cuda.global.cublas.cublasLtDestroy;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.bytedeco.cuda.cublas.cublasLtContext;
import org.bytedeco.cuda.cublas.cublasLtMatmulAlgo_t;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** GEMMs on cuBLASLt, planned once for each shape. */
final class Gemms implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Gemms.class);
  private static final int THREADS = 256;

  private record Choice(GemmPlan plan, cublasLtMatmulAlgo_t algorithm) {}

  private final KernelLauncher kernels;
  private final GemmTuner tuner;
  private final boolean allowTf32;
  private final cublasLtContext library = new cublasLtContext();
  private final List<GemmPlan> plans = new ArrayList<>();

  /** Empty for a shape whose bias, addend or ReLU no algorithm can apply. */
  private final Map<GemmShape, Optional<Choice>> choices = new HashMap<>();

  Gemms(KernelLauncher kernels, GemmTuner tuner, boolean allowTf32) {
    this.kernels = kernels;
    this.tuner = tuner;
    this.allowTf32 = allowTf32;
    Status.cublas(cublasLtCreate(library), "cublasLtCreate");
  }

  Runnable prepare(Gemm gemm, CudaStream stream) {
    if (gemm.result().elements() == 0) {
      return () -> {};
    }
    if (gemm.left().columns() == 0) {
      return inParts(gemm, stream);
    }
    GemmPlan.Operands operands = GemmPlan.Operands.of(gemm, stream);
    Optional<Choice> choice =
        choices.computeIfAbsent(
            GemmShape.of(gemm, allowTf32), shape -> choose(shape, gemm, operands, stream));
    if (choice.isPresent()) {
      return () -> choice.get().plan().multiply(choice.get().algorithm(), operands, stream);
    }
    return inParts(gemm, stream);
  }

  /** Leaves only the product itself to the library. */
  private Runnable inParts(Gemm gemm, CudaStream stream) {
    Buffer result = gemm.result();
    List<Runnable> parts = new ArrayList<>();
    parts.add(
        overResult("addends", gemm, stream, gemm.bias(), gemm.addend(), gemm.right().columns()));
    if (gemm.left().columns() > 0) {
      parts.add(
          prepare(
              new Gemm(gemm.left(), gemm.right(), result, null, result, false, gemm.overTokens()),
              stream));
    }
    if (gemm.relu()) {
      parts.add(overResult("rectify", gemm, stream));
    }
    return () -> parts.forEach(Runnable::run);
  }

  private Optional<Choice> choose(
      GemmShape shape, Gemm gemm, GemmPlan.Operands operands, CudaStream stream) {
    GemmPlan plan = new GemmPlan(library, shape);
    plans.add(plan);
    try {
      return Optional.of(new Choice(plan, tuner.choose(plan, gemm, operands, stream)));
    } catch (RunFailedException e) {
      stream.device().watchdog().check();
      if (!shape.bias() && !shape.relu() && shape.addend() != GemmShape.Addend.OTHER) {
        throw new RunFailedException(e.getMessage() + ", for " + shape, e);
      }
      LOG.info("Kernels of zero4j's apply the epilogue of {}: {}", shape, e.getMessage());
      return Optional.empty();
    }
  }

  private Runnable overResult(
      String entry, Gemm gemm, CudaStream stream, @Nullable Object... more) {
    Buffer result = gemm.result();
    List<@Nullable Object> arguments = new ArrayList<>(List.of(result, result.elements()));
    arguments.addAll(Arrays.asList(more));
    Launch launch =
        Kernel.of(Gemms.class, "epilogue.cu", entry)
            .with("ELEMENT", result.type())
            .launch(Math.ceilDiv(result.elements(), THREADS), THREADS, arguments.toArray());
    return kernels.prepare(List.of(launch), stream);
  }

  @Override
  public void close() {
    plans.forEach(GemmPlan::close);
    Status.freed(cublasLtDestroy(library), "cublasLtDestroy");
  }
}
