package io.zero4j.nd4j.update;

import io.zero4j.runtime.BadInputException;
import java.util.List;
import org.nd4j.linalg.learning.regularization.L1Regularization;
import org.nd4j.linalg.learning.regularization.L2Regularization;
import org.nd4j.linalg.learning.regularization.Regularization;
import org.nd4j.linalg.learning.regularization.WeightDecay;

/**
 * A tensor's regularization at one step.
 *
 * @param l1 joins the gradient, times the weight's sign
 * @param l2 joins the gradient, times the weight
 * @param decay joins the update, times the weight
 */
record Penalties(float l1, float l2, float decay) {
  static Penalties of(
      String tensor, List<Regularization> all, double rate, int iteration, int epoch) {
    double l1 = 0;
    double l2 = 0;
    double decay = 0;
    for (Regularization each : all) {
      // A subclass may do anything, and the whole tensor is not there to give to it.
      if (each.getClass() == L1Regularization.class) {
        l1 += ((L1Regularization) each).getL1().valueAt(iteration, epoch);
      } else if (each.getClass() == L2Regularization.class) {
        l2 += ((L2Regularization) each).getL2().valueAt(iteration, epoch);
      } else if (each instanceof WeightDecay own && each.getClass() == WeightDecay.class) {
        decay += own.getCoeff().valueAt(iteration, epoch) * (own.isApplyLR() ? rate : 1);
      } else {
        throw new BadInputException(
            "the regularization "
                + each.getClass().getName()
                + " of "
                + tensor
                + " is not supported: use L1Regularization, L2Regularization or WeightDecay");
      }
    }
    return new Penalties((float) l1, (float) l2, (float) decay);
  }
}
