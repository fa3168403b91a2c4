package io.zero4j.prefetch;

import io.zero4j.runtime.comm.Communicator;
import java.util.List;

/** The most SMs that collectives may take. */
public sealed interface SmBudget {
  /** As many as NCCL likes. */
  Fixed UNLIMITED = new Fixed(Communicator.NO_BUDGET, Communicator.NO_BUDGET);

  /** A number for each role, or {@link Communicator#NO_BUDGET}. */
  record Fixed(int gather, int reduce) implements SmBudget {}

  /** The fastest of a few budgets, found by timing the first steps. */
  record Auto() implements SmBudget {
    /** Powers of two, since NCCL rounds some channel counts up to one. */
    public static final List<Integer> CANDIDATES = List.of(Communicator.NO_BUDGET, 16, 8, 4, 2);
  }
}
