package io.zero4j.nd4j.shard;

import java.util.Arrays;

/**
 * What a rank is about to do, as it tells the others in {@link Lockstep}.
 *
 * @param model counts the wrappers that the rank has made
 * @param item the tensor of a read, or how many statistics there are to sum
 * @param moment that of a read, unless it is of the weights
 */
record AnnouncedCall(RankAction action, int model, int unit, int item, int moment) {
  /** In place of a unit, an item or a moment. */
  static final int NONE = -1;

  /** The length of {@link #numbers}. */
  static final int NUMBERS = 5;

  /** Reads the first {@link #NUMBERS}. */
  static AnnouncedCall of(double[] numbers) {
    int[] n = Arrays.stream(numbers, 0, NUMBERS).mapToInt(number -> (int) number).toArray();
    return new AnnouncedCall(RankAction.values()[n[0]], n[1], n[2], n[3], n[4]);
  }

  double[] numbers() {
    return new double[] {action.ordinal(), model, unit, item, moment};
  }

  /** Whether a rank that says this can go on beside one that says {@code lead}. */
  boolean suits(AnnouncedCall lead) {
    boolean sameModel =
        model == lead.model || !(lead.action.isTraining() || lead.action == RankAction.CLOSE);
    return action.isIdle() ? action.follows(lead.action) && sameModel : equals(lead);
  }
}
