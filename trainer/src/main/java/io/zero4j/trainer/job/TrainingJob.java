package io.zero4j.trainer.job;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.engine.config.Batch;
import io.zero4j.engine.config.Context;
import io.zero4j.engine.config.Job;
import io.zero4j.engine.config.Resolved;
import io.zero4j.models.Export;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import io.zero4j.models.NamePatterns;
import io.zero4j.runtime.DataType;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.data.Tokens;
import io.zero4j.trainer.data.Windows;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A config settled for a model, a number of ranks and a kind of device. Ranks may share it. */
public record TrainingJob(
    ZeroConfig config, LanguageModel model, Context context, Resolved resolved) {
  /**
   * Loads the model's description, and resolves the config for it. With {@code train.epochs} it
   * also opens the data, to count the steps.
   *
   * @throws BadInputException if either is refused
   */
  public static TrainingJob of(ZeroConfig config, int ranks, boolean gpu) {
    TrainingJob job = of(config, modelOf(config.job()), ranks, gpu);
    if (config.job().epochs().isEmpty()) {
      return job;
    }
    try (Corpus data = job.openData()) {
      return job.countedFrom(Position.START, data.samples());
    }
  }

  /** This job with the steps that end its {@code train.epochs}, when it goes on from there. */
  TrainingJob countedFrom(Position done, Samples samples) {
    return config.job().epochs().isEmpty()
        ? this
        : of(config.withCountedSteps(lastStep(done, samples)), model, ranks(), context.gpu());
  }

  /** The step that ends {@code train.epochs}, or {@code train.steps} if that is less. */
  int lastStep(Position done, Samples samples) {
    long left = Math.max(0, samplesInAll(samples) - done.samples());
    int most = config.toBuilder().build().job().train().steps();
    return Math.clamp(done.steps() + Math.ceilDiv(left, batch().global()), 1, most);
  }

  /** What {@code train.epochs} come to. */
  long samplesInAll(Samples samples) {
    return Math.round(config.job().epochs().orElseThrow() * (double) samples.perEpoch());
  }

  private static TrainingJob of(ZeroConfig config, LanguageModel model, int ranks, boolean gpu) {
    Context context =
        Context.job(ranks, gpu, model.hiddenSize()).withUnusedModelKeys(Models.unusedKeys(model));
    return new TrainingJob(config, model, context, config.resolve(context));
  }

  /** The description of a job's model, without its weights. */
  public static LanguageModel modelOf(Job job) {
    ModelOptions options =
        new ModelOptions(
            job.train().seed(),
            job.model().dropout(),
            new NamePatterns("model.freeze", job.model().frozen()),
            new NamePatterns("model.no_decay", job.model().undecayed()));
    return switch (job.model().source()) {
      case Job.Folder(Path path) -> Models.fromFolder(path, options);
      case Job.ConfigFile(Path path) -> Models.fromConfig(path, options);
      case Job.InlineConfig(var json) ->
          Models.fromInlineConfig(json.toString(), "model.config", options);
      case Job.Preset(String name) -> Models.fromPreset(name, options);
    };
  }

  /** The same model on {@code ranks} ranks, with some keys set as {@code --set} would. */
  public TrainingJob with(Map<String, ? extends @Nullable Object> settings, int ranks) {
    ZeroConfig.Builder changed = config.toBuilder();
    settings.forEach(changed::set);
    ZeroConfig built = changed.build();
    boolean counted = built.job().epochs().isPresent();
    return of(
        counted ? built.withCountedSteps(config.job().train().steps()) : built,
        model,
        ranks,
        context.gpu());
  }

  public int ranks() {
    return context.ranks();
  }

  public int stage() {
    return resolved.sharding().stage();
  }

  /** The type of weights and activations. */
  public DataType type() {
    return resolved.sharding().precision().compute();
  }

  public Batch batch() {
    return resolved.batch().orElseThrow();
  }

  public int sequenceLength() {
    return config.job().data().sequenceLength();
  }

  /** The tokens of all ranks in one optimizer step. */
  public long tokensPerStep() {
    return (long) batch().global() * sequenceLength();
  }

  /** The Hugging Face folder that the first weights come from, if they are not fresh. */
  public Optional<Path> startingFolder() {
    return config.job().model().source() instanceof Job.Folder(Path path)
        ? Optional.of(path)
        : Optional.empty();
  }

  /** See {@link Corpus#open}. */
  public Corpus openData() {
    return Corpus.open(config.job(), model);
  }

  /** The job's samples as if its data were {@code tokens}. */
  public Samples samples(Tokens tokens) {
    Job job = config.job();
    return new Samples(
        new Windows(tokens, sequenceLength()), job.data().shuffle(), job.train().seed());
  }

  /** How the model is saved, and with which files. */
  public Export export(Samples samples) {
    Job job = config.job();
    return new Export(job.export().type(), job.export().shardBytes(), samples.companions());
  }
}
