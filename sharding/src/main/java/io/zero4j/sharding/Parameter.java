package io.zero4j.sharding;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import io.zero4j.sharding.mesh.ParameterPart;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * A named tensor of a model. It is an immutable description and holds no values; the engine knows
 * it by identity. To tie weights, use one parameter in both places: keep it in one unit, which
 * declares {@link Unit#withBackwardUses}.
 *
 * <p>{@link #inGroup} and {@link #frozen} return another parameter. Put that one in the unit, and
 * pass that one to leases.
 */
public final class Parameter {
  private final String name;
  private final List<Long> shape;
  private final long elements;
  private final long paddedElements;
  private final boolean packed;
  private final Initializer initializer;
  private final @Nullable ParameterGroup group;
  private final List<ParameterPart> parts;

  private Parameter(
      String name,
      List<Long> shape,
      long paddedElements,
      boolean packed,
      Initializer initializer,
      @Nullable ParameterGroup group,
      List<ParameterPart> parts) {
    this.parts = parts;
    this.name = name;
    this.shape = shape;
    this.elements = shape.stream().reduce(1L, Math::multiplyExact);
    this.paddedElements = Math.max(elements, paddedElements);
    this.packed = packed;
    this.initializer = initializer;
    this.group = group;
  }

  /**
   * A trainable parameter in the default group.
   *
   * @param name unique in the model
   * @throws BadInputException if a size is negative
   */
  public static Parameter of(String name, Initializer initializer, long... shape) {
    if (Arrays.stream(shape).anyMatch(size -> size < 0)) {
      throw new BadInputException(
          "the shape of " + name + " has a negative size: " + Arrays.toString(shape));
    }
    return new Parameter(
        name,
        Arrays.stream(shape).boxed().toList(),
        0,
        false,
        initializer,
        ParameterGroup.DEFAULT,
        List.of());
  }

  /** A parameter like this one that is trained in {@code group}. */
  public Parameter inGroup(ParameterGroup group) {
    return new Parameter(name, shape, paddedElements, packed, initializer, group, parts);
  }

  /** A parameter like this one that never changes, and has no gradient and no optimizer state. */
  public Parameter frozen() {
    return new Parameter(name, shape, paddedElements, packed, initializer, null, parts);
  }

  /**
   * A frozen parameter of this one's name, whose {@code count} elements hold the bytes of {@code
   * codes}.
   */
  @Internal
  public Parameter encodedAs(EncodedWeights codes, long count) {
    return new Parameter(name, List.of(count), 0, false, codes, null, List.of());
  }

  @Internal
  public boolean isEncoded() {
    return initializer instanceof EncodedWeights;
  }

  /** The weights that it stands for: its elements, unless it is encoded. */
  @Internal
  public long weightCount() {
    return initializer instanceof EncodedWeights codes ? codes.elements() : elements;
  }

  /** A parameter like this one with other first values. */
  @Internal
  public Parameter startingFrom(Initializer values) {
    return new Parameter(name, shape, paddedElements, packed, values, group, parts);
  }

  /**
   * A parameter like this one whose leased buffers have {@code elements}, so that a matrix can have
   * a size that suits the hardware. The extra weights are zero, and their gradients must be written
   * as zero.
   */
  @Internal
  public Parameter paddedTo(long elements) {
    return new Parameter(name, shape, elements, packed, initializer, group, parts);
  }

  /**
   * A parameter like this one that starts where the one before it in its unit ends, for a caller
   * that views a layer as one array. The two are both frozen or both trainable.
   */
  @Internal
  public Parameter packed() {
    return new Parameter(name, shape, paddedElements, true, initializer, group, parts);
  }

  /**
   * A parameter of another shape that is trained like this one, and holds other values on different
   * ranks: on rank r, part r modulo their number. Checkpoints, reading and writing go by the whole
   * parameters.
   */
  @Internal
  public Parameter dividedInto(List<ParameterPart> all, List<Long> ownShape) {
    return new Parameter(
        name, List.copyOf(ownShape), 0, false, initializer, group, List.copyOf(all));
  }

  /** Those of {@link #dividedInto}, or else all of itself. */
  @Internal
  public List<ParameterPart> parts() {
    return parts.isEmpty() ? List.of(ParameterPart.of(this)) : parts;
  }

  /** What a rank of the world holds here. */
  @Internal
  public ParameterPart partOf(int rank) {
    return parts().get(rank % parts().size());
  }

  @Internal
  public boolean isPacked() {
    return packed;
  }

  /** The name under which checkpoints keep it. */
  public String name() {
    return name;
  }

  /** Its sizes, outermost first. Values lie in row-major order. */
  public List<Long> shape() {
    return shape;
  }

  /** The product of its sizes: 1 for a scalar, and possibly 0. */
  public long elements() {
    return elements;
  }

  /** Whether it is left out of training; see {@link #frozen}. */
  public boolean isFrozen() {
    return group == null;
  }

  @Internal
  public long paddedElements() {
    return paddedElements;
  }

  @Internal
  public Initializer initializer() {
    return initializer;
  }

  /** Empty for a frozen parameter. */
  @Internal
  public Optional<ParameterGroup> group() {
    return Optional.ofNullable(group);
  }

  @Override
  public String toString() {
    return name + shape;
  }
}
