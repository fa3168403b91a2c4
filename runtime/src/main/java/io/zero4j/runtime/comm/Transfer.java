package io.zero4j.runtime.comm;

import io.zero4j.runtime.Buffer;
import java.util.Locale;

/**
 * One exchange among all members of a group. It is in place when the smaller buffer is this
 * member's slice of the larger, or the two are the same. Sums are in the buffers' own type or
 * wider.
 *
 * @param root the member that a broadcast comes from
 */
public record Transfer(Kind kind, Buffer send, Buffer receive, int root) {
  /** The collectives. */
  public enum Kind {
    ALL_GATHER,
    REDUCE_SCATTER,
    ALL_REDUCE,
    BROADCAST,
    ALL_TO_ALL;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }

    /**
     * The bytes that a member sends for each byte of the whole array, as nccl-tests counts them.
     */
    public double busFactor(int members) {
      return switch (this) {
        case ALL_GATHER, REDUCE_SCATTER, ALL_TO_ALL -> (members - 1.0) / members;
        case ALL_REDUCE -> 2 * (members - 1.0) / members;
        case BROADCAST -> members > 1 ? 1 : 0;
      };
    }
  }

  public static Transfer allGather(Buffer slice, Buffer whole) {
    return new Transfer(Kind.ALL_GATHER, slice, whole, 0);
  }

  public static Transfer reduceScatter(Buffer whole, Buffer slice) {
    return new Transfer(Kind.REDUCE_SCATTER, whole, slice, 0);
  }

  public static Transfer allReduce(Buffer buffer) {
    return new Transfer(Kind.ALL_REDUCE, buffer, buffer, 0);
  }

  public static Transfer broadcast(Buffer buffer, int root) {
    return new Transfer(Kind.BROADCAST, buffer, buffer, root);
  }

  /**
   * Sends slice i of {@code send} to member i, and puts what member i sends in slice i of {@code
   * receive}. The two must not overlap. See {@link Communicator#connectPairs}.
   */
  public static Transfer allToAll(Buffer send, Buffer receive) {
    return new Transfer(Kind.ALL_TO_ALL, send, receive, 0);
  }

  /**
   * A transfer of {@code whole} as the engine makes it: in place, but for the all-to-all, which
   * receives into {@code other}. A broadcast comes from member 0.
   */
  public static Transfer of(Kind kind, Buffer whole, Buffer other, Group group) {
    long share = whole.elements() / group.size();
    Buffer own = whole.slice(share * group.index(), share);
    return switch (kind) {
      case ALL_GATHER -> allGather(own, whole);
      case REDUCE_SCATTER -> reduceScatter(whole, own);
      case ALL_REDUCE -> allReduce(whole);
      case ALL_TO_ALL -> allToAll(whole, other);
      case BROADCAST -> broadcast(whole, 0);
    };
  }

  /** The size of the whole array. */
  public long bytes() {
    return Math.max(send.bytes(), receive.bytes());
  }
}
