package io.zero4j.graph;

import io.zero4j.runtime.BadInputException;
import io.zero4j.runtime.Internal;
import java.util.function.Predicate;

/**
 * Low-rank adapters, as in PEFT: a linear layer keeps its weights, and learns {@code alpha / rank}
 * times {@code B A x} beside them. It is immutable, and {@link Layers#withLora} applies it. The
 * parameters are named {@code layer.lora_A.weight} and {@code layer.lora_B.weight}; B starts at
 * zero, so training starts from the model as it was.
 */
public final class Lora {
  private static final int MOST_RANK = 1 << 16;

  /** How the weights of frozen linear layers are kept. */
  enum Base {
    EXACT,
    NF4,
    FP8
  }

  final int rank;
  final double dropout;
  final Predicate<String> adapted;
  final Predicate<String> trained;
  final Base base;

  private final double alpha;
  private final boolean rankStabilized;

  private Lora(
      int rank,
      double alpha,
      boolean rankStabilized,
      double dropout,
      Predicate<String> adapted,
      Predicate<String> trained,
      Base base) {
    if (rank < 1 || rank > MOST_RANK || !Float.isFinite((float) alpha) || alpha <= 0) {
      throw new BadInputException(
          "LoRA cannot have the rank %d and alpha %s: use a rank from 1 to %d, and an alpha above 0"
              .formatted(rank, alpha, MOST_RANK));
    }
    this.rank = rank;
    this.alpha = alpha;
    this.rankStabilized = rankStabilized;
    this.dropout = dropout;
    this.adapted = adapted;
    this.trained = trained;
    this.base = base;
  }

  /** Adapters on every linear layer, without dropout. */
  public static Lora of(int rank, double alpha) {
    return new Lora(rank, alpha, false, 0, _ -> true, _ -> false, Base.EXACT);
  }

  /** Scaled by {@code alpha / sqrt(rank)} instead. */
  public Lora rankStabilized() {
    return new Lora(rank, alpha, true, dropout, adapted, trained, base);
  }

  /** With dropout of the adapters' input. Layers that are stacked into one GEMM share a mask. */
  public Lora withDropout(double rate) {
    return new Lora(rank, alpha, rankStabilized, rate, adapted, trained, base);
  }

  /** Only on the linear layers whose full names pass. */
  public Lora on(Predicate<String> layers) {
    return new Lora(rank, alpha, rankStabilized, dropout, layers, trained, base);
  }

  /** The layers whose full names pass are trained whole, and get no adapter. */
  public Lora training(Predicate<String> layers) {
    return new Lora(rank, alpha, rankStabilized, dropout, adapted, layers, base);
  }

  /**
   * QLoRA: the weights of all frozen linear layers are kept, and gathered, in 4-bit NormalFloat.
   * They can then be neither read nor written.
   */
  public Lora overNf4() {
    return new Lora(rank, alpha, rankStabilized, dropout, adapted, trained, Base.NF4);
  }

  /** The weights of the blocks' frozen linear layers are kept in FP8, for a run that is in it. */
  @Internal
  public Lora overFp8() {
    return new Lora(rank, alpha, rankStabilized, dropout, adapted, trained, Base.FP8);
  }

  /** What {@code B A x} is multiplied by. */
  public double scale() {
    return alpha / (rankStabilized ? Math.sqrt(rank) : rank);
  }
}
