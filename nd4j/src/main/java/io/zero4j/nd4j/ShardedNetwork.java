package io.zero4j.nd4j;

import io.zero4j.engine.Rank;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.nd4j.dl4j.Dl4jNetwork;
import io.zero4j.nd4j.dl4j.ModelSource;
import io.zero4j.nd4j.dl4j.Predictions;
import io.zero4j.nd4j.dl4j.RankBatch;
import io.zero4j.nd4j.dl4j.ShardedModel;
import io.zero4j.runtime.BadInputException;
import java.io.File;
import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.nn.api.FwdPassType;
import org.deeplearning4j.nn.api.Updater;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.jspecify.annotations.Nullable;
import org.nd4j.evaluation.IEvaluation;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.dataset.api.iterator.DataSetIterator;
import org.nd4j.linalg.dataset.api.iterator.MultiDataSetIterator;
import org.nd4j.linalg.schedule.ISchedule;

/**
 * A {@link MultiLayerNetwork} whose training state is sharded over ranks. Each rank fits its own
 * rows, and a step is that of a plain network on all of them.
 *
 * {@snippet :
 * Zero.spawn(4, rank -> {
 *   try (ShardedNetwork net = ShardedNetwork.of(conf, config, rank)) {
 *     net.fit(Batches.split(batches(), rank));
 *     MultiLayerNetwork whole = net.consolidate();
 *   }
 * });
 * }
 *
 * <p>All ranks call together whatever trains or sets weights, and at stage 3 also whatever uses or
 * reads them; but a listener may read or save them on one rank alone. {@code params}, {@code
 * getParam} and {@code paramTable} return copies; an edit made to one before the next update is
 * written back. Calls that need whole gradients throw {@link BadInputException}. {@code
 * docs/wrappers.md} has the details.
 */
public final class ShardedNetwork extends AbstractShardedNetwork implements AutoCloseable {
  private static final long serialVersionUID = 1;

  private final transient ShardedModel<MultiLayerNetwork> sharded;
  private final transient Predictions predictions;

  private ShardedNetwork(
      ModelSource<MultiLayerConfiguration> source, ZeroConfig config, Rank rank) {
    super(source.configuration());
    Dl4jNetwork host = new Dl4jNetwork(this, this::backpropagate, this::show);
    sharded = new ShardedModel<>(host, source, this::fitAsPlain, standIns, config, rank);
    predictions = sharded.fitLoop().predictions();
    solver = sharded.fitLoop().solver();
    sharded.wire(
        () -> {
          layers = host.makeLayers(layerMap);
          init();
          initCalled = true;
        });
  }

  private void show(DataSet batch) {
    input = batch.getFeatures();
    labels = batch.getLabels();
  }

  /**
   * Makes a network with the weights that a plain one would get from rank 0's seed. No rank holds
   * more than one whole layer meanwhile. All ranks call this together.
   *
   * @param conf is copied, so ranks may share it
   * @throws BadInputException if something in it is not supported, or the ranks' networks differ
   */
  public static ShardedNetwork of(MultiLayerConfiguration conf, ZeroConfig config, Rank rank) {
    return new ShardedNetwork(ModelSource.of(conf), config, rank);
  }

  /**
   * Copies a network: rank 0's weights and updater state, and this rank's listeners. The original
   * is not changed or kept. All ranks call this together.
   */
  public static ShardedNetwork of(MultiLayerNetwork network, ZeroConfig config, Rank rank) {
    ShardedNetwork copy = new ShardedNetwork(ModelSource.of(network), config, rank);
    copy.setListeners(List.copyOf(network.getListeners()));
    return copy;
  }

  /**
   * A plain network with the present weights and a fresh updater. At stage 3 all ranks call this
   * together.
   */
  public MultiLayerNetwork consolidate() {
    return consolidate(false);
  }

