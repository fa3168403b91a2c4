package io.zero4j.cuda;

import static org.bytedeco.cuda.global.cudart.cudaEventDefault;
import static org.bytedeco.cuda.global.cudart.cudaStreamCaptureModeRelaxed;

import io.zero4j.runtime.RunFailedException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Optional;
import java.util.function.IntToDoubleFunction;
import java.util.function.Supplier;
import java.util.stream.Stream;

/** Times ways of doing one piece of work on an idle device. */
final class Autotuner implements AutoCloseable {
  /** About half a millisecond on a large card: less work is repeated to fill a trial. */
  private static final long TRIAL_FLOPS = 300_000_000_000L;

  private static final int MOST_REPEATS = 32;
  private static final int MOST_ROUNDS = 7;
  private static final float BUDGET_MILLIS = 50;

  private record Trial(int index, CudaGraph graph, List<Float> millis) {
    float median() {
      return millis.stream().sorted().toList().get((millis.size() - 1) / 2);
    }
  }

  private final CudaStream stream;
  private final int repeats;
  private final List<Trial> trials = new ArrayList<>();

  Autotuner(CudaStream stream, long flops) {
    this.stream = stream;
    repeats = Math.clamp(TRIAL_FLOPS / flops, 1, MOST_REPEATS);
  }

  /**
   * The winner of an earlier race, or else of this one. If another rank finishes first, its choice
   * stands, since that is what the next run finds.
   */
  static Optional<Integer> remembered(
      DiskCache cache, List<String> key, Supplier<Optional<Integer>> autotuner) {
    Supplier<Optional<Integer>> recall = () -> cache.get(key).map(value -> (int) value[0]);
    Optional<Integer> winner = recall.get().or(autotuner);
    Optional<Integer> stored = recall.get();
    if (stored.isEmpty()) {
      winner.ifPresent(index -> cache.put(key, new byte[] {index.byteValue()}));
    }
    return stored.or(() -> winner);
  }

  /**
   * Captures a way as a graph, so that the time of short work is not that of launching it.
   *
   * @throws RunFailedException if the library refuses the call
   */
  void enter(int index, Runnable call) {
    CudaGraph graph =
        CudaGraph.instantiate(
            stream,
            cudaStreamCaptureModeRelaxed,
            () -> {
              for (int i = 0; i < repeats; i++) {
                call.run();
              }
            });
    trials.add(new Trial(index, graph, new ArrayList<>()));
  }

  /** The index of the fastest way. They take turns, so that a drifting clock treats them alike. */
  Optional<Integer> winner() {
    return winner(_ -> 1);
  }

  /** The same, with each way's time multiplied by the {@code handicap} of its index. */
  Optional<Integer> winner(IntToDoubleFunction handicap) {
    if (trials.isEmpty()) {
      return Optional.empty();
    }
    Watchdog watchdog = stream.device().watchdog();
    try (CudaEvent start = new CudaEvent(watchdog, cudaEventDefault);
        CudaEvent end = new CudaEvent(watchdog, cudaEventDefault)) {
      trials.getFirst().graph().launch(); // Or the first would pay for cold caches.
      float spent = 0;
      for (int turn = 0; turn < MOST_ROUNDS * trials.size() && spent < BUDGET_MILLIS; turn++) {
        Trial trial = trials.get(turn % trials.size());
        stream.record(start);
        trial.graph().launch();
        stream.record(end);
        float millis = end.millisSince(start);
        trial.millis().add(millis);
        spent += millis;
      }
    }
    return timed()
        .min(
            Comparator.comparingDouble(
                trial -> trial.median() * handicap.applyAsDouble(trial.index())))
        .map(Trial::index);
  }

  private Stream<Trial> timed() {
    return trials.stream().filter(trial -> !trial.millis().isEmpty());
  }

  /** The microseconds that each way took. */
  @Override
  public String toString() {
    return timed()
        .map(trial -> trial.index + ": " + Math.round(1000 * trial.median() / repeats) + " us")
        .toList()
        .toString();
  }

  @Override
  public void close() {
    trials.forEach(trial -> trial.graph().close());
  }
}
