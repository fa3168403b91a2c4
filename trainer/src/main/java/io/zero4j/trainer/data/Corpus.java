package io.zero4j.trainer.data;

import io.zero4j.engine.config.Job;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.file.Companions;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.Closer;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** A job's data, opened: found, tokenized if need be, mapped, and split. */
public final class Corpus implements AutoCloseable {
  private static final double DEFAULT_HOLDOUT = 0.05;
  private static final long MOST_DEFAULT_HOLDOUT = 1000;

  private final Job.Data data;
  private final int vocabulary;
  private final Closer resources;
  private final RowLoader loader;
  private final Samples samples;

  private Corpus(Job job, LanguageModel model, Closer resources) {
    this.data = job.data();
    this.vocabulary = model.vocabulary();
    this.resources = resources;
    long seed = job.train().seed();
    Optional<DataFiles> apart = find(DataFiles.HELD_OUT, data.heldOut().path());
    Optional<DataFiles> files =
        find(DataFiles.TRAINING, data.path()).map(all -> apart.map(all::without).orElse(all));
    files.ifPresent(DataFiles::requireOneSplit);

    TokenizerChoice choice = new TokenizerChoice(job, model);
    Optional<Codec> codec = choice.open();
    codec.ifPresent(open -> resources.add(open::close));
    Optional<Tokenizing> tokenizing =
        codec
            .filter(_ -> isText(data.format()))
            .map(open -> new Tokenizing(data.format(), data.fields(), open, vocabulary));
    Companions companions = choice.companions(tokenizing.map(Tokenizing::ends).orElse(List.of()));

    loader = new RowLoader(data, tokenizing, resources);
    RowLoader.Loaded loaded = files.map(loader::load).orElseGet(() -> random(seed));
    Rows rows = loaded.rows();
    Optional<Rows> heldOut = apart.map(loader::load).map(RowLoader.Loaded::rows);
    if (heldOut.isEmpty()
        && (data.heldOut().share().isPresent() || data.heldOut().every().isPresent())) {
      long kept = rows.count() - holdout(rows.count());
      heldOut = Optional.of(rows.slice(kept, rows.count() - kept));
      rows = rows.slice(0, kept);
    }
    requireLoss(rows, "left to train on");
    heldOut.ifPresent(some -> requireLoss(some, "held out"));
    samples =
        new Samples(
            rows, data.shuffle(), seed, heldOut, codec, loaded.fingerprint().get(), companions);
  }

  /**
   * Opens the data. Ids that come ready made are still to be {@linkplain #check checked}.
   *
   * @throws BadInputException if it cannot be read, or is too little for one sample
   */
  public static Corpus open(Job job, LanguageModel model) {
    model.checkLength(job.data().sequenceLength()); // Now, since tokenizing can take hours.
    Closer resources = new Closer();
    try {
      return new Corpus(job, model, resources);
    } catch (RuntimeException failure) {
      try (resources) {
        throw failure;
      }
    }
  }

  /** Whether data of that format is tokenized here. */
  public static boolean isText(Job.Format format) {
    return format == Job.Format.TEXT || format == Job.Format.JSONL;
  }

  public Samples samples() {
    return samples;
  }

  /** What was found and decided, in sentences for people. */
  public List<String> notes() {
    Stream<String> heldOut =
        samples.heldOut().stream()
            .map(Rows::count)
            .map(
                count ->
                    String.format(
                        Locale.ROOT, "Held out: %,d %s", count, count == 1 ? "sample" : "samples"));
    return Stream.concat(loader.notes().stream(), heldOut).toList();
  }

  /**
   * Looks at every id that was not made here.
   *
   * @throws BadInputException at the first that the model lacks
   */
  public void check() {
    loader.readyMade().forEach(tokens -> tokens.requireBelow(vocabulary));
  }

  private Optional<DataFiles> find(String key, Optional<Path> path) {
    return path.map(named -> DataFiles.find(key, named, data));
  }

  private RowLoader.Loaded random(long seed) {
    return new RowLoader.Loaded(
        new Windows(new RandomTokens(seed, vocabulary), data.sequenceLength()), () -> "random");
  }

  private void requireLoss(Rows part, String role) {
    if (LongStream.range(0, part.count()).mapToObj(part::row).noneMatch(Row::hasLoss)) {
      throw new BadInputException(
          "none of the %d records %s has a completion within %d tokens, so they have no loss: raise data.sequence_length, or change data.holdout"
              .formatted(part.count(), role, data.sequenceLength()));
    }
  }

  private long holdout(long rows) {
    double share =
        data.heldOut()
            .share()
            .orElse(Math.min(DEFAULT_HOLDOUT, (double) MOST_DEFAULT_HOLDOUT / rows));
    long count = Math.max(1, Math.round(share < 1 ? share * rows : share));
    if (count >= rows) {
      throw new BadInputException(
          "data.holdout would take %d of the %d samples, and leave none to train on: hold out less, or use more data"
              .formatted(count, rows));
    }
    return count;
  }

  @Override
  public void close() {
    resources.close();
  }
}
