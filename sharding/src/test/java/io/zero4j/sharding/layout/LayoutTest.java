package io.zero4j.sharding.layout;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import io.zero4j.runtime.DataType;
import io.zero4j.runtime.device.RankLocation;
import io.zero4j.runtime.dry.DryRunDevice;
import io.zero4j.runtime.memory.Category;
import io.zero4j.runtime.memory.MemoryArena;
import io.zero4j.sharding.Engine;
import io.zero4j.sharding.ParameterGroup;
import io.zero4j.sharding.layout.Bucket.Residence;
import io.zero4j.sharding.optim.Adam;
import io.zero4j.sharding.optim.LearningRateSchedule;
import io.zero4j.sharding.settings.BucketPolicy;
import io.zero4j.sharding.settings.LossScaling;
import io.zero4j.sharding.settings.Precision;
import io.zero4j.sharding.testing.EveryStage;
import io.zero4j.sharding.testing.Toy;
import io.zero4j.sharding.testing.Trial;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class LayoutTest {
  private static final long ALL = Long.MAX_VALUE;

  private static Layout layout(Toy toy, int ranks, BucketPolicy policy) {
    return Layout.of(
            toy.units(),
            new Trial(toy, 3, ranks).buckets(policy).settings(),
            Layout.Cut.plain(ranks))
        .getFirst();
  }

  private static Toy blocks(int count, long size) {
    return new Toy(
        IntStream.range(0, count)
            .mapToObj(i -> Toy.unit("u" + i, Toy.parameter("w" + i, size)))
            .toList());
  }

  @Property(tries = 200, seed = "3")
  void shardsAreAlignedAndHoldEveryElementOnce(@ForAll long seed) {
    Random random = new Random(seed);
    int ranks = 1 + random.nextInt(12);
    long limit = random.nextBoolean() ? 200 : 1L << 40;
    Segment segment =
        Segment.of(
            IntStream.range(0, 1 + random.nextInt(5))
                .mapToObj(i -> Toy.parameter("p" + i, random.nextLong(limit)))
                .toList(),
            ranks,
            1 << random.nextInt(11));
    assertThat(segment.shardElements() * ranks).isEqualTo(segment.elements());
    assertThat(segment.shardElements() * DataType.BF16.bytes() % 128).isZero();
    long end = 0;
    for (Segment.Entry entry : segment.entries()) {
      assertThat(entry.offset())
          .isGreaterThanOrEqualTo(end)
          .matches(offset -> offset % Segment.ALIGNMENT_ELEMENTS == 0);
      end = entry.end();
      long covered = 0;
      for (int rank = 0; rank < ranks; rank++) {
        Segment.Piece piece = segment.piece(entry, rank);
        if (piece.count() > 0) {
          assertThat(piece.inParameter()).isEqualTo(covered);
          assertThat(rank * segment.shardElements() + piece.inShard())
              .isEqualTo(entry.offset() + covered);
          assertThat(segment.ranges(rank))
              .anyMatch(
                  range ->
                      range.first() <= piece.inShard()
                          && piece.inShard() + piece.count() <= range.first() + range.count());
        }
        covered += piece.count();
      }
      assertThat(covered).isEqualTo(entry.parameter().elements());
    }
  }

  @Test
  void eachShardKnowsWhichOfItsElementsAreOfWhichGroup() {
    ParameterGroup usual = ParameterGroup.DEFAULT;
    ParameterGroup quick = usual.withRateFactor(3);
    Segment segment =
        Segment.of(List.of(Toy.parameter("a", 300), Toy.parameter("b", 100).inGroup(quick)), 3, 1);
    // Shards of 192, with b from 320 to 420 and its padding up to 448.
    assertThat(IntStream.range(0, 3).mapToObj(segment::ranges))
        .containsExactly(
            List.of(new Segment.Range(usual, 0, 192)),
            List.of(new Segment.Range(usual, 0, 128), new Segment.Range(quick, 128, 64)),
            List.of(new Segment.Range(quick, 0, 64)));
  }

  @Test
  void smallUnitsMergeUpToTheLimitButLeaveBucketsToOverlap() {
    assertThat(layout(blocks(64, 100), 2, new BucketPolicy(0, 0, 0, 0, ALL)).buckets()).hasSize(64);
    assertThat(layout(blocks(64, 100), 2, new BucketPolicy(450, 0, 0, 0, ALL)).buckets())
        .hasSize(16);
    assertThat(layout(blocks(64, 100), 2, new BucketPolicy(ALL, 0, 0, 0, ALL)).buckets())
        .hasSize(8);
  }

  @Test
  void smallUnitsPersistUpToTheModelsThreshold() {
    assertThat(layout(Toy.chain(10, 500, 10, 10), 2, new BucketPolicy(0, 10, 30, 0, ALL)).buckets())
        .extracting(Bucket::residence)
        .containsExactly(
            Residence.PERSISTENT, Residence.POOLED, Residence.PERSISTENT, Residence.POOLED);
  }

  @Test
  void bucketsWithinTheReuseDistanceAreKeptWhileTheLiveLimitAllows() {
    assertThat(layout(blocks(8, 128), 2, new BucketPolicy(0, 0, 0, 5 * 128, ALL)).keptElements())
        .isEqualTo(3 * 128);
    assertThat(layout(blocks(8, 128), 2, new BucketPolicy(0, 0, 0, 0, ALL)).keptElements())
        .isZero();
    assertThat(layout(blocks(8, 128), 2, new BucketPolicy(0, 0, 0, ALL, 4 * 128)).keptElements())
        .isEqualTo(2 * 128);
  }

  @EveryStage
  void aDryRunOfATrillionParametersGivesThePapersBytes(int stage) {
    long size = 1L << 34;
    int ranks = 64;
    Trial trial =
        new Trial(blocks(64, size), stage, ranks)
            .precision(new Precision(DataType.BF16, DataType.BF16, DataType.BF16, LossScaling.NONE))
            .optimizer(
                new Adam(0.9, 0.95, 1e-8, true, true), new LearningRateSchedule.Constant(1), 0);
    try (RankLocation location = DryRunDevice.location(ranks, 8);
        Engine engine = trial.open(location, new MemoryArena())) {
      long state =
          List.of(Category.PARAMETERS, Category.GRADIENTS, Category.OPTIMIZER).stream()
              .mapToLong(engine.diagnostics().footprint()::deviceBytes)
              .sum();
      assertThat(state / (64.0 * size))
          .isEqualTo(new double[] {16, 4 + 12.0 / ranks, 2 + 14.0 / ranks, 16.0 / ranks}[stage]);
      trial.toy().units().forEach(unit -> engine.forward(unit).close());
      trial.toy().units().reversed().forEach(unit -> engine.backward(unit).close());
      engine.step();
      assertThat(engine.diagnostics().traffic().perRankBytes() / (2.0 * 63 * size))
          .isCloseTo(stage == 3 ? 3 : 2, within(0.04));
    }
  }
}
