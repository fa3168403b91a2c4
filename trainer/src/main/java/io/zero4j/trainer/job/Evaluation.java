package io.zero4j.trainer.job;

import io.zero4j.config.Job;
import io.zero4j.engine.ZeroConfig;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.sharding.Parameter;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.output.HeldOutLoss;
import java.util.List;

/** The loss of a job's model on its data, as a job of its own that takes no step. */
public final class Evaluation {
  /** What a job that is only evaluated may leave out. */
  public static final List<String> DEFAULTS =
      List.of("train_micro_batch_size_per_gpu=1", "optimizer.type=AdamW");

  /** Takes back what concerns only training, and could stand in the way of other ranks or data. */
  public static final List<String> OVERRIDES =
      List.of(
          "train.steps=1",
          "train.epochs=null",
          "train.eval_every=null",
          "data.holdout=null",
          "train_batch_size=null",
          "gradient_accumulation_steps=1",
          "scheduler=null",
          "gradient_compression=null");

  private Evaluation() {}

  /** The job whose samples are those to evaluate: {@code data.eval_path}, or else all. */
  public static TrainingJob job(ZeroConfig config, int ranks, boolean gpu) {
    Job sections = config.job();
    if (sections.data().format() == Job.Format.RANDOM) {
      throw new BadInputException(
          "data.format is random, which has no loss worth knowing: name a file in data.path");
    }
    ZeroConfig.Builder changed = config.toBuilder();
    sections
        .data()
        .heldOut()
        .path()
        .ifPresent(path -> changed.set("data.path", path).set("data.eval_path", null));
    if (sections.adapter().isEmpty()) {
      // Frozen weights take no gradients and no optimizer state, but an engine needs one that does.
      Parameter last =
          TrainingJob.modelOf(sections).parameters().stream()
              .filter(each -> each.shape().size() == 1)
              .toList()
              .getLast();
      changed
          .set("model.freeze", List.of("*", "!" + last.name()))
          .set("zero_optimization.zero_quantized_nontrainable_weights", null);
    }
    return TrainingJob.of(changed.build(), ranks, gpu);
  }

  /** Runs one rank. All get the same result. */
  public static HeldOutLoss on(TrainingJob job, Samples samples, RankLocation location) {
    location.requireSameJob(
        RunState.order(job, samples).entrySet().stream().map(Object::toString).toList());
    try (RankTrainer trainer = new RankTrainer(job, location, samples)) {
      return trainer.evaluate(samples.evaluated(), 0);
    }
  }
}
