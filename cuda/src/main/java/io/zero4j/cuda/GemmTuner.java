package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudart.cudaEventDefault;
import static org.bytedeco.cuda.global.cudart.cudaStreamCaptureModeRelaxed;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.Gemm;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.OptionalLong;
import org.bytedeco.cuda.cublas.cublasLtMatmulAlgo_t;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Chooses among cuBLASLt's algorithms. Large products are timed once, and the winner is kept on
 * disk, which also makes later runs round as this one did.
 */
final class GemmTuner {
  private static final Logger LOG = LoggerFactory.getLogger(GemmTuner.class);
  private static final long LEAST_FLOPS = 1_000_000_000L;

  /** About half a millisecond on a large card: smaller products are repeated to fill a trial. */
  private static final long TRIAL_FLOPS = 300_000_000_000L;

  private static final int MOST_REPEATS = 32;
  private static final int MOST_ROUNDS = 7;
  private static final float BUDGET_MILLIS = 50;

  /** An algorithm, by its place in the heuristics' list, and its times. */
  private record Trial(int index, CudaGraph graph, List<Float> millis) {
    float median() {
      return millis.stream().sorted().toList().get((millis.size() - 1) / 2);
    }
  }

  private final Card card;
  private final DiskCache cache;
  private final Runnable awaitIdleDevice;

  GemmTuner(Card card, DiskCache cache, Runnable awaitIdleDevice) {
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
      Optional<Integer> best = recall(key);
      // Times mean nothing while other ranks take turns on the card.
      if (best.isEmpty() && !card.shared()) {
        best = time(plan, algorithms, gemm, operands, stream).map(index -> remember(key, index));
      }
      best.ifPresent(index -> algorithms.addFirst(algorithms.get(index)));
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

  private Optional<Integer> recall(List<String> key) {
    return cache.get(key).map(value -> (int) value[0]);
  }

  /**
   * If another rank has finished first, takes its choice, since that is what the next run finds.
   */
  private int remember(List<String> key, int index) {
    Optional<Integer> earlier = recall(key);
    if (earlier.isEmpty()) {
      cache.put(key, new byte[] {(byte) index});
    }
    return earlier.orElse(index);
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
    List<Trial> trials = new ArrayList<>();
    try {
      CudaMemory.clear(result.getAsLong(), gemm.result().bytes(), stream.handle());
      GemmPlan.Operands operands = real.writingTo(result.getAsLong());
      int repeats = Math.clamp(TRIAL_FLOPS / gemm.flops(), 1, MOST_REPEATS);
      for (int i = 0; i < algorithms.size(); i++) {
        cublasLtMatmulAlgo_t algorithm = algorithms.get(i);
        try {
          trials.add(
              new Trial(
                  i,
                  repeated(stream, repeats, () -> plan.multiply(algorithm, operands, stream)),
                  new ArrayList<>()));
        } catch (RunFailedException e) {
          LOG.debug("Algorithm {} refuses {}: {}", i, plan.shape(), e.getMessage());
        }
      }
      race(trials, stream);
      LOG.debug(
          "{} times {}: {} ms", repeats, plan.shape(), trials.stream().map(Trial::millis).toList());
      return trials.stream()
          .filter(trial -> !trial.millis().isEmpty())
          .min(Comparator.comparingDouble(Trial::median))
          .map(Trial::index);
    } finally {
      trials.forEach(trial -> trial.graph().close());
      CudaMemory.free(result.getAsLong());
    }
  }

  /** A graph, so that the time of a short product is not that of launching it. */
  private static CudaGraph repeated(CudaStream stream, int repeats, Runnable call) {
    return CudaGraph.instantiate(
        stream,
        cudaStreamCaptureModeRelaxed,
        () -> {
          for (int i = 0; i < repeats; i++) {
            call.run();
          }
        });
  }

  /** The algorithms take turns, so that a drifting clock treats them alike. */
  private static void race(List<Trial> trials, CudaStream stream) {
    if (trials.isEmpty()) {
      return;
    }
    Supervisor supervisor = stream.device().supervisor();
    try (CudaEvent start = new CudaEvent(supervisor, cudaEventDefault);
        CudaEvent end = new CudaEvent(supervisor, cudaEventDefault)) {
      trials.getFirst().graph().launch(); // Or the first would pay for cold caches.
      float spent = 0;
      for (int turn = 0; turn < MOST_ROUNDS * trials.size() && spent < BUDGET_MILLIS; turn++) {
        Trial trial = trials.get(turn % trials.size());
        stream.record(start);
        trial.graph().launch();
        stream.record(end);
        float millis = end.millisSince(start);
        trial.millis().add(millis);
        spent += millis;
      }
    }
  }
}
