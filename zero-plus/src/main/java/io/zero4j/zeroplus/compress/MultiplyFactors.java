package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.Arrays;
import java.util.List;

/** Writes P Q^T over each matrix of the gradients, under the loss scale again. */
record MultiplyFactors(Factors factors, Compressor.ErrorFeedback feedback, Buffer gradients)
    implements KernelOp {
  @Override
  public void declare(Accesses accesses) {
    accesses
        .reads(factors.table(), factors.p(), factors.q(), feedback.lossFactor())
        .writes(gradients);
  }

  @Override
  public void run(Workers workers) {
    factors.overRows(workers, this::multiply);
  }

  private void multiply(FactorLayout.Factored each, long first, int count, Scratch scratch) {
    int width = each.matrix().width();
    float scale = feedback.scale();
    float[] q = factors.readQ(factors.q(), each, scratch, 0);
    float[] p = factors.readP(each, first, count, scratch, 1);
    float[] row = scratch.floats(2, width);
    for (int i = 0; i < count; i++) {
      Arrays.fill(row, 0, width, 0);
      for (int c = 0; c < factors.rank(); c++) {
        Factors.axpy(scale * p[c * count + i], q, c * width, row, 0, width);
      }
      gradients.write(each.matrix().rowAt(first + i), row, 0, width);
    }
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        factors.overRows(
            "multiply_factors", factors.p(), factors.q(), feedback.lossFactor(), gradients));
  }
}
