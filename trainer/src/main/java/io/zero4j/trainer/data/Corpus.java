package io.zero4j.trainer.data;

import io.zero4j.config.DataMix;
import io.zero4j.config.Job;
import io.zero4j.models.LanguageModel;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.Closer;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.LongStream;
import java.util.stream.Stream;

/** A job's data, opened: found, tokenized if need be, mapped, and split. */
public final class Corpus implements AutoCloseable {
  private static final double DEFAULT_HOLDOUT = 0.05;
  private static final double MUCH_PADDING = 0.3;
  private static final long MOST_DEFAULT_HOLDOUT = 1000;

  private final Job.Data data;
  private final boolean packs;
  private final int vocabulary;
  private final Closer resources;
  private final List<RowLoader> loaders = new ArrayList<>();
  private final List<String> remarks = new ArrayList<>();
  private final Samples samples;

  /** The files of {@code data.path}, or of one entry of {@code data.mix}. */
  private record Found(Job.Data data, Optional<DataFiles> files, Optional<DataFiles> apart) {}

  /** The rows of those. */
  private record Part(
      Rows rows,
      Optional<Rows> heldOut,
      String fingerprint,
      List<Integer> ends,
      boolean chat,
      boolean records) {}

  private Corpus(Job job, LanguageModel model, Closer resources) {
    this.data = job.data();
    this.packs = job.packs();
    this.vocabulary = model.vocabulary();
    this.resources = resources;
    long seed = job.train().seed();
    List<DataMix.Ingredient> mix = job.mix();
    List<Found> found =
        (mix.isEmpty() ? Stream.of(data) : mix.stream().map(DataMix.Ingredient::data))
            .map(this::find)
            .toList();
    List<DataFiles> apart = found.stream().flatMap(each -> each.apart.stream()).toList();

    TokenizerChoice choice = new TokenizerChoice(job, model);
    Optional<TextCodec> codec = choice.open();
    codec.ifPresent(open -> resources.add(open::close));
    List<Part> parts = found.stream().map(each -> load(each, apart, choice, codec, seed)).toList();
    if (data.chatTemplate().isPresent() && parts.stream().noneMatch(Part::chat)) {
      throw new BadInputException(
          "data.chat_template has no conversation to write: name the field that holds them in data.messages, or take the key out");
    }

    if (packs && parts.stream().noneMatch(Part::records)) {
      throw new BadInputException(
          "data.pack is for conversations, and for prompts with completions; this data fills its rows already: take the key out");
    }

    List<Rows> rows = parts.stream().map(Part::rows).toList();
    List<Rows> heldOut = parts.stream().flatMap(part -> part.heldOut.stream()).toList();
    List<Double> weights = mix.stream().map(DataMix.Ingredient::weight).toList();
    Rows all = mix.isEmpty() ? rows.getFirst() : MixedRows.weighted(rows, weights);
    if (all instanceof MixedRows mixed) {
      remarks.add(
          "Mix: an epoch takes %s rows from sources of %s"
              .formatted(mixed.takes(), rows.stream().map(Rows::count).toList()));
    }
    samples =
        new Samples(
            all,
            data.shuffle(),
            seed,
            Optional.of(heldOut).filter(some -> !some.isEmpty()).map(MixedRows::joined),
            codec,
            all instanceof MixedRows mixed
                ? TokenCache.digest(
                    parts.stream().map(Part::fingerprint).toList() + " " + mixed.takes())
                : parts.getFirst().fingerprint,
            choice.tokenizerAssets(
                parts.stream().flatMap(part -> part.ends.stream()).distinct().toList()));
  }

