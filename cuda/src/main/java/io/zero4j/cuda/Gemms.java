package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cublas.cublasLtCreate;
import static org.bytedeco.cuda.global.cublas.cublasLtDestroy;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.Gemm;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.Launch;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.bytedeco.cuda.cublas.cublasLtContext;
import org.bytedeco.cuda.cublas.cublasLtMatmulAlgo_t;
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

  /** Empty for a shape whose bias or addend no algorithm can add. */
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
      return addends(gemm, stream);
    }
    GemmPlan.Operands operands = GemmPlan.Operands.of(gemm, stream);
    Optional<Choice> choice =
        choices.computeIfAbsent(
            GemmShape.of(gemm, allowTf32), shape -> choose(shape, gemm, operands, stream));
    if (choice.isPresent()) {
      return () -> choice.get().plan().multiply(choice.get().algorithm(), operands, stream);
    }
    Runnable start = addends(gemm, stream);
    Runnable accumulate =
        prepare(new Gemm(gemm.left(), gemm.right(), gemm.result(), null, gemm.result()), stream);
    return () -> {
      start.run();
      accumulate.run();
    };
  }

  private Optional<Choice> choose(
      GemmShape shape, Gemm gemm, GemmPlan.Operands operands, CudaStream stream) {
    GemmPlan plan = new GemmPlan(library, shape);
    plans.add(plan);
    try {
      return Optional.of(new Choice(plan, tuner.choose(plan, gemm, operands, stream)));
    } catch (RunFailedException e) {
      stream.device().watchdog().check();
      if (!shape.bias() && shape.addend() != GemmShape.Addend.OTHER) {
        throw new RunFailedException(e.getMessage() + ", for " + shape, e);
      }
      LOG.info("A kernel of zero4j's adds the bias and addend of {}: {}", shape, e.getMessage());
      return Optional.empty();
    }
  }

  /** Sets the result to the bias plus the addend. */
  private Runnable addends(Gemm gemm, CudaStream stream) {
    Buffer result = gemm.result();
    Launch launch =
        Kernel.of(Gemms.class, "addends.cu", "addends")
            .with("ELEMENT", result.type())
            .launch(
                Math.ceilDiv(result.elements(), THREADS),
                THREADS,
                result,
                gemm.bias(),
                gemm.addend(),
                result.elements(),
                gemm.right().columns());
    return kernels.prepare(List.of(launch), stream);
  }

  @Override
  public void close() {
    plans.forEach(GemmPlan::close);
    Status.freed(cublasLtDestroy(library), "cublasLtDestroy");
  }
}
