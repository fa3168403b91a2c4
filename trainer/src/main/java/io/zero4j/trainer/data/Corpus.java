package io.zero4j.trainer.data;

import io.zero4j.engine.config.Job;
import io.zero4j.models.LanguageModel;
import io.zero4j.models.file.Companions;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.host.UserCache;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.stream.LongStream;

/** A job's data, opened: found, tokenized if need be, mapped, and split. */
public final class Corpus implements AutoCloseable {
  private static final double DEFAULT_HOLDOUT = 0.05;
  private static final long MOST_DEFAULT_HOLDOUT = 1000;

  /** A larger vocabulary is more than bytes and some marks. */
  private static final int MOST_BYTE_IDS = 512;

  private final Job.Data data;
  private final LanguageModel model;
  private final Closer resources;
  private final Codec codec;
  private final List<Tokens> unchecked = new ArrayList<>();
  private final List<String> notes = new ArrayList<>();
  private final Samples samples;

  private Corpus(Job job, LanguageModel model, Closer resources) {
    this.data = job.data();
    this.model = model;
    this.resources = resources;
    Optional<Path> tokenizer = tokenizerOf(job);
    codec =
        tokenizer
            .<Codec>map(file -> new Tokenizer(file, model.configJson()))
            .orElseGet(ByteCodec::new);
    resources.add(codec::close);
    if (tokenizer.isEmpty()
        && isText()
        && model.vocabulary() > MOST_BYTE_IDS
        && job.model().source() instanceof Job.Folder(Path folder)) {
      note(
          "warning: %s has no %s, so the data is read as bytes, not as the model's %,d tokens: set data.tokenizer to the one that AutoTokenizer's save_pretrained writes",
          folder, Tokenizer.NAME, model.vocabulary());
    }
    Optional<DataFiles> apart = data.heldOut().path().map(path -> find("data.eval_path", path));
    Rows rows =
        data.path()
            .map(path -> find("data.path", path))
            .map(files -> rowsOf(apart.map(others -> without(files, others)).orElse(files)))
            .orElseGet(
                () ->
                    new Windows(
                        new RandomTokens(job.train().seed(), model.vocabulary()),
                        data.sequenceLength()));
    Optional<Rows> heldOut = apart.map(this::rowsOf);
    if (heldOut.isEmpty()
        && (data.heldOut().share().isPresent() || data.heldOut().every().isPresent())) {
      long kept = rows.count() - holdout(rows.count());
      heldOut = Optional.of(rows.slice(kept, rows.count() - kept));
      rows = rows.slice(0, kept);
      checkSplit(rows, heldOut.get());
    }
    heldOut.ifPresent(
        some -> note("Held out: %,d %s", some.count(), some.count() == 1 ? "sample" : "samples"));
    samples =
        new Samples(
            rows,
            data.shuffle(),
            job.train().seed(),
            heldOut,
            Optional.of(codec).filter(_ -> isText() || tokenizer.isPresent()),
            "none",
            companions(job, tokenizer));
  }

  private Companions companions(Job job, Optional<Path> tokenizer) {
    Companions files = Companions.NONE;
    if (job.model().source() instanceof Job.Folder(Path folder)) {
      files = files.withGenerationIn(folder);
      files = tokenizer.isEmpty() ? files.withTokenizerIn(folder) : files;
    }
    if (tokenizer.isPresent()) {
      files =
          files
              .withTokenizerIn(tokenizer.get().resolveSibling(""))
              .with(Companions.TOKENIZER, tokenizer.get())
              .stoppingAt(codec.marks().end().stream().boxed().toList(), model.configJson(), true);
    }
    return files;
  }

  /**
   * Opens the data. Ids that come ready made are still to be {@linkplain #check checked}.
   *
   * @throws BadInputException if it cannot be read, or is too little for one sample
   */
  public static Corpus open(Job job, LanguageModel model) {
    Closer resources = new Closer();
    try {
      return new Corpus(job, model, resources);
    } catch (RuntimeException failure) {
      try (resources) {
        throw failure;
      }
    }
  }

  /**
   * The job's {@code tokenizer.json}: the one that it names, or else that of its model's folder.
   */
  public static Optional<Path> tokenizerOf(Job job) {
    Optional<Path> ofModel =
        job.model().source() instanceof Job.Folder(Path folder)
                && job.data().format() != Job.Format.RANDOM
            ? Optional.of(folder.resolve(Tokenizer.NAME)).filter(Files::exists)
            : Optional.empty();
    return job.data()
        .tokenizer()
        .path()
        .map(path -> Files.isDirectory(path) ? path.resolve(Tokenizer.NAME) : path)
        .or(() -> ofModel);
  }

  public Samples samples() {
    return samples;
  }

  /** What was found and decided, in sentences for people. */
  public List<String> notes() {
    return List.copyOf(notes);
  }

  /**
   * Looks at every id that was not made here.
   *
   * @throws BadInputException at the first that the model lacks
   */
  public void check() {
    unchecked.forEach(tokens -> tokens.requireBelow(model.vocabulary()));
  }

  private boolean isText() {
    return data.format() == Job.Format.TEXT || data.format() == Job.Format.JSONL;
  }

  private DataFiles find(String key, Path path) {
    DataFiles files = DataFiles.find(key, path, data.format());
    if (data.format() == Job.Format.TEXT && !data.formatStated()) {
      warnOfRecords(files);
    }
    return files;
  }

