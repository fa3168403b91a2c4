package io.zero4j.trainer.job;

import com.fasterxml.jackson.databind.JsonNode;
import io.zero4j.config.HubCache;
import io.zero4j.config.Job;
import io.zero4j.config.LoraKeys;
import io.zero4j.graph.Lora;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.ModelOptions;
import io.zero4j.models.Models;
import io.zero4j.models.NamePatterns;
import io.zero4j.models.lora.Adapter;
import io.zero4j.models.lora.LoraConfig;
import io.zero4j.models.lora.TargetModules;
import java.nio.file.Path;
import java.util.Optional;

/**
 * What a job's {@code model} section describes, without weights.
 *
 * @param model with its adapter, if it has one
 */
record JobModel(LanguageModel model, Optional<Adapter> adapter) {
  private static final String LORA = "model.lora";

  static JobModel of(Job job) {
    Job.Model section = job.model();
    ModelOptions options =
        new ModelOptions(
            job.train().seed(),
            section.dropout(),
            new NamePatterns("model.freeze", section.frozen()),
            new NamePatterns("model.no_decay", section.undecayed()));
    if (job.adapter().isEmpty()) {
      return new JobModel(load(job, options), Optional.empty());
    }
    // The patterns may name the adapter's parameters, so they wait for those.
    ModelOptions plain =
        new ModelOptions(options.seed(), options.dropout(), NamePatterns.NONE, NamePatterns.NONE);
    Adapter.Base local = Adapter.Base.of(load(job, plain), folderOf(job));
    Adapter.Base base =
        new Adapter.Base(
            local.model(),
            folderOf(job).flatMap(HubCache::nameOf).or(local::name),
            local.multimodal());
    ModelOptions adapted =
        job.quantizesBase()
            ? options.storing(Lora::overNf4)
            : job.usesFp8() ? options.storing(Lora::overFp8) : options;
    Adapter adapter =
        switch (job.adapter().orElseThrow()) {
          case LoraKeys.Saved(Path folder) -> Adapter.read(base, folder, adapted);
          case LoraKeys.Fresh keys -> Adapter.fresh(base, configOf(keys), adapted);
        };
    return new JobModel(adapter.model(), Optional.of(adapter));
  }

  static Optional<Path> folderOf(Job job) {
    return job.model().source() instanceof Job.Folder(Path path)
        ? Optional.of(path)
        : Optional.empty();
  }

  private static LanguageModel load(Job job, ModelOptions options) {
    return switch (job.model().source()) {
      case Job.Folder(Path path) -> Models.fromFolder(path, options);
      case Job.ConfigFile(Path path) -> Models.fromConfig(path, options);
      case Job.InlineConfig(var json) ->
          Models.fromInlineConfig(json.toString(), "model.config", options);
      case Job.Preset(String name) ->
          Models.fromPreset(name, options, job.sequenceLength().orElse(0));
    };
  }

  private static LoraConfig configOf(LoraKeys.Fresh keys) {
    JsonNode targets = keys.targets();
    return new LoraConfig(
        LORA,
        keys.rank(),
        keys.alpha(),
        keys.dropout(),
        keys.rankStabilized(),
        targets.isTextual()
            ? TargetModules.of(targets.asText(), LORA)
            : TargetModules.of(targets.valueStream().map(JsonNode::asText).toList()),
        keys.modulesToSave());
  }
}
