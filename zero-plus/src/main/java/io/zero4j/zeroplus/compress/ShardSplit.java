package io.zero4j.zeroplus.compress;

import io.zero4j.sharding.layout.Segment;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/** A gradient shard, divided into the matrices that are compressed and the runs that go exactly. */
record ShardSplit(List<MatrixRows> matrices, List<ExactRun> exact) {
  /** Elements of a shard: a vector, a small matrix, or a row that the shard's edge cuts. */
  record ExactRun(long offset, long count) {}

  /** The splits of all shards of a segment, in their order. Padding belongs to neither part. */
  static List<ShardSplit> ofAll(Segment segment, Predicate<MatrixRows> compresses) {
    return IntStream.range(0, segment.shards())
        .mapToObj(shard -> of(segment, shard, compresses))
        .toList();
  }

  private static ShardSplit of(Segment segment, int shard, Predicate<MatrixRows> compresses) {
    List<MatrixRows> matrices = new ArrayList<>();
    List<ExactRun> exact = new ArrayList<>();
    for (Segment.Entry entry : segment.entries()) {
      Segment.Piece piece = segment.piece(entry, shard);
      long at = piece.inShard();
      for (MatrixRows matrix : MatrixRows.of(entry.parameter(), piece)) {
        if (compresses.test(matrix)) {
          matrices.add(matrix);
          exact.add(new ExactRun(at, matrix.offset() - at));
          at = matrix.offset() + matrix.elements();
        }
      }
      exact.add(new ExactRun(at, piece.inShard() + piece.count() - at));
    }
    return new ShardSplit(
        List.copyOf(matrices), exact.stream().filter(run -> run.count > 0).toList());
  }

  long compressedElements() {
    return matrices.stream().mapToLong(MatrixRows::elements).sum();
  }

  long exactElements() {
    return exact.stream().mapToLong(ExactRun::count).sum();
  }
}
