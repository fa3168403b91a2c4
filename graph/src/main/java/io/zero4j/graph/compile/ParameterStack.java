package io.zero4j.graph.compile;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.op.Clear;
import io.zero4j.runtime.op.Copy;
import io.zero4j.sharding.Lease;
import io.zero4j.sharding.Parameter;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * Parameters that are used as one, end to end, such as the weights of queries, keys and values. The
 * engine usually lays them out just so. Where it does not, as when only one of them is frozen, they
 * pass through staging memory.
 */
record ParameterStack(Frame frame, List<Parameter> parts) {
  boolean isContiguous() {
    return frame.walk.units.areContiguous(parts);
  }

  Buffer weights() {
    if (isContiguous()) {
      return join(parts.stream().map(frame::weights).toList());
    }
    Buffer staged = staging();
    parts.forEach(part -> frame.launch(new Copy(frame.weights(part), partOf(staged, part))));
    return staged;
  }

  /** Has {@code writer} make one contribution to the gradients of the parts that are trained. */
  void gradient(Consumer<Lease.Gradient> writer) {
    Map<Parameter, Lease.Gradient> claimed = new LinkedHashMap<>();
    parts.stream()
        .filter(part -> !part.isFrozen())
        .forEach(part -> claimed.put(part, frame.walk.emitter.gradient(part)));
    if (claimed.isEmpty()) {
      return;
    }
    boolean add = claimed.values().stream().anyMatch(Lease.Gradient::add);
    // The parts disagree where another layer shares some of them.
    claimed.values().stream()
        .filter(to -> add && !to.add())
        .forEach(to -> frame.launch(new Clear(to.buffer())));
    if (isContiguous()) {
      writer.accept(
          new Lease.Gradient(
              join(claimed.values().stream().map(Lease.Gradient::buffer).toList()), add));
      return;
    }
    Buffer staged = staging();
    if (add) {
      claimed.forEach((part, to) -> frame.launch(new Copy(to.buffer(), partOf(staged, part))));
    }
    writer.accept(new Lease.Gradient(staged, add));
    claimed.forEach((part, to) -> frame.launch(new Copy(partOf(staged, part), to.buffer())));
  }

  private Buffer staging() {
    return frame.scratch(frame.type(), elementsBefore(parts.size()));
  }

  private long elementsBefore(int part) {
    long elements = 0;
    for (Parameter before : parts.subList(0, part)) {
      elements += before.paddedElements();
    }
    return elements;
  }

  private Buffer partOf(Buffer whole, Parameter part) {
    return whole.slice(elementsBefore(parts.indexOf(part)), part.paddedElements());
  }

  private Buffer join(List<Buffer> pieces) {
    Buffer first = pieces.getFirst();
    Buffer whole =
        new Buffer(first.region(), first.offsetBytes(), elementsBefore(parts.size()), first.type());
    for (int i = 0; i < parts.size(); i++) {
      if (!partOf(whole, parts.get(i)).equals(pieces.get(i))) {
        throw new IllegalStateException(parts + " are not laid out end to end");
      }
    }
    return whole;
  }
}
