package io.zero4j.models.layer;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.memory.Sizes;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.layout.Segment;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * Parameters that are used as one, end to end, such as the weights of queries, keys and values. The
 * engine usually lays them out just so. Where it does not, as when only one of them is frozen, they
 * pass through staging memory.
 */
record Stack(List<Parameter> parts) {
  long elements() {
    return parts.stream().mapToLong(Parameter::paddedElements).sum();
  }

  boolean isFrozen() {
    return parts.stream().allMatch(Parameter::isFrozen);
  }

  /** Whether the parts touch in a unit that lists them in turn. */
  boolean isWhole() {
    return parts.stream().map(Parameter::group).distinct().count() == 1
        && parts.stream()
            .limit(parts.size() - 1L)
            .allMatch(part -> part.paddedElements() % Segment.ALIGNMENT_ELEMENTS == 0);
  }

  /** The staging memory that it takes, so rounded that another stack can follow. */
  long stagingElements() {
    return isWhole() ? 0 : Sizes.roundUp(elements(), Segment.ALIGNMENT_ELEMENTS);
  }

  /** The weights, which if need be are staged from element {@code first} on. */
  Buffer weights(Scope scope, long first) {
    if (isWhole()) {
      return join(parts.stream().map(scope::weights).toList());
    }
    Buffer staged = scope.staging().slice(first, elements());
    for (Parameter part : parts) {
      scope.launch(new Copy(scope.weights(part), partOf(staged, part)));
    }
    return staged;
  }

  /** Has {@code writer} make one contribution to the gradients of the parts that are trained. */
  void gradient(Scope scope, Consumer<Lease.Gradient> writer) {
    Map<Parameter, Lease.Gradient> claimed = new LinkedHashMap<>();
    parts.stream()
        .filter(part -> !part.isFrozen())
        .forEach(part -> claimed.put(part, scope.gradient(part)));
    if (claimed.isEmpty()) {
      return;
    }
    // The parts are always claimed together, so they agree on this.
    boolean add = claimed.values().iterator().next().add();
    if (isWhole()) {
      writer.accept(
          new Lease.Gradient(
              join(claimed.values().stream().map(Lease.Gradient::buffer).toList()), add));
      return;
    }
    Buffer staged = scope.staging().slice(0, elements());
    if (add) {
      claimed.forEach((part, to) -> scope.launch(new Copy(to.buffer(), partOf(staged, part))));
    }
    writer.accept(new Lease.Gradient(staged, add));
    claimed.forEach((part, to) -> scope.launch(new Copy(partOf(staged, part), to.buffer())));
  }

  private Buffer partOf(Buffer whole, Parameter part) {
    return whole.slice(
        new Stack(parts.subList(0, parts.indexOf(part))).elements(), part.paddedElements());
  }

  private Buffer join(List<Buffer> pieces) {
    Buffer first = pieces.getFirst();
    Buffer whole = new Buffer(first.region(), first.offsetBytes(), elements(), first.type());
    for (int i = 0; i < parts.size(); i++) {
      if (!partOf(whole, parts.get(i)).equals(pieces.get(i))) {
        throw new IllegalStateException(parts + " are not laid out end to end");
      }
    }
    return whole;
  }
}
