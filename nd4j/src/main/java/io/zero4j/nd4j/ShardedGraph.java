package io.zero4j.nd4j;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.dl4j.Dl4jGraph;
import io.zero4j.nd4j.dl4j.ModelSource;
import io.zero4j.nd4j.dl4j.Predictions;
import io.zero4j.nd4j.dl4j.RankBatch;
import io.zero4j.nd4j.dl4j.ShardedModel;
import io.zero4j.runtime.BadInputException;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.nn.api.FwdPassType;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.updater.graph.ComputationGraphUpdater;
import org.jspecify.annotations.Nullable;
import org.nd4j.evaluation.IEvaluation;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.schedule.ISchedule;

/**
 * A {@link ComputationGraph} whose training state is sharded over ranks. All that is said of {@link
 * ShardedNetwork} holds for it.
 */
public final class ShardedGraph extends AbstractShardedGraph implements AutoCloseable {
  private static final long serialVersionUID = 1;

  private final transient ShardedModel<ComputationGraph> sharded;

  private ShardedGraph(
      ModelSource<ComputationGraphConfiguration> source, ZeroConfig config, Rank rank) {
    super(source.configuration());
    Dl4jGraph host = new Dl4jGraph(this, this::backpropagate, () -> layers);
    sharded = new ShardedModel<>(host, source, this::fitAsPlain, standIns, config, rank);
    solver = sharded.fitLoop().solver();
    sharded.wire(host::wire);
  }

  /**
   * Makes a graph with the weights that a plain one would get from rank 0's seed. All ranks call
   * this together.
   *
   * @param conf is copied, so ranks may share it
   * @throws BadInputException if something in it is not supported, or the ranks' graphs differ
   */
  public static ShardedGraph of(ComputationGraphConfiguration conf, ZeroConfig config, Rank rank) {
    return new ShardedGraph(ModelSource.of(conf), config, rank);
  }

  /**
   * Copies a graph: rank 0's weights and updater state, and this rank's listeners. The original is
   * not changed or kept. All ranks call this together.
   */
  public static ShardedGraph of(ComputationGraph graph, ZeroConfig config, Rank rank) {
    ShardedGraph copy = new ShardedGraph(ModelSource.of(graph), config, rank);
    copy.setListeners(List.copyOf(graph.getListeners()));
    return copy;
  }

  /**
   * A plain graph with the present weights and a fresh updater. At stage 3 all ranks call this
   * together.
   */
  public ComputationGraph consolidate() {
    return consolidate(false);
  }

  /**
   * As {@link #consolidate()}, with the updater's state if asked for; for that all ranks call this
   * together.
   *
   * @throws BadInputException if that is the state of the config's optimizer
   */
  public ComputationGraph consolidate(boolean withUpdaterState) {
    return sharded.export().consolidate(withUpdaterState);
  }

  /**
   * Has rank 0 write a file that stock DL4J loads. An earlier file stays until the new one is
   * whole. All ranks call this together.
   */
  @Override
  public void save(File file, boolean saveUpdater) throws IOException {
    sharded.export().save(file, saveUpdater);
  }

  /**
   * Saves weights, updater state, counters and random state as a sharded checkpoint, which any
   * number of ranks can load at any stage. The files are written in the background. All ranks call
   * this together, between steps.
   *
   * @param folder new or empty, on a file system that all ranks share
   */
  public void saveCheckpoint(Path folder) {
    saveCheckpoint(folder, Map.of());
  }

  /**
   * As {@link #saveCheckpoint(Path)}, with the caller's own state, such as its place in the data.
   *
   * @param own rank 0's is kept; no key may start with {@code nd4j.}
   */
  public void saveCheckpoint(Path folder, Map<String, String> own) {
    sharded.fitLoop().steps().save(folder, own);
  }

  /**
   * Goes on from a checkpoint of the same model. All ranks call this together, between steps.
   *
   * @return the caller's own state, as it was saved
   * @throws BadInputException with nothing changed, if it is damaged, or of another model or
   *     updater
   */
  public Map<String, String> loadCheckpoint(Path folder) {
    return sharded.fitLoop().steps().load(folder);
  }

  /**
   * Fits this rank's rows. A rank that has none passes null or empty inputs.
   *
   * @throws BadInputException on all ranks, with nothing changed, if one's batch does not suit the
   *     graph
   */
  @Override
  public void fit(
      INDArray @Nullable [] inputs,
      INDArray @Nullable [] labels,
      INDArray @Nullable [] inputMasks,
      INDArray @Nullable [] labelMasks) {
    requireSameLayers();
    sharded.fitLoop().fitBatch(new RankBatch(inputs, labels, inputMasks, labelMasks));
  }

  private void fitAsPlain(RankBatch batch) {
    super.fit(batch.features(), batch.labels(), batch.featuresMasks(), batch.labelsMasks());
  }

  /** Fits an epoch, which ends when no rank has batches left. */
  @Override
  public synchronized void fit(DataSetIterator batches) {
    sharded.fitLoop().fitEpoch(batches, this::fit);
    incrementEpochCount();
  }

  /** Fits an epoch, which ends when no rank has batches left. */
  @Override
  public synchronized void fit(MultiDataSetIterator batches) {
    sharded.fitLoop().fitEpoch(batches, this::fit);
    incrementEpochCount();
  }

