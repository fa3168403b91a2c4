package io.zero4j.sharding.muon;

import io.zero4j.runtime.memory.Sizes;
import io.zero4j.sharding.layout.Segment;
import io.zero4j.sharding.store.Store;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * The matrices of one segment that one rank orthogonalizes. Each rank of a shard group sends it a
 * message that holds its pieces of them, in order.
 */
record MatrixShare(Segment segment, Store.TrainedShard shard, List<Segment.Entry> matrices) {
  /** Cuts these matrices into at most {@code most} shares of about one size. */
  Stream<MatrixShare> cut(int most) {
    List<MatrixShare> shares =
        Stream.generate(() -> new MatrixShare(segment, shard, new ArrayList<>()))
            .limit(Math.min(most, matrices.size()))
            .toList();
    matrices.stream()
        .sorted(Comparator.comparingLong(entry -> -entry.parameter().elements()))
        .forEach(
            entry ->
                shares.stream()
                    .min(Comparator.comparingLong(MatrixShare::elements))
                    .orElseThrow()
                    .matrices
                    .add(entry));
    return shares.stream();
  }

  long elements() {
    return matrices.stream().mapToLong(entry -> entry.parameter().elements()).sum();
  }

  /** Where the piece of matrix number {@code matrix} starts in the message of a member. */
  long offset(int matrix, int member) {
    return matrices.subList(0, matrix).stream()
        .mapToLong(
            entry ->
                Sizes.roundUp(segment.piece(entry, member).count(), Segment.ALIGNMENT_ELEMENTS))
        .sum();
  }

  long longestMessage() {
    return IntStream.range(0, segment.shards())
        .mapToLong(member -> offset(matrices.size(), member))
        .max()
        .orElseThrow();
  }
}
