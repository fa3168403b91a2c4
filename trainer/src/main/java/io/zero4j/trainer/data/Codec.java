package io.zero4j.trainer.data;

import java.util.List;
import java.util.OptionalInt;

/** Turns text into token ids and back. Any number of threads may use it at once. */
public interface Codec extends AutoCloseable {
  /**
   * The special ids.
   *
   * @param before what the tokenizer itself puts before a text
   * @param after what it puts after one
   * @param start what a prompt follows: the BOS, if there is one
   * @param end the EOS
   */
  record Marks(List<Integer> before, List<Integer> after, List<Integer> start, OptionalInt end) {}

  /** The ids of the text alone, without marks. */
  int[] encode(String text);

  String decode(int[] ids);

  Marks marks();

  /** The marks that go before a prompt: none if it spells them out, as chat templates do. */
  default List<Integer> startOf(String prompt) {
    List<Integer> start = marks().start();
    return prompt.startsWith(decode(start.stream().mapToInt(id -> id).toArray()))
        ? List.of()
        : start;
  }

  /** Differs between codecs that could give different ids. */
  String fingerprint();

  @Override
  default void close() {}
}
