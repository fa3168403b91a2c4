package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.program.LoweredInference;
import io.zero4j.nd4j.program.LoweredTraining;
import io.zero4j.nd4j.program.Passes;
import io.zero4j.nd4j.samediff.lower.LoweredSameDiff;
import io.zero4j.nd4j.shard.Shards;
import io.zero4j.nd4j.shard.StepCounter;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.shard.UserWarnings;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.runtime.memory.Placement;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.StepResult;
import io.zero4j.sharding.schedule.Lane;
import io.zero4j.sharding.schedule.Lanes;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.OptionalDouble;
import java.util.function.IntFunction;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;
import org.nd4j.autodiff.listeners.Listener;
import org.nd4j.autodiff.listeners.ListenerVariables;
import org.nd4j.autodiff.listeners.Operation;
import org.nd4j.autodiff.listeners.records.LossCurve;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/** Trains a graph on zero4j's kernels. */
final class LoweredFit {
  private final SameDiff graph;
  private final Shards shards;
  private final StepCounter steps;
  private final LossReduction reduction;
  private final List<String> names;
  private final Buffer sums;
  private final Buffer sumsOnHost;
  private final LoweredSameDiff model;
  private final LoweredTraining training;
  private final LoweredSession session;

  /** The latest step's, or NaN while a step waits for more batches. */
  private final double[] losses;

  /** Each loss summed over the epoch's steps, and then their number. */
  private final double[] ofEpoch;

  /** What a rank without rows runs, at no weight: a batch of zeros could give NaN. */
  private @Nullable Map<String, INDArray> filler;

  private double countOfStep;

  /** All ranks call this together. */
  LoweredFit(SameDiff graph, Shards shards, StepCounter steps, LossReduction reduction) {
    this.graph = graph;
    this.shards = shards;
    this.steps = steps;
    this.reduction = reduction;
    names = List.copyOf(graph.getLossVariables());
    losses = new double[names.size()];
    ofEpoch = new double[names.size() + 1];
    MemoryArena arena = new MemoryArena();
    sums = arena.reserve(Category.BUFFERS, DataType.FP32, names.size());
    sumsOnHost = arena.reserve(Placement.STAGING, Category.BUFFERS, DataType.FP32, names.size());
    shards.closeAfterEngine(arena::close);
    arena.commit(shards.rank().location().device());
    model =
        new LoweredSameDiff(
            graph,
            shards.units().stream().map(unit -> unit.parameters().getFirst()).toList(),
            sums,
            reduction.averagesGradients());
    Passes passes = new Passes(model, shards, false);
    training = new LoweredTraining(passes, shards, steps, 0);
    session = new LoweredSession(graph, model, new LoweredInference(passes, shards));
  }

  /** What needs the activations of a training pass, which stay on the device. */
  static List<String> obstacles(SameDiff graph) {
    List<String> lines = new ArrayList<>();
    Map<String, ?> evaluations = graph.getTrainingConfig().getTrainEvaluations();
    if (evaluations != null && !evaluations.isEmpty()) {
      lines.add("the training config's trainEvaluation");
    }
    for (Listener listener : graph.getListeners()) {
      ListenerVariables wanted = listener.requiredVariables(graph);
      if (UpdateListeners.asksForUpdates(listener)
          || (wanted != null && !wanted.trainingVariables().isEmpty())) {
        lines.add("the activations or updates that " + listener.getClass().getName() + " asks for");
      }
    }
    return lines;
  }

  /** Hears that SameDiff begins to run the graph, or its gradient function. */
  @SuppressWarnings("ReferenceEquality")
  void start(SameDiff running, Operation operation) {
    // SameDiff drops its sessions when the graph is edited.
    graph.getSessions().put(Thread.currentThread().threadId(), session);
    List<String> unmet = operation == Operation.TRAINING ? obstacles(graph) : List.of();
    // Only calculateGradients gives the gradient function listeners.
    if (running != graph && !running.getListeners().isEmpty()) {
      running.getListeners().clear();
      unmet = List.of("calculateGradients");
    }
    if (!unmet.isEmpty()) {
      throw Supported.refusal(
          String.join(" and ", unmet) + " on zero4j's kernels",
          "use the result of consolidate(), or set runtime.kernels to nd4j");
    }
  }

