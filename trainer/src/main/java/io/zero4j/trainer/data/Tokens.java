package io.zero4j.trainer.data;

/** A long run of token ids, which any number of threads may read at once. */
public interface Tokens extends AutoCloseable {
  long count();

  /** Fills {@code into} with the ids from {@code first} on. */
  void read(long first, int[] into);

  /**
   * Looks at every id.
   *
   * @throws BadInputException at the first that a model of this vocabulary lacks
   */
  void requireBelow(int vocabulary);

  @Override
  void close();
}
