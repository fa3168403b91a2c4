package io.zero4j.prefetch;

import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Layout;
import io.zero4j.sharding.schedule.Lookahead;
import io.zero4j.sharding.schedule.Pass;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * Foresees uses from what followed each one last time. A use out of order is simply fetched on
 * demand, and becomes the new forecast.
 */
final class NextUsePredictor implements Lookahead {
  /** Enough to keep the gather stream busy; more only takes memory. */
  private static final int DEEPEST = 4;

  /** For buckets that need no slot, where being ahead costs nothing. */
  private static final int RESIDENT_DEPTH = 2;

  private final int depth;
  private final Map<Use, Use> next = new HashMap<>();
  private @Nullable Use latest;

  NextUsePredictor(int depth) {
    this.depth = depth;
  }

  /** How many buckets the settings allow to be fetched ahead. */
  static int depth(PrefetchSettings settings, ShardingSettings sharding, Layout layout) {
    if (sharding.stage() == 3 ? settings.prefetchElements() == 0 : !settings.overlap()) {
      return 0;
    }
    long largest = layout.largestPooledElements();
    if (largest == 0) {
      return RESIDENT_DEPTH;
    }
    long allowed =
        Math.min(
            settings.prefetchElements(),
            sharding.buckets().maxLive() - layout.keptElements() - largest);
    // Slots for most of the model would undo the sharding.
    long pooled = layout.buckets().stream().filter(Bucket::isPooled).count();
    return Math.clamp(Math.min(allowed / largest, pooled / 4), 1, DEEPEST);
  }

  /** The depth in words, and what became of a live-parameter limit that is too low for it. */
  static List<String> notes(int depth, ShardingSettings sharding, Layout layout) {
    List<String> notes = new ArrayList<>();
    int units =
        layout.buckets().stream().mapToInt(bucket -> bucket.units().size()).max().orElseThrow();
    notes.add(
        depth == 0
            ? "Prefetch is off: each unit is gathered when it is needed"
            : "Prefetch depth: "
                + (units == 1
                    ? depth + " unit(s)"
                    : depth + " bucket(s) of up to " + units + " units"));
    long live = (depth + 1) * layout.largestPooledElements();
    if (live > sharding.buckets().maxLive()) {
      notes.add(
          "stage3_max_live_parameters is raised from "
              + sharding.buckets().maxLive()
              + " to "
              + live
              + ", to hold the largest unit"
              + (depth == 0 ? "" : " and one ahead"));
    }
    return notes;
  }

  @Override
  public int depth() {
    return depth;
  }

  @Override
  public List<Use> after(int bucket, Pass pass) {
    Use use = new Use(bucket, pass);
    if (latest != null && !latest.equals(use)) {
      next.put(latest, use);
    }
    latest = use;
    List<Use> upcoming = new ArrayList<>();
    Set<Integer> buckets = new HashSet<>(Set.of(bucket));
    // Where forward turns into backward the same buckets come again, and those take no more slots.
    for (Use ahead = next.get(use);
        ahead != null && !upcoming.contains(ahead);
        ahead = next.get(ahead)) {
      if (buckets.add(ahead.bucket()) && buckets.size() > depth + 1) {
        break;
      }
      upcoming.add(ahead);
    }
    return upcoming;
  }

  @Override
  public void restart() {
    next.remove(latest);
    latest = null;
  }
}