  /**
   * As {@link #consolidate()}, with the updater's state if asked for; for that all ranks call this
   * together.
   *
   * @throws BadInputException if that is the state of the config's optimizer
   */
  public MultiLayerNetwork consolidate(boolean withUpdaterState) {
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
   * Fits this rank's rows. A rank that has none passes null or empty features.
   *
   * @throws BadInputException on all ranks, with nothing changed, if one's batch does not suit the
   *     network
   */
  @Override
  public synchronized void fit(
      @Nullable INDArray features,
      @Nullable INDArray labels,
      @Nullable INDArray featuresMask,
      @Nullable INDArray labelsMask) {
    sharded.fitLoop().fitBatch(RankBatch.of(features, labels, featuresMask, labelsMask));
  }

  private void fitAsPlain(RankBatch batch) {
    DataSet one = batch.asSingle();
    super.fit(
        one.getFeatures(), one.getLabels(), one.getFeaturesMaskArray(), one.getLabelsMaskArray());
  }

  /** Fits a batch with one array of features and one of labels, or an empty one. */
  @Override
  public void fit(MultiDataSet batch) {
    sharded.fitLoop().fitBatch(RankBatch.ofNetwork(batch));
  }

  /** Fits an epoch, which ends when no rank has batches left. */
  @Override
  public void fit(DataSetIterator batches) {
    sharded.fitLoop().fitEpoch(batches, this::fit);
    incrementEpochCount();
  }

  /** Fits an epoch, which ends when no rank has batches left. */
  @Override
  public void fit(MultiDataSetIterator batches) {
    sharded.fitLoop().fitEpoch(batches, this::fit);
    incrementEpochCount();
  }

  /** Evaluates this rank's rows. At stage 3 all ranks call this, with any number of batches. */
  @Override
  @SuppressWarnings({"unchecked", "rawtypes"})
  public <T extends IEvaluation> T[] doEvaluation(DataSetIterator batches, T... evaluations) {
    return sharded.fitLoop().evaluate(() -> super.doEvaluation(batches, evaluations));
  }

  @Override
  public INDArray output(DataSetIterator batches, boolean train) {
    return sharded.fitLoop().evaluate(() -> super.output(batches, train));
  }

  @Override
  public double score(DataSet batch, boolean training) {
    return predictions.score(training, RankBatch.of(batch), () -> super.score(batch, training));
  }

  @Override
  protected INDArray outputOfLayerDetached(
      boolean train,
      FwdPassType type,
      int layer,
      INDArray features,
      INDArray mask,
      INDArray labelsMask,
      MemoryWorkspace room) {
    return predictions.output(
        new Predictions.Call(type, !train && Dl4jNetwork.endsPlainly(layers, layer)),
        RankBatch.of(features, null, mask, labelsMask),
        () -> super.outputOfLayerDetached(train, type, layer, features, mask, labelsMask, room));
  }

  @Override
  public INDArray scoreExamples(DataSet batch, boolean withPenalty) {
    ShardedModel.requireRows(batch.getFeatures());
    return super.scoreExamples(batch, withPenalty);
  }

  @Override
  public INDArray scoreExamples(DataSetIterator batches, boolean withPenalty) {
    return sharded.fitLoop().evaluate(() -> super.scoreExamples(batches, withPenalty));
  }

  /** A copy of all weights. An edit that all ranks make to it before the next update is kept. */
  @Override
  public INDArray params() {
    return sharded.export().params();
  }

  /** Sets all weights to rank 0's, and leaves the updater's state. All ranks call this together. */
  @Override
  public void setParams(INDArray params) {
    sharded.setParams(params);
  }

  @Override
  public long numParams() {
    return sharded.elements();
  }

  /**
   * A copy of the updater with its present state, as {@code ModelSerializer} needs it. Changes to
   * it do not reach this model. Under the config's optimizer it has no state, and the log says so.
   */
  @Override
  public Updater getUpdater() {
    return sharded.export().updater();
  }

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
  public void setLearningRate(int layer, double rate) {
    sharded.setLearningRate(rate, getLayer(layer));
  }

  @Override
  public void setLearningRate(int layer, ISchedule schedule) {
    sharded.setLearningRate(schedule, getLayer(layer));
  }

  @Override
  public String summary(@Nullable InputType input) {
    return sharded.export().describe(plain -> plain.summary(input));
  }

  @Override
  public void clear() {
    super.clear();
    solver = sharded.fitLoop().solver();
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
  public MultiLayerNetwork clone() {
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
