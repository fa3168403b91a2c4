package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.shard.Notices;
import java.util.Arrays;
import java.util.List;
import org.nd4j.autodiff.listeners.BaseListener;
import org.nd4j.autodiff.listeners.Listener;
import org.nd4j.autodiff.samediff.SameDiff;

/** Listeners that ask for updates, which exist only in shards and after the pass. */
final class UpdateListeners {
  private UpdateListeners() {}

  /** Returns whether the graph has any beside {@code ours}. */
  static boolean warnOfAny(SameDiff graph, Listener ours) {
    List<String> names =
        graph.getListeners().stream()
            .filter(listener -> !listener.equals(ours) && asksForUpdates(listener))
            .map(listener -> listener.getClass().getName())
            .toList();
    if (!names.isEmpty()) {
      Notices.warn(
          "preUpdate of "
              + String.join(" and ", names)
              + " gets this rank's gradient in place of the update, which is made in shards: do not rely on its update ratios");
    }
    return !names.isEmpty();
  }

  private static boolean asksForUpdates(Listener listener) {
    return Arrays.stream(listener.getClass().getMethods())
        .anyMatch(
            method ->
                method.getName().equals("preUpdate")
                    && method.getDeclaringClass() != BaseListener.class);
  }
}