  /** Evaluates this rank's rows. At stage 3 all ranks call this, with any number of batches. */
  @Override
  @SuppressWarnings({"unchecked", "rawtypes"})
  public <T extends IEvaluation> T[] doEvaluation(MultiDataSetIterator batches, T... evaluations) {
    return sharded.fitLoop().evaluate(() -> super.doEvaluation(batches, evaluations));
  }

  @Override
  @SuppressWarnings("rawtypes")
  public <T extends IEvaluation> Map<Integer, T[]> evaluate(
      MultiDataSetIterator batches, Map<Integer, T[]> evaluations) {
    return sharded.fitLoop().evaluate(() -> super.evaluate(batches, evaluations));
  }

  @Override
  public INDArray[] output(MultiDataSetIterator batches) {
    return sharded.fitLoop().evaluate(() -> super.output(batches));
  }

  @Override
  public INDArray[] output(
      boolean train, INDArray[] inputs, INDArray[] masks, INDArray[] labelMasks) {
    ShardedModel.requireRows(inputs == null || inputs.length == 0 ? null : inputs[0]);
    return super.output(train, inputs, masks, labelMasks);
  }

  @Override
  public double score(MultiDataSet batch, boolean training) {
    RankBatch arrays =
        new RankBatch(
            batch.getFeatures(),
            batch.getLabels(),
            batch.getFeaturesMaskArrays(),
            batch.getLabelsMaskArrays());
    return sharded
        .fitLoop()
        .predictions()
        .score(training, arrays, () -> super.score(batch, training));
  }

  @Override
  protected INDArray[] outputOfLayersDetached(
      boolean train,
      FwdPassType type,
      int[] vertices,
      INDArray[] features,
      INDArray[] masks,
      INDArray[] labelMasks,
      boolean clearsInputs,
      boolean detachesInputs,
      MemoryWorkspace workspace) {
    boolean plain = !train && clearsInputs && Arrays.equals(vertices, getOutputLayerIndices());
    return sharded
        .fitLoop()
        .predictions()
        .outputs(
            new Predictions.Call(type, plain),
            new RankBatch(features, null, masks, labelMasks),
            () ->
                super.outputOfLayersDetached(
                    train,
                    type,
                    vertices,
                    features,
                    masks,
                    labelMasks,
                    clearsInputs,
                    detachesInputs,
                    workspace));
  }

  @Override
  public INDArray scoreExamples(MultiDataSet batch, boolean withPenalty) {
    ShardedModel.requireRows(batch.getFeatures() == null ? null : batch.getFeatures(0));
    standIns.install();
    return super.scoreExamples(batch, withPenalty);
  }

  /**
   * A copy of all weights. An edit that all ranks make to it before the next update is written
   * back.
   */
  @Override
  public INDArray params() {
    return sharded.export().params();
  }

  /** Sets all weights to rank 0's, and leaves the updater's state. All ranks call this together. */
  @Override
  public void setParams(INDArray params) {
    sharded.setParams(params);
  }

  /**
   * A copy of the updater with its present state, as {@code ModelSerializer} needs it. Changes to
   * it do not reach this model. Under the config's optimizer it has no state, and the log says so.
   */
  @Override
  public ComputationGraphUpdater getUpdater() {
    return (ComputationGraphUpdater) sharded.export().updater();
  }

  /** A copy of the updater's state. */
  @Override
  public INDArray updaterState() {
    return consolidate(true).updaterState();
  }

  @Override
  public void setLearningRate(double rate) {
    sharded.setLearningRate(rate, layers);
  }

  @Override
  public void setLearningRate(ISchedule schedule) {
    sharded.setLearningRate(schedule, layers);
  }

  @Override
  public void setLearningRate(String layer, double rate) {
    sharded.setLearningRate(rate, getLayer(layer));
  }

  @Override
  public void setLearningRate(String layer, ISchedule schedule) {
    sharded.setLearningRate(schedule, getLayer(layer));
  }

  @Override
  public String summary(InputType @Nullable ... inputs) {
    return sharded.export().describe(plain -> plain.summary(inputs));
  }

  /** What it trains with: {@code "zero4j"} or {@code "nd4j"}, as in {@code runtime.kernels}. */
  public String kernels() {
    return sharded.kernels();
  }

  /** That of the last step, for which it waits. */
  @Override
  public double score() {
    sharded.fitLoop().settleScore();
    return super.score();
  }

  /** A plain copy, as early stopping keeps in memory. */
  @Override
  public ComputationGraph clone() {
    return sharded.export().copy();
  }

  private Object writeReplace() {
    throw ShardedModel.refusal("Java serialization");
  }

  /** Equal to itself alone, since comparing weights would need all ranks. */
  @Override
  public boolean equals(@Nullable Object other) {
    return this == other;
  }

  @Override
  public int hashCode() {
    return System.identityHashCode(this);
  }

  /**
   * Frees the shards and this thread's ND4J workspaces, once all ranks have come to close. The
   * model can then still be saved and consolidated. Closing again does nothing.
   */
  @Override
  public void close() {
    sharded.close();
  }
}
