package io.zero4j.trainer.data;

import java.util.Arrays;
import java.util.BitSet;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.stream.IntStream;

/** Turns text into token ids and back. Any number of threads may use it at once. */
public interface TextCodec extends AutoCloseable {
  /**
   * The special ids.
   *
   * @param start what goes before a text: the BOS, if there is one
   * @param after what the tokenizer itself puts after one
   * @param end the EOS
   */
  record Marks(List<Integer> start, List<Integer> after, OptionalInt end) {}

  /** The ids of the text alone, without marks. */
  int[] encode(String text);

  /** The same, marked as in a {@link Row} if all of a token's characters are {@code uncounted}. */
  int[] encode(String text, BitSet uncounted);

  String decode(int[] ids);

  Marks marks();

  /** The special tokens, with their ids. */
  default Map<String, Integer> specials() {
    return Map.of();
  }

  /** The marks that go before a prompt: none if it spells them out, as chat templates do. */
  default List<Integer> startOf(String prompt) {
    List<Integer> start = marks().start();
    return Arrays.stream(encode(prompt)).limit(start.size()).boxed().toList().equals(start)
        ? List.of()
        : start;
  }

  /** The ids of a prompt, with the marks that go before it. */
  default int[] prompt(String text) {
    return IntStream.concat(startOf(text).stream().mapToInt(id -> id), Arrays.stream(encode(text)))
        .toArray();
  }

  /** The text of {@code ids} after a prompt, since a token's text may depend on the one before. */
  default String textAfter(int[] prompt, int[] ids) {
    String opening = decode(prompt);
    String whole = decode(IntStream.concat(Arrays.stream(prompt), Arrays.stream(ids)).toArray());
    return whole.startsWith(opening) ? whole.substring(opening.length()) : decode(ids);
  }

  /** Differs between codecs that could give different ids. */
  String fingerprint();

  @Override
  default void close() {}
}
