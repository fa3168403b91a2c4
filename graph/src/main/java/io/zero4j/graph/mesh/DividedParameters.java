package io.zero4j.graph.mesh;

import io.zero4j.graph.Layers;
import io.zero4j.graph.op.Fp8Codes;
import io.zero4j.graph.op.Nf4;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.Initializer;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.mesh.ParameterPart;
import io.zero4j.sharding.mesh.Strips;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongUnaryOperator;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * The parameters that stand for the ranks' parts of whole ones. All graphs of a model share them.
 */
final class DividedParameters {
  private final Map<Parameter, Parameter> known = new ConcurrentHashMap<>();

  /** A parameter that is cut along an axis, which the sections make up. */
  Parameter along(Parameter whole, int axis, List<Section> sections) {
    return known.computeIfAbsent(whole, _ -> cut(whole, axis, sections));
  }

  /** The same for a weight that only gives the shape of its codes. */
  static Parameter cut(Parameter whole, int axis, List<Section> sections) {
    List<Long> shape = new ArrayList<>(whole.shape());
    shape.set(axis, (long) Section.own(sections));
    long rows = axis == 0 ? 1 : whole.shape().getFirst();
    long inner = whole.elements() / rows / whole.shape().get(axis);
    List<ParameterPart> parts = new ArrayList<>();
    for (int part = 0; part < sections.getFirst().chunks().size(); part++) {
      List<Long> bounds = new ArrayList<>();
      long start = 0;
      for (Section section : sections) {
        long first = start + (long) section.chunks().get(part) * section.own();
        bounds.addAll(List.of(first * inner, (first + section.own()) * inner));
        start += section.features();
      }
      parts.add(new ParameterPart(whole, new Strips(rows, whole.elements() / rows, bounds)));
    }
    return parts.size() == 1 ? whole : whole.dividedInto(parts, shape);
  }

  /**
   * The codes of a weight that has been {@link #cut}. Each part is quantized alone, with the scales
   * that the whole has.
   */
  Parameter codes(Parameter whole, Parameter cut) {
    return cut.parts().size() == 1 ? whole : known.computeIfAbsent(whole, _ -> encode(whole, cut));
  }

  private static Parameter encode(Parameter whole, Parameter cut) {
    List<ParameterPart> parts =
        cut.parts().stream().map(part -> ParameterPart.of(encode(whole, part))).toList();
    Parameter any = parts.getFirst().whole();
    return any.dividedInto(parts, any.shape());
  }

  private static Parameter encode(Parameter whole, ParameterPart part) {
    long elements = part.strips().elements();
    if (whole.initializer() instanceof Fp8Codes all) {
      Fp8Codes own = new Fp8Codes(part.shareOf(all.source()), elements, all.scale());
      return whole.encodedAs(own, Math.ceilDiv(elements, Short.BYTES));
    }
    if (part.strips().bounds().stream().anyMatch(bound -> bound % Nf4.BLOCK != 0)) {
      throw new BadInputException(
          "tensor_parallel.autotp_size would cut %s within the blocks of %d weights that nf4 rounds together: lower it, or remove model.quantize"
              .formatted(whole.name(), Nf4.BLOCK));
    }
    Initializer exact = part.shareOf(((Nf4) whole.initializer()).source());
    return Nf4.encode(Parameter.of(whole.name(), exact, elements));
  }

  /**
   * A table whose rows are distributed in blocks, of which the last may be short. Each has a row of
   * padding for the ids that are elsewhere.
   */
  Parameter table(Parameter whole, int ranks) {
    return known.computeIfAbsent(
        whole,
        _ -> {
          long rows = Math.ceilDiv(whole.shape().getFirst(), ranks);
          long width = whole.shape().getLast();
          LongUnaryOperator start = rank -> Math.min(whole.elements(), rank * rows * width);
          List<ParameterPart> parts =
              LongStream.range(0, ranks)
                  .mapToObj(rank -> List.of(start.applyAsLong(rank), start.applyAsLong(rank + 1)))
                  .map(bounds -> new ParameterPart(whole, new Strips(1, whole.elements(), bounds)))
                  .toList();
          return whole
              .dividedInto(parts, List.of(rows, width))
              .paddedTo(Layers.paddedRows(rows + 1) * width);
        });
  }

  /** One rank's share of a list, as parameters that stand for another one on each rank. */
  List<Parameter> dealt(List<Parameter> all, int ranks) {
    int each = all.size() / ranks;
    return IntStream.range(0, each)
        .mapToObj(
            index ->
                known.computeIfAbsent(
                    all.get(index),
                    _ ->
                        standingFor(
                            IntStream.range(0, ranks)
                                .mapToObj(rank -> all.get(rank * each + index))
                                .toList())))
        .toList();
  }

  private static Parameter standingFor(List<Parameter> wholes) {
    Parameter first = wholes.getFirst();
    for (Parameter other : wholes) {
      if (!other.group().equals(first.group())) {
        throw new BadInputException(
            "%s and %s lie in one place on different ranks, so they must be trained alike: have model.freeze and model.no_decay name all experts of a block, or none"
                .formatted(first.name(), other.name()));
      }
    }
    return first.dividedInto(wholes.stream().map(ParameterPart::of).toList(), first.shape());
  }
}