  /**
   * Takes a micro-batch, and with the last of a step runs that.
   *
   * @throws BadInputException on all ranks, with nothing changed, if one cannot be lowered
   */
  void fit(MultiDataSet batch, double count) {
    Map<String, INDArray> arrays = placeholders(batch);
    MultiDataSet[] weighed = new MultiDataSet[1];
    steps.admit(
        () -> {
          weighed[0] = weighed(arrays, count);
          training.check(weighed[0]);
        });
    if (filler == null && shards.splitsBatches()) {
      try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
        filler = new LinkedHashMap<>(arrays);
        filler.replaceAll((_, array) -> array.dup());
      }
    }
    Arrays.fill(losses, Double.NaN);
    countOfStep += count;
    steps.announceProgram();
    training.offer(weighed[0]);
  }

  /** Takes part in a micro-batch without rows. */
  boolean fitNothing() {
    return training.offer(filler == null ? null : weighed(filler, 0));
  }

  /** The engine always divides, so a sum's gradient is first multiplied by the step's batches. */
  private MultiDataSet weighed(Map<String, INDArray> arrays, double count) {
    float ofLoss = count == 0 ? 0 : reduction.averagesLosses() ? (float) count : 1;
    float ofGradient =
        reduction.averagesGradients()
            ? (float) count
            : Math.min(ofLoss, 1) * shards.rank().count() * shards.microBatches();
    return model.batch(arrays, names, ofGradient, ofLoss);
  }

  private Map<String, INDArray> placeholders(MultiDataSet batch) {
    TrainingConfig config = graph.getTrainingConfig();
    Map<String, INDArray> arrays = new LinkedHashMap<>();
    map(config.getDataSetFeatureMapping(), batch::getFeatures, arrays);
    map(config.getDataSetLabelMapping(), batch::getLabels, arrays);
    map(config.getDataSetFeatureMaskMapping(), batch::getFeaturesMaskArray, arrays);
    map(config.getDataSetLabelMaskMapping(), batch::getLabelsMaskArray, arrays);
    return arrays;
  }

  private static void map(
      @Nullable List<String> names,
      IntFunction<@Nullable INDArray> arrays,
      Map<String, INDArray> into) {
    for (int i = 0; names != null && i < names.size(); i++) {
      String name = names.get(i);
      INDArray array = name == null ? null : arrays.apply(i);
      if (name != null && array != null) {
        into.put(name, array);
      }
    }
  }

  /** Waits for a step's losses. All ranks call this together. */
  void issued(StepResult result) {
    Lanes lanes = shards.engine().lanes();
    lanes.issue(Lane.COMPUTE, new Copy(sums, sumsOnHost));
    lanes.issue(Lane.COMPUTE, new Clear(sums));
    lanes.awaitOnHost(sumsOnHost);
    float[] read = new float[losses.length];
    sumsOnHost.read(0, read, 0, read.length);
    double[] mine = new double[losses.length + 1];
    Arrays.setAll(mine, i -> i < read.length ? read[i] : countOfStep);
    countOfStep = 0;
    double[] totals = sumOverRanks(mine);
    double count = totals[losses.length];
    Arrays.setAll(losses, i -> totals[i] / (reduction.averagesLosses() ? count : 1));
    Arrays.setAll(ofEpoch, i -> ofEpoch[i] + (i < losses.length ? losses[i] : 1));
    if (result.skipped() && count > 0 && shards.rank().index() == 0) {
      UserWarnings.warn(
          "Step " + result.step() + " is skipped, because its gradients are not finite");
    }
  }

  private double[] sumOverRanks(double[] mine) {
    double[] totals = new double[mine.length];
    for (String line :
        shards
            .rank()
            .location()
            .share(
                Arrays.stream(mine).mapToObj(Double::toString).collect(Collectors.joining(" ")))) {
      String[] numbers = line.split(" ", -1);
      Arrays.setAll(totals, i -> totals[i] + Double.parseDouble(numbers[i]));
    }
    return totals;
  }

  OptionalDouble loss(String name) {
    return names.contains(name)
        ? OptionalDouble.of(losses[names.indexOf(name)])
        : OptionalDouble.empty();
  }

  boolean holdsBatches() {
    return training.holdsBatches();
  }

  /**
   * Ends a step that is short, and gives the curve the mean of the steps if batches had no loss.
   */
  void endEpoch(@Nullable LossCurve curve) {
    while (training.holdsBatches()) {
      fitNothing();
    }
    for (int i = 0; curve != null && shards.accumulation() > 1 && i < losses.length; i++) {
      INDArray rows = curve.getLossValues();
      rows.putScalar(rows.size(0) - 1, i, ofEpoch[i] / ofEpoch[losses.length]);
    }
    Arrays.fill(ofEpoch, 0);
  }
}
