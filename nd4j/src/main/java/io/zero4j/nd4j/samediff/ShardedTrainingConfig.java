package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.update.UpdateSpec;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;
import org.deeplearning4j.nn.conf.GradientNormalization;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.evaluation.IEvaluation;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.regularization.Regularization;
import org.nd4j.linalg.schedule.ISchedule;

/**
 * The training config of a sharded graph. While it trains, SameDiff finds no updater and no
 * regularization in it, so its listeners see plain gradients; the user's are kept for the engine.
 */
final class ShardedTrainingConfig extends TrainingConfig {
  private final Runnable beforeFit;
  private final BooleanSupplier inPass;
  private IUpdater ownUpdater;
  private List<Regularization> ownRegularization;

  /** SameDiff counts batches, and with accumulation not each is an update. */
  private int updates;

  private Collection<String> demanded = List.of();

  ShardedTrainingConfig(TrainingConfig original, Runnable beforeFit, BooleanSupplier inPass) {
    this.inPass = inPass;
    this.beforeFit = beforeFit;
    ownUpdater = original.getUpdater().clone();
    ownRegularization =
        new ArrayList<>(Objects.requireNonNullElse(original.getRegularization(), List.of()));
    copy(original, this);
    super.setUpdater(new PassThrough());
  }

  private static void copy(TrainingConfig from, TrainingConfig to) {
    to.setMinimize(from.isMinimize());
    to.setDataSetFeatureMapping(from.getDataSetFeatureMapping());
    to.setDataSetLabelMapping(from.getDataSetLabelMapping());
    to.setDataSetFeatureMaskMapping(from.getDataSetFeatureMaskMapping());
    to.setDataSetLabelMaskMapping(from.getDataSetLabelMaskMapping());
    to.setLossVariables(from.getLossVariables());
    to.setIterationCount(from.getIterationCount());
    to.setEpochCount(from.getEpochCount());
    to.setInitialLossDataType(from.getInitialLossDataType());
    to.setTrainEvaluations(from.getTrainEvaluations());
    to.setTrainEvaluationLabels(from.getTrainEvaluationLabels());
    to.setValidationEvaluations(from.getValidationEvaluations());
    to.setValidationEvaluationLabels(from.getValidationEvaluationLabels());
  }

  UpdateSpec updateSpec() {
    return new UpdateSpec(
        ownUpdater, List.copyOf(ownRegularization), GradientNormalization.None, 0, !isMinimize());
  }

  /** What the user would have now, which a saved or copied graph gets. */
  @Override
  public String toJson() {
    TrainingConfig plain = new TrainingConfig();
    copy(this, plain);
    plain.setUpdater(ownUpdater.clone());
    plain.setRegularization(new ArrayList<>(ownRegularization));
    plain.setIterationCount(updates);
    plain.setTrainEvaluations(super.getTrainEvaluations());
    return plain.toJson();
  }

  @Override
  public void setUpdater(IUpdater updater) {
    ownUpdater = updater;
  }

  @Override
  public void setRegularization(List<Regularization> regularization) {
    ownRegularization = new ArrayList<>(regularization);
  }

  @Override
  public List<Regularization> getRegularization() {
    return inPass.getAsBoolean() ? List.of() : ownRegularization;
  }

  @Override
  public void setIterationCount(int count) {
    super.setIterationCount(count);
    updates = count;
  }

  int updates() {
    return updates;
  }

  /** Counts an update, after which SameDiff may count the batch that it is in. */
  void countUpdate(boolean inBatch) {
    updates++;
    super.setIterationCount(inBatch ? updates - 1 : updates);
  }

  /**
   * The first thing that {@code fit} asks for, and so the last moment before it reads its
   * listeners.
   */
  @Override
  public Map<String, List<IEvaluation>> getTrainEvaluations() {
    beforeFit.run();
    return demanded.isEmpty()
        ? super.getTrainEvaluations()
        : demanded.stream().collect(Collectors.toMap(name -> name, _ -> List.of()));
  }

  /** Has an iteration compute these variables, as it does those that it evaluates. */
  void demand(Collection<String> variables) {
    demanded = variables;
  }

  /** Changes no gradient, and passes on whatever concerns the learning rate. */
  private final class PassThrough extends NoOp {
    private static final long serialVersionUID = 1;

    @Override
    public boolean hasLearningRate() {
      return ownUpdater.hasLearningRate();
    }

    @Override
    public double getLearningRate(int iteration, int epoch) {
      return ownUpdater.getLearningRate(iteration, epoch);
    }

    @Override
    public void setLrAndSchedule(double rate, ISchedule schedule) {
      ownUpdater.setLrAndSchedule(rate, schedule);
    }
  }
}