  /** A data set's own split is held out, unless the job says what to hold out. */
  private Found find(Job.Data given) {
    Job.Data section = DataFiles.withFormatOfFiles(given);
    Optional<DataFiles> apart =
        section
            .heldOut()
            .path()
            .map(path -> DataFiles.find(DataFiles.HELD_OUT, path, section))
            .map(DataSplits::heldOutOf);
    Optional<DataSplits> splits =
        section
            .path()
            .map(path -> DataFiles.find(DataFiles.TRAINING, path, section))
            .map(all -> DataSplits.of(apart.map(all::without).orElse(all)));
    Optional<DataFiles> own =
        splits
            .flatMap(DataSplits::heldOut)
            .filter(_ -> apart.isEmpty() && section.heldOut().share().isEmpty());
    own.ifPresent(
        split ->
            remarks.add(
                "The data set's own split is held out, from " + split.files().getFirst() + " on"));
    return new Found(section, splits.map(DataSplits::training), apart.or(() -> own));
  }

  /** Loads one source, less the files that any source holds out. */
  private Part load(
      Found found,
      List<DataFiles> apart,
      TokenizerChoice choice,
      Optional<TextCodec> codec,
      long seed) {
    Optional<DataFiles> files =
        found.files.map(all -> apart.stream().reduce(all, DataFiles::without));
    Optional<Tokenizing> tokenizing =
        codec
            .filter(_ -> isText(found.data.format()))
            .map(
                open ->
                    Tokenizing.of(
                        found.data,
                        files.orElseThrow(),
                        () -> choice.template(open),
                        open,
                        vocabulary));
    RowLoader loader = new RowLoader(found.data, tokenizing, resources);
    loaders.add(loader);
    RowLoader.Loaded loaded = files.map(loader::load).orElseGet(() -> random(seed));
    Rows rows = loaded.rows();
    Optional<Rows> heldOut = found.apart.map(loader::load).map(RowLoader.Loaded::rows);
    if (heldOut.isEmpty()
        && (data.heldOut().share().isPresent() || data.heldOut().every().isPresent())) {
      long kept = rows.count() - holdout(rows.count());
      heldOut = Optional.of(rows.slice(kept, rows.count() - kept));
      rows = rows.slice(0, kept);
    }
    requireLoss(rows, "left to train on");
    heldOut.ifPresent(some -> requireLoss(some, "held out"));
    boolean records = tokenizing.filter(Tokenizing::makesRows).isPresent();
    return new Part(
        records ? filled(rows) : rows,
        heldOut.map(some -> packs && records ? new PackedRows(some) : some),
        packs
            ? TokenCache.digest(loaded.fingerprint().get() + " packed")
            : loaded.fingerprint().get(),
        tokenizing.map(how -> how.endsOf(loaded.rows())).orElse(List.of()),
        tokenizing.flatMap(Tokenizing::chat).isPresent(),
        records);
  }

  /** The records' rows, packed if the job asks for it, with a remark on their padding. */
  private Rows filled(Rows records) {
    Rows rows = packs ? new PackedRows(records) : records;
    double tokens = LongStream.range(0, records.count()).map(records::tokens).sum();
    double padding = 1 - tokens / rows.count() / rows.length();
    remarks.add(
        String.format(
            Locale.ROOT,
            "Padding: %.0f%% of %,d rows of %d tokens%s",
            100 * padding,
            rows.count(),
            rows.length(),
            !packs && padding > MUCH_PADDING
                ? "; data.pack would put several records in a row, and so more in a step"
                : ""));
    return rows;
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
    return FileKind.of(format) != FileKind.IDS;
  }

  public Samples samples() {
    return samples;
  }

  /** What was found and decided, in sentences for people. Warnings come last. */
  public List<String> notes() {
    Stream<String> heldOut =
        samples.heldOut().stream()
            .map(Rows::count)
            .map(
                count ->
                    String.format(
                        Locale.ROOT, "Held out: %,d %s", count, count == 1 ? "sample" : "samples"));
    return Stream.of(
            loaders.stream().flatMap(loader -> loader.notes().stream()), remarks.stream(), heldOut)
        .flatMap(some -> some)
        .sorted(Comparator.comparing(note -> note.startsWith("warning")))
        .toList();
  }

  /**
   * Looks at every id that was not made here.
   *
   * @throws BadInputException at the first that the model lacks
   */
  public void check() {
    loaders.forEach(
        loader -> loader.readyMade().forEach(tokens -> tokens.requireBelow(vocabulary)));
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
