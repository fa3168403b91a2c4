package io.zero4j.trainer.job;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import io.zero4j.config.Job;
import io.zero4j.models.Models;
import io.zero4j.models.file.TokenizerAssets;
import io.zero4j.models.lora.Adapter;
import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.data.Samples;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.TreeMap;
import java.util.stream.Stream;

/**
 * What the trainer keeps in a checkpoint beside the engine's state. Shuffling and dropout are
 * functions of the seed and a sample's position, so those two are all the random state there is.
 */
public final class RunState {
  static final String FINGERPRINT = "data.fingerprint";
  static final String ADAPTER = "model.adapter_config";

  private static final String MODEL = "model.config";
  private static final String POSITION = "data.position";
  private static final String ATTACHED = "file.";
  private static final String BATCH = "train_batch_size";

  /** Keys of {@code config.json} that leave the weights' meaning as it is. */
  private static final String INCIDENTAL =
      "_.*|.*(drop|dtype|version|use_cache|initializer_range|token_id).*";

  private RunState() {}

  /** The state after {@code position} samples. */
  static Map<String, String> of(TrainingJob job, Samples samples, long position) {
    Map<String, String> state = order(job, samples);
    state.put(MODEL, job.model().configJson());
    state.put(POSITION, Long.toString(position));
    state.put(BATCH, Integer.toString(job.batch().global()));
    return state;
  }

  /** All that decides which sample a position stands for. */
  static Map<String, String> order(TrainingJob job, Samples samples) {
    Job sections = job.config().job();
    return new TreeMap<>(
        Map.of(
            "train.seed",
            "" + sections.train().seed(),
            "data.sequence_length",
            "" + job.sequenceLength(),
            "data.shuffle",
            "" + sections.data().shuffle(),
            "data.samples",
            "" + samples.perEpoch(),
            FINGERPRINT,
            samples.fingerprint()));
  }

  /** The text of the model's {@code config.json}. */
  public static String modelConfig(Checkpoint checkpoint) {
    return required(checkpoint, MODEL, "(?s)\\s*\\{.*");
  }

  /** The adapter that it holds in place of a whole model, if any. */
  public static Optional<Adapter> adapter(Checkpoint checkpoint) {
    return Optional.ofNullable(checkpoint.state().get(ADAPTER))
        .map(
            json ->
                Adapter.described(modelConfig(checkpoint), json, "the adapter of " + checkpoint));
  }

  /** The files that belong with the model, by their names in a checkpoint, which is flat. */
  static Map<String, byte[]> attachments(TokenizerAssets tokenizerAssets) {
    Map<String, byte[]> flat = new TreeMap<>();
    tokenizerAssets.files().forEach((name, content) -> flat.put(name.replace('/', '.'), content));
    return flat;
  }

  /** A checkpoint's copies of those files. */
  public static TokenizerAssets tokenizerAssets(Checkpoint checkpoint) {
    TokenizerAssets files = TokenizerAssets.NONE;
    for (String key : checkpoint.state().keySet()) {
      String flat = key.startsWith(ATTACHED) ? key.substring(ATTACHED.length()) : "";
      String name = flat.replace(TokenizerAssets.TEMPLATES + ".", TokenizerAssets.TEMPLATES + "/");
      if (TokenizerAssets.includes(name)) {
        files = files.with(name, checkpoint.attachment(flat).orElseThrow());
      }
    }
    return files;
  }

  static RunPosition position(Checkpoint checkpoint) {
    return new RunPosition(
        checkpoint.steps(), Long.parseLong(required(checkpoint, POSITION, "\\d{1,18}")));
  }

  /**
   * The global batch of the last step. The first checkpoints do not hold it, so theirs is the mean.
   */
  private static long batch(Checkpoint checkpoint) {
    return checkpoint.state().containsKey(BATCH)
        ? Long.parseLong(required(checkpoint, BATCH, "\\d{1,18}"))
        : position(checkpoint).samples() / Math.max(1, checkpoint.steps());
  }

  private static String required(Checkpoint checkpoint, String key, String pattern) {
    String value = checkpoint.state().getOrDefault(key, "");
    if (!value.matches(pattern)) {
      throw new BadInputException(
          "the checkpoint %s has no %s, so zero4j train did not save it: load it through the Java API"
              .formatted(checkpoint, key));
    }
    return value;
  }

