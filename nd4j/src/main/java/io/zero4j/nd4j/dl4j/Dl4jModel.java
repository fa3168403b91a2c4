package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.lower.Topology;
import java.io.Serializable;
import java.util.Collection;
import java.util.List;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/**
 * The DL4J model that is being sharded. A network and a graph have much the same methods, but no
 * type that declares them.
 *
 * @param <M> the plain model's class
 */
public sealed interface Dl4jModel<M extends Model> permits Dl4jNetwork, Dl4jGraph {
  /** The sharded model itself. */
  M model();

  /** Its own configuration, not a copy. */
  Serializable configuration();

  /** Its layers and vertices with parameters, in the order of DL4J's flat vector. */
  List<ParameterizedLayer> parts();

  /** The same, in the order in which DL4J initializes them. */
  List<ParameterizedLayer> drawOrder();

  /** The layers that it holds, whose weights are not to be used through them. */
  List<Layer> layers();

  /** Its layers and vertices, for lowering. */
  Topology topology();

  /** Whether it trains by truncated BPTT. */
  boolean truncatesTime();

  /** Its present listeners. */
  Collection<TrainingListener> listeners();

  /** Whether it cannot be fitted without labels. */
  boolean needsLabels();

  /** Scores a batch without training, and leaves none of its masks behind even if that fails. */
  double tryOut(MultiDataSet batch);

  /** Runs the stock {@code computeGradientAndScore}. */
  void backpropagate();

  /** Its regularization score. */
  double penalty();

  /** Sets what {@code score()} returns. */
  void setScore(double score);

  /** Sets the epoch that schedules go by. */
  void setEpoch(int epoch);

  /** Sets how long the last batch took to come. */
  void setEtlMillis(long millis);

  /** Makes listeners see this batch's features and labels. */
  void show(RankBatch batch);

  /** A plain model with a copy of the configuration, over these weights. */
  M plainOver(INDArray weights);

  /** A plain model's own updater. */
  BaseMultiLayerUpdater<?> updaterOf(M plain);

  /**
   * A new updater for a plain model, whose state refuses to be set. It shows what {@code shown}
   * makes of its own.
   */
  BaseMultiLayerUpdater<?> readOnlyUpdaterFor(M plain, UnaryOperator<@Nullable INDArray> shown);

  /** Refuses a batch that DL4J would fit under masks that came another way, and forgets those. */
  default void requireOwnMasks(RankBatch batch) {}
}