  /** Text is only the default: it may be the licence beside records, or records itself. */
  private void warnOfRecords(DataFiles texts) {
    texts
        .firstRecordsBeside()
        .ifPresent(
            records ->
                note(
                    "warning: %s holds both text (%s) and JSON (%s), and only the text is read: set data.format to jsonl or text",
                    texts, texts.files().getFirst().getFileName(), records.getFileName()));
    texts
        .firstTable()
        .ifPresent(
            table ->
                note(
                    "warning: %s: %s is read as plain text, not as records: save those as JSONL and set data.format to jsonl, or set it to text",
                    texts.key(), table));
  }

  private DataFiles without(DataFiles files, DataFiles heldOut) {
    DataFiles left = files.without(heldOut);
    if (!left.files().isEmpty()) {
      return left;
    }
    note(
        "warning: data.eval_path covers every file of data.path, so the held-out loss is of data that is trained on: name other files, or use data.holdout");
    return files;
  }

  private void checkSplit(Rows trained, Rows heldOut) {
    String noLoss =
        "none of the %d records %s has a prompt that fits %d tokens, so they have no loss: raise data.sequence_length, or change data.holdout";
    if (hasNoLoss(trained)) {
      throw new BadInputException(
          noLoss.formatted(trained.count(), "left to train on", data.sequenceLength()));
    }
    if (hasNoLoss(heldOut)) {
      note("warning: " + noLoss, heldOut.count(), "held out", data.sequenceLength());
    }
  }

  private boolean hasNoLoss(Rows part) {
    return data.fields().completion().isPresent()
        && LongStream.range(0, part.count())
            .mapToObj(part::read)
            .allMatch(row -> Arrays.stream(row.targets()).allMatch(id -> id == Rows.UNCOUNTED));
  }

  private Rows rowsOf(DataFiles files) {
    Tokenizing tokenizing = new Tokenizing(data.format(), data.fields(), codec);
    if (!isText() || (tokenizing.takesBytes() && isOneCleanFile(files))) {
      int idBytes =
          isText() ? Byte.BYTES : data.format() == Job.Format.UINT16 ? Short.BYTES : Integer.BYTES;
      Tokens tokens =
          new JoinedTokens(files.files().stream().map(file -> map(files, file, idBytes)).toList());
      unchecked.add(tokens);
      return windows(files, tokens);
    }
    Path folder = data.cache().orElseGet(() -> UserCache.root(System.getenv()).resolve("tokens"));
    TokenCache.Entry entry = new TokenCache(folder, tokenizing, model.vocabulary()).of(files);
    if (entry.ids().toFile().length() == 0) {
      throw new BadInputException(files + " is empty: name a file that holds data");
    }
    Tokens tokens = TokenFile.ofCache(entry.ids(), IdWriter.idBytes(model.vocabulary()));
    resources.add(tokens::close);
    return tokenizing.makesPairs() ? pairs(files, tokens, entry.index()) : windows(files, tokens);
  }

  private static boolean isOneCleanFile(DataFiles files) {
    try {
      return files.files().size() == 1 && CleanText.isClean(files.files().getFirst());
    } catch (IOException e) {
      throw DataFiles.unreadable(files.path(), e);
    }
  }

  private Tokens map(DataFiles files, Path file, int idBytes) {
    Tokens tokens = TokenFile.open(files.key(), file, idBytes);
    resources.add(tokens::close);
    return tokens;
  }

  private Rows windows(DataFiles files, Tokens tokens) {
    if (tokens.count() <= data.sequenceLength()) {
      throw new BadInputException(
          "%s holds %d tokens, but one sample takes %d (data.sequence_length + 1): use more data or a shorter data.sequence_length"
              .formatted(files, tokens.count(), data.sequenceLength() + 1L));
    }
    noteSource(files, tokens);
    return new Windows(tokens, data.sequenceLength());
  }

  @SuppressWarnings("MustBeClosedChecker") // The arena lives until close().
  private Rows pairs(DataFiles files, Tokens tokens, Path index) {
    Arena arena = Arena.ofShared();
    resources.add(arena::close);
    Pairs pairs;
    try (FileChannel channel = FileChannel.open(index)) {
      pairs =
          new Pairs(
              tokens,
              channel.map(FileChannel.MapMode.READ_ONLY, 0, channel.size(), arena),
              data.sequenceLength());
    } catch (IOException e) {
      throw DataFiles.unreadable(index, e);
    }
    long emptied = pairs.emptied();
    if (emptied == pairs.count()) {
      throw new BadInputException(
          "%s has no prompt that fits %d tokens, so nothing would be learnt: raise data.sequence_length"
              .formatted(files, pairs.length()));
    }
    noteSource(files, tokens);
    long cut = pairs.cut();
    if (cut > 0) {
      note(
          "warning: %,d of %,d records in %s are cut to data.sequence_length, %d, and %,d of them lose their whole completion",
          cut, pairs.count(), files.path(), pairs.length(), emptied);
    }
    return pairs;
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

  private void noteSource(DataFiles files, Tokens tokens) {
    int count = files.files().size();
    note(
        "Read %,d tokens from %s%s%s",
        tokens.count(),
        files.path(),
        count == 1 ? "" : " (" + count + " files)",
        !isText() ? "" : (codec instanceof Tokenizer ? ", through " : ", as ") + codec);
  }

  @SuppressWarnings("AnnotateFormatMethod") // The annotation is not on the class path.
  private void note(String format, Object... values) {
    notes.add(String.format(Locale.ROOT, format, values));
  }

  @Override
  public void close() {
    resources.close();
  }
}
