package io.zero4j.zeroplus.compress;

import io.zero4j.runtime.host.CounterRng;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * PowerSGD with error feedback for one matrix, as its paper gives it: in fp64, on plain arrays,
 * with a residual that is written out and Gram-Schmidt. It shares only the first Q with the engine.
 */
final class TextbookPowerSgd {
  private final int rows;
  private final int columns;
  private final double[][] residuals;
  private double[][] q;

  TextbookPowerSgd(String name, int rows, int columns, int rank, int workers) {
    this.rows = rows;
    this.columns = columns;
    residuals = new double[workers][rows * columns];
    q = new double[rank][columns];
    for (int at = 0; at < rank * columns; at++) {
      q[at / columns][at % columns] =
          (CounterRng.bits(CounterRng.key(0, name), at) >>> 40) * 0x1p-23 - 1;
    }
  }

  /** The approximation of the sum of the workers' gradients. */
  double[] step(List<double[]> gradients) {
    double[] total = new double[rows * columns];
    for (int worker = 0; worker < residuals.length; worker++) {
      for (int at = 0; at < total.length; at++) {
        residuals[worker][at] += gradients.get(worker)[at];
        total[at] += residuals[worker][at];
      }
    }
    double[][] p = new double[q.length][rows];
    for (int c = 0; c < q.length; c++) {
      for (int at = 0; at < total.length; at++) {
        p[c][at / columns] += total[at] * q[c][at % columns];
      }
      for (int earlier = 0; earlier < c; earlier++) {
        addMultiple(p[c], -dot(p[c], p[earlier]), p[earlier]);
      }
      addMultiple(p[c], 1 / Math.sqrt(dot(p[c], p[c])) - 1, p[c]);
    }
    q = new double[q.length][columns];
    double[] approximation = new double[total.length];
    for (double[] residual : residuals) {
      for (int c = 0; c < q.length; c++) {
        double[] own = new double[columns];
        for (int at = 0; at < total.length; at++) {
          own[at % columns] += residual[at] * p[c][at / columns];
        }
        for (int at = 0; at < total.length; at++) {
          residual[at] -= p[c][at / columns] * own[at % columns];
          approximation[at] += p[c][at / columns] * own[at % columns];
        }
        addMultiple(q[c], 1, own);
      }
    }
    return approximation;
  }

  private static double dot(double[] a, double[] b) {
    return IntStream.range(0, a.length).mapToDouble(i -> a[i] * b[i]).sum();
  }

  private static void addMultiple(double[] into, double factor, double[] other) {
    Arrays.setAll(into, i -> into[i] + factor * other[i]);
  }
}
