package io.zero4j.graph.tensor;

import static io.zero4j.graph.tensor.Term.exp;
import static io.zero4j.graph.tensor.Term.log;
import static io.zero4j.graph.tensor.Term.pow;

import java.util.List;

/**
 * A function of one number or two, and of a constant. After its value come its gradients for {@code
 * a} and {@code b}, in which {@code c} is the result's.
 */
@SuppressWarnings("ImmutableEnumChecker") // Terms are pure functions.
public enum ScalarFunction {
  ADD(new Term("a + b", (a, b, _, _) -> a + b), Slopes.ONE, Slopes.ONE),
  SUBTRACT(
      new Term("a - b", (a, b, _, _) -> a - b), Slopes.ONE, new Term("-c", (_, _, c, _) -> -c)),
  MULTIPLY(
      new Term("a * b", (a, b, _, _) -> a * b),
      new Term("c * b", (_, b, c, _) -> c * b),
      new Term("c * a", (a, _, c, _) -> c * a)),
  DIVIDE(
      new Term("a / b", (a, b, _, _) -> a / b),
      new Term("c / b", (_, b, c, _) -> c / b),
      new Term("-c * a / b / b", (a, b, c, _) -> -c * a / b / b)),
  /** A quotient that is 0 where the divisor is, which is a count and gets no gradient. */
  PER(
      new Term("b == 0 ? 0 : a / b", (a, b, _, _) -> b == 0 ? 0 : a / b),
      new Term("b == 0 ? 0 : c / b", (_, b, c, _) -> b == 0 ? 0 : c / b),
      Slopes.ZERO),
  MAXIMUM(
      new Term("a < b ? b : a", (a, b, _, _) -> a < b ? b : a),
      new Term("a >= b ? c : 0", (a, b, c, _) -> a >= b ? c : 0),
      new Term("b >= a ? c : 0", (a, b, c, _) -> b >= a ? c : 0)),
  MINIMUM(
      new Term("a > b ? b : a", (a, b, _, _) -> a > b ? b : a),
      new Term("a <= b ? c : 0", (a, b, c, _) -> a <= b ? c : 0),
      new Term("b <= a ? c : 0", (a, b, c, _) -> b <= a ? c : 0)),
  /** An attention score times the constant, or very low where the mask {@code b} is 0. */
  MASKED_SCORE(
      new Term("b == 0 ? -6e4f : a * k", (a, b, _, k) -> b == 0 ? -6e4f : a * k),
      new Term("c * k", (_, _, c, k) -> c * k),
      Slopes.ZERO),
  SCALE_GRADIENT(new Term("a", (a, _, _, _) -> a), new Term("c * k", (_, _, c, k) -> c * k)),
  STOP_GRADIENT(new Term("a", (a, _, _, _) -> a), Slopes.ZERO),
  /** The cross entropy of the logit {@code a} against the probability {@code b}. */
  SIGMOID_CROSS_ENTROPY(
      new Term(
          "fmaxf(a, 0) - a * b + log1pf(expf(-fabsf(a)))",
          (a, b, _, _) -> Math.max(a, 0) - a * b + (float) Math.log1p(exp(-Math.abs(a)))),
      new Term("c * (1 / (1 + expf(-a)) - b)", (a, b, c, _) -> c * (1 / (1 + exp(-a)) - b)),
      new Term("-c * a", (a, _, c, _) -> -c * a)),
  /** The same for the probability {@code a}, which the constant keeps from 0 and 1. */
  LOG_LOSS(
      new Term(
          "-b * logf(a + k) - (1 - b) * logf(1 - a + k)",
          (a, b, _, k) -> -b * log(a + k) - (1 - b) * log(1 - a + k)),
      new Term(
          "c * ((1 - b) / (1 - a + k) - b / (a + k))",
          (a, b, c, k) -> c * ((1 - b) / (1 - a + k) - b / (a + k))),
      new Term("c * logf((1 - a + k) / (a + k))", (a, _, c, k) -> c * log((1 - a + k) / (a + k)))),
  HUBER(
      new Term(
          "fabsf(a) <= k ? a * a / 2 : k * (fabsf(a) - k / 2)",
          (a, _, _, k) -> Math.abs(a) <= k ? a * a / 2 : k * (Math.abs(a) - k / 2)),
      new Term("c * fminf(fmaxf(a, -k), k)", (a, _, c, k) -> c * Math.clamp(a, -k, k))),
  SHIFT(new Term("a + k", (a, _, _, k) -> a + k), Slopes.ONE),
  POWER(
      new Term("powf(a, k)", (a, _, _, k) -> pow(a, k)),
      new Term("c * k * powf(a, k - 1)", (a, _, c, k) -> c * k * pow(a, k - 1))),
  SQUARE(
      new Term("a * a", (a, _, _, _) -> a * a), new Term("2 * c * a", (a, _, c, _) -> 2 * c * a)),
  EXP(
      new Term("expf(a)", (a, _, _, _) -> exp(a)),
      new Term("c * expf(a)", (a, _, c, _) -> c * exp(a))),
  LOG(new Term("logf(a)", (a, _, _, _) -> log(a)), new Term("c / a", (a, _, c, _) -> c / a)),
  ABS(
      new Term("fabsf(a)", (a, _, _, _) -> Math.abs(a)),
      new Term("a > 0 ? c : a < 0 ? -c : 0", (a, _, c, _) -> Math.signum(a) * c)),
  ERF(
      new Term("erff(a)", (a, _, _, _) -> Slopes.erf(a)),
      new Term("c * 1.1283792f * expf(-a * a)", (a, _, c, _) -> c * 1.1283792f * exp(-a * a))),
  TRUNCATE(new Term("truncf(a)", (a, _, _, _) -> a - a % 1), Slopes.ZERO),
  /** This and the other comparisons with the constant give 1 or 0. */
  EQUALS(new Term("a == k", (a, _, _, k) -> a == k ? 1 : 0), Slopes.ZERO),
  DIFFERS(new Term("a != k", (a, _, _, k) -> a != k ? 1 : 0), Slopes.ZERO),
  ABOVE(new Term("a > k", (a, _, _, k) -> a > k ? 1 : 0), Slopes.ZERO),
  BELOW(new Term("a < k", (a, _, _, k) -> a < k ? 1 : 0), Slopes.ZERO),
  SAME(new Term("a == b", (a, b, _, _) -> a == b ? 1 : 0), Slopes.ZERO, Slopes.ZERO);

  /** What the constants share, which cannot name static fields of their own class. */
  static final class Slopes {
    static final Term ZERO = new Term("0", (_, _, _, _) -> 0);
    static final Term ONE = new Term("c", (_, _, c, _) -> c);

    private Slopes() {}

    /** By its series of positive terms. */
    private static float erf(float x) {
      double limited = Math.clamp(x, -4.5, 4.5);
      double sum = 0;
      double term = limited;
      for (int odd = 3; Math.abs(term) > 1e-9 * Math.abs(sum); odd += 2) {
        sum += term;
        term *= 2 * limited * limited / odd;
      }
      return Float.isNaN(x)
          ? x
          : (float) (sum * Math.exp(-limited * limited) * 2 / Math.sqrt(Math.PI));
    }
  }

  final Term value;
  final List<Term> gradients;

  ScalarFunction(Term value, Term... gradients) {
    this.value = value;
    this.gradients = List.of(gradients);
  }
}
