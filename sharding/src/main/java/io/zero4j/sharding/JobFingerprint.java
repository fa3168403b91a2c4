package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.component.ComponentFactory;
import io.zero4j.sharding.settings.ShardingSettings;
import java.util.ArrayList;
import java.util.List;

/** What all ranks must agree on before they train together. */
final class JobFingerprint {
  private JobFingerprint() {}

  /**
   * Compares the ranks' settings and units. All ranks call this together.
   *
   * @throws BadInputException with the first difference
   */
  static void check(
      RankLocation location,
      ShardingSettings settings,
      List<Unit> units,
      ComponentFactory componentFactory) {
    List<String> lines =
        new ArrayList<>(
            List.of(
                "stage " + settings.stage(),
                settings.precision().toString(),
                "accumulation " + settings.accumulation(),
                "clipping " + settings.clipNorm(),
                settings.optimizer().toString(),
                settings.buckets().toString(),
                location.ranksPerNode() + " rank(s) in a node",
                componentFactory.describe()));
    for (Unit unit : units) {
      lines.add(
          "unit "
              + unit
              + (unit.isIrregular()
                  ? ", irregular"
                  : " with " + unit.backwardUses() + " backward use(s)"));
      for (Parameter parameter : unit.parameters()) {
        lines.add(
            "parameter "
                + parameter
                + " ("
                + parameter.group().map(Object::toString).orElse("frozen")
                + ")");
      }
    }
    location.requireSameJob(lines);
  }
}
