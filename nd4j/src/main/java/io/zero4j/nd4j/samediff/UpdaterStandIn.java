package io.zero4j.nd4j.samediff;

import io.zero4j.runtime.RunFailedException;
import java.lang.reflect.Method;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.NoOpUpdater;
import org.nd4j.linalg.learning.config.NoOp;

/**
 * What a graph holds in place of a variable's updater. It changes no gradient, and gives the
 * engine's state when the graph is saved or copied.
 */
final class UpdaterStandIn extends NoOpUpdater {
  private final Supplier<Map<String, INDArray>> state;

  private final Consumer<INDArray> gradients;

  UpdaterStandIn(Supplier<Map<String, INDArray>> state, Consumer<INDArray> gradients) {
    super(new NoOp());
    this.gradients = gradients;
    this.state = state;
  }

  /** Gives a graph its map of updaters, which SameDiff would make only for the first batch. */
  static void makeRoomIn(SameDiff graph) {
    try {
      Method initialize = SameDiff.class.getDeclaredMethod("initializeTraining");
      initialize.setAccessible(true);
      initialize.invoke(graph);
    } catch (ReflectiveOperationException failure) {
      throw new RunFailedException(
          "this version of ND4J is not supported: use 1.0.0-M2.1", failure);
    }
  }

  @Override
  public void applyUpdater(INDArray gradient, int iteration, int epoch) {
    gradients.accept(gradient);
  }

  @Override
  public Map<String, INDArray> getState() {
    return state.get();
  }
}
