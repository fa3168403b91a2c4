package io.zero4j.runtime.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.zero4j.runtime.RunFailedException;
import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.Group;
import io.zero4j.runtime.comm.SilentCommunicator;
import io.zero4j.runtime.cpu.CpuDevice;
import io.zero4j.runtime.device.ControlChannel;
import io.zero4j.runtime.device.Device;
import io.zero4j.runtime.device.GpuBackend;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

class GpuRanksTest {
  private static final Duration TIMEOUT = Duration.ofSeconds(60);

  /** Three cards, which note who opens and connects them. */
  private static final class FakeCards implements GpuBackend {
    final Map<Integer, Thread> openers = new ConcurrentHashMap<>();
    final Map<Integer, byte[]> jobIds = new ConcurrentHashMap<>();

    @Override
    public int gpuCount() {
      return cardIds().size();
    }

    @Override
    public List<String> cardIds() {
      return List.of("GPU-a", "GPU-b", "GPU-c");
    }

    @Override
    public boolean hasBf16() {
      return true;
    }

    @Override
    public boolean hasFp8() {
      return true;
    }

    @Override
    public List<Component> inspect() {
      return List.of();
    }

    @Override
    public String installCommand() {
      return "";
    }

    @Override
    public Device open(Options options) {
      assertThat(openers.put(options.card(), Thread.currentThread())).isNull();
      return new CpuDevice(1);
    }

    @Override
    public void tie(Device device, ControlChannel controlChannel) {}

    @Override
    public byte[] newJobId(Device device) {
      return new byte[] {4, 2};
    }

    @Override
    public Communicator connect(Device device, byte[] jobId, int rank, int size) {
      jobIds.put(rank, jobId);
      return new SilentCommunicator(Group.world(rank, size));
    }
  }

  private final FakeCards cards = new FakeCards();

  @Test
  void eachRankOpensACardOfItsOwnOnItsThread() {
    GpuRanks.run(
        3,
        cards,
        TIMEOUT,
        member -> {
          assertThat(member.location().world().size()).isEqualTo(3);
          assertThat(member.card()).hasValue(member.rank());
          assertThat(cards.openers.get(member.rank())).isSameAs(Thread.currentThread());
          assertThat(member.share("names", "r" + member.rank())).containsExactly("r0", "r1", "r2");
        });
    assertThat(cards.jobIds.values())
        .hasSize(3)
        .allSatisfy(id -> assertThat(id).containsExactly(4, 2));
  }

  @Test
  void oneRanksFailureEndsTheOthersWaitsAndIsThrown() {
    IllegalStateException own = new IllegalStateException("no data");
    List<String> heard = new CopyOnWriteArrayList<>();
    assertThatThrownBy(
            () ->
                GpuRanks.run(
                    3,
                    cards,
                    TIMEOUT,
                    member -> {
                      member.location();
                      if (member.rank() == 1) {
                        throw own;
                      }
                      try {
                        member.share("a rank that has failed", "");
                      } catch (RunFailedException told) {
                        heard.add(told.getMessage());
                        throw told;
                      }
                    }))
        .isSameAs(own);
    assertThat(heard).allMatch(message -> message.contains("no data"));
  }
}
