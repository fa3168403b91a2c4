package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.lower.LoweredNetwork;
import io.zero4j.nd4j.program.LoweredInference;
import io.zero4j.nd4j.program.LoweredTraining;
import io.zero4j.nd4j.program.Passes;
import io.zero4j.nd4j.shard.KernelChoice;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.StepCounter;
import io.zero4j.nd4j.shard.UserWarnings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.StepResult;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.optimize.api.BaseTrainingListener;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.factory.Nd4j;

/** A network or graph on zero4j's kernels. */
final class LoweredModel {
  /** The engine has waited for all steps but these. */
  private static final int STEPS_IN_FLIGHT = 2;

  /** Whether a class of listener has code for the events inside a pass. */
  private static final ClassValue<Boolean> INSIDE_PASSES =
      new ClassValue<>() {
        @Override
        protected Boolean computeValue(Class<?> type) {
          return Arrays.stream(type.getMethods())
              .anyMatch(
                  method ->
                      method.getName().matches("on(ForwardPass|BackwardPass|GradientCalculation)")
                          && method.getDeclaringClass() != BaseTrainingListener.class);
        }
      };

  private final Thread owner = Thread.currentThread();
  private final Dl4jModel<?> host;
  private final Shards shards;
  private final StepCounter steps;
  private final Passes passes;
  private final LoweredTraining training;
  private final LoweredInference inference;
  private final Deque<StepResult> unread = new ArrayDeque<>();
  private boolean declines;
  private boolean warned;
  private boolean hadRows;

  /** The last segment of this rank's sequences, while other ranks' may go on. */
  private @Nullable RankBatch ended;

  /** All ranks call this together. */
  LoweredModel(Dl4jModel<?> host, Shards shards, StepCounter steps) {
    this.host = host;
    this.shards = shards;
    this.steps = steps;
    Map<String, Map<String, Parameter>> parameters = new HashMap<>();
    for (ParameterizedLayer part : host.parts()) {
      Map<String, Parameter> byKey = new LinkedHashMap<>();
      part.tensors().forEach((key, tensor) -> byKey.put(key, shards.parameter(tensor)));
      parameters.put(part.name(), byKey);
    }
    LoweredNetwork network =
        new LoweredNetwork(
            host.topology(),
            parameters,
            () -> BaseOptimizer.getIterationCount(host.model()),
            () -> BaseOptimizer.getEpochCount(host.model()));
    passes =
        new Passes(
            network,
            shards,
            host.parts().stream().anyMatch(ParameterizedLayer::usesBatchStatistics));
    inference = new LoweredInference(passes, shards);
    training = new LoweredTraining(passes, shards, steps, host.model().conf().getSeed());
  }

  /**
   * Settles whether {@link #fit} takes the batch.
   *
   * @param validation throws DL4J's own complaint, and is run if the lowering has one
   * @throws BadInputException if neither it nor ND4J's kernels may
   */
  void check(RankBatch batch, Runnable validation) {
    declines = false;
    if (listensInsidePasses() && shards.kernels() == KernelChoice.EITHER) {
      validation.run();
      declines = true;
      return;
    }
    try {
      segmentsOf(batch).forEach(segment -> training.check(segment.asDataSet()));
    } catch (BadInputException | IllegalArgumentException misfit) {
      validation.run();
      if (shards.kernels() == KernelChoice.ZERO4J) {
        throw new BadInputException(
            "no rank has fitted this batch, because that of rank %d (%d rows: %s) cannot be lowered: %s"
                .formatted(
                    shards.rank().index(), batch.rows(), batch.shapes(), misfit.getMessage()),
            misfit);
      }
      declines = true;
    }
  }

  /**
   * Whether a listener waits for what only ND4J's passes tell. Where those cannot run, it warns
   * once.
   */
  private boolean listensInsidePasses() {
    List<String> waiting =
        host.listeners().stream()
            .map(Object::getClass)
            .filter(INSIDE_PASSES::get)
            .map(Class::getName)
            .toList();
    if (!waiting.isEmpty() && shards.kernels() == KernelChoice.ZERO4J && !warned) {
      warned = true;
      UserWarnings.warn(
          "On zero4j's kernels, onForwardPass, onBackwardPass and onGradientCalculation are never called, so these listeners miss them: "
              + waiting);
    }
    return !waiting.isEmpty();
  }

  /** Fits the batch that was checked last, unless the ranks leave it to ND4J's kernels. */
  boolean fit(RankBatch batch) {
    if (declines) {
      steps.announceProgram();
      training.decline();
      return false;
    }
    passes.clearStates();
    ended = null;
    for (RankBatch segment : segmentsOf(batch)) {
      if (ended != null) {
        training.keepRows();
      }
      steps.announceProgram();
      host.show(segment);
      hadRows = true;
      if (!training.offer(segment.asDataSet())) {
        hadRows = false;
        return false;
      }
      ended = host.truncatesTime() ? segment : null;
    }
    return true;
  }

  private List<RankBatch> segmentsOf(RankBatch batch) {
    return host.truncatesTime() ? TimeSegments.of(batch, host.model()) : List.of(batch);
  }

  /** Hears that no rank has more segments of this batch. */
  void endSegments() {
    ended = null;
  }

  LoweredInference inference() {
    return inference;
  }

  /** The same for a rank without rows. */
  boolean fitNothing() {
    return training.offer(ended == null ? null : TimeSegments.maskedOut(ended).asDataSet());
  }

  boolean holdsBatches() {
    return training.holdsBatches();
  }

  /** Ends a step that is short. */
  void endData() {
    if (training.holdsBatches()) {
      training.endStep();
    }
    settle();
  }

  void issued(StepResult result) {
    if (!hadRows) {
      try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        host.show(RankBatch.EMPTY);
      }
    }
    hadRows = false;
    unread.add(result);
    readAllBut(STEPS_IN_FLIGHT);
  }

  /** Waits for the last step, and gives the model its score. Another thread sees an earlier one. */
  void settle() {
    if (Thread.currentThread().equals(owner)) {
      readAllBut(0);
    }
  }

  private void readAllBut(int latest) {
    while (unread.size() > latest) {
      StepResult result = unread.remove();
      host.setScore(result.loss());
      if (result.skipped() && shards.rank().index() == 0) {
        UserWarnings.warn(
            "Step " + result.step() + " is skipped, because its gradients are not finite");
      }
    }
  }
}
