package io.zero4j.trainer.data;

import io.zero4j.config.Job;
import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.device.Closer;
import io.zero4j.runtime.host.UserCache;
import java.io.DataOutputStream;
import java.io.IOException;
import java.lang.foreign.ValueLayout;
import java.nio.ByteOrder;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.function.Supplier;
import java.util.stream.Collectors;

/** Turns data files into rows: mapped as they are, or tokenized into the cache. */
final class RowLoader {
  /** Up to here, reading all ids at every start costs less than keeping their checksum. */
  private static final long MOST_BYTES_READ_AGAIN = 1L << 30;

  private static final int MOST_NAMED = 5;

  /**
   * The rows of some files.
   *
   * @param fingerprint of their ids, whatever the sequence length
   */
  record Loaded(Rows rows, Supplier<String> fingerprint) {}

  private final Job.Data data;
  private final Optional<Tokenizing> tokenizing;
  private final TokenCache cache;
  private final Closer resources;
  private final List<Tokens> readyMade = new ArrayList<>();
  private final List<String> notes = new ArrayList<>();

  /** Without {@code tokenizing}, the files hold ids. */
  RowLoader(Job.Data data, Optional<Tokenizing> tokenizing, Closer resources) {
    this.data = data;
    this.tokenizing = tokenizing;
    this.resources = resources;
    cache =
        new TokenCache(
            data.cache().orElseGet(() -> UserCache.root(System.getenv()).resolve("tokens")));
  }

  Loaded load(DataFiles files) {
    if (tokenizing.isEmpty()) {
      return mapped(files, data.format() == Job.Format.UINT16 ? Short.BYTES : Integer.BYTES);
    }
    return tokenizing.get().takesBytes() && isOneCleanFile(files)
        ? mapped(files, Byte.BYTES)
        : tokenized(files, tokenizing.get());
  }

  /** The ids that were not made here, and so are still to be checked. */
  List<Tokens> readyMade() {
    return readyMade;
  }

  List<String> notes() {
    return notes;
  }

  private static boolean isOneCleanFile(DataFiles files) {
    try {
      return files.files().size() == 1 && CleanText.isClean(files.files().getFirst());
    } catch (IOException e) {
      throw DataFiles.unreadable(files.path(), e);
    }
  }

  private Loaded mapped(DataFiles files, int idBytes) {
    List<TokenFile> parts = new ArrayList<>();
    for (Path file : files.files()) {
      TokenFile part = TokenFile.open(files.key(), file, idBytes);
      resources.add(part::close);
      parts.add(part);
    }
    Tokens tokens = new JoinedTokens(List.copyOf(parts));
    readyMade.add(tokens);
    return new Loaded(windows(files, tokens), () -> fingerprint(tokens, checksums(files, parts)));
  }

  private long[] checksums(DataFiles files, List<TokenFile> parts) {
    if (files.bytes() <= MOST_BYTES_READ_AGAIN) {
      return parts.stream().mapToLong(TokenFile::checksum).toArray();
    }
    TokenCache.Entry entry =
        cache.of(
            files,
            "checksums " + data.format(),
            (out, _) -> {
              for (TokenFile part : parts) {
                new DataOutputStream(out).writeLong(part.checksum());
              }
            });
    try (MappedFile _ = entry.file()) {
      return entry.ids().toArray(ValueLayout.JAVA_LONG.withOrder(ByteOrder.BIG_ENDIAN));
    }
  }

  private Loaded tokenized(DataFiles files, Tokenizing how) {
    TokenCache.Entry entry =
        cache.of(
            files,
            files.key() + " " + how.fingerprint(),
            (ids, index) -> how.write(files, ids, index));
    Tokens tokens = TokenFile.of(entry, how.idBytes());
    resources.add(tokens::close);
    return how.makesRows()
        ? new Loaded(
            records(files, new RecordRows(entry, tokens, data.sequenceLength())),
            () -> fingerprint(tokens, entry.idsChecksum(), entry.indexChecksum()))
        : new Loaded(windows(files, tokens), () -> fingerprint(tokens, entry.idsChecksum()));
  }

  /** Checkpoints hold this, so it must come out the same in every later release. */
  private static String fingerprint(Tokens tokens, long... checksums) {
    return TokenCache.digest(tokens.count() + " " + Arrays.toString(checksums));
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

  private Rows records(DataFiles files, RecordRows rows) {
    long emptied = rows.cut().filter(index -> !rows.row(index).hasLoss()).count();
    if (2 * emptied > rows.count()) {
      throw new BadInputException(
          "%s: in %d of %d records the prompt alone fills %d tokens, so nothing would be learnt from them: raise data.sequence_length; %d fits all"
              .formatted(files, emptied, rows.count(), rows.length(), rows.fittingLength()));
    }
    noteSource(files, rows.stream());
    long cut = rows.cut().count();
    if (cut > 0) {
      note(
          "warning: %,d of %,d records in %s are cut to data.sequence_length, %d, and %,d of them lose their whole completion; %d fits all",
          cut, rows.count(), files.path(), rows.length(), emptied, rows.fittingLength());
    }
    return rows;
  }

  private void noteSource(DataFiles files, Tokens tokens) {
    int count = files.files().size();
    note(
        "Read %,d tokens from %s%s%s",
        tokens.count(),
        files.path(),
        count == 1 ? "" : " (" + count + " files)",
        tokenizing
            .map(Tokenizing::codec)
            .map(codec -> (codec instanceof Tokenizer ? ", through " : ", as ") + codec)
            .orElse(""));
    List<Path> others = files.passedOver();
    if (!others.isEmpty()) {
      note(
          "Not trained on there: %s%s",
          others.stream()
              .limit(MOST_NAMED)
              .map(file -> files.path().relativize(file).toString())
              .collect(Collectors.joining(", ")),
          others.size() > MOST_NAMED ? " and " + (others.size() - MOST_NAMED) + " more" : "");
    }
  }

  @SuppressWarnings("AnnotateFormatMethod") // The annotation is not on the class path.
  private void note(String format, Object... values) {
    notes.add(String.format(Locale.ROOT, format, values));
  }
}
