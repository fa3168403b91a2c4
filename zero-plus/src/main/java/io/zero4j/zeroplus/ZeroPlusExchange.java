package io.zero4j.zeroplus;

import io.zero4j.sharding.component.Wiring;
import io.zero4j.sharding.exchange.Exchange;
import io.zero4j.sharding.exchange.Gather;
import io.zero4j.sharding.exchange.PlainGather;
import io.zero4j.sharding.exchange.PlainReduction;
import io.zero4j.sharding.exchange.Reduction;
import io.zero4j.zeroplus.compress.CompressedReduction;

/** Chooses the two halves of an exchange. Whatever the settings leave alone stays plain. */
public final class ZeroPlusExchange {
  private ZeroPlusExchange() {}

  /** Makes the communicators and reserves the memory. All ranks call this together. */
  public static Exchange of(Wiring wiring, ZeroPlusSettings settings) {
    return of(wiring, settings, false);
  }

  /** The same for a model that may run in FP8. */
  public static Exchange of(Wiring wiring, ZeroPlusSettings settings, boolean fp8) {
    Gather gather;
    if (!settings.weights().equals(ZeroPlusSettings.Weights.PLAIN)) {
      gather = new WeightGather(wiring, settings);
    } else if (fp8 && wiring.settings().stage() == 3 && wiring.layout().shards() > 1) {
      gather = new Fp8Gather(wiring);
    } else {
      gather = new PlainGather(wiring);
    }
    Reduction reduction =
        settings
            .gradients()
            .<Reduction>map(gradients -> new QuantizedReduction(wiring, settings, gradients))
            .orElseGet(() -> new PlainReduction(wiring));
    return new Exchange(
        gather,
        settings
            .compression()
            .filter(_ -> wiring.reduce().replica().size() > 1)
            .<Reduction>map(compression -> new CompressedReduction(wiring, compression, reduction))
            .orElse(reduction));
  }
}
