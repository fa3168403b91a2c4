package io.zero4j.trainer.job;

import io.zero4j.engine.ZeroConfig;
import io.zero4j.engine.config.Batch;
import io.zero4j.engine.config.Context;
import io.zero4j.engine.config.Job;
import io.zero4j.engine.config.Resolved;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import io.zero4j.models.NamePatterns;
import io.zero4j.runtime.DataType;
import io.zero4j.trainer.data.RandomTokens;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.data.TokenFile;
import io.zero4j.trainer.data.Tokens;
import java.nio.file.Path;
import java.util.Map;
import java.util.Optional;
import org.jspecify.annotations.Nullable;

/** A config settled for a model, a number of ranks and a kind of device. Ranks may share it. */
public record TrainingJob(
    ZeroConfig config, LanguageModel model, Context context, Resolved resolved) {
  /**
   * Loads the model's description, and resolves the config for it.
   *
   * @throws BadInputException if either is refused
   */
  public static TrainingJob of(ZeroConfig config, int ranks, boolean gpu) {
    return of(config, modelOf(config.job()), ranks, gpu);
  }

  private static TrainingJob of(ZeroConfig config, LanguageModel model, int ranks, boolean gpu) {
    Context context = Context.job(ranks, gpu, model.hiddenSize());
    return new TrainingJob(config, model, context, config.resolve(context));
  }

  private static LanguageModel modelOf(Job job) {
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
          Models.fromConfig(json.toString(), "model.config", options);
      case Job.Preset(String name) -> Models.fromPreset(name, options);
    };
  }

  /** The same model on {@code ranks} ranks, with some keys set as {@code --set} would. */
  public TrainingJob with(Map<String, ? extends @Nullable Object> settings, int ranks) {
    ZeroConfig.Builder changed = config.toBuilder();
    settings.forEach(changed::set);
    return of(changed.build(), model, ranks, context.gpu());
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

  /**
   * Opens the data, whose ids are still to be checked against the vocabulary.
   *
   * @throws BadInputException if it cannot be read
   */
  public Tokens openTokens() {
    Job.Data data = config.job().data();
    return switch (data.format()) {
      case TEXT -> TokenFile.open(data.path().orElseThrow(), Byte.BYTES);
      case UINT16 -> TokenFile.open(data.path().orElseThrow(), Short.BYTES);
      case UINT32 -> TokenFile.open(data.path().orElseThrow(), Integer.BYTES);
      case RANDOM -> new RandomTokens(config.job().train().seed(), model.vocabulary());
    };
  }

  /**
   * The order in which this job takes {@code tokens}.
   *
   * @throws BadInputException if they are too few for one sample
   */
  public Samples samples(Tokens tokens) {
    return new Samples(
        tokens, sequenceLength(), config.job().data().shuffle(), config.job().train().seed());
  }
}
