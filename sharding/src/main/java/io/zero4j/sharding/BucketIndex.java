package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/** Finds the memory of a unit or a parameter. */
final class BucketIndex {
  /** The parameters of a unit that lie in one submesh, as a unit of their own. */
  record UnitShare(Submesh submesh, Bucket bucket, Unit unit) {}

  /** Where a parameter is. */
  record Location(Unit unit, UnitShare share, BucketMemory.Weights weights, Segment.Entry entry) {}

  private final Map<Unit, List<UnitShare>> units = new HashMap<>();
  private final Map<Parameter, Location> parameters = new HashMap<>();
  private final Map<Parameter, Location> wholes = new HashMap<>();

  BucketIndex(List<Unit> model, List<Submesh> submeshes) {
    Map<String, Unit> named = model.stream().collect(Collectors.toMap(Unit::name, unit -> unit));
    for (Submesh submesh : submeshes) {
      for (BucketMemory memory : submesh.memory) {
        Map<Parameter, UnitShare> owners = new HashMap<>();
        for (Unit own : memory.bucket().units()) {
          UnitShare share = new UnitShare(submesh, memory.bucket(), own);
          units.computeIfAbsent(named.get(own.name()), _ -> new ArrayList<>()).add(share);
          own.parameters().forEach(parameter -> owners.put(parameter, share));
        }
        for (BucketMemory.Weights weights : memory.weights()) {
          for (Segment.Entry entry : weights.segment().entries()) {
            UnitShare share = Objects.requireNonNull(owners.get(entry.parameter()));
            Unit unit = Objects.requireNonNull(named.get(share.unit.name()));
            Location location = new Location(unit, share, weights, entry);
            parameters.put(entry.parameter(), location);
            entry.parameter().parts().forEach(part -> wholes.put(part.whole(), location));
          }
        }
      }
    }
  }

  List<UnitShare> of(Unit unit) {
    return known(units.get(unit), "unit " + unit);
  }

  Location of(Parameter parameter) {
    return known(parameters.get(parameter), "parameter " + parameter.name());
  }

  /** Where the parts of a whole parameter are, on the ranks that have any. */
  Location ofParts(Parameter whole) {
    return known(wholes.get(whole), "parameter " + whole.name());
  }

  private static <T> T known(@Nullable T found, String what) {
    if (found == null) {
      throw new BadInputException(
          what + " is not this engine's: pass the very object that the engine was made with");
    }
    return found;
  }
}
