package io.zero4j.runtime.op;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Blas;
import io.zero4j.runtime.host.MatrixBlock;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.function.Consumer;

/**
 * The Java bodies of attention, for one key head of one sequence. Scores exist for a block of
 * queries at a time, against the keys that the block can see.
 */
final class HostAttention {
  private static final int QUERY_BLOCK = 64;

  /** The arrays of a worker's scratch. */
  private enum Slot {
    QUERIES,
    KEYS,
    VALUES,
    OUTPUT,
    STATISTICS,
    SCORES,
    QUERY_GRADIENT,
    KEY_GRADIENT,
    VALUE_GRADIENT,
    OUTPUT_GRADIENT,
    SCORE_GRADIENT
  }

  private final AttentionForward op;
  private final AttentionShape shape;
  private final Scratch scratch;
  private final long sequence;
  private final int keyHead;
  private final int firstHead;
  private final int endHead;
  private final float[] keys;
  private final float[] values;
  private final float[] statistics;
  private final float[] scores;

  private HostAttention(AttentionForward op, long task, Scratch scratch) {
    this.op = op;
    this.shape = op.shape();
    this.scratch = scratch;
    this.sequence = task / shape.keyHeads();
    int group = (int) (task % shape.keyHeads());
    int groupSize = shape.heads() / shape.keyHeads();
    this.keyHead = shape.heads() + group;
    this.firstHead = group * groupSize;
    this.endHead = firstHead + groupSize;
    this.keys = read(op.packed(), keyHead, Slot.KEYS);
    this.values = read(op.packed(), keyHead + shape.keyHeads(), Slot.VALUES);
    this.statistics = array(Slot.STATISTICS, 1);
    this.scores = array(Slot.SCORES, QUERY_BLOCK);
  }

  static void run(AttentionForward op, Workers workers) {
    forEachKeyHead(op, workers, HostAttention::forward);
  }

  static void run(AttentionBackward op, Workers workers) {
    forEachKeyHead(op.forward(), workers, attention -> attention.backward(op));
  }

  private static void forEachKeyHead(
      AttentionForward op, Workers workers, Consumer<HostAttention> body) {
    long tasks = (long) op.shape().batch() * op.shape().keyHeads();
    workers.ranges(
        tasks, 1, (task, _, scratch) -> body.accept(new HostAttention(op, task, scratch)));
  }

  private void forward() {
    float[] output = array(Slot.OUTPUT, shape.headSize());
    for (int head = firstHead; head < endHead; head++) {
      float[] queries = read(op.packed(), head, Slot.QUERIES);
      for (int first = 0; first < shape.length(); first += QUERY_BLOCK) {
        int end = Math.min(shape.length(), first + QUERY_BLOCK);
        int seen = shape.keysSeenBy(end - 1);
        MatrixBlock weights = score(queries, first, end, seen);
        for (int query = first; query < end; query++) {
          int row = (query - first) * seen;
          int from = firstKeySeenBy(query);
          float max = Simd.max(scores, row + from, shape.keysSeenBy(query) - from);
          exponentiate(row, query, seen, max);
          float sum = Simd.sum(scores, row, seen);
          Simd.scale(scores, row, seen, 1 / sum);
          statistics[query] = max + (float) Math.log(sum);
          drop(scores, row, head, query);
        }
        Blas.multiply(1, weights, rows(values, 0, seen), rows(output, first, end), false);
      }
      write(output, op.output(), head);
      op.statistics().write(firstStatistic(head), statistics, 0, shape.length());
    }
  }

