package io.zero4j.nd4j.dl4j;

import io.zero4j.nd4j.program.LoweredInference;
import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.layers.RecurrentLayer;
import org.deeplearning4j.nn.conf.layers.AbstractLSTM;
import org.deeplearning4j.nn.conf.layers.BaseRecurrentLayer;
import org.deeplearning4j.nn.conf.layers.misc.FrozenLayer;
import org.deeplearning4j.nn.conf.layers.wrapper.BaseWrapperLayer;
import org.deeplearning4j.nn.layers.recurrent.LSTM;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;

/**
 * Runs {@code rnnTimeStep} on zero4j's kernels. Between calls the state stays in DL4J's layers,
 * where the user reads, sets and clears it.
 */
final class RecurrentStates {
  private static final List<String> KEYS =
      List.of(LSTM.STATE_KEY_PREV_ACTIVATION, LSTM.STATE_KEY_PREV_MEMCELL);

  private RecurrentStates() {}

  /**
   * What makes the outputs and moves the state on.
   *
   * @throws BadInputException if that cannot be lowered
   */
  static Supplier<INDArray[]> timeStep(
      Dl4jModel<?> host, LoweredInference inference, MultiDataSet batch) {
    Map<String, INDArray> states = new HashMap<>();
    List<Runnable> stores = new ArrayList<>();
    List<Layer> layers = host.layers();
    for (int index = 0; index < layers.size(); index++) {
      org.deeplearning4j.nn.conf.layers.Layer conf = layers.get(index).conf().getLayer();
      if (conf instanceof BaseWrapperLayer || conf instanceof FrozenLayer) {
        throw new BadInputException(
            "rnnTimeStep is not lowered through a " + conf.getClass().getSimpleName());
      }
      if (conf instanceof BaseRecurrentLayer recurrent) {
        if (!(layers.get(index) instanceof RecurrentLayer layer)) {
          throw new BadInputException("rnnTimeStep is not lowered through a frozen layer");
        }
        INDArray state = stateOf(layer, recurrent, batch.getFeatures(0).size(0));
        states.put(
            host instanceof Dl4jNetwork ? Integer.toString(index) : conf.getLayerName(), state);
        stores.add(() -> store(state, layer));
      }
    }
    Supplier<INDArray[]> outputs = inference.timeStep(batch, states);
    return () -> {
      INDArray[] result = outputs.get();
      stores.forEach(Runnable::run);
      return result;
    };
  }

  /** The latest output, and then an LSTM's memory. */
  private static INDArray stateOf(RecurrentLayer layer, BaseRecurrentLayer conf, long rows) {
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      INDArray state =
          Nd4j.create(
              DataType.FLOAT,
              new long[] {conf instanceof AbstractLSTM ? 2 : 1, rows, conf.getNOut()},
              'c');
      for (int part = 0; part < state.size(0); part++) {
        INDArray stored = layer.rnnGetPreviousState().get(KEYS.get(part));
        if (stored != null) {
          if (stored.length() != rows * conf.getNOut() || stored.size(0) != rows) {
            throw new BadInputException("the stored state has other rows than the batch");
          }
          state.slice(part).assign(stored);
        }
      }
      return state;
    }
  }

  private static void store(INDArray state, RecurrentLayer layer) {
    Map<String, INDArray> parts = new HashMap<>();
    for (int part = 0; part < state.size(0); part++) {
      parts.put(KEYS.get(part), state.slice(part));
    }
    layer.rnnSetPreviousState(parts);
  }
}
