package io.zero4j.graph;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * The sizes of one sample's part of a {@link Value}, outermost first. The batch is left out, since
 * no layer mixes samples. Elements lie in row-major order.
 */
public final class Shape {
  /** What the elements are. */
  @Internal
  public enum Kind {
    NUMBERS,
    IDS,
    /** Like ids, but a negative one is not counted. */
    LABELS,
    /** Numbers that stay in fp32, for a loss. */
    FLOATS,
    LOSS
  }

  private static final long MOST_ELEMENTS = (1L << 48) - 1;

  private final List<Integer> sizes;
  private final Kind kind;
  private final int classes;

  private Shape(List<Integer> sizes, Kind kind, int classes) {
    this.sizes = List.copyOf(sizes);
    this.kind = kind;
    this.classes = classes;
    double elements = 1;
    for (int size : sizes) {
      elements *= size;
      if (size < 1 || elements > MOST_ELEMENTS) {
        throw new BadInputException(
            "the shape "
                + this
                + " cannot be: use sizes of 1 or more, with fewer than 2^48 elements in a sample");
      }
    }
  }

  /**
   * Numbers in the training precision.
   *
   * @throws BadInputException if a size is less than 1, or a sample would have 2^48 elements or
   *     more
   */
  public static Shape of(int... sizes) {
    return of(Kind.NUMBERS, 0, sizes);
  }

  /** Ids and labels lie below {@code classes}. */
  @Internal
  public static Shape of(Kind kind, int classes, int... sizes) {
    return new Shape(Arrays.stream(sizes).boxed().toList(), kind, classes);
  }

  @Internal
  public static Shape of(List<Integer> sizes) {
    return new Shape(sizes, Kind.NUMBERS, 0);
  }

  /** The sizes, which are none for a single number. */
  public List<Integer> sizes() {
    return sizes;
  }

  /** The last size, or 1 for a single number. */
  public int width() {
    return sizes.isEmpty() ? 1 : sizes.getLast();
  }

  /** The product of the sizes. */
  public long elements() {
    return product(0);
  }

  /** The product of the sizes from {@code axis} on, for an op that takes them as one row. */
  @Internal
  public int elementsFrom(int axis) {
    if (product(axis) > Integer.MAX_VALUE) {
      throw new BadInputException(
          "a layer would take 2^31 or more elements of " + this + " as one row: use smaller sizes");
    }
    return (int) product(axis);
  }

  private long product(int axis) {
    long elements = 1;
    for (int i = axis; i < sizes.size(); i++) {
      elements *= sizes.get(i);
    }
    return elements;
  }

  /** Numbers of this shape, but with another last size. */
  public Shape withWidth(int width) {
    return sizes.isEmpty() ? of(width) : withSize(sizes.size() - 1, width);
  }

  @Internal
  public Shape withSize(int axis, int size) {
    List<Integer> changed = new ArrayList<>(sizes);
    changed.set(axis, size);
    return of(changed);
  }

  @Internal
  public Kind kind() {
    return kind;
  }

  @Internal
  public int classes() {
    return classes;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Shape that
        && sizes.equals(that.sizes)
        && kind == that.kind
        && classes == that.classes;
  }

  @Override
  public int hashCode() {
    return Objects.hash(sizes, kind, classes);
  }

  @Override
  public String toString() {
    String text =
        sizes.stream().map(size -> ", " + size).collect(Collectors.joining("", "[batch", "]"));
    return switch (kind) {
      case NUMBERS, FLOATS -> text;
      case IDS -> text + " of ids below " + classes;
      case LABELS -> text + " of labels below " + classes;
      case LOSS -> "a loss over " + text;
    };
  }
}
