package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.layout.Bucket;
import io.zero4j.sharding.layout.Segment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** Finds the memory of a unit or a parameter. */
final class Directory {
  /** Where a parameter is. */
  record Location(Unit unit, Bucket bucket, BucketMemory.Weights weights, Segment.Entry entry) {}

  private final Map<Unit, BucketMemory> units = new HashMap<>();
  private final Map<Parameter, Location> parameters = new HashMap<>();

  Directory(List<BucketMemory> buckets) {
    for (BucketMemory memory : buckets) {
      Map<Parameter, Unit> owners = new HashMap<>();
      for (Unit unit : memory.bucket().units()) {
        units.put(unit, memory);
        unit.parameters().forEach(parameter -> owners.put(parameter, unit));
      }
      for (BucketMemory.Weights weights : memory.weights()) {
        for (Segment.Entry entry : weights.segment().entries()) {
          parameters.put(
              entry.parameter(),
              new Location(
                  Objects.requireNonNull(owners.get(entry.parameter())),
                  memory.bucket(),
                  weights,
                  entry));
        }
      }
    }
  }

  BucketMemory of(Unit unit) {
    return known(units.get(unit), "unit " + unit);
  }

  Location of(Parameter parameter) {
    return known(parameters.get(parameter), "parameter " + parameter.name());
  }

  private static <T> T known(@Nullable T found, String what) {
    if (found == null) {
      throw new BadInputException(
          what + " is not this engine's: pass the very object that the engine was made with");
    }
    return found;
  }
}
