package io.zero4j.sharding.exchange;

import io.zero4j.runtime.Buffer;
import io.zero4j.sharding.component.Wiring;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Moves a bucket's weights and gradients between ranks. The two directions are chosen apart, and
 * any gather works with any reduction. Nothing is moved in a group of one.
 */
public record Exchange(Gather gather, Reduction reduction) {
  /** The communicator's own collectives in both directions. */
  public static Exchange plain(Wiring wiring) {
    return new Exchange(new PlainGather(wiring), new PlainReduction(wiring));
  }

  /** See {@link Reduction#beginStep}. */
  public int beginStep(long step) {
    return reduction.beginStep(step);
  }

  /** See {@link Reduction#endStep}. */
  public void endStep(Buffer gradientFactor, Buffer lossFactor) {
    reduction.endStep(gradientFactor, lossFactor);
  }

  /** See {@link Reduction#state}. */
  public Map<String, Buffer> state() {
    return reduction.state();
  }

  /** What both halves decided at the start, in sentences for people. */
  public List<String> notes() {
    return Stream.concat(gather.notes().stream(), reduction.notes().stream()).toList();
  }

  /** The modes of both halves that have nothing to do under this layout, in sentences. */
  public List<String> warnings() {
    return Stream.concat(gather.warnings().stream(), reduction.warnings().stream()).toList();
  }
}