  /** Refuses a checkpoint whose weights fit this job's shapes but mean something else. */
  static void requireFits(Checkpoint checkpoint, TrainingJob job) {
    JsonNode saved = parse(checkpoint, modelConfig(checkpoint));
    for (Map.Entry<String, JsonNode> ours :
        parse(checkpoint, job.model().configJson()).properties()) {
      JsonNode theirs = saved.get(ours.getKey());
      if (theirs != null && !same(theirs, ours.getValue()) && !ours.getKey().matches(INCIDENTAL)) {
        throw checkpoint.ofAnotherModel(
            "its %s is %s, not %s".formatted(ours.getKey(), theirs, ours.getValue()));
      }
    }
    List<String> unmatched = unmatchedKeys(checkpoint, job);
    if (!unmatched.isEmpty()
        && !Models.mathematics(modelConfig(checkpoint), "the model of " + checkpoint)
            .equals(Models.mathematics(job.model().configJson(), MODEL))) {
      throw checkpoint.ofAnotherModel(
          "it computes something else, since " + String.join(", or ", unmatched));
    }
  }

  /** Refuses a checkpoint that lies past the job's end. */
  static void requireBeforeEnd(Checkpoint checkpoint, TrainingJob job, Samples samples) {
    RunPosition done = position(checkpoint);
    int steps = job.config().job().train().steps();
    if (job.config().job().epochs().isPresent()) {
      if (done.samples() - batch(checkpoint) >= Math.max(1, job.samplesInAll(samples))) {
        throw new BadInputException(
            "the checkpoint %s is of sample %d, but train.epochs ends at %d: raise that, since it counts all epochs of the run"
                .formatted(checkpoint, done.samples(), job.samplesInAll(samples)));
      }
      steps = job.lastStep(done, samples);
    }
    if (checkpoint.steps() > steps) {
      throw new BadInputException(
          "the checkpoint %s is of step %d, but train.steps is %d: raise that, since it counts all steps of the run"
              .formatted(checkpoint, checkpoint.steps(), steps));
    }
  }

  /** Each key of the model that only one side has, and the other leaves to its default. */
  private static List<String> unmatchedKeys(Checkpoint checkpoint, TrainingJob job) {
    JsonNode saved = parse(checkpoint, modelConfig(checkpoint));
    JsonNode ours = parse(checkpoint, job.model().configJson());
    return Stream.concat(saved.propertyStream(), ours.propertyStream())
        .map(Map.Entry::getKey)
        .filter(key -> !key.matches(INCIDENTAL) && saved.has(key) != ours.has(key))
        .filter(key -> saved.hasNonNull(key) || ours.hasNonNull(key))
        .map(
            key ->
                "%s was %s and is now %s"
                    .formatted(
                        key,
                        Objects.toString(saved.get(key), "the default"),
                        Objects.toString(ours.get(key), "the default")))
        .toList();
  }

  private static boolean same(JsonNode left, JsonNode right) {
    return (left.isNumber() && right.isNumber())
        ? left.doubleValue() == right.doubleValue()
        : left.equals(right);
  }

  private static JsonNode parse(Checkpoint checkpoint, String json) {
    try {
      return new ObjectMapper()
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS.mappedFeature())
          .readTree(json);
    } catch (JsonProcessingException e) {
      throw checkpoint.ofAnotherModel("its " + MODEL + " is not JSON");
    }
  }

  /** A warning if a step now holds another number of samples. */
  static Optional<String> changeOfBatch(Checkpoint checkpoint, TrainingJob job) {
    long before = batch(checkpoint);
    return !checkpoint.state().containsKey(BATCH) || before == job.batch().global()
        ? Optional.empty()
        : Optional.of(
            "warning: the global batch was %d and is now %d. The run ends at step %d, and the learning rate goes by steps; to keep the batch on any number of ranks, set %s to %d"
                .formatted(
                    before,
                    job.batch().global(),
                    job.config().job().train().steps(),
                    BATCH,
                    before));
  }
}