  private void backward(AttentionBackward backward) {
    float[] queryGradient = array(Slot.QUERY_GRADIENT, shape.headSize());
    float[] keyGradient = array(Slot.KEY_GRADIENT, shape.headSize());
    float[] valueGradient = array(Slot.VALUE_GRADIENT, shape.headSize());
    float[] scoreGradient = array(Slot.SCORE_GRADIENT, QUERY_BLOCK);
    Arrays.fill(keyGradient, 0);
    Arrays.fill(valueGradient, 0);
    for (int head = firstHead; head < endHead; head++) {
      float[] queries = read(op.packed(), head, Slot.QUERIES);
      float[] output = read(op.output(), head, Slot.OUTPUT);
      float[] outputGradient = read(backward.outputGradient(), head, Slot.OUTPUT_GRADIENT);
      op.statistics().read(firstStatistic(head), statistics, 0, shape.length());
      for (int first = 0; first < shape.length(); first += QUERY_BLOCK) {
        int end = Math.min(shape.length(), first + QUERY_BLOCK);
        int seen = shape.keysSeenBy(end - 1);
        MatrixBlock weights = score(queries, first, end, seen);
        MatrixBlock incoming = rows(outputGradient, first, end);
        MatrixBlock slopes = MatrixBlock.of(scoreGradient, 0, end - first, seen);
        Blas.multiply(1, incoming, rows(values, 0, seen).transpose(), slopes, false);
        for (int query = first; query < end; query++) {
          int row = (query - first) * seen;
          int at = query * shape.headSize();
          exponentiate(row, query, seen, statistics[query]);
          float mean = Simd.dot(output, at, outputGradient, at, shape.headSize());
          drop(scoreGradient, row, head, query);
          throughSoftmax(scores, scoreGradient, row, row + seen, mean);
          drop(scores, row, head, query);
        }
        float scale = shape.scale();
        Blas.multiply(1, weights.transpose(), incoming, rows(valueGradient, 0, seen), true);
        Blas.multiply(scale, slopes, rows(keys, 0, seen), rows(queryGradient, first, end), false);
        Blas.multiply(
            scale, slopes.transpose(), rows(queries, first, end), rows(keyGradient, 0, seen), true);
      }
      write(queryGradient, backward.packedGradient(), head);
    }
    write(keyGradient, backward.packedGradient(), keyHead);
    write(valueGradient, backward.packedGradient(), keyHead + shape.keyHeads());
  }

  /** Applies the dropout mask, if there is one, to the keys that a query sees. */
  private void drop(float[] block, int row, int head, int query) {
    DropoutMask mask = op.dropout();
    if (mask != null) {
      mask.apply(
          sequence,
          ((long) head * shape.length() + query) * shape.length(),
          block,
          row,
          shape.keysSeenBy(query));
    }
  }

  private static void throughSoftmax(
      float[] weights, float[] gradient, int first, int end, float mean) {
    for (int i = first; i < end; i++) {
      gradient[i] = weights[i] * (gradient[i] - mean);
    }
  }

  /** Scores the queries from {@code first} to {@code end} against the first {@code seen} keys. */
  private MatrixBlock score(float[] queries, int first, int end, int seen) {
    MatrixBlock block = MatrixBlock.of(scores, 0, end - first, seen);
    Blas.multiply(
        shape.scale(), rows(queries, first, end), rows(keys, 0, seen).transpose(), block, false);
    return block;
  }

  /**
   * Takes the whole row, since whole vectors are faster, and then masks what the query does not
   * see.
   */
  private void exponentiate(int row, int query, int seen, float shift) {
    Simd.exp(scores, row, seen, shift);
    Arrays.fill(scores, row, row + firstKeySeenBy(query), 0);
    Arrays.fill(scores, row + shape.keysSeenBy(query), row + seen, 0);
  }

  private int firstKeySeenBy(int query) {
    Buffer positions = op.positions();
    int before =
        positions == null
            ? query
            : positions
                .segment()
                .getAtIndex(ValueLayout.JAVA_INT, sequence * shape.length() + query);
    return query - Math.min(before, shape.window() - 1);
  }

  private MatrixBlock rows(float[] head, int first, int end) {
    return MatrixBlock.of(head, first, end - first, shape.headSize());
  }

  private float[] array(Slot slot, int perToken) {
    return scratch.floats(slot.ordinal(), Math.multiplyExact(shape.length(), perToken));
  }

  private float[] read(Buffer from, int head, Slot slot) {
    int size = shape.headSize();
    float[] into = array(slot, size);
    long width = rowWidth(from);
    for (int token = 0; token < shape.length(); token++) {
      from.read(
          (sequence * shape.length() + token) * width + (long) head * size,
          into,
          token * size,
          size);
    }
    return into;
  }

  private void write(float[] from, Buffer into, int head) {
    int size = shape.headSize();
    long width = rowWidth(into);
    for (int token = 0; token < shape.length(); token++) {
      into.write(
          (sequence * shape.length() + token) * width + (long) head * size,
          from,
          token * size,
          size);
    }
  }

  private long rowWidth(Buffer buffer) {
    return buffer.elements() / shape.batch() / shape.length();
  }

  private long firstStatistic(int head) {
    return (sequence * shape.heads() + head) * shape.length();
  }
}
