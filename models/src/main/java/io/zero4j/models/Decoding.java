package io.zero4j.models;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.program.MicroBatch;

/** A language model that takes one sequence piece by piece, with a key-value cache. */
public interface Decoding {
  /** The most tokens in a piece. */
  int PIECE = 128;

  /** The most tokens in all. */
  int capacity();

  /**
   * The tokens from {@code position} on, or as many of them as its memory holds at once. All before
   * them must have been run, in order.
   */
  Piece piece(int[] ids, int position);

  /** One pass. */
  interface Piece {
    int tokens();

    /** Writes the pass's input into host memory. */
    void describe(Buffer onHost);

    /** Returns the logits of the next token, on the device. It takes forward leases alone. */
    Buffer run(MicroBatch batch);
  }

  /** The sizes of a decoding, before it has memory. */
  interface Plan {
    /** Of the cache and a pass together. */
    long bytes();

    /** The same where tokens are taken one at a time. */
    long leastBytes();

    /** The INT32 that a piece's input takes at most. */
    long inputWords();

    Decoding in(Buffer memory, Buffer input);
  }
}
