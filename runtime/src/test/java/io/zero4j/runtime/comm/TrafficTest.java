package io.zero4j.runtime.comm;

import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import org.junit.jupiter.api.Test;

class TrafficTest {
  private final Buffer whole = new Buffer(new Region(), 0, 800, DataType.UINT8);

  private Traffic sent(Group group, Transfer transfer) {
    return Traffic.of(new Collective(new SilentCommunicator(group), "test", transfer), 4);
  }

  @Test
  void aGatherSendsAllButOneSlice() {
    assertThat(sent(Group.world(5, 8), Transfer.allGather(whole.slice(0, 100), whole)))
        .isEqualTo(new Traffic(700, 400));
  }

  @Test
  void aGroupInsideANodeSendsNothingAcross() {
    assertThat(sent(Group.world(5, 8).part(4, 1), Transfer.allReduce(whole)))
        .isEqualTo(new Traffic(1200, 0));
  }

  @Test
  void anAllToAllCountsTheSlicesThatEachOfANodesRanksSendsAway() {
    Transfer swap = Transfer.allToAll(whole, whole);
    assertThat(sent(Group.world(5, 8), swap)).isEqualTo(new Traffic(700, 1600));
    assertThat(sent(Group.world(5, 8).part(4, 1), swap)).isEqualTo(new Traffic(600, 0));
    assertThat(sent(Group.world(5, 8).part(2, 4), swap)).isEqualTo(new Traffic(400, 1600));
  }

  @Test
  void groupsAcrossNodesAllLeaveTheNode() {
    Group replicas = Group.world(5, 8).part(2, 4);
    assertThat(replicas).isEqualTo(new Group(1, 4, 2, 1));
    assertThat(sent(replicas, Transfer.allReduce(whole))).isEqualTo(new Traffic(800, 3200));
  }
}
