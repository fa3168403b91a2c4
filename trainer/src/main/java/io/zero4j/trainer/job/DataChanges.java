package io.zero4j.trainer.job;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.data.Corpus;
import io.zero4j.trainer.data.Samples;
import io.zero4j.trainer.data.TextCodec;
import io.zero4j.trainer.data.Tokenizer;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

/**
 * How a job's samples differ from those that a checkpoint was trained on.
 *
 * @param found a sentence for each change, by its name in {@code train.allow_changes}
 */
record DataChanges(Checkpoint checkpoint, Map<String, String> found, List<String> allowed) {
  static DataChanges since(Checkpoint checkpoint, TrainingJob job, Samples samples) {
    Map<String, String> found = new LinkedHashMap<>();
    Map<String, String> now = RunState.order(job, samples);
    // The first release kept no fingerprint, so its data is known by the number of samples alone.
    Function<String, Optional<String>> change =
        key ->
            Optional.ofNullable(checkpoint.state().get(key))
                .filter(saved -> !saved.equals(now.get(key)))
                .map(saved -> "%s was %s and is now %s".formatted(key, saved, now.get(key)));
    change.apply("train.seed").ifPresent(how -> found.put("seed", how));
    change.apply("data.shuffle").ifPresent(how -> found.put("shuffle", how));
    change.apply("data.sequence_length").ifPresent(how -> found.put("sequence_length", how));
    Optional<String> ofTokenizer =
        samples.codec().flatMap(codec -> changeOfTokenizer(checkpoint, job, codec));
    ofTokenizer.ifPresent(how -> found.put("tokenizer", how));
    // Another tokenizer gives other ids, and another length another number of samples.
    if (ofTokenizer.isEmpty() || !isText(job)) {
      change
          .apply(RunState.FINGERPRINT)
          .map(
              _ ->
                  "the data gives other ids, so its files, its fields, data.pack or the tokenizer's marks have changed")
          .or(() -> change.apply("data.samples").filter(_ -> !found.containsKey("sequence_length")))
          .ifPresent(how -> found.put("data", how));
    }
    return new DataChanges(checkpoint, found, job.config().job().allowedChanges());
  }

  private static Optional<String> changeOfTokenizer(
      Checkpoint checkpoint, TrainingJob job, TextCodec codec) {
    Optional<Path> saved = checkpoint.attachment(Tokenizer.NAME);
    if (!(codec instanceof Tokenizer tokenizer)) {
      return saved.map(file -> "data.tokenizer was " + file + " and is now bytes");
    }
    return saved.isEmpty()
        ? Optional.of("data.tokenizer was bytes and is now " + tokenizer).filter(_ -> isText(job))
        : tokenizer
            .differenceFrom(saved.get())
            .map(how -> "the tokenizer %s is another (%s)".formatted(tokenizer, how));
  }

  private static boolean isText(TrainingJob job) {
    return Corpus.isText(job.config().job().data().format());
  }

  /** Refuses any change that the job does not say is meant. */
  void requireAllowed() {
    if (!allowed.containsAll(found.keySet())) {
      throw new BadInputException(
          "the checkpoint %s was trained on other samples: %s. Undo that; or, if it is meant, set train.allow_changes to %s"
              .formatted(
                  checkpoint, String.join("; ", found.values()), String.join(",", found.keySet())));
    }
  }

  List<String> notes() {
    return found.values().stream()
        .map(change -> "As train.allow_changes permits, " + change)
        .toList();
  }
}
