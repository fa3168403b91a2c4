package io.zero4j.trainer.data;

import io.zero4j.runtime.BadInputException;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Arrays;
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
 */
final class IdWriter {
  private static final int PIECE_CHARACTERS = 1 << 14;
  private static final int CONTEXT_CHARACTERS = 256;
  private static final int MOST_CUTS_TRIED = 64;
  private static final int BATCH_CHARACTERS = 1 << 20;

  /** What an item costs in memory beside its text, in characters. */
  private static final int ITEM_CHARACTERS = 32;

  /** Ids to come, after which the position may go into the index. */
  private record Item(Supplier<int[]> ids, boolean indexed) {}

  private final Codec codec;
  private final int vocabulary;
  private final OutputStream ids;
  private final DataOutputStream index;
  private final List<Item> batch = new ArrayList<>();
  private int batchCharacters;
  private long written;

  /** The end of what has been queued of the current text, and then what has not. */
  private final StringBuilder pending = new StringBuilder();

  private int contextCharacters;
  private int contextIds;

  IdWriter(Codec codec, int vocabulary, OutputStream ids, OutputStream index) {
    this.codec = codec;
    this.vocabulary = vocabulary;
    this.ids = ids;
    this.index = new DataOutputStream(index);
  }

  /** The bytes of an id in the file. */
  static int idBytes(int vocabulary) {
    return vocabulary <= 1 << Short.SIZE ? Short.BYTES : Integer.BYTES;
  }

  /** Adds to the current text, which any other call ends. */
  void append(CharSequence text) throws IOException {
    for (int at = 0; at < text.length(); at += PIECE_CHARACTERS) {
      pending.append(text, at, Math.min(text.length(), at + PIECE_CHARACTERS));
      while (pending.length() > 2 * PIECE_CHARACTERS) {
        int cut = safeCut();
        queueText(cut);
        int start = contextStart(cut);
        contextIds = codec.encode(pending.substring(start, cut)).length;
        contextCharacters = cut - start;
        pending.delete(0, start);
      }
    }
  }

  void add(List<Integer> marks) throws IOException {
    add(marks.stream().mapToInt(id -> id).toArray());
  }

  void add(int[] ready) throws IOException {
    endText();
    queue(new Item(() -> ready, false), ready.length);
  }

  /** Writes the number of ids so far into the index. */
  void index() throws IOException {
    endText();
    queue(new Item(() -> new int[0], true), 0);
  }

  void finish() throws IOException {
    endText();
    flush();
  }

  private void endText() throws IOException {
    if (pending.length() > contextCharacters) {
      queueText(pending.length());
    }
    pending.setLength(0);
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
    int known = contextIds;
    Supplier<int[]> encoding =
        () -> {
          int[] all = codec.encode(text);
          return Arrays.copyOfRange(all, Math.min(known, all.length), all.length);
        };
    queue(new Item(encoding, false), end);
  }

  private void queue(Item item, int characters) throws IOException {
    batch.add(item);
    batchCharacters += characters + ITEM_CHARACTERS;
    if (batchCharacters >= BATCH_CHARACTERS) {
      flush();
    }
  }

  private void flush() throws IOException {
    List<int[]> encoded = encodeBatch();
    for (int i = 0; i < batch.size(); i++) {
      write(encoded.get(i));
      if (batch.get(i).indexed) {
        index.writeLong(written);
      }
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
                    return new int[0];
                  }
                })
            .toList();
    RuntimeException first = failure.get();
    if (first != null) {
      throw first;
    }
    return encoded;
  }

  private void write(int[] some) throws IOException {
    int idBytes = idBytes(vocabulary);
    ByteBuffer bytes = ByteBuffer.allocate(some.length * idBytes).order(ByteOrder.LITTLE_ENDIAN);
    for (int id : some) {
      if (id >= vocabulary) {
        throw new BadInputException(
            "read as %s, the data holds the id %d, but the model's vocabulary ends at %d: set data.tokenizer to the model's own, or use a larger vocab_size"
                .formatted(codec, id, vocabulary - 1));
      }
      if (idBytes == Short.BYTES) {
        bytes.putShort((short) id);
      } else {
        bytes.putInt(id);
      }
    }
    ids.write(bytes.array());
    written += some.length;
  }
}
