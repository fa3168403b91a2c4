package io.zero4j.graph.sequence;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Copies steps of each sequence to other places. A step that nothing is copied to is zero.
 *
 * @param mask the steps that count; in a sequence that has none, the first is its last
 * @param sources INT32 scratch, with a word for each step of {@code to}
 */
record MoveSteps(
    Move move, int steps, int width, Buffer from, @Nullable Buffer mask, Buffer to, Buffer sources)
    implements KernelOp {
  private static final int THREADS = 256;

  /** In the order of {@code pick_steps.cu}. */
  enum Move {
    /** The steps that count swap places among themselves. */
    REVERSED,
    /** {@code to} has the last step that counts, alone. */
    LAST,
    /** The other way. */
    TO_LAST
  }

  private int fromSteps() {
    return move == Move.TO_LAST ? 1 : steps;
  }

  private int toSteps() {
    return move == Move.LAST ? 1 : steps;
  }

  private int sequences() {
    return Math.toIntExact(sources.elements() / toSteps());
  }

  @Override
  public void declare(Accesses accesses) {
    accesses.reads(from, mask).writes(to).scratch(sources);
  }

  @Override
  public void run(Workers workers) {
    workers.ranges(
        sequences(),
        1,
        (sequence, _, scratch) -> {
          float[] flags = scratch.floats(0, steps);
          Arrays.fill(flags, 0, steps, 1);
          if (mask != null) {
            mask.read(sequence * steps, flags, 0, steps);
          }
          int[] counted = IntStream.range(0, steps).filter(step -> flags[step] != 0).toArray();
          int last = counted.length == 0 ? 0 : counted[counted.length - 1];
          long length = (long) toSteps() * width;
          to.slice(sequence * length, length).segment().fill((byte) 0);
          switch (move) {
            case LAST -> copy(sequence, last, 0);
            case TO_LAST -> copy(sequence, 0, last);
            case REVERSED -> {
              for (int i = 0; i < counted.length; i++) {
                copy(sequence, counted[counted.length - 1 - i], counted[i]);
              }
            }
          }
        });
  }

  private void copy(long sequence, int source, int target) {
    to.slice((sequence * toSteps() + target) * width, width)
        .segment()
        .copyFrom(from.slice((sequence * fromSteps() + source) * width, width).segment());
  }

  @Override
  @SuppressWarnings("EnumOrdinal")
  public List<Launch> launches() {
    int pack = Launch.packWidth(Integer.lowestOneBit(width | 4), from, to);
    return List.of(
        kernel("find_steps", pack)
            .launch(
                Math.ceilDiv(sequences(), THREADS),
                THREADS,
                mask,
                sources,
                sequences(),
                steps,
                move.ordinal()),
        kernel("copy_steps", pack)
            .launch(
                Math.ceilDiv(to.elements(), pack * THREADS),
                THREADS,
                from,
                sources,
                to,
                to.elements(),
                width,
                fromSteps(),
                toSteps()));
  }

  private Kernel kernel(String entry, int pack) {
    return Kernel.of(MoveSteps.class, "pick_steps.cu", entry)
        .with("T", to.type())
        .with("PACK", pack);
  }
}
