package io.zero4j.nd4j;

import java.util.Optional;
import net.jqwik.api.Assume;
import net.jqwik.api.EdgeCasesMode;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.ShrinkingMode;

/** Random networks end, lowered, where plain {@code fit} does. */
class RandomLoweringsTest {
  @Property(tries = 20, seed = "18", shrinking = ShrinkingMode.OFF, edgeCases = EdgeCasesMode.NONE)
  void anyNetworkMatchesPlainFit(@ForAll long seed) {
    Optional<RandomJob> job = RandomJob.thatDl4jTrains(seed);
    Assume.that(job.isPresent());
    Lowered.assertMatchesPlainFit(job.get().conf(), job.get().batches(), 1e-4);
  }
}
