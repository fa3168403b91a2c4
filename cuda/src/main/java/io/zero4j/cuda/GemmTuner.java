package io.zero4j.cuda;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.Gemm;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import org.bytedeco.cuda.cublas.cublasLtMatmulAlgo_t;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Chooses among cuBLASLt's algorithms. Large GEMMs are timed once, and the winner is kept on disk,
 * which also makes later runs round as this one did.
 */
final class GemmTuner {
  private static final Logger LOG = LoggerFactory.getLogger(GemmTuner.class);
  private static final long LEAST_FLOPS = 1_000_000_000L;

  /** About the smallest GEMM whose algorithms were compared at the power limit. */
  private static final long POWER_BOUND_FLOPS = 900_000_000_000L;

  /** By how much another tile must beat that of 128 x 256. */
  private static final double OTHER_TILES_HANDICAP = 1.04;

  private final GpuInfo card;
  private final DiskCache cache;
  private final Runnable awaitIdleDevice;

  GemmTuner(GpuInfo card, DiskCache cache, Runnable awaitIdleDevice) {
    this.card = card;
    this.cache = cache;
    this.awaitIdleDevice = awaitIdleDevice;
  }

  /**
   * Returns an algorithm that the library has accepted for these operands, changing none of them.
   */
  cublasLtMatmulAlgo_t choose(
      GemmPlan plan, Gemm gemm, GemmPlan.Operands operands, CudaStream stream) {
    List<cublasLtMatmulAlgo_t> algorithms = new ArrayList<>(plan.algorithms(operands));
    if (gemm.flops() >= LEAST_FLOPS && algorithms.size() > 1) {
      List<String> key =
          List.of(
              card.toString(),
              Library.CUBLAS.version(),
              plan.shape().toString(),
              "of " + algorithms.size());
      // Times mean nothing while other ranks take turns on the card.
      Autotuner.remembered(
              cache,
              key,
              () ->
                  card.shared() ? Optional.empty() : time(plan, algorithms, gemm, operands, stream))
          .ifPresent(index -> algorithms.addFirst(algorithms.get(index)));
    }
    RunFailedException refusal =
        new RunFailedException("cublasLtMatmulAlgoGetHeuristic found no algorithm");
    for (cublasLtMatmulAlgo_t algorithm : algorithms) {
      try {
        CudaGraph.rehearse(stream, () -> plan.multiply(algorithm, operands, stream));
        return algorithm;
      } catch (RunFailedException e) {
        refusal = e;
      }
    }
    throw refusal;
  }

  /** The fastest algorithm, unless there is no room for a temporary result. */
  private Optional<Integer> time(
      GemmPlan plan,
      List<cublasLtMatmulAlgo_t> algorithms,
      Gemm gemm,
      GemmPlan.Operands real,
      CudaStream stream) {
    awaitIdleDevice.run();
    OptionalLong result = CudaMemory.tryMalloc(gemm.result().bytes());
    if (result.isEmpty()) {
      LOG.info("No memory is left to tune {}, so it takes cuBLASLt's first choice", plan.shape());
      return Optional.empty();
    }
    try (Autotuner autotuner = new Autotuner(stream, gemm.flops())) {
      CudaMemory.clear(result.getAsLong(), gemm.result().bytes(), stream.handle());
      GemmPlan.Operands operands = real.writingTo(result.getAsLong());
      for (int i = 0; i < algorithms.size(); i++) {
        cublasLtMatmulAlgo_t algorithm = algorithms.get(i);
        try {
          autotuner.enter(i, () -> plan.multiply(algorithm, operands, stream));
        } catch (RunFailedException e) {
          LOG.debug("Algorithm {} refuses {}: {}", i, plan.shape(), e.getMessage());
        }
      }
      Optional<Integer> winner =
          autotuner.winner(index -> handicap(plan.shape(), gemm, algorithms.get(index)));
      LOG.debug("{}: {}", plan.shape(), autotuner);
      return winner;
    } finally {
      CudaMemory.free(result.getAsLong());
    }
  }

  /**
   * A race ends before the power limit lowers the clock. At that limit tiles of 128 x 256 are the
   * fastest in bf16, even where others win the race by a few percent.
   */
  private double handicap(GemmShape shape, Gemm gemm, cublasLtMatmulAlgo_t algorithm) {
    boolean powerBound =
        card.isHopper()
            && shape.type() == DataType.BF16
            && shape.fp8().isEmpty()
            && gemm.flops() >= POWER_BOUND_FLOPS;
    return powerBound && !GemmPlan.hasWidestTile(algorithm) ? OTHER_TILES_HANDICAP : 1;
  }
}
