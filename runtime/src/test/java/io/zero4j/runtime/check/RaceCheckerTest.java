package io.zero4j.runtime.check;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.DataType;
import io.zero4j.runtime.Region;
import io.zero4j.runtime.comm.Collective;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.comm.Transfer;
import io.zero4j.runtime.device.Command;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.Event;
import io.zero4j.runtime.device.Graph;
import io.zero4j.runtime.device.Stream;
import io.zero4j.runtime.dry.DryRunDevice;
import io.zero4j.runtime.op.ExternalAccess;
import io.zero4j.runtime.op.Op;
import java.util.BitSet;
import java.util.List;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class RaceCheckerTest {
  private final Device device = new RaceChecker(new DryRunDevice());
  private final Stream one = device.newStream("one", false);
  private final Stream two = device.newStream("two", false);
  private final Event event = device.newEvent();
  private final Buffer memory = new Buffer(new Region(), 0, 64, DataType.FP32);

  private Op touch(boolean write, long first, long count) {
    List<Buffer> part = List.of(memory.slice(first, count));
    return write
        ? new ExternalAccess("write", List.of(), part)
        : new ExternalAccess("read", part, List.of());
  }

  @Property(tries = 300, seed = "7")
  void anOpRacesExactlyWhenItOverlapsAnUnorderedOneAndEitherWrites(@ForAll long seed) {
    RaceCheckerTest fresh = new RaceCheckerTest();
    Random random = new Random(seed);
    BitSet read = new BitSet();
    BitSet written = new BitSet();
    for (int i = 0; i < 4; i++) {
      int first = random.nextInt(56);
      int count = random.nextInt(9);
      boolean write = random.nextBoolean();
      fresh.one.launch(fresh.touch(write, first, count));
      (write ? written : read).set(first, first + count);
    }
    int first = random.nextInt(56);
    int count = random.nextInt(9);
    boolean write = random.nextBoolean();
    boolean races =
        !written.get(first, first + count).isEmpty()
            || write && !read.get(first, first + count).isEmpty();
    assertThat(catchThrowable(() -> fresh.two.launch(fresh.touch(write, first, count))) != null)
        .isEqualTo(races);
  }

  @Test
  void anEventCoversOnlyWhatCameBeforeIt() {
    one.launch(touch(true, 0, 8));
    one.record(event);
    one.launch(touch(true, 8, 8));
    two.await(event);
    two.launch(touch(false, 0, 8));
    assertThatThrownBy(() -> two.launch(touch(false, 8, 1)))
        .hasMessage("race: nothing orders read on stream two after write on stream one");
  }

  @Test
  void aGraphDoesNotFollowEagerWorkOnItsSideStreams() {
    two.launch(touch(true, 0, 8));
    Graph graph =
        device.instantiate(
            one,
            List.of(
                new Command.Signal(one, event),
                new Command.Await(two, event),
                new Command.Run(two, touch(false, 0, 8)),
                new Command.Signal(two, event),
                new Command.Await(one, event)));
    assertThatThrownBy(graph::launch).hasMessageContaining("race");
    two.synchronize();
    graph.launch();
  }

  @Test
  void aGraphMustJoinItsBranches() {
    Graph graph =
        device.instantiate(
            one,
            List.of(
                new Command.Signal(one, event),
                new Command.Await(two, event),
                new Command.Run(two, touch(true, 0, 8))));
    assertThatThrownBy(graph::launch).hasMessageContaining("two is not joined");
  }

  @Test
  void theOrderOfCollectivesIsComparedAcrossCommunicators() {
    CollectiveOrder order = new CollectiveOrder(2);
    Communicator world = new SilentCommunicator(Group.world(0, 2));
    order.of(0).accept(new Collective(world, "gather", Transfer.allReduce(memory)));
    Collective other =
        new Collective(world.split(2, 1, 1), "reduction", Transfer.allReduce(memory));
    assertThatThrownBy(() -> order.of(1).accept(other))
        .hasMessageContainingAll("rank 0 has gather", "rank 1 has reduction");
  }
}
