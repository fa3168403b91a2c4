package io.zero4j.sharding.optim;

/**
 * PyTorch's Muon, for the matrices of a model's blocks: Nesterov momentum, orthogonalized. Decay
 * shrinks the weights.
 *
 * @param rateFactor its learning rate, as a multiple of the scheduled one
 */
public record Muon(double rateFactor, double momentum) {
  /** What remains to do once the gradient has been replaced by the orthogonalized momentum. */
  static final UpdateRule STEP = new Sgd(0, 0, false);
}
