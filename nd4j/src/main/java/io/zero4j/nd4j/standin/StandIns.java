package io.zero4j.nd4j.standin;

import java.util.IdentityHashMap;
import org.deeplearning4j.nn.api.Trainable;

/**
 * The stand-ins for a model's layers and vertices, each made when it is first asked for. Until they
 * are installed the model holds DL4J's own, which keep masks and recurrent state but must not touch
 * their weights.
 */
public final class StandIns {
  private final IdentityHashMap<Trainable, LeasedLayer> byOriginal = new IdentityHashMap<>();
  private final Runnable exchange;
  private boolean installed;

  /**
   * Starts with none.
   *
   * @param exchange makes the model hold what {@link #of} gives for each layer and vertex
   */
  public StandIns(Runnable exchange) {
    this.exchange = exchange;
  }

  /** Hears of a layer or vertex that has weights. */
  public synchronized void add(LeasedLayer leased) {
    byOriginal.put(leased.original(), leased);
  }

  /** What may be used in place of a layer or vertex: itself, if it needs no stand-in or is one. */
  public synchronized <T extends Trainable> T of(Class<T> type, T part) {
    LeasedLayer leased = byOriginal.get(part);
    return leased == null ? part : type.cast(leased.standIn());
  }

  /** Comes before anything in which DL4J uses the weights of the layers that it holds. */
  public synchronized void install() {
    if (!installed) {
      exchange.run();
      installed = true;
    }
  }
}
