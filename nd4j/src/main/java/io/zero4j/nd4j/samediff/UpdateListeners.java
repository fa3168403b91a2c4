package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.array.FlatArrays;
import io.zero4j.nd4j.shard.Supported;
import io.zero4j.nd4j.shard.UserWarnings;
import java.util.Arrays;
import java.util.List;
import org.nd4j.autodiff.listeners.BaseListener;
import org.nd4j.autodiff.listeners.Listener;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * Listeners that ask for updates, which exist only in shards and after the pass. They may look at
 * the gradient instead, but a change to it would not do what it does to a plain graph's update.
 */
final class UpdateListeners {
  private boolean present;
  private long checksum;

  /** Warns once if the graph has any. */
  void lookIn(SameDiff graph) {
    List<String> names =
        graph.getListeners().stream()
            .filter(UpdateListeners::asksForUpdates)
            .map(listener -> listener.getClass().getName())
            .toList();
    if (!present && !names.isEmpty()) {
      present = true;
      UserWarnings.warn(
          "preUpdate of "
              + String.join(" and ", names)
              + " gets this rank's gradient in place of the update, which is made in shards: do not rely on its update ratios");
    }
  }

  static boolean asksForUpdates(Listener listener) {
    return !(listener instanceof EngineListener)
        && Arrays.stream(listener.getClass().getMethods())
            .anyMatch(
                method ->
                    method.getName().equals("preUpdate")
                        && method.getDeclaringClass() != BaseListener.class);
  }

  /** Whether the graph has had any. Those that are passed to {@code fit} cannot be seen. */
  boolean arePresent() {
    return present;
  }

  /** Sees a gradient before any listener does. */
  void before(INDArray gradient) {
    checksum = checksum(gradient);
  }

  /** Refuses that gradient if a listener has changed it. */
  void requireUnchanged(String variable, INDArray gradient) {
    if (checksum(gradient) != checksum) {
      throw Supported.refusal(
          "a listener that changes the update of " + variable + " in preUpdate",
          "clip with the config's gradient_clipping, or make the change in an IUpdater");
    }
  }

  private static long checksum(INDArray gradient) {
    return FlatArrays.checksum(gradient.isView() ? gradient.dup() : gradient);
  }
}
