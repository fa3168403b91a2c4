package io.zero4j.nd4j.update;

import io.zero4j.sharding.optim.HostRule;
import io.zero4j.sharding.optim.Nd4jRule;
import io.zero4j.sharding.optim.UpdateRule;
import java.util.List;
import java.util.Optional;
import java.util.stream.DoubleStream;
import org.nd4j.linalg.learning.config.AMSGrad;
import org.nd4j.linalg.learning.config.AdaDelta;
import org.nd4j.linalg.learning.config.AdaGrad;
import org.nd4j.linalg.learning.config.AdaMax;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Nadam;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.NoOp;
import org.nd4j.linalg.learning.config.RmsProp;
import org.nd4j.linalg.learning.config.Sgd;
import org.nd4j.linalg.learning.regularization.L1Regularization;

/** One step's update of one tensor, as a rule of the engine and its coefficients. */
record TensorUpdate(UpdateRule rule, List<Double> coefficients, double rate) {
  /** One of ND4J's updaters at one step. ND4J rounds the betas before it computes with them. */
  private record StockUpdater(
      Nd4jRule rule, double step, double beta1, double beta2, double epsilon) {
    StockUpdater {
      beta1 = inFp32(beta1);
      beta2 = inFp32(beta2);
    }

    private static float inFp32(double value) {
      return (float) value;
    }

    /** With the bias correction of the mean and, if {@code both}, of the squares. */
    StockUpdater corrected(int iteration, boolean both) {
      double ofSquares = both ? Math.sqrt(1 - Math.pow(beta2, iteration + 1.0)) : 1;
      double size = step * ofSquares / (1 - Math.pow(beta1, iteration + 1.0));
      return new StockUpdater(rule, size, beta1, beta2, epsilon);
    }
  }

  static TensorUpdate of(String tensor, UpdateSpec updateSpec, int iteration, int epoch) {
    IUpdater updater = updateSpec.updater();
    double rate = updater.hasLearningRate() ? updater.getLearningRate(iteration, epoch) : 1;
    Penalties penalties = Penalties.of(tensor, updateSpec.regularization(), rate, iteration, epoch);
    double sign = updateSpec.ascends() ? -1 : 1;
    double decay = sign * penalties.decay();
    StockUpdater stock = stock(updater, sign, rate, iteration, epoch).orElse(null);
    if (stock == null) {
      float[] around = {updateSpec.bound(), penalties.l1(), penalties.l2(), (float) decay};
      HostRule.Body body =
          new CustomUpdater(updater.clone(), around, (float) sign, iteration, epoch);
      return new TensorUpdate(new HostRule(Updaters.moments(updater), body), List.of(), rate);
    }
    if (stock.rule == Nd4jRule.ADAM
        && updateSpec.bound() == Float.POSITIVE_INFINITY
        && updateSpec.regularization().stream().noneMatch(L1Regularization.class::isInstance)) {
      // The engine's own Adam can do this much, and is faster on a CPU.
      return new TensorUpdate(
          new io.zero4j.sharding.optim.Adam(stock.beta1, stock.beta2, stock.epsilon, true, true),
          list(penalties.l2(), decay, 1 - stock.beta1, 1 - stock.beta2, stock.step, stock.epsilon),
          rate);
    }
    return new TensorUpdate(
        stock.rule,
        list(
            updateSpec.bound(),
            penalties.l1(),
            penalties.l2(),
            decay,
            stock.step,
            stock.beta1,
            stock.beta2,
            stock.epsilon),
        rate);
  }

  private static List<Double> list(double... values) {
    return DoubleStream.of(values).boxed().toList();
  }

  /** Empty for a class of the user's, which may do anything, even if it extends one of ND4J's. */
  private static Optional<StockUpdater> stock(
      IUpdater updater, double sign, double rate, int iteration, int epoch) {
    if (!Updaters.isStock(updater)) {
      return Optional.empty();
    }
    double step = sign * rate;
    return Optional.ofNullable(
        switch (updater) {
          case Sgd _, NoOp _ -> new StockUpdater(Nd4jRule.SGD, step, 0, 0, 0);
          case Nesterovs it ->
              new StockUpdater(
                  Nd4jRule.NESTEROVS, rate, it.currentMomentum(iteration, epoch), sign, 0);
          case AdaGrad it -> new StockUpdater(Nd4jRule.ADAGRAD, step, 0, 0, it.getEpsilon());
          case RmsProp it ->
              new StockUpdater(Nd4jRule.RMSPROP, step, it.getRmsDecay(), 0, it.getEpsilon());
          case AdaDelta it ->
              new StockUpdater(Nd4jRule.ADADELTA, sign, it.getRho(), 0, it.getEpsilon());
          case Adam it ->
              new StockUpdater(Nd4jRule.ADAM, step, it.getBeta1(), it.getBeta2(), it.getEpsilon())
                  .corrected(iteration, true);
          case AdaMax it ->
              new StockUpdater(Nd4jRule.ADAMAX, step, it.getBeta1(), it.getBeta2(), it.getEpsilon())
                  .corrected(iteration, false);
          case Nadam it ->
              new StockUpdater(Nd4jRule.NADAM, step, it.getBeta1(), it.getBeta2(), it.getEpsilon())
                  .corrected(iteration, false);
          case AMSGrad it ->
              new StockUpdater(
                      Nd4jRule.AMSGRAD, step, it.getBeta1(), it.getBeta2(), it.getEpsilon())
                  .corrected(iteration, true);
          default -> null;
        });
  }
}
