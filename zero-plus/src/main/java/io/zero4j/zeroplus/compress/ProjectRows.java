package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.Buffer;
import io.zero4j.runtime.host.Scratch;
import io.zero4j.runtime.host.Simd;
import io.zero4j.runtime.host.Workers;
import io.zero4j.runtime.op.Accesses;
import io.zero4j.runtime.op.KernelOp;
import io.zero4j.runtime.op.Launch;
import java.util.Arrays;
import java.util.List;

/** Adds the residual to the gradients, which gives M, and computes P = M Q in the same pass. */
record ProjectRows(Factors factors, Buffer gradients, Compressor.ErrorFeedback feedback)
    implements KernelOp {
  @Override
  public void declare(Accesses accesses) {
    accesses
        .reads(
            factors.table(),
            gradients,
            feedback.lossFactor(),
            feedback.gradientFactor(),
            factors.own(),
            factors.start())
        .writes(factors.input(), factors.p());
  }

  @Override
  public long bytesTouched() {
    return gradients.bytes() + 2 * factors.input().bytes();
  }

  @Override
  public void run(Workers workers) {
    factors.overRows(workers, this::project);
  }

  private void project(FactorLayout.Factored each, long first, int count, Scratch scratch) {
    int width = each.matrix().width();
    float unscale = 1 / feedback.scale();
    boolean keeps = feedback.keepsResidual();
    float[] own = factors.readQ(factors.own(), each, scratch, 0);
    float[] start = factors.readQ(factors.start(), each, scratch, 1);
    float[] p = factors.readP(each, first, count, scratch, 2);
    float[] row = scratch.floats(3, width);
    float[] gradient = scratch.floats(4, width);
    for (int i = 0; i < count; i++) {
      long at = each.matrix().rowAt(first + i);
      if (keeps) {
        factors.input().read(at, row, 0, width);
        for (int c = 0; c < factors.rank() && !feedback.reopened(); c++) {
          Factors.axpy(-p[c * count + i], own, c * width, row, 0, width);
        }
      } else {
        Arrays.fill(row, 0, width, 0);
      }
      gradients.read(at, gradient, 0, width);
      Factors.axpy(unscale, gradient, 0, row, 0, width);
      factors.input().write(at, row, 0, width);
      for (int c = 0; c < factors.rank(); c++) {
        p[c * count + i] = Simd.dot(row, 0, start, c * width, width);
      }
    }
    factors.writeP(each, first, count, p);
  }

  @Override
  public List<Launch> launches() {
    return List.of(
        factors.overRows(
            "project_rows",
            gradients,
            feedback.lossFactor(),
            feedback.gradientFactor(),
            feedback.reopened() ? 1 : 0,
            factors.input(),
            factors.p(),
            factors.own(),
            factors.start()));
  }
}
