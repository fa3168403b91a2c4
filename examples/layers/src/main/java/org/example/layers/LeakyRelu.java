package org.example.layers;

import io.zero4j.graph.BackwardContext;
import io.zero4j.graph.CustomOp;
import io.zero4j.graph.ForwardContext;
import io.zero4j.graph.Node;
import io.zero4j.graph.Shape;
import io.zero4j.runtime.Buffer;
import java.util.List;

/**
 * A node of one's own: {@code x}, or {@code slope * x} below zero. One kernel serves both rules.
 */
record LeakyRelu(float slope) implements Node {
  private static final int THREADS = 256;
  private static final String KERNEL =
      """
      KERNEL void scale_where_negative(const T* signs, const T* values, T* result, long long count, float slope) {
        long long i = thread_index();
        if (i < count) result[i] = narrow<T>(widen(values[i]) * (widen(signs[i]) < 0 ? slope : 1.0f));
      }
      """;

  @Override
  public Shape shape(List<Shape> inputs) {
    return inputs.getFirst();
  }

  @Override
  public void forward(ForwardContext context) {
    context.launch(scale(context.input(0), context.input(0), context.output()));
  }

  @Override
  public void backward(BackwardContext context) {
    context.launch(scale(context.input(0), context.outputGradient(), context.inputGradient(0)));
  }

  private CustomOp scale(Buffer signs, Buffer values, Buffer result) {
    long count = result.elements();
    return CustomOp.named("LeakyRelu")
        .reads(signs, values)
        .writes(result)
        .onCpu(() -> scaleOnCpu(signs, values, result))
        .onGpu(
            KERNEL,
            "scale_where_negative",
            Math.ceilDiv(count, THREADS),
            THREADS,
            signs,
            values,
            result,
            count,
            slope);
  }

  private void scaleOnCpu(Buffer signs, Buffer values, Buffer result) {
    int count = Math.toIntExact(result.elements());
    float[] sign = new float[count];
    float[] value = new float[count];
    signs.read(0, sign, 0, count);
    values.read(0, value, 0, count);
    for (int i = 0; i < count; i++) {
      value[i] *= sign[i] < 0 ? slope : 1;
    }
    result.write(0, value, 0, count);
  }
}
