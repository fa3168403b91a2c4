package io.zero4j.sharding.mesh;

import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;

/**
 * What a rank holds where a {@linkplain Parameter#dividedInto divided} parameter lies: strips of a
 * whole one, and zeros after them if there is room left.
 */
public record ParameterPart(Parameter whole, Strips strips) {
  /** All of a parameter. */
  public static ParameterPart of(Parameter whole) {
    return new ParameterPart(whole, Strips.all(whole.elements()));
  }

  /** The part's share of values for the whole. */
  public Initializer shareOf(Initializer values) {
    return (first, into) ->
        strips.forEachRun(
            first,
            into.length,
            (inPart, inWhole, count) -> {
              if (count == into.length) {
                values.fill(inWhole, into);
              } else {
                float[] run = new float[(int) count];
                values.fill(inWhole, run);
                System.arraycopy(run, 0, into, (int) (inPart - first), run.length);
              }
            });
  }
}
