package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.IntPredicate;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Tokenizes text of any length on all cores, in bounded memory, and writes the ids in order. Long
 * text is cut only where that changes no id, and each piece is encoded behind the end of the one
 * before, so that a tokenizer does not take it for the start of a text.
 *
 * <p>A text is a {@link #start}, any number of {@link #append}s, and an {@link #end}. A mark that
 * the text spells out itself is not written twice.
 */
final class IdWriter {
  private static final int PIECE_CHARACTERS = 1 << 14;
  private static final int CONTEXT_CHARACTERS = 256;
  private static final int MOST_CUTS_TRIED = 64;
  private static final int BATCH_CHARACTERS = 1 << 20;

  /** What an item costs in memory beside its text, in characters. */
  private static final int ITEM_CHARACTERS = 32;

  private static final int[] NONE = new int[0];

  private enum Role {
    START,
    TEXT,
    END,
    INDEX
  }

  /** Ids to come. */
  private record Item(Role role, Supplier<int[]> ids) {}

  private final TextCodec codec;
  private final int vocabulary;
  private final int idBytes;
  private final OutputStream ids;
  private final DataOutputStream index;
  private final List<Item> batch = new ArrayList<>();
  private int batchCharacters;
  private long written;

  /** The end of what has been queued of the current text, and then what has not. */
  private final StringBuilder pending = new StringBuilder();

  /** The characters of that which are no target of the loss. */
  private BitSet uncounted = new BitSet();

  /** Marks that wait for the first ids of their text. */
  private int[] owed = NONE;

  /** The ids of the current text that were written last. */
  private int[] tail = NONE;

  private int contextCharacters;
  private int contextIds;

  IdWriter(TextCodec codec, int vocabulary, int idBytes, OutputStream ids, OutputStream index) {
    this.codec = codec;
    this.vocabulary = vocabulary;
    this.idBytes = idBytes;
    this.ids = ids;
    this.index = new DataOutputStream(index);
  }

  /** Starts a text with {@code marks}. Ids that do not count take four bytes. */
  void start(List<Integer> marks, boolean counted) throws IOException {
    int[] some = marks.stream().mapToInt(id -> counted ? id : Row.uncounted(id)).toArray();
    queue(new Item(Role.START, () -> some), 0);
  }

  /** Adds to the current text. A token counts if any of its characters does. */
  void append(CharSequence text, boolean counted) throws IOException {
    for (int at = 0; at < text.length(); at += PIECE_CHARACTERS) {
      int before = pending.length();
      pending.append(text, at, Math.min(text.length(), at + PIECE_CHARACTERS));
      uncounted.set(before, pending.length(), !counted);
      while (pending.length() > 2 * PIECE_CHARACTERS) {
        int cut = safeCut();
        queueText(cut);
        int start = contextStart(cut);
        contextIds = codec.encode(pending.substring(start, cut)).length;
        contextCharacters = cut - start;
        uncounted = uncounted.get(start, pending.length());
        pending.delete(0, start);
      }
    }
  }

  /** Ends the text with {@code marks}, which count. */
  void end(List<Integer> marks) throws IOException {
    endText();
    int[] some = marks.stream().mapToInt(id -> id).toArray();
    queue(new Item(Role.END, () -> some), 0);
  }

  /** After an end, writes the number of ids so far into the index, as 64 big-endian bits. */
  void index() throws IOException {
    queue(new Item(Role.INDEX, () -> NONE), 0);
  }

  private void endText() throws IOException {
    if (pending.length() > contextCharacters) {
      queueText(pending.length());
    }
    pending.setLength(0);
    uncounted.clear();
    contextCharacters = 0;
    contextIds = 0;
  }

  /** Prefers the end of a word. Text that has no boundary between tokens is cut anywhere. */
  private int safeCut() {
    int last = 2 * PIECE_CHARACTERS - CONTEXT_CHARACTERS;
    IntPredicate endsWord =
        at ->
            Character.isWhitespace(pending.charAt(at))
                && !Character.isWhitespace(pending.charAt(at - 1));
    IntStream wordEnds =
        IntStream.range(PIECE_CHARACTERS, last).filter(endsWord).limit(MOST_CUTS_TRIED);
    IntStream others =
        IntStream.range(PIECE_CHARACTERS, PIECE_CHARACTERS + MOST_CUTS_TRIED).map(this::whole);
    return IntStream.concat(wordEnds, others)
        .filter(this::changesNoId)
        .findFirst()
        .orElse(whole(PIECE_CHARACTERS));
  }

  private boolean changesNoId(int cut) {
    int[] alone = codec.encode(pending.substring(contextStart(cut), cut));
    int[] followed =
        codec.encode(pending.substring(contextStart(cut), whole(cut + CONTEXT_CHARACTERS)));
    return followed.length >= alone.length
        && Arrays.equals(alone, 0, alone.length, followed, 0, alone.length);
  }

  private int contextStart(int cut) {
    return whole(cut - CONTEXT_CHARACTERS);
  }

  /** The nearest place that splits no character. */
  private int whole(int at) {
    return Character.isLowSurrogate(pending.charAt(at)) ? at - 1 : at;
  }

  private void queueText(int end) throws IOException {
    String text = pending.substring(0, end);
    BitSet context = uncounted.get(0, end);
    int known = contextIds;
    Supplier<int[]> encoding =
        () -> {
          int[] all = codec.encode(text, context);
          return Arrays.copyOfRange(all, Math.min(known, all.length), all.length);
        };
    queue(new Item(Role.TEXT, encoding), end);
  }

  private void queue(Item item, int characters) throws IOException {
    batch.add(item);
    batchCharacters += characters + ITEM_CHARACTERS;
    if (batchCharacters >= BATCH_CHARACTERS) {
      flush();
    }
  }

  /** Writes all that is queued. */
  void flush() throws IOException {
    List<int[]> encoded = encodeBatch();
    for (int i = 0; i < batch.size(); i++) {
      write(batch.get(i).role, encoded.get(i));
    }
    batch.clear();
    batchCharacters = 0;
  }

  /** A failure is thrown only once no thread uses the codec any more, since it is then closed. */
  private List<int[]> encodeBatch() {
    AtomicReference<@Nullable RuntimeException> failure = new AtomicReference<>();
    List<int[]> encoded =
        batch.parallelStream()
            .map(
                item -> {
                  try {
                    return item.ids.get();
                  } catch (RuntimeException e) {
                    failure.compareAndSet(null, e);
                    return NONE;
                  }
                })
            .toList();
    RuntimeException first = failure.get();
    if (first != null) {
      throw first;
    }
    return encoded;
  }

  private void write(Role role, int[] some) throws IOException {
    switch (role) {
      case START -> {
        owed = some;
        tail = NONE;
      }
      case TEXT -> {
        if (some.length > 0) {
          settleStart(some);
          write(some);
          tail = some;
        }
      }
      case END -> {
        settleStart(NONE);
        int from = Math.max(0, tail.length - some.length);
        write(Arrays.equals(tail, from, tail.length, some, 0, some.length) ? NONE : some);
      }
      case INDEX -> index.writeLong(written);
    }
  }

  private void settleStart(int[] first) throws IOException {
    boolean spelt =
        first.length >= owed.length
            && IntStream.range(0, owed.length)
                .allMatch(i -> Row.unmarked(first[i]) == Row.unmarked(owed[i]));
    write(spelt ? NONE : owed);
    owed = NONE;
  }

  private void write(int[] some) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(some.length * idBytes).order(ByteOrder.LITTLE_ENDIAN);
    for (int id : some) {
      if (Row.unmarked(id) >= vocabulary) {
        throw new BadInputException(
            "read as %s, the data holds the id %d, but the model's vocabulary ends at %d: set data.tokenizer to the model's own, or use a larger vocab_size"
                .formatted(codec, Row.unmarked(id), vocabulary - 1));
      }
      switch (idBytes) {
        case Byte.BYTES -> bytes.put((byte) id);
        case Short.BYTES -> bytes.putShort((short) id);
        default -> bytes.putInt(id);
      }
    }
    ids.write(bytes.array());
    written += some.length;
  }
}
