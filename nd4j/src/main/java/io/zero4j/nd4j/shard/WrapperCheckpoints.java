package io.zero4j.nd4j.shard;

import io.zero4j.runtime.BadInputException;
import io.zero4j.sharding.checkpoint.Checkpoint;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.nd4j.linalg.factory.Nd4j;

/**
 * A wrapper's checkpoints: the engine's state, and beside it the counters and ND4J's random state.
 */
final class WrapperCheckpoints {
  private static final String OURS = "nd4j.";
  private static final String ITERATION = OURS + "iteration";
  private static final String EPOCH = OURS + "epoch";
  private static final String RANDOM = OURS + "random";
  private static final String UPDATER = OURS + "updater.";

  private final Shards shards;
  private final StepCounter.Client client;
  private Runnable restoreClient = () -> {};

  WrapperCheckpoints(Shards shards, StepCounter.Client client) {
    this.shards = shards;
    this.client = client;
  }

  void save(Path folder, Map<String, String> own) {
    if (own.keySet().stream().anyMatch(key -> key.startsWith(OURS))) {
      throw new BadInputException(
          "keys that start with " + OURS + " are the wrapper's: name your state otherwise");
    }

    shards.engine().awaitSave();
    Map<String, String> state = updaters();
    state.putAll(own);
    client.state().forEach((key, value) -> state.put(OURS + key, value));
    state.put(ITERATION, "" + client.iteration());
    state.put(EPOCH, "" + client.epoch());
    String random = Nd4j.getRandom().rootState() + " " + Nd4j.getRandom().nodeState();
    state.put(RANDOM, String.join(" ", shards.rank().location().share(random)));
    shards.engine().save(folder, state);
  }

  Map<String, String> load(Path folder) {
    Map<String, String> state =
        new TreeMap<>(shards.engine().checkpoints().load(folder, this::inspect).state());
    shards.weightCopies().forget();
    shards.blocks().forEach(shards::keepGathered);
    restoreClient.run();
    client.resume(
        Integer.parseInt(state.getOrDefault(ITERATION, "")),
        Integer.parseInt(state.getOrDefault(EPOCH, "")));
    long[] random =
        Arrays.stream(state.getOrDefault(RANDOM, "").split(" "))
            .mapToLong(Long::parseLong)
            .toArray();
    if (random.length == 2 * shards.rank().count()) {
      Nd4j.getRandom()
          .setStates(random[2 * shards.rank().index()], random[2 * shards.rank().index() + 1]);
    } else {
      shards.seed(random[0] ^ random[1]);
    }
    state.keySet().removeIf(key -> key.startsWith(OURS));
    return state;
  }

  /** The engine sees only the number of moments, which several updaters have in common. */
  private Map<String, String> updaters() {
    Map<String, String> kinds = new TreeMap<>();
    for (TensorGroup block : shards.blocks()) {
      block
          .tensors()
          .forEach(
              tensor ->
                  tensor
                      .rule()
                      .ifPresent(
                          rule ->
                              kinds.put(
                                  UPDATER + tensor.name(),
                                  rule.updateSpec().updater().getClass().getSimpleName())));
    }
    return kinds;
  }

  private void inspect(Checkpoint checkpoint) {
    Map<String, String> saved = checkpoint.state();
    if (!saved.keySet().containsAll(List.of(ITERATION, EPOCH, RANDOM))) {
      throw new BadInputException(
          "the checkpoint " + checkpoint + " was not saved by a wrapper: load it as it was saved");
    }
    Map<String, String> ours = new TreeMap<>();
    saved.forEach(
        (key, value) -> {
          if (key.startsWith(OURS)) {
            ours.put(key.substring(OURS.length()), value);
          }
        });
    restoreClient = client.restorer(ours);
    updaters()
        .forEach(
            (key, kind) -> {
              if (!kind.equals(saved.get(key))) {
                throw checkpoint.ofAnotherModel(
                    "the updater of %s is %s, not %s"
                        .formatted(
                            key.substring(UPDATER.length()),
                            saved.getOrDefault(key, "none"),
                            kind));
              }
            });
  }
}
