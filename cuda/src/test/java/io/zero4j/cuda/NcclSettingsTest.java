package io.zero4j.cuda;

import static io.zero4j.runtime.comm.NcclFeature.COLLNET;
import static io.zero4j.runtime.comm.NcclFeature.CTA_EFFICIENCY;
import static io.zero4j.runtime.comm.NcclFeature.CTA_ZERO;
import static io.zero4j.runtime.comm.NcclFeature.NVLS;
import static io.zero4j.runtime.comm.NcclFeature.SYMMETRIC_MEMORY;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static org.assertj.core.api.Assertions.assertThat;

import io.zero4j.runtime.comm.NcclFeature;
import io.zero4j.runtime.device.GpuBackend;
import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.OptionalInt;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What NCCL is told on machines that are made up. */
class NcclSettingsTest {
  private static final GpuInfo PLAIN = new GpuInfo(0, "a card", "sm_89", 58, false, false);
  private static final GpuInfo SWITCHED = new GpuInfo(0, "a card", "sm_90", 132, true, false);
  private static final GpuInfo SHARED = new GpuInfo(0, "a card", "sm_90", 132, true, true);
  private static final NcclSupport ONE_NODE = new NcclSupport(22_809, false, true, false, false);
  private static final NcclSupport TWO_NODES = new NcclSupport(22_809, true, true, false, true);

  private static GpuBackend.Options options(
      Map<NcclFeature, Boolean> features, OptionalInt ranksPerNode) {
    return new GpuBackend.Options(
        0, false, Duration.ZERO, Map.of("NCCL_SOCKET_IFNAME", "eth7"), features, ranksPerNode);
  }

  @Test
  void ranksOnOneCardPoseAsHostsAndAConfigComesBeforeOurDefaults() {
    GpuBackend.Options options = options(Map.of(), OptionalInt.empty());
    assertThat(NcclEnvironment.wanted(options, PLAIN))
        .containsOnlyKeys("NCCL_LAUNCH_ORDER_IMPLICIT", "NCCL_SOCKET_IFNAME");
    assertThat(NcclEnvironment.wanted(options, SHARED))
        .containsEntry("NCCL_SOCKET_IFNAME", "eth7")
        .containsKey("NCCL_HOSTID")
        .as("what a second call wants, as rank 0 makes one")
        .isEqualTo(NcclEnvironment.wanted(options, SHARED));
  }

  @Test
  void aVariableKeepsItsFirstValue() {
    NcclEnvironment.apply(Map.of("NCCL_ZERO4J_TEST", "first"));
    NcclEnvironment.apply(Map.of("NCCL_ZERO4J_TEST", "second"));
    assertThat(NcclEnvironment.inForce()).containsEntry("NCCL_ZERO4J_TEST", "first");
  }

  /** Prints what a plug-in would read once the process is ready for NCCL. */
  static final class BeforeNccl {
    public static void main(String[] arguments) throws Throwable {
      NcclEnvironment.apply(Map.of());
      Linker linker = Linker.nativeLinker();
      for (String name : List.of("UCX_ERROR_SIGNALS", "UCX_DEBUG_SIGNO")) {
        MemorySegment value =
            (MemorySegment)
                linker
                    .downcallHandle(
                        linker.defaultLookup().findOrThrow("getenv"),
                        FunctionDescriptor.of(ADDRESS, ADDRESS))
                    .invoke(Arena.global().allocateFrom(name));
        System.out.println(name + "=[" + value.reinterpret(64).getString(0) + "]");
      }
    }
  }

  @Test
  void ucxIsToldToLeaveTheSignalsAloneWhateverTheSiteSays(@TempDir Path folder) throws Exception {
    try (ChildJvm child =
        ChildJvm.start(
            folder.resolve("log"),
            environment -> environment.put("UCX_ERROR_SIGNALS", "SEGV"),
            BeforeNccl.class)) {
      assertThat(child.output()).contains("UCX_ERROR_SIGNALS=[]", "UCX_DEBUG_SIGNO=[0]");
    }
  }

  @Test
  void nothingIsRegisteredAcrossNodes() {
    assertThat(NcclEnvironment.wanted(options(Map.of(), OptionalInt.of(8)), SWITCHED))
        .containsEntry("NCCL_GRAPH_REGISTER", "0");
    assertThat(List.of(ONE_NODE.registers(), TWO_NODES.registers())).containsExactly(true, false);
    assertThat(TWO_NODES.withheld(SYMMETRIC_MEMORY).orElseThrow()).contains("within a node");
  }

  @Test
  void nvlsIsForcedOnlyOnACardThatHasIt() {
    GpuBackend.Options on = options(Map.of(NVLS, true), OptionalInt.empty());
    assertThat(NcclEnvironment.wanted(on, SWITCHED)).containsEntry("NCCL_NVLS_ENABLE", "1");
    assertThat(NcclEnvironment.wanted(on, PLAIN)).containsEntry("NCCL_NVLS_ENABLE", "0");
    assertThat(NcclEnvironment.wanted(options(Map.of(NVLS, false), OptionalInt.empty()), SWITCHED))
        .containsEntry("NCCL_NVLS_ENABLE", "0");
  }

  @Test
  void aFeatureIsWithheldFromAVersionThatLacksIt() {
    NcclSupport older = new NcclSupport(22_703, false, true, false, false);
    assertThat(older.withheld(CTA_ZERO)).contains("it takes NCCL 2.28.0, and this is 2.27.3");
    assertThat(older.withheld(SYMMETRIC_MEMORY)).isEmpty();
  }

  @Test
  void theCandidatesAreWhatTheMachineHasAndTheConfigLeavesOpen() {
    assertThat(ONE_NODE.candidates(Map.of()))
        .containsExactly(
            Set.of(CTA_EFFICIENCY), Set.of(SYMMETRIC_MEMORY), Set.of(CTA_ZERO, SYMMETRIC_MEMORY));
    assertThat(ONE_NODE.candidates(Map.of(SYMMETRIC_MEMORY, true, NVLS, false)))
        .containsExactly(Set.of(CTA_ZERO, SYMMETRIC_MEMORY));
    assertThat(ONE_NODE.candidates(Map.of(SYMMETRIC_MEMORY, false)))
        .containsExactly(Set.of(CTA_EFFICIENCY));
    assertThat(TWO_NODES.candidates(Map.of()))
        .containsExactly(Set.of(CTA_EFFICIENCY), Set.of(COLLNET));
    assertThat(new NcclSupport(22_809, true, false, false, false).candidates(Map.of())).isEmpty();
  }
}
