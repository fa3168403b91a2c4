package io.zero4j.trainer.job;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.checkpoint.Checkpoint;
import io.zero4j.trainer.data.Samples;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * How a job's samples differ from those that a checkpoint was trained on.
 *
 * @param found a sentence for each change, by its name in {@code train.allow_changes}
 */
record DataChanges(Checkpoint checkpoint, Map<String, String> found, List<String> allowed) {
  static DataChanges since(Checkpoint checkpoint, TrainingJob job, Samples samples) {
    Map<String, String> saved = checkpoint.state();
    Map<String, String> now = RunState.order(job, samples);
    Map<String, String> found = new LinkedHashMap<>();
    for (String key :
        List.of("train.seed", "data.sequence_length", "data.shuffle", "data.samples")) {
      if (saved.containsKey(key) && !saved.get(key).equals(now.get(key))) {
        found.put(
            key.substring(key.indexOf('.') + 1).replace("samples", "data"),
            "%s was %s and is now %s".formatted(key, saved.get(key), now.get(key)));
      }
    }
    return new DataChanges(checkpoint, found, job.config().job().allowedChanges());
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
