package io.zero4j.cuda;

import static io.zero4j.runtime.comm.NcclFeature.COLLNET;
import static io.zero4j.runtime.comm.NcclFeature.CTA_EFFICIENCY;
import static io.zero4j.runtime.comm.NcclFeature.CTA_ZERO;
import static io.zero4j.runtime.comm.NcclFeature.NVLS;
import static io.zero4j.runtime.comm.NcclFeature.SYMMETRIC_MEMORY;

import io.zero4j.runtime.comm.NcclFeature;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/**
 * What NCCL can do for one group of ranks on this machine.
 *
 * @param version as {@code ncclGetVersion} gives it
 * @param multicast see {@link GpuInfo#multicast}
 * @param sharedCard whether the ranks pose as hosts, to share a GPU
 * @param sharp whether NCCL has loaded SHARP's library
 */
record NcclSupport(
    int version, boolean spansNodes, boolean multicast, boolean sharedCard, boolean sharp) {
  /**
   * Whether buffers may be registered. Over InfiniBand, a tiny collective that is followed by a
   * large one on registered memory can hang without an error, and every step has such a pair. No
   * release is known to have the fix: see github.com/NVIDIA/nccl/issues/2389.
   */
  boolean registers() {
    return !spansNodes;
  }

  /** Why NCCL must not be asked for a feature. */
  Optional<String> withheld(NcclFeature feature) {
    int first = feature == CTA_ZERO ? 22_800 : feature == NVLS ? 21_700 : 22_700;
    if (version < first) {
      return Optional.of(
          "it takes NCCL %s, and this is %s"
              .formatted(Library.spell(first), Library.spell(version)));
    }
    return switch (feature) {
      case CTA_ZERO, SYMMETRIC_MEMORY ->
          unless(registers(), "it applies only to groups within a node");
      case NVLS -> withoutNvls();
      case CTA_EFFICIENCY, COLLNET -> Optional.empty();
    };
  }

  /** Why a feature has no effect. NCCL itself would ignore it without a word. */
  Optional<String> obstacle(NcclFeature feature) {
    return withheld(feature)
        .or(
            () ->
                switch (feature) {
                  case CTA_EFFICIENCY -> withoutNvls();
                  case COLLNET ->
                      unless(spansNodes, "it applies only to groups on several nodes")
                          .or(() -> unless(sharp, "NCCL has loaded no plug-in for SHARP"));
                  case CTA_ZERO, SYMMETRIC_MEMORY, NVLS -> Optional.empty();
                });
  }

  private Optional<String> withoutNvls() {
    return unless(multicast && !sharedCard, "the ranks' GPUs have no NVSwitch that can multicast");
  }

  private static Optional<String> unless(boolean holds, String reason) {
    return holds ? Optional.empty() : Optional.of(reason);
  }

  /**
   * The sets of features that are worth timing. NVLS is NCCL's own choice unless it is told to save
   * CTAs, so that policy stands for it.
   *
   * @param chosen what the config has settled
   */
  List<Set<NcclFeature>> candidates(Map<NcclFeature, Boolean> chosen) {
    return Stream.<Set<NcclFeature>>of(
            EnumSet.of(CTA_EFFICIENCY),
            EnumSet.of(SYMMETRIC_MEMORY),
            EnumSet.of(CTA_ZERO, SYMMETRIC_MEMORY),
            EnumSet.of(COLLNET))
        .filter(set -> !sharedCard && !chosen.keySet().containsAll(set))
        .filter(set -> !set.contains(CTA_EFFICIENCY) || chosen.getOrDefault(NVLS, true))
        .filter(
            set ->
                set.stream()
                    .allMatch(each -> chosen.getOrDefault(each, true) && obstacle(each).isEmpty()))
        .toList();
  }
}
