package io.zero4j.nd4j.samediff;

import io.zero4j.nd4j.program.LoweredInference;
import io.zero4j.nd4j.samediff.lower.LoweredSameDiff;
import io.zero4j.nd4j.shard.UserWarnings;
import io.zero4j.runtime.BadInputException;
import java.util.Arrays;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import org.nd4j.autodiff.listeners.At;
import org.nd4j.autodiff.listeners.Listener;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.config.ExecutionResult;
import org.nd4j.autodiff.samediff.config.SDValue;
import org.nd4j.autodiff.samediff.internal.InferenceSession;
import org.nd4j.autodiff.samediff.internal.SameDiffOp;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.api.MultiDataSet;

/** Computes a graph's outputs, and so its evaluations, on zero4j's kernels. */
final class LoweredSession extends InferenceSession {
  private final LoweredSameDiff model;
  private final LoweredInference inference;
  private boolean warned;

  LoweredSession(SameDiff graph, LoweredSameDiff model, LoweredInference inference) {
    super(graph);
    this.model = model;
    this.inference = inference;
  }

  @Override
  public ExecutionResult output(
      List<String> variables,
      @Nullable Map<String, INDArray> placeholders,
      @Nullable Map<String, SDValue> otherPlaceholders,
      @Nullable MultiDataSet batch,
      @Nullable Collection<String> required,
      @Nullable List<Listener> listeners,
      At at) {
    List<String> results =
        Stream.concat(variables.stream(), Stream.ofNullable(required).flatMap(Collection::stream))
            .distinct()
            .toList();
    if (placeholders != null
        && !placeholders.isEmpty()
        && (otherPlaceholders == null || otherPlaceholders.isEmpty())
        && results.stream()
            .allMatch(
                name -> sameDiff.hasVariable(name) && sameDiff.getVariableOutputOp(name) != null)) {
      Supplier<INDArray[]> planned = plan(placeholders, results);
      if (planned != null) {
        Map<String, INDArray> arrays = named(results, planned.get());
        arrays.forEach((name, array) -> tell(listeners, at, batch, name, array));
        return ExecutionResult.createFrom(
            variables, variables.stream().map(arrays::get).toArray(INDArray[]::new));
      }
    }
    return super.output(variables, placeholders, otherPlaceholders, batch, required, listeners, at);
  }

  private @Nullable Supplier<INDArray[]> plan(
      Map<String, INDArray> placeholders, List<String> results) {
    try {
      return inference.outputs(model.batch(placeholders, results, 0));
    } catch (BadInputException | IllegalArgumentException misfit) {
      if (!warned) {
        warned = true;
        UserWarnings.warn(
            "ND4J computes %s on the CPU, because that cannot be lowered: %s"
                .formatted(results, misfit.getMessage()));
      }
      return null;
    }
  }

  private Map<String, INDArray> named(List<String> results, INDArray[] rows) {
    Map<String, INDArray> arrays = new LinkedHashMap<>();
    for (int i = 0; i < rows.length; i++) {
      long[] shape = Arrays.stream(rows[i].shape()).skip(1).toArray();
      arrays.put(
          results.get(i),
          rows[i].reshape(shape).castTo(sameDiff.getVariable(results.get(i)).dataType()));
    }
    return arrays;
  }

  private void tell(
      @Nullable List<Listener> listeners,
      At at,
      @Nullable MultiDataSet batch,
      String name,
      INDArray array) {
    SameDiffOp op = sameDiff.getOps().get(sameDiff.getVariableOutputOp(name).getOwnName());
    Objects.requireNonNullElse(listeners, List.<Listener>of()).stream()
        .filter(listener -> listener.isActive(at.operation()))
        .forEach(listener -> listener.activationAvailable(sameDiff, at, batch, op, name, array));
  }
}
