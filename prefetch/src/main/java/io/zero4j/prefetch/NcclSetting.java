package io.zero4j.prefetch;

import io.zero4j.runtime.comm.Communicator;
import io.zero4j.runtime.comm.NcclFeature;
import java.util.Set;

/**
 * What is fixed when a communicator is made.
 *
 * @param budget the most SMs, or {@link Communicator#NO_BUDGET}
 * @param features beside those of the config
 */
record NcclSetting(int budget, Set<NcclFeature> features) {
  NcclSetting(int budget) {
    this(budget, Set.of());
  }

  Communicator split(Communicator parent, int partSize, int partStride) {
    return parent.split(partSize, partStride, budget, features);
  }

  @Override
  public String toString() {
    return BudgetTrials.name(budget)
        + (features.isEmpty() ? "" : " + " + FeatureChecks.nameOf(features));
  }
}
