package io.zero4j.runtime.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatCode;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.BadInputException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** What ranks make of each other's cards, cores and variables. */
class CardAssignmentTest {
  /** A word for each rank of one node, with a letter for each card that it sees. */
  private static List<RankInfo> node(String name, String views) {
    List<RankInfo> rankInfos = new ArrayList<>();
    for (String view : views.split(" ", -1)) {
      RankInfo info =
          new RankInfo(name, "cuda", "0-7", rankInfos.size(), List.of(view.split("", 0)));
      rankInfos.add(RankInfo.parse(info.text()));
    }
    return rankInfos;
  }

  @ParameterizedTest
  @CsvSource({
    "no binding, ABCD ABCD ABCD ABCD, ABCD",
    "--gpu-bind=single:1 where every card is called 0, A B C D, ABCD",
    "--gpu-bind=closest, AB AB CD CD, ABCD",
    "--gpu-bind=closest with cyclic tasks, AB CD AB CD, ACBD",
    "--gpu-bind=map_gpu, D C B A, DCBA",
    "--gpu-bind=mask_gpu with masks that overlap, AB A, BA",
    "CUDA_VISIBLE_DEVICES in another order, AB BA, AB"
  })
  void everyRankGetsACardOfItsOwn(String binding, String views, String expected) {
    List<RankInfo> rankInfos = node("a", views);
    CardAssignment cards = new CardAssignment(rankInfos);
    assertThat(
            IntStream.range(0, rankInfos.size())
                .mapToObj(rank -> rankInfos.get(rank).cards().get(cards.ordinal(rank)))
                .collect(Collectors.joining()))
        .as(binding)
        .isEqualTo(expected);
    assertThat(cards.shortage()).isEmpty();
    assertThat(cards.idleCards()).isEmpty();
  }

  @Test
  void aLocalRankChoosesAmongCardsThatAllSee() {
    RankInfo third = new RankInfo("a", "cuda", "", 2, List.of("A", "B", "C", "D"));
    assertThat(new CardAssignment(List.of(third)).ordinal(0)).isEqualTo(2);
  }

  @Test
  void ranksThatMustShareAreNamedAndSpread() {
    CardAssignment cards = new CardAssignment(node("a", "AB AB AB AB"));
    assertThat(cards.shortage().orElseThrow()).contains("rank 2 on a", "ZERO4J_SHARE_GPU=1");
    assertThat(IntStream.range(0, 4).map(cards::sharers)).containsOnly(2);
  }

  @Test
  void idleCardsAreNamedByNode() {
    List<RankInfo> rankInfos = new ArrayList<>(node("a", "AB AB"));
    rankInfos.addAll(node("b", "CDE FGH"));
    assertThat(new CardAssignment(rankInfos).idleCards().orElseThrow()).contains("(4 of 6 on b)");
  }

  @ParameterizedTest
  @CsvSource({"0-7 0-7 0-7 0-7, 4", "0-1 2-3 4-5 6-7, 1", "0-3 0-3 4-7 4-7, 2"})
  void coresAreDividedOnlyAmongTheRanksThatShareThem(String masks, int sharers) {
    List<RankInfo> rankInfos = new ArrayList<>();
    for (String node : List.of("a", "b")) {
      Arrays.stream(masks.split(" "))
          .forEach(
              mask ->
                  rankInfos.add(
                      RankInfo.parse(new RankInfo(node, "cpu", mask, -1, List.of()).text())));
    }
    assertThat(rankInfos.getFirst().coreSharers(rankInfos)).isEqualTo(sharers);
  }

  @Test
  void variablesThatShapeCollectivesMustAgreeAndThoseOfANodeNeedNot() {
    String first = NcclVariables.of(Map.of("NCCL_PROTO", "Simple", "NCCL_IB_HCA", "mlx5_0"));
    String alike = NcclVariables.of(Map.of("NCCL_PROTO", "Simple", "NCCL_IB_HCA", "mlx5_1"));
    assertThatCode(() -> NcclVariables.requireSame(List.of(first, alike)))
        .doesNotThrowAnyException();
    assertThatThrownBy(
            () -> NcclVariables.requireSame(List.of(first, alike, NcclVariables.of(Map.of()))))
        .isInstanceOf(BadInputException.class)
        .hasMessageContainingAll("NCCL_PROTO=Simple where rank 2 has no NCCL_PROTO", "-x");
  }
}
