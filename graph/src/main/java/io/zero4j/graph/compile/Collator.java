package io.zero4j.graph.compile;

import io.zero4j.graph.Dag;
import io.zero4j.graph.Dataset;
import io.zero4j.graph.Example;
import io.zero4j.graph.Shape;
import io.zero4j.graph.Value;
import io.zero4j.graph.node.Input;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/** Checks examples against a model's inputs, and writes them where a micro-batch holds them. */
public final class Collator {
  /** A copy of an example that fits, by the names of the inputs. */
  public record Sample(Map<String, MemorySegment> inputs) {}

  private final InputLayout layout;
  private final Map<String, Shape> shapes;
  private final Set<String> needed;
  private final DataType type;

  /**
   * For a pass over {@code graph} in {@code type}, which may need only some of the layout's inputs.
   */
  public Collator(InputLayout layout, Dag graph, DataType type) {
    this.layout = layout;
    this.shapes = layout.shapes();
    this.needed =
        graph.values().stream()
            .filter(value -> value.node() instanceof Input)
            .map(Value::name)
            .collect(Collectors.toCollection(LinkedHashSet::new));
    this.type = type;
  }

  /**
   * Reads the samples at {@code indices}.
   *
   * @throws BadInputException if one does not fit, with its index
   */
  public List<Sample> read(Dataset data, LongStream indices) {
    return indices.mapToObj(index -> read(data, index)).toList();
  }

  private Sample read(Dataset data, long index) {
    Map<String, Object> given = checkedNames(data, index);
    Map<String, MemorySegment> copies = new HashMap<>();
    for (String name : needed) {
      copies.put(
          name,
          checked(
              given.get(name),
              Objects.requireNonNull(shapes.get(name)),
              "sample " + index + "'s " + name));
    }
    return new Sample(copies);
  }

  /** Writes samples, and fills the micro-batch up with some that are not counted. */
  public void write(List<Sample> samples, Buffer onHost) {
    for (int row = 0; row < layout.batch(); row++) {
      for (String name : needed) {
        Shape shape = Objects.requireNonNull(shapes.get(name));
        MemorySegment to =
            layout.values(name, onHost).slice(row * shape.elements(), shape.elements()).segment();
        if (row >= samples.size()) {
          to.fill((byte) (shape.kind() == Shape.Kind.LABELS ? -1 : 0));
        } else {
          to.copyFrom(Objects.requireNonNull(samples.get(row).inputs.get(name)));
        }
      }
    }
  }

  private Map<String, Object> checkedNames(Dataset data, long index) {
    Example example = data.get(index);
    if (example == null) {
      throw new BadInputException(
          "sample " + index + " is null: give an Example for each index below the dataset's size");
    }
    Map<String, Object> given = example.inputs();
    if (!given.keySet().containsAll(needed) || !shapes.keySet().containsAll(given.keySet())) {
      throw new BadInputException(
          "sample %d has the inputs %s, and the model needs %s: give each by its name"
              .formatted(index, given.keySet(), needed));
    }
    return given;
  }

  private MemorySegment checked(@Nullable Object array, Shape shape, String what) {
    boolean numbers = shape.kind() == Shape.Kind.NUMBERS;
    if (numbers && array instanceof float[] values && values.length == shape.elements()) {
      float most = type == DataType.FP16 ? 65_504 : Float.MAX_VALUE;
      for (float value : values) {
        if (!(Math.abs(value) <= most)) {
          throw new BadInputException(
              "%s holds %s, which is not finite in %s: scale or replace such values"
                  .formatted(what, value, type));
        }
      }
      return MemorySegment.ofArray(values.clone());
    }
    if (!numbers && array instanceof int[] ids && ids.length == shape.elements()) {
      for (int id : ids) {
        if (id >= shape.classes() || (id < 0 && shape.kind() == Shape.Kind.IDS)) {
          throw new BadInputException(
              "%s holds %d, but is %s: count from 0, or declare more".formatted(what, id, shape));
        }
      }
      return MemorySegment.ofArray(ids.clone());
    }
    String found =
        array instanceof float[] values
            ? values.length + " floats"
            : array instanceof int[] ids ? ids.length + " ints" : "nothing";
    throw new BadInputException(
        "%s has %s, but is %s: give it %d %s"
            .formatted(what, found, shape, shape.elements(), numbers ? "floats" : "ints"));
  }
}
