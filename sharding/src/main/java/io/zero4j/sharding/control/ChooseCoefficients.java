package io.zero4j.sharding.control;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.Kernel;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.List;

/**
 * Picks the optimizer's coefficients for a step. The learning rate and Adam's bias correction move
 * only on applied updates, and a host that runs ahead does not know yet whether the last one was.
 *
 * @param outcome still that of the step before
 * @param candidates the coefficients after an applied update, then those after a skipped one
 */
record ChooseCoefficients(Buffer outcome, Buffer candidates, Buffer chosen) implements KernelOp {
  @Override
  public void declare(Accesses accesses) {
    accesses.reads(outcome, candidates).writes(chosen);
  }

  @Override
  public void run(Workers workers) {
    long first = StepOutcome.read(outcome).isApplied() ? 0 : chosen.elements();
    chosen.segment().copyFrom(candidates.slice(first, chosen.elements()).segment());
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        Kernel.of(ChooseCoefficients.class, "decide.cu", "choose_coefficients")
            .launch(1, 64, outcome, candidates, chosen, chosen.elements()));
  }
}
