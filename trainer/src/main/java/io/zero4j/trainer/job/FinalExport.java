package io.zero4j.trainer.job;

import io.zero4j.models.ExportSettings;
import io.zero4j.models.ModelWriter;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.Parameter;
import io.zero4j.sharding.WeightSink;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * The export at the end of a run. When it fails, the ranks are still in step, so that they can save
 * what they have trained. All ranks make the same calls.
 */
final class FinalExport {
  private final TrainingJob job;
  private final Engine engine;
  private final ExportSettings export;
  private final Deque<Parameter> unread;
  private @Nullable RuntimeException failure;

  FinalExport(TrainingJob job, Engine engine, ExportSettings export) {
    this.job = job;
    this.engine = engine;
    this.export = export;
    this.unread = new ArrayDeque<>(job.exported());
  }

  /** Refuses first weights that fp16 cannot hold, since the last would hardly be smaller. */
  void requireRange() {
    if (export.type() == DataType.FP16) {
      for (Parameter parameter : job.exported()) {
        read(parameter, (_, values) -> ModelWriter.requireFinite(parameter, values, export.type()));
      }
    }
  }

  /** Writes the model or its adapter, and returns why it could not. */
  Optional<String> write(Path folder, RankLocation location) {
    String why = "";
    try {
      if (location.world().rank() == 0) {
        ModelWriter.Weights weights =
            (parameter, sink) -> {
              unread.remove(parameter);
              read(parameter, sink);
            };
        job.adapter()
            .ifPresentOrElse(
                adapter -> adapter.write(weights, folder, export),
                () -> ModelWriter.write(job.model(), weights, folder, export));
      }
    } catch (BadInputException | RunFailedException e) {
      why = String.valueOf(e.getMessage());
    }
    unread.forEach(parameter -> engine.readWeights(parameter, (_, _) -> {}));
    return Optional.of(location.share("export", why).getFirst()).filter(text -> !text.isEmpty());
  }

  /** Makes all collectives of the parameter before it throws what {@code sink} has thrown. */
  private void read(Parameter parameter, WeightSink sink) {
    engine.readWeights(
        parameter,
        (first, values) -> {
          try {
            if (failure == null) {
              sink.accept(first, values);
            }
          } catch (BadInputException | RunFailedException e) {
            failure = e;
          }
        });
    if (failure != null) {
      throw failure;
    }
  }
}
