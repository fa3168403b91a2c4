package io.zero4j.cuda;

import io.zero4j.cuda.ConvolutionEngines.Plan;
import io.zero4j.cuda.ConvolutionEngines.Problem;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.op.Convolve;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.OptionalLong;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs convolutions on cuDNN. The engines for a large one are timed once, and the winner is kept on
 * disk, which also makes later runs round as this one did.
 */
final class Convolutions implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Convolutions.class);
  private static final long LEAST_FLOPS = 100_000_000L;
  private static final int MOST_TIMED = 10;
  private static final int BEST_ALIGNMENT = 16;

  /** An engine that needs more is taken only where no other can be built. */
  private static final long MODEST_WORKSPACE_BYTES = 192L << 20;

  private record Binding(Convolve op, CudaStream stream) {}

  private final GpuInfo card;
  private final DiskCache cache;
  private final boolean allowTf32;
  private final Map<Problem, Plan> plans = new HashMap<>();
  private final Map<Binding, Runnable> calls = new HashMap<>();
  private @Nullable Cudnn library;

  Convolutions(GpuInfo card, DiskCache cache, boolean allowTf32) {
    this.card = card;
    this.cache = cache;
    this.allowTf32 = allowTf32;
  }

  Runnable prepare(Convolve op, CudaStream stream) {
    return calls.computeIfAbsent(
        new Binding(op, stream),
        _ -> {
          long[] addresses = addresses(op, op.result().address());
          int alignment =
              (int) Long.lowestOneBit(addresses[0] | addresses[1] | addresses[2] | BEST_ALIGNMENT);
          Plan plan =
              plans.computeIfAbsent(
                  new Problem(
                      op.direction(),
                      op.shape(),
                      op.batch(),
                      op.input().type(),
                      alignment,
                      allowTf32),
                  problem -> choose(problem, op, stream));
          return plan.bind(addresses, stream.workspace(plan.workspaceBytes()), stream);
        });
  }

  private static long[] addresses(Convolve op, long result) {
    return Stream.of(op.input(), op.filter(), op.output())
        .mapToLong(buffer -> buffer.equals(op.result()) ? result : buffer.address())
        .toArray();
  }

  private Plan choose(Problem problem, Convolve op, CudaStream stream) {
    if (library == null) {
      Library.CUDNN.require();
      library = new Cudnn();
    }
    ConvolutionEngines engines = new ConvolutionEngines(library, problem);
    List<String> key =
        List.of(
            card.toString(), Library.CUDNN.version(), problem.toString(), "of " + engines.count());
    // Times mean nothing while other ranks take turns on the card.
    boolean times = op.flops() >= LEAST_FLOPS && !card.shared();
    List<Integer> order = new ArrayList<>(IntStream.range(0, engines.count()).boxed().toList());
    Autotuner.remembered(cache, key, () -> times ? fastest(engines, op, stream) : Optional.empty())
        .ifPresent(order::addFirst);
    RunFailedException refusal = new RunFailedException("its heuristics offer none");
    for (long limit : List.of(MODEST_WORKSPACE_BYTES, Long.MAX_VALUE)) {
      for (int index : order) {
        try {
          Plan plan = engines.build(index);
          if (plan.workspaceBytes() <= limit) {
            long workspace = stream.workspace(plan.workspaceBytes());
            CudaGraph.rehearse(
                stream, plan.bind(addresses(op, op.result().address()), workspace, stream));
            return plan;
          }
        } catch (RunFailedException e) {
          refusal = e;
        }
      }
    }
    throw new RunFailedException(
        "cuDNN has no engine for " + problem + ": " + refusal.getMessage(), refusal);
  }

  /** Empty where there is no room for a temporary result and workspace. */
  private static Optional<Integer> fastest(
      ConvolutionEngines engines, Convolve op, CudaStream stream) {
    stream.device().synchronize();
    OptionalLong memory = CudaMemory.tryMalloc(MODEST_WORKSPACE_BYTES + op.result().bytes());
    if (memory.isEmpty()) {
      LOG.info("No memory is left to tune {}, so it takes cuDNN's first choice", op.shape());
      return Optional.empty();
    }
    long[] addresses = addresses(op, memory.getAsLong() + MODEST_WORKSPACE_BYTES);
    try (Autotuner autotuner = new Autotuner(stream, op.flops())) {
      int entered = 0;
      for (int index = 0; index < engines.count() && entered < MOST_TIMED; index++) {
        try {
          Plan plan = engines.build(index);
          if (plan.workspaceBytes() <= MODEST_WORKSPACE_BYTES) {
            autotuner.enter(index, plan.bind(addresses, memory.getAsLong(), stream));
            entered++;
          }
        } catch (RunFailedException e) {
          LOG.debug("Engine {} refuses {}: {}", index, op.shape(), e.getMessage());
        }
      }
      Optional<Integer> winner = autotuner.winner();
      LOG.debug("{} of {}: {}", op.name(), op.shape(), autotuner);
      return winner;
    } finally {
      CudaMemory.free(memory.getAsLong());
    }
  }

  @Override
  public void close() {
    if (library != null) {
      library.close();
    }
  }
}
