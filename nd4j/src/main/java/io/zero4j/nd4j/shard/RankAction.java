package io.zero4j.nd4j.shard;

/** What a rank can tell the others in {@link Lockstep}, from the busiest to the idlest. */
enum RankAction {
  READ("reads (as params, save and consolidate do) "),
  SAVE("saves the model"),
  TRAIN("starts a training batch"),
  PROGRAM("starts a training batch"),
  END_OF_PASS("ends a training batch"),
  FORWARD("runs "),
  BACKWARD("runs backward through "),
  GRADIENTS("hands over the gradients of "),
  STATISTICS("sums the batch's statistics in "),
  RELEASE("releases "),
  WRITE("writes "),
  CHECKPOINT("saves or loads a checkpoint"),
  REFUSED("cannot fit its batch"),
  READY("starts a training batch"),
  END_OF_BATCH("has no more of this batch"),
  END_OF_DATA("has no more training data"),
  END_OF_EVALUATION("has ended its evaluation"),
  END_OF_LISTENERS("has called its listeners"),
  CLOSE("closes the model");

  private final String words;

  RankAction(String words) {
    this.words = words;
  }

  /** What a rank that says this does; the name of a unit may follow. */
  String words() {
    return words;
  }

  /** Whether a rank that says this takes the others' leases while it waits for them. */
  boolean isIdle() {
    return compareTo(REFUSED) >= 0;
  }

  /** Whether it is a part of training, which all ranks must be doing to the same model. */
  boolean isTraining() {
    return this == TRAIN || this == PROGRAM || (isIdle() && compareTo(END_OF_EVALUATION) < 0);
  }

  /** Whether a rank that is idle in this way can go along with {@code lead}. */
  boolean follows(RankAction lead) {
    return switch (lead) {
      case FORWARD, BACKWARD, GRADIENTS, STATISTICS, RELEASE, END_OF_PASS -> true;
      case READ, SAVE, WRITE, CHECKPOINT -> false;
      case TRAIN, PROGRAM -> this == END_OF_BATCH || this == END_OF_DATA;
      case REFUSED, READY, END_OF_BATCH, END_OF_DATA -> isTraining();
      case END_OF_EVALUATION, END_OF_LISTENERS, CLOSE -> compareTo(lead) >= 0;
    };
  }
}
