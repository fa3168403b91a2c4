package io.zero4j.graph.compile;

import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Value;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import java.util.HashMap;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A node's forward rule at work. */
final class ForwardFrame extends Frame implements ForwardContext {
  private @Nullable Buffer output;

  ForwardFrame(GraphWalk walk, Value value, List<Buffer> inputs) {
    super(walk, value, inputs, new HashMap<>());
  }

  void run() {
    value.node().forward(this);
    if (output == null) {
      throw new BadInputException(
          "the forward rule of "
              + value.name()
              + " has no result: launch an op that writes output()");
    }
  }

  @Override
  public Buffer output() {
    if (output == null) {
      output = allocate("output", value.shape());
    }
    return output;
  }

  @Override
  public void setOutput(Buffer buffer) {
    output = buffer;
  }

  @Override
  public Buffer saved(String name, DataType type, long elements) {
    return saved.computeIfAbsent(name, _ -> walk.emitter.allocate(value, name, type, elements));
  }
}
