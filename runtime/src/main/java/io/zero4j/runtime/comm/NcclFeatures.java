package io.zero4j.runtime.comm;

import java.util.List;
import java.util.Set;

/**
 * Where a communicator stands on each {@link NcclFeature}.
 *
 * @param declined those of {@code asked} that are known to have no effect
 * @param candidates further sets that this machine seems to have, and the config leaves open
 */
public record NcclFeatures(
    Set<NcclFeature> asked, Set<NcclFeature> declined, List<Set<NcclFeature>> candidates) {
  public static final NcclFeatures NONE = new NcclFeatures(Set.of(), Set.of(), List.of());
}
