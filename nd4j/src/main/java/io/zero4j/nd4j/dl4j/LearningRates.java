package io.zero4j.nd4j.dl4j;

import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.schedule.ISchedule;
import org.nd4j.shade.jackson.core.JsonProcessingException;

/** The learning rates that {@code setLearningRate} has set, which a checkpoint must bring back. */
final class LearningRates {
  private static final String KEY = "rate.";

  /** A Double or an ISchedule, by the layer's index. */
  private final Map<Integer, Object> changed = new TreeMap<>();

  private final Dl4jModel<?> host;

  LearningRates(Dl4jModel<?> host) {
    this.host = host;
  }

  /** Gives a layer the schedule, or else the fixed learning rate. */
  void set(Layer layer, double rate, @Nullable ISchedule schedule) {
    if (layer.conf().getLayer() instanceof BaseLayer base
        && base.getIUpdater() != null
        && base.getIUpdater().hasLearningRate()) {
      base.getIUpdater().setLrAndSchedule(rate, schedule);
      changed.put(layer.getIndex(), schedule == null ? (Object) rate : schedule);
    }
  }

  /** As JSON, in which DL4J's own files hold them too. */
  Map<String, String> save() {
    Map<String, String> state = new TreeMap<>();
    changed.forEach(
        (index, rate) -> {
          try {
            state.put(
                KEY + index,
                rate instanceof ISchedule
                    ? NeuralNetConfiguration.mapper().writeValueAsString(rate)
                    : rate.toString());
          } catch (JsonProcessingException failure) {
            throw new BadInputException(
                "the schedule " + rate + " cannot be saved: give it a JSON form", failure);
          }
        });
    return state;
  }

  /** Reads what {@link #save} gave, and returns what puts it in force. */
  Runnable restorer(Map<String, String> state) {
    List<Runnable> settings = new ArrayList<>();
    for (Layer layer : host.layers()) {
      String saved = state.get(KEY + layer.getIndex());
      if (saved != null) {
        ISchedule schedule = saved.startsWith("{") ? schedule(layer, saved) : null;
        double rate = schedule == null ? Double.parseDouble(saved) : Double.NaN;
        settings.add(() -> set(layer, rate, schedule));
      }
    }
    return () -> settings.forEach(Runnable::run);
  }

  private ISchedule schedule(Layer layer, String json) {
    try {
      return NeuralNetConfiguration.mapper().readValue(json, ISchedule.class);
    } catch (JsonProcessingException failure) {
      if (changed.get(layer.getIndex()) instanceof ISchedule setAgain) {
        return setAgain;
      }
      throw new BadInputException(
          "the checkpoint's schedule "
              + json
              + " cannot be made from its JSON: pass it to setLearningRate before loadCheckpoint",
          failure);
    }
  }
}
